//! Running other programs.

use std::{
    fs::{self, File},
    io::{Seek, Write},
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{Layout, eventually};

/// Runs a command to its end, and makes an error of any status but success.
pub trait Run {
    /// Returns the standard output. The error holds the standard error.
    fn text(&mut self) -> Result<String>;
    /// Lets the user see the output, on standard error.
    fn show(&mut self) -> Result<()>;
    /// Sets what the command reads.
    fn input(&mut self, text: &str) -> Result<&mut Self>;
}

impl Run for Command {
    fn text(&mut self) -> Result<String> {
        let output = self.output().with_context(|| format!("cannot run {}", self.get_program().display()))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} failed: {}", self.get_program().display(), complaint.trim());
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn show(&mut self) -> Result<()> {
        let program = self.get_program().display().to_string();
        let status = self.stdout(std::io::stderr()).status().with_context(|| format!("cannot run {program}"))?;
        ensure!(status.success(), "{program} failed ({status})");
        Ok(())
    }

    fn input(&mut self, text: &str) -> Result<&mut Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind()?;
        Ok(self.stdin(file))
    }
}

/// Starts a command with all its output added to `log`.
pub fn spawn_logged(command: &mut Command, log: &Path) -> Result<Child> {
    let log = File::options().create(true).append(true).open(log)?;
    let spawned = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
    spawned.with_context(|| format!("cannot run {}", command.get_program().display()))
}

pub fn signal(pid: u32, name: &str) -> Result<()> {
    Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &pid.to_string()]).text().map(drop)
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A loopback port for a program that is about to start. It lies below the range from which the kernel serves
/// outgoing connections, so none of those can take it meanwhile.
pub fn free_port() -> Result<u16> {
    const FIRST: u32 = 23_000;
    const COUNT: u32 = 7_000;
    static HANDED_OUT: AtomicU32 = AtomicU32::new(0);
    let start = std::process::id().wrapping_mul(211) % COUNT;
    (0..COUNT)
        .map(|_| (FIRST + (start + HANDED_OUT.fetch_add(1, Ordering::Relaxed)) % COUNT) as u16)
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("no free port on loopback")
}

/// The cluster's long-running programs. They end with the sandbox.
pub struct Daemons<'a> {
    pub layout: &'a Layout,
    running: Vec<(&'static str, Child)>,
}

impl<'a> Daemons<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self { layout, running: Vec::new() }
    }

    /// Starts `program` in the cluster's folder. `arguments` is split at white space.
    pub fn start(&mut self, name: &'static str, program: &str, arguments: &str) -> Result<()> {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.layout.dir);
        let child = spawn_logged(&mut command, &self.layout.log(name))?;
        fs::write(record(self.layout, name), serde_json::to_vec(&(child.id(), program, arguments))?)?;
        self.running.push((name, child));
        Ok(())
    }

    /// Kills a daemon, whichever process started it, and waits until it has let go of its ports.
    pub async fn kill(&self, name: &str) -> Result<()> {
        let (pid, _, arguments) = recorded(self.layout, name)?;
        signal(pid, "KILL")?;
        eventually("it to end", async || {
            let ports = arguments.split_whitespace().filter_map(|word| word.rsplit(':').next()?.parse::<u16>().ok());
            let mut own = ports.filter(|port| *port == self.layout.api_port || (name == "etcd" && *port != 0));
            Ok(own.try_for_each(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map(drop))?)
        })
        .await
    }

    pub fn start_again(&mut self, name: &'static str) -> Result<()> {
        let (_, program, arguments) = recorded(self.layout, name)?;
        self.start(name, &program, &arguments)
    }

    /// Waits until `check` shows that the daemon `name` works, or until any daemon exits.
    pub async fn wait_for<T>(&mut self, name: &str, check: impl AsyncFn() -> Result<T>) -> Result<()> {
        let layout = self.layout;
        let tail = |name: &str| last_lines(&fs::read_to_string(layout.log(name)).unwrap_or_default(), 15);
        let outcome = eventually(name, async || {
            for (name, child) in &mut self.running {
                if let Some(status) = child.try_wait()? {
                    return Ok(Err(anyhow!("{name} ended ({status}):\n{}", tail(name))));
                }
            }
            check().await.map(|_| Ok(()))
        });
        outcome.await.map_err(|error| anyhow!("{error:#}\n{}", tail(name)))?
    }
}

fn record(layout: &Layout, name: &str) -> PathBuf {
    layout.dir.join(format!("{name}.daemon"))
}

/// A daemon's process id, program and arguments.
pub fn recorded(layout: &Layout, name: &str) -> Result<(u32, String, String)> {
    Ok(serde_json::from_slice(&fs::read(record(layout, name))?)?)
}

/// Ends a control plane when dropped.
pub struct Reaper(pub Layout);

impl Drop for Reaper {
    fn drop(&mut self) {
        for name in crate::control_plane::DAEMONS {
            _ = recorded(&self.0, name).and_then(|(pid, ..)| signal(pid, "KILL"));
        }
    }
}
