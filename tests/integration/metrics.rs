//! The Prometheus metrics, and the dashboard and alerts that read them.

use std::{collections::BTreeSet, fs, process::Command};

use stadion_cluster::{free_port, tools};

use crate::{
    docs::{assert_same, listed_under},
    support::prelude::*,
};

tests! {
    series_follow_a_fleet_and_go_with_it [own_controller, checkers],
    logs_are_json_on_request_and_quiet_when_all_is_well [own_controller],
}

fn promtool(arguments: &[&str]) -> Result<Command> {
    let mut promtool = Command::new(tools::promtool()?);
    promtool.args(arguments);
    Ok(promtool)
}

pub async fn scrape(controller: &Controller) -> Result<String> {
    Ok(http(Method::GET, controller.metrics, "/metrics", "").await?.body)
}

/// The sum of the series `name` that have all of `labels`, if there are any.
pub fn sum(page: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let series = page.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
    let matching = series.filter(|line| labels.iter().all(|label| line.contains(label)));
    matching.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|a, b| a + b)
}

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && !c.is_ascii_digit() && c != '_');
    words.filter(|word| word.starts_with("agones_") || word.starts_with("stadion_")).collect()
}

async fn series_follow_a_fleet_and_go_with_it(t: &World) -> Result<()> {
    let port = free_port()?;
    let leader = t.controller(&[&format!("--allocator-addrs=127.0.0.1:{port}"), "--disable-tls"]).await?;
    let standby = t.controller(&[]).await?;
    let totals = json!({"counters": {"odd \"name\"\n": {"count": 2}}, "lists": {"players": {}}});
    t.apply(&merged(
        Server::simulated().domain_route(&t.domain).spec(totals).set("arena", 0),
        json!({"kind": "Fleet"}),
    ))
    .await?;
    t.apply(&json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": {"name": "arena"},
        "spec": {"fleetName": "arena", "policy": {"type": "Buffer", "buffer": {"bufferSize": 2, "maxReplicas": 9}}},
    }))
    .await?;
    t.apply(&Server::simulated().domain_route("not a/domain").named("typo")).await?;
    t.wait_for("Fleet", "arena", |fleet| fleet["status"]["routableReplicas"] == 2).await?;
    for fleet in ["arena", "no-such-fleet"] {
        let request =
            json!({"namespace": t.namespace, "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}]});
        http(Method::POST, ([127, 0, 0, 1], port).into(), "/gameserverallocation", &request.to_string()).await?;
    }

    let counted =
        t.select("GameServer", "agones.dev/fleet=arena").await?.into_iter().find(|one| one.state() == "Allocated");
    t.annotate(counted.context("none is Allocated")?.name(), json!({"stadion.dev/connections": "7"})).await?;
    t.apply(&Server::simulated().annotation("stadion.dev/max-duration", "1s").named("brief")).await?;
    t.wait_for_state("brief", "Ready").await?;
    t.set_state("brief", "Allocated").await?;

    let arena = "fleet_name=\"arena\"";
    let expected: [(&str, &[&str], f64); _] = [
        ("stadion_leader", &[], 1.0),
        ("agones_gameservers_count", &[arena, "type=\"Ready\""], 2.0),
        ("agones_gameservers_total", &[arena, "type=\"Allocated\""], 1.0),
        ("agones_gameserver_state_duration_count", &[arena, "type=\"Ready\""], 1.0),
        ("agones_gameservers_node_count_sum", &[], 4.0),
        ("agones_fleets_replicas_count", &["name=\"arena\"", "type=\"total\""], 3.0),
        ("agones_fleet_counters", &[r#"counter="odd \"name\"\n""#, "type=\"total_count\""], 6.0),
        ("agones_fleet_autoscalers_desired_replicas_count", &[arena], 3.0),
        ("agones_gameserver_allocations_duration_seconds_count", &[arena, "status=\"Allocated\""], 1.0),
        (
            "agones_gameserver_allocations_duration_seconds_count",
            &["fleet_name=\"none\"", "status=\"UnAllocated\""],
            1.0,
        ),
        ("agones_gameservers_allocations_total", &[arena], 1.0),
        ("agones_gameserver_allocations_retry_total_count", &[arena], 1.0),
        ("agones_gameserver_creation_duration_count", &[arena], 3.0),
        ("stadion_time_to_routable_seconds_count", &[arena], 3.0),
        ("stadion_routes", &[arena, "problem=\"none\""], 3.0),
        ("stadion_waiting_allocations", &[arena], 0.0),
        ("stadion_connections", &[arena], 7.0),
        ("stadion_limits_reached_total", &["limit=\"max-duration\""], 1.0),
        ("stadion_routes", &["problem=\"annotation\""], 1.0),
    ];
    let page = eventually("the series", async || {
        let page = scrape(&leader).await?;
        for (name, labels, value) in expected {
            ensure!(sum(&page, name, labels) == Some(value), "{name} {labels:?} is {:?}", sum(&page, name, labels));
        }
        Ok(page)
    })
    .await?;
    assert!(sum(&page, "agones_k8s_client_http_request_duration_seconds_count", &["POST", "\"pods\""]) >= Some(4.0));
    assert!(
        !page.contains("arena-") && !page.contains("no-such-fleet"),
        "no series may name a server or a caller's text"
    );
    let standby = scrape(&standby).await?;
    assert_eq!(
        (sum(&standby, "stadion_leader", &[]), sum(&standby, "agones_gameservers_count", &[])),
        (Some(0.0), None)
    );
    let router = t.router(None, &[]).await?;
    let page = page + &http(Method::GET, router.process.health, "/metrics", "").await?.body;
    check_readers(&page)?;
    let families = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let names = families.map(|(name, kind)| format!("{name}{}", if kind == "counter" { "_total" } else { "" }));
    assert_same(&listed_under("## Metrics")?, &names.collect());

    t.delete("FleetAutoscaler", "arena").await?;
    t.delete("Fleet", "arena").await?;
    eventually("the Fleet's series to go", async || {
        scrape(&leader)
            .await?
            .lines()
            .find(|line| line.contains("arena"))
            .map_or(Ok(()), |line| bail!("{line} is left"))
    })
    .await
}

/// The alerts and the dashboard are valid PromQL, and read only series that `page` has.
fn check_readers(page: &str) -> Result<()> {
    let (alerts, dashboard) =
        (project::file("manifests/monitoring/alerts.yaml"), project::file("manifests/monitoring/dashboard.json"));
    for file in [&alerts, &dashboard] {
        let text = fs::read_to_string(file)?;
        let unknown = Vec::from_iter(metric_names(&text).into_iter().filter(|name| sum(page, name, &[]).is_none()));
        assert!(unknown.is_empty(), "{} reads {unknown:?}", file.display());
    }
    promtool(&["check", "rules"])?.arg(&alerts).text()?;

    let dashboard: Value = serde_json::from_str(&fs::read_to_string(dashboard)?)?;
    let targets =
        dashboard["panels"].as_array().into_iter().flatten().flat_map(|panel| panel["targets"].as_array()).flatten();
    let rules = Vec::from_iter(
        targets.enumerate().map(|(n, target)| json!({"record": format!("panel_{n}"), "expr": target["expr"]})),
    );
    assert!(!rules.is_empty());
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string())?;
    promtool(&["check", "rules"])?.arg(file.path()).text().map(drop)
}

async fn logs_are_json_on_request_and_quiet_when_all_is_well(t: &World) -> Result<()> {
    let (controller, proxy) = t.proxied_controller(&["--log-format=json"]).await?;
    proxy.settled().await?;
    let at_start = controller.log();
    t.apply(&Server::simulated().domain_route(&t.domain).set("arena", 3)).await?;
    t.wait_for_servers(3, |server| server.is_ready() && server.is_routed()).await?;
    t.scale("GameServerSet", "arena", 0).await?;
    t.wait_for_servers(0, |_| true).await?;
    assert_eq!(controller.log(), at_start);
    let lines = at_start.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    assert!(lines.iter().any(|line| line["message"] == "reconciling" && line["level"] == "INFO"), "{at_start}");
    Ok(())
}
