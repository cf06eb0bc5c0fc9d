//! The evidence that failed servers leave.

use crate::{allocation::aggregated::allocation, status::status, support::prelude::*};

tests! {
    a_crash_a_hang_and_a_lack_of_memory_can_be_told_apart_once_the_servers_are_gone [containers],
    a_crash_loop_leaves_a_bounded_number_of_records_through_a_restart [own_controller],
    only_those_who_can_read_logs_can_read_a_failure,
}

async fn next_ready(t: &World, after: &str) -> Result<String> {
    let servers = t.wait_for_servers(1, |server| server.is_ready() && server.name() != after).await?;
    Ok(servers[0].name().into())
}

async fn a_crash_a_hang_and_a_lack_of_memory_can_be_told_apart_once_the_servers_are_gone(t: &World) -> Result<()> {
    let health = json!({"health": {"initialDelaySeconds": 1, "periodSeconds": 3, "failureThreshold": 3}});
    let server = Server::real().spec(health).container(json!({"resources": {"limits": {"memory": "64Mi"}}}));
    t.apply(&merged(server.fleet("arena", 1), json!({"metadata": {"annotations": {"stadion.dev/keep-failed": "2"}}})))
        .await?;
    let (mut name, mut failed) = (next_ready(t, "").await?, Vec::new());
    let session = json!({"stadion.dev/session-id": "final", "stadion.dev/session-cookie": "a-secret"});
    t.create(&allocation(json!({"metadata": {"annotations": session}}))).await?;
    for (order, signs) in [
        ("/exit/139", &["Crashed", "139, by signal 11 (SIGSEGV)", "final", "under way"][..]),
        ("/exhaust-memory", &["OutOfMemory", "SIGKILL"]),
        ("/stop-pinging", &["MissedPings"]),
    ] {
        let puppet = t.puppet(&name).await?;
        puppet.control(&format!("/say/last%1B%5B31m-words-of-{name}")).await?;
        // The game may die before it answers.
        _ = puppet.control(order).await;
        let next = next_ready(t, &name).await?;
        let (is_well, text) = status(t, &[&name]).await?;
        assert!(!is_well && text.contains(&format!("words-of-{name}")) && !text.contains('\x1b'), "{text}");
        assert!(signs.iter().all(|sign| text.contains(sign)), "{text}");
        failed.push(std::mem::replace(&mut name, next));
    }
    assert!(!json!(t.list("GameServerFailure").await?).to_string().contains("a-secret"));
    let (is_well, text) = status(t, &["arena"]).await?;
    assert!(["Crashed", "OutOfMemory", "MissedPings"].iter().all(|cause| text.contains(cause)), "{is_well} {text}");

    t.wait_until_gone("Pod", &failed[0]).await?;
    for kept in &failed[1..] {
        t.wait_for("Pod", kept, |pod| pod["status"]["phase"] == "Failed").await?;
        assert!(t.kubectl(&["logs", kept, "--container=game"]).await?.contains("words-of"));
    }
    t.kubectl(&["delete", "gsf", "--all"]).await?;
    t.wait_until_gone("Pod", &failed[2]).await
}

async fn a_crash_loop_leaves_a_bounded_number_of_records_through_a_restart(t: &World) -> Result<()> {
    let mut controller = t.controller(&[]).await?;
    t.apply(&Server::simulated().fleet("arena", 30)).await?;
    let servers = t.wait_for_servers(30, Value::is_ready).await?;
    controller.stop().await?;
    for server in &servers[1..] {
        t.set_state(server.name(), "Unhealthy").await?;
    }
    t.delete("Pod", servers[0].name()).await?;
    controller.restart().await?;
    t.wait_for_servers(30, |server| server.is_ready() && servers.iter().all(|old| old.uid() != server.uid())).await?;
    eventually("twenty of one cause, and one of the other", async || {
        let report: Value = serde_json::from_str(&status(t, &["arena", "-o", "json"]).await?.1)?;
        let groups = report["failures"].as_array().into_iter().flatten();
        let counts =
            Vec::from_iter(groups.map(|group| (group.text("/cause"), group["servers"].as_array().map(Vec::len))));
        ensure!(counts == [("MissedPings", Some(20)), ("PodDeleted", Some(1))], "{counts:?}");
        Ok(())
    })
    .await
}

async fn only_those_who_can_read_logs_can_read_a_failure(t: &World) -> Result<()> {
    t.apply(&Server::simulated().named("game")).await?;
    t.wait_for_state("game", "Ready").await?;
    t.kubectl(&["create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer"]).await?;
    eventually("a viewer to be let in", async || t.kubectl(&["get", "gsf", "--as=viewer"]).await).await?;
    for user in ["nobody", &format!("system:serviceaccount:{}:stadion-sdk", t.namespace)] {
        let refusal = t.kubectl(&["get", "gsf", "--as", user]).await.err().context("it could read them")?;
        assert!(format!("{refusal:#}").contains("forbidden"), "{refusal:#}");
    }
    Ok(())
}
