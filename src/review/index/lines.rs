//! Reads the journal's connections, clients and logins back from the index.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv6Addr};

use rusqlite::Row;

use super::scope::{At, Scope};
use super::{Indexed, protocol};
use crate::event::{Protocol, Time};
use crate::review::Result;
use crate::review::matcher::Matcher;
use crate::review::question::{Narrowing, Outcome};
use crate::review::term::{Kind, Term, spelled};

/// The commonest questions need only the fields, so the rest is read on demand.
pub(in crate::review) struct Line<'a> {
    /// Its journal file, which has its term's name.
    pub part: i64,
    pub honeypot: i64,
    /// In microseconds.
    pub time: i64,
    pub kind: Kind,
    pub term: i64,
    /// Tells it from every other line.
    pub event: i64,
    row: &'a Row<'a>,
}

impl Line<'_> {
    /// A login was accepted, or a connection came through a proxy.
    pub fn flag(&self) -> Result<bool> {
        self.row.get(5).indexed()
    }

    pub fn source(&self) -> Result<IpAddr> {
        Ok(Ipv6Addr::from(self.row.get::<_, [u8; 16]>(6).indexed()?).to_canonical())
    }

    pub fn protocol(&self) -> Result<Protocol> {
        protocol(self.row, 7).indexed()
    }

    /// Zero where it names none.
    pub fn session(&self) -> Result<u64> {
        self.row.get::<_, i64>(8).map(|id| id as u64).indexed()
    }
}

impl Scope<'_> {
    /// Visits each line once, from the day of `since` on.
    pub fn each_line(&self, since: Option<Time>, visit: &mut dyn FnMut(&Line) -> Result<()>) -> Result<()> {
        let mut journals: Vec<_> = self.journals.iter().collect();
        journals.retain(|part| since.is_none_or(|since| part.date.to_string() >= since.date()));
        journals.sort_by_key(|part| part.date);
        let query =
            "SELECT honeypot, time, kind, term, event, flag, source, protocol, session FROM lines WHERE part = ?";
        let mut query = self.index.sql.prepare_cached(query).indexed()?;
        // Two stores, or one that was exported from two, may have the same line. Both have it under its date.
        let mut met = foldhash::HashSet::default();
        for day in journals.chunk_by(|one, next| one.date == next.date) {
            met.clear();
            for part in day {
                let mut rows = query.query([part.id]).indexed()?;
                while let Some(row) = rows.next().indexed()? {
                    let read =
                        || Ok((row.get(0)?, row.get(1)?, row.get::<_, u8>(2)?, row.get(3)?, row.get::<_, i64>(4)?));
                    let (honeypot, time, kind, term, event) = Indexed::indexed(read())?;
                    if let Some(kind) = Kind::numbered(kind)
                        && self.honeypots.contains_key(&honeypot)
                        && met.insert(event ^ honeypot)
                    {
                        visit(&Line { part: part.id, honeypot, time, kind, term, event: event ^ honeypot, row })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The addresses that have vouched for a visitor's.
    pub fn proxies(&self) -> Result<HashSet<IpAddr>> {
        let mut all = HashSet::new();
        for part in &self.journals {
            let found =
                self.index.rows("SELECT address FROM proxies WHERE part = ?", [part.id], |row| row.get::<_, String>(0));
            all.extend(found?.iter().filter_map(|address| address.parse::<IpAddr>().ok()));
        }
        Ok(all)
    }
}

/// Decides whether a line meets a question, its period and its search aside.
pub(in crate::review) struct Sieve<'a> {
    scope: &'a Scope<'a>,
    matcher: &'a Matcher<'a>,
    narrowing: &'a Narrowing,
    term: Option<i64>,
    /// Whether each credential has the user and the password.
    known: HashMap<i64, bool>,
}

impl<'a> Sieve<'a> {
    pub fn new(scope: &'a Scope, matcher: &'a Matcher, narrowing: &'a Narrowing) -> Result<Self> {
        Ok(Self { scope, matcher, narrowing, term: narrowing.term_id()?, known: HashMap::new() })
    }

    pub fn accepts(&mut self, line: &Line) -> Result<bool> {
        let is_login = line.kind == Kind::Credential;
        if self.term.is_some_and(|term| term != line.term)
            || self.matcher.asks_of_visitor() && !self.matcher.accepts_origin(line.source()?, line.protocol()?)
        {
            return Ok(false);
        }
        if let Some(outcome) = self.narrowing.outcome
            && !(is_login && line.flag()? == (outcome == Outcome::Accepted))
        {
            return Ok(false);
        }
        if self.matcher.filter.user.is_none() && self.narrowing.password.is_none() {
            return Ok(true);
        }
        if is_login && !self.known.contains_key(&line.term) {
            let term = self.scope.term(line.kind, line.term, At::Journal(line.part))?;
            self.known.insert(line.term, term.is_some_and(|term| self.accepts_credential(&term)));
        }
        Ok(self.known.get(&line.term) == Some(&true))
    }

    pub fn accepts_credential(&self, term: &Term) -> bool {
        let is =
            |wanted: &Option<String>, found: &str| wanted.as_ref().is_none_or(|it| spelled(it.as_bytes()) == found);
        is(&self.matcher.filter.user, &term.name)
            && is(&self.narrowing.password, &term.detail)
            && !(term.is_key && self.narrowing.password.is_some())
    }
}
