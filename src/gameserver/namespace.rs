//! What a namespace needs before a game pod can run in it: the sidecar's account, its rights, and a disruption budget.

use std::{collections::HashSet, sync::Arc};

use anyhow::Context;
use async_trait::async_trait;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Lifecycle, needs_pod};
use crate::{
    api::{GameServer, Meta, Pod, keys, resource},
    engine::{Cluster, Key, Limiter, Object, Pass, Phase, Queue, Reconciler, Store, Watch},
};

/// The name of the installed ClusterRole, and by default of the ServiceAccount that is bound to it.
pub const SDK_ACCOUNT: &str = "stadion-sdk";
/// Agones' name, since a pod under two budgets can never be evicted.
const BUDGET: &str = "agones-gameserver-safe-to-evict-false";

macro_rules! known_by_metadata {
    ($kind:ident, $group:expr, $plural:expr) => {
        #[derive(Clone, Deserialize)]
        struct $kind {
            metadata: ObjectMeta,
        }
        resource!($kind, $group, "v1", stringify!($kind), $plural);
    };
}
known_by_metadata!(ServiceAccount, "", "serviceaccounts");
known_by_metadata!(RoleBinding, "rbac.authorization.k8s.io", "rolebindings");
known_by_metadata!(PodDisruptionBudget, "policy", "poddisruptionbudgets");

pub struct Furnishings {
    account: String,
    accounts: Store<ServiceAccount>,
    bindings: Store<RoleBinding>,
    budgets: Store<PodDisruptionBudget>,
    furnished: Arc<Mutex<HashSet<String>>>,
    /// A burst of new servers should send each request once.
    one_at_a_time: Limiter,
}

impl Furnishings {
    pub fn new(cluster: &mut Cluster, account: &str) -> Self {
        let label = Some(format!("{}=sdk", keys::FURNISHING));
        let watch = || Watch { label: label.clone(), writes: &["create"], ..Default::default() };
        let (accounts, bindings, budgets) = (cluster.store(watch()), cluster.store(watch()), cluster.store(watch()));
        Self {
            account: account.into(),
            accounts,
            bindings,
            budgets,
            furnished: Arc::default(),
            one_at_a_time: Limiter::new(1, 0),
        }
    }

    /// When one is deleted, has a server of that namespace put it back.
    pub fn feed(&self, queue: &Queue, servers: &Store<GameServer>) {
        queue.follow_all(&self.accounts, servers, |old, new| old.uid() != new.uid());
        self.on_deletion(&self.accounts, queue, servers);
        self.on_deletion(&self.bindings, queue, servers);
        self.on_deletion(&self.budgets, queue, servers);
    }

    fn on_deletion<K: Object>(&self, store: &Store<K>, queue: &Queue, servers: &Store<GameServer>) {
        let (furnished, queue, servers) = (self.furnished.clone(), queue.clone(), servers.clone());
        store.subscribe(move |old, new| {
            if let (Some(gone), None) = (old, new) {
                furnished.lock().remove(gone.namespace());
                let user = servers
                    .all()
                    .into_iter()
                    .find(|server| server.namespace() == gone.namespace() && needs_pod(server));
                user.inspect(|server| queue.add(Key::of(&**server)));
            }
        });
    }

    pub fn are_in(&self, namespace: &str) -> bool {
        self.furnished.lock().contains(namespace)
    }

    pub fn is_account_newer_than(&self, pod: &Pod) -> bool {
        let account = || self.accounts.get(&Key::new(pod.namespace(), &self.account));
        *pod.spec.service_account_name == *self.account
            && account().is_some_and(|account| account.created_at() > pod.created_at())
    }

    async fn provide(&self, namespace: &str) -> anyhow::Result<()> {
        let _turn = self.one_at_a_time.of(namespace).enter().await;
        if self.are_in(namespace) {
            return Ok(());
        }
        let binding_name =
            if self.account == SDK_ACCOUNT { SDK_ACCOUNT.into() } else { format!("{SDK_ACCOUNT}-{}", self.account) };
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": SDK_ACCOUNT},
            "subjects": [{"kind": "ServiceAccount", "name": self.account, "namespace": namespace}],
        });
        let budget =
            json!({"spec": {"maxUnavailable": "0%", "selector": {"matchLabels": {keys::SAFE_TO_EVICT: "false"}}}});
        tokio::try_join!(
            create_if_missing(&self.accounts, Key::new(namespace, &self.account), json!({})),
            create_if_missing(&self.bindings, Key::new(namespace, &binding_name), binding),
            create_if_missing(&self.budgets, Key::new(namespace, BUDGET), budget),
        )?;
        self.furnished.lock().insert(namespace.into());
        Ok(())
    }
}

async fn create_if_missing<K: Object>(store: &Store<K>, key: Key, mut object: Value) -> anyhow::Result<()> {
    if store.get(&key).is_some() {
        return Ok(());
    }
    object["metadata"] = json!({"name": key.name(), "namespace": key.namespace(), "labels": {keys::FURNISHING: "sdk"}});
    match store.create(object).await {
        Err(error) if !error.is_already_exists() => Err(error).context(format!("cannot create {} {key}", K::kind(&()))),
        _ => Ok(()),
    }
}

pub struct FurnishNamespace(pub Arc<Lifecycle>);

#[async_trait]
impl Reconciler<GameServer> for FurnishNamespace {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<GameServer>) -> bool {
        needs_pod(pass) && !self.0.namespaces.are_in(pass.namespace())
    }

    async fn reconcile(&self, pass: &mut Pass<GameServer>) -> anyhow::Result<()> {
        self.0.namespaces.provide(pass.namespace()).await
    }
}
