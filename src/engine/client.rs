//! The connection to the API server, and the one place that requests go through.

use std::{
    path::Path,
    pin::pin,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use futures::AsyncReadExt;
use http::{
    Method, Request, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use kube::{
    Client, Config,
    client::ClientBuilder,
    config::{KubeConfigOptions, Kubeconfig},
    core::Status,
};
use serde_json::Value;
use tower::{BoxError, util::AndThenLayer};

const DEADLINE: Duration = Duration::from_secs(15);
/// A leader must still have time to renew its Lease.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3);
const TOO_LARGE: [&str; 2] = ["etcdserver: request is too large", "trying to send message larger than max"];
/// Names our writes in audit logs.
const USER_AGENT: &str = concat!("stadion/", env!("CARGO_PKG_VERSION"));
/// What the API server makes of that in `managedFields`.
pub(super) const FIELD_MANAGER: &str = "stadion";

/// Uses the given kubeconfig, else `KUBECONFIG` or `~/.kube/config`, else the pod's service account.
pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    connect_to_context(kubeconfig, None).await
}

pub async fn connect_to_context(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Client> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let mut config = match (kubeconfig, context) {
        (Some(path), _) => {
            let unusable = |error| anyhow!("cannot use the kubeconfig {}: {error}", path.display());
            let file = Kubeconfig::read_from(path).map_err(unusable)?;
            Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?
        }
        (None, Some(_)) => Config::from_kubeconfig(&options).await?,
        (None, None) => Config::infer().await.map_err(|_| {
            anyhow!("no usable kubeconfig, and not running in a pod: pass --kubeconfig or set KUBECONFIG")
        })?,
    };
    // kube would repeat writes for minutes, not knowing whether they took effect.
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(USER_AGENT)));
    let builder = ClientBuilder::try_from(config).context("cannot use the credentials in the kubeconfig")?;
    Ok(builder.with_layer(&AndThenLayer::new(honour_retry_after)).build())
}

/// Holds back a 429 for as long as it asks, so that no caller's next try comes sooner.
async fn honour_retry_after<B>(reply: Response<B>) -> Result<Response<B>, BoxError> {
    let asked = reply.headers().get(RETRY_AFTER).filter(|_| reply.status() == StatusCode::TOO_MANY_REQUESTS);
    if let Some(seconds) = asked.and_then(|seconds| seconds.to_str().ok()?.parse().ok()) {
        tokio::time::sleep(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER)).await;
    }
    Ok(reply)
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The API server said no, and changed nothing.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// A time-out, a broken connection or a server error. A write may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unknown(String),
    #[error("the object cannot be read: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl ApiError {
    pub fn timed_out() -> Self {
        Self::Unknown(format!("timed out after {DEADLINE:?}"))
    }

    /// A refusal that we can foresee.
    pub fn refusal(code: u16, reason: &str, message: &str) -> Self {
        Self::Refused(Status::failure(message, reason).with_code(code).boxed())
    }

    /// The HTTP status of a refusal.
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Refused(status) if status.is_already_exists())
    }

    /// A 404 says that an object is gone only if it names it. Others come from whatever stands in between.
    pub fn unless_stray(self) -> Self {
        match self {
            Self::Refused(status)
                if status.code == 404 && status.details.as_ref().is_none_or(|of| of.name.is_empty()) =>
            {
                Self::Unknown(status.message)
            }
            error => error,
        }
    }

    /// The object changed after we read it.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// Sending the same thing again cannot help.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if (400..500).contains(&status.code) => Self::Refused(status),
            // The API server passes these on from etcd as its own errors.
            kube::Error::Api(status) if TOO_LARGE.iter().any(|words| status.message.contains(words)) => {
                Self::refusal(413, "RequestEntityTooLarge", "the object would be too large to store")
            }
            kube::Error::Api(status) => Self::Unknown(status.message),
            other => Self::Unknown(anyhow::Error::from(other).root_cause().to_string()),
        }
    }
}

#[derive(Clone)]
pub struct Sender {
    client: Client,
    dry_run: bool,
}

impl Sender {
    pub fn new(client: Client, dry_run: bool) -> Self {
        Self { client, dry_run }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// If so, stores log their writes instead of sending them.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Sends one request, with a deadline. The body of a PATCH is a merge patch.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<String, ApiError> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes());
        let request = request.map_err(kube::Error::HttpError)?;
        counted(request, |request| within_deadline(self.client.request_text(request))).await
    }

    /// Gets a text that need not be UTF-8, such as a log. The caller sets the deadline.
    pub async fn read_lossy(&self, path: &str) -> Result<String, ApiError> {
        let (request, mut bytes) = (Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?, Vec::new());
        pin!(self.client.request_stream(request).await?)
            .read_to_end(&mut bytes)
            .await
            .map_err(kube::Error::ReadEvents)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// `None` if the reply is longer than `bytes`, or comes too slowly.
    pub(super) async fn request_at_most(
        &self,
        request: Request<Vec<u8>>,
        bytes: usize,
    ) -> Result<Option<String>, ApiError> {
        let read = async |request| {
            let (mut reply, body) = (Vec::new(), self.client.request_stream(request).await?);
            let length =
                pin!(body).take(bytes as u64).read_to_end(&mut reply).await.map_err(kube::Error::ReadEvents)?;
            Ok((length < bytes).then(|| String::from_utf8(reply)).transpose().map_err(kube::Error::FromUtf8)?)
        };
        counted(request, async |request| tokio::time::timeout(DEADLINE, read(request)).await.unwrap_or(Ok(None))).await
    }
}

async fn counted<T, Reply>(
    request: Request<Vec<u8>>,
    send: impl FnOnce(Request<Vec<u8>>) -> Reply,
) -> Result<T, ApiError>
where
    Reply: Future<Output = Result<T, ApiError>>,
{
    let (method, path, began) = (request.method().clone(), request.uri().path().to_owned(), Instant::now());
    let reply = send(request).await;
    let status = match &reply {
        Ok(_) if method == Method::POST => "201".into(),
        Ok(_) => "200".into(),
        Err(error) => error.code().map_or("<error>".into(), |code| code.to_string()),
    };
    super::traffic::count(&method, &path, status, began.elapsed());
    reply
}

pub async fn within_deadline<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    let reply = tokio::time::timeout(DEADLINE, request).await;
    Ok(reply.map_err(|_| ApiError::timed_out())??)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_429_is_held_for_as_long_as_it_asks_within_reason() {
        for (status, asked, held) in [(429, "2", 2), (429, "3600", 3), (429, "soon", 0), (200, "2", 0)] {
            let (began, reply) = (tokio::time::Instant::now(), Response::builder().status(status));
            honour_retry_after(reply.header(RETRY_AFTER, asked).body(()).unwrap()).await.unwrap();
            assert_eq!(began.elapsed().as_secs(), held);
        }
    }
}
