//! Counts every line and session of a period, so that each figure and ranking is exact.

use std::collections::HashSet;

use super::scope::{Part, Scope};
use super::{Indexed, decode};
use crate::event::Time;
use crate::review::Result;
use crate::review::feed::{Kind, Term};
use crate::review::request::{Overview, Ranked};
use crate::review::totals::{Ranking, SHOWN, Totals, Visit};

/// With each term, the journal file or the session's row that has its name.
type Rankings = [Ranking<i64>; 5];

pub(in crate::review) fn build(scope: &Scope, since: Option<Time>) -> Result<Overview> {
    let (mut totals, mut rankings) = (Totals::new(since), Rankings::default());
    let mut journals: Vec<_> = scope.journals.iter().collect();
    journals.retain(|part| since.is_none_or(|since| part.date.to_string() >= since.date()));
    journals.sort_by_key(|part| part.date);
    // Two stores, or one that was exported from two, may have the same line. Both have it under its date.
    let mut met = HashSet::new();
    for day in journals.chunk_by(|one, next| one.date == next.date) {
        met.clear();
        day.iter().try_for_each(|part| count_lines(scope, part, &mut totals, &mut rankings, &mut met)).indexed()?;
    }
    scope.each_session("row, started, script, sealed, captures, bait_reads, terms", "sessions", &mut |_, row| {
        let number = |column| row.get::<_, i64>(column).map(|number| number as u64);
        let (script, captures, bait_reads) = (number(4)?, number(6)?, number(7)?);
        if totals.visit(Visit { started: row.get(3)?, script, is_sealed: row.get(5)?, captures, bait_reads }) {
            let at = row.get(2)?;
            for &[kind, ref id @ ..] in row.get_ref(8)?.as_blob()?.as_chunks::<9>().0 {
                let ranking = rankings.get_mut(usize::from(kind)).filter(|_| kind >= Kind::Command as u8);
                ranking.into_iter().for_each(|ranking| ranking.add(i64::from_le_bytes(*id), at));
            }
        }
        Ok(())
    })?;

    let mut ranked: [Vec<Ranked>; 5] = Default::default();
    for ((kind, ranking), ranked) in Kind::ALL.into_iter().zip(&mut rankings).zip(&mut ranked) {
        for (id, (count, at)) in ranking.take_top(SHOWN) {
            let (name, detail) = name(scope, kind, id, at)?;
            ranked.push(Ranked { name, detail, count });
        }
    }
    Ok(totals.overview(ranked))
}

fn count_lines(
    scope: &Scope,
    part: &Part,
    totals: &mut Totals,
    rankings: &mut Rankings,
    met: &mut HashSet<i64>,
) -> rusqlite::Result<()> {
    let mut query =
        scope.index.sql.prepare_cached("SELECT honeypot, time, kind, term, event FROM lines WHERE part = ?")?;
    let mut rows = query.query([part.id])?;
    while let Some(row) = rows.next()? {
        let honeypot: i64 = row.get(0)?;
        let kind = usize::from(row.get::<_, u8>(2)?);
        if let Some((kind, ranking)) = Kind::ALL.get(kind).zip(rankings.get_mut(kind))
            && scope.honeypots.contains_key(&honeypot)
            && met.insert(row.get::<_, i64>(4)? ^ honeypot)
            && totals.line(row.get(1)?, *kind)
        {
            ranking.add(row.get(3)?, part.id);
        }
    }
    Ok(())
}

fn name(scope: &Scope, kind: Kind, id: i64, at: i64) -> Result<(String, String)> {
    let mut names = match kind {
        Kind::Command | Kind::File => {
            let terms = scope
                .index
                .rows("SELECT terms FROM summaries WHERE row = ?", [at], |row| decode::<Vec<Term>>(row, 0))?;
            terms.into_iter().flatten().filter(|term| term.id == id).map(|term| (term.name, term.detail)).collect()
        }
        _ => {
            let query = "SELECT name, detail FROM terms WHERE part = ? AND id = ?";
            scope.index.rows(query, [at, id], |row| Ok((row.get(0)?, row.get(1)?)))?
        }
    };
    Ok(names.pop().unwrap_or_default())
}
