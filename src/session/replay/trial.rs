//! What one session's pod shows of its first command: what it answered, and whether it did anything else.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use super::{Replays, Run};
use crate::Locked;
use crate::sandbox::link::Witnessed;
use crate::wire::Observation;

pub(in crate::session) struct Trial {
    pub replays: Arc<Replays>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many wait for the session's pod, and whether it has it.
    requests: usize,
    has_pod: bool,
    /// How many programs and forwards the pod has had. Files that were put back count as one.
    uses: usize,
    run: Option<Run>,
    /// Something has happened in the pod, or may have.
    is_spoilt: bool,
    /// It happened while the first command was the only one.
    is_guilty: bool,
    is_collected: bool,
}

/// Counts as a wait for the session's pod, until it is dropped.
pub(in crate::session) struct Asking<'a>(&'a Trial);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.state.locked().requests -= 1;
    }
}

impl Trial {
    pub fn new(replays: Arc<Replays>) -> Self {
        Self { replays, state: Mutex::default() }
    }

    pub fn asking(&self) -> Asking<'_> {
        self.state.locked().requests += 1;
        Asking(self)
    }

    pub fn note_pod(&self) {
        self.state.locked().has_pod = true;
    }

    /// Whether nothing can have run in the session, or be about to, but for `own` commands that wait for the pod.
    pub fn is_blank(&self, own: usize) -> bool {
        let state = self.state.locked();
        !state.has_pod && state.requests <= own
    }

    pub fn note_use(&self) {
        self.state.locked().uses += 1;
    }

    /// Whether the pod has had nothing but its first program.
    pub fn is_alone(&self) -> bool {
        self.state.locked().uses == 1
    }

    /// `is_untouched` is the box's own word, on what is no observation.
    pub fn ran(&self, run: Run, is_untouched: bool) {
        let mut state = self.state.locked();
        // A box that has died says no too.
        state.is_guilty |= !is_untouched && !state.is_spoilt;
        if state.is_guilty {
            return self.replays.learn(|table| table.bar(&run));
        }
        self.replays.learn(|table| table.ran(&run));
        state.run = Some(run);
    }

    /// Whatever a later release's witness may report counts against the command too.
    pub fn witnessed(&self, witnessed: &Witnessed) {
        let mut state = self.state.locked();
        match witnessed {
            Witnessed::Observed { observation: Observation::Executed(_), .. } => {}
            Witnessed::Observed { observation: Observation::Collected, .. } => state.is_collected = true,
            Witnessed::Observed { observation: Observation::Gap { .. } | Observation::Ended(_), .. } => {
                state.is_spoilt = true;
            }
            _ if state.uses > 1 => state.is_spoilt = true,
            _ => {
                state.is_guilty = true;
                state.run.take().into_iter().for_each(|run| self.replays.learn(|table| table.bar(&run)));
            }
        }
    }

    /// The session has ended, and its witness has been followed to the end.
    pub fn conclude(&self, source: IpAddr, session: &str) {
        let mut state = self.state.locked();
        if let Some(run) = state.run.take().filter(|_| state.is_collected && !state.is_spoilt) {
            self.replays.learn(|table| table.cleared(run, source, session));
        }
    }
}
