//! What can be asked of a store, and the shapes of its answers.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::filter::Filter;
use crate::event::{Event, Protocol, Reason, Time};
use crate::evidence::format::Counts;
use crate::evidence::read::Place;

/// A command line may be older or newer than the listener that it asks: add to these, and change nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Request {
    /// The [`Place`] of the one session whose id starts so.
    Locate { prefix: String },
    /// The bytes of a file of the format.
    File { path: String },
    /// A [`Total`], then a [`Listed`] a line.
    Sessions { filter: Filter, page: Page },
    /// Each matching session's metadata, a line each, oldest first.
    Metadata { filter: Filter },
    /// Events in order of time, each once. No `types` means all.
    Events { filter: Filter, types: Vec<String> },
    /// The journal's events of these types.
    Journal { types: Vec<String> },
    /// A session's recording, up to the frame in which each command's input or output passes `limit` bytes.
    Excerpts { place: Place, limit: u64 },
    /// The [`News`] since a cursor; without one, only a cursor.
    Follow { cursor: Option<Cursor> },
    /// An [`Overview`].
    Overview { since: Option<Time> },
    /// A tar file that is a store itself.
    Archive { filter: Filter },
    /// A [`Total`], then a [`Verdict`] a line.
    Verify { place: Option<Place> },
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    pub order: Order,
    pub offset: usize,
    pub limit: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    #[default]
    Newest,
    /// The newest session of each script, those of the least seen scripts first.
    Rarest,
    /// The same, the most seen first.
    Commonest,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Total {
    pub total: usize,
}

/// A session, as lists and searches need it. The index holds it field by field: see `index::VERSION`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub session: String,
    pub protocol: Protocol,
    pub src_ip: IpAddr,
    pub src_port: u16,
    pub username: String,
    pub password: Option<String>,
    pub client_version: Option<String>,
    pub started: Time,
    pub ended: Option<Time>,
    pub end_reason: Option<Reason>,
    pub sealed: bool,
    pub counts: Counts,
    /// The same for sessions that ran the same script; null where nothing was run or uploaded.
    pub script: Option<String>,
    pub commands: Vec<String>,
    /// Text that was piped into the commands.
    pub input: String,
    pub files: Vec<NamedFile>,
    /// URLs, addresses and domains.
    pub indicators: Vec<String>,
    /// The session has more commands, input, files or indicators than are given here.
    pub clipped: bool,
}

impl Summary {
    /// Its commands, or else its uploads, as one text.
    pub(crate) fn ran(&self) -> String {
        let uploads =
            self.files.iter().filter(|_| self.commands.is_empty()).map(|file| format!("upload {}", file.path));
        self.commands.iter().cloned().chain(uploads).collect::<Vec<_>>().join("; ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedFile {
    pub sha256: String,
    pub path: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    pub summary: Summary,
    /// How many stored sessions ran this script, this one included.
    pub script_sessions: u32,
}

/// A line of a list, with the Honeypot that it is of.
#[derive(Serialize, Deserialize)]
pub(crate) struct Row<T> {
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub honeypot: String,
    #[serde(flatten)]
    pub item: T,
}

impl<T> Row<T> {
    /// `honeypot` is `namespace/name`.
    pub fn new(item: T, honeypot: &str) -> Self {
        let (namespace, honeypot) = honeypot.split_once('/').unwrap_or_default();
        Self { namespace: namespace.into(), honeypot: honeypot.into(), item }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.namespace, self.honeypot)
    }
}

/// How far each growing file has been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub journals: BTreeMap<String, u64>,
    pub sessions: Vec<(Place, u64)>,
}

/// An event that is in both the journal and a session comes twice.
#[derive(Debug, Serialize, Deserialize)]
pub struct News {
    pub events: Vec<Event>,
    pub cursor: Cursor,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Overview {
    pub connections: u64,
    pub logins: u64,
    pub sessions: u64,
    pub open: u64,
    /// Scripts that no stored session ran before the period.
    pub new_scripts: u64,
    pub captures: u64,
    pub bait_reads: u64,
    pub bucket_seconds: i64,
    pub activity: Vec<Bucket>,
    pub sources: Vec<Ranked>,
    pub credentials: Vec<Ranked>,
    pub clients: Vec<Ranked>,
    pub commands: Vec<Ranked>,
    pub files: Vec<Ranked>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Bucket {
    /// Seconds since 1970.
    pub start: i64,
    pub connections: u64,
    pub sessions: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Ranked {
    pub name: String,
    /// A credential's password, or a file's path.
    pub detail: String,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verdict {
    pub session: String,
    /// The SHA-256 of `seal.json`; null where there is none.
    pub seal: Option<String>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub path: String,
    pub problem: Fault,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Altered,
    Missing,
    /// In a sealed session's directory, and not in its seal.
    Unexpected,
}
