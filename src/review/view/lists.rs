//! Finds sessions, and captures, across a view's stores.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::{Member, Narrowing, View};
use crate::evidence::hash::is_sha256;
use crate::evidence::marks::{self, Marked};
use crate::evidence::read::Place;
use crate::review::feed::Feed;
use crate::review::filter::{Filter, hex_prefix, id_range, the_one};
use crate::review::geo::Location;
use crate::review::index::scope::Scope;
use crate::review::index::search::{Hit, search};
use crate::review::interest::{Reason, reasons};
use crate::review::matcher::Matcher;
use crate::review::paging::{Entry, Found};
use crate::review::question::Sort;
use crate::review::request::{Listed, Order, Page, Row};
use crate::review::rules::Tag;
use crate::review::{Error, Result, write_line};

/// A session in a view's list. One that its store has listed by itself has no assessment.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assessed {
    #[serde(flatten)]
    pub listed: Listed,
    #[serde(flatten)]
    pub assessment: Assessment,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Assessment {
    pub tags: Vec<Tag>,
    /// The sum of the reasons' points.
    pub interest: u32,
    pub reasons: Vec<Reason>,
    #[serde(flatten)]
    pub marked: Marked,
    #[serde(flatten)]
    pub location: Location,
    /// In a list of scripts: how many of the sessions that meet the filters ran this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script_matches: Option<u32>,
}

/// Rows that are read before the first is written, so that an index which turns out damaged can still be made anew.
const READ_AHEAD: usize = 1000;

impl View {
    pub(super) fn list(&self, narrowing: &Narrowing, filter: &Filter, page: Page, out: &mut dyn Write) -> Result<()> {
        let (matcher, mut has_begun) = (Matcher::new(filter)?, false);
        self.current(narrowing, |scope| {
            if has_begun {
                return Err(Error::Remote("the index was damaged, and has been made anew: try again".into()));
            }
            let marks = self.marks()?;
            let interest: fn(&Hit, u32) -> u32 = |hit, seen| hit.points.saturating_add(hit.novelty.points(seen));
            let found = self.search(scope, narrowing, &matcher, &marks)?;
            let entries = found.listed(page.order, (narrowing.sort == Some(Sort::Interest)).then_some(interest));
            let is_of_scripts = page.order != Order::Newest;
            let id = |entry: &Entry<Hit>| {
                if is_of_scripts { entry.key.script } else { entry.key.pick.1 ^ entry.key.at.honeypot as u64 }
            };
            let (heading, entries) = self.pager.page(entries, id, page, narrowing.snapshot.as_deref());
            let mut rows = entries.into_iter().map(|Entry { key, seen, matching }| {
                let (summary, conduct) = scope.summary(key.at.row)?;
                let assessment = Assessment {
                    interest: interest(&key.at, seen),
                    reasons: reasons(&conduct, key.at.novelty, seen),
                    tags: conduct.tags,
                    marked: marks.get(&summary.session).into(),
                    location: self.atlas.locate(summary.src_ip),
                    script_matches: is_of_scripts.then_some(matching),
                };
                let listed = Listed { summary, script_sessions: seen };
                Result::<_>::Ok(Row::new(Assessed { listed, assessment }, scope.honeypot(key.at.honeypot)))
            });
            let first = rows.by_ref().take(READ_AHEAD).collect::<Result<Vec<_>>>()?;
            has_begun = true;
            write_line(out, &heading)?;
            first.into_iter().map(Ok).chain(rows).try_for_each(|row| write_line(out, &row?))
        })
    }

    /// Where the index cannot tell whether a session matches, its store reads it.
    pub(super) fn search(
        &self,
        scope: &Scope,
        narrowing: &Narrowing,
        matcher: &Matcher,
        marks: &marks::All,
    ) -> Result<Found<Hit>> {
        narrowing.tags().try_for_each(|tag| self.rules.check_name(tag))?;
        let mut found = search(scope, matcher, narrowing, marks)?;
        if found.keys.iter().any(|key| key.at.is_doubtful) {
            let confirmed = self.members.each(|place, member| {
                let doubtful = found.keys.iter().filter(|key| key.at.is_doubtful && key.at.member == place);
                let among: Vec<_> = doubtful.map(|key| key.pick).collect();
                let mut ids = HashSet::new();
                for among in among.chunks(256) {
                    let feed = Feed::Matching { filter: matcher.filter.clone(), among: among.into() };
                    for id in member.client.fed::<Option<u64>>(feed)?.take(among.len()) {
                        ids.extend(id?.map(|id| (place, id)));
                    }
                }
                Ok(ids)
            })?;
            let confirmed: HashSet<_> = confirmed.into_iter().flat_map(|(_, ids)| ids).collect();
            found.keys.retain(|key| !key.at.is_doubtful || confirmed.contains(&(key.at.member, key.pick.1)));
        }
        Ok(found)
    }

    /// [`View::find`], for which a single volume needs no index.
    pub(super) fn home_of(&self, prefix: &str) -> Result<(&Member, Place)> {
        match self.members.only().filter(|only| !only.is_archive()) {
            Some(only) => Ok((only, only.client.locate(prefix)?)),
            None => self.find(prefix),
        }
    }

    /// The one capture whose hash starts so.
    pub(in crate::review) fn find_capture(&self, prefix: &str) -> Result<String> {
        let prefix = hex_prefix("a file's hash", prefix)?;
        let found = self.members.each(|_, member| {
            let names = member.client.fed::<String>(Feed::Captures { prefix: prefix.clone() })?;
            Ok(names.take(4).collect::<Result<Vec<_>, _>>()?)
        })?;
        let mut found: BTreeSet<_> =
            found.into_iter().flat_map(|(_, names)| names).filter(|it| is_sha256(it)).collect();
        if found.len() > 1 {
            let hashes = Vec::from_iter(found.into_iter().take(4)).join(", ");
            return Err(Error::Invalid(format!("more than one file's hash starts with {prefix}: {hashes}")));
        }
        found.pop_first().ok_or_else(|| Error::NotFound(format!("no file's hash starts with {prefix}")))
    }

    /// The one session whose id starts so, and the member that has it.
    pub(super) fn find(&self, prefix: &str) -> Result<(&Member, Place)> {
        let ids = id_range("a session's id", prefix)?;
        // A whole id cannot come to mean another session.
        let is_known = ids.start() == ids.end() && self.members.is_fresh();
        let mut found = if is_known { self.known(|scope| scope.holders(&ids))? } else { Vec::new() };
        if found.is_empty() {
            found = self.current(&Narrowing::default(), |scope| scope.holders(&ids))?;
        }
        let places: Vec<_> = found.iter().map(|(_, pick)| pick.place()).collect();
        let place = the_one(prefix, places)?;
        let member = found.first().and_then(|(member, _)| self.members.all().get(*member));
        Ok((member.ok_or_else(|| Error::NotFound(format!("no store has {}", place.session)))?, place))
    }
}
