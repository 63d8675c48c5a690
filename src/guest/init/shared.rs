//! What init's threads have in common.
//!
//! Every thread but the notifier's makes calls that the notifier must let go on. So none of them may open, make,
//! remove or truncate a file while it holds a lock of this module's, of the scene's or of the children's.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use super::children::Children;
use super::scene::Scene;
use crate::Locked;
use crate::guest::link::Call;
use crate::wire::{Raw, crypt};

pub struct Shared {
    pub seed: u64,
    pub children: Children,
    pub outbox: Outbox,
    /// Set where the box passes for a machine.
    pub scene: OnceLock<Scene>,
    /// Set at the claim.
    pub visitor: OnceLock<Visitor>,
    is_touched: AtomicBool,
}

pub struct Visitor {
    pub name: String,
    pub uid: u32,
    /// In Unix time.
    pub arrived: f64,
    /// For one who came with a key, the first that they type.
    pub password: OnceLock<Raw>,
    /// The times of access, at their arrival, of the files that tell of their login.
    pub last_reads: Vec<Option<SystemTime>>,
}

impl Shared {
    pub fn new(seed: u64) -> Self {
        let (children, outbox) = (Children::default(), Outbox::default());
        Self { seed, children, outbox, scene: OnceLock::new(), visitor: OnceLock::new(), is_touched: false.into() }
    }

    /// The visitor has done what no observation shows, and what a replay of their command would not do: changed what
    /// init keeps, or read what it makes from the clock.
    pub fn touch(&self) {
        self.is_touched.fetch_or(self.visitor.get().is_some(), Ordering::Relaxed);
    }

    pub fn is_touched(&self) -> bool {
        self.is_touched.load(Ordering::Relaxed)
    }

    /// It has ended, or a visitor has made it run something else.
    pub fn forget_decoy(&self, pid: u32) {
        if self.scene.get().is_some_and(|scene| scene.forget_decoy(pid)) {
            self.touch();
        }
    }

    /// The hash of an account whose password nobody has set.
    pub fn unknown_hash(&self, user: &str) -> String {
        crypt::unknown((self.seed, user))
    }
}

/// What other threads have for the witness. It goes by way of the notifier, and so in order with the held calls.
#[derive(Default)]
pub struct Outbox(Mutex<VecDeque<Call>>);

impl Outbox {
    /// Returns once the witness has dealt with it.
    pub fn tell(&self, call: Call) {
        self.0.locked().push_back(call);
        // The call fails, but it is held first, and the notifier empties the outbox before it lets that go on.
        while rustix::fs::rmdir("").is_err() && !self.0.locked().is_empty() {
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Each stays in the outbox until `send` has returned.
    pub fn empty(&self, mut send: impl FnMut(Call) -> std::io::Result<()>) -> std::io::Result<()> {
        while let Some(call) = self.first() {
            send(call)?;
            self.0.locked().pop_front();
        }
        Ok(())
    }

    fn first(&self) -> Option<Call> {
        self.0.locked().front().cloned()
    }
}
