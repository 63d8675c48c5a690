//! Lists a view's connections, greetings of clients or login attempts one by one, newest first.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;

use serde::Serialize;

use super::groups::Listing;
use super::subject::Subject;
use super::{Narrowing, View};
use crate::event::{Protocol, Time};
use crate::review::Result;
use crate::review::filter::Filter;
use crate::review::geo::Location;
use crate::review::index::lines::Sieve;
use crate::review::index::scope::At;
use crate::review::matcher::Matcher;
use crate::review::request::{Page, Row};
use crate::review::term::{Kind, Term};

#[derive(Serialize)]
pub(crate) struct Sighting {
    pub time: Time,
    pub src_ip: IpAddr,
    #[serde(flatten)]
    pub location: Location,
    pub protocol: Protocol,
    #[serde(flatten)]
    pub subject: Subject,
    /// Of a login.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<bool>,
    pub session: Option<String>,
}

/// All but the name, which is looked up only for the rows that are shown.
struct Found {
    time: i64,
    event: i64,
    part: i64,
    term: i64,
    honeypot: i64,
    session: u64,
    source: IpAddr,
    protocol: Protocol,
    flag: bool,
}

impl View {
    pub fn sightings(
        &self,
        kind: Kind,
        narrowing: &Narrowing,
        filter: &Filter,
        page: Page,
    ) -> Result<Listing<Sighting>> {
        let matcher = Matcher::new(filter)?;
        self.current(narrowing, |scope| {
            let name = |part, id| {
                Result::<_>::Ok(scope.term(kind, id, At::Journal(part))?.unwrap_or_else(|| Term::new(kind, b"")))
            };
            let (mut sieve, mut searched, mut found) =
                (Sieve::new(scope, &matcher, narrowing)?, HashMap::new(), Vec::new());
            scope.each_line(filter.since, &mut |line| {
                if line.kind != kind || !filter.covers(Time::of_micros(line.time)) || !sieve.accepts(line)? {
                    return Ok(());
                }
                let source = line.source()?;
                if filter.search.is_some() && !searched.contains_key(&line.term) {
                    let Term { name, detail, .. } = name(line.part, line.term)?;
                    searched.insert(line.term, matcher.finds_any(&[name.as_bytes(), detail.as_bytes()], || None));
                }
                if searched.get(&line.term) != Some(&false)
                    || matcher.finds_any(&[source.to_string().as_bytes()], || Some(source))
                {
                    let (session, protocol, flag) = (line.session()?, line.protocol()?, line.flag()?);
                    let (time, event, part, term, honeypot) =
                        (line.time, line.event, line.part, line.term, line.honeypot);
                    found.push(Found { time, event, part, term, honeypot, session, source, protocol, flag });
                }
                Ok(())
            })?;
            found.sort_unstable_by_key(|it| Reverse((it.time, it.event)));
            let (heading, found) = self.pager.page(found, |it| it.event as u64, page, narrowing.snapshot.as_deref());
            let rows = found.into_iter().map(|it| {
                let sighting = Sighting {
                    time: Time::of_micros(it.time),
                    src_ip: it.source,
                    location: self.atlas.locate(it.source),
                    protocol: it.protocol,
                    subject: Subject::of(name(it.part, it.term)?),
                    accepted: (kind == Kind::Credential).then_some(it.flag),
                    session: (it.session != 0).then(|| format!("{:016x}", it.session)),
                };
                Ok(Row::new(sighting, scope.honeypot(it.honeypot)))
            });
            Ok(Listing { heading, rows: rows.collect::<Result<_>>()? })
        })
    }
}
