//! Observations that the listener has not yet stored. When they are many, the recorder waits, and so the visitor.

use std::collections::{HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex};
use std::time::SystemTime;

use super::wake::Bell;
use crate::Locked;
use crate::wire::{Content, Gap, Observation, Raw, layout};

const MEMORY_LIMIT: u64 = 8 * 1024 * 1024;
/// Observations wait for the next output or tick until they weigh this much: each write to the stream wakes the
/// runtime, the kubelet and the API server.
const BATCH: u64 = 64 * 1024;
/// The most hashes remembered of the listener's own captures.
const MAX_HELD: usize = 100_000;

pub type Sha256 = [u8; 32];

/// The content that goes with an observation.
pub enum Body {
    Memory(Raw),
    Spooled { file: File, length: u64, sha256: Sha256 },
}

impl Body {
    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Spooled { length, .. } => *length,
        }
    }

    pub fn piece(&self, offset: u64, length: usize) -> io::Result<Raw> {
        match self {
            Self::Memory(bytes) => Ok(bytes.slice(offset as usize..offset as usize + length)),
            Self::Spooled { file, .. } => {
                let mut piece = vec![0; length];
                file.read_exact_at(&mut piece, offset).map(|()| piece.into())
            }
        }
    }
}

pub struct Item {
    pub seq: u64,
    pub micros: i64,
    pub observation: Observation,
    pub body: Option<Body>,
}

impl Item {
    /// About what it takes of memory and of disk.
    fn weight(&self) -> (u64, u64) {
        let words = match &self.observation {
            Observation::Executed(process) | Observation::Running(process) => process.argv.len(),
            _ => 0,
        };
        let encoded = postcard::to_stdvec(&self.observation).map_or(0, |bytes| bytes.len());
        let own = (size_of::<Self>() + encoded + 64 * words) as u64;
        match &self.body {
            Some(Body::Spooled { length, .. }) => (own, *length),
            body => (own + body.as_ref().map_or(0, Body::len), 0),
        }
    }
}

pub struct Backlog {
    state: Mutex<State>,
    room: Condvar,
    /// Rung when there is something that should not wait.
    pub bell: Bell,
}

#[derive(Default)]
struct State {
    items: VecDeque<Arc<Item>>,
    last_seq: u64,
    memory: u64,
    disk: u64,
    unannounced: u64,
    is_closed: bool,
    held: HashSet<Sha256>,
    gaps: HashSet<&'static str>,
}

impl Backlog {
    pub fn new() -> io::Result<Self> {
        Ok(Self { state: Mutex::default(), room: Condvar::new(), bell: Bell::new()? })
    }

    /// Adds without waiting: for the few observations that are not the recorder's.
    pub fn push(&self, observation: Observation, body: Option<Body>) {
        let mut state = self.state.locked();
        if state.is_closed {
            return;
        }
        state.is_closed = observation == Observation::Collected;
        state.last_seq += 1;
        let micros = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let item = Item { seq: state.last_seq, micros, observation, body };
        let (memory, disk) = item.weight();
        (state.memory, state.disk) = (state.memory + memory, state.disk + disk);
        state.items.push_back(Arc::new(item));
        state.unannounced += memory + disk;
        if state.unannounced >= BATCH || state.is_closed {
            state.unannounced = 0;
            self.bell.ring();
        }
    }

    /// Adds, and then waits until there is room for more.
    pub fn record(&self, observation: Observation, body: Option<Body>) {
        self.push(observation, body);
        let is_full = |state: &mut State| state.memory > MEMORY_LIMIT || state.disk > layout::SPOOL_LIMIT;
        drop(self.room.wait_while(self.state.locked(), is_full));
    }

    /// Reports a gap, the first time that it opens.
    pub fn gap(&self, cause: Gap, detail: &'static str) {
        if self.state.locked().gaps.insert(detail) {
            self.push(Observation::Gap { cause, detail: detail.into() }, None);
        }
    }

    pub fn acknowledge(&self, seq: u64) {
        let mut state = self.state.locked();
        while let Some(item) = state.items.pop_front_if(|item| item.seq <= seq) {
            let (memory, disk) = item.weight();
            (state.memory, state.disk) = (state.memory - memory, state.disk - disk);
        }
        self.room.notify_one();
    }

    /// The oldest item after `seq`, without its content if the listener has come by that meanwhile.
    pub fn after(&self, seq: u64) -> Option<Arc<Item>> {
        let state = self.state.locked();
        let item = state.items.get(state.items.partition_point(|item| item.seq <= seq))?;
        Some(match (&item.observation, &item.body) {
            (Observation::Written { entry, .. }, Some(Body::Spooled { sha256, .. })) if state.held.contains(sha256) => {
                let observation = Observation::Written { entry: entry.clone(), content: Content::Known(*sha256) };
                Arc::new(Item { seq: item.seq, micros: item.micros, observation, body: None })
            }
            _ => item.clone(),
        })
    }

    pub fn listener_holds(&self, sha256: Sha256) {
        let mut state = self.state.locked();
        if state.held.len() < MAX_HELD {
            state.held.insert(sha256);
        }
    }

    pub fn is_held(&self, sha256: &Sha256) -> bool {
        self.state.locked().held.contains(sha256)
    }

    pub fn is_closed(&self) -> bool {
        self.state.locked().is_closed
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn observations_stay_until_acknowledged_and_none_follows_the_last() {
        let backlog = Backlog::new().unwrap();
        backlog.push(Observation::Deleted { path: "/a".into() }, None);
        backlog.push(Observation::Collected, None);
        backlog.push(Observation::Deleted { path: "/b".into() }, None);
        let next = |seq| backlog.after(seq).map(|item| item.seq);
        assert_eq!([next(0), next(1), next(2), next(0)], [Some(1), Some(2), None, Some(1)]);
        backlog.acknowledge(1);
        assert_eq!(next(0), Some(2));
    }

    #[test]
    fn a_slow_listener_holds_the_recorder_and_loses_nothing() {
        let (backlog, body) = (Backlog::new().unwrap(), Raw::from(vec![0; 1 << 20]));
        thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..100 {
                    backlog.record(Observation::Deleted { path: "/a".into() }, Some(Body::Memory(body.clone())));
                }
            });
            for seq in 1..=100 {
                while backlog.after((seq + 6).min(99)).is_none() {
                    thread::yield_now();
                }
                assert_eq!(backlog.after(0).unwrap().seq, seq);
                assert!(backlog.after(seq + 7).is_none());
                backlog.acknowledge(seq);
            }
        });
    }
}
