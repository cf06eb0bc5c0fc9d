//! Installing, upgrading and uninstalling with Helm, and the release workflow.

use std::process::Command;

use stadion_cluster::{SYSTEM_NAMESPACE, tools};

use crate::{manifests::render, support::prelude::*};

tests! {
    a_match_outlives_an_upgrade_and_an_uninstall [containers, own_controller, alone],
    the_release_workflow_is_valid [checkers],
}

async fn the_release_workflow_is_valid(_: &World) -> Result<()> {
    Command::new(tools::actionlint()?).arg(project::file(".github/workflows/release.yml")).text().map(drop)
}

async fn helm(t: &World, arguments: &[&str]) -> Result<()> {
    let mut helm = tools::Tools::find_or_fetch(false)?.command("helm");
    helm.current_dir(project::file("manifests")).arg("--kubeconfig").arg(t.cluster.layout.kubeconfig());
    helm.args(arguments).args(["--namespace", SYSTEM_NAMESPACE, "--timeout=90s"]);
    tokio::task::spawn_blocking(move || helm.text().map(drop)).await?
}

/// But for the CRDs and the namespace.
pub async fn uninstall_everything(t: &World) -> Result<()> {
    let mut kubectl = t.cluster.kubectl();
    kubectl.args(["delete", "--ignore-not-found", "--filename=-"]).input(&render(&[])?)?;
    tokio::task::spawn_blocking(move || kubectl.text().map(drop)).await?
}

async fn a_match_outlives_an_upgrade_and_an_uninstall(t: &World) -> Result<()> {
    uninstall_everything(t).await?;
    let outcome = play_through_a_release(t).await;
    t.cluster.install_stopped().await?;
    outcome
}

async fn play_through_a_release(t: &World) -> Result<()> {
    let values = format!("--set=replicas=1,namespaces={{{}}},extraArgs={{--sidecar-cpu-request=0}}", t.namespace);
    helm(t, &["install", "stadion", "./chart", "--wait", &values]).await?;
    let game = Server::real().pod(json!({"terminationGracePeriodSeconds": 1})).domain_route(&t.domain);
    t.apply(&game.named("game")).await?;
    t.wait_for("GameServer", "game", |server| server.is_ready() && server.is_routed()).await?;
    let server = t.set_state("game", "Allocated").await?;
    let mut player = t.join(server.url()).await?;
    assert_eq!(player.play().await?, 1);

    // The new flag changes the sidecar of every pod that is made from now on.
    let values = values.replace("request=0", "request=1m");
    helm(t, &["upgrade", "stadion", "./chart", "--wait", &values]).await?;
    t.apply(&Server::simulated().named("later")).await?;
    t.wait_for_state("later", "Ready").await?;
    assert_eq!(player.play().await?, 2);

    helm(t, &["uninstall", "stadion"]).await?;
    assert_eq!(player.play().await?, 3);
    let kept = t.get("GameServer", "game").await?;
    assert_eq!((kept.uid(), kept.state(), kept.is_deleting()), (server.uid(), "Allocated", false));

    drop(player);
    t.delete("Namespace", &t.namespace).await?;
    t.wait_until_gone("Namespace", &t.namespace).await
}
