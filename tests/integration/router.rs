//! `stadion router`.

pub mod marks;
pub mod proxying;
pub mod rooms;
pub mod tickets;
mod venue;
