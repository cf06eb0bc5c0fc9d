use std::{sync::Arc, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use http::Method;
use kube::{Resource, api::ListParams};
use serde_json::{Value, json};

use super::{
    Fleets, Generation, Survey, meaning,
    rollout::{Rollout, Standing},
    trial::Outcome,
};
use crate::{
    api::{Fleet, GameServer, GameServerSet, GameServerSetSpec, Meta, keys, names},
    engine::{ApiError, Key, Pass, Phase, Reconciler, patch},
    gameserverset::Role,
};

/// The failures of a set that fewer old servers may cure: a full cluster, a quota, no free port.
const LACK_OF_ROOM: [&str; 3] = ["Unschedulable", "ServerError", "FailedCreate"];
const SUFFIX_LENGTH: usize = 5;

/// Creates, resizes and deletes the Fleet's sets.
pub struct Resize(pub Arc<Fleets>);

impl Generation {
    pub(super) fn standing(&self) -> Standing {
        Standing::of(self.set.spec.replicas, &self.servers)
    }
}

#[async_trait]
impl Reconciler<Fleet> for Resize {
    fn phase(&self) -> Phase {
        Phase::Act
    }

    fn must_reconcile(&self, pass: &Pass<Fleet>) -> bool {
        !pass.is_terminating()
    }

    async fn reconcile(&self, pass: &mut Pass<Fleet>) -> anyhow::Result<()> {
        let problems = pass.validate();
        if !problems.is_empty() {
            pass.warn("Invalid", problems.to_string());
            pass.findings.obstacle = Some(("Invalid", problems.to_string()));
            return Ok(());
        }
        let Survey { active, old } = self.0.survey(pass);
        let min_ready = pass.min_ready().unwrap_or_default();
        let judge = |generation: &Generation| {
            let outcome = self.0.trials.outcome(&generation.set, min_ready);
            (Standing { is_proven: outcome == Outcome::Passed, ..generation.standing() }, outcome)
        };
        let standings: Vec<_> = old.iter().map(|generation| judge(generation).0).collect();
        // With no old set, the answer is `replicas` however the servers stand.
        let (standing, trial) = active.as_ref().filter(|_| !old.is_empty()).map(judge).unzip();
        let failure = active.as_ref().and_then(|active| active.set.status.summary.failure());
        let is_stalled = !standings.iter().all(Standing::is_retired)
            && match &trial {
                None | Some(Outcome::Passed) => false,
                Some(Outcome::Failing(..)) => true,
                Some(Outcome::Open(Some(_))) => failure.is_some(),
                Some(Outcome::Open(None)) => {
                    pass.has_lasted("no new server in service", min_ready) || failure.is_some()
                }
            };
        if let Some(Outcome::Open(Some(left)) | Outcome::Failing(_, left)) = trial {
            pass.wake_in(left);
        }
        pass.findings.trial = trial;
        let size: i32 = active.iter().chain(&old).map(|generation| generation.set.spec.replicas).sum();
        let rollout = Rollout {
            replicas: self.replicas(pass, size),
            bounds: pass.spec.strategy.bounds(),
            active: standing.unwrap_or_default(),
            lacks_room: failure.is_some_and(|(reason, _)| LACK_OF_ROOM.contains(&reason)),
            is_stalled,
            old: &standings,
        };
        let sizes = rollout.step();
        let role = if standings.iter().all(Standing::is_retired) { Role::None } else { Role::Incoming };

        match active {
            Some(active) => self.update(pass, &active.set, sizes.active, role).await?,
            // The old sets are left as they are until there is one to take over.
            None => return self.create(pass, sizes.active, role).await,
        }
        for (Generation { set, .. }, size) in old.into_iter().zip(sizes.old) {
            if self.0.sets.is_spent(&set) && !self.owns_uncached_server(&set).await? {
                self.0.sets.store.delete_unchanged(&set).await.context("cannot delete a GameServerSet")?;
                pass.note("DeletingGameServerSet", format!("Deleted GameServerSet {}", set.name()));
            } else {
                self.update(pass, &set, size, Role::Superseded).await?;
            }
        }
        Ok(())
    }
}

impl Resize {
    /// Applying the manifest again sets `replicas` back. The Fleet does not shrink for that, as its autoscaler will undo it.
    fn replicas(&self, pass: &mut Pass<Fleet>, size: i32) -> i32 {
        let written = pass.spec.replicas;
        let demand = (written < size).then(|| self.0.demand(pass)).flatten();
        let Some(demand) = demand.filter(|demand| demand.replicas > written) else { return written };
        pass.wake_in(Duration::from_secs(1));
        demand.replicas.min(size)
    }

    /// A server that cannot be read is in no cache, but it may hold a match, and it would go with its set.
    async fn owns_uncached_server(&self, set: &GameServerSet) -> Result<bool, ApiError> {
        let (members, mut owns_one) = (ListParams::default().labels(&format!("{}={}", keys::SET, set.name())), false);
        let listing = self.0.sender.list::<GameServer>(set.namespace(), members, |server| {
            let metadata = server.map_or_else(|unreadable| unreadable.metadata, |server| server.metadata);
            owns_one |= metadata.owner_references.iter().flatten().any(|owner| owner.uid == set.uid());
        });
        listing.await?;
        Ok(owns_one)
    }

    async fn update(
        &self,
        pass: &mut Pass<Fleet>,
        set: &Arc<GameServerSet>,
        size: i32,
        role: Role,
    ) -> anyhow::Result<()> {
        let spec = GameServerSetSpec { replicas: size, template: set.spec.template.clone(), ..pass.spec.to_set() };
        if spec == set.spec && role == Role::of(set) {
            return Ok(());
        }
        let changes = json!({
            "metadata": {"annotations": {keys::ROLLOUT: role.annotation()}},
            "spec": patch::diff(&json!(set.spec), &json!(spec)),
        });
        self.0.sets.store.patch(set, changes).await.context("cannot change a GameServerSet")?;
        if size != set.spec.replicas {
            let message = format!("Scaled GameServerSet {} from {} to {size}", set.name(), set.spec.replicas);
            pass.note("ScalingGameServerSet", message);
        }
        Ok(())
    }

    async fn create(&self, pass: &mut Pass<Fleet>, size: i32, role: Role) -> anyhow::Result<()> {
        let (fleet, sets) = (pass.stored().clone(), &self.0.sets.store);
        let Some(template) = self.template_as_written(&fleet).await? else { return Ok(()) };
        let mut set = GameServerSet {
            metadata: fleet.spec.template.to_server().metadata,
            spec: GameServerSetSpec { replicas: size, ..fleet.spec.to_set() },
            status: Default::default(),
        };
        (set.metadata.name, set.metadata.namespace) = (self.free_name(&fleet), fleet.metadata.namespace.clone());
        set.metadata.owner_references = Some(vec![fleet.as_owner()]);
        set.set_label(keys::FLEET, fleet.name());
        set.set_annotation(keys::ROLLOUT, role.annotation());
        set.set_annotation(keys::MADE_FOR, &*meaning::digest(&fleet.spec.template));
        let mut body = json!({"metadata": set.metadata, "spec": set.spec});
        body["spec"]["template"] = template;

        match sets.create(body).await {
            Ok(_) => pass.note("CreatingGameServerSet", format!("Created GameServerSet {}", set.name())),
            Err(error) if error.is_already_exists() => {
                // Once it is in the cache, it is either the active set or a name to pass over.
                sets.read_live(&Key::of(&set)).await?;
                pass.wake_in(Duration::ZERO);
            }
            Err(error) => {
                pass.findings.obstacle = Some(("FailedCreate", format!("cannot create a GameServerSet: {error}")));
                return Err(error).context("cannot create a GameServerSet");
            }
        }
        Ok(())
    }

    /// Agones knows a Fleet's set by a template that is equal to the letter, and our types spell defaults out.
    /// `None` if the Fleet has moved on, or is being deleted; the watch will bring that.
    async fn template_as_written(&self, fleet: &Fleet) -> Result<Option<Value>, ApiError> {
        let path = format!("{}/{}", Fleet::url_path(&(), Some(fleet.namespace())), fleet.name());
        let reply = self.0.sender.send(Method::GET, &path, None).await?;
        let (live, mut raw): (Fleet, Value) = (serde_json::from_str(&reply)?, serde_json::from_str(&reply)?);
        let is_current =
            live.uid() == fleet.uid() && !live.is_terminating() && live.spec.template == fleet.spec.template;
        Ok(is_current.then(|| raw["spec"]["template"].take()))
    }

    /// The name follows from the template, so that no lost reply or stale cache can make a second set for it.
    fn free_name(&self, fleet: &Fleet) -> Option<String> {
        let template = meaning::canonical(&fleet.spec.template);
        let name = |attempt: u32| {
            let digest = names::digest(&format!("{} {attempt} {template}", fleet.uid()), SUFFIX_LENGTH);
            // The servers' names add a suffix of their own.
            names::with_suffix(fleet.name(), &digest[..SUFFIX_LENGTH], names::MAX_LABEL - SUFFIX_LENGTH - 1)
        };
        (0..).map(name).find(|name| self.0.sets.store.get(&Key::new(fleet.namespace(), name)).is_none())
    }
}
