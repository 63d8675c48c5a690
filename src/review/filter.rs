//! Which sessions an owner asks for.

use std::net::IpAddr;

use ipnet::IpNet;
use jiff::{Span, Timestamp, civil, tz::TimeZone};
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::request::Summary;
use super::{Error, Result};
use crate::event::{Protocol, Time};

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

/// The part of a [`Filter`] that looks into a session, made ready.
pub(super) struct Matcher<'a> {
    filter: &'a Filter,
    source: Option<IpNet>,
    hash: Option<String>,
    command: Option<Regex>,
    search: Option<Regex>,
}

impl<'a> Matcher<'a> {
    pub fn new(filter: &'a Filter) -> Result<Self> {
        let source = filter.source.as_deref().map(|text| {
            (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
                .map_err(|_| Error::Invalid(format!("the source {text:?} is neither an address nor a CIDR")))
        });
        let literal = |text: &String| {
            let regex = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).size_limit(1 << 20).build();
            regex.map_err(|_| Error::Invalid("the text to search for is too long".into()))
        };
        Ok(Self {
            filter,
            source: source.transpose()?,
            hash: filter.hash.as_deref().map(|hash| hex_prefix("a file's hash", hash)).transpose()?,
            command: filter.command.as_ref().map(literal).transpose()?,
            search: filter.search.as_ref().map(literal).transpose()?,
        })
    }

    /// Whether a session's id, time and script are not enough to decide.
    pub fn looks_inside(&self) -> bool {
        Filter { id: None, script: None, ..self.filter.clone() }.picks_sessions()
    }

    /// Whether the fields that are never clipped match.
    pub fn accepts_visitor(&self, summary: &Summary) -> bool {
        self.source.is_none_or(|source| source.contains(&summary.src_ip))
            && self.filter.user.as_ref().is_none_or(|user| *user == summary.username)
            && self.filter.protocol.is_none_or(|protocol| protocol == summary.protocol)
            && (!self.filter.bait || summary.counts.bait_reads > 0)
    }

    /// Notes in `found` which of the command, hash and search conditions this part of a session meets.
    pub fn look(&self, part: Part, found: &mut [bool; 3]) {
        let has = |regex: &Option<Regex>, text: &str| regex.as_ref().is_some_and(|r| r.is_match(text.as_bytes()));
        let (Part::Command(text) | Part::Hash(text) | Part::Other(text)) = part;
        let [command, hash, search] = found;
        *command = *command || matches!(part, Part::Command(_)) && has(&self.command, text);
        *hash = *hash || matches!(part, Part::Hash(_)) && self.hash.as_ref().is_some_and(|h| text.starts_with(h));
        *search = *search || has(&self.search, text);
    }

    /// The conditions that `summary` meets, or that are not set.
    pub fn found_in(&self, summary: &Summary) -> [bool; 3] {
        let mut found = [self.command.is_none(), self.hash.is_none(), self.search.is_none()];
        for text in summary.commands.iter().chain([&summary.input]) {
            self.look(Part::Command(text), &mut found);
        }
        for file in &summary.files {
            self.look(Part::Hash(&file.sha256), &mut found);
            self.look(Part::Other(&file.path), &mut found);
        }
        if self.search.is_some() {
            let source = summary.src_ip.to_string();
            let fields = [&summary.session, &source, &summary.username].into_iter();
            for text in fields.chain(&summary.password).chain(&summary.client_version).chain(&summary.indicators) {
                self.look(Part::Other(text), &mut found);
            }
        }
        found
    }
}

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Command(&'a str),
    Hash(&'a str),
    Other(&'a str),
}

/// `text` in lower case, if it can start `what`.
pub(super) fn hex_prefix(what: &str, text: &str) -> Result<String> {
    match !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        true => Ok(text.to_ascii_lowercase()),
        false => Err(Error::Invalid(format!("{text:?} is not the start of {what}, which is hexadecimal"))),
    }
}

/// An age (`90m`, `7d`), or a date or time, which is UTC unless it has an offset.
pub fn parse_time(text: &str) -> Result<Time> {
    let utc = |time: civil::DateTime| time.to_zoned(TimeZone::UTC).map(|zoned| zoned.timestamp());
    let ago = |age: Span| Timestamp::now().to_zoned(TimeZone::UTC).checked_sub(age.abs()).map(|z| z.timestamp());
    let time = text.parse().or_else(|_| text.parse().and_then(utc)).or_else(|_| text.parse().and_then(ago));
    time.map(Time).map_err(|_| Error::Invalid("expected an age (90m, 7d), a date (2026-01-31) or a time".into()))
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
    }
}
