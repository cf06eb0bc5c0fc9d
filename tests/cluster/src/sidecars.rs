//! The processes of the sidecars on the real node.

use std::fs;

use anyhow::{Context, Result};

/// The process id of that server's sidecar.
pub fn sidecar_of(namespace: &str, server: &str) -> Result<u32> {
    let wanted = [format!("POD_NAMESPACE={namespace}"), format!("GAMESERVER_NAME={server}")];
    let is_it = |pid: &u32| {
        let variables = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
        wanted.iter().all(|wanted| variables.split('\0').any(|variable| variable == wanted))
    };
    let mut pids = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.find(is_it).with_context(|| format!("no sidecar runs for {server}"))
}
