//! A controller that cannot work says so in one line, and stops.

use crate::support::prelude::*;

tests! {
    a_missing_kubeconfig_stops_the_start [own_controller],
    a_missing_crd_or_right_stops_the_start [own_controller],
}

pub async fn complaint(mut controller: Controller) -> Result<String> {
    assert_eq!(controller.exited().await?.code(), Some(1));
    let log = controller.log();
    let complaints: Vec<_> = log.lines().filter(|line| !line.contains(" INFO ")).collect();
    ensure!(complaints.len() == 1, "expected one line:\n{log}");
    Ok(complaints[0].into())
}

async fn a_missing_kubeconfig_stops_the_start(t: &World) -> Result<()> {
    let line = complaint(t.spawn_controller(None, &["--kubeconfig=/absent"]).await?).await?;
    assert!(line.contains("kubeconfig /absent"), "{line}");
    Ok(())
}

async fn a_missing_crd_or_right_stops_the_start(t: &World) -> Result<()> {
    for (resource, status, advice) in [
        ("gameservers", 404, "the CRD gameservers.agones.dev is missing: apply manifests/install.yaml"),
        ("ingresses", 403, "not allowed to list ingresses.networking.k8s.io"),
        ("leases", 403, "check --lease-namespace"),
    ] {
        let proxy = t.api_proxy().await?;
        proxy.intercept(move |request| (request.resource() == resource).then_some(Fault::Fail(status)));
        let line = complaint(t.spawn_controller(Some(&proxy), &[]).await?).await?;
        assert!(line.contains(advice), "{line}");
    }

    let token = t.kubectl(&["create", "token", "default"]).await?;
    let powerless = t.cluster.layout.dir.join(format!("kubeconfig-{}-powerless", t.namespace));
    t.cluster.layout.write_kubeconfig(&powerless, None, token.trim())?;
    let line = complaint(t.spawn_controller(None, &[&format!("--kubeconfig={}", powerless.display())]).await?).await?;
    assert!(line.contains("not allowed to create gameservers.agones.dev: apply the RBAC"), "{line}");
    Ok(())
}
