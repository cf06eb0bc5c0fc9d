//! What is wrong between the objects of one input, each of which is right by itself.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::{admission::Verdict, api::keys};

/// These get their rights from Stadion.
const SDK_ACCOUNTS: [&str; 2] = ["stadion-sdk", "agones-sdk"];

/// A namespace, which may be left out, and a name.
type Name<'a> = (&'a str, &'a str);

#[derive(Default)]
pub struct Relations<'a> {
    /// Several variants of one Fleet may be checked together.
    fleets: HashMap<Name<'a>, Vec<&'a Value>>,
    autoscaled: HashSet<Name<'a>>,
    bound_accounts: HashSet<&'a str>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn beside<'a>(object: &'a Value, name: &'a Value) -> Name<'a> {
    (text(&object["metadata"]["namespace"]), text(name))
}

impl<'a> Relations<'a> {
    pub fn among(objects: impl Iterator<Item = &'a Value>) -> Self {
        let mut all = Self::default();
        for object in objects {
            match text(&object["kind"]) {
                "Fleet" => all.fleets.entry(beside(object, &object["metadata"]["name"])).or_default().push(object),
                // Outside its times it leaves the Fleet alone.
                "FleetAutoscaler" if object["spec"]["policy"]["type"] == "Schedule" => {}
                "FleetAutoscaler" => _ = all.autoscaled.insert(beside(object, &object["spec"]["fleetName"])),
                "RoleBinding" | "ClusterRoleBinding" => {
                    let accounts = items(&object["subjects"]).filter(|subject| subject["kind"] == "ServiceAccount");
                    all.bound_accounts.extend(accounts.map(|account| text(&account["name"])));
                }
                _ => {}
            }
        }
        all
    }

    pub fn check(&self, object: &Value, verdict: &mut Verdict) {
        let (kind, spec) = (text(&object["kind"]), &object["spec"]);
        match kind {
            "FleetAutoscaler" => {
                self.check_policy(beside(object, &spec["fleetName"]), &spec["policy"], "spec.policy", verdict)
            }
            "GameServerAllocation" => self.check_allocation(object, verdict),
            "GameServer" => self.check_account(&spec["template"]["spec"], "spec", verdict),
            _ => self.check_account(&spec["template"]["spec"]["template"]["spec"], "spec.template.spec", verdict),
        }
        if kind == "Fleet"
            && !spec["replicas"].is_null()
            && self.autoscaled.contains(&beside(object, &object["metadata"]["name"]))
        {
            let message =
                "is its autoscaler's to set, so a tool that syncs this file will keep finding it changed; leave it out";
            verdict.warnings.add("spec.replicas", message);
        }
    }

    /// Whether the Fleet is in the input, and has no such entry under `counters` or `lists`.
    fn lacks(&self, fleet: Name, field: &str, key: &str) -> bool {
        let has = |fleet: &&Value| fleet["spec"]["template"]["spec"][field].get(key).is_some();
        self.fleets.get(&fleet).is_some_and(|variants| !variants.iter().any(has))
    }

    fn check_policy(&self, fleet: Name, policy: &Value, at: &str, verdict: &mut Verdict) {
        for kind in ["counter", "list"] {
            if let Some(key) = policy[kind]["key"].as_str().filter(|key| self.lacks(fleet, &format!("{kind}s"), key)) {
                verdict
                    .errors
                    .add(format_args!("{at}.{kind}.key"), format_args!("the Fleet {} has no {kind} {key:?}", fleet.1));
            }
        }
        if let Some(scheduled) = policy["schedule"].get("policy") {
            self.check_policy(fleet, scheduled, &format!("{at}.schedule.policy"), verdict);
        }
        for (index, link) in items(&policy["chain"]).enumerate() {
            self.check_policy(fleet, link, &format!("{at}.chain[{index}]"), verdict);
        }
    }

    fn check_allocation(&self, allocation: &Value, verdict: &mut Verdict) {
        let spec = &allocation["spec"];
        for (index, selector) in items(&spec["selectors"]).enumerate() {
            let fleet = beside(allocation, &selector["matchLabels"][keys::FLEET]);
            for (at, part) in [(format!("spec.selectors[{index}]"), selector), ("spec".into(), spec)] {
                for field in ["counters", "lists"] {
                    let named = part[field].as_object().into_iter().flat_map(|entries| entries.keys());
                    for key in named.filter(|key| self.lacks(fleet, field, key)) {
                        let message = format_args!("the Fleet {} has no such entry in its {field}", fleet.1);
                        verdict.warnings.add(format_args!("{at}.{field}[{key}]"), message);
                    }
                }
            }
        }
    }

    fn check_account(&self, pod: &Value, at: &str, verdict: &mut Verdict) {
        let has_rights =
            |name: &&str| name.is_empty() || SDK_ACCOUNTS.contains(name) || self.bound_accounts.contains(name);
        if let Some(name) = pod["serviceAccountName"].as_str().filter(|name| !has_rights(name)) {
            let message = format_args!(
                "nothing here gives {name} any rights, and without them the sidecar cannot make the server Ready; \
                 bind it to the ClusterRole stadion-sdk"
            );
            verdict.warnings.add(format_args!("{at}.template.spec.serviceAccountName"), message);
        }
    }
}
