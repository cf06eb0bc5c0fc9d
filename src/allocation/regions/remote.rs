//! Another cluster's allocator. Its connections are kept warm, and an endpoint that fails is skipped until it is back.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use futures::future::join_all;
use http::uri::Authority;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
    sign::SingleCertAndKey,
};
use tokio::{
    net::TcpStream,
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tonic::{Code, transport::Channel};
use tower::ServiceExt;

use super::Grant;
use crate::{
    allocation::{
        Refusal,
        proto::{AllocationRequest, allocation_service_client::AllocationServiceClient},
        shortage::Shortage,
    },
    api::{GameServerAllocationPolicy as Policy, Meta, Problem},
    engine::{ApiError, Events, Key, Sender, server},
};

/// How often the Secret is read, and each endpoint is asked whether it is there.
const CHECK_EVERY: Duration = Duration::from_secs(5);

struct Endpoint {
    address: Authority,
    channel: Channel,
    is_up: AtomicBool,
}

/// The endpoints, or why the policy is of no use. `None` is before the first look.
type Standing = Option<Result<Arc<[Endpoint]>, String>>;

pub struct Remote {
    name: String,
    standing: watch::Receiver<Standing>,
    patience: Duration,
    _keeper: JoinSet<()>,
}

/// The policy's Secret, which is only ever one of its own namespace.
pub async fn credentials(sender: &Sender, policy: &Policy) -> Result<Option<Secret>, ApiError> {
    if !policy.validate().is_empty() {
        return Ok(None);
    }
    sender.get(&Key::new(policy.namespace(), &policy.spec.connection_info.secret_name)).await
}

/// Says what is wrong with the policy or its Secret.
pub fn check_region(policy: &Policy, secret: Option<Secret>) -> anyhow::Result<ClientConfig> {
    let (info, problems) = (&policy.spec.connection_info, policy.validate());
    ensure!(problems.is_empty(), "{problems}");
    let secret = secret.with_context(|| format!("there is no Secret {}", info.secret_name))?;
    let files = secret.data.iter().flat_map(|files| files.get("ca.crt")).chain(&info.server_ca);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(files.flat_map(|pem| CertificateDer::pem_slice_iter(&pem.0).map_while(Result::ok)));
    if roots.is_empty() {
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    }
    let key = server::key_in(secret).with_context(|| format!("the Secret {}", info.secret_name))?;
    let own = key.cert.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
    ensure!(
        own.is_some_and(|(_, own)| own.validity().is_valid()),
        "the certificate in {} is not current",
        info.secret_name
    );
    let builder = ClientConfig::builder_with_provider(server::cryptography()).with_safe_default_protocol_versions()?;
    let mut settings =
        builder.with_root_certificates(roots).with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)));
    settings.alpn_protocols = vec![b"h2".into()];
    Ok(settings)
}

impl Endpoint {
    fn new(address: Authority, tls: TlsConnector, patience: Duration) -> anyhow::Result<Self> {
        let (host, port) = (address.host().trim_matches(['[', ']']).to_owned(), address.port_u16().context("no port")?);
        let dial = tower::service_fn(move |_| {
            let (host, tls) = (host.clone(), tls.clone());
            async move {
                let stream = TcpStream::connect((&*host, port)).await?;
                stream.set_nodelay(true)?;
                anyhow::Ok(TokioIo::new(tls.connect(ServerName::try_from(host)?, stream).await?))
            }
        });
        // Agones cuts off a client that pings more often.
        let endpoint =
            Channel::builder(format!("http://{address}").parse()?).http2_keep_alive_interval(2 * CHECK_EVERY);
        let endpoint = endpoint.origin(format!("https://{address}").parse()?).keep_alive_timeout(patience);
        Ok(Self {
            address,
            channel: endpoint.connect_timeout(patience).connect_with_connector_lazy(dial),
            is_up: true.into(),
        })
    }

    /// Any reply will do, even that there is no such method. Returns why there is none.
    async fn look(&self, patience: Duration) -> Option<String> {
        let request =
            http::Request::post("/stadion.Regions/Ping").header(http::header::CONTENT_TYPE, "application/grpc");
        let reply = timeout(patience, self.channel.clone().oneshot(request.body(Default::default()).ok()?)).await;
        let error = reply.map_err(anyhow::Error::from).and_then(|reply| Ok(reply?)).err();
        self.is_up.store(error.is_none(), Relaxed);
        error.map(|error| format!("{} does not answer: {}", self.address, error.root_cause()))
    }
}

