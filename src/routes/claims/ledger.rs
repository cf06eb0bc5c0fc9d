//! Finds the routes that could collide with a claim, without reading those of other servers on the same host.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    api::Timestamp,
    engine::Key,
    routes::{
        claim::{Claim, parent},
        route::Parent,
    },
};

/// One Ingress or HTTPRoute, or what the router serves for one GameServer or Fleet.
pub struct Holder {
    pub kind: &'static str,
    pub key: Key,
    /// The GameServer that owns it, with its uid.
    pub server: Option<(Key, String)>,
    pub since: Timestamp,
    pub claims: Vec<Claim>,
    pub parents: Vec<Parent>,
}

/// Files each claim under `<host>/<first segment>/`, and again with `~.<domain>` as its host, for wildcards to find.
#[derive(Default)]
pub struct Ledger(BTreeMap<(Box<str>, &'static str, Key), Arc<Holder>>);

fn first_segment(claim: &Claim) -> &str {
    claim.path.split('/').nth(1).unwrap_or_default()
}

impl Holder {
    fn entries(&self) -> impl Iterator<Item = (Box<str>, &'static str, Key)> {
        let terms = self.claims.iter().flat_map(|claim| {
            [claim.host.clone(), format!("~.{}", parent(&claim.host))]
                .map(|host| format!("{host}/{}/", first_segment(claim)))
        });
        terms.map(|term| (term.into(), self.kind, self.key.clone()))
    }
}

impl Ledger {
    pub fn insert(&mut self, holder: Holder) {
        let holder = Arc::new(holder);
        self.0.extend(holder.entries().map(|entry| (entry, holder.clone())));
    }

    pub fn remove(&mut self, holder: &Holder) {
        holder.entries().for_each(|entry| drop(self.0.remove(&entry)));
    }

    pub fn near(&self, claim: &Claim) -> impl Iterator<Item = &Holder> {
        let kin = format!("{}.{}", if claim.host.starts_with('*') { '~' } else { '*' }, parent(&claim.host));
        let paths = match first_segment(claim) {
            "" => vec!["/".to_owned()],
            segment => vec![format!("/{segment}/"), "//".into()],
        };
        // The empty host is that of an HTTPRoute which serves its listeners' names.
        let starts =
            [&*claim.host, &kin, ""].map(|host| Vec::from_iter(paths.iter().map(|path| format!("{host}{path}"))));
        starts.into_iter().flatten().flat_map(|start| {
            let rest = self.0.range((start.as_str().into(), "", Key::default())..);
            rest.take_while(move |((term, ..), _)| term.starts_with(&start)).map(|(_, holder)| &**holder)
        })
    }

    /// Since when a route of the server with this uid serves the claim.
    pub fn held_since(&self, server: &str, claim: &Claim) -> Option<Timestamp> {
        let own = self.near(claim).filter(|holder| holder.server.as_ref().is_some_and(|(_, uid)| uid == server));
        own.filter(|holder| holder.claims.contains(claim)).map(|holder| holder.since).min()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::{
        api::fixtures,
        routes::claim::Rival::{self, *},
    };

    /// A path that ends in `!` is exact.
    fn claim(text: &str) -> Claim {
        let (host, path) = text.split_at(text.find('/').unwrap_or(text.len()));
        let path_type = json!(if path.ends_with('!') { "Exact" } else { "Prefix" });
        Claim::served(host, path.trim_end_matches('!'), &path_type).unwrap()
    }

    fn holder(number: usize, claim: Claim) -> Holder {
        let (kind, key) = ("Ingress", Key::new("", &number.to_string()));
        Holder { kind, key, server: None, since: Timestamp::MIN, claims: vec![claim], parents: Vec::new() }
    }

    #[test]
    fn a_claim_collides_with_what_it_would_shadow_or_be_shadowed_by() {
        let all: &[Rival] = &[Server, OwnSite, OtherSite];
        for (ours, theirs, rivals) in [
            ("www.a.test", "www.a.test/", all),
            ("www.a.test", "www.a.test/shop!", all),
            ("www.a.test", "shop.a.test/", &[]),
            ("www.a.test", "*.a.test/", &[Server]),
            ("a.test/game", "a.test/", &[Server, OtherSite]),
            ("a.test/game", "a.test/(.*)", &[Server, OtherSite]),
            ("a.test/game", "a.test/.*", &[Server, OtherSite]),
            ("a.test/game", "a.test/!", &[]),
            ("a.test/game", "a.test/game/scores", all),
            ("a.test/game", "a.test/game(/|$)(.*)", all),
            ("a.test/game", "a.test/game-10", &[]),
            ("a.test/eu.west", "a.test/eu[.]west(/|$)(.*)", all),
            ("*.a.test/login", "www.a.test/", &[Server, OtherSite]),
            ("*.a.test/login", "www.b.a.test/", &[]),
        ] {
            let found =
                Vec::from_iter(all.iter().copied().filter(|rival| claim(ours).collides_with(&claim(theirs), *rival)));
            assert_eq!(found, rivals, "{ours} and {theirs}");
        }
        assert_eq!(Claim::served("a.test", "/.well-known/acme-challenge/token", &json!("Exact")), None);
    }

    proptest! {
        #![proptest_config(fixtures::seeded())]

        #[test]
        fn the_ledger_finds_every_collision_and_forgets_what_is_removed(
            ours in r"([ab*]\.)?[ab]\.test(/[ab]{1,2})?",
            theirs in prop::collection::vec(r"([ab*]\.)?[ab]\.test(/[ab]{1,2}){0,2}/?!?", 0..20),
        ) {
            let theirs = Vec::from_iter(theirs.iter().map(|text| claim(text)).enumerate());
            let (ours, mut ledger) = (claim(&ours), Ledger::default());
            theirs.iter().for_each(|(number, claim)| ledger.insert(holder(*number, claim.clone())));
            for (_, rival) in theirs.iter().filter(|(_, claim)| ours.collides_with(claim, Server)) {
                prop_assert!(ledger.near(&ours).any(|holder| holder.claims[0] == *rival), "{rival}");
            }
            theirs.into_iter().for_each(|(number, claim)| ledger.remove(&holder(number, claim)));
            prop_assert!(ledger.0.is_empty());
        }
    }
}
