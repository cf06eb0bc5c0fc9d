//! `stadion supervise`: the first process of a reusable game's container. It runs the game once for each turn.
//!
//! It decides nothing. It tells the sidecar how things stand, again if need be, and the reply comes when there is
//! something to do. So either of them may wait, and the sidecar may restart, at any step.

mod family;

use std::{
    ffi::OsString,
    fs, io,
    net::Ipv4Addr,
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use http::{Request, StatusCode, header::HOST};
use hyper_util::rt::TokioIo;
use rustix::process::Signal;
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

use self::family::Family;
use crate::engine::retry::Backoff;

pub const PROGRAM: &str = "/var/run/stadion/bin/stadion";
pub const SCRATCH: &str = "/var/run/stadion/scratch";
/// On the sidecar's HTTP port. The reply is 200 once the server is on a later turn, or 410 if it never will be.
pub const REPORT_PATH: &str = "/stadion/turns";

/// How it is with the process of a turn.
#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
pub enum Standing {
    Running,
    Gone,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Only copy this program to where the game's container finds it
    #[arg(long, exclusive = true)]
    install: bool,
    #[arg(long, default_value_t = crate::api::DEFAULT_HTTP_PORT)]
    sdk_port: u16,
    #[arg(long, default_value_t = 30)]
    grace_seconds: u64,
    #[arg(last = true)]
    command: Vec<OsString>,
}

/// Ends as the game's process would have, had it been the container's first.
pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    if options.install {
        fs::copy(std::env::current_exe()?, PROGRAM).context("cannot install the supervisor")?;
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(std::process::id() == 1, "the supervisor must be its container's first process, as it ends all others");
    let (mut family, mut turn) = (Family::new()?, 1);
    loop {
        family.start(&options.command)?;
        let (code, was_stopped) = tokio::select! {
            biased;
            code = family.until_game_ends() => (code, false),
            true = report(options.sdk_port, turn, Standing::Running) => {
                (stop(&mut family, Duration::from_secs(options.grace_seconds)).await, true)
            }
        };
        if family.is_told_to_end || (code != 0 && !was_stopped) {
            return Ok(code.into());
        }
        let ended = Instant::now();
        family.end_all().await;
        empty(Path::new(SCRATCH)).context("cannot empty the scratch folder")?;
        let has_next = tokio::select! {
            has_next = report(options.sdk_port, turn, Standing::Gone) => has_next,
            () = family.until_told_to_end() => false,
        };
        if !has_next {
            return Ok(ExitCode::SUCCESS);
        }
        turn += 1;
        eprintln!(
            "stadion: turn {turn} begins, {:.1} ms after the last process ended",
            ended.elapsed().as_secs_f64() * 1e3
        );
    }
}

async fn stop(family: &mut Family, grace: Duration) -> u8 {
    family.signal_game(Signal::TERM);
    if let Ok(code) = timeout(grace, family.until_game_ends()).await {
        return code;
    }
    family.signal_game(Signal::KILL);
    family.until_game_ends().await
}

/// Returns whether there is a next turn.
async fn report(port: u16, turn: u32, standing: Standing) -> bool {
    let ask = async || {
        let connection = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(connection)).await?;
        tokio::spawn(connection);
        let request = Request::post(format!("{REPORT_PATH}/{turn}/{standing:?}")).header(HOST, "localhost");
        anyhow::Ok(sender.send_request(request.body(String::new())?).await?.status())
    };
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(200));
    loop {
        match ask().await {
            Ok(StatusCode::OK) => return true,
            Ok(StatusCode::GONE) => return false,
            _ => sleep(backoff.next_delay()).await,
        }
    }
}

fn empty(folder: &Path) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| {
        let entry = entry?;
        if entry.file_type()?.is_dir() { fs::remove_dir_all(entry.path()) } else { fs::remove_file(entry.path()) }
    })
}
