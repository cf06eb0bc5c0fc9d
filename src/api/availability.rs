//! The one answer to "can this server take a player?"

use super::{GameServer, Meta, Node, OpsState, Pod, State, text_enum};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    /// For a new match.
    Free,
    /// It works, but its game holds it back.
    Reserved,
    /// Players can join the match that it is on.
    InMatch,
    Withheld(Hindrance),
}

text_enum!(
    /// Of several, the first here is given.
    Hindrance {
        Ending,
        Maintaining,
        Failed,
        Starting,
        NetworkDisabled,
        OwnerLeaving,
        PodLeaving,
        NodeUnreachable,
        AddressLost,
        Draining,
        Unroutable,
    }
);

/// What a server's pod, node and owners say of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footing {
    pub is_owner_leaving: bool,
    pub is_pod_leaving: bool,
    pub is_node_unreachable: bool,
    /// The node no longer has the address in the server's status.
    pub is_address_lost: bool,
}

impl Footing {
    pub fn with_pod(self, pod: Option<&Pod>) -> Self {
        Self { is_pod_leaving: pod.is_none_or(|pod| pod.is_terminating() || pod.has_ended()), ..self }
    }

    /// `None` if the server's node does not exist.
    pub fn with_node(self, server: &GameServer, node: Option<&Node>) -> Self {
        let has_address =
            |node: &Node| node.status.addresses.iter().any(|known| known.address == server.status.address);
        let is_placed = !server.status.node_name.is_empty() && server.dev_address().is_none();
        Self {
            is_node_unreachable: is_placed && node.is_none_or(|node| !node.is_ready()),
            is_address_lost: is_placed && node.is_some_and(|node| !has_address(node)),
            ..self
        }
    }

    /// `None` if that owner does not exist.
    pub fn with_owner(self, owner: Option<&impl Meta>) -> Self {
        // `kubectl delete --cascade=orphan` leaves the servers.
        let is_leaving = owner.is_none_or(|owner| {
            owner.is_terminating() && !owner.meta().finalizers.iter().flatten().any(|name| name == "orphan")
        });
        Self { is_owner_leaving: self.is_owner_leaving || is_leaving, ..self }
    }
}

impl Hindrance {
    pub fn sentence(self) -> &'static str {
        match self {
            Self::Ending => "it is being deleted",
            Self::Maintaining => "it is under maintenance",
            Self::Failed => "it has failed",
            Self::Starting => "it is not Ready yet",
            Self::NetworkDisabled => "its network is disabled",
            Self::OwnerLeaving => "its set or Fleet is being deleted",
            Self::PodLeaving => "its pod is being deleted",
            Self::NodeUnreachable => "its node is not Ready, or is gone",
            Self::AddressLost => "its node no longer has its address",
            Self::Draining => "it is waiting to be deleted",
            Self::Unroutable => "it is not routable yet",
        }
    }

    /// Whether it comes from the server's [`Footing`].
    pub fn is_from_outside(self) -> bool {
        (Self::OwnerLeaving..=Self::AddressLost).contains(&self)
    }
}

impl Availability {
    /// Whether an allocation may pick the server, given that its state is the one asked for.
    pub fn takes_players(self) -> bool {
        matches!(self, Self::Free | Self::InMatch)
    }

    pub fn hindrance(self) -> Option<Hindrance> {
        if let Self::Withheld(hindrance) = self { Some(hindrance) } else { None }
    }

    /// Whether the server shows that its template works.
    pub fn is_in_service(self) -> bool {
        self.hindrance().is_none()
    }

    /// An operator has taken the server out of use, and it keeps its place.
    pub fn is_set_aside(self) -> bool {
        matches!(self, Self::Withheld(Hindrance::Maintaining | Hindrance::NetworkDisabled))
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Free => "Free",
            Self::Reserved => "Reserved",
            Self::InMatch => "InMatch",
            Self::Withheld(hindrance) => hindrance.as_str(),
        }
    }
}

impl GameServer {
    pub fn availability(&self) -> Availability {
        let (state, ops_state, footing) = (self.state(), self.ops_state(), self.footing);
        Availability::Withheld(match () {
            () if self.is_being_deleted() => Hindrance::Ending,
            () if ops_state == OpsState::Maintaining => Hindrance::Maintaining,
            () if state.is_final() => Hindrance::Failed,
            () if state.is_before_ready() => Hindrance::Starting,
            () if self.is_network_disabled() => Hindrance::NetworkDisabled,
            () if footing.is_owner_leaving => Hindrance::OwnerLeaving,
            () if footing.is_pod_leaving => Hindrance::PodLeaving,
            () if footing.is_node_unreachable => Hindrance::NodeUnreachable,
            () if footing.is_address_lost && !self.wants_route() => Hindrance::AddressLost,
            () if ops_state != OpsState::None => Hindrance::Draining,
            () if self.wants_route() && !self.is_routable() => Hindrance::Unroutable,
            () if state == State::Ready => return Availability::Free,
            () if state == State::Reserved => return Availability::Reserved,
            () => return Availability::InMatch,
        })
    }

    pub fn is_free(&self) -> bool {
        self.availability() == Availability::Free
    }
}
