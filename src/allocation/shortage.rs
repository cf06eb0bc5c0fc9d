//! Why a request found no server.

use super::{Allocator, request::Request, selector::Selector};
use crate::{
    api::{Fleet, GameServer, Meta, keys, text_enum},
    engine::Key,
};

text_enum!(
    /// Of several, the last here is given.
    Shortage { NoMatch, AllTaken, NoneAvailable }
);

impl Shortage {
    /// From another cluster's refusal, whichever code it has been given. Agones says no more than that none is left.
    pub fn told_by(message: &str) -> Option<Self> {
        let told = Self::ALL.iter().copied().find(|shortage| message.contains(shortage.sentence()));
        message.contains("no available GameServer").then(|| told.unwrap_or(Self::AllTaken))
    }

    pub fn sentence(self) -> &'static str {
        match self {
            Self::NoMatch => "no Fleet or server matches the selectors",
            Self::AllTaken => "all that match are taken, full or yet to start",
            Self::NoneAvailable => "some that match are Ready, but not routable or held back; see `stadion status`",
        }
    }
}

fn would_supply(fleet: &Fleet, selector: &Selector) -> bool {
    let mut fresh = GameServer::default();
    fresh.metadata.labels = Some(fleet.spec.template.metadata.labels.clone());
    fresh.set_label(keys::FLEET, fleet.name());
    fresh.set_label(keys::ROUTABLE, "true");
    selector.would_match_labels(&fresh)
}

impl Allocator {
    pub(super) fn shortage(&self, request: &Request) -> Shortage {
        let (fleets, namespace) = (&self.autoscalers.fleets.store, &request.namespace);
        let has_supplier = |selector: &Selector| {
            let named = selector.match_labels.get(keys::FLEET).map(|name| fleets.get(&Key::new(namespace, name)));
            let likely = named.map_or_else(|| fleets.all(), Vec::from_iter);
            likely.iter().any(|fleet| fleet.namespace() == namespace && would_supply(fleet, selector))
        };
        match self.writer.board.lock().shortage(request) {
            Shortage::NoMatch if request.selectors.iter().any(has_supplier) => Shortage::AllTaken,
            shortage => shortage,
        }
    }
}
