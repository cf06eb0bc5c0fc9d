//! `--test`: checks that an SDK makes exactly the calls that it is expected to.

use std::collections::BTreeSet;

use parking_lot::Mutex;

pub const CALLS: [&str; 17] = [
    "ready",
    "allocate",
    "shutdown",
    "health",
    "reserve",
    "gameserver",
    "watch",
    "setlabel",
    "setannotation",
    "getcounter",
    "updatecounter",
    "setcountcounter",
    "setcapacitycounter",
    "getlist",
    "updatelist",
    "addlistvalue",
    "removelistvalue",
];

/// The calls made so far.
#[derive(Default)]
pub struct Calls(Mutex<BTreeSet<&'static str>>);

impl Calls {
    pub fn record(&self, call: &'static str) {
        tracing::debug!(call, "SDK call");
        self.0.lock().insert(call);
    }

    pub fn compare(&self, expected: &[String]) -> anyhow::Result<()> {
        let (made, expected) = (self.0.lock(), expected.iter().map(String::as_str).collect::<BTreeSet<_>>());
        let missing: Vec<_> = expected.difference(&made).collect();
        let unexpected: Vec<_> = made.difference(&expected).collect();
        anyhow::ensure!(
            *made == expected,
            "SDK test failed: missing calls {missing:?}, unexpected calls {unexpected:?}"
        );
        Ok(())
    }
}
