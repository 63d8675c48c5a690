//! What an owner asks of a view beside a [`Filter`], which is released and so cannot grow.

use jiff::SignedDuration;
use serde::Deserialize;

use super::filter::Filter;
use super::{Error, Result};
use crate::event::Time;

/// How far back "new" reaches where no period is given.
const NEW_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Narrowing {
    /// As `namespace/name`.
    pub honeypot: Option<String>,
    /// The one that a session logged in with, or that was tried.
    pub password: Option<String>,
    /// The id of one credential, client, command or URL, as a count gives it.
    pub term: Option<String>,
    /// Tags or techniques, with commas between them.
    pub tag: Option<String>,
    /// First seen in the period. Of a session, its script.
    pub new: bool,
    pub unreviewed: bool,
    pub kept: bool,
    pub open: bool,
    /// Of a login attempt.
    pub outcome: Option<Outcome>,
    pub sort: Option<Sort>,
    /// Asks that the list's order be held for its later pages: any word at first, and then the answer's.
    pub snapshot: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Accepted,
    Refused,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Sort {
    /// By when a session started, or anything else was first seen.
    Newest,
    /// Of sessions.
    Interest,
    /// Of anything else: the most counted first, and the last seen first.
    Count,
    Latest,
}

impl Narrowing {
    /// Whether it leaves out some of a Honeypot's sessions.
    pub fn picks_sessions(&self) -> bool {
        self.password.is_some() || self.term.is_some() || self.new || self.asks_of_conduct()
    }

    /// Whether it asks for what only a session can have, and no connection or attempt.
    pub fn asks_of_conduct(&self) -> bool {
        self.tag.is_some() || self.unreviewed || self.kept || self.open
    }

    /// Whether a store could not answer by itself.
    pub fn needs_index(&self) -> bool {
        self.honeypot.is_some() || self.picks_sessions() || self.sort == Some(Sort::Interest)
    }

    pub(super) fn tags(&self) -> impl Iterator<Item = &str> {
        self.tag.iter().flat_map(|tags| tags.split(',')).map(str::trim)
    }

    pub(super) fn term_id(&self) -> Result<Option<i64>> {
        let parse = |text: &String| {
            let id = u64::from_str_radix(text, 16).map(|id| id as i64);
            id.map_err(|_| Error::Invalid(format!("{text:?} is no id of a credential, client, command or URL")))
        };
        self.term.as_ref().map(parse).transpose()
    }

    /// Gives the filter the period that `new` needs, and refuses one in which nothing can lie.
    pub fn settle(&self, filter: &mut Filter) -> Result<()> {
        if self.new && filter.since.is_none() {
            filter.since = filter.until.unwrap_or_else(Time::now).0.checked_sub(NEW_FOR).ok().map(Time);
        }
        match filter.since.zip(filter.until).filter(|(since, until)| since >= until) {
            Some((since, until)) => Err(Error::Invalid(format!("the period starts at {since} and ends at {until}"))),
            None => Ok(()),
        }
    }
}
