//! The file from which a GSDK learns where it runs.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

use serde_json::{Map, Value, json};

use crate::api::{GameServer, Meta};

/// These lie in the GSDK folder.
pub const FILE: &str = "Config/gsdkConfig.json";
pub const LOGS: &str = "GameLogs/";
const CERTIFICATES: &str = "GameCertificates";
const SHARED_CONTENT: &str = "GameSharedContent";

fn content(server: &GameServer, folder: &Path, http_port: u16) -> Value {
    let ports = &server.spec.ports;
    let by_name: Map<_, _> =
        ports.iter().map(|port| (port.name.clone(), port.container_port.to_string().into())).collect();
    let connections = ports.iter().map(|port| {
        json!({"name": port.name, "serverListeningPort": port.container_port, "clientConnectionPort": port.public_number()})
    });
    let address = &server.status.address;
    json!({
        "heartbeatEndpoint": format!("127.0.0.1:{http_port}"),
        "sessionHostId": server.name(),
        "vmId": server.status.node_name,
        "logFolder": folder.join(LOGS).to_string_lossy(),
        "certificateFolder": folder.join(CERTIFICATES).to_string_lossy(),
        "sharedContentFolder": folder.join(SHARED_CONTENT).to_string_lossy(),
        "buildMetadata": server.labels(),
        "gamePorts": by_name,
        "publicIpV4Address": address,
        // The spelling that the Go GSDK reads.
        "IpV4Address": address,
        "gameServerConnectionInfo": {
            "IpV4Address": address,
            "publicIpV4Address": address,
            // The spelling that the C++ GSDK reads.
            "publicIpV4Adress": address,
            "gamePortsConfiguration": connections.collect::<Vec<_>>(),
        },
        "serverInstanceNumber": 0,
        "fullyQualifiedDomainName": "NOT_APPLICABLE",
    })
}

/// The file appears whole or not at all.
pub fn write(server: &GameServer, folder: &Path, http_port: u16) -> io::Result<()> {
    let file = folder.join(FILE);
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    for path in [LOGS, CERTIFICATES, SHARED_CONTENT].map(|name| folder.join(name)) {
        if !path.exists() {
            fs::create_dir(&path)?;
            // The game may run as any user.
            fs::set_permissions(&path, fs::Permissions::from_mode(0o777))?;
        }
    }
    let draft = file.with_extension("new");
    fs::write(&draft, content(server, folder, http_port).to_string())?;
    fs::rename(draft, file)
}
