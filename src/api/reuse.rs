//! One pod for many matches. Each turn is one process of the game, from its start to the end of its match.
//!
//! ```text
//! Ready -> Allocated -> Allocated, and over -+-> Scheduled, on the next turn -> Ready
//!                                            '-> Shutdown
//! ```

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{GameServer, Meta, MetaPatch, Problems, State, StringMap, TemplateMeta, Timestamp, keys, now};

const MOST_TURNS: u32 = 1_000_000;

/// The labels and annotations as they were, with `None` for one that was absent.
#[derive(Default, Serialize, Deserialize)]
struct Overwritten([BTreeMap<String, Option<String>>; 2]);

impl GameServer {
    /// How many turns the server asks for.
    pub fn turns(&self) -> Result<u32, &'static str> {
        let count = self.annotation(keys::REUSE).map_or(Some(1), |text| text.trim().parse().ok());
        count.filter(|count| (1..=MOST_TURNS).contains(count)).ok_or("must be a number of matches from 1 to 1000000")
    }

    /// `None` unless its pod has the supervisor, which is settled when its set makes it.
    pub fn turn(&self) -> Option<u32> {
        self.annotation(keys::TURN)?.parse().ok()
    }

    pub fn turn_began(&self) -> Timestamp {
        self.annotation(keys::TURN_BEGAN).and_then(|time| time.parse().ok()).unwrap_or(self.created_at())
    }

    pub fn is_reused(&self) -> bool {
        self.turn() > Some(1)
    }

    pub fn take_first_turn(&mut self) {
        self.set_annotation(keys::TURN, self.turns().is_ok_and(|turns| turns > 1).then_some("1"));
    }

    pub fn is_match_over(&self) -> bool {
        self.state() == State::Allocated && self.annotation(keys::MATCH_OVER).is_some()
    }

    /// Shutdown; but a match with turns to come stays Allocated, so that no replacement starts in vain.
    pub fn end_cleanly(&mut self) {
        let has_turns_left = self.turn().is_some_and(|turn| self.turns().is_ok_and(|turns| turn < turns));
        if self.state() == State::Allocated && has_turns_left {
            self.set_annotation(keys::MATCH_OVER, "true");
        } else {
            self.enter(State::Shutdown);
        }
    }

    fn overwritten(&self) -> Overwritten {
        self.annotation(keys::OVERWRITTEN).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Comes before an allocation's `patch` is applied, so that the next turn can undo it.
    pub fn note_overwritten(&mut self, patch: &MetaPatch) {
        if self.turn().is_none() || *patch == MetaPatch::default() {
            return;
        }
        let mut notes = self.overwritten();
        let parts = [(&patch.labels, self.labels()), (&patch.annotations, self.annotations())];
        for (noted, (new, old)) in notes.0.iter_mut().zip(parts) {
            new.keys().for_each(|key| _ = noted.entry(key.clone()).or_insert_with(|| old.get(key).cloned()));
        }
        self.set_annotation(keys::OVERWRITTEN, serde_json::to_string(&notes).ok().as_deref());
    }

    /// Takes off all that the match has left. The route, the pod and what an operator has set stay.
    pub fn take_next_turn(&mut self, template: &TemplateMeta) {
        let (next, Overwritten([labels, annotations])) = (self.turn().unwrap_or(1) + 1, self.overwritten());
        let is_the_games = |key: &String| {
            key.starts_with(keys::SDK_PREFIX) && ![keys::SDK_VERSION, keys::SDK_WRITE].contains(&key.as_str())
        };
        let restore = |entries: &mut Option<StringMap>, noted: BTreeMap<_, Option<_>>, template: &StringMap| {
            let entries = entries.get_or_insert_default();
            entries.retain(|key, _| !noted.contains_key(key));
            entries.extend(noted.into_iter().filter_map(|(key, value)| Some((key, value?))));
            entries.retain(|key, _| !is_the_games(key));
            entries.extend(template.clone().into_iter().filter(|(key, _)| is_the_games(key)));
        };
        restore(&mut self.metadata.labels, labels, &template.labels);
        restore(&mut self.metadata.annotations, annotations, &template.annotations);
        self.forget_sessions();
        self.set_annotation(keys::OVERWRITTEN, None);
        self.set_annotation(keys::CONNECTIONS, None);
        self.set_annotation(keys::TURN, &*next.to_string());
        self.set_annotation(keys::TURN_BEGAN, &*format!("{:.0}", now()));
        (self.status.counters, self.status.lists) = (self.spec.counters.clone(), self.spec.lists.clone());
        // The one step back that there is, and so not one for `enter`.
        self.status.state = State::Scheduled;
    }

    /// What keeps the supervisor from running the game as Kubernetes would.
    pub fn reuse_problems(&self) -> Problems {
        let (mut problems, field) = (Problems::default(), format!("metadata.annotations[{}]", keys::REUSE));
        problems.check(&field, self.turns().map(drop));
        if !self.turns().is_ok_and(|turns| turns > 1) {
            return problems;
        }
        if self.dev_address().is_some() || self.uses_gsdk() {
            problems.add(&field, "is not for a development server, or for a game on the GSDK");
        }
        let (pod, mut refuse) = (self.spec.template.to_value(), |field: &str, message: &str| {
            problems.add(format_args!("spec.template.spec.{field}"), format_args!("with {}, {message}", keys::REUSE));
        });
        for field in ["shareProcessNamespace", "hostPID"].into_iter().filter(|field| pod["spec"][field] == true) {
            refuse(field, "must be false, as every process that the game's container can see is ended after a match");
        }
        if self.spec.restarts_after(1) {
            refuse("restartPolicy", "must be Never");
        }
        let containers = pod["spec"]["containers"].as_array().into_iter().flatten().enumerate();
        for (index, game) in containers.filter(|(_, container)| container["name"] == *self.spec.container) {
            if game["command"][0].is_null() {
                refuse(
                    &format!("containers[{index}].command"),
                    "is required: copy the image's ENTRYPOINT here, and its CMD to args",
                );
            }
            if game["lifecycle"].as_object().is_some_and(|hooks| hooks.values().any(|hook| !hook.is_null())) {
                refuse(
                    &format!("containers[{index}].lifecycle"),
                    "would apply to the pod and not to each match; move it into the game",
                );
            }
        }
        problems
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{fixtures::server_with, parse};

    fn reusable(changes: Value) -> GameServer {
        let pod = json!({"spec": {"containers": [{"name": "game", "command": ["/game"]}]}});
        let mut server = json!({
            "metadata": {"labels": {"map": "dunes", "agones.dev/sdk-mode": "duel"}, "annotations": {keys::REUSE: "2"}},
            "spec": {"template": pod, "counters": {"rooms": {"count": 1}}},
        });
        json_patch::merge(&mut server, &changes);
        let mut server = server_with("a", server);
        server.apply_defaults();
        server.take_first_turn();
        server
    }

    #[test]
    fn the_next_turn_is_as_the_first_but_for_the_operators_keys() {
        let mut server = reusable(json!({}));
        let template = TemplateMeta { labels: server.labels().clone(), ..Default::default() };
        server.set_label("owner", "ops");
        let mut expected = server.clone();
        server.enter(State::Allocated);
        for value in ["first", "second"] {
            let patch = json!({"labels": {"map": value, "owner": value, "new": value}, "annotations": {"note": value}});
            let patch: MetaPatch = parse(patch).unwrap();
            server.note_overwritten(&patch);
            patch.apply_to(&mut server.metadata);
        }
        server.add_session("session");
        ["agones.dev/sdk-mode", "agones.dev/sdk-own"].into_iter().for_each(|key| server.set_label(key, "x"));
        server.status.counters.clear();
        server.end_cleanly();
        assert!(server.is_match_over() && server.sessions().next().is_none() && !server.availability().takes_players());

        server.take_next_turn(&template);
        (expected.status.state, expected.status.counters) = (State::Scheduled, expected.spec.counters.clone());
        expected.set_annotation(keys::TURN, "2");
        expected.set_annotation(keys::TURN_BEGAN, &*server.turn_began().to_string());
        assert_eq!(server, expected);
        server.enter(State::Allocated);
        server.end_cleanly();
        assert_eq!(server.state(), State::Shutdown);
    }

    #[test]
    fn what_the_supervisor_cannot_run_is_refused_by_its_field() {
        let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
        let hooked = json!({"name": "game", "command": ["/game"], "lifecycle": {"preStop": {}}});
        assert!(reusable(json!({})).reuse_problems().is_empty());
        for (changes, field) in [
            (json!({"metadata": {"annotations": {keys::REUSE: "0"}}}), "reuse]"),
            (json!({"metadata": {"annotations": {keys::SDK: "gsdk"}}}), "reuse]"),
            (pod(json!({"containers": [{"name": "game"}]})), "containers[0].command"),
            (pod(json!({"containers": [hooked]})), "containers[0].lifecycle"),
            (pod(json!({"hostPID": true})), "hostPID"),
            (pod(json!({"restartPolicy": "OnFailure"})), "restartPolicy"),
        ] {
            let problems = reusable(changes).reuse_problems();
            assert!(problems.0.len() == 1 && problems.0[0].field.ends_with(field), "{problems}");
        }
    }
}
