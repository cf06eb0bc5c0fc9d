//! Reads everything that lies between a player and one server.

use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;

use crate::{
    api::{GameServer, Meta, Pod, keys},
    engine::{ApiError, Key, Object, Sender},
    routes::{
        self, Backend, Child, EndpointSlice, Gateway, HttpRoute, Ingress, IngressClass, Policy, Reading, Service,
    },
};

/// An error if it could not be read, most often for lack of rights.
pub type Fact<T> = Result<Option<T>, ApiError>;

pub struct Facts {
    pub server: GameServer,
    pub reading: Reading,
    pub pod: Fact<Pod>,
    pub service: Fact<Child<Service>>,
    pub slices: Result<Vec<Child<EndpointSlice>>, ApiError>,
    pub ingress: Fact<Child<Ingress>>,
    pub http_route: Fact<Child<HttpRoute>>,
    pub class: Fact<IngressClass>,
    pub gateway: Fact<Gateway>,
    /// By name, whether each of the Ingress's Secrets holds a certificate.
    pub secrets: Vec<(String, Fact<bool>)>,
}

impl Facts {
    pub async fn read(sender: &Sender, server: GameServer) -> Self {
        // What the installer allows is not known here. The server's own route-problem says if it is broken.
        let reading = routes::read(&server, &Policy::allowing_everything());
        let key = Key::of(&server);
        let (pod, service, slices, ingress, http_route) = tokio::join!(
            sender.get::<Pod>(&key),
            child(sender, &server),
            labelled(sender, &server),
            child::<Child<Ingress>>(sender, &server),
            child(sender, &server),
        );
        let (mut class, mut gateway, mut secrets) = (Ok(None), Ok(None), Vec::new());
        if let Ok(Some(ingress)) = &ingress {
            if let Some(name) = ingress.class() {
                class = sender.get(&Key::new("", &name)).await;
            }
            for key in ingress.secrets() {
                let has_certificate = |secret: Secret| secret.data.is_some_and(|data| data.contains_key("tls.crt"));
                secrets.push((key.name().into(), sender.get(&key).await.map(|secret| secret.map(has_certificate))));
            }
        }
        if let Some(Backend::Gateway { name, namespace, .. }) = reading.route.as_ref().map(|route| &route.backend) {
            gateway = sender.get(&Key::new(namespace.as_deref().unwrap_or(server.namespace()), name)).await;
        }
        let pod = pod.map(|pod| pod.filter(|pod| server.is_adopted() || pod.is_controlled_by(&server)));
        Self { server, reading, pod, service, slices, ingress, http_route, class, gateway, secrets }
    }
}

/// None if the kind is not installed.
async fn labelled<K: Object>(sender: &Sender, server: &GameServer) -> Result<Vec<K>, ApiError> {
    let (mut found, params) =
        (Vec::new(), ListParams::default().labels(&format!("{}={}", keys::SERVER, server.name())));
    match sender.list(server.namespace(), params, |object| found.extend(object.ok())).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(found),
    }
}

async fn child<K: Object>(sender: &Sender, server: &GameServer) -> Fact<K> {
    Ok(labelled::<K>(sender, server).await?.into_iter().find(|child| child.is_controlled_by(server)))
}
