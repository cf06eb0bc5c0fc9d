//! Defaults and judges one object, with no I/O. The webhooks and `stadion check` share it.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::advice;
use crate::{
    api::{
        self, Fleet, FleetAutoscaler, GameServer, GameServerSet, GameServerTemplate, Meta, Problem, Problems, State,
        keys, names,
    },
    gameserver::{PortPool, keep_what_runs},
    routes::{self, Outlook, Policy, Reading},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    GameServer,
    GameServerSet,
    Fleet,
    FleetAutoscaler,
    GameServerAllocationPolicy,
}

/// What is known of the cluster. `stadion check` knows only the policy, and the rest of the file.
#[derive(Default)]
pub struct Surroundings {
    pub policy: Policy,
    pub ports: Option<Arc<PortPool>>,
    pub outlook: Outlook,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub errors: Problems,
    pub warnings: Problems,
    /// Where the servers will be, with `x` for each random character of a name.
    pub urls: Vec<String>,
    /// The pod template and its field, if there will be pods.
    pub pod_template: Option<(&'static str, Value)>,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        let all = [
            Self::GameServer,
            Self::GameServerSet,
            Self::Fleet,
            Self::FleetAutoscaler,
            Self::GameServerAllocationPolicy,
        ];
        all.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(name))
    }

    /// The object with its defaults. A template for servers stays as its author wrote it.
    pub fn with_defaults(self, object: &Value) -> Result<Value, Problem> {
        fn defaulted<K: DeserializeOwned + Serialize>(object: &Value, apply: fn(&mut K)) -> Result<Value, Problem> {
            let mut typed = api::parse(object.clone())?;
            apply(&mut typed);
            Ok(json!(typed))
        }
        let mut changes = match self {
            Self::GameServer => defaulted(object, GameServer::apply_defaults)?,
            Self::GameServerSet => defaulted::<GameServerSet>(object, |_| {})?,
            Self::Fleet => defaulted(object, Fleet::apply_defaults)?,
            Self::FleetAutoscaler => defaulted(object, FleetAutoscaler::apply_defaults)?,
            Self::GameServerAllocationPolicy => return Ok(object.clone()),
        };
        if self != Self::GameServer {
            changes = json!({"spec": changes["spec"].take()});
            changes["spec"].as_object_mut().and_then(|spec| spec.remove("template"));
        }
        let mut object = object.clone();
        json_patch::merge(&mut object, &changes);
        Ok(object)
    }

    /// What to store in place of `object`. `None` leaves it as it is, for the schema or [`Self::review`] to refuse.
    pub fn amend(self, object: &Value, old: Option<&Value>) -> Option<Value> {
        let Some(old) = old.filter(|_| self == Self::GameServer) else {
            return self.with_defaults(object).ok().filter(|_| !old.is_some_and(|old| drops_strategy(object, old)));
        };
        let [server, old] = [object, old].map(|server| api::parse::<GameServer>(server.clone()).ok());
        let (mut server, old) =
            server.zip(old).filter(|(_, old)| !old.is_terminating() && old.state() != State::New)?;
        keep_what_runs(&mut server, &old);
        if !old.is_adopted() {
            server.apply_defaults();
        }
        let mut object = object.clone();
        json_patch::merge(&mut object, &json!(server));
        Some(object)
    }

    /// For an update, only what is new counts, so that an object with old faults can still be scaled or deleted.
    pub fn review(self, object: &Value, old: Option<&Value>, surroundings: &Surroundings) -> Verdict {
        let judge = |object| {
            self.judge(object, surroundings)
                .unwrap_or_else(|problem| Verdict { errors: problem.into(), ..Default::default() })
        };
        let mut verdict = judge(object);
        let Some(old) = old else { return verdict };
        let before = judge(old);
        verdict.errors.0.retain(|problem| !before.errors.0.contains(problem));
        verdict.warnings.0.retain(|problem| !before.warnings.0.contains(problem));
        verdict.pod_template.take_if(|template| Some(&*template) == before.pod_template.as_ref());
        let template = |set: &Value| api::parse::<GameServerSet>(set.clone()).map(|set| set.spec.template).ok();
        if self == Self::GameServerSet
            && template(object).zip(template(old)).is_some_and(|(new, old)| !crate::fleet::is_same(&new, &old))
        {
            verdict.errors.add("spec.template", "cannot be changed on a GameServerSet; a Fleet can roll out a new one");
        }
        if drops_strategy(object, old) {
            let message = r#"cannot be removed; supported values: "RollingUpdate", "Recreate""#;
            verdict.errors.add("spec.strategy.type", message);
        }
        verdict
    }

    fn judge(self, object: &Value, surroundings: &Surroundings) -> Result<Verdict, Problem> {
        let object = self.with_defaults(object)?;
        Ok(match self {
            Self::GameServer => {
                let mut server: GameServer = api::parse(object)?;
                let problems = server.validate();
                if let (None, Some(prefix)) = (&server.metadata.name, &server.metadata.generate_name) {
                    server.metadata.name = Some(format!("{prefix}xxxxx"));
                }
                surroundings.judge_server(&server, problems, false)
            }
            Self::GameServerSet => {
                let set: GameServerSet = api::parse(object)?;
                surroundings.judge_template(&set, &set.spec.template, set.validate(), set.label(keys::FLEET))
            }
            Self::Fleet => {
                let fleet: Fleet = api::parse(object)?;
                let name = Some(fleet.name()).filter(|name| !name.is_empty()).or(Some("unnamed"));
                let mut verdict = surroundings.judge_template(&fleet, &fleet.spec.template, fleet.validate(), name);
                surroundings.outlook.foresee_lobby(&fleet, &mut verdict.errors);
                verdict
            }
            Self::GameServerAllocationPolicy => Verdict {
                errors: api::parse::<api::GameServerAllocationPolicy>(object)?.validate(),
                ..Default::default()
            },
            Self::FleetAutoscaler => {
                Verdict { errors: api::parse::<FleetAutoscaler>(object)?.validate(), ..Default::default() }
            }
        })
    }
}

