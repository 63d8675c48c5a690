//! Finds sessions across a view's stores.

use std::collections::HashSet;
use std::io::Write;

use super::{Member, Narrowing, View};
use crate::evidence::read::Place;
use crate::review::feed::Feed;
use crate::review::filter::{Filter, id_range, the_one};
use crate::review::index::scope::Scope;
use crate::review::index::search::{Hit, search};
use crate::review::matcher::Matcher;
use crate::review::paging::Found;
use crate::review::request::{Listed, Page, Row, Total};
use crate::review::{Error, Result, write_line};

/// Rows that are read before the first is written, so that an index which turns out damaged can still be made anew.
const READ_AHEAD: usize = 1000;

impl View {
    pub(super) fn list(&self, narrowing: &Narrowing, filter: &Filter, page: Page, out: &mut dyn Write) -> Result<()> {
        let (matcher, mut has_begun) = (Matcher::new(filter)?, false);
        self.current(narrowing, |scope| {
            if has_begun {
                return Err(Error::Remote("the index was damaged, and has been made anew: try again".into()));
            }
            let (total, keys) = self.search(scope, narrowing, &matcher)?.page(page);
            let mut rows = keys.map(|(key, script_sessions)| {
                let name = scope.honeypots.get(&key.at.honeypot).map_or("", |(name, _)| name);
                Result::<_>::Ok(Row::new(Listed { summary: scope.summary(key.at.row)?, script_sessions }, name))
            });
            let first = rows.by_ref().take(READ_AHEAD).collect::<Result<Vec<_>>>()?;
            has_begun = true;
            write_line(out, &Total { total })?;
            first.into_iter().map(Ok).chain(rows).try_for_each(|row| write_line(out, &row?))
        })
    }

    /// Where the index cannot tell whether a session matches, its store reads it.
    pub(super) fn search(&self, scope: &Scope, narrowing: &Narrowing, matcher: &Matcher) -> Result<Found<Hit>> {
        let mut found = search(scope, matcher, narrowing.password.as_deref())?;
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

    pub(super) fn locate(&self, prefix: &str) -> Result<Place> {
        self.find(prefix).map(|(_, place)| place)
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
