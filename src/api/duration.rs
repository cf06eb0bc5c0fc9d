use std::{ops::RangeInclusive, time::Duration};

use humantime::format_duration;

/// Reads a duration that a user wrote, such as `90s` or `1h30m`.
pub fn parse_duration(text: &str, allowed: RangeInclusive<Duration>) -> Result<Duration, String> {
    humantime::parse_duration(text.trim()).ok().filter(|time| allowed.contains(time)).ok_or_else(|| {
        let [least, most] = [*allowed.start(), *allowed.end()].map(format_duration);
        format!("must be a duration from {least} to {most}, such as 30s")
    })
}
