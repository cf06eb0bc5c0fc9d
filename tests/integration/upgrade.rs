//! From the last release to this one, by the steps in `docs/install.md`. `tests/release/upgrade` prepares and runs this.

use std::{env, path::PathBuf, process::Command};

use stadion_cluster::SYSTEM_NAMESPACE;

use crate::{
    allocation::aggregated::allocation,
    docs::blocks_of,
    install::uninstall_everything,
    status::status,
    support::{Test, prelude::*},
};

/// A checkout of that release, with its program at the top.
const RELEASED: &str = "RELEASED";

pub fn tests() -> Vec<Test> {
    let tests = [
        Test::new(module_path!(), "with_helm", |t| Box::pin(with_helm(t))),
        Test::new(module_path!(), "with_the_manifest_and_then_to_helm", |t| {
            Box::pin(with_the_manifest_and_then_to_helm(t))
        }),
    ];
    let tests = tests.into_iter().filter(|_| env::var_os(RELEASED).is_some());
    tests.map(|test| test.containers().own_controller().alone().slow()).collect()
}

async fn shell(folder: PathBuf, script: &str) -> Result<()> {
    let (mut bash, (repository, tag)) = (Command::new("bash"), image::STADION.split_once(':').context("no tag")?);
    bash.args(["-e", "-o", "pipefail", "-c", script]).current_dir(folder);
    bash.env("REPOSITORY", repository).env("TAG", tag);
    tokio::task::spawn_blocking(move || bash.text().map(drop)).await?
}

async fn with_helm(t: &World) -> Result<()> {
    let install = "helm install stadion manifests/chart -n stadion-system --create-namespace --set image.tag=released";
    play_through(t, install, &["With Helm"]).await
}

async fn with_the_manifest_and_then_to_helm(t: &World) -> Result<()> {
    let install = "sed 's#stadion:0.1.0#stadion:released#' manifests/install.yaml | kubectl apply -f -";
    play_through(t, install, &["With the manifest", "To move"]).await
}

async fn until_settled() -> Result<()> {
    let wait = "kubectl -n stadion-system rollout status deployment/stadion --timeout=3m
        kubectl wait apiservice/v1.allocation.agones.dev --for=condition=Available --timeout=1m";
    shell(project::file(""), wait).await
}

/// `steps` are the words with which the manual brings in each block of commands.
async fn play_through(t: &World, install: &str, steps: &[&str]) -> Result<()> {
    let released = PathBuf::from(env::var(RELEASED)?);
    uninstall_everything(t).await?;
    shell(
        project::file(""),
        &format!("kubectl delete -f manifests/chart/crds; kubectl delete namespace {SYSTEM_NAMESPACE}"),
    )
    .await?;
    image::load("stadion:released", &released.join("stadion"), &[])?;
    shell(released, install).await?;
    until_settled().await?;

    t.apply(&Server::real().domain_route(&t.domain).fleet("arena", 2)).await?;
    t.wait_for_servers(2, Value::is_playable).await?;
    let session = allocation(json!({"metadata": {"annotations": {"stadion.dev/session-id": "final"}}}));
    let first = t.create(&session).await?;
    let (name, url) = (first.text("/status/gameServerName"), first["status"].url());
    // That release marks a server before the proxy has its route.
    let mut player = eventually("the route", async || t.join(url).await).await?;
    let identities = async || {
        let all = [t.list("GameServer").await?, t.list("Pod").await?, t.list("GameServerSet").await?].concat();
        anyhow::Ok(Vec::from_iter(all.iter().map(|object| object.uid().to_owned())))
    };
    let (before, puppet, blocks) = (identities().await?, t.puppet(name).await?, blocks_of("docs/install.md")?);

    for (number, step) in steps.iter().enumerate() {
        let block = blocks.iter().find(|block| block.lead.starts_with(step)).context("the manual lacks the step")?;
        shell(project::file(""), &block.text).await?;
        until_settled().await?;
        // Only the new release, once it leads, ends a match at its limit.
        t.apply(&Server::simulated().annotation("stadion.dev/max-duration", "1s").named("brief")).await?;
        t.wait_for_state("brief", "Ready").await?;
        t.set_state("brief", "Allocated").await?;
        t.wait_until_gone("GameServer", "brief").await?;

        player.play().await?;
        assert_eq!(t.create(&session).await?.text("/status/gameServerName"), name);
        puppet.sdk(Method::PUT, "/metadata/label", json!({"key": "step", "value": number.to_string()})).await?;
        t.wait_for("GameServer", name, |server| server.label("agones.dev/sdk-step") == Some(&number.to_string()))
            .await?;
        assert_eq!(identities().await?, before);
        let (is_well, text) = status(t, &[]).await?;
        assert!(is_well, "{text}");
    }
    assert!(t.get("Pod", name).await?.text("/spec/initContainers/0/image").ends_with(":released"));
    puppet.sdk(Method::POST, "/shutdown", json!({})).await?;
    t.wait_until_gone("GameServer", name).await?;
    let next = t.create(&session).await?;
    assert_eq!(t.join(next["status"].url()).await?.play().await?, 1);

    t.delete("Fleet", "arena").await?;
    t.wait_for_servers(0, |_| true).await.map(drop)
}
