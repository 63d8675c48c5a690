//! Several stores as one. Lists and counts come from the reader's index, and all else from the store that has it.

mod blocklist;
mod groups;
mod lists;
mod marks;
mod members;
mod merge;
mod pager;
mod sightings;
mod subject;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

pub(crate) use groups::{Group, Listing};
pub(crate) use lists::{Assessed, Assessment};
pub(crate) use marks::Annotations;
pub(crate) use members::{Member, Members, Observer};
pub(crate) use sightings::Sighting;
pub(crate) use subject::Subject;

use self::pager::Pager;
use super::filter::Filter;
use super::geo::Atlas;
pub(crate) use super::index::intake::Watcher;
use super::index::scope::Scope;
use super::index::{self, Home, overview};
use super::question::Narrowing;
use super::request::{Page, Request, Row, Total};
use super::rules::Rules;
use super::{Error, Result, write_line};
use crate::evidence::format::{LABELS, SESSIONS};

/// At filling an index that somebody deletes meanwhile.
const ATTEMPTS: usize = 3;

/// Each Honeypot's labels, by `namespace/name`.
pub(super) type Labels = BTreeMap<String, BTreeMap<String, String>>;

pub(crate) struct View {
    pub members: Members,
    /// The index's folder, if the reader has one.
    dir: Option<PathBuf>,
    /// Laid out when it is first needed.
    home: OnceLock<Result<Home, String>>,
    pub rules: Rules,
    atlas: Atlas,
    pager: Pager,
}

impl View {
    pub fn new(members: Members, dir: Option<PathBuf>, rules: Rules, atlas: Atlas) -> Self {
        Self { members, dir, home: OnceLock::new(), rules, atlas, pager: Pager::default() }
    }

    /// [`Error::NotFound`] where there can be no index.
    fn home(&self) -> Result<&Home> {
        let home = self.home.get_or_init(|| {
            let home = self.dir.as_ref().ok_or("there is no home directory".to_owned());
            let home = home.and_then(|dir| Home::at(dir).map_err(|error| format!("{}: {error}", dir.display())));
            home.map_err(|cause| self.no_index(&cause))
        });
        home.as_ref().map_err(|message| Error::NotFound(message.clone()))
    }

    pub(super) fn answer(&self, narrowing: &Narrowing, request: Request, out: &mut dyn Write) -> Result<()> {
        let only = self.members.only();
        match (&request, only) {
            (Request::Locate { prefix }, _) => write_line(out, &self.home_of(prefix)?.1),
            (Request::File { .. } | Request::Excerpts { .. }, Some(only)) => relay(only, request, out),
            (Request::File { path }, _) if !path.starts_with(SESSIONS) => self.relay_first(request, out),
            (Request::File { path }, _) => {
                relay(self.holder(path.split('/').nth(2).unwrap_or_default())?, request, out)
            }
            (Request::Excerpts { place, .. }, _) => relay(self.holder(&place.session)?, request, out),
            (Request::Journal { .. } | Request::Follow { .. } | Request::Verify { .. }, _) => {
                Err(Error::Invalid("this is asked of each store by itself".into()))
            }
            _ => self.by_index(narrowing, &request, out),
        }
    }

    fn by_index(&self, narrowing: &Narrowing, request: &Request, out: &mut dyn Write) -> Result<()> {
        let answered = match request {
            Request::Sessions { filter, page } => self.list(narrowing, filter, *page, out),
            Request::Overview { since } => {
                let period = Filter { since: *since, ..Filter::default() };
                self.board(narrowing, &period).and_then(|board| write_line(out, &board.overview))
            }
            _ => self.export(narrowing, request, out),
        };
        match (answered, self.members.only()) {
            // One store can answer by itself, where there is no index or its listener is too old to feed one.
            (Err(Error::NotFound(_)), Some(only)) if !narrowing.needs_index() => match request {
                Request::Sessions { filter, page } => relay_list(only, filter, *page, out),
                _ => relay(only, request.clone(), out),
            },
            (answered, _) => answered,
        }
    }

    pub(super) fn board(&self, narrowing: &Narrowing, period: &Filter) -> Result<overview::Board> {
        self.current(narrowing, |scope| overview::build(scope, period.since, period.until))
    }

