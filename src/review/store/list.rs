//! Finds sessions by reading their own files, for a reader that has no index.

use std::io::Write;

use jiff::civil::Date;

use super::summary::summarise;
use crate::evidence::read::{Place, Volume};
use crate::review::feed::Pick;
use crate::review::filter::Filter;
use crate::review::matcher::Matcher;
use crate::review::paging::{Entry, Found, Key, number};
use crate::review::request::{Listed, Page, Total};
use crate::review::{Result, write_line};

/// Those of a day's sessions, in no order.
pub fn ids(volume: &Volume, date: Date) -> Result<Vec<u64>> {
    let mut ids = Vec::new();
    volume.each_session(&date.to_string(), |id| ids.push(number(Some(&id))))?;
    Ok(ids)
}

pub fn each_session(volume: &Volume, visit: &mut dyn FnMut(Date, u64) -> Result<()>) -> Result<()> {
    for date in volume.dates()?.iter().filter_map(|date| date.parse::<Date>().ok()) {
        let mut ids = ids(volume, date)?;
        ids.sort_unstable();
        ids.into_iter().try_for_each(|id| visit(date, id))?;
    }
    Ok(())
}

/// Oldest first.
pub fn select(volume: &Volume, filter: &Filter) -> Result<Vec<Pick>> {
    let matcher = Matcher::new(filter)?;
    let found = search(volume, &matcher, &|id| matcher.accepts_id(id))?;
    Ok(found.oldest_first().keys.into_iter().map(|key| key.pick).collect())
}

pub fn write(volume: &Volume, filter: &Filter, page: Page, out: &mut dyn Write) -> Result<()> {
    let entries = search(volume, &Matcher::new(filter)?, &|_| true)?.listed(page.order, None);
    write_line(out, &Total { total: entries.len() })?;
    for Entry { key, seen: script_sessions, .. } in
        entries.into_iter().skip(page.offset).take(page.limit.unwrap_or(usize::MAX))
    {
        if let Some(digest) = summarise(volume, &key.pick.place(), &mut |_| ())? {
            write_line(out, &Listed { summary: digest.summary, script_sessions })?;
        }
    }
    Ok(())
}

/// Only the sessions whose id `is_read` are read, and counted for their script.
fn search(volume: &Volume, matcher: &Matcher, is_read: &dyn Fn(u64) -> bool) -> Result<Found<()>> {
    let mut found = Found::default();
    each_session(volume, &mut |date, id| {
        let mut met = matcher.unset();
        let mut read = || summarise(volume, &Place::of(date, id), &mut |part| matcher.look(part, &mut met));
        let Some(digest) = is_read(id).then(&mut read).transpose()?.flatten() else { return Ok(()) };
        let (summary, pick) = (digest.summary, Pick(date, id, digest.first.0.as_microsecond()));
        let (started, script) = (summary.started.0.as_microsecond(), number(summary.script.as_deref()));
        *found.scripts.entry(script).or_default() += 1;
        if matcher.accepts_key(id, started, script)
            && matcher.accepts_visitor(summary.src_ip, summary.protocol, &summary.username, summary.counts.bait_reads)
            && met.is_all()
        {
            found.keys.push(Key { pick, started, script, at: () });
        }
        Ok(())
    })?;
    Ok(found)
}
