//! `stadion controller` as a plain process.

use std::{
    net::SocketAddr,
    ops::{Deref, DerefMut},
    path::Path,
};

use anyhow::Result;

use crate::{
    Cluster, image,
    process::{Process, free_address, with_defaults},
};

/// The node has few cores, and requests would fill it long before load does.
const NO_SIDECAR_CPU_REQUEST: &str = "--sidecar-cpu-request=0";

pub struct Controller {
    pub metrics: SocketAddr,
    process: Process,
}

impl Controller {
    /// Starts a controller that keeps its Lease in `namespace`, and does not wait for it.
    ///
    /// `name` names the process and its log. `flags` take the place of the defaults here.
    pub fn spawn(cluster: &Cluster, name: &str, namespace: &str, kubeconfig: &Path, flags: &[&str]) -> Result<Self> {
        let (health, metrics) = (free_address()?, free_address()?);
        let defaults: [&str; _] = [
            &format!("--kubeconfig={}", kubeconfig.display()),
            &format!("--sidecar-image={}", image::STADION),
            NO_SIDECAR_CPU_REQUEST,
            &format!("--health-probe-addrs={health}"),
            &format!("--metrics-addrs={metrics}"),
        ];
        let arguments = [vec!["controller"], with_defaults(flags, &defaults)].concat();
        Ok(Self { metrics, process: Process::spawn(cluster, name, namespace, &arguments, health)? })
    }
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Controller {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
