//! Lists the sources, credentials, clients, scripts, files or URLs of a view, a row for each.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::net::IpAddr;

use serde::Serialize;

use super::pager::Heading;
use super::subject::{Drops, Subject, name};
use super::{Narrowing, View};
use crate::event::Time;
use crate::review::Result;
use crate::review::filter::Filter;
use crate::review::geo::Location;
use crate::review::index::census::{Census, Tally};
use crate::review::index::lines::Sieve;
use crate::review::index::scope::Scope;
use crate::review::matcher::Matcher;
use crate::review::question::{Outcome, Sort};
use crate::review::request::{Page, Row};
use crate::review::term::{Kind, Term, id_text};

#[derive(Serialize)]
pub(crate) struct Listing<T> {
    #[serde(flatten)]
    pub heading: Heading,
    pub rows: Vec<Row<T>>,
}

/// The row's Honeypot, and `src_ip`, are those of the last time that it was seen.
#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub subject: Subject,
    pub src_ip: IpAddr,
    #[serde(flatten)]
    pub location: Location,
    /// It may lie before the period. The counts are of the period alone.
    pub first_seen: Time,
    pub last_seen: Time,
    /// No stored evidence from before the period has it.
    pub new: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<u32>,
    #[serde(flatten)]
    pub logins: Option<Logins>,
    pub sessions: u32,
    pub sources: u32,
    pub honeypots: u32,
    pub term: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Logins {
    pub attempts: u32,
    pub accepted: u32,
    pub refused: u32,
}

impl View {
    /// A listing for each of `kinds`. A search is for a part of the thing itself: its name, or a file's hash or any path.
    pub fn groups(
        &self,
        kinds: &[Kind],
        narrowing: &Narrowing,
        filter: &Filter,
        page: Page,
    ) -> Result<Vec<Listing<Group>>> {
        let matcher = Matcher::new(filter)?;
        self.current(narrowing, |scope| {
            let (census, sessions) = self.census(scope, kinds, narrowing, filter)?;
            let sieve = Sieve::new(scope, &matcher, narrowing)?;
            let drops = Drops { scope, period: filter, sessions: sessions.as_ref() };
            // A connection by itself has no credential or client, so under such a filter none is counted.
            let counts_connections = filter.user.is_none()
                && narrowing.password.is_none()
                && narrowing.term.is_none()
                && narrowing.outcome.is_none();
            let list = |&kind: &Kind| {
                let hash = filter.hash.as_ref().filter(|_| kind == Kind::File).map(|hash| hash.to_ascii_lowercase());
                let is_by_login = kind == Kind::Credential && (filter.user.is_some() || narrowing.password.is_some());
                let needs_name = hash.is_some() || is_by_login || filter.search.is_some();
                let is_wanted = |term: &Term| {
                    hash.as_ref().is_none_or(|hash| term.name.starts_with(hash))
                        && (!is_by_login || sieve.accepts_credential(term))
                        && matcher.finds_any(&[term.name.as_bytes(), term.detail.as_bytes()], || term.name.parse().ok())
                };
                let tallies = census.tallies.iter().filter(|((of, _), _)| *of == kind);
                let searched = (kind == Kind::File && filter.search.is_some())
                    .then(|| drops.find(&tallies.clone().map(|((_, id), _)| *id).collect(), is_wanted))
                    .transpose()?;
                let mut rows = Vec::new();
                for (&(_, id), tally) in tallies {
                    if let Some(last) = tally.last.filter(|_| !narrowing.new || census.is_new(tally))
                        && match &searched {
                            Some(files) => files.contains(&id),
                            None => !needs_name || is_wanted(&name(scope, kind, id, last)?),
                        }
                    {
                        rows.push((id, tally, last));
                    }
                }
                rows.sort_unstable_by_key(|(id, tally, last)| match narrowing.sort {
                    Some(Sort::Newest) => Reverse((tally.first, last.time, *id)),
                    Some(Sort::Latest) => Reverse((last.time, tally.first, *id)),
                    _ => Reverse((count(tally).into(), last.time, *id)),
                });
                let (heading, rows) = self.pager.page(rows, |row| row.0 as u64, page, narrowing.snapshot.as_deref());
                let shown = rows.iter().map(|(id, ..)| *id).filter(|_| kind == Kind::File).collect();
                let mut names = drops.names(&shown)?;
                let rows = rows.into_iter().map(|(id, tally, last)| {
                    let mut subject = Subject::of(name(scope, kind, id, last)?);
                    if let Subject::File(file) = &mut subject {
                        file.take_names(names.remove(&id).unwrap_or_default());
                    }
                    let Tally { connections, accepted, refused, sessions, sources, honeypots, .. } = *tally;
                    let logins = Logins { attempts: accepted + refused, accepted, refused };
                    let group = Group {
                        subject,
                        src_ip: last.source,
                        location: self.atlas.locate(last.source),
                        first_seen: Time::of_micros(tally.first),
                        last_seen: Time::of_micros(last.time),
                        new: census.is_new(tally),
                        connections: (kind == Kind::Client || kind == Kind::Source && counts_connections)
                            .then_some(connections),
                        logins: matches!(kind, Kind::Source | Kind::Credential).then_some(logins),
                        sessions,
                        sources,
                        honeypots,
                        term: id_text(id),
                    };
                    Ok(Row::new(group, scope.honeypot(last.honeypot)))
                });
                Ok(Listing { heading, rows: rows.collect::<Result<_>>()? })
            };
            kinds.iter().map(list).collect()
        })
    }

    /// Also gives the rows of the sessions that meet the question at any time, unless all do.
    pub(super) fn census<'a>(
        &self,
        scope: &Scope,
        kinds: &'a [Kind],
        narrowing: &Narrowing,
        filter: &Filter,
    ) -> Result<(Census<'a>, Option<HashSet<i64>>)> {
        let mut census = Census::new(kinds, filter);
        let mut timeless = Filter { since: None, until: None, search: None, ..filter.clone() };
        let mut narrowing = Narrowing { new: false, ..narrowing.clone() };
        if kinds.iter().any(|kind| kind.is_journalled()) {
            let of_visitor = Filter { source: None, protocol: None, user: None, ..timeless.clone() };
            let is_of_sessions = of_visitor.picks_sessions() || narrowing.asks_of_conduct();
            let matcher = Matcher::new(&timeless)?;
            let mut sieve = Sieve::new(scope, &matcher, &narrowing)?;
            census.count_lines(scope, &mut |line| Ok(!is_of_sessions && sieve.accepts(line)?))?;
        }
        // A session may have had several logins, and each counts for its own credential.
        if kinds == [Kind::Credential] {
            (timeless.user, narrowing.password) = (None, None);
        }
        let sessions = if narrowing.outcome == Some(Outcome::Refused) {
            Some(HashSet::new())
        } else if timeless.picks_sessions() || narrowing.picks_sessions() {
            let marks = self.marks_for(&narrowing)?;
            Some(
                self.search(scope, &narrowing, &Matcher::new(&timeless)?, &marks)?
                    .keys
                    .iter()
                    .map(|key| key.at.row)
                    .collect(),
            )
        } else {
            None
        };
        census.count_sessions(scope, sessions.as_ref())?;
        Ok((census, sessions))
    }
}

/// What a list is ranked by: the first of these that it counts.
fn count(tally: &Tally) -> u32 {
    [tally.connections, tally.accepted + tally.refused, tally.sessions]
        .into_iter()
        .find(|count| *count > 0)
        .unwrap_or(0)
}
