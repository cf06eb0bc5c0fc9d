//! The one answer to "does this route work?", and how it is kept on the server for everyone else to read.

use super::Reason;
use crate::api::{GameServer, Meta, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// Players get through. With a reason, they do so by the last good route.
    Works { despite: Option<Reason> },
    /// It may come right by itself.
    Waiting(Reason),
    /// Somebody must act.
    Broken(Reason),
}

impl From<Reason> for Verdict {
    fn from(reason: Reason) -> Self {
        if reason.patience().is_some() { Self::Waiting(reason) } else { Self::Broken(reason) }
    }
}

impl Verdict {
    /// The verdict as the controller last stored it. `None` if the server asks for no route.
    pub fn of(server: &GameServer) -> Option<Self> {
        server.wants_route().then(|| match (server.is_routable(), Reason::stored_on(server)) {
            (true, despite) => Self::Works { despite },
            (false, reason) => reason.unwrap_or(Reason::Pending).into(),
        })
    }

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Works { despite } => despite.as_ref(),
            Self::Waiting(reason) | Self::Broken(reason) => Some(reason),
        }
    }

    /// The reason why players do not get through.
    pub fn obstacle(&self) -> Option<&Reason> {
        self.reason().filter(|_| !matches!(self, Self::Works { .. }))
    }
}

impl Reason {
    /// A wait is stored only once it has outlasted its patience, or the route worked before.
    pub fn stored_on(server: &GameServer) -> Option<Self> {
        let sentence = server.annotation(keys::ROUTE_PROBLEM)?;
        let typed = server.annotation(keys::ROUTE_REASON).and_then(|json| serde_json::from_str(json).ok());
        typed.or_else(|| Some(Self::Other(sentence.into())))
    }

    /// The annotations that store a reason, or the lack of one.
    pub fn annotations(reason: Option<&Self>) -> [(&'static str, Option<String>); 2] {
        let json = reason.and_then(|reason| serde_json::to_string(reason).ok());
        [(keys::ROUTE_PROBLEM, reason.map(Self::to_string)), (keys::ROUTE_REASON, json)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::fixtures::server_with;

    #[test]
    fn a_stored_reason_comes_back_typed_and_a_bare_sentence_whole() {
        let mut server = server_with("a", json!({"metadata": {"annotations": {keys::INGRESS_MODE: "domain"}}}));
        assert_eq!(Verdict::of(&server), Some(Verdict::Waiting(Reason::Pending)));
        // These words would mislead anything that guessed from the sentence.
        let reason = Reason::NoClass { class: "was refused".into(), similar: None };
        Reason::annotations(Some(&reason)).iter().for_each(|(key, value)| server.set_annotation(key, value.as_deref()));
        assert_eq!((Verdict::of(&server), reason.label()), (Some(Verdict::Broken(reason.clone())), "class"));

        server.set_annotation(keys::ROUTE_REASON, None);
        server.set_label(keys::ROUTABLE, "true");
        assert_eq!(Verdict::of(&server), Some(Verdict::Works { despite: Some(Reason::Other(reason.to_string())) }));
    }
}
