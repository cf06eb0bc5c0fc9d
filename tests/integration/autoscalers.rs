//! FleetAutoscalers.

use k8s_openapi::ByteString;
use stadion::api::{SignedDuration, Timestamp};

use crate::support::prelude::*;

tests! {
    a_buffer_grows_on_the_allocation_and_shrinks_on_the_interval [own_controller],
    a_counter_and_a_list_start_from_zero_and_then_rest [own_controller],
    a_chain_passes_over_an_inactive_schedule_and_a_failing_webhook [own_controller],
    a_schedule_takes_effect_when_its_time_comes,
    a_webhook_is_told_of_the_fleet_and_obeyed_only_if_trusted [own_controller],
    bad_webhooks_leave_the_fleet_alone_and_delay_nobody [own_controller],
    an_autoscaler_that_cannot_work_says_why [own_controller],
}

/// So long that whatever happens in a test was not done by the interval.
const NEVER: u32 = 86_400;

fn autoscaler(name: &str, fleet: &str, seconds: u32, policy: Value) -> Value {
    json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": name},
        "spec": {"fleetName": fleet, "policy": policy, "sync": {"fixedInterval": {"seconds": seconds}}},
    })
}

fn buffer(size: u32, max: u32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": max}})
}

fn asking(webhook: &Webhook, path: &str) -> Value {
    json!({"type": "Webhook", "webhook": {"url": format!("{}/{path}", webhook.url)}})
}

fn schedule(between: Value, policy: Value) -> Value {
    json!({"type": "Schedule", "schedule": {"between": between, "policy": policy}})
}

async fn replicas(t: &World, fleet: &str) -> Result<Value> {
    Ok(t.get("Fleet", fleet).await?["spec"]["replicas"].take())
}

async fn wait_for_replicas(t: &World, fleet: &str, replicas: u32) -> Result<Value> {
    t.wait_for("Fleet", fleet, |fleet| fleet["spec"]["replicas"] == replicas).await
}

/// Waits until the autoscaler is unable to scale, for a reason that includes `text`.
async fn wait_for_failure(t: &World, name: &str, text: &str) -> Result<Value> {
    t.wait_for("FleetAutoscaler", name, |autoscaler| {
        autoscaler["status"]["ableToScale"] == false && autoscaler.condition("Ready").text("/message").contains(text)
    })
    .await
}

async fn a_buffer_grows_on_the_allocation_and_shrinks_on_the_interval(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    t.apply(&Server::simulated().fleet("arena", 0)).await?;
    t.apply(&autoscaler("arena", "arena", NEVER, buffer(2, 4))).await?;
    let servers = t.wait_for_servers(2, Value::is_ready).await?;
    t.set_state(servers[0].name(), "Allocated").await?;
    wait_for_replicas(t, "arena", 3).await?;
    let maintain = json!({"metadata": {"labels": {"stadion.dev/ops-state": "Maintaining"}}});
    t.patch("GameServer", servers[1].name(), maintain).await?;
    t.wait_for_servers(4, |_| true).await?;

    t.set_state(servers[0].name(), "Ready").await?;
    proxy.settled().await?;
    let status = t.get("FleetAutoscaler", "arena").await?["status"].take();
    assert_eq!([&replicas(t, "arena").await?, &status["currentReplicas"], &status["desiredReplicas"]], [4; 3]);
    assert!(status["lastScaleTime"].is_string() && status["lastAppliedPolicy"] == "Buffer", "{status}");

    t.apply(&autoscaler("arena", "arena", 1, buffer(2, 2))).await?;
    wait_for_replicas(t, "arena", 2).await?;
    t.wait_for("FleetAutoscaler", "arena", |autoscaler| autoscaler["status"]["scalingLimited"] == true).await?;
    t.scale("Fleet", "arena", 3).await?;
    wait_for_replicas(t, "arena", 2).await.map(drop)
}

