//! The promises, under seeded mixtures of work and faults.

mod oracle;
mod storm;
mod weather;

use std::{env, ops::Range};

use storm::Storm;

use crate::support::{Test, prelude::*};

/// `FAULT_SEEDS=FIRST..END` takes the place of these.
const USUAL_SEEDS: Range<u64> = 0..6;

pub fn tests() -> Vec<Test> {
    let seeded = seeds().map(|seed| Test::new(module_path!(), &format!("seed_{seed}"), |t| Box::pin(a_seeded_run(t))));
    seeded.map(Test::own_controller).chain(single::tests()).collect()
}

fn seeds() -> Range<u64> {
    let Ok(text) = env::var("FAULT_SEEDS") else { return USUAL_SEEDS };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.expect("FAULT_SEEDS must be FIRST..END, such as 0..200")
}

/// The seed fixes the steps and the odds of each fault. Timing is the machine's, so a failure may take a few tries.
async fn a_seeded_run(t: &World) -> Result<()> {
    let seed = t.namespace.split('-').nth(1).context("the namespace is not named after the test")?.parse()?;
    let mut storm = Storm::begin(t, seed).await?;
    let outcome = async {
        storm.rage(10).await?;
        storm.judge().await
    };
    let outcome = outcome.await.with_context(|| format!("seed {seed}, after {:?}", storm.history));
    // The runner reports only when every seed has run.
    outcome.inspect_err(|error| eprintln!("{error:#}"))
}

/// Faults that reach beyond a namespace, and those that seeds have found.
mod single {
    use std::{sync::Arc, time::Duration};

    use super::{
        storm::{FLEET, Step, add_node},
        weather::Weather,
        *,
    };
    use crate::sidecar::process::{NAME, Sidecar};

    tests! {
        servers_leave_a_deleted_node [own_controller],
        a_rollout_spares_a_match_that_cannot_be_read [own_controller],
        a_creation_cut_short_by_a_lost_lease_leaks_no_port [own_controller],
        the_api_server_restarts_during_a_rollout [own_controller, alone],
        the_controller_and_a_sidecar_recover_from_a_restore [own_controller, slow],
    }

    async fn servers_leave_a_deleted_node(t: &World) -> Result<()> {
        let mut storm = Storm::begin(t, 1).await?;
        let stranded = storm.granted[0].clone();
        let spare = add_node(t).await?;
        t.delete("Node", &std::mem::replace(&mut storm.node, spare.clone())).await?;

        // A kubelet may register again, so the match stays for as long as its pod does.
        let is_well_placed = |server: &Value| server.name() == stranded || server.text("/status/nodeName") == spare;
        t.wait_for_servers(storm.replicas, is_well_placed).await?;
        assert_eq!(t.get("GameServer", &stranded).await?.state(), "Allocated");
        // Kubernetes does this after a minute.
        t.delete("Pod", &stranded).await?;
        t.wait_until_gone("GameServer", &stranded).await?;
        storm.ended.insert(stranded);
        storm.judge().await
    }

    async fn a_rollout_spares_a_match_that_cannot_be_read(t: &World) -> Result<()> {
        let mut storm = Storm::begin(t, 2).await?;
        let garbled = storm.granted[0].clone();
        storm.garble(&garbled).await?;
        storm.take(Step::RollOut).await?;
        let is_done =
            |server: &Value| server.name() == garbled || (server.is_ready() && server.label("version") == Some("1"));
        t.wait_for_servers(storm.replicas + 1, is_done).await?;
        storm.silence().await?;
        storm.judge().await
    }

    async fn a_creation_cut_short_by_a_lost_lease_leaks_no_port(t: &World) -> Result<()> {
        let mut storm = Storm::begin(t, 4).await?;
        let (replica, weather) = &mut storm.controllers[0];
        replica.proxy.intercept(|request| match request.resource() {
            "leases" => Some(Fault::Drop),
            "gameservers" if request.method == Method::POST => Some(Fault::Delay(Duration::from_secs(600))),
            _ => None,
        });
        storm.replicas += 1;
        t.scale("Fleet", FLEET, storm.replicas).await?;
        eventually("the term to end", async || {
            ensure!(replica.process.log().contains("no longer leading"), "it goes on");
            Ok(())
        })
        .await?;
        *weather = Weather::over(&replica.proxy, fastrand::Rng::new());
        storm.judge().await
    }

    async fn the_controller_and_a_sidecar_recover_from_a_restore(t: &World) -> Result<()> {
        let cluster = Arc::new(t.cluster.another(&t.namespace).await?);
        let (fleet, pod) = (World::create(cluster.clone(), "fleet").await?, World::create(cluster, "pod").await?);
        let (sidecar, _proxy) = Sidecar::for_server(&pod, json!({}), &[]).await?;
        sidecar.post("/ready").await?;
        pod.wait_for_state(NAME, "Ready").await?;
        let mut storm = Storm::begin(&fleet, 6).await?;
        storm.silence().await?;
        fleet.cluster.back_up()?;
        sidecar.post("/allocate").await?;
        sidecar.increment().await?;
        let is_in_match =
            |server: &Value| server.state() == "Allocated" && server["status"]["counters"]["rooms"]["count"] == 1;
        pod.wait_for("GameServer", NAME, is_in_match).await?;
        storm.rage_and_restore(6).await?;

        pod.wait_for("GameServer", NAME, is_in_match).await?;
        sidecar.post("/shutdown").await?;
        pod.wait_for_state(NAME, "Shutdown").await?;
        storm.take(Step::RollOut).await?;
        let Err(error) = storm.judge().await else { return Ok(()) };
        bail!("{error:#}, after {:?}{}", storm.history, fleet.describe(None).await)
    }

    async fn the_api_server_restarts_during_a_rollout(t: &World) -> Result<()> {
        let mut storm = Storm::begin(t, 3).await?;
        storm.rage(4).await?;
        storm.take(Step::RollOut).await?;
        t.cluster.restart_api_server().await?;
        storm.rage(4).await?;
        storm.judge().await
    }
}
