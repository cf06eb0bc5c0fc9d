//! The machinery of a Kubernetes controller. It knows nothing of games.
//!
//! ```text
//! watch -> Store (cache, indexes) -> Queue -> Controller: decide, store the draft, act, and then report
//!            ^------------------------ replies to our own writes -------------------------------'
//! ```

mod budget;
mod cache;
pub mod certificate;
pub mod client;
mod cluster;
mod controller;
mod events;
pub mod gateway;
mod index;
mod key;
pub mod leader;
mod limiter;
mod memo;
mod orphans;
mod pass;
pub mod patch;
pub mod process;
mod queue;
mod reads;
#[cfg(test)]
pub mod rehearsal;
pub mod retry;
pub mod secret;
pub mod server;
mod store;
pub mod traffic;
mod watch;

pub use budget::Budget;
pub use cache::Version;
pub use client::{ApiError, Sender};
pub use cluster::Cluster;
pub use controller::{Controller, Phase, Reconciler, Running};
pub use events::Events;
pub use index::Index;
pub use key::Key;
pub use limiter::{Limiter, Place, Share};
pub use memo::Memo;
pub use orphans::RemoveOrphan;
pub use pass::{Pass, Subject};
pub use queue::{Lane, Queue};
pub use store::{Object, Store};
pub use watch::{Need, Watch, follow_object};
