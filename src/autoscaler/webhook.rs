//! The Webhook policy. Calls run in the background, so a slow one holds up no pass.

use std::{collections::HashMap, net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use http::{
    Request, StatusCode, Uri,
    header::{CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{net::lookup_host, task::JoinSet};

use crate::{
    api::{Fleet, FleetStatus, GameServer, Meta, WebhookPolicy, limits, names},
    engine::{Key, Queue},
    gameserverset::summarize,
};

const DEADLINE: Duration = Duration::from_secs(15);

/// The replicas that a webhook wants, if it wants a change, or why it is of no use.
type Answer = Result<Option<i32>, String>;

struct Call {
    incoming: Arc<Mutex<Option<Answer>>>,
    /// Dropping it stops the call.
    _task: JoinSet<()>,
}

/// One autoscaler's calls, by the name of their policy. Each webhook is asked once in a round.
pub struct Calls {
    queue: Queue,
    autoscaler: Key,
    may_be_local: bool,
    /// `None` once the answer has been collected.
    round: HashMap<String, Option<Call>>,
    answers: HashMap<String, Answer>,
}

impl Calls {
    pub fn new(queue: Queue, autoscaler: Key, may_be_local: bool) -> Self {
        Self { queue, autoscaler, may_be_local, round: HashMap::new(), answers: HashMap::new() }
    }

    /// Takes in the answers that have come. Only this changes what a pass sees, so a pass sees one state throughout.
    pub fn collect(&mut self) {
        for (name, call) in &mut self.round {
            if let Some(answer) = call.as_ref().and_then(|call| call.incoming.lock().take()) {
                self.answers.insert(name.clone(), answer);
                *call = None;
            }
        }
    }

    pub fn ask_once(&mut self, name: &str, webhook: &WebhookPolicy, fleet: &Fleet, servers: &[Arc<GameServer>]) {
        if self.round.contains_key(name) {
            return;
        }
        let (incoming, mut task) = (Arc::new(Mutex::new(None)), JoinSet::new());
        let (webhook, review, outgoing) = (webhook.clone(), review(fleet, servers), incoming.clone());
        let (queue, autoscaler, may_be_local) = (self.queue.clone(), self.autoscaler.clone(), self.may_be_local);
        task.spawn(async move {
            let answer = ask(&webhook, &review, may_be_local).await;
            *outgoing.lock() = Some(answer);
            queue.add(autoscaler);
        });
        self.round.insert(name.into(), Some(Call { incoming, _task: task }));
    }

    /// From an earlier round, while this round's is awaited.
    pub fn last_answer(&self, name: &str) -> Option<Answer> {
        self.answers.get(name).cloned()
    }

    pub fn is_waiting(&self) -> bool {
        self.round.values().any(Option::is_some)
    }

    pub fn end_round(&mut self) {
        self.round.clear();
    }
}

fn review(fleet: &Fleet, servers: &[Arc<GameServer>]) -> Value {
    let summary = summarize(&fleet.spec.template.spec, servers.iter().map(|server| &**server));
    let uid = names::uuid_of(&fastrand::u128(..).to_string());
    let request = json!({
        "uid": uid,
        "name": fleet.name(),
        "namespace": fleet.namespace(),
        "status": FleetStatus { summary, ..fleet.status.clone() },
        "labels": fleet.labels(),
        "annotations": fleet.annotations(),
    });
    json!({"request": request, "response": null})
}

/// No error quotes the reply: whoever may write an autoscaler could otherwise read what only Stadion can reach.
async fn ask(webhook: &WebhookPolicy, review: &Value, may_be_local: bool) -> Answer {
    let reply = tokio::time::timeout(DEADLINE, post(webhook, review, may_be_local)).await;
    let reply = reply.unwrap_or_else(|_| Err(anyhow!("no answer within {DEADLINE:?}")));
    reply.and_then(|body| read(&body)).map_err(|error| format!("the webhook failed: {}", error.root_cause()))
}

/// Whether the address leads to Stadion's own pod, or to a cloud's metadata service.
fn is_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local() || address.octets()[0] == 0,
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified(),
    }
}

/// kube's client is a plain HTTP client here: it follows no redirect, and has none of our credentials.
async fn post(webhook: &WebhookPolicy, review: &Value, may_be_local: bool) -> anyhow::Result<Vec<u8>> {
    let url = webhook.address().map_err(|problem| anyhow!("{problem}"))?;
    let authority = url.authority().map(|authority| authority.as_str()).unwrap_or_default();
    let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
    let scheme = url.scheme_str().unwrap_or_default();
    let name = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let addresses =
        Vec::from_iter(lookup_host((name, url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 }))).await?);
    ensure!(
        may_be_local || !addresses.iter().any(|address| is_local(address.ip())),
        "it is at a loopback or link-local address, which needs the controller's --allow-local-webhooks"
    );
    let mut config = Config::new(Uri::default());
    (config.tls_server_name, config.connect_timeout) = (Some(name.into()), Some(DEADLINE / 3));
    if let Some((name, password)) = user.map(|user| user.split_once(':').unwrap_or((user, ""))) {
        (config.auth_info.username, config.auth_info.password) = (Some(name.into()), Some(password.into()));
    }
    let public =
        || webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().filter(|_| scheme == "https").map(|der| der.to_vec());
    let own = webhook.authorities().map_err(|problem| anyhow!("{problem}"))?;
    (config.root_cert, config.default_retry) = (Some(own.unwrap_or_else(|| public().collect())), false);

    let target = url.query().map_or_else(|| url.path().into(), |query| format!("{}?{query}", url.path()));
    let mut reply = Err(anyhow!("its name has no address"));
    // The very addresses that were checked, as the name could lead elsewhere the next time.
    for address in addresses {
        config.cluster_url = format!("{scheme}://{address}").parse()?;
        let request = Request::post(&target).header(HOST, host).header(CONTENT_TYPE, "application/json");
        let request = request.body(Body::from(review.to_string().into_bytes()))?;
        reply = Client::try_from(config.clone())?.send(request).await.map_err(Into::into);
        if reply.is_ok() {
            break;
        }
    }
    let reply = reply?;
    ensure!(reply.status() == StatusCode::OK, "it answered with status {}, not 200", reply.status().as_u16());
    match Limited::new(reply.into_body(), limits::WEBHOOK_REPLY_BYTES).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => {
            bail!("its reply is over {} bytes", limits::WEBHOOK_REPLY_BYTES)
        }
        Err(_) => bail!("its reply broke off"),
    }
}

