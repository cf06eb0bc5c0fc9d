//! Keeps the evidence of failed servers: a record of each, and the last few pods of a Fleet that asks.

mod keep_pod;
mod record;
mod retention;

use std::sync::Arc;

use crate::{
    api::{GameServer, GameServerFailure, Meta, names},
    engine::{Cluster, Controller, Index, Key, Lane, Need, Queue, Reconciler, Sender, Store, Watch},
    fleet::Fleets,
    routes::Pods,
};

/// What the reconcilers of failures share.
pub struct Failures {
    /// Without their logs.
    records: Store<GameServerFailure>,
    by_namespace: Index<GameServerFailure>,
    fleets: Arc<Fleets>,
    pods: Pods,
    sender: Sender,
}

impl Failures {
    pub fn new(cluster: &mut Cluster, fleets: Arc<Fleets>, pods: Pods) -> Arc<Self> {
        // Helm adds no CRD in an upgrade.
        let watch = Watch { need: Need::Optional, writes: &["create", "delete"], ..Default::default() };
        let records = cluster.trimmed_store(watch, |record: &mut GameServerFailure| {
            (record.log, record.message, record.log_problem) = Default::default();
        });
        let by_namespace = Index::new(&records, |record| [record.namespace().to_owned()]);
        Arc::new(Self { records, by_namespace, fleets, pods, sender: cluster.sender.clone() })
    }

    /// For the servers' own pass, where they must come before the pod's deletion.
    pub fn reconcilers(self: &Arc<Self>) -> Vec<Box<dyn Reconciler<GameServer>>> {
        vec![Box::new(record::Record(self.clone())), Box::new(keep_pod::KeepPod(self.clone()))]
    }

    pub fn controller(self: &Arc<Self>, cluster: &Cluster) -> Controller<GameServerFailure> {
        let (queue, prune) = (Queue::new(|_: &Key| Lane::Deletion), Box::new(retention::Prune(self.clone())));
        Controller::new(self.records.clone(), queue, cluster.events.clone(), vec![prune])
    }
}

/// A server that is made again under the same name gets a record of its own.
fn record_key(server: &GameServer) -> Key {
    Key::new(
        server.namespace(),
        &names::with_suffix(server.name(), &names::digest(server.uid(), 3), names::MAX_SUBDOMAIN),
    )
}
