//! The Helm chart, and the manifests rendered from it.

use std::{env, fs};

use stadion_cluster::{SYSTEM_NAMESPACE, tools::Tools};

use crate::support::{Test, prelude::*};

pub fn tests() -> Vec<Test> {
    vec![
        Test::plain(module_path!(), "generated_files_are_current", generated_files_are_current),
        Test::plain(module_path!(), "values_reach_the_controller", values_reach_the_controller),
        Test::plain(module_path!(), "a_misspelt_value_is_refused", a_misspelt_value_is_refused),
        Test::new(module_path!(), "a_platform_teams_values_are_accepted", |t| {
            Box::pin(a_platform_teams_values_are_accepted(t))
        }),
    ]
}

pub fn render(flags: &[&str]) -> Result<String> {
    let mut helm = Tools::find_or_fetch(false)?.command("helm");
    helm.args(["template", "stadion", "--no-hooks", "--namespace", SYSTEM_NAMESPACE]);
    let rendered = helm.arg(project::file("manifests/chart")).args(flags).text()?;
    // Helm's versions differ in the blank lines that they leave between documents.
    let documents = rendered.split("\n---\n").map(|document| document.trim_start_matches("---\n").trim());
    Ok(documents.map(|document| format!("---\n{document}\n")).collect())
}

const UPDATE: &str = "UPDATE_MANIFESTS=1 cargo test manifests";

fn generated_files_are_current() -> Result<()> {
    for crd in stadion::api::crd::all() {
        let file = format!("manifests/chart/crds/{}.yaml", crd.text("/spec/names/plural"));
        check_current(&file, "the Rust types", &serde_saphyr::to_string(&crd)?)?;
    }
    let namespace = format!(
        "apiVersion: v1
kind: Namespace
metadata:
  name: {SYSTEM_NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
"
    );
    for (file, flag) in [("install", "--include-crds"), ("companion", "--set=companion=true")] {
        check_current(&format!("manifests/{file}.yaml"), "manifests/chart", &(namespace.clone() + &render(&[flag])?))?;
    }
    check_current(
        "manifests/router.yaml",
        "manifests/chart",
        &render(&["--set=router.enabled=true", "--show-only=templates/router.yaml"])?,
    )
}

fn check_current(name: &str, source: &str, content: &str) -> Result<()> {
    let (file, wanted) = (project::file(name), format!("# Generated from {source} by `{UPDATE}`.\n{content}"));
    if env::var_os("UPDATE_MANIFESTS").is_some() {
        fs::write(&file, &wanted)?;
    }
    ensure!(fs::read_to_string(file).is_ok_and(|found| found == wanted), "{name} is stale: run `{UPDATE}`");
    Ok(())
}

fn values_reach_the_controller() -> Result<()> {
    let values = "image.repository=registry.example/stadion,image.tag=v2,nodeSelector.pool=system,extraArgs={--namespaces=games}";
    let objects: Vec<Value> = serde_saphyr::from_multiple(&render(&["--set", values])?)?;
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment").context("there is no Deployment")?;
    assert_eq!(deployment["spec"]["template"]["spec"]["nodeSelector"], json!({"pool": "system"}));
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "registry.example/stadion:v2");
    let arguments = container["args"].as_array().context("there are no arguments")?;
    assert!(arguments.contains(&json!("--sidecar-image=registry.example/stadion:v2")), "{arguments:?}");
    assert!(arguments.contains(&json!("--namespaces=games")), "{arguments:?}");
    Ok(())
}

fn a_misspelt_value_is_refused() -> Result<()> {
    let error = render(&["--set", "image.repositry=x"]).err().context("Helm accepted it")?;
    assert!(error.to_string().contains("repositry"), "{error}");
    Ok(())
}

async fn a_platform_teams_values_are_accepted(t: &World) -> Result<()> {
    let digest = format!("sha256:{}", "0".repeat(64));
    let values = json!({
        "image": {"digest": digest}, "hostNetwork": true, "router": {"enabled": true},
        "commonLabels": {"team": "play"}, "podLabels": {"tier": "1"}, "podAnnotations": {"mesh": "off"},
        "env": [{"name": "TZ", "value": "UTC"}], "securityContext": {"readOnlyRootFilesystem": false},
        "topologySpreadConstraints": [{"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
        "allowedDomains": ["a.test"], "proxies": {"edge": ["http://edge.test"]}, "portRanges": {"voice": "9000-9100"},
        "sidecar": {"resources": {"limits": {"cpu": 1, "memory": "32Mi"}}, "pullSecrets": ["pull"], "serviceAccount": "games"},
        "metrics": {"serviceMonitor": true, "alerts": true, "dashboard": true, "labels": {"release": "watch"}},
    });
    let rendered = render(&[&format!("--set-json={values}"), "--api-versions=security.openshift.io/v1"])?;
    assert!(!rendered.contains("runAsUser") && rendered.contains("(stadion-sdk|agones-sdk|games)"));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    assert!(objects.iter().all(|object| object.label("team") == Some("play")));
    let named = |kind: &str, name: &str| {
        objects
            .iter()
            .find(|object| object["kind"] == kind && object.name() == name)
            .context(format!("no {kind} {name}"))
    };
    assert!(named("PrometheusRule", "stadion")?["spec"]["groups"][0]["rules"].is_array());
    assert_eq!(named("ServiceMonitor", "stadion")?.label("release"), Some("watch"));
    assert!(
        serde_json::from_str::<Value>(named("ConfigMap", "stadion")?.text("/data/stadion.json"))?["panels"].is_array()
    );
    assert_eq!(named("Service", "stadion")?["spec"]["selector"], json!({"app.kubernetes.io/name": "stadion"}));

    for name in ["stadion-router", "stadion"] {
        let deployment = merged(named("Deployment", name)?.clone(), json!({"metadata": {"namespace": t.namespace}}));
        let stored =
            t.request(Method::POST, "Deployment", "?dryRun=All&fieldValidation=Strict", Some(&deployment)).await?;
        let (pod, container) = (&stored["spec"]["template"], &stored["spec"]["template"]["spec"]["containers"][0]);
        assert_eq!([pod.label("team"), pod.label("tier"), pod.annotation("mesh")], ["play", "1", "off"].map(Some));
        assert_eq!(pod["spec"]["topologySpreadConstraints"][0]["labelSelector"], stored["spec"]["selector"]);
        assert!(container.text("/image").ends_with(&digest) && container["env"].to_string().contains("UTC"));
        assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], false);
    }
    // The controller gets as far as looking for its cluster, so it has taken every flag.
    let arguments = &named("Deployment", "stadion")?["spec"]["template"]["spec"]["containers"][0]["args"];
    let arguments: Vec<String> = serde_json::from_value(arguments.clone())?;
    for flag in ["--webhook-addrs=:9443", "--sidecar-any-user", "--sidecar-cpu-limit=1", "--port-range=voice=9000-9100"]
    {
        assert!(arguments.contains(&flag.into()), "{arguments:?}");
    }
    let error = t.stadion().args(arguments).arg("--kubeconfig=absent").text().err().context("it ran")?;
    assert!(error.to_string().contains("cannot use the kubeconfig"), "{error}");
    Ok(())
}
