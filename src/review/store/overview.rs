//! An overview from the files themselves, for a reader that has no index.

use std::collections::HashMap;

use super::list::each_session;
use super::summary::summarise;
use crate::event::Time;
use crate::evidence::read::{Place, Volume};
use crate::review::Result;
use crate::review::matcher::Part;
use crate::review::paging::number;
use crate::review::request::{Overview, Ranked};
use crate::review::term::{Kind, Term};
use crate::review::totals::{Line, Ranking, SHOWN, Totals, Visit};

/// A listener's memory is bounded, so a ranking that passes this many names forgets its rarer half.
const NAMES: usize = 4000;

#[derive(Default)]
struct Rankings([Ranking<Term>; 5]);

impl Rankings {
    fn add(&mut self, term: Term) {
        let Some(ranking) = self.0.get_mut(term.kind as usize) else { return };
        ranking.add(term.id, term);
        if ranking.0.len() > NAMES {
            ranking.0 = ranking.take_top(NAMES / 2).into_iter().collect();
        }
    }
}

pub fn build(volume: &Volume, since: Option<Time>) -> Result<Overview> {
    let (mut totals, mut rankings) = (Totals::new(since, None), Rankings::default());
    for (date, path) in volume.journals()? {
        let is_due = since.is_none_or(|since| date >= since.date());
        let Some(mut lines) = is_due.then(|| volume.lines(&path, 0)).transpose()?.flatten() else { continue };
        while let Some(line) = lines.parsed::<Line>()? {
            let term = line.term().filter(|term| totals.line(line.time.0.as_microsecond(), term.kind));
            term.into_iter().for_each(|term| rankings.add(term));
        }
    }
    each_session(volume, &mut |date, id| {
        let mut terms = HashMap::new();
        let digest = summarise(volume, &Place::of(date, id), &mut |part| {
            if let Part::Term(term @ Term { kind: Kind::Command | Kind::File, .. }) = part
                && terms.len() < NAMES
            {
                terms.entry(term.id).or_insert_with(|| term.clone());
            }
        });
        let Some(summary) = digest?.map(|digest| digest.summary) else { return Ok(()) };
        let visit = Visit {
            started: summary.started.0.as_microsecond(),
            script: number(summary.script.as_deref()),
            is_sealed: summary.sealed,
            captures: summary.counts.files,
            bait_reads: summary.counts.bait_reads,
        };
        if totals.visit(visit) {
            terms.into_values().for_each(|term| rankings.add(term));
        }
        Ok(())
    })?;
    let ranked = |(_, (count, Term { name, detail, .. }))| Ranked { name, detail, count };
    Ok(totals.overview(rankings.0.map(|mut ranking| ranking.take_top(SHOWN).into_iter().map(ranked).collect())))
}