async fn a_counter_and_a_list_start_from_zero_and_then_rest(t: &World) -> Result<()> {
    let (_controller, proxy) = t.proxied_controller(&[]).await?;
    let server = Server::simulated().spec(json!({"counters": {"a": {"capacity": 2}}, "lists": {"a": {"capacity": 2}}}));
    let full = json!({"state": "Allocated", "counters": {"a": {"count": 2}}, "lists": {"a": {"values": ["x", "y"]}}});
    for (name, kind, seconds) in [("counter", "Counter", NEVER), ("list", "List", 1)] {
        t.apply(&server.fleet(name, 0)).await?;
        let policy = json!({"type": kind, name: {"key": "a", "bufferSize": 3, "maxCapacity": 100}});
        t.apply(&autoscaler(name, name, seconds, policy)).await?;
    }
    let servers = t.wait_for_servers(4, Value::is_ready).await?;
    for server in [&servers[0], &servers[2]] {
        t.patch("GameServer", server.name(), json!({"status": full})).await?;
    }
    t.wait_for_servers(6, |server| server.is_ready() || server.state() == "Allocated").await?;
    proxy.settled().await?;
    let sizes =
        proxy.requests().into_iter().filter(|request| request.resource() == "fleets" && request.status == Some(200));
    let mut sizes: Vec<_> = sizes.filter_map(|request| request.body["spec"]["replicas"].as_u64()).collect();
    sizes.sort();
    assert_eq!(sizes, [2, 2, 3, 3]);

    t.set_state(servers[2].name(), "Shutdown").await?;
    wait_for_replicas(t, "list", 2).await.map(drop)
}

async fn a_chain_passes_over_an_inactive_schedule_and_a_failing_webhook(t: &World) -> Result<()> {
    let (_controller, webhook) = (t.controller(&[]).await?, Webhook::start(t).await?);
    t.apply(&Server::simulated().fleet("arena", 0)).await?;
    let chain = [
        schedule(json!({"end": "2001-01-01T00:00:00Z"}), buffer(9, 9)),
        merged(asking(&webhook, "error"), json!({"id": "forecast"})),
        merged(schedule(json!({"start": "2001-01-01T00:00:00Z"}), buffer(1, 9)), json!({"id": "usual"})),
        buffer(8, 9),
    ];
    t.apply(&autoscaler("arena", "arena", NEVER, json!({"type": "Chain", "chain": chain}))).await?;
    let servers = t.wait_for_servers(1, Value::is_ready).await?;
    t.set_state(servers[0].name(), "Allocated").await?;
    let scaled =
        t.wait_for("FleetAutoscaler", "arena", |autoscaler| autoscaler["status"]["desiredReplicas"] == 2).await?;
    assert_eq!(scaled["status"]["lastAppliedPolicy"], "Chain:usual:Schedule");
    assert!(scaled.condition("Ready").text("/message").contains("forecast"), "{scaled}");
    assert_eq!((replicas(t, "arena").await?, webhook.reviews().len()), (json!(2), 1));
    Ok(())
}

async fn a_schedule_takes_effect_when_its_time_comes(t: &World) -> Result<()> {
    t.apply(&Server::simulated().fleet("arena", 1)).await?;
    let starting_in = |seconds| {
        let start = Timestamp::now() + SignedDuration::from_secs(seconds);
        let period = json!({"timezone": "Asia/Kathmandu", "startCron": "* * * * *", "duration": "5m"});
        let policy = merged(
            schedule(json!({"start": start.to_string()}), buffer(2, 9)),
            json!({"schedule": {"activePeriod": period}}),
        );
        autoscaler("arena", "arena", 1, policy)
    };
    t.apply(&starting_in(3600)).await?;
    t.wait_for("FleetAutoscaler", "arena", |autoscaler| autoscaler.condition("Ready")["reason"] == "Inactive").await?;
    assert_eq!(replicas(t, "arena").await?, 1);
    t.apply(&starting_in(3)).await?;
    wait_for_replicas(t, "arena", 2).await.map(drop)
}

