//! Finds the sessions that meet a filter, as far as the index can tell.

use rusqlite::Row;

use super::scope::Scope;
use crate::event::Protocol;
use crate::review::Result;
use crate::review::feed::{FIELD_BYTES, Pick, clip};
use crate::review::matcher::Matcher;
use crate::review::paging::{Found, Key};

const KEY: &str = "row, first, started, script, ended, captures";
const VISITOR: &str = "source, protocol, user, bait_reads, password";
const TEXTS: &str = "partial, commands, hashes, others";

/// Where the index has a session, and what else an export picks by.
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
}

pub(in crate::review) fn search(scope: &Scope, matcher: &Matcher, password: Option<&str>) -> Result<Found<Hit>> {
    let (mut found, reads_texts) = (Found::default(), !matcher.unset().is_all());
    let (columns, tables) = match reads_texts {
        true => (format!("{KEY}, {VISITOR}, {TEXTS}"), "sessions CROSS JOIN texts USING (row)"),
        false => (format!("{KEY}, {VISITOR}"), "sessions"),
    };
    let password = password.map(|password| clip(password, FIELD_BYTES));
    let asks_of_visitor = matcher.asks_of_visitor() || password.is_some();
    scope.each_session(&columns, tables, &mut |part, row| {
        let (id, started, script) = (row.get::<_, i64>(1)? as u64, row.get(4)?, row.get::<_, i64>(5)? as u64);
        *found.scripts.entry(script).or_default() += 1;
        if !matcher.accepts_key(id, started, script) || asks_of_visitor && !is_visitor(row, matcher, password)? {
            return Ok(());
        }
        let text = |column| rusqlite::Result::<_>::Ok(row.get_ref(column)?.as_blob()?);
        let is_doubtful = reads_texts && !matcher.accepts_joined(text(14)?, text(15)?, text(16)?);
        if !is_doubtful || row.get(13)? {
            let (honeypot, ended, has_captures) = (row.get(0)?, row.get(6)?, row.get(7)?);
            let at = Hit { row: row.get(2)?, member: part.member, honeypot, ended, has_captures, is_doubtful };
            found.keys.push(Key { pick: Pick(part.date, id, row.get(3)?), started, script, at });
        }
        Ok(())
    })?;
    Ok(found)
}

fn is_visitor(row: &Row, matcher: &Matcher, password: Option<&str>) -> rusqlite::Result<bool> {
    let text = |column| rusqlite::Result::<_>::Ok(row.get_ref(column)?.as_str_or_null()?.unwrap_or_default());
    let protocol = text(9)?;
    let protocol = [Protocol::Ssh, Protocol::Mcp].into_iter().find(|it| it.as_str() == protocol);
    let (user, bait_reads) = (text(10)?, row.get::<_, i64>(11)? as u64);
    let accepts = |source| matcher.accepts_visitor(source, protocol.unwrap_or(Protocol::None), user, bait_reads);
    Ok(text(8)?.parse().is_ok_and(accepts) && (password.is_none() || row.get_ref(12)?.as_str_or_null()? == password))
}
