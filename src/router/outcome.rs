//! What becomes of a request, and the router's own replies.

use http::{
    HeaderName, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER},
};

use crate::{api::text_enum, routes::GREETING};

text_enum!(Outcome {
    Forwarded,
    Probe,
    Malformed,
    Stalled,
    Unknown,
    Disabled,
    Full,
    Unanswered,
    NoTicket,
    Redirected,
    BadRoom,
    TooManyRooms,
    FleetFull,
    NoAllocator,
});

/// A reply that no game made.
#[derive(Clone, Debug)]
pub struct OwnReply {
    pub outcome: Outcome,
    header: Option<(HeaderName, HeaderValue)>,
}

impl From<Outcome> for OwnReply {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Full => outcome.with(RETRY_AFTER, 1.into()),
            Outcome::FleetFull | Outcome::NoAllocator => outcome.with(RETRY_AFTER, 5.into()),
            _ => Self { outcome, header: None },
        }
    }
}

impl Outcome {
    pub fn with(self, name: HeaderName, value: HeaderValue) -> OwnReply {
        OwnReply { outcome: self, header: Some((name, value)) }
    }

    fn words(self) -> (StatusCode, &'static str) {
        match self {
            Self::Forwarded | Self::Probe => (StatusCode::OK, GREETING.1),
            Self::Malformed => (StatusCode::BAD_REQUEST, "The request has no single host, path and framing.\n"),
            Self::Stalled => (StatusCode::REQUEST_TIMEOUT, "The request's body stopped coming.\n"),
            Self::Unknown => (StatusCode::NOT_FOUND, "There is no game at this address, or it has ended.\n"),
            Self::Disabled => (StatusCode::SERVICE_UNAVAILABLE, "This game has been taken off the network.\n"),
            Self::Full => (StatusCode::SERVICE_UNAVAILABLE, "There are too many connections; try again.\n"),
            Self::Unanswered => (StatusCode::BAD_GATEWAY, "The game does not answer.\n"),
            Self::NoTicket => (StatusCode::FORBIDDEN, "This game needs a ticket for its match that has not expired.\n"),
            Self::Redirected => (StatusCode::PERMANENT_REDIRECT, "A room's address ends with a slash.\n"),
            Self::BadRoom => (StatusCode::BAD_REQUEST, "A room's name is 1 to 64 letters, digits, '-' or '_'.\n"),
            Self::TooManyRooms => (StatusCode::TOO_MANY_REQUESTS, "Too many rooms have been opened; try again.\n"),
            Self::FleetFull => (StatusCode::SERVICE_UNAVAILABLE, "No server is free for a new room; try again.\n"),
            Self::NoAllocator => (StatusCode::SERVICE_UNAVAILABLE, "No room can be opened at present; try again.\n"),
        }
    }
}

impl OwnReply {
    pub fn into_response(self) -> Response<&'static str> {
        let (status, sentence) = self.outcome.words();
        let mut reply = Response::new(sentence);
        *reply.status_mut() = status;
        let usual = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (CACHE_CONTROL, "no-store")];
        let usual = usual.map(|(name, value)| (name, HeaderValue::from_static(value)));
        reply.headers_mut().extend(usual.into_iter().chain(self.header));
        reply
    }
}
