//! The part of the index that one view asks about, as it stood at one moment.

use std::collections::{HashMap, HashSet};

use jiff::civil::Date;
use rusqlite::{Row, Transaction};

use super::{Index, Indexed, decode, terms};
use crate::evidence::format::SESSIONS;
use crate::review::Result;
use crate::review::feed::{Conduct, Pick};
use crate::review::request::Summary;
use crate::review::term::{Kind, Term};

pub(super) struct Part {
    pub id: i64,
    /// The place of its store among those of the view.
    pub member: usize,
    pub date: Date,
}

/// Where the index has a term's name.
#[derive(Clone, Copy)]
pub(in crate::review) enum At {
    Journal(i64),
    Session(i64),
}

pub(in crate::review) struct Scope<'a> {
    pub(super) index: &'a Index,
    pub(super) days: Vec<Part>,
    pub(super) journals: Vec<Part>,
    /// Each Honeypot's name, and the members that have evidence of it.
    pub honeypots: HashMap<i64, (String, Vec<usize>)>,
    _snapshot: Transaction<'a>,
}

impl<'a> Scope<'a> {
    /// `stores` has each member's place in the view, and its number in the index. `only` names one Honeypot.
    pub fn new(index: &'a Index, stores: &[(usize, i64)], only: Option<&str>) -> Result<Self> {
        let (days, journals, honeypots) = Default::default();
        let mut scope =
            Self { index, days, journals, honeypots, _snapshot: index.sql.unchecked_transaction().indexed()? };
        for &(member, store) in stores {
            let pairs = |query| index.rows(query, [store], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)));
            let mut names = pairs("SELECT id, name FROM honeypots WHERE store = ?")?;
            names.retain(|(_, name)| only.is_none_or(|only| only == name));
            if names.is_empty() {
                continue;
            }
            for (id, name) in names {
                scope.honeypots.entry(id).or_insert((name, Vec::new())).1.push(member);
            }
            for (id, path) in pairs("SELECT id, path FROM parts WHERE store = ? ORDER BY path")? {
                let (folder, name) = path.split_once('/').unwrap_or_default();
                let date = name.get(..10).and_then(|date| date.parse().ok()).unwrap_or_default();
                if folder == SESSIONS { &mut scope.days } else { &mut scope.journals }.push(Part { id, member, date });
            }
        }
        Ok(scope)
    }

    /// `None` for a Honeypot that is not asked about, and otherwise whether its evidence may be there twice.
    fn is_shared(&self, honeypot: i64) -> Option<bool> {
        self.honeypots.get(&honeypot).map(|(_, members)| members.len() > 1)
    }

    /// Visits each session once, though several stores have it. Its `honeypot` and `id` come before `columns`.
    pub(super) fn each_session(
        &self,
        columns: &str,
        tables: &str,
        visit: &mut dyn FnMut(&Part, &Row) -> rusqlite::Result<()>,
    ) -> Result<()> {
        let mut met = HashSet::new();
        // A sealed copy counts before one that was taken while the session was open.
        for settled in [1, 0] {
            let query = format!("SELECT honeypot, id, {columns} FROM {tables} WHERE part = ? AND settled = {settled}");
            let mut scan = |part: &Part| {
                let mut query = self.index.sql.prepare_cached(&query)?;
                let mut rows = query.query([part.id])?;
                while let Some(row) = rows.next()? {
                    let honeypot = row.get(0)?;
                    match self.is_shared(honeypot) {
                        Some(true) if !met.insert((honeypot, row.get::<_, i64>(1)?)) => {}
                        Some(_) => visit(part, row)?,
                        None => {}
                    }
                }
                Ok(())
            };
            self.days.iter().try_for_each(&mut scan).indexed()?;
        }
        Ok(())
    }

    /// Up to a few of the sessions whose ids are in a range, each with the member that has it best.
    pub fn holders(&self, ids: &std::ops::RangeInclusive<u64>) -> Result<Vec<(usize, Pick)>> {
        let (query, mut found) =
            ("SELECT id, settled FROM sessions WHERE part = ? AND id BETWEEN ? AND ? LIMIT 4", vec![]);
        for part in &self.days {
            let read = |row: &Row| Ok((row.get::<_, i64>(0)? as u64, !row.get::<_, bool>(1)?, part.member, part.date));
            found.extend(self.index.rows(query, (part.id, *ids.start() as i64, *ids.end() as i64), read)?);
        }
        found.sort_unstable();
        found.dedup_by_key(|(id, ..)| *id);
        Ok(found.into_iter().map(|(id, _, member, date)| (member, Pick(date, id, 0))).collect())
    }

    /// As `namespace/name`.
    pub fn honeypot(&self, id: i64) -> &str {
        self.honeypots.get(&id).map_or("", |(name, _)| name)
    }

    pub fn summary(&self, row: i64) -> Result<(Summary, Conduct)> {
        self.decoded("SELECT summary FROM summaries WHERE row = ?", row)
    }

    pub fn terms(&self, row: i64) -> Result<Vec<Term>> {
        self.decoded("SELECT terms FROM summaries WHERE row = ?", row)
    }

    fn decoded<T: serde::de::DeserializeOwned>(&self, query: &str, row: i64) -> Result<T> {
        let query = self.index.sql.prepare_cached(query);
        query.and_then(|mut query| query.query_row([row], |row| decode(row, 0))).indexed()
    }

    pub fn term(&self, kind: Kind, id: i64, at: At) -> Result<Option<Term>> {
        match at {
            At::Journal(part) => {
                let read = |row: &Row| {
                    Ok(Term { kind, id, name: row.get(0)?, detail: row.get(1)?, is_key: row.get(2)?, file: None })
                };
                let query = "SELECT name, detail, is_key FROM terms WHERE part = ? AND id = ?";
                Ok(self.index.rows(query, [part, id], read)?.pop())
            }
            At::Session(row) => Ok(self.terms(row)?.into_iter().find(|term| term.id == id)),
        }
    }

    /// The row and the start of each session that has one of these terms.
    pub fn sessions_with(&self, ids: &HashSet<i64>) -> Result<Vec<(i64, i64)>> {
        let mut found = Vec::new();
        if !ids.is_empty() {
            self.each_session("row, started, terms", "sessions", &mut |_, row| {
                let has_one = terms(row.get_ref(4)?.as_blob()?).any(|(_, id)| ids.contains(&id));
                found.extend(has_one.then_some((row.get(2)?, row.get(3)?)));
                Ok(())
            })?;
        }
        Ok(found)
    }
}
