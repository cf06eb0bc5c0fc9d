//! The command line.

mod check;
mod controller;
mod endpoints;
mod release;
mod rival;
mod serving;
mod status;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{ping, router, sidecar};

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run game servers and their routes
    Controller(Box<controller::Options>),
    /// Lead players to the servers that have no route of their own
    Router(Box<router::Options>),
    /// Serve a game's SDK, in its pod or with --local
    Sidecar(Box<sidecar::Options>),
    /// Answer players who measure how far away this cluster is
    Ping(ping::Options),
    /// Find mistakes in manifests, without a cluster
    Check(check::Options),
    /// Say why players cannot connect
    Status(status::Options),
    /// After an uninstall, take the finalizer off every server
    Release(release::Options),
}

pub fn main() -> ExitCode {
    run(Arguments::parse().command).unwrap_or_else(|error| {
        eprintln!("stadion: {error:#}");
        ExitCode::FAILURE
    })
}

// One thread is enough: the API server is the limit, and further threads would only cost memory.
#[tokio::main(flavor = "current_thread")]
async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status(options) => status::run(options).await,
        Command::Release(options) => release::run(options).await.map(|()| ExitCode::SUCCESS),
        Command::Check(options) => check::run(options),
        Command::Controller(options) => controller::run(*options).await.map(|()| ExitCode::SUCCESS),
        Command::Router(options) => router::run(*options).await.map(|()| ExitCode::SUCCESS),
        Command::Ping(options) => ping::run(options).await.map(|()| ExitCode::SUCCESS),
        Command::Sidecar(options) => sidecar::run(*options).await,
    }
}
