//! A server's states, and the one table of the steps between them.

use super::{GameServer, text_enum};

text_enum!(
    /// `New` is never stored: it stands for a server that has no state yet.
    State {
        New,
        PortAllocation,
        Creating,
        Starting,
        Scheduled,
        RequestReady,
        Ready,
        Reserved,
        Allocated,
        Unhealthy,
        Error,
        Shutdown,
    }
);

impl State {
    pub fn is_before_ready(self) -> bool {
        self < Self::Ready
    }

    /// Players are on the server, or on their way.
    pub fn is_taken(self) -> bool {
        matches!(self, Self::Reserved | Self::Allocated)
    }

    pub fn has_called_ready(self) -> bool {
        self >= Self::RequestReady
    }

    /// There is no way back from these.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Unhealthy | Self::Error | Self::Shutdown)
    }
}

fn may_follow(from: State, to: State, is_adopted: bool) -> bool {
    use State::*;
    match from {
        Shutdown => false,
        // Such a server follows its pod, and the workload may replace that.
        _ if is_adopted => to >= Starting,
        New | PortAllocation | Creating | Starting | Scheduled => to > from,
        RequestReady | Ready | Reserved | Allocated => to >= RequestReady && to != Error,
        Unhealthy | Error => to == Shutdown,
    }
}

impl GameServer {
    /// Every change of state goes through here. One that the table forbids changes nothing.
    pub fn enter(&mut self, state: State) {
        let from = self.state();
        if from == state || !may_follow(from, state, self.is_adopted()) {
            return;
        }
        self.status.state = state;
        if from == State::Reserved {
            self.status.reserved_until = None;
        }
        if state == State::Allocated {
            self.begin_match();
        } else if !state.is_final() {
            self.end_match();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};
    use crate::api::fixtures::server;

    #[test]
    fn nothing_revives_a_server_or_sends_a_started_one_back() {
        for (from, to) in State::ALL.iter().flat_map(|from| State::ALL.iter().map(|to| (*from, *to))) {
            let mut server = server("a");
            server.status.state = from;
            server.enter(to);
            let now = server.state();
            assert!(now.is_final() >= from.is_final() && now.has_called_ready() >= from.has_called_ready());
            assert!(now == to || to != Shutdown, "{from} cannot end");
        }
    }
}
