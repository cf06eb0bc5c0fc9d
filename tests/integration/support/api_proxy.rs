//! Stands between a controller and the API server, to record its requests and to make them go wrong.

use std::{net::Ipv4Addr, path::Path, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use axum::body::Body;
use futures::StreamExt;
use http::{
    Method, Request, Response,
    header::{AUTHORIZATION, CONTENT_TYPE, HOST},
};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_cluster::Kube;
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    task::{AbortHandle, JoinSet},
};

#[derive(Clone, Debug)]
pub struct ApiRequest {
    pub method: Method,
    /// With the query.
    pub path: String,
    /// `null` if there was none.
    pub body: Value,
    /// The API server's answer, or an injected one. `None` while there is neither.
    pub status: Option<u16>,
}

impl ApiRequest {
    /// The plural in the path, such as `pods`. Empty for discovery.
    pub fn resource(&self) -> &str {
        let segments: Vec<_> = self.path.split('?').next().unwrap_or_default().split('/').collect();
        match segments[..] {
            [_, "api", _, "namespaces", _, resource, ..]
            | [_, "apis", _, _, "namespaces", _, resource, ..]
            | [_, "api", _, resource, ..]
            | [_, "apis", _, _, resource, ..] => resource,
            _ => "",
        }
    }

    pub fn is_watch(&self) -> bool {
        self.path.contains("watch=true")
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Forwards the request after a pause.
    Delay(Duration),
    /// Answers with this status, and does not forward.
    Fail(u16),
    /// The same, after a pause.
    FailAfter(Duration, u16),
    /// Closes the connection, and does not forward.
    Drop,
    /// Forwards, and closes the connection in place of the answer.
    LoseReply,
    /// Answers 504 at once, and forwards after a pause, as an API server that has timed out may still write.
    Late(Duration),
    /// Ends a watch with the event that says its version is too old.
    Expire,
}

type Hook = Box<dyn FnMut(&ApiRequest) -> Option<Fault> + Send>;

/// Stops when dropped.
pub struct ApiProxy {
    pub url: String,
    shared: Arc<Shared>,
    server: AbortHandle,
}

struct Shared {
    upstream: kube::Client,
    requests: Mutex<Vec<ApiRequest>>,
    hook: Mutex<Hook>,
    held: watch::Sender<Vec<String>>,
    cut: Notify,
}

impl ApiProxy {
    /// Forwards with the identity in `kubeconfig`, whatever the client presents.
    pub(super) async fn start(kubeconfig: &Path) -> Result<Self> {
        let mut configuration = Kube::configuration(kubeconfig).await?;
        configuration.default_retry = false;
        let shared = Arc::new(Shared {
            upstream: configuration.try_into()?,
            requests: Mutex::default(),
            hook: Mutex::new(Box::new(|_| None)),
            held: watch::Sender::default(),
            cut: Notify::new(),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        Ok(Self { url, server: tokio::spawn(serve(listener, shared.clone())).abort_handle(), shared })
    }

    /// Every request so far, in order of arrival, but for those about the Lease, which never stop.
    pub fn requests(&self) -> Vec<ApiRequest> {
        self.all_requests().into_iter().filter(|request| request.resource() != "leases").collect()
    }

    pub fn all_requests(&self) -> Vec<ApiRequest> {
        self.requests_from(0)
    }

    pub fn requests_from(&self, index: usize) -> Vec<ApiRequest> {
        self.shared.requests.lock()[index..].to_vec()
    }

    /// Waits until the controller renews its Lease three times with no other request between.
    pub async fn settled(&self) -> Result<()> {
        let earlier = self.all_requests().len();
        stadion_cluster::eventually("the controller to fall silent", async || {
            let requests = self.all_requests().split_off(earlier);
            let is_renewal = |request: &&ApiRequest| request.resource() == "leases" && request.method == Method::PUT;
            if requests.iter().rev().take_while(is_renewal).count() < 3 {
                bail!("its last other request is {:?}", requests.iter().rfind(|request| !is_renewal(request)));
            }
            Ok(())
        })
        .await
    }

    /// From now on, `hook` chooses each request's fault, if any.
    pub fn intercept(&self, hook: impl FnMut(&ApiRequest) -> Option<Fault> + Send + 'static) {
        *self.shared.hook.lock() = Box::new(hook);
    }

    /// Holds back the watch events of these resources, such as `pods`, so that the controller's cache goes stale.
    pub fn hold_events(&self, resources: &[&str]) {
        self.shared.held.send_replace(resources.iter().map(ToString::to_string).collect());
    }

    pub fn release_events(&self) {
        self.hold_events(&[]);
    }

    /// Closes every open connection, watches included. Events held on them are lost.
    pub fn cut_connections(&self) {
        self.shared.cut.notify_one();
    }
}

impl Drop for ApiProxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = shared.cut.notified() => connections.abort_all(),
            Some(_) = connections.join_next() => {}
            Ok((client, _)) = listener.accept() => {
                let _ = client.set_nodelay(true);
                let shared = shared.clone();
                let service = service_fn(move |request| forward(shared.clone(), request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
            }
        }
    }
}

/// An error closes the connection.
async fn forward(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let seen = ApiRequest {
        method: head.method.clone(),
        path: head.uri.to_string(),
        body: serde_json::from_slice(&body).unwrap_or_default(),
        status: None,
    };
    let index = {
        let mut requests = shared.requests.lock();
        requests.push(seen.clone());
        requests.len() - 1
    };
    let fault = shared.hook.lock()(&seen);
    match fault {
        Some(Fault::Drop) => bail!("dropped"),
        Some(Fault::Delay(pause)) => tokio::time::sleep(pause).await,
        Some(Fault::Fail(code)) => {
            shared.requests.lock()[index].status = Some(code);
            return refusal(code);
        }
        Some(Fault::FailAfter(pause, code)) => {
            tokio::time::sleep(pause).await;
            return refusal(code);
        }
        Some(Fault::Expire) => {
            let event = json!({"type": "ERROR", "object": status(410)});
            return Ok(Response::new(format!("{event}\n").into()));
        }
        Some(Fault::LoseReply | Fault::Late(_)) | None => {}
    }

    head.headers.remove(HOST);
    head.headers.remove(AUTHORIZATION);
    let request = Request::from_parts(head, body.into());
    if let Some(Fault::Late(pause)) = fault {
        shared.requests.lock()[index].status = Some(504);
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            shared.upstream.send(request).await
        });
        return refusal(504);
    }
    let response = shared.upstream.send(request).await?;
    shared.requests.lock()[index].status = Some(response.status().as_u16());
    if let Some(Fault::LoseReply) = fault {
        bail!("reply lost");
    }
    let watched = seen.is_watch().then(|| seen.resource().to_owned());
    Ok(response.map(|body| {
        Body::from_stream(body.into_data_stream().then(move |chunk| {
            let (mut held, watched) = (shared.held.subscribe(), watched.clone());
            async move {
                let _ = held.wait_for(|held| watched.as_ref().is_none_or(|resource| !held.contains(resource))).await;
                chunk
            }
        }))
    }))
}

fn refusal(code: u16) -> Result<Response<Body>> {
    let body = status(code).to_string();
    Ok(Response::builder().status(code).header(CONTENT_TYPE, "application/json").body(body.into())?)
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        504 => "Timeout",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code, "reason": reason, "message": "injected by the test",
    })
}
