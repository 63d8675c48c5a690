//! Counts every line and session of a period, so that each figure and ranking is exact.

use std::collections::HashMap;

use serde::Serialize;

use super::scope::{At, Scope};
use super::terms;
use crate::event::Time;
use crate::review::Result;
use crate::review::request::{Overview, Ranked};
use crate::review::term::{Kind, id_text};
use crate::review::totals::{Ranking, SHOWN, Totals, Visit};

/// An overview, with what it takes to open just what each of its numbers counts.
#[derive(Serialize)]
pub(crate) struct Board {
    #[serde(flatten)]
    pub overview: Overview,
    /// In the order of [`Kind::RANKED`].
    rankings: [Vec<Counted>; 5],
    /// Each hash counts once.
    distinct_files: usize,
    bait_sessions: u64,
}

#[derive(Serialize)]
struct Counted {
    term: String,
    name: String,
    detail: String,
    count: u64,
    sessions: u32,
}

pub(in crate::review) fn build(scope: &Scope, since: Option<Time>, until: Option<Time>) -> Result<Board> {
    let (mut totals, mut rankings) = (Totals::new(since, until), <[Ranking<At>; 5]>::default());
    scope.each_line(since, &mut |line| {
        let ranking = rankings.get_mut(line.kind as usize).filter(|_| totals.line(line.time, line.kind));
        ranking.into_iter().for_each(|ranking| ranking.add(line.term, At::Journal(line.part)));
        Ok(())
    })?;
    let (mut sessions, mut bait_sessions) = (HashMap::<i64, u32>::new(), 0);
    scope.each_session("row, started, script, sealed, captures, bait_reads, terms", "sessions", &mut |_, row| {
        let number = |column| row.get::<_, i64>(column).map(|number| number as u64);
        let (script, captures, bait_reads) = (number(4)?, number(6)?, number(7)?);
        if totals.visit(Visit { started: row.get(3)?, script, is_sealed: row.get(5)?, captures, bait_reads }) {
            bait_sessions += u64::from(bait_reads > 0);
            for (kind, id) in terms(row.get_ref(8)?.as_blob()?) {
                match rankings.get_mut(kind as usize) {
                    Some(_) if kind.is_journalled() => *sessions.entry(id).or_default() += 1,
                    Some(ranking) => ranking.add(id, At::Session(row.get(2)?)),
                    None => {}
                }
            }
        }
        Ok(())
    })?;

    let distinct_files = rankings.get(Kind::File as usize).map_or(0, |files| files.0.len());
    let mut counted: [Vec<Counted>; 5] = Default::default();
    for ((kind, ranking), counted) in Kind::RANKED.into_iter().zip(&mut rankings).zip(&mut counted) {
        for (id, (count, at)) in ranking.take_top(SHOWN) {
            let (name, detail) = scope.term(kind, id, at)?.map(|term| (term.name, term.detail)).unwrap_or_default();
            let sessions = if kind.is_journalled() { sessions.get(&id).copied().unwrap_or(0) } else { count as u32 };
            counted.push(Counted { term: id_text(id), name, detail, count, sessions });
        }
        counted.sort_by(|a, b| (b.count, &a.name, &a.detail).cmp(&(a.count, &b.name, &b.detail)));
    }
    let ranked = |it: &Counted| Ranked { name: it.name.clone(), detail: it.detail.clone(), count: it.count };
    let overview = totals.overview(counted.each_ref().map(|rows| rows.iter().map(ranked).collect()));
    Ok(Board { overview, rankings: counted, distinct_files, bait_sessions })
}
