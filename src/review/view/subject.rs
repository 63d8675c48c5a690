//! Says what a row of a list is about, from what the index holds of it.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::event::Time;
use crate::review::Result;
use crate::review::filetype::Program;
use crate::review::filter::Filter;
use crate::review::index::census::Seen;
use crate::review::index::scope::{At, Scope};
use crate::review::short::clip;
use crate::review::term::{FileFacts, Kind, Term, id_text};

/// Of one file: how many of its names are told apart, and how many are shown.
const NAMES: usize = 1000;
const NAMES_SHOWN: usize = 20;
const SCRIPT_BYTES: usize = 400;

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Subject {
    Source {},
    Credential { username: String, password: Option<String>, fingerprint: Option<String> },
    Client { client_version: String },
    Script { script: String, ran: String },
    File(File),
    Url { url: String },
}

#[derive(Serialize)]
pub(crate) struct File {
    pub sha256: String,
    pub size: u64,
    pub file_type: String,
    pub architecture: Option<String>,
    /// Of a program.
    pub description: Option<String>,
    pub truncated: bool,
    /// The commonest, of `name_count`.
    pub names: Vec<Name>,
    pub name_count: usize,
}

#[derive(Serialize)]
pub(crate) struct Name {
    pub path: String,
    pub sessions: u32,
}

impl Subject {
    pub(super) fn of(Term { kind, id, name, detail, is_key, file }: Term) -> Self {
        match kind {
            Kind::Credential if is_key => Self::Credential {
                username: name,
                password: None,
                fingerprint: Some(detail).filter(|key| !key.is_empty()),
            },
            Kind::Credential => Self::Credential { username: name, password: Some(detail), fingerprint: None },
            Kind::Client => Self::Client { client_version: name },
            Kind::Script => Self::Script { script: id_text(id), ran: name },
            Kind::Url => Self::Url { url: name },
            Kind::File => {
                let FileFacts { size, file_type, truncated, program } = *file.unwrap_or_default();
                let (architecture, description) =
                    program.map(|Program { architecture, description }| (architecture, description)).unzip();
                let (architecture, names) = (architecture.flatten(), Vec::new());
                Self::File(File {
                    sha256: name,
                    size,
                    file_type,
                    architecture,
                    description,
                    truncated,
                    names,
                    name_count: 0,
                })
            }
            _ => Self::Source {},
        }
    }
}

pub(super) fn name(scope: &Scope, kind: Kind, id: i64, last: Seen) -> Result<Term> {
    let blank = |name: &str| Term { id, name: name.into(), ..Term::new(kind, b"") };
    Ok(match (kind, last.at) {
        (Kind::Source, _) => Term::source(last.source),
        (Kind::Script, At::Session(row)) => blank(clip(&scope.summary(row)?.0.ran(), SCRIPT_BYTES)),
        (_, at) => scope.term(kind, id, at)?.unwrap_or_else(|| blank("")),
    })
}

/// How many sessions gave a file each path.
type Names = HashMap<String, u32>;

/// The files of the sessions that a list counts, each under every path that it had.
pub(super) struct Drops<'a> {
    pub scope: &'a Scope<'a>,
    pub period: &'a Filter,
    /// The rows of those sessions, unless all count.
    pub sessions: Option<&'a HashSet<i64>>,
}

impl Drops<'_> {
    fn each(&self, files: &HashSet<i64>, visit: &mut dyn FnMut(Term)) -> Result<()> {
        for (row, started) in self.scope.sessions_with(files)? {
            if self.period.covers(Time::of_micros(started)) && self.sessions.is_none_or(|rows| rows.contains(&row)) {
                self.scope.terms(row)?.into_iter().filter(|term| files.contains(&term.id)).for_each(&mut *visit);
            }
        }
        Ok(())
    }

    /// Those of `files` that are wanted under any one path.
    pub fn find(&self, files: &HashSet<i64>, is_wanted: impl Fn(&Term) -> bool) -> Result<HashSet<i64>> {
        let mut found = HashSet::new();
        self.each(files, &mut |term| found.extend(is_wanted(&term).then_some(term.id)))?;
        Ok(found)
    }

    pub fn names(&self, files: &HashSet<i64>) -> Result<HashMap<i64, Names>> {
        let mut all = HashMap::<_, Names>::new();
        self.each(files, &mut |term| {
            let names = all.entry(term.id).or_default();
            if names.len() < NAMES || names.contains_key(&term.detail) {
                *names.entry(term.detail).or_default() += 1;
            }
        })?;
        Ok(all)
    }
}

impl File {
    pub(super) fn take_names(&mut self, names: Names) {
        self.names = names.into_iter().map(|(path, sessions)| Name { path, sessions }).collect();
        self.names.sort_by(|one, other| (other.sessions, &one.path).cmp(&(one.sessions, &other.path)));
        self.name_count = self.names.len();
        self.names.truncate(NAMES_SHOWN);
    }
}
