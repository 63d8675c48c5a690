//! Compares each session's files with its seal. It never relies on the index.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Mutex;

use super::each::write_each;
use crate::Locked;
use crate::evidence::format::{FILES, SEAL, SEALED, Seal};
use crate::evidence::hash::{is_sha256, sha256_of};
use crate::evidence::read::{Place, Volume};
use crate::review::request::{Fault, Problem, Total, Verdict};
use crate::review::{Result, write_line};

/// How many captures are remembered as sound, so that a file that every bot drops is hashed once.
const REMEMBERED: usize = 20_000;

pub fn write(volume: &Volume, only: Option<Place>, out: &mut dyn Write) -> Result<()> {
    let checker = Checker { volume, sound: Mutex::default() };
    if let Some(place) = only {
        write_line(out, &Total { total: 1 })?;
        return checker.write(&place, out);
    }
    let (dates, mut total) = (volume.dates()?, 0);
    dates.iter().try_for_each(|date| volume.each_session(date, |_| total += 1))?;
    write_line(out, &Total { total })?;
    for date in dates {
        let place = |session: &String| Place { date: date.clone(), session: session.clone() };
        write_each(volume, &volume.sessions(&date)?, out, |session, out| checker.write(&place(session), out))?;
    }
    Ok(())
}

struct Checker<'a> {
    volume: &'a Volume,
    sound: Mutex<HashSet<String>>,
}

impl Checker<'_> {
    fn write(&self, place: &Place, out: &mut dyn Write) -> Result<()> {
        let seal = self.hash(&place.file(SEAL))?;
        let problems = if seal.is_some() { self.problems(place)? } else { Vec::new() };
        // Retention may have taken the session away meanwhile.
        match self.volume.holds(place) {
            true => write_line(out, &Verdict { session: place.session.clone(), seal, problems }),
            false => Ok(()),
        }
    }

    fn problems(&self, place: &Place) -> Result<Vec<Problem>> {
        let seal = self.volume.document::<Seal>(&place.file(SEAL))?.filter(|seal| {
            seal.session == place.session
                && SEALED.iter().all(|name| seal.files.contains_key(*name))
                && seal.captures.iter().all(|sha256| is_sha256(sha256))
        });
        let Some(seal) = seal else { return Ok(vec![Problem { path: place.file(SEAL), problem: Fault::Altered }]) };
        let mut problems = Vec::new();
        for (name, sha256) in seal.files.iter().filter(|(name, _)| SEALED.contains(&name.as_str())) {
            problems.extend(self.compare(place.file(name), sha256)?);
        }
        self.volume.each_name(&place.dir(), |name| {
            // The writer clears its last draft away just after it has sealed.
            if name != SEAL && !name.ends_with(".part") && !seal.files.contains_key(&name) {
                problems.push(Problem { path: place.file(&name), problem: Fault::Unexpected });
            }
        })?;
        for sha256 in seal.captures {
            if self.sound.locked().contains(&sha256) {
                continue;
            }
            match self.compare(format!("{FILES}/{sha256}"), &sha256)? {
                None if self.sound.locked().len() < REMEMBERED => drop(self.sound.locked().insert(sha256)),
                problem => problems.extend(problem),
            }
        }
        Ok(problems)
    }

    fn compare(&self, path: String, sha256: &str) -> Result<Option<Problem>> {
        Ok(match self.hash(&path)? {
            None => Some(Problem { path, problem: Fault::Missing }),
            Some(actual) => (actual != sha256).then_some(Problem { path, problem: Fault::Altered }),
        })
    }

    fn hash(&self, path: &str) -> Result<Option<String>> {
        Ok(self.volume.file(path)?.map(sha256_of).transpose()?)
    }
}
