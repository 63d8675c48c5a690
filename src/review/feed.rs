//! What a reader asks of a store to fill its own index, and to have it act on the sessions that the index picked.

use std::collections::BTreeSet;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::filter::Filter;
use super::request::{Request, Summary};
use super::rules::{Rules, Tag};
use super::term::Term;
use crate::event::Time;
use crate::evidence::read::Place;

/// A command line may be older or newer than the listener that it asks: add to these, and change nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub(super) enum Feed {
    /// A [`Stamped`] for each day of sessions and each journal file, by its path.
    Inventory,
    /// A [`Stamped`] for each session of the day, by its id.
    Day { date: Date },
    /// For each session that is there, its [`Digested`] lines.
    Digests { date: Date, ids: Vec<u64>, rules: Rules },
    /// Up to a few of the captures' hashes that start so.
    Captures { prefix: String },
    /// A journal file's bytes from an offset on.
    Journal { path: String, from: u64 },
    /// For each session its id, if its own files have the filter's command, hash and search, and otherwise null.
    Matching { filter: Filter, among: Vec<Pick> },
    /// The answer to `request`, as if these were the sessions that meet its filter.
    Picked { request: Request, picks: Vec<Pick> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Stamped {
    pub name: String,
    /// Differs once there is more to read. Null where the store cannot tell.
    pub stamp: Option<i64>,
}

/// A session's day, its id, and the time of its first event in microseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pick(pub Date, pub u64, pub i64);

impl Pick {
    pub fn place(&self) -> Place {
        Place::of(self.0, self.1)
    }
}

/// A session may have any number of terms, so each is a line, and they come before the line of their session.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Digested {
    Term(Term),
    Session(Box<Digest>),
    /// The terms so far were those of a session that has gone.
    Gone,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Digest {
    pub summary: Summary,
    /// As `namespace/name`.
    pub honeypot: String,
    /// The time of its first event.
    pub first: Time,
    pub texts: Texts,
    pub conduct: Conduct,
}

/// What a session did, as far as it alone tells.
#[derive(Serialize, Deserialize)]
pub(super) struct Conduct {
    pub tags: Vec<Tag>,
    pub is_typed_by_hand: bool,
}

/// What can be searched for in a session.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Texts {
    pub commands: BTreeSet<String>,
    pub hashes: BTreeSet<String>,
    pub others: BTreeSet<String>,
    /// A search must read the session for the rest.
    pub is_partial: bool,
}
