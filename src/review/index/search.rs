//! Finds the sessions that meet a question, as far as the index can tell.

use std::collections::{HashMap, HashSet};

use rusqlite::Row;

use super::scope::Scope;
use super::{protocol, terms};
use crate::evidence::marks::{self, Mark};
use crate::review::Result;
use crate::review::feed::Pick;
use crate::review::interest::Novelty;
use crate::review::matcher::Matcher;
use crate::review::paging::{Found, Key};
use crate::review::question::Narrowing;
use crate::review::rules::is_called;
use crate::review::short::{FIELD_BYTES, clip};
use crate::review::term::Kind;

const KEY: &str = "row, first, started, script, ended, captures";
const VISITOR: &str = "source, protocol, user, bait_reads, password";
const CONDUCT: &str = "terms, points, tags, sealed";
const TEXTS: &str = "partial, commands, hashes, others";

/// Where the index has a session, and what else it is picked and ranked by.
#[derive(Clone, Copy)]
pub(in crate::review) struct Hit {
    pub row: i64,
    pub member: usize,
    pub honeypot: i64,
    /// In microseconds.
    pub ended: Option<i64>,
    pub has_captures: bool,
    /// The index lacks some of its text, so its store must say whether it matches.
    pub is_doubtful: bool,
    /// Those of its conduct.
    pub points: u32,
    pub novelty: Novelty,
}

pub(in crate::review) fn search(
    scope: &Scope,
    matcher: &Matcher,
    narrowing: &Narrowing,
    marks: &marks::All,
) -> Result<Found<Hit>> {
    let (mut found, reads_texts) = (Found::default(), !matcher.unset().is_all());
    let (columns, tables) = match reads_texts {
        true => (format!("{KEY}, {VISITOR}, {CONDUCT}, {TEXTS}"), "sessions CROSS JOIN texts USING (row)"),
        false => (format!("{KEY}, {VISITOR}, {CONDUCT}"), "sessions"),
    };
    let (password, term) = (narrowing.password.as_deref().map(|it| clip(it, FIELD_BYTES)), narrowing.term_id()?);
    let asks_of_visitor = matcher.asks_of_visitor() || password.is_some();
    let since = matcher.filter.since.filter(|_| narrowing.new).map_or(i64::MIN, |since| since.0.as_microsecond());
    // The scripts that ran before the period, and the earliest session that brought each program.
    let (mut old_scripts, mut bringers) = (HashSet::from([0]), HashMap::new());
    scope.each_session(&columns, tables, &mut |part, row| {
        let (id, started, script) = (row.get::<_, i64>(1)? as u64, row.get(4)?, row.get::<_, i64>(5)? as u64);
        let blob = |column| rusqlite::Result::<_>::Ok(row.get_ref(column)?.as_blob()?);
        *found.scripts.entry(script).or_default() += 1;
        old_scripts.extend((started < since).then_some(script));
        for program in terms(blob(13)?).filter(|(kind, _)| matches!(kind, Kind::Executable | Kind::ScriptFile)) {
            let earliest = bringers.entry(program).or_insert((started, id));
            *earliest = (started, id).min(*earliest);
        }
        if !matcher.accepts_key(id, started, script)
            || asks_of_visitor && !is_visitor(row, matcher, password)?
            || term.is_some() && terms(blob(13)?).all(|(_, id)| Some(id) != term)
            || narrowing.asks_of_conduct() && !has_conduct(row, narrowing, marks.get(&format!("{id:016x}")))?
        {
            return Ok(());
        }
        let is_doubtful =
            reads_texts && !matcher.accepts_joined([blob(18)?, blob(19)?, blob(20)?], row.get_ref(8)?.as_str()?);
        if !is_doubtful || row.get(17)? {
            let (honeypot, ended, has_captures, points) = (row.get(0)?, row.get(6)?, row.get(7)?, row.get(14)?);
            let (member, novelty) = (part.member, Novelty::default());
            let at = Hit { row: row.get(2)?, member, honeypot, ended, has_captures, is_doubtful, points, novelty };
            found.keys.push(Key { pick: Pick(part.date, id, row.get(3)?), started, script, at });
        }
        Ok(())
    })?;
    found.keys.retain(|key| !narrowing.new || !old_scripts.contains(&key.script));
    let brought: HashSet<_> = bringers.into_iter().map(|((kind, _), (_, id))| (kind, id)).collect();
    for Key { pick: Pick(_, id, _), at, .. } in found.keys.iter_mut().filter(|key| key.at.has_captures) {
        let [executable, script_file] = [Kind::Executable, Kind::ScriptFile].map(|kind| brought.contains(&(kind, *id)));
        at.novelty = Novelty { executable, script_file };
    }
    Ok(found)
}

fn is_visitor(row: &Row, matcher: &Matcher, password: Option<&str>) -> rusqlite::Result<bool> {
    let text = |column| rusqlite::Result::<_>::Ok(row.get_ref(column)?.as_str_or_null()?.unwrap_or_default());
    let (protocol, user, bait_reads) = (protocol(row, 9)?, text(10)?, row.get::<_, i64>(11)? as u64);
    let accepts = |source| matcher.accepts_visitor(source, protocol, user, bait_reads);
    Ok(text(8)?.parse().is_ok_and(accepts) && (password.is_none() || row.get_ref(12)?.as_str_or_null()? == password))
}

fn has_conduct(row: &Row, narrowing: &Narrowing, mark: Option<&Mark>) -> rusqlite::Result<bool> {
    let (tags, is_sealed) = (row.get_ref(15)?.as_str()?, row.get::<_, bool>(16)?);
    Ok(narrowing.tags().all(|wanted| tags.split(' ').any(|tag| is_called(tag, wanted)))
        && !(narrowing.open && is_sealed)
        && !(narrowing.unreviewed && mark.is_some_and(|mark| mark.marked.reviewed))
        && (!narrowing.kept || mark.is_some_and(|mark| mark.marked.kept)))
}
