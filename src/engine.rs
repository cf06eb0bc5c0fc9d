//! The machinery of a Kubernetes controller. It knows nothing of games.
//!
//! ```text
//! watch -> Store (cache, indexes) -> Queue -> Controller: each Reconciler edits one draft -> one patch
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
mod memo;
mod orphans;
mod pass;
pub mod patch;
pub mod process;
mod queue;
mod reads;
pub mod retry;
pub mod server;
mod store;
pub mod traffic;
mod watch;

pub use budget::Budget;
pub use client::{ApiError, Sender};
pub use cluster::Cluster;
pub use controller::{Controller, Reconciler, Running};
pub use events::Events;
pub use index::Index;
pub use key::Key;
pub use memo::Memo;
pub use orphans::RemoveOrphan;
pub use pass::Pass;
pub use queue::{Lane, Queue};
pub use store::{Object, Store};
pub use watch::{Need, Watch};
