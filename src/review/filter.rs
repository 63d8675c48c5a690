//! Which sessions an owner asks for.

use std::ops::RangeInclusive;

use jiff::{Span, Timestamp, civil, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::event::{Protocol, Time};
use crate::evidence::read::Place;

/// A session must meet all that is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The start of the session's id.
    pub id: Option<String>,
    /// An address or a CIDR.
    pub source: Option<String>,
    pub user: Option<String>,
    pub protocol: Option<Protocol>,
    /// Part of a command, or of what was piped into one, in any case.
    pub command: Option<String>,
    /// The start of a captured file's SHA-256.
    pub hash: Option<String>,
    /// The start of a script's id.
    pub script: Option<String>,
    /// Part of any field, in any case.
    pub search: Option<String>,
    /// Only sessions that read bait.
    pub bait: bool,
}

impl Filter {
    pub fn session(id: &str) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// Whether it asks for more than a period, and so leaves out connections that had no session.
    pub fn picks_sessions(&self) -> bool {
        *self != Self { since: self.since, until: self.until, ..Self::default() }
    }

    pub fn covers(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

/// `text` in lower case, if it can start `what`.
pub(super) fn hex_prefix(what: &str, text: &str) -> Result<String> {
    match !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(text.to_ascii_lowercase()),
        false => Err(Error::Invalid(format!("{text:?} is not the start of {what}, which is hexadecimal"))),
    }
}

/// The ids, as numbers, that start with `text`.
pub(super) fn id_range(what: &str, text: &str) -> Result<RangeInclusive<u64>> {
    let prefix = hex_prefix(what, text)?;
    let [first, last] =
        [format!("{prefix:0<16}"), format!("{prefix:f<16}")].map(|id| u64::from_str_radix(&id, 16).ok());
    let range = first.zip(last).filter(|_| prefix.len() <= 16).map(|(first, last)| first..=last);
    range.ok_or_else(|| Error::Invalid(format!("{text:?} is longer than {what}, which has 16 digits")))
}

/// The one of the sessions that were `found` for `prefix`.
pub(super) fn the_one(prefix: &str, mut found: Vec<Place>) -> Result<Place> {
    if found.len() > 1 {
        let ids: Vec<_> = found.iter().take(4).map(|place| place.session.as_str()).collect();
        return Err(Error::Invalid(format!("more than one session starts with {prefix}: {}", ids.join(", "))));
    }
    found.pop().ok_or_else(|| Error::NotFound(format!("no session starts with {prefix}")))
}

/// An age (`90m`, `7d`), a date, a date and time, or a time of today. It is UTC unless it has an offset.
pub fn parse_time(text: &str) -> Result<Time> {
    let text = text.trim();
    let text = ["UTC", "utc"].iter().find_map(|zone| text.strip_suffix(zone)).map_or(text, str::trim_end);
    // Left to itself, `18:05:40` would be read as an age.
    let today = time_of_day(text).map(|(hour, rest)| format!("{}T{hour:02}:{rest}", Time::now().date()));
    let text = today.as_deref().unwrap_or(text);
    let utc = |time: civil::DateTime| time.to_zoned(TimeZone::UTC).map(|zoned| zoned.timestamp());
    let ago = |age: Span| Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(age.abs()).map(|z| z.timestamp());
    let time = text.parse().or_else(|_| text.parse().and_then(utc)).or_else(|_| text.parse().and_then(ago));
    let expected = "expected an age (90m, 7d), a date (2026-01-31) or a time (2026-01-31 18:05, or 18:05 for today)";
    time.map(Time).map_err(|_| Error::Invalid(expected.into()))
}

/// In the morning, `18:00` is meant to be last night's, and would find nothing.
pub(crate) fn parse_since(text: &str) -> Result<Time> {
    match parse_time(text)? {
        time if time > Time::now() && time_of_day(text.trim()).is_some() => Err(Error::Invalid(
            "that time has not come yet today, in UTC: put its date before it, or give an age".into(),
        )),
        time => Ok(time),
    }
}

fn time_of_day(text: &str) -> Option<(u8, &str)> {
    text.split_once(':').and_then(|(hour, rest)| Some((hour.parse().ok()?, rest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_ages_dates_or_instants() {
        let parsed = |text| parse_time(text).unwrap().to_string();
        assert_eq!(parsed("2026-01-31"), "2026-01-31T00:00:00.000000Z");
        assert_eq!(parsed("2026-01-31 08:15:00"), "2026-01-31T08:15:00.000000Z");
        assert_eq!(parsed("2026-01-31T08:15:00+02:00"), "2026-01-31T06:15:00.000000Z");
        let earlier = parse_time("1d1h30m").unwrap();
        assert_eq!((Time::now().millis_since(earlier) + 1) / 1_800_000, 51);
        assert!(parse_time("yesterday").is_err());
        assert_eq!(parsed(" 2026-01-31 08:15:00 UTC"), "2026-01-31T08:15:00.000000Z");
    }

    #[test]
    fn a_time_without_a_date_is_todays_and_never_an_age() {
        for (typed, meant) in [("18:05:40", "18:05:40"), ("9:30", "09:30:00"), ("12:00+02:00", "10:00:00")] {
            let (before, parsed, after) = (Time::now().date(), parse_time(typed).unwrap(), Time::now().date());
            assert!(
                [before, after].map(|day| format!("{day}T{meant}.000000Z")).contains(&parsed.to_string()),
                "{typed}"
            );
        }
        assert!(parse_time("25:00:00").is_err());
        assert!(parse_since("23:59:59.999999").unwrap_err().to_string().contains("has not come yet"));
    }
}
