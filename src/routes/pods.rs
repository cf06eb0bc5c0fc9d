use std::sync::Arc;

use crate::{
    api::{GameServer, Meta, Pod, keys},
    engine::{Cluster, Key, Need, Queue, Store, Watch},
};

/// The pods behind servers.
#[derive(Clone)]
pub struct Pods {
    /// Those that a GameServer owns.
    pub owned: Store<Pod>,
    /// Those that other workloads run, and that ask for a GameServer.
    pub adopted: Store<Pod>,
    /// Whether the owned ones run Stadion's sidecar, and not Agones'.
    pub have_sidecars: bool,
}

impl Pods {
    /// Each change to a pod queues its server. Beside Agones, pods are only read, and none is adopted.
    pub fn new(cluster: &mut Cluster, is_companion: bool, queue: &Queue) -> Self {
        let (writes, need): (&[_], _) =
            if is_companion { (&[], Need::Unwanted) } else { (&["create", "patch", "delete"], Need::Required) };
        let pods = Self { have_sidecars: !is_companion, ..Self::watch(cluster, writes, need, trim) };
        [&pods.owned, &pods.adopted].into_iter().for_each(|store| queue.follow(store, |pod| [Key::of(pod)]));
        pods
    }

    /// Only what says whose a pod is, and where.
    pub fn for_router(cluster: &mut Cluster) -> Self {
        Self::watch(cluster, &[], Need::Required, |pod| {
            (pod.metadata.annotations, pod.spec) = Default::default();
            (pod.status.conditions, pod.status.container_statuses, pod.status.init_container_statuses) =
                Default::default();
        })
    }

    fn watch(cluster: &mut Cluster, writes: &'static [&'static str], adopted: Need, trim: fn(&mut Pod)) -> Self {
        let label = Some(format!("{}={}", keys::ROLE, keys::ROLE_SERVER));
        let owned = cluster.trimmed_store(Watch { label, writes, ..Default::default() }, trim);
        let adopted = cluster.store(Watch { label: Some(keys::ADOPT.into()), need: adopted, ..Default::default() });
        Self { owned, adopted, have_sidecars: false }
    }

    pub fn store_of(&self, server: &GameServer) -> &Store<Pod> {
        if server.is_adopted() { &self.adopted } else { &self.owned }
    }

    /// The server's own pod: never another of the same name.
    pub fn of(&self, server: &GameServer) -> Option<Arc<Pod>> {
        let is_its_own = |pod: &Arc<Pod>| match server.is_adopted() {
            true => Key::of_controller::<Pod>(server).is_none() || server.is_controlled_by(&**pod),
            false => pod.is_controlled_by(server),
        };
        self.store_of(server).get(&Key::of(server)).filter(is_its_own)
    }
}

/// Keeps only what is read of a pod that we made.
fn trim(pod: &mut Pod) {
    (pod.spec.init_containers, pod.spec.containers) = Default::default();
    pod.status.conditions.retain(|condition| {
        matches!(&*condition.kind, "Ready" | "DisruptionTarget") || &*condition.reason == "Unschedulable"
    });
    if pod.annotation(keys::MANAGED_KEYS).is_none() {
        pod.metadata.annotations = None;
    }
}
