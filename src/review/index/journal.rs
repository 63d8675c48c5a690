//! Brings the new lines of one journal file into the index.

use std::net::IpAddr;

use rusqlite::params;

use super::intake::Intake;
use crate::event::Protocol;
use crate::review::Result;
use crate::review::feed::Feed;
use crate::review::paging::number;
use crate::review::short::{clip, fingerprint};
use crate::review::term::Term;
use crate::review::totals::Line;

/// Lines that are kept in memory before they are written.
const HELD: usize = 4096;
const NAME_BYTES: usize = 63;

struct Held {
    start: u64,
    time: i64,
    term: Term,
    honeypot: String,
    event: i64,
    is_accepted: bool,
    proxy: Option<IpAddr>,
    source: IpAddr,
    protocol: Protocol,
    session: u64,
}

/// It goes on after the last line that it read, unless that line is no longer there.
pub(super) fn update(intake: &Intake, part: i64, path: &str) -> Result<()> {
    let last = "SELECT last_start, last_line FROM parts WHERE id = ? AND last_line IS NOT NULL";
    let last = intake.index.rows(last, [part], |row| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, i64>(1)?)))?.pop();
    let open = |from| intake.client.feed_lines(Feed::Journal { path: path.into(), from });
    let mut from = last.map_or(0, |(start, _)| start);
    let mut lines = open(from)?;
    if let Some((_, known)) = last
        && lines.line()?.is_none_or(|line| fingerprint(&[line]) != known)
    {
        intake.index.write(|sql| {
            sql.execute("DELETE FROM lines WHERE part = ?", [part])?;
            sql.execute("DELETE FROM terms WHERE part = ?", [part])?;
            sql.execute("UPDATE parts SET last_line = NULL WHERE id = ?", [part])
        })?;
        (from, lines) = (0, open(0)?);
    }

    let (mut held, mut latest) = (Vec::new(), Vec::new());
    loop {
        let is_end = lines.line()?.map(|line| line.clone_into(&mut latest)).is_none();
        let start = from + lines.offset() - latest.len() as u64;
        if !is_end {
            held.extend(hold(start, &latest));
        }
        if !latest.is_empty() && (is_end || held.len() >= HELD) {
            write(intake, part, &std::mem::take(&mut held), (start, fingerprint(&[&latest])))?;
        }
        if is_end {
            return Ok(());
        }
    }
}

fn hold(start: u64, line: &[u8]) -> Option<Held> {
    let line: Line = serde_json::from_slice(line).ok()?;
    let (term, time) = (line.term()?, line.time.0.as_microsecond());
    let honeypot = format!("{}/{}", clip(&line.namespace, NAME_BYTES), clip(&line.honeypot, NAME_BYTES));
    let event = fingerprint(&[line.connection.as_bytes(), &line.seq.to_le_bytes(), &time.to_le_bytes()]);
    let (is_accepted, proxy) = (line.event_type == "login.accepted", line.proxy.and_then(|proxy| proxy.parse().ok()));
    let (source, protocol, session) = (line.src_ip, line.protocol, number(line.session.as_deref()));
    Some(Held { start, time, term, honeypot, event, is_accepted, proxy, source, protocol, session })
}

/// Another reader may be adding the same lines.
fn write(intake: &Intake, part: i64, held: &[Held], (last_start, last_line): (u64, i64)) -> Result<()> {
    intake.index.write(|sql| {
        let mut lines = sql.prepare_cached("INSERT OR IGNORE INTO lines VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        let mut terms = sql.prepare_cached("INSERT OR IGNORE INTO terms VALUES (?, ?, ?, ?, ?)")?;
        let mut proxies = sql.prepare_cached("INSERT OR IGNORE INTO proxies VALUES (?, ?)")?;
        for run in held.chunk_by(|one, next| one.honeypot == next.honeypot) {
            let honeypot = intake.honeypot(sql, run.first().map_or("", |line| &line.honeypot))?;
            for Held { start, time, term, event, is_accepted, proxy, source, protocol, session, .. } in run {
                let source = match source {
                    IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
                    IpAddr::V6(address) => address.octets(),
                };
                let (start, kind, flag) = (*start as i64, term.kind as u8, *is_accepted || proxy.is_some());
                let (protocol, session) = (protocol.as_str(), *session as i64);
                lines.execute(params![
                    part, start, time, kind, term.id, honeypot, event, flag, source, protocol, session
                ])?;
                terms.execute((part, term.id, &term.name, &term.detail, term.is_key))?;
                proxy.map(|proxy| proxies.execute((part, proxy.to_string()))).transpose()?;
            }
        }
        let note = "UPDATE parts SET last_start = ?, last_line = ? WHERE id = ?";
        sql.execute(note, (last_start as i64, last_line, part)).map(drop)
    })
}