    /// Brings the index up to date, and asks it.
    fn current<T>(&self, narrowing: &Narrowing, mut ask: impl FnMut(&Scope) -> Result<T>) -> Result<T> {
        self.mending(|| {
            for _ in 0..ATTEMPTS {
                // To close the last connection tidies the file up, so this one also spares that after each member.
                let before = self.home()?.open()?;
                let stores =
                    self.members.update(self.home()?, &self.rules).map_err(|error| self.unless_unwritable(error))?;
                let index = self.home()?.open()?;
                if index.birthmark()? == before.birthmark()? {
                    return ask(&Scope::new(&index, &stores, narrowing.honeypot.as_deref())?);
                }
            }
            Err(Error::Remote("the index is deleted again and again while it is being filled".into()))
        })
    }

    /// An index that cannot be written, as on a full disk, is as good as none.
    fn unless_unwritable(&self, error: Error) -> Error {
        match index::is_fault(&error) && !index::is_damage(&error) {
            true => Error::NotFound(self.no_index(&error.to_string())),
            false => error,
        }
    }

    /// Where the one store will answer by itself, this is only a warning.
    fn no_index(&self, cause: &str) -> String {
        let message = format!("no index can be kept ({cause}): set SKEP_INDEX_DIR to a folder for it");
        self.members.only().into_iter().for_each(|_| self.members.observer.warn(&message));
        message
    }

    /// Asks the index as it stands.
    fn known<T>(&self, mut ask: impl FnMut(&Scope) -> Result<T>) -> Result<T> {
        self.mending(|| {
            let index = self.home()?.open()?;
            ask(&Scope::new(&index, &self.members.stores(&index, &self.rules)?, None)?)
        })
    }

    fn mending<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        attempt().or_else(|error| match index::is_damage(&error) {
            true => {
                self.home()?.delete();
                attempt()
            }
            false => Err(error),
        })
    }

    /// Indexes what is new, so that the first question need not wait for it.
    pub fn catch_up(&self) -> Result<()> {
        match self.current(&Narrowing::default(), |_| Ok(())) {
            Err(Error::NotFound(_)) if self.members.only().is_some() => Ok(()),
            other => other,
        }
    }

    /// As `namespace/name`, in order.
    pub fn honeypots(&self) -> Result<Vec<String>> {
        let names = self.known(|scope| Ok(scope.honeypots.values().map(|(name, _)| name.clone()).collect::<Vec<_>>()));
        let mut names = if self.home().is_ok() { names? } else { Vec::new() };
        names.extend(self.members.all().iter().filter_map(|member| member.honeypot.clone()));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub(super) fn labels(&self) -> Result<Labels> {
        let all: BTreeMap<_, _> =
            self.members.each(|_, member| member.client.side_file::<BTreeMap<_, _>>(LABELS))?.into_iter().collect();
        let of = |(name, members): &(String, Vec<usize>)| Some((name.clone(), all.get(members.first()?)?.clone()));
        self.known(|scope| Ok(scope.honeypots.values().filter_map(of).collect()))
    }

    fn holder(&self, id: &str) -> Result<&Member> {
        self.find(id).map(|(member, _)| member)
    }

    /// From the first store that has it.
    fn relay_first(&self, request: Request, out: &mut dyn Write) -> Result<()> {
        let mut failure = Error::Remote("no store can be read".into());
        for (_, member) in self.members.reachable() {
            match member.client.bytes(request.clone()) {
                Ok(mut file) => return Ok(io::copy(&mut file, out).map(drop)?),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

fn relay(member: &Member, request: Request, out: &mut dyn Write) -> Result<()> {
    Ok(io::copy(&mut member.client.bytes(request)?, out).map(drop)?)
}

/// A list that one store has made by itself.
fn relay_list(member: &Member, filter: &Filter, page: Page, out: &mut dyn Write) -> Result<()> {
    let (total, mut sessions) = member.client.sessions(filter.clone(), page)?;
    write_line(out, &Total { total })?;
    sessions.try_for_each(|listed| write_line(out, &Row::new(listed?, member.honeypot.as_deref().unwrap_or_default())))
}
