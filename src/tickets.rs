//! What the allocator and the router tell each other, as JSON Web Tokens under keys that only they can read.

mod keyring;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::keyring::{Keyring, Rejection};
use crate::api::Room;

/// The query parameter that carries a ticket.
pub const PARAMETER: &str = "ticket";

/// Lets its holder into one match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// The server's uid.
    #[serde(rename = "aud")]
    pub server: String,
    #[serde(rename = "match")]
    pub match_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<String>,
    #[serde(rename = "sub", skip_serializing_if = "Option::is_none")]
    pub player: Option<String>,
    #[serde(rename = "iat")]
    pub issued: i64,
    #[serde(rename = "exp")]
    pub expires: i64,
}

/// The router's request for an open room.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub open: Room,
    #[serde(rename = "exp")]
    pub expires: i64,
}

impl Order {
    pub const PATH: &str = "/rooms";
    /// For its server. Many proxies give up on a reply after a minute.
    pub const LONGEST_WAIT: Duration = Duration::from_secs(55);
}
