//! The order in which regions are tried.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use crate::api::{GameServerAllocationPolicy as Policy, names};

/// By priority, and then at random by weight, with each cluster once. A session gets the same order every time.
pub fn of<'a>(policies: &'a [Arc<Policy>], session: &str) -> Vec<&'a Policy> {
    let mut clusters = BTreeMap::<_, Vec<&Policy>>::new();
    for policy in policies {
        clusters.entry((policy.spec.priority, &policy.spec.connection_info.cluster_name)).or_default().push(policy);
    }
    let mut draws = Vec::from_iter(clusters.into_iter().filter_map(|((priority, name), alike)| {
        let weight = alike.iter().map(|policy| i128::from(policy.spec.weight)).sum::<i128>() / alike.len() as i128;
        let seed = u64::from_str_radix(&names::digest(&format!("{name}/{session}"), 8), 16).ok()?;
        // Of exponential times with these rates, each is the first as often as its share of the weights.
        let time = -fastrand::Rng::with_seed(seed).f64().ln() / weight as f64;
        (weight > 0).then_some((priority, time, alike[0]))
    }));
    draws.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut tried = HashSet::new();
    draws
        .into_iter()
        .map(|(.., policy)| policy)
        .filter(|it| tried.insert(&it.spec.connection_info.cluster_name))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::parse;

    #[test]
    fn priorities_decide_and_then_weights_and_each_cluster_is_tried_once() {
        let all = [("last", 2, 9), ("a", 1, 100), ("a", 1, 500), ("b", 1, 100), ("never", 0, 0), ("a", 3, 1)];
        let policies = all.map(|(name, priority, weight)| {
            let info = json!({"clusterName": name, "namespace": "games"});
            Arc::new(parse(json!({"spec": {"priority": priority, "weight": weight, "connectionInfo": info}})).unwrap())
        });
        let order = |session: u32| {
            Vec::from_iter(of(&policies, &session.to_string()).iter().map(|it| &*it.spec.connection_info.cluster_name))
                .join(" ")
        };
        let count = |wanted| (0..4000).filter(|session| order(*session) == wanted).count();
        assert!((2900..3100).contains(&count("a b last")) && count("a b last") + count("b a last") == 4000);
    }
}
