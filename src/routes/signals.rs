//! Everything that can be seen, without a request, about whether a route works.

use std::time::Duration;

use kube::core::ObjectMeta;
use serde::Deserialize;

use super::{
    Child, Routes,
    endpoints::{EndpointSlice, SERVICE_NAME},
    ingress::Ingress,
    keeper::current,
    service::Service,
};
use crate::{
    api::{GameServer, Meta, PodCondition, resource},
    engine::{Key, Pass},
};

/// Why a route does not work yet.
pub struct Wait {
    pub reason: String,
    /// For how long this is only to be expected.
    pub patience: Duration,
}

impl Wait {
    pub fn for_up_to(seconds: u64, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), patience: Duration::from_secs(seconds) }
    }
}

#[derive(Clone, Deserialize)]
pub struct Certificate {
    metadata: ObjectMeta,
    #[serde(default)]
    status: CertificateStatus,
}
resource!(Certificate, "cert-manager.io", "v1", "Certificate", "certificates");

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct CertificateStatus {
    conditions: Vec<PodCondition>,
}

pub fn endpoint(routes: &Routes, pass: &Pass<GameServer>, service: &Child<Service>) -> Result<(), Wait> {
    let (pod, target_port) = (routes.pods.of(pass), service.port()["targetPort"].take());
    let addresses: Vec<&str> = pass.dev_address().into_iter().chain(pod.iter().flat_map(|pod| pod.ips())).collect();
    if pass.dev_address().is_none() {
        let pod = pod.as_ref().ok_or_else(|| Wait::for_up_to(60, "the server has no pod"))?;
        if let Some(container) = pass.unready_container(pod, &target_port) {
            // A slow image pull is no fault of the route.
            return Err(Wait::for_up_to(600, format!("the container {container} is not ready")));
        }
    }
    // A replaced pod's slice stays until the garbage collector gets to it.
    if routes.slices_by_service.get(Key::of(service).as_str()).iter().any(|slice| slice.strays_from(&addresses)) {
        return Err(Wait::for_up_to(60, "the Service also leads to an address that is not this server's"));
    }
    let slices = if service.is_direct() {
        Vec::from_iter(current::<EndpointSlice>(routes, pass))
    } else {
        routes.slices.all_of(service.uid())
    };
    let offers_server = |slice: &Child<EndpointSlice>| {
        slice.label(SERVICE_NAME) == Some(service.name())
            && addresses.iter().any(|address| slice.offers(address, &target_port))
    };
    // Kubernetes fills about 20 Services a second.
    slices
        .iter()
        .any(|slice| offers_server(slice))
        .then_some(())
        .ok_or_else(|| Wait::for_up_to(600, "the Service has no ready endpoint"))
}

pub fn certificates(routes: &Routes, pass: &mut Pass<GameServer>, ingress: &Child<Ingress>) -> Result<(), Wait> {
    for key in ingress.certificates() {
        if !routes.certificates.is_served() {
            pass.warn(
                "Suspicious",
                "the Ingress asks cert-manager for a certificate, but cert-manager is not installed",
            );
            break;
        }
        let certificate = routes.certificates.get(&key);
        let ready =
            certificate.as_ref().and_then(|found| found.status.conditions.iter().find(|one| &*one.kind == "Ready"));
        if ready.is_none_or(|ready| &*ready.status != "True") {
            let detail = ready.map_or("cert-manager has not reported on it", |ready| &ready.message);
            return Err(Wait::for_up_to(5, format!("the Certificate {} is not Ready: {detail}", key.name())));
        }
    }
    Ok(())
}
