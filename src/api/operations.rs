//! The labels through which an operator, or the game itself, controls one server.

use super::{GameServer, Meta, Problems, keys, text_enum};

text_enum!(OpsState { None, Maintaining, WaitToBeDeleted, Kill });

fn parse_ops_state(value: &str) -> Result<OpsState, &'static str> {
    let named = OpsState::ALL.iter().copied().find(|state| state.as_str().eq_ignore_ascii_case(value));
    named.or(value.is_empty().then_some(OpsState::None)).ok_or("must be None, Maintaining, WaitToBeDeleted or Kill")
}

fn parse_priority(value: &str) -> Result<i64, &'static str> {
    value.parse().map_err(|_| "must be a whole number")
}

/// Go's spellings of a boolean, in any letter case.
pub fn parse_bool(value: &str) -> Result<bool, &'static str> {
    match value.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" | "" => Ok(false),
        _ => Err("must be \"true\" or \"false\""),
    }
}

impl GameServer {
    /// The key and value in force for a control: the operator's label, else the one that the game set through the SDK.
    pub fn control(&self, key: &str) -> Option<(&str, &str)> {
        let labels = self.labels();
        let name = key.strip_prefix(keys::OUR_PREFIX).filter(|_| key != keys::NETWORK_DISABLED);
        let from_game = || labels.iter().find(|(key, _)| name.is_some() && key.strip_prefix(keys::SDK_PREFIX) == name);
        labels.get_key_value(key).or_else(from_game).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// A value that does not parse counts as unset; [`Self::control_problems`] reports it.
    fn parsed_control<T: Default>(&self, key: &str, parse: fn(&str) -> Result<T, &'static str>) -> T {
        self.control(key).and_then(|(_, value)| parse(value).ok()).unwrap_or_default()
    }

    pub fn ops_state(&self) -> OpsState {
        self.parsed_control(keys::OPS_STATE, parse_ops_state)
    }

    /// Higher goes earlier in a scale-down.
    pub fn deletion_priority(&self) -> i64 {
        self.parsed_control(keys::DELETION_PRIORITY, parse_priority)
    }

    /// Higher is replaced earlier in a rollout.
    pub fn update_priority(&self) -> i64 {
        self.parsed_control(keys::UPDATE_PRIORITY, parse_priority)
    }

    /// Whether scaling and rollouts must leave the server where it is.
    pub fn is_pinned(&self) -> bool {
        self.state().is_taken() || self.ops_state() == OpsState::Maintaining
    }

    pub fn is_network_disabled(&self) -> bool {
        self.parsed_control(keys::NETWORK_DISABLED, parse_bool)
    }

    pub fn control_problems(&self) -> Problems {
        let mut problems = Problems::default();
        let mut check = |key, error_in: fn(&str) -> Option<&'static str>| {
            if let Some((key, value)) = self.control(key)
                && let Some(error) = error_in(value)
            {
                problems.add(format_args!("metadata.labels[{key}]"), format_args!("{value:?} {error}"));
            }
        };
        check(keys::OPS_STATE, |value| parse_ops_state(value).err());
        check(keys::DELETION_PRIORITY, |value| parse_priority(value).err());
        check(keys::UPDATE_PRIORITY, |value| parse_priority(value).err());
        check(keys::NETWORK_DISABLED, |value| parse_bool(value).err());
        problems
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::fixtures::server;

    #[test]
    fn the_operators_label_wins_over_the_games() {
        let mut server = server("a");
        server.set_label("agones.dev/sdk-ops-state", "waittobedeleted");
        assert_eq!(server.ops_state(), OpsState::WaitToBeDeleted);
        server.set_label(keys::OPS_STATE, "MAINTAINING");
        assert_eq!(server.ops_state(), OpsState::Maintaining);
    }

    #[test]
    fn an_unknown_value_does_nothing_and_is_reported_with_the_valid_ones() {
        let mut server = server("a");
        server.set_label(keys::OPS_STATE, "Drain");
        assert_eq!(server.ops_state(), OpsState::None);
        assert!(server.control_problems().to_string().contains("WaitToBeDeleted"));
    }
}
