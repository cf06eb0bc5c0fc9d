//! Waiting on conditions.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Long enough for a loaded machine; a condition that holds sooner costs none of it.
const PATIENCE: Duration = Duration::from_secs(120);

/// Tries `attempt` until it succeeds. Giving up, it reports `what` it waited for and the last error.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(PATIENCE, what, attempt).await
}

pub async fn eventually_within<T>(
    patience: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    let mut last_error = anyhow!("the first attempt never finished");
    let mut pause = Duration::from_millis(20);
    while Instant::now() < deadline {
        match timeout_at(deadline, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(300));
    }
    Err(last_error.context(format!("gave up after {} s waiting for {what}", patience.as_secs())))
}
