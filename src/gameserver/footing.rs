//! Keeps each cached server's [`Footing`] true, on every replica, and replaces idle servers that have lost theirs.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{Lifecycle, fail, needs_pod};
use crate::{
    api::{Cause, Fleet, Footing, GameServer, GameServerSet, Meta, Node, Pod, State},
    engine::{Index, Key, Object, Pass, Phase, Reconciler, Store},
};

/// Kubernetes has already waited most of a minute before it calls a node unreachable.
const NODE_GRACE: Duration = Duration::from_secs(15);

/// Takes in the controller of `object`, if that is a `K`, and returns it.
fn add_owner<K: Object>(footing: &mut Footing, owners: &Store<K>, object: &impl Meta) -> Option<Arc<K>> {
    let key = Key::of_controller::<K>(object)?;
    let owner = owners.get(&key).filter(|owner| object.is_controlled_by(&**owner));
    if owner.is_some() || !owners.is_unreadable(&key) {
        *footing = footing.with_owner(owner.as_deref());
    }
    owner
}

/// Calls `changed` with each object that comes, goes, or changes in what `view` shows of it.
fn on_change<K: Object, View: PartialEq + 'static>(
    store: &Store<K>,
    view: fn(&K) -> View,
    changed: impl Fn(&K) + Send + Sync + 'static,
) {
    store.subscribe(move |old, new| {
        if old.zip(new).is_none_or(|(old, new)| old.uid() != new.uid() || view(old) != view(new)) {
            old.into_iter().chain(new).for_each(|object| changed(object));
        }
    });
}

fn as_owner(owner: &impl Meta) -> (Footing, Option<String>) {
    (Footing::default().with_owner(Some(owner)), owner.controller().map(|owner| owner.uid.clone()))
}

impl Lifecycle {
    /// `by_set` and `by_fleet` find what an owner's uid controls.
    pub fn follow_footing(
        &self,
        sets: &Store<GameServerSet>,
        by_set: &Index<GameServer>,
        fleets: &Store<Fleet>,
        by_fleet: &Index<GameServerSet>,
    ) {
        let (pods, nodes, owners) = (self.pods.clone(), self.nodes.clone(), (sets.clone(), fleets.clone()));
        self.servers.complete_with(move |server| {
            let mut footing = Footing::default();
            // Until then it takes no player anyway.
            if server.state() >= State::Scheduled && server.dev_address().is_none() {
                let node = nodes.get(&Key::new("", &server.status.node_name));
                footing = footing.with_pod(pods.of(server).as_deref()).with_node(server, node.as_deref());
            }
            if let Some(set) = add_owner(&mut footing, &owners.0, &**server) {
                add_owner(&mut footing, &owners.1, &*set);
            }
            if server.footing != footing {
                Arc::make_mut(server).footing = footing;
            }
        });

        let servers = self.servers.clone();
        let refresh =
            move |some: Vec<Arc<GameServer>>| some.iter().for_each(|server| servers.refresh(&Key::of(&**server)));
        for pods in [&self.pods.owned, &self.pods.adopted] {
            let servers = self.servers.clone();
            let view = |pod: &Pod| (Footing::default().with_pod(Some(pod)), pod.controller().cloned());
            on_change(pods, view, move |pod| servers.refresh(&Key::of(pod)));
        }
        let on_node =
            Index::new(&self.servers, |server| Some(server.status.node_name.clone()).filter(|name| !name.is_empty()));
        let (of_node, by_set) = (refresh.clone(), by_set.clone());
        on_change(
            &self.nodes,
            |node| (node.is_ready(), node.status.addresses.clone()),
            move |node| of_node(on_node.get(node.name())),
        );
        let of_set = move |set: &GameServerSet| refresh(by_set.get(set.uid()));
        on_change(sets, as_owner, of_set.clone());
        let by_fleet = by_fleet.clone();
        on_change(fleets, as_owner, move |fleet| by_fleet.get(fleet.uid()).iter().for_each(|set| of_set(set)));
    }
}

/// Fails an idle server that will not get to hold a match. A match is left alone: its machine may still run.
pub struct ReplaceDoomed(pub Arc<Lifecycle>);

impl ReplaceDoomed {
    /// A token names its account by uid, and the kubelet keeps it for most of an hour.
    fn has_void_token(&self, server: &GameServer) -> bool {
        self.0.pods.of(server).is_some_and(|pod| self.0.namespaces.is_account_newer_than(&pod))
    }
}

#[async_trait]
impl Reconciler<GameServer> for ReplaceDoomed {
    fn phase(&self) -> Phase {
        Phase::Decide
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        needs_pod(pass) && (pass.footing.is_node_unreachable || self.has_void_token(pass))
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        let (is_replaceable, node) =
            (!pass.is_pinned() && pass.controller().is_some(), Key::new("", &pass.status.node_name));
        if !pass.footing.is_node_unreachable {
            let why = "its ServiceAccount was made anew, so its sidecar's token is void for up to an hour";
            if is_replaceable { fail(pass, Cause::Other, why) } else { pass.warn("SidecarCutOff", why) }
        } else if self.0.nodes.get(&node).is_none() && !pass.is_pinned() {
            // A new leader's cache may only be behind.
            if self.0.nodes.read_live(&node).await?.is_none() {
                fail(pass, Cause::NodeLost, "the node was deleted");
            }
        } else if pass.has_lasted("an unreachable node", NODE_GRACE) {
            // With no node Ready, it is more likely the control plane that is cut off.
            let is_elsewhere_better = self.0.nodes.all().iter().any(|node: &Arc<Node>| node.is_ready());
            match is_replaceable && is_elsewhere_better {
                true => fail(pass, Cause::NodeLost, "its node is not Ready"),
                false => pass.warn("NodeUnreachable", "its node is not Ready, so it takes no new player"),
            }
            if is_replaceable {
                pass.wake_in(NODE_GRACE);
            }
        }
        Ok(())
    }
}