async fn a_webhook_is_told_of_the_fleet_and_obeyed_only_if_trusted(t: &World) -> Result<()> {
    let (_controller, webhook) = (t.controller(&[]).await?, Webhook::start_with_tls(t).await?);
    t.apply(&merged(Server::simulated().fleet("arena", 2), json!({"metadata": {"labels": {"mode": "duel"}}}))).await?;
    t.wait_for("Fleet", "arena", |fleet| fleet["status"]["readyReplicas"] == 2).await?;
    t.apply(&autoscaler("arena", "arena", 1, asking(&webhook, "1"))).await?;
    wait_for_failure(t, "arena", "certificate").await?;

    let trust = json!({"webhook": {"caBundle": ByteString(t.cluster.layout.authority()?.certificate.into())}});
    t.apply(&autoscaler("arena", "arena", 1, merged(asking(&webhook, "1"), trust))).await?;
    wait_for_replicas(t, "arena", 1).await?;
    let request = webhook.reviews()[0]["request"].take();
    assert_eq!(
        [request.text("/name"), request.text("/namespace"), request.text("/labels/mode")],
        ["arena", &t.namespace, "duel"]
    );
    assert_eq!([&request["status"]["readyReplicas"], &request["status"]["allocatedReplicas"]], [2, 0]);
    t.scale("Fleet", "arena", 0).await?;
    wait_for_replicas(t, "arena", 1).await.map(drop)
}

async fn bad_webhooks_leave_the_fleet_alone_and_delay_nobody(t: &World) -> Result<()> {
    let (_controller, slow, bad) = (t.controller(&[]).await?, Webhook::start(t).await?, Webhook::start(t).await?);
    t.apply(&Server::simulated().fleet("arena", 0)).await?;
    for number in 0..50 {
        t.apply(&autoscaler(&format!("slow-{number}"), "arena", NEVER, asking(&slow, "slow"))).await?;
    }
    eventually("fifty calls", async || (slow.reviews().len() == 50).then_some(()).context("there are fewer")).await?;
    let faults =
        [("error", "500"), ("redirect", "307"), ("garbage", "is not like"), ("huge", "bytes"), ("100001", "between")];
    for (path, _) in faults {
        t.apply(&autoscaler(path, "arena", NEVER, asking(&bad, path))).await?;
    }
    let mut failed = Vec::new();
    for (path, text) in faults {
        failed.push(wait_for_failure(t, path, text).await?);
    }
    assert!(!json!([failed, t.list("Event").await?]).to_string().contains(Webhook::PRIVATE));
    // The last slow call began only a moment before these, and has fifteen seconds to run.
    assert_eq!(t.get("FleetAutoscaler", "slow-49").await?.condition("Ready"), &Value::Null);
    wait_for_failure(t, "slow-0", "no answer").await?;
    assert_eq!((replicas(t, "arena").await?, bad.reviews().len()), (json!(0), faults.len()));
    Ok(())
}

async fn an_autoscaler_that_cannot_work_says_why(t: &World) -> Result<()> {
    let _controller = t.controller(&[]).await?;
    t.apply(&Server::simulated().fleet("arena", 0)).await?;
    let wasm = json!({"type": "Wasm", "wasm": {"from": {"url": {"url": "http://127.0.0.1:1/scale.wasm"}}}});
    let counter = json!({"type": "Counter", "counter": {"key": "rooms", "bufferSize": 1, "maxCapacity": 9}});
    for (name, fleet, policy, text) in [
        ("wasm", "arena", wasm, "Wasm policies are not supported"),
        ("invalid", "arena", buffer(5, 2), "spec.policy.buffer.maxReplicas"),
        ("keyless", "arena", counter, "no Counter \"rooms\""),
        ("early", "late", buffer(1, 9), "no Fleet late"),
    ] {
        t.apply(&autoscaler(name, fleet, NEVER, policy)).await?;
        wait_for_failure(t, name, text).await?;
        t.wait_for_warning(name, text).await?;
    }
    assert_eq!(replicas(t, "arena").await?, 0);
    t.apply(&Server::simulated().fleet("late", 0)).await?;
    wait_for_replicas(t, "late", 1).await.map(drop)
}
