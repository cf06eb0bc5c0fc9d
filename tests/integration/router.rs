//! `stadion router`.

pub mod marks;
pub mod proxying;
