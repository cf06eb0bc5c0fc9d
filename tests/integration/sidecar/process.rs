//! `stadion sidecar` as a plain process.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    process::{Child, Command, ExitStatus},
};

use tempfile::NamedTempFile;

use crate::support::prelude::*;

/// The GameServer that [`Sidecar::for_server`] makes.
pub const NAME: &str = "game";

/// Killed when dropped.
pub struct Sidecar {
    pub grpc: SocketAddr,
    pub http: SocketAddr,
    pub health: SocketAddr,
    process: Child,
    log: NamedTempFile,
}

impl Sidecar {
    pub async fn start(flags: &[&str]) -> Result<Self> {
        let log = NamedTempFile::new()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_stadion"));
        command.env_clear().args(["sidecar", "--grpc-port=0", "--http-port=0"]).args(flags);
        let process = command.stderr(log.reopen()?).spawn()?;
        let unknown = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let mut sidecar = Self { grpc: unknown, http: unknown, health: unknown, process, log };
        let text = sidecar.wait_for_log("listening").await?;
        for (key, address) in
            [("grpc=", &mut sidecar.grpc), ("http=", &mut sidecar.http), ("health=", &mut sidecar.health)]
        {
            address.set_port(text.split_whitespace().find_map(|word| word.strip_prefix(key)).context(key)?.parse()?);
        }
        Ok(sidecar)
    }

    /// Starts one for the server [`NAME`], through `proxy` if there is one. It does not wait for the server.
    pub async fn attach(t: &World, proxy: Option<&ApiProxy>, flags: &[&str]) -> Result<Self> {
        let mut kubeconfig = t.cluster.layout.kubeconfig();
        if let Some(proxy) = proxy {
            kubeconfig.set_file_name(format!("kubeconfig-{}-sidecar", t.namespace));
            t.cluster.layout.write_kubeconfig(&kubeconfig, Some(&proxy.url), "unused")?;
        }
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        Self::start(&[&[&kubeconfig, "--gameserver-name", NAME, "--pod-namespace", &t.namespace], flags].concat()).await
    }

    /// Creates a server as a controller would leave it, and a sidecar that is watching it.
    pub async fn for_server(t: &World, changes: Value, flags: &[&str]) -> Result<(Self, ApiProxy)> {
        let status = json!({
            "state": "Scheduled",
            "address": "192.0.2.1",
            "addresses": [{"type": "PodIP", "address": "198.18.0.1"}],
            "counters": {"rooms": {"count": 0, "capacity": 100_000}},
            "lists": {"players": {"capacity": 1000}},
        });
        let server = Server::simulated().spec(json!({"health": {"disabled": true}})).named(NAME);
        t.create(&merged(merged(server, json!({"status": status})), changes)).await?;
        let proxy = t.api_proxy().await?;
        let sidecar = Self::attach(t, Some(&proxy), flags).await?;
        let is_watching = |request: &ApiRequest| request.is_watch() && request.status == Some(200);
        eventually("the watch", async || proxy.requests().into_iter().find(is_watching).context("none yet")).await?;
        Ok((sidecar, proxy))
    }

    /// A REST call that must succeed.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        http(method, self.http, path, &body.to_string()).await?.json()
    }

    pub async fn post(&self, path: &str) -> Result<Value> {
        self.call(Method::POST, path, json!({})).await
    }

    pub async fn increment(&self) -> Result<Value> {
        self.call(Method::PATCH, "/v1beta1/counters/rooms", json!({"countDiff": 1})).await
    }

    /// Waits until the game would see `value` at `pointer` in its server.
    pub async fn wait_to_see(&self, pointer: &str, value: &str) -> Result<Value> {
        eventually(&format!("the sidecar to show {value} at {pointer}"), async || {
            let server = self.call(Method::GET, "/gameserver", Value::Null).await?;
            ensure!(server.text(pointer) == value, "it shows {server}");
            Ok(server)
        })
        .await
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Returns the whole log, once a complete line holds `text`.
    pub async fn wait_for_log(&self, text: &str) -> Result<String> {
        eventually(&format!("the sidecar to log {text:?}"), async || {
            let log = self.log();
            ensure!(log.contains(text) && log.ends_with('\n'), "it has logged {log:?}");
            Ok(log)
        })
        .await
    }

    pub fn terminate(&self) -> Result<()> {
        Command::new("sh").args(["-c", r#"kill "$0""#, &self.pid().to_string()]).text().map(drop)
    }

    pub async fn exited(&mut self) -> Result<ExitStatus> {
        eventually("the sidecar to end", async || self.process.try_wait()?.context("it still runs")).await
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// Allocates the server [`NAME`], as the allocator would.
pub async fn allocate(t: &World, annotations: Value) -> Result<Value> {
    let annotations = merged(json!({"agones.dev/last-allocated": "2030-01-01T00:00:00Z"}), annotations);
    t.patch("GameServer", NAME, json!({"metadata": {"annotations": annotations}, "status": {"state": "Allocated"}}))
        .await
}
