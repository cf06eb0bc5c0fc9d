//! Which match a server is on. Sessions and the sidecar's writes are bound to it, so none outlasts it.

use super::{GameServer, Meta, State, Timestamp, keys, now};

/// In the list of sessions, the word that says which match they belong to.
const BOUND_TO: &str = "match=";
/// A shared server that never returns to Ready would otherwise gather sessions without end.
const MOST_SESSIONS: usize = 1000;

/// One spell in the state Allocated.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// Empty if it was begun by hand, by Agones, or by a version of Stadion that stored none.
    pub id: String,
    /// Changes with each allocation that joins it.
    pub last_allocated: Option<String>,
}

impl GameServer {
    pub fn current_match(&self) -> Option<Match> {
        let last_allocated = self.annotation(keys::LAST_ALLOCATED).map(Into::into);
        (self.state() == State::Allocated).then(|| Match { id: self.match_id().into(), last_allocated })
    }

    fn match_id(&self) -> &str {
        self.annotation(keys::MATCH).unwrap_or_default()
    }

    /// `None` if the match has no id.
    pub fn match_began(&self) -> Option<Timestamp> {
        Timestamp::from_millisecond(i64::from_str_radix(self.match_id().split_once('-')?.0, 16).ok()?).ok()
    }

    pub fn last_allocated(&self) -> Option<Timestamp> {
        self.annotation(keys::LAST_ALLOCATED)?.parse().ok()
    }

    pub(super) fn begin_match(&mut self) {
        self.end_match();
        self.set_new_id();
    }

    /// Gives an id to a match that has none. It keeps its sessions.
    pub fn name_match(&mut self) {
        let sessions = Vec::from_iter(self.sessions()).join(" ");
        self.set_new_id();
        if !sessions.is_empty() {
            self.set_annotation(keys::SESSIONS, &*format!("{BOUND_TO}{} {sessions}", self.match_id()));
        }
    }

    /// An id says when its match began.
    fn set_new_id(&mut self) {
        self.set_annotation(keys::MATCH, &*format!("{:x}-{:08x}", now().as_millisecond(), fastrand::u32(..)));
    }

    /// Whether a match was ended by someone who does not clear its notes: by hand, or by an older sidecar.
    pub fn has_stale_match(&self) -> bool {
        self.state() < State::Allocated && keys::MATCH_NOTES.iter().any(|key| self.annotation(key).is_some())
    }

    pub fn end_match(&mut self) {
        keys::MATCH_NOTES.iter().for_each(|key| self.set_annotation(key, None));
        if !self.asks_for_count() {
            self.set_annotation(keys::CONNECTIONS, None);
        }
    }

    fn listed_sessions(&self) -> (&str, impl Iterator<Item = &str>) {
        let mut words = self.annotation(keys::SESSIONS).unwrap_or_default().split_whitespace().peekable();
        let bound_to = words.next_if(|word| word.starts_with(BOUND_TO)).map_or("", |word| &word[BOUND_TO.len()..]);
        (bound_to, words)
    }

    /// Whether the annotations of a session are left from an earlier match. The sidecar may not remove them.
    pub fn has_stale_sessions(&self) -> bool {
        self.annotation(keys::SESSIONS).is_some()
            && (self.state() != State::Allocated || self.listed_sessions().0 != self.match_id())
    }

    /// The digests of the present match's sessions.
    pub fn sessions(&self) -> impl Iterator<Item = &str> {
        let are_current = !self.has_stale_sessions() && !self.is_terminating();
        self.listed_sessions().1.filter(move |_| are_current)
    }

    /// Also takes off the id, cookie and players of the session before.
    pub fn add_session(&mut self, digest: &str) {
        let binding = (!self.match_id().is_empty()).then(|| format!("{BOUND_TO}{}", self.match_id()));
        let sessions = [digest].into_iter().chain(self.sessions()).take(MOST_SESSIONS);
        let all = Vec::from_iter(binding.as_deref().into_iter().chain(sessions)).join(" ");
        self.forget_sessions();
        self.set_annotation(keys::SESSIONS, &*all);
    }

    pub fn forget_sessions(&mut self) {
        keys::SESSION.iter().chain([&keys::SESSIONS]).for_each(|key| self.set_annotation(key, None));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixtures::server_with;

    #[test]
    fn a_session_lasts_for_its_match_even_if_nobody_sees_the_server_ready() {
        // As format version 1 stored it.
        let annotations = json!({keys::SESSIONS: "first"});
        let mut server =
            server_with("a", json!({"metadata": {"annotations": annotations}, "status": {"state": "Allocated"}}));
        let mut named = server.clone();
        named.name_match();
        assert!(named.match_began().is_some() && named.sessions().eq(["first"]));
        for expected in [&["second", "first"][..], &["second"]] {
            server.add_session("second");
            server.enter(State::Allocated);
            assert_eq!(Vec::from_iter(server.sessions()), expected);
            [State::Ready, State::Allocated].into_iter().for_each(|state| server.enter(state));
            assert_eq!((server.sessions().count(), server.has_stale_sessions()), (0, true));
        }
    }
}
