//! When a Schedule policy is active.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Policy;
use crate::api::{Problems, SignedDuration, Timestamp, is_default, null_as_default};

/// A period begins this much early, so that its servers are Ready on time.
const LEAD: SignedDuration = SignedDuration::from_secs(90);

/// Applies a policy at certain times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SchedulePolicy {
    #[serde(default, skip_serializing_if = "is_default")]
    pub between: Between,
    #[serde(default, skip_serializing_if = "is_default")]
    pub active_period: ActivePeriod,
    pub policy: Policy,
}

/// RFC 3339 times, each optional.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Between {
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub start: String,
    #[serde(skip_serializing_if = "is_default", deserialize_with = "null_as_default")]
    pub end: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ActivePeriod {
    /// An IANA name. Default UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub timezone: String,
    /// Five fields: minute, hour, day, month, weekday.
    #[serde(skip_serializing_if = "is_default")]
    pub start_cron: String,
    /// Such as `2h45m`. Default unlimited.
    #[serde(skip_serializing_if = "is_default")]
    pub duration: String,
}

/// The times of a schedule, parsed.
pub struct Timetable {
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    zone: Option<TimeZone>,
    cron: Option<Cron>,
    duration: Option<SignedDuration>,
}

fn optional<T>(
    problems: &mut Problems,
    (field, text): (&str, &str),
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Option<T> {
    let text = Some(text.trim()).filter(|text| !text.is_empty())?;
    parse(text).or_else(|| {
        problems.add(field, format_args!("{text:?} is not {expected}"));
        None
    })
}

impl SchedulePolicy {
    pub fn timetable(&self) -> Result<Timetable, Problems> {
        const TIME: &str = "a time with its offset, such as 2030-01-31T18:00:00Z";
        let (Self { between, active_period: period, .. }, mut found) = (self, Problems::default());
        let cron =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let timetable = Timetable {
            start: optional(&mut found, ("between.start", &between.start), TIME, |text| text.parse().ok()),
            end: optional(&mut found, ("between.end", &between.end), TIME, |text| text.parse().ok()),
            zone: optional(
                &mut found,
                ("activePeriod.timezone", &period.timezone),
                "a time zone such as Europe/Paris",
                |text| TimeZone::get(text).ok(),
            ),
            cron: optional(
                &mut found,
                ("activePeriod.startCron", &period.start_cron),
                "five cron fields such as \"0 18 * * FRI\"; a zone belongs in `timezone`",
                |text| cron.parse(text).ok(),
            ),
            duration: optional(
                &mut found,
                ("activePeriod.duration", &period.duration),
                "a duration such as 2h45m",
                |text| text.parse().ok().or((text == "0").then_some(SignedDuration::ZERO)).filter(|d| !d.is_negative()),
            ),
        };
        if timetable.start.zip(timetable.end).is_some_and(|(start, end)| end <= start) {
            found.add("between.end", "must be after start");
        }
        if found.is_empty() { Ok(timetable) } else { Err(found) }
    }
}

impl Timetable {
    pub fn is_active(&self, now: Timestamp) -> bool {
        let is_between = self.start.is_none_or(|start| start <= now) && self.end.is_none_or(|end| now < end);
        let Some((cron, duration)) = self.cron.as_ref().zip(self.duration).filter(|_| is_between) else {
            return is_between;
        };
        let last_firing = || {
            // A date that never comes would be sought back to the year 1. The calendar repeats in 28 years.
            let early = jiff::ZonedDateTime::new("0030-01-01T00:00:00Z".parse().ok()?, TimeZone::UTC);
            cron.find_previous_occurrence(&early, true).ok()?;
            let horizon = jiff::Timestamp::from_second((now + LEAD).as_second()).ok()?;
            let horizon = jiff::ZonedDateTime::new(horizon, self.zone.clone().unwrap_or(TimeZone::UTC));
            Timestamp::from_second(cron.find_previous_occurrence(&horizon, true).ok()?.timestamp().as_second()).ok()
        };
        last_firing().is_some_and(|firing| now.duration_since(firing) < duration)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn active_at(mut schedule: Value, times: &[&str]) -> Vec<bool> {
        schedule["policy"] = json!({});
        let timetable = crate::api::parse::<SchedulePolicy>(schedule).unwrap().timetable().unwrap();
        times.iter().map(|time| timetable.is_active(time.parse().unwrap())).collect()
    }

    #[test]
    fn a_period_runs_from_just_before_its_firing_in_local_time() {
        let evenings =
            json!({"activePeriod": {"timezone": "Europe/Paris", "startCron": "0 23 * * *", "duration": "1.5h"}});
        let winter = ["2030-01-10T21:58:29Z", "2030-01-10T21:58:30Z", "2030-01-10T23:29:59Z", "2030-01-10T23:30:00Z"];
        assert_eq!(active_at(evenings.clone(), &winter), [false, true, true, false]);
        assert_eq!(active_at(evenings, &["2030-07-10T21:00:00Z", "2030-07-10T22:45:00Z"]), [true, false]);
    }

    #[test]
    fn the_bounds_hold_whatever_the_period() {
        let between = json!({"start": "2030-01-01T00:00:00-08:00", "end": "2030-01-02T00:00:00Z"});
        let times = ["2030-01-01T07:59:59Z", "2030-01-01T08:00:00Z", "2030-01-02T00:00:00Z"];
        assert_eq!(active_at(json!({"between": between}), &times), [false, true, false]);
        let always = json!({"startCron": "* * * * *", "duration": "2h45m"});
        assert_eq!(active_at(json!({"between": between, "activePeriod": always}), &times), [false, true, false]);
    }

    #[test]
    fn a_date_that_never_comes_is_never_active() {
        let period = json!({"startCron": "0 0 30 2 *", "duration": "1h"});
        assert_eq!(active_at(json!({"activePeriod": period}), &["2030-03-02T00:10:00Z"]), [false]);
    }
}
