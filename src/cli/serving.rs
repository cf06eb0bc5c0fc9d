//! The listeners that every replica runs, leader or not: admission and allocation.

use std::sync::Arc;

use rustls::server::NoClientAuth;

use crate::{
    admission::{self, Surroundings},
    allocation::{
        self, Allocator, aggregated, rooms, service,
        trust::{self, FrontProxy},
    },
    engine::{
        Sender,
        certificate::{Caller, Certificate},
        server::{Address, Limits, Port},
    },
};

#[derive(Debug, clap::Args)]
#[group(id = "serving")]
pub struct Options {
    /// Where the admission webhooks are served [default: nowhere]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "companion")]
    webhook_addrs: Option<Address>,
    #[command(flatten)]
    pub allocation: allocation::Options,
}

pub struct Serving {
    pub ports: Vec<Port>,
    /// There if the API server calls any of them.
    pub certificate: Option<Certificate>,
}

pub async fn listen(
    Options { webhook_addrs, allocation }: &Options,
    sender: &Sender,
    home: &str,
    surroundings: Surroundings,
    allocator: Option<Arc<Allocator>>,
) -> anyhow::Result<Serving> {
    let (client, mut ports, mut callers) = (sender.client(), Vec::new(), Vec::new());
    if webhook_addrs.is_some() {
        callers.extend([Caller::MutatingWebhooks, Caller::ValidatingWebhooks].map(|it| it(admission::CONFIGURATION)));
    }
    if allocation.allocation_api_addrs.is_some() {
        callers.push(Caller::ApiService(aggregated::API_SERVICE));
    }
    let certificate = (!callers.is_empty()).then(|| Certificate::new(client.clone(), home, callers));

    let mut webhooks = webhook_addrs.as_ref().map(|address| (address, admission::router(surroundings, sender.clone())));
    if let (Some(address), Some(certificate), Some(allocator)) =
        (&allocation.allocation_api_addrs, &certificate, &allocator)
    {
        let (front_proxy, mut limits) = (FrontProxy::follow(client.clone()), allocation::PORT_LIMITS);
        let (tls, mut router) =
            (front_proxy.tls(certificate.identity()), aggregated::router(allocator.clone(), front_proxy));
        // Some clouds let the control plane reach only one port that a pod can have.
        if let Some((_, webhooks)) = webhooks.take_if(|(theirs, _)| *theirs == address) {
            (router, limits.body_bytes) = (webhooks.merge(router), admission::LARGEST_REVIEW);
        }
        ports.push(Port { listener: address.listen("the API server").await?, tls: Some(tls), router, limits });
    }
    if let (Some((address, router)), Some(certificate)) = (webhooks, &certificate) {
        let (tls, limits) =
            (certificate.tls(Arc::new(NoClientAuth)), Limits { body_bytes: admission::LARGEST_REVIEW, ..Limits::API });
        ports.push(Port { listener: address.listen("webhooks").await?, tls: Some(tls), router, limits });
    }
    if let (Some(address), Some(allocator)) = (&allocation.rooms_addrs, &allocator) {
        let (listener, router) = (address.listen("the router").await?, rooms::router(allocator.clone()));
        ports.push(Port {
            listener,
            tls: None,
            router,
            limits: Limits { body_bytes: 4096, ..allocation::PORT_LIMITS },
        });
    }
    if let (Some(address), Some(allocator)) = (&allocation.allocator_addrs, allocator) {
        let is_mutual = allocation.disable_mtls != Some(true);
        let tls = (allocation.disable_tls != Some(true)).then(|| trust::service_tls(client.clone(), home, is_mutual));
        let (listener, router) = (address.listen("the allocator service").await?, service::router(allocator));
        ports.push(Port { listener, tls, router, limits: allocation::PORT_LIMITS });
    }
    Ok(Serving { ports, certificate })
}
