use super::Timestamp;

/// The time of day. In unit tests it follows tokio's clock, which they can stop and advance.
pub fn now() -> Timestamp {
    if !cfg!(test) {
        return Timestamp::now();
    }
    thread_local!(static START: (Timestamp, tokio::time::Instant) = (Timestamp::now(), tokio::time::Instant::now()));
    START.with(|(time, instant)| *time + instant.elapsed())
}
