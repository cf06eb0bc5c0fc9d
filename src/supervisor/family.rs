//! The container's other processes: the game, and whatever it has started.

use std::{ffi::OsString, io, process::Command, time::Duration};

use anyhow::Context;
use futures::{
    StreamExt,
    stream::{self, BoxStream, SelectAll},
};
use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait},
};
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

/// Any of these may be an image's signal to stop.
const ENDINGS: [Signal; 3] = [Signal::TERM, Signal::INT, Signal::QUIT];
const OTHERS: [Signal; 4] = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::CHILD];

pub struct Family {
    game: Option<Pid>,
    signals: SelectAll<BoxStream<'static, Signal>>,
    pub is_told_to_end: bool,
}

impl Family {
    pub fn new() -> io::Result<Self> {
        let listen = |kind: Signal| {
            let mut arrivals = signal(SignalKind::from_raw(kind.as_raw()))?;
            io::Result::Ok(stream::poll_fn(move |context| arrivals.poll_recv(context)).map(move |()| kind).boxed())
        };
        let signals = ENDINGS.into_iter().chain(OTHERS).map(listen).collect::<Result<_, _>>()?;
        Ok(Self { game: None, signals, is_told_to_end: false })
    }

    pub fn start(&mut self, command: &[OsString]) -> anyhow::Result<()> {
        let (program, arguments) = command.split_first().context("there is no command")?;
        let game = Command::new(program).args(arguments).spawn();
        self.game = Some(Pid::from_child(&game.with_context(|| format!("cannot run {}", program.display()))?));
        Ok(())
    }

    pub fn signal_game(&self, signal: Signal) {
        self.game.map(|game| kill_process(game, signal));
    }

    /// Waits for a signal, and passes it on.
    async fn relay(&mut self) {
        if let Some(signal) = self.signals.next().await.filter(|signal| *signal != Signal::CHILD) {
            self.is_told_to_end |= ENDINGS.contains(&signal);
            self.signal_game(signal);
        }
    }

    /// Returns the code that a runtime would report. Orphans are reaped meanwhile.
    pub async fn until_game_ends(&mut self) -> u8 {
        loop {
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                if self.game.take_if(|game| *game == pid).is_some() {
                    return status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal)).unwrap_or(1)
                        as u8;
                }
            }
            self.relay().await;
        }
    }

    pub async fn until_told_to_end(&mut self) {
        while !self.is_told_to_end {
            self.relay().await;
        }
    }

    /// Ends once no child is left, and so none of their sockets.
    pub async fn end_all(&mut self) {
        loop {
            // The group 1 stands for every process in the container but this.
            _ = kill_process_group(Pid::INIT, Signal::KILL);
            match wait(WaitOptions::NOHANG) {
                Err(Errno::CHILD) => return,
                Ok(Some(_)) => {}
                _ => sleep(Duration::from_millis(1)).await,
            }
        }
    }
}
