//! Finds the sealed sessions that the bucket lacks, and keeps some of them on their way.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use jiff::civil::Date;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, timeout_at};

use super::session;
use super::uploader::Uploader;
use crate::Locked;
use crate::event::Time;
use crate::evidence::archived::Archived;
use crate::evidence::bucket::Outcome;
use crate::evidence::format::SEAL;
use crate::evidence::read::{Place, Volume};

const AT_ONCE: usize = 16;
/// A round ends after this, and leaves its copies running. So new sessions wait neither for a backlog nor for a large one.
const ROUND: Duration = Duration::from_secs(5);
/// A round starts no more after this many failures. One session that always fails thus holds no other back.
const FAILURES: usize = 16;
/// How long a day that was found complete is not looked at again.
const COMPLETE_FOR: Duration = Duration::from_secs(3600);
/// More sessions than this are named by their days.
const NAMED: usize = 256;

pub(super) struct Waiting {
    pub sealed: SystemTime,
    date: Date,
    id: u64,
}

impl Waiting {
    fn place(&self) -> Place {
        Place::of(self.date, self.id)
    }
}

pub(super) fn names(backlog: &[Waiting]) -> BTreeSet<String> {
    let name = |Place { date, session }| if backlog.len() > NAMED { date } else { session };
    backlog.iter().fold(BTreeSet::new(), |mut names, waiting| {
        names.insert(name(waiting.place()));
        names
    })
}

#[derive(Default)]
pub(super) struct Backlog {
    /// When each earlier day was found to have no session that is open or waits.
    complete: Mutex<BTreeMap<String, Instant>>,
}

impl Backlog {
    /// The most recently sealed first.
    pub fn find(&self, volume: &Volume, archived: &Archived) -> io::Result<Vec<Waiting>> {
        let (mut backlog, mut complete) = (Vec::new(), self.complete.locked());
        complete.retain(|_, found| found.elapsed() < COMPLETE_FOR);
        let recent = Time(Time::now().0 - COMPLETE_FOR).date();
        for day in volume.dates().map_err(io::Error::other)? {
            let Some(date) = day.parse().ok().filter(|_| !complete.contains_key(&day)) else { continue };
            let (known, mut others) = (archived.sessions(&day), Vec::new());
            let note = |id: String| others.extend(u64::from_str_radix(&id, 16).ok().filter(|id| !known.contains(id)));
            volume.each_session(&day, note).map_err(io::Error::other)?;
            if others.is_empty() && day < recent {
                complete.insert(day, Instant::now());
            }
            for id in others {
                let sealed = volume.facts(&Place::of(date, id).file(SEAL)).and_then(|seal| seal.modified().ok());
                backlog.extend(sealed.map(|sealed| Waiting { sealed, date, id }));
            }
        }
        backlog.sort_unstable_by_key(|waiting| std::cmp::Reverse(waiting.sealed));
        Ok(backlog)
    }

    /// For a bucket that has nothing yet.
    pub fn forget(&self) {
        self.complete.locked().clear();
    }
}

/// The copies that are on their way.
#[derive(Default)]
pub(super) struct Copies {
    running: JoinSet<Outcome>,
    sessions: HashMap<task::Id, u64>,
}

impl Copies {
    /// Returns how many of `backlog` still wait.
    pub async fn round(&mut self, volume: &Volume, to: &Arc<Uploader>, backlog: &[Waiting]) -> Outcome<usize> {
        let (end, carried) = (Instant::now() + ROUND, self.sessions.values().copied().collect::<Vec<_>>());
        let mut due = backlog.iter().filter(|waiting| !carried.contains(&waiting.id));
        let (mut copied, mut failures) = (HashSet::new(), Vec::new());
        while Instant::now() < end {
            let room = if failures.len() < FAILURES { AT_ONCE - self.running.len() } else { 0 };
            for waiting in due.by_ref().take(room) {
                let (volume, to, place) = (volume.clone(), to.clone(), waiting.place());
                let task = self.running.spawn(async move { session::copy(&volume, &to, &place).await });
                self.sessions.insert(task.id(), waiting.id);
            }
            let Ok(Some(ended)) = timeout_at(end, self.running.join_next_with_id()).await else { break };
            let (task, outcome) = ended.unwrap_or_else(|error| (error.id(), Err(io::Error::from(error).into())));
            copied.extend(self.sessions.remove(&task).filter(|_| outcome.is_ok()));
            failures.extend(outcome.err());
        }
        failures.pop().map_or(Ok(backlog.iter().filter(|waiting| !copied.contains(&waiting.id)).count()), Err)
    }
}
