//! The life of one GameServer: its ports, pod, address, health and deletion.

mod address;
mod admit;
mod adoption;
mod deletion;
mod development;
mod footing;
mod health;
mod late_details;
mod launch;
mod match_clock;
mod namespace;
mod node_load;
mod operations;
mod pod;
mod pod_sync;
mod port_pool;
mod ports;
mod reapply;
mod state_events;

use std::sync::Arc;

pub use node_load::{Load, NodeLoad};
pub use pod::SidecarOptions;
pub use port_pool::{PortPool, PortRange};
pub use reapply::keep_what_runs;

use crate::{
    api::{Cause, GameServer, Meta, Node, State, keys},
    engine::{Cluster, Index, Key, Pass, Queue, Reconciler, Sender, Store, Watch},
    routes::Pods,
};

#[derive(Clone, Debug, clap::Args)]
#[group(id = "lifecycle")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarOptions,
    /// Host ports for Dynamic and Passthrough ports, as [NAME=]FIRST-LAST; repeatable. The range named "default"
    /// is 7000-8000 unless given
    #[arg(long = "port-range", value_name = "RANGE")]
    pub port_ranges: Vec<PortRange>,
}

/// What the lifecycle reconcilers share.
pub struct Lifecycle {
    pub servers: Store<GameServer>,
    pub nodes: Store<Node>,
    pub ports: Arc<PortPool>,
    pub node_load: NodeLoad,
    pods: Pods,
    stateful_sets: Store<adoption::StatefulSet>,
    namespaces: namespace::Furnishings,
    sidecar: SidecarOptions,
    sender: Sender,
}

type Reconcilers = Vec<Box<dyn Reconciler<GameServer>>>;

impl Lifecycle {
    pub fn new(
        cluster: &mut Cluster,
        servers: Store<GameServer>,
        pods: Pods,
        options: Options,
    ) -> anyhow::Result<Arc<Self>> {
        let nodes = cluster.trimmed_store(Watch::default(), |node: &mut Node| {
            (node.metadata.labels, node.metadata.annotations) = (None, None);
            node.status.conditions.retain(|condition| &*condition.kind == "Ready");
        });
        let ports = Arc::new(PortPool::new(options.port_ranges)?);
        let pool = ports.clone();
        servers.subscribe(move |old, new| match (old, new) {
            (_, Some(server)) => pool.observe(server),
            (Some(server), None) => pool.release(server),
            (None, None) => {}
        });
        let (node_load, namespaces) =
            (NodeLoad::new(&servers), namespace::Furnishings::new(cluster, &options.sidecar.account));
        let stateful_sets = cluster.trimmed_store(Watch::default(), adoption::StatefulSet::trim);
        Ok(Arc::new(Self {
            servers,
            nodes,
            ports,
            node_load,
            pods,
            stateful_sets,
            namespaces,
            sidecar: options.sidecar,
            sender: cluster.sender.clone(),
        }))
    }

    /// Queues a server when its node, its StatefulSet or its namespace's furnishings change.
    pub fn feed(&self, queue: &Queue) {
        for pods in [&self.pods.owned, &self.pods.adopted] {
            let on_node = Index::new(pods, |pod| Some(pod.spec.node_name.clone()).filter(|name| !name.is_empty()));
            queue.follow(&self.nodes, move |node| on_node.get(node.name()).into_iter().map(|pod| Key::of(&*pod)));
        }
        let adopted =
            Index::new(&self.servers, |server| Some(server.controller().filter(|_| server.is_adopted())?.uid.clone()));
        queue
            .follow(&self.stateful_sets, move |set| adopted.get(set.uid()).into_iter().map(|server| Key::of(&*server)));
        self.namespaces.feed(queue, &self.servers);
    }

    /// The whole pass over a server, with `routes` in its place. Each phase takes its reconcilers in this order.
    pub fn reconcilers(self: &Arc<Self>, routes: Reconcilers) -> Reconcilers {
        let mut reconcilers: Reconcilers = vec![
            Box::new(admit::Admit),
            Box::new(operations::EndOnRequest),
            Box::new(adoption::FollowPod(self.clone())),
            Box::new(ports::AssignPorts(self.clone())),
            Box::new(development::Development),
            Box::new(health::Health(self.clone())),
            Box::new(match_clock::MatchClock),
            Box::new(address::Address(self.clone())),
            Box::new(address::ConfirmReady(self.clone())),
            Box::new(footing::ReplaceDoomed(self.clone())),
            Box::new(ports::ReplaceClashing(self.clone())),
            Box::new(namespace::FurnishNamespace(self.clone())),
            Box::new(launch::Launch(self.clone())),
            Box::new(deletion::Deletion(self.clone())),
        ];
        reconcilers.extend(routes);
        reconcilers.push(Box::new(late_details::LateDetails(self.clone())));
        reconcilers.push(Box::new(pod_sync::SyncPod(self.clone())));
        reconcilers.push(Box::new(operations::ControlEvents));
        reconcilers.push(Box::new(state_events::StateEvents));
        reconcilers
    }
}

/// Ends a server as Unhealthy or Error, and says why on the object and in an Event.
fn fail(pass: &mut Pass<GameServer>, cause: Cause, why: &str) {
    let (server, state) = (pass.edit(), if cause == Cause::Refused { State::Error } else { State::Unhealthy });
    server.enter(state);
    server.set_annotation(keys::FAILURE, cause.as_str());
    server.set_annotation(keys::PROBLEM, why);
    if state == State::Error {
        server.set_annotation(keys::ERRORED_AT, &*format!("{:.0}", crate::api::now()));
    }
    pass.warn(state.as_str(), why);
}

/// Whether Stadion runs a pod for this server, now or soon.
fn needs_pod(server: &GameServer) -> bool {
    server.is_live() && server.dev_address().is_none() && !server.is_adopted()
}
