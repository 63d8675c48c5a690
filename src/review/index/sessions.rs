//! Brings one day's sessions into the index.

use std::collections::{BTreeSet, HashMap};

use jiff::civil::Date;
use rusqlite::{Connection, params};

use super::intake::Intake;
use crate::event::Reason;
use crate::evidence::read::is_session_id;
use crate::review::feed::{Digest, Digested, Feed, Stamped};
use crate::review::matcher::SEPARATOR;
use crate::review::paging::number;
use crate::review::term::{Kind, Term};
use crate::review::{Error, Result};

/// Sessions that are asked for at once.
const BATCH: usize = 256;
/// What is kept in memory before it is written, in bytes.
const HELD: u64 = 2 << 20;
/// No listener makes more in a day, or in a session.
const SESSIONS: usize = 5_000_000;
const TERMS: usize = 500_000;

type Stamps = HashMap<u64, Option<i64>>;

/// Returns whether every session that is listed could be read. One that has only just begun cannot.
pub(super) fn update(intake: &Intake, part: i64, date: Date, only_unsettled: bool) -> Result<bool> {
    let known = |condition: &str| {
        let query = format!("SELECT id, stamp FROM sessions WHERE part = ? AND {condition}");
        intake.index.rows(&query, [part], |row| Ok((row.get::<_, i64>(0)? as u64, row.get(1)?))).map(Stamps::from_iter)
    };
    let mut due = known("settled = 0")?;
    if !only_unsettled {
        let mut gone = known("settled = 1")?;
        for (count, session) in intake.client.fed::<Stamped>(Feed::Day { date })?.enumerate() {
            let Stamped { name, stamp } = session?;
            if count >= SESSIONS {
                return Err(Error::Remote(format!("it has over {SESSIONS} sessions on {date}")));
            }
            let id = number(Some(&name));
            if is_session_id(&name) && gone.remove(&id) != Some(stamp) {
                due.insert(id, stamp);
            }
        }
        remove(intake, part, &gone)?;
    }
    let mut ids: Vec<_> = due.keys().copied().collect();
    // In the order of the table's key, so that a day is later read straight through.
    ids.sort_unstable_by_key(|id| *id as i64);
    for batch in ids.chunks(BATCH) {
        read(intake, part, Feed::Digests { date, ids: batch.into(), rules: intake.rules.clone() }, &mut due)?;
        intake.watcher.read(batch.len());
    }
    remove(intake, part, &due)?;
    Ok(due.is_empty())
}

fn remove(intake: &Intake, part: i64, sessions: &Stamps) -> Result<()> {
    match sessions.is_empty() {
        true => Ok(()),
        false => intake.index.write(|sql| sessions.keys().try_for_each(|id| delete(sql, part, *id))),
    }
}

fn delete(sql: &Connection, part: i64, id: u64) -> rusqlite::Result<()> {
    sql.prepare_cached("DELETE FROM sessions WHERE part = ? AND id = ?")?.execute((part, id as i64)).map(drop)
}

/// Takes each session that comes out of `due`. One that was not asked for is passed over.
fn read(intake: &Intake, part: i64, feed: Feed, due: &mut Stamps) -> Result<()> {
    let (mut lines, mut terms, mut held, mut written) = (intake.client.feed_lines(feed)?, Vec::new(), Vec::new(), 0);
    loop {
        let line = lines.parsed::<Digested>()?;
        let is_end = line.is_none();
        match line {
            Some(Digested::Term(term)) if terms.len() < TERMS => terms.push(term.clipped()),
            Some(Digested::Session(digest)) if is_session_id(&digest.summary.session) => {
                let (stamp, terms) = (due.remove(&number(Some(&digest.summary.session))), std::mem::take(&mut terms));
                held.extend(stamp.map(|stamp| (stamp, digest, terms)));
            }
            Some(Digested::Term(_)) => {}
            _ => terms.clear(),
        }
        if !held.is_empty() && (is_end || lines.offset() - written > HELD) {
            let add = |sql: &Connection, (stamp, digest, terms): (_, Box<Digest>, Vec<Term>)| {
                insert(sql, (part, stamp, intake.honeypot(sql, &digest.honeypot)?), &digest, &terms)
            };
            intake.index.write(|sql| held.drain(..).try_for_each(|session| add(sql, session)))?;
            written = lines.offset();
        }
        if is_end {
            return Ok(());
        }
    }
}

fn insert(
    sql: &Connection,
    (part, stamp, honeypot): (i64, Option<i64>, i64),
    Digest { summary, first, texts, conduct, .. }: &Digest,
    terms: &[Term],
) -> rusqlite::Result<()> {
    let id = number(Some(&summary.session));
    delete(sql, part, id)?;
    let count = |count: u64| i64::try_from(count).unwrap_or(i64::MAX);
    let script = number(summary.script.as_deref()) as i64;
    let own = [(Kind::Source, Term::source(summary.src_ip).id)]
        .into_iter()
        .chain((script != 0).then_some((Kind::Script, script)));
    // A file has a term for each of its paths.
    let ids: BTreeSet<_> =
        own.chain(terms.iter().map(|term| (term.kind, term.id))).map(|(kind, id)| (kind as u8, id)).collect();
    let ids = ids.into_iter().flat_map(|(kind, id)| [kind].into_iter().chain(id.to_le_bytes()));
    let tags = conduct.tags.iter().flat_map(|tag| [&tag.tag].into_iter().chain(&tag.technique));
    let add = "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let row = sql.prepare_cached(add)?.insert(params![
        part,
        id as i64,
        stamp,
        summary.sealed && summary.end_reason != Some(Reason::Damaged),
        summary.sealed,
        honeypot,
        first.0.as_microsecond(),
        summary.started.0.as_microsecond(),
        summary.ended.map(|ended| ended.0.as_microsecond()),
        script,
        count(summary.counts.files),
        count(summary.counts.bait_reads),
        summary.src_ip.to_string(),
        summary.protocol.as_str(),
        summary.username,
        summary.password,
        ids.collect::<Vec<_>>(),
        conduct.points(),
        tags.map(String::as_str).collect::<Vec<_>>().join(" "),
    ])?;
    let [commands, hashes, others] = [&texts.commands, &texts.hashes, &texts.others].map(joined);
    sql.prepare_cached("INSERT INTO texts VALUES (?, ?, ?, ?, ?)")?.execute((
        row,
        texts.is_partial,
        commands,
        hashes,
        others,
    ))?;
    let encoded =
        postcard::to_stdvec(&(summary, conduct)).and_then(|summary| Ok((row, summary, postcard::to_stdvec(terms)?)));
    let encoded = encoded.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    sql.prepare_cached("INSERT INTO summaries VALUES (?, ?, ?)")?.execute(encoded).map(drop)
}

fn joined(texts: &BTreeSet<String>) -> Vec<u8> {
    texts.iter().flat_map(|text| [SEPARATOR].into_iter().chain(text.bytes())).collect()
}
