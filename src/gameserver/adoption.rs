//! GameServers for pods that another workload runs. The pod leads, and the server follows.

mod follow;
mod mirror;
mod workload;

use std::sync::Arc;

use async_trait::async_trait;
pub(super) use follow::FollowPod;
pub(super) use mirror::ports_of;
use serde_json::json;
pub(super) use workload::StatefulSet;

use super::Lifecycle;
use crate::{
    api::{GameServer, Meta, OpsState, Pod, State, keys, names, parse_bool},
    engine::{Cluster, Controller, Key, Lane, Pass, Phase, Queue, Reconciler, Subject},
};

impl Lifecycle {
    /// Makes a GameServer for each pod that asks for one.
    pub fn adoption_controller(self: &Arc<Self>, cluster: &Cluster) -> Controller<Pod> {
        let (queue, pods) = (Queue::new(|_| Lane::Creation), self.pods.adopted.clone());
        queue.follow(&self.servers, move |server| Some(Key::of(server)).filter(|key| pods.get(key).is_some()));
        Controller::new(self.pods.adopted.clone(), queue, cluster.events.clone(), vec![Box::new(Adopt(self.clone()))])
    }
}

fn asks_for_adoption(label: Option<&str>) -> bool {
    label.is_some_and(|value| parse_bool(value) == Ok(true))
}

impl Subject for Pod {
    type Findings = ();
    type Memory = ();
}

struct Adopt(Arc<Lifecycle>);

#[async_trait]
impl Reconciler<Pod> for Adopt {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<Pod>) -> bool {
        let has_server = self.0.servers.get(&Key::of(&**pass)).is_some_and(|server| server.is_adopted());
        !has_server && !pass.is_terminating() && !pass.has_ended()
    }

    async fn reconcile(&self, pass: &mut Pass<Pod>) -> anyhow::Result<()> {
        let obstacle = match parse_bool(pass.label(keys::ADOPT).unwrap_or_default()) {
            Ok(false) => return Ok(()),
            Err(rule) => format!("the label {} {rule}", keys::ADOPT),
            Ok(true) if pass.name().len() > names::MAX_LABEL => "its name is longer than 63 characters".into(),
            Ok(true) if self.0.servers.get(&Key::of(&**pass)).is_some() => "a GameServer of that name exists".into(),
            Ok(true) => {
                let mut server = GameServer::default();
                (server.metadata.name, server.metadata.namespace) =
                    (Some(pass.name().into()), Some(pass.namespace().into()));
                server.enter(State::Starting);
                mirror::describe(&mut server, pass);
                return Ok(self.0.servers.create(json!(server)).await.map(drop)?);
            }
        };
        pass.warn("NotAdopted", format!("Stadion cannot adopt this pod: {obstacle}"));
        Ok(())
    }
}

/// The annotation by which a ReplicaSet chooses whom to scale away, lowest first.
pub(super) fn deletion_cost(server: &GameServer, pod: &Pod) -> Option<(String, String)> {
    const STEP: i64 = 500_000_000;
    pod.controller().filter(|owner| owner.kind == "ReplicaSet")?;
    let is_needed = server.state().is_taken() || server.ops_state() == OpsState::Maintaining;
    let cost = 2 * STEP * i64::from(is_needed) - server.deletion_priority().clamp(1 - STEP, STEP - 1);
    (cost != 0).then(|| ("controller.kubernetes.io/pod-deletion-cost".into(), cost.to_string()))
}