fn read(body: &[u8]) -> anyhow::Result<Option<i32>> {
    // Go matches names in any case, so webhooks that answer with capitals work with Agones.
    #[derive(Deserialize)]
    struct Review {
        #[serde(alias = "Response")]
        response: Response,
    }
    #[derive(Deserialize)]
    struct Response {
        #[serde(default, alias = "Scale")]
        scale: bool,
        #[serde(alias = "Replicas")]
        replicas: Option<i32>,
    }
    let review = serde_json::from_slice(body).ok();
    let Review { response } =
        review.context(r#"its reply is not like {"response": {"scale": true, "replicas": 5}}"#)?;
    let replicas = response.replicas.filter(|replicas| (0..=limits::REPLICAS).contains(replicas));
    ensure!(!response.scale || replicas.is_some(), "its `replicas` must be between 0 and {}", limits::REPLICAS);
    Ok(replicas.filter(|_| response.scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clear_request_changes_the_fleet() {
        let answer = |response: Value| read(json!({"response": response}).to_string().as_bytes()).ok();
        assert_eq!(answer(json!({"scale": true, "replicas": 0})), Some(Some(0)));
        assert_eq!(answer(json!({"Scale": true, "Replicas": 3})), Some(Some(3)));
        assert_eq!(answer(json!({"scale": false, "replicas": 3})), Some(None));
        for replicas in [json!(null), json!(-1), json!(100_001), json!(1_u64 << 40), json!("3")] {
            assert_eq!(answer(json!({"scale": true, "replicas": replicas})), None, "{replicas}");
        }
        assert_eq!(answer(json!(null)), None);
    }

    #[test]
    fn loopback_and_link_local_addresses_are_known_in_every_spelling() {
        let local = ["127.0.0.1", "127.9.9.9", "0.0.0.0", "169.254.0.7", "::1", "::", "fe80::7", "::ffff:169.254.0.7"];
        for address in local.into_iter().chain(["10.96.0.7", "192.0.2.1", "2001:db8::1"]) {
            assert_eq!(is_local(address.parse().unwrap()), local.contains(&address), "{address}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_webhook_that_never_answers_is_given_up_on() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = WebhookPolicy { url: format!("http://{}/", silent.local_addr().unwrap()), ..Default::default() };
        assert_eq!(ask(&webhook, &json!({}), true).await, Err("the webhook failed: no answer within 15s".into()));
    }
}