impl Remote {
    /// Follows the Secret and the endpoints until it is dropped.
    pub fn keep(policy: Arc<Policy>, sender: Sender, events: Events, patience: Duration) -> Arc<Self> {
        let ((publish, standing), mut keeper) = (watch::channel(None), JoinSet::new());
        let name = policy.name().into();
        keeper.spawn(async move {
            let (mut known, mut said) = (None, Vec::new());
            loop {
                // If the API server fails, what is known stays.
                let read =
                    credentials(&sender, &policy).await.map_err(|error| format!("cannot read the Secret: {error}"));
                if known.is_none() || (read.is_ok() && known.as_ref() != Some(&read)) {
                    publish.send_replace(Some(read.clone().and_then(|secret| connect(&policy, secret, patience))));
                    known = Some(read);
                }
                let standing = publish.borrow().clone();
                let problems = match standing {
                    Some(Ok(all)) => {
                        Vec::from_iter(join_all(all.iter().map(|one| one.look(patience))).await.into_iter().flatten())
                    }
                    unusable => Vec::from_iter(unusable.and_then(Result::err)),
                };
                for problem in problems.iter().filter(|problem| !said.contains(*problem)) {
                    events.warn(policy.object_ref(&()), "RegionUnavailable", problem.clone());
                }
                said = problems;
                sleep(CHECK_EVERY).await;
            }
        });
        Arc::new(Self { name, standing, patience, _keeper: keeper })
    }

    /// The message has a session id, so it is safe to send again.
    pub async fn allocate(&self, message: AllocationRequest, wait: Duration) -> Result<Grant, Refusal> {
        let unavailable = |why: &str| Refusal::Unavailable(format!("the region of the policy {}: {why}", self.name));
        let mut standing = self.standing.clone();
        let standing =
            timeout(self.patience, standing.wait_for(Option::is_some)).await.ok().and_then(|it| it.ok()?.clone());
        let endpoints =
            standing.unwrap_or(Err("its Secret has not been read".into())).map_err(|why| unavailable(&why))?;
        let (mut refusal, end) = (unavailable("no endpoint answers"), tokio::time::Instant::now() + wait);
        // A connection that broke may have lost only the reply, so each endpoint gets a second chance.
        for (number, endpoint) in
            endpoints.iter().chain(&*endpoints).enumerate().filter(|(_, one)| one.is_up.load(Relaxed))
        {
            let mut client = AllocationServiceClient::new(endpoint.channel.clone());
            let deadline = end.max(tokio::time::Instant::now()) + self.patience;
            let status = match tokio::time::timeout_at(deadline, client.allocate(message.clone())).await {
                Ok(Ok(reply)) => {
                    return Ok(Grant { server: reply.into_inner().into(), source: endpoint.address.to_string() });
                }
                Ok(Err(status)) => status,
                Err(_) => {
                    endpoint.is_up.store(false, Relaxed);
                    refusal = unavailable(&format!("{} is too slow, and may have allocated", endpoint.address));
                    continue;
                }
            };
            if let Some(shortage) = Shortage::told_by(status.message()) {
                return Err(Refusal::NoneLeft(shortage));
            }
            if status.code() == Code::InvalidArgument {
                let message = format!("the region of the policy {} refuses: {}", self.name, status.message());
                return Err(Refusal::Invalid(Problem { field: "multiClusterSetting".into(), message }.into()));
            }
            if number >= endpoints.len() && std::error::Error::source(&status).is_some() {
                endpoint.is_up.store(false, Relaxed);
            }
            refusal = unavailable(&format!("{}: {}", endpoint.address, status.message()));
        }
        Err(refusal)
    }
}

fn connect(policy: &Policy, secret: Option<Secret>, patience: Duration) -> Result<Arc<[Endpoint]>, String> {
    let all = check_region(policy, secret).and_then(|settings| {
        let (tls, addresses) = (TlsConnector::from(Arc::new(settings)), policy.spec.connection_info.endpoints());
        addresses.flatten().map(|address| Endpoint::new(address, tls.clone(), patience)).collect()
    });
    all.map_err(|error| format!("{error:#}"))
}
