//! Exports of a view: the index picks the sessions, each store writes its own, and their answers become one.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use super::{Narrowing, View};
use crate::evidence::exempt::Exempt;
use crate::evidence::format::{EXEMPT, JOURNAL, LABELS, MARKS};
use crate::evidence::marks;
use crate::evidence::read::{Lines, is_evidence};
use crate::review::feed::Feed;
use crate::review::filter::Filter;
use crate::review::index::search::Hit;
use crate::review::matcher::Matcher;
use crate::review::pipe::Pipe;
use crate::review::request::Request;
use crate::review::store::{Head, Seen, append_bytes, append_entry};
use crate::review::{Error, Result};

/// In microseconds: how long after its end a session may still have had an event.
const AFTERMATH: i64 = 3_600_000_000;

/// Whether a line of the member at that place belongs in the answer.
type Wanted<'a> = &'a dyn Fn(usize, &Head) -> bool;

impl View {
    pub(super) fn export(&self, narrowing: &Narrowing, request: &Request, out: &mut dyn Write) -> Result<()> {
        let mut request = request.clone();
        let is_events = matches!(request, Request::Events { .. });
        let wants_captures = matches!(&request, Request::Events { types, .. } if types == &["file.captured"]);
        let (Request::Metadata { filter } | Request::Events { filter, .. } | Request::Archive { filter }) =
            &mut request
        else {
            return Err(Error::Invalid("that is no export".into()));
        };
        let mut sessions = filter.clone();
        if narrowing.picks_sessions() {
            // Any id says that more than a period is asked for; the picks say what.
            *filter = Filter::session("0");
        }
        // A session that began before a period may have events in it.
        let since = sessions.since.take_if(|_| is_events && !filter.picks_sessions());
        let since = since.map_or(i64::MIN, |since| since.0.as_microsecond() - AFTERMATH);
        let is_due = |hit: &Hit| hit.ended.is_none_or(|ended| ended >= since) && (hit.has_captures || !wants_captures);
        let matcher = Matcher::new(&sessions)?;
        let (keys, places) = self.current(narrowing, |scope| {
            let places: HashSet<usize> = scope.honeypots.values().flat_map(|(_, members)| members.clone()).collect();
            Ok((self.search(scope, narrowing, &matcher, &self.marks_for(narrowing)?)?.oldest_first().keys, places))
        })?;

        let answers = self.members.each(|place, member| {
            let picks = keys.iter().filter(|key| key.at.member == place && is_due(&key.at)).map(|key| key.pick);
            let feed = Feed::Picked { request: request.clone(), picks: picks.collect() };
            (narrowing.honeypot.is_none() || places.contains(&place)).then(|| member.client.feed(feed)).transpose()
        })?;
        let mut answers: Vec<_> = answers.into_iter().filter_map(|(place, pipe)| Some((place, pipe?))).collect();
        // A store that was exported from several has all their lines in its journal.
        let is_wanted = |place: usize, head: &Head| {
            self.members.all().get(place).is_some_and(|member| member.honeypot.is_some())
                || narrowing
                    .honeypot
                    .as_ref()
                    .is_none_or(|name| *name == format!("{}/{}", head.namespace, head.honeypot))
        };
        match (request, answers.as_mut_slice()) {
            (_, [(_, pipe)]) if narrowing.honeypot.is_none() => Ok(io::copy(pipe, out).map(drop)?),
            (Request::Archive { .. }, _) => join_archives(answers, &is_wanted, out),
            (Request::Events { .. }, _) => self.merge_events(answers, &is_wanted, out),
            _ => answers.into_iter().try_for_each(|(place, pipe)| self.copy_lines(place, Lines::new(pipe), out)),
        }
    }

    fn copy_lines(&self, place: usize, mut lines: Lines<Pipe>, out: &mut dyn Write) -> Result<()> {
        while let Some(line) = self.next_line(place, &mut lines)? {
            out.write_all(line)?;
        }
        Ok(())
    }

    /// A store that breaks off is named, and has no more lines.
    fn next_line<'a>(&self, place: usize, lines: &'a mut Lines<Pipe>) -> Result<Option<&'a [u8]>> {
        lines.line().or_else(|error| self.members.blame(place, error.into()).map(|()| None))
    }

    /// In order of time, and each event once though two stores have it.
    fn merge_events(&self, answers: Vec<(usize, Pipe)>, is_wanted: Wanted, out: &mut dyn Write) -> Result<()> {
        let (mut next, mut seen) = (BTreeMap::new(), Seen::default());
        let advance = |next: &mut BTreeMap<_, _>, place, mut lines: Lines<Pipe>| {
            while let Some(line) = self.next_line(place, &mut lines)? {
                if let Some(head) = serde_json::from_slice::<Head>(line).ok().filter(|head| is_wanted(place, head)) {
                    let line = line.to_vec();
                    next.insert((head.time, place), (head, line, lines));
                    break;
                }
            }
            Result::<_>::Ok(())
        };
        answers.into_iter().try_for_each(|(place, pipe)| advance(&mut next, place, Lines::new(pipe)))?;
        while let Some(((_, place), (head, line, lines))) = next.pop_first() {
            let connection = format!("{}/{}/{}", head.namespace, head.honeypot, head.connection);
            if seen.is_first(&(head.time, connection, head.seq, &head.event_type)) {
                out.write_all(&line)?;
            }
            advance(&mut next, place, lines)?;
        }
        Ok(())
    }
}

/// One store with the evidence of all. Of several it has no labels, since those are one Honeypot's.
fn join_archives(answers: Vec<(usize, Pipe)>, is_wanted: Wanted, out: &mut dyn Write) -> Result<()> {
    let (mut written, is_alone) = (HashSet::new(), answers.len() == 1);
    let (mut marked, mut exempt) = (marks::All::new(), Exempt::default());
    for (place, pipe) in answers {
        let mut archive = tar::Archive::new(pipe);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if !is_evidence(&path) || path == LABELS && !is_alone {
                continue;
            }
            let time = entry.header().mtime()?;
            if path == MARKS {
                marks::join(&mut marked, marks::read(BufReader::new(entry))?.into_values());
            } else if path == EXEMPT {
                exempt.add(serde_json::from_reader(BufReader::new(entry))?);
            } else if path.starts_with(JOURNAL) {
                let (mut lines, mut kept) = (Lines::new(BufReader::new(entry)), BufWriter::new(tempfile::tempfile()?));
                while let Some(line) = lines.line()? {
                    if serde_json::from_slice(line).ok().is_none_or(|head| is_wanted(place, &head)) {
                        kept.write_all(line)?;
                    }
                }
                let (path, size) =
                    (format!("{}.{place}.jsonl", path.trim_end_matches(".jsonl")), kept.stream_position()?);
                kept.rewind()?;
                append_entry(&path, (size, time), out, |out| Ok(io::copy(kept.get_mut(), out)?))?;
            // Only captures and FORMAT come again: no session is picked twice.
            } else if path.matches('/').count() > 1 || written.insert(path.clone()) {
                append_entry(&path, (entry.size(), time), out, |out| Ok(io::copy(&mut entry.by_ref(), out)?))?;
            }
        }
    }
    append_bytes(MARKS, &marks::to_lines(marked.values())?, out)?;
    if exempt != Exempt::default() {
        append_bytes(EXEMPT, &serde_json::to_vec(&exempt)?, out)?;
    }
    Ok(out.write_all(&[0; 1024])?)
}