/// Such an update is refused, not defaulted, as it could change how servers are replaced without anyone meaning to.
fn drops_strategy(object: &Value, old: &Value) -> bool {
    let has_strategy = |fleet: &Value| fleet["spec"]["strategy"]["type"].as_str().is_some_and(|kind| !kind.is_empty());
    // A manifest that never had one may replace its Fleet.
    let is_default = object["spec"]["strategy"].is_null() && old["spec"]["strategy"]["type"] == "RollingUpdate";
    has_strategy(old) && !has_strategy(object) && !is_default
}

impl Surroundings {
    fn judge_template<K: Meta>(
        &self,
        owner: &K,
        template: &GameServerTemplate,
        errors: Problems,
        fleet: Option<&str>,
    ) -> Verdict {
        let suffix = if K::kind(&()) == "Fleet" { "xxxxx-xxxxx" } else { "xxxxx" };
        let mut server = template.to_server();
        let base = owner.meta().name.as_ref().or(owner.meta().generate_name.as_ref()).map_or("unnamed", String::as_str);
        server.metadata.name = Some(names::with_suffix(base, suffix, names::MAX_LABEL));
        server.metadata.namespace = owner.meta().namespace.clone();
        server.set_label(keys::FLEET, fleet);
        server.apply_defaults();
        let inner = self.judge_server(&server, Problems::default(), true);

        let pod_template = inner.pod_template.map(|(_, template)| ("spec.template.spec.template", template));
        let mut verdict = Verdict { errors, warnings: Problems::default(), urls: inner.urls, pod_template };
        verdict.errors.nest("spec.template", inner.errors);
        verdict.warnings.nest("spec.template", inner.warnings);
        if !server.wants_route() {
            advice::on_misplaced_route(owner.annotations(), "", "spec.template.metadata", &mut verdict.warnings);
        }
        verdict
    }

    fn judge_server(&self, server: &GameServer, mut errors: Problems, is_one_of_many: bool) -> Verdict {
        errors.0.extend(server.control_problems().0);
        if !server.needs_tickets()
            && !server.is_adopted()
            && server.spec.pod_outline().metadata.annotations.contains_key(keys::TICKETS)
        {
            let field = format!("spec.template.metadata.annotations[{}]", keys::TICKETS);
            errors.add(field, "keeps nobody out here; it belongs in the GameServer's metadata.annotations");
        }
        errors.0.extend(self.ports.as_ref().and_then(|pool| pool.check_ranges(server).err()));
        let Reading { route, errors: route_errors, mut warnings } = routes::read(server, &self.policy);
        // Such a server still runs and can be allocated, as it does under Agones.
        let (tolerated, fatal): (Vec<_>, _) =
            route_errors.0.into_iter().partition(|problem| problem.field.contains(keys::DEV_ADDRESS));
        errors.0.extend(fatal);
        warnings.0.extend(tolerated);

        advice::on_server(server, &mut warnings);
        let mut urls = Vec::new();
        if let Some(route) = &route {
            let ends_tls = self.outlook.foresee(server, route, is_one_of_many, &mut warnings);
            urls = route.urls(ends_tls);
        }
        let pod_template = server.dev_address().is_none().then(|| ("spec.template", server.spec.template.to_value()));
        Verdict { errors, warnings, urls, pod_template }
    }
}
