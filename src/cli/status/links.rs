//! The links between a player and a server, in order, each judged from the facts.

use serde::Serialize;

use super::{Report, facts::Facts, failures, route_links, table};
use crate::{
    api::{GameServer, GameServerFailure, Meta, OpsState, Pod, SidecarExit, State, keys},
    routes::{self, IS_STADION_RUNNING},
};

/// What a link is like when it works; or why it does not.
pub type Finding = Result<String, Fault>;

pub enum Fault {
    Broken { cause: String, advice: String },
    Unknown(String),
}

pub fn broken<T>(cause: impl ToString, advice: impl ToString) -> Result<T, Fault> {
    Err(Fault::Broken { cause: cause.to_string(), advice: advice.to_string() })
}

#[derive(Serialize)]
struct Link {
    link: &'static str,
    /// `ok`, `broken`, or `unknown` if it could not be read.
    status: &'static str,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chain {
    namespace: String,
    name: String,
    url: Option<String>,
    links: Vec<Link>,
    first_broken: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<GameServerFailure>,
    #[serde(skip)]
    probe_path: String,
}

impl Chain {
    pub fn of(facts: &Facts) -> Self {
        let server = &facts.server;
        let mut chain = Self {
            namespace: server.namespace().into(),
            name: server.name().into(),
            url: server.annotation(keys::URL).map(Into::into),
            links: Vec::new(),
            first_broken: None,
            failure: None,
            probe_path: facts.route.reading.route.as_ref().map(|route| route.probe_path.clone()).unwrap_or_default(),
        };
        // A server in Error has no pod for the reason that its state gives.
        if server.dev_address().is_none() && server.state() != State::Error {
            let found = facts.route.pod.as_deref();
            chain.add(
                "pod",
                facts.unread_pod.clone().map_or_else(|| pod(server, found), |why| Err(Fault::Unknown(why))),
            );
            if let Some(found) = found.filter(|_| !server.is_adopted()) {
                chain.add("sidecar", sidecar(found, server));
            }
        }
        chain.add("state", state(server));
        route_links::judge(facts).into_iter().for_each(|(link, finding)| chain.add(link, finding));
        chain
    }

    pub fn add(&mut self, link: &'static str, finding: Finding) {
        let (status, detail, advice) = match finding {
            Ok(detail) => ("ok", detail, None),
            Err(Fault::Unknown(why)) => ("unknown", why, None),
            Err(Fault::Broken { cause, advice }) => ("broken", cause, Some(advice)),
        };
        self.first_broken = self.first_broken.or(advice.is_some().then_some(link));
        self.links.push(Link { link, status, detail, advice });
    }

    pub async fn probe(&mut self) {
        let finding = match &self.url {
            None => Err(Fault::Unknown("the server has no URL to try".into())),
            Some(url) => match routes::reach_as_a_player(url, &self.probe_path, &self.name).await {
                Ok(()) => Ok(format!("{url} answers")),
                Err(why) => {
                    broken(why, "Check that the host's DNS record points at the proxy, and that its port is open.")
                }
            },
        };
        self.add("probe", finding);
    }
}

impl Report for Chain {
    fn text(&self) -> String {
        let rows = self.links.iter().map(|link| vec![link.link.into(), link.status.into(), link.detail.clone()]);
        let verdict = match self.links.iter().find(|link| link.advice.is_some()) {
            Some(Link { link, advice, .. }) => {
                format!("The first broken link is: {link}. {}", advice.as_deref().unwrap_or_default())
            }
            None => self
                .url
                .as_ref()
                .map_or("Nothing is broken.".into(), |url| format!("Nothing is broken. Players connect at {url}")),
        };
        let evidence = self.failure.as_ref().map(|record| format!("\n{}", failures::in_full(record)));
        format!("{}{}\n{verdict}\n", table(rows), evidence.unwrap_or_default())
    }

