//! Every manifest in `examples/` does what its comment says.

use std::fs;

use crate::support::prelude::*;

tests! {
    every_example_passes_the_check_and_comes_into_service [own_controller],
    players_reach_the_ingress_examples [containers],
    players_reach_the_persistent_worlds [containers],
    players_reach_the_gateway_example [containers, gateway],
}

/// The example, with the test's domain in place of the reader's.
fn read(t: &World, name: &str) -> Result<String> {
    let text = fs::read_to_string(project::file(&format!("examples/{name}.yaml")))?;
    Ok(text.replace("example.com", &t.domain).replace("domain: localhost", &format!("domain: {}", t.domain)))
}

/// Each example with no test of its own, and how many servers it may come to. Schedules depend on the day.
const SIZES: &[(&str, &[u64])] = &[
    ("autoscaler-buffer", &[2]),
    ("autoscaler-chain", &[2, 4]),
    ("autoscaler-counter", &[3]),
    ("autoscaler-list", &[2]),
    ("autoscaler-schedule", &[1, 4]),
    ("autoscaler-webhook", &[2]),
    ("counters-and-lists", &[2]),
    ("development-server", &[1]),
    ("fleet", &[3]),
    ("from-zero", &[0]),
    ("gameserver", &[1]),
    ("gameserverset", &[3]),
    ("path-mode", &[1]),
    ("rolling-update", &[4]),
    ("tls", &[1]),
];

async fn every_example_passes_the_check_and_comes_into_service(t: &World) -> Result<()> {
    for entry in fs::read_dir(project::file("examples"))? {
        let path = entry?.path();
        if let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".yaml")) {
            t.stadion().arg("check").arg(&path).text()?;
            let is_applied_elsewhere =
                ["allocation", "gateway-api", "persistent-world", "rooms", "router"].contains(&name);
            ensure!(is_applied_elsewhere || SIZES.iter().any(|(known, _)| *known == name), "no test applies {name}");
        }
    }
    let (_controller, webhook) = (t.controller(&[]).await?, Webhook::start(t).await?);
    t.tls_secret("wildcard").await?;
    for (name, sizes) in SIZES {
        let text = read(t, name)?.replace("http://scaler.default.svc:8000/scale", &format!("{}/2", webhook.url));
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text)?;
        let pod = if objects[0]["kind"] == "GameServer" {
            "/spec/template/spec"
        } else {
            "/spec/template/spec/template/spec"
        };
        if let Some(pod) = objects[0].pointer_mut(pod) {
            assert_eq!(pod["containers"][0]["image"], image::GAME, "{name}");
            *pod = merged(pod.take(), simulated::placement());
        }
        // Unlike a plain request, kubectl refuses a misspelt field.
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        t.kubectl_with_input(&["apply", "--filename", "-"], &list.to_string()).await?;
        for object in &objects {
            let kind = object.text("/kind");
            let is_in_service = |found: &Value| match kind {
                "GameServer" => found.is_ready(),
                "FleetAutoscaler" => {
                    found["status"]["ableToScale"] == true && found.condition("Ready")["reason"] != "FellBack"
                }
                _ => found["status"]["routableReplicas"].as_u64().is_some_and(|count| sizes.contains(&count)),
            };
            t.wait_for(kind, object.name(), is_in_service).await.context(*name)?;
        }
    }
    Ok(())
}

/// Plays on every server, and returns the URLs with each server's name left out.
async fn play_all(t: &World, examples: &[&str], servers: usize) -> Result<Vec<String>> {
    for name in examples {
        t.kubectl_with_input(&["apply", "--filename", "-"], &read(t, name)?).await?;
    }
    let mut urls = Vec::new();
    for server in t.wait_for_servers(servers, Value::is_playable).await? {
        let mut player = t.join(server.url()).await?;
        assert_eq!((player.play().await?, &*player.server), (1, server.name()));
        urls.push(
            server.url().replace(server.name(), "SERVER").replace(&t.domain, "DOMAIN").trim_end_matches('/').into(),
        );
    }
    Ok(urls)
}

async fn players_reach_the_ingress_examples(t: &World) -> Result<()> {
    t.tls_secret("wildcard").await?;
    let urls = play_all(t, &["path-mode", "tls", "gameserver"], 3).await?;
    assert_eq!(urls, ["http://DOMAIN/SERVER", "https://SERVER.DOMAIN", "http://SERVER.DOMAIN"]);
    Ok(())
}

async fn players_reach_the_gateway_example(t: &World) -> Result<()> {
    assert_eq!(play_all(t, &["gateway-api"], 1).await?, ["http://SERVER.DOMAIN"]);
    assert_eq!((t.list("HTTPRoute").await?.len(), t.list("Ingress").await?.len()), (1, 0));
    Ok(())
}

async fn players_reach_the_persistent_worlds(t: &World) -> Result<()> {
    assert_eq!(play_all(t, &["persistent-world"], 2).await?, ["http://SERVER.DOMAIN"; 2]);
    Ok(())
}
