//! Catches mistakes at `kubectl apply`, with the same defaults and validation that the controllers use.

mod advice;
mod pod_dry_run;
mod review;
mod webhook;

pub use review::{Kind, Surroundings, Verdict};
pub use webhook::{CONFIGURATION, LARGEST_REVIEW, router};
