//! `stadion status`: why can't players connect?

mod capacity;
mod facts;
mod failures;
mod footing;
mod links;
mod outages;
mod overview;
mod regions;
mod route_links;
mod stripping;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::bail;
use serde::Serialize;

use self::{facts::Facts, links::Chain, overview::Overview};
use crate::{
    api::{GameServer, Meta, keys, names},
    engine::{Key, Sender, client},
};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// A GameServer to follow link by link, or a Fleet to sum up [default: every fleet]
    name: Option<String>,
    /// The namespace [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Also request the server's URL, from this machine
    #[arg(long, requires = "name")]
    probe: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

trait Report: Serialize {
    fn text(&self) -> String;
    fn is_well(&self) -> bool;
}

pub async fn run(options: Options) -> anyhow::Result<ExitCode> {
    let client = client::connect_to_context(options.kubeconfig.as_deref(), options.context.as_deref()).await?;
    let home = options.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
    let (sender, namespace) = (Sender::new(client, false), if options.all_namespaces { "" } else { &home });
    // kubectl prints names as `gameserver.agones.dev/NAME`.
    let name = options.name.as_deref().map(|name| name.rsplit('/').next().unwrap_or(name));
    if let Some(invalid) = name.into_iter().chain([&*home]).find(|name| !names::is_dns_subdomain(name)) {
        bail!("{invalid:?} is not a valid name");
    }
    let Some(name) = name else {
        return print(
            &Overview::read(&sender, namespace, None).await?.with_outages(&sender, &home).await,
            options.output,
        );
    };

    if let Some(server) = find_server(&sender, namespace, name).await? {
        let records = failures::read(&sender, server.namespace(), keys::SERVER, name).await?;
        let is_its_own = |record: &_| server.failure().is_some() && Meta::created_at(record) >= server.created_at();
        let failure = records.into_iter().find(is_its_own);
        let unstripped = stripping::Stripping::read(&sender).await.problem_of(&server);
        let mut chain = Chain::of(&Facts::read(&sender, server).await);
        if let Some(cause) = unstripped {
            chain.add(
                "strip-path",
                links::broken(cause, "Mend that, or remove the annotation and have the game take its path."),
            );
        }
        if let Some(cause) = outages::of_leader(&sender).await {
            chain.add("controller", links::broken(cause, crate::routes::IS_STADION_RUNNING));
        }
        chain.failure = failure;
        if options.probe {
            chain.probe().await;
        }
        return print(&chain, options.output);
    }
    let overview = Overview::read(&sender, namespace, Some(name)).await?;
    if overview.is_empty() {
        if let Some(failure) = failures::read(&sender, namespace, keys::SERVER, name).await?.into_iter().next() {
            return print(&failures::Gone { failure }, options.output);
        }
        let place = if options.all_namespaces { "any namespace".into() } else { format!("the namespace {home}") };
        bail!("there is no GameServer or Fleet named {name} in {place}");
    }
    print(&overview.with_outages(&sender, &home).await, options.output)
}

async fn find_server(sender: &Sender, namespace: &str, name: &str) -> anyhow::Result<Option<GameServer>> {
    if !namespace.is_empty() {
        return Ok(sender.get(&Key::new(namespace, name)).await?);
    }
    let mut found = Vec::new();
    let by_name = kube::api::ListParams::default().fields(&format!("metadata.name={name}"));
    sender.list::<GameServer>("", by_name, |server| found.extend(server.ok())).await?;
    if found.len() > 1 {
        bail!(
            "{name} is in several namespaces; choose one with -n: {}",
            Vec::from_iter(found.iter().map(Meta::namespace)).join(", ")
        );
    }
    Ok(found.pop())
}

fn print(report: &impl Report, format: Format) -> anyhow::Result<ExitCode> {
    let text = match format {
        Format::Text => report.text(),
        Format::Json => serde_json::to_string_pretty(report)? + "\n",
    };
    // Messages come from the cluster, and must not steer the terminal.
    match io::stdout().write_all(text.replace(|c: char| c.is_control() && c != '\n', " ").as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(if report.is_well() { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}

/// Aligned columns, as kubectl prints them.
fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows = Vec::from_iter(rows);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}", width = width.min(&200)));
        format!("{}\n", Vec::from_iter(cells).join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}
