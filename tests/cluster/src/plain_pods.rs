//! Runs the example game and its sidecar as plain processes, each game at a loopback address of its own.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    path::PathBuf,
    process::{Child, Command},
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Layout, command::spawn_logged, free_port};

pub struct PlainPods {
    layout: Layout,
    programs: PathBuf,
    /// By the pod's uid.
    running: HashMap<String, [Child; 2]>,
}

impl PlainPods {
    pub fn new(layout: Layout, programs: PathBuf) -> Self {
        Self { layout, programs, running: HashMap::new() }
    }

    /// `number` tells it from the others. Returns its address.
    pub fn start(&mut self, pod: &Value, number: u32) -> Result<Ipv4Addr> {
        let field = |name| pod["metadata"][name].as_str().context("the pod has no name");
        let (name, http_port) = (field("name")?, free_port()?.to_string());
        // The API's port keeps two clusters' games apart.
        let [high, low] = self.layout.api_port.to_be_bytes();
        let address = Ipv4Addr::new(127, high, low, (1 + number % 254) as u8);
        let mut sidecar = Command::new(self.programs.join("stadion"));
        sidecar.args(["sidecar", "--gameserver-name", name, "--pod-namespace", field("namespace")?]);
        sidecar.args(["--http-port", &http_port, "--grpc-port", &free_port()?.to_string()]);
        sidecar.arg("--kubeconfig").arg(self.layout.kubeconfig());
        let mut game = Command::new(self.programs.join("examples/game"));
        game.env("HOSTNAME", name).env("LISTEN_IP", address.to_string()).env("AGONES_SDK_HTTP_PORT", http_port);
        let log = self.layout.log(name);
        self.running.insert(
            field("uid")?.into(),
            [spawn_logged(&mut sidecar, &log)?, spawn_logged(game.env_remove("PORT"), &log)?],
        );
        Ok(address)
    }

    pub fn stop(&mut self, uid: &str) {
        for mut process in self.running.remove(uid).into_iter().flatten() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}
