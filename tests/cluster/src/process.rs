//! A long-running `stadion` command, as a plain process.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    Cluster,
    command::{signal, spawn_logged},
    eventually, free_port, last_lines,
};

/// `flags`, and each `--name=value` of `defaults` whose name they do not give.
pub fn with_defaults<'a>(flags: &[&'a str], defaults: &[&'a str]) -> Vec<&'a str> {
    let is_given = |default: &str| flags.iter().any(|flag| flag.split('=').next() == default.split('=').next());
    flags.iter().chain(defaults.iter().filter(|default| !is_given(default))).copied().collect()
}

pub fn free_address() -> Result<SocketAddr> {
    Ok((Ipv4Addr::LOCALHOST, free_port()?).into())
}

/// Killed when dropped.
pub struct Process {
    /// Serves `/healthz` and `/readyz`.
    pub health: SocketAddr,
    command: Command,
    process: Child,
    log: PathBuf,
}

impl Process {
    /// `name` names the process and its log. It takes `namespace` for its own.
    pub fn spawn(
        cluster: &Cluster,
        name: &str,
        namespace: &str,
        arguments: &[&str],
        health: SocketAddr,
    ) -> Result<Self> {
        let (mut command, log) = (Command::new(cluster.stadion()), cluster.layout.log(name));
        command.args(arguments).env("POD_NAME", name).env("POD_NAMESPACE", namespace).env_remove("KUBECONFIG");
        Ok(Self { health, process: spawn_logged(&mut command, &log)?, command, log })
    }

    /// Waits for `/readyz`, and fails at once if the process ends.
    pub async fn ready(&mut self) -> Result<()> {
        eventually("the process to be ready", async || {
            if let Some(status) = self.process.try_wait()? {
                return Ok(Err(anyhow!("the process ended ({status}):\n{}", last_lines(&self.log(), 20))));
            }
            let (mut connection, mut reply) = (TcpStream::connect(self.health).await?, String::new());
            connection.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
            connection.read_to_string(&mut reply).await?;
            ensure!(reply.split(' ').nth(1) == Some("200"), "/readyz says {reply}");
            Ok(Ok(()))
        })
        .await?
    }

    /// Everything it has written, across restarts.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Sends a signal by name, such as `STOP` or `CONT`.
    pub fn signal(&mut self, name: &str) -> Result<()> {
        ensure!(self.process.try_wait()?.is_none(), "the process has already ended");
        signal(self.pid(), name)
    }

    pub async fn exited(&mut self) -> Result<ExitStatus> {
        eventually("the process to end", async || self.process.try_wait()?.context("it still runs")).await
    }

    /// Ends it with SIGTERM.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal("TERM")?;
        self.exited().await
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) -> Result<ExitStatus> {
        self.process.kill()?;
        Ok(self.process.wait()?)
    }

    /// Kills it if it still runs, starts it with the same flags, and waits until it is ready.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill()?;
        self.process = spawn_logged(&mut self.command, &self.log)?;
        self.ready().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