    fn is_well(&self) -> bool {
        self.first_broken.is_none()
    }
}

fn pod(server: &GameServer, pod: Option<&Pod>) -> Finding {
    let on_pod = |verb: &str| format!("kubectl -n {} {verb} {}", server.namespace(), server.name());
    let Some(pod) = pod else {
        return match server.state() {
            _ if server.is_adopted() => broken("there is none", "Look at the workload that should make it."),
            state if state <= State::Creating => broken("it has not been created", IS_STADION_RUNNING),
            _ => broken("it was deleted", "A set replaces such a server. Delete a single one, and create it again."),
        };
    };
    let game = pod.container_status(&server.spec.container);
    if pod.is_terminating() {
        broken("it is being deleted", format!("Its Events may say why: {}", on_pod("describe pod")))
    } else if let Some(exit) = game.and_then(|game| game.state.terminated.as_ref()) {
        broken(format!("the game exited with code {}", exit.exit_code), format!("Read its log: {}", on_pod("logs")))
    } else if let Some(obstacle) = pod.obstacle().filter(|obstacle| !obstacle.contains("sidecar")) {
        broken(obstacle, format!("For details: {}", on_pod("describe pod")))
    } else if pod.spec.node_name.is_empty() || pod.has_ended() {
        broken(
            format!("it is {} {}", pod.status.phase, pod.status.message).trim(),
            format!("For details: {}", on_pod("describe pod")),
        )
    } else {
        Ok(format!("{} on {}", pod.status.phase, pod.spec.node_name))
    }
}

fn sidecar(pod: &Pod, server: &GameServer) -> Finding {
    if pod.sidecars_word() == Some(SidecarExit::Denied) && !server.state().has_called_ready() {
        return broken(pod.obstacle().unwrap_or_default(), "Also add that account to the chart's sdkAccounts.");
    }
    let state = pod.container_status(keys::SIDECAR_CONTAINER).map(|status| &status.state);
    if state.is_some_and(|state| state.running.is_some()) {
        return Ok("running".into());
    }
    let reason = state.and_then(|state| state.waiting.as_ref()).map_or("", |waiting| &waiting.reason);
    let advice = match reason.contains("Image") {
        true => "Point the controller's --sidecar-image at an image that the nodes can pull.".into(),
        false => {
            format!("Read its log: kubectl -n {} logs {} -c {}", pod.namespace(), pod.name(), keys::SIDECAR_CONTAINER)
        }
    };
    broken(format!("not running {reason}").trim(), advice)
}

fn state(server: &GameServer) -> Finding {
    let (state, ops_state) = (server.state(), server.ops_state());
    let explained = server.problem().map_or(state.to_string(), |problem| format!("{state}: {problem}"));
    match state {
        _ if server.is_being_deleted() => broken("it is being deleted", "Use another server."),
        State::Error => broken(explained, "Fix that, and create the server again."),
        State::Unhealthy => {
            broken(explained, "Read the game's log, and check that it pings the SDK's Health in every period.")
        }
        State::Scheduled if server.is_adopted() => {
            broken(explained, "The pod is not ready: look at its readiness probe.")
        }
        State::Scheduled => broken(explained, "The game must call the SDK's Ready."),
        _ if state.is_before_ready() => broken(explained, IS_STADION_RUNNING),
        _ if server.is_network_disabled() => broken(
            format!("{state}, with its network disabled"),
            format!("Remove the label {}.", keys::NETWORK_DISABLED),
        ),
        _ if let Some(hindrance) = server.availability().hindrance().filter(|one| one.is_from_outside()) => {
            broken(format!("{state}, but {}", hindrance.sentence()), "It takes no new player. Use another server.")
        }
        _ if ops_state != OpsState::None => Ok(format!("{state}; {ops_state}, so it takes no new allocation")),
        _ => Ok(server.connections().map_or(explained.clone(), |count| format!("{explained}; connections: {count}"))),
    }
}
