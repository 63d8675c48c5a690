//! The stores of a view. One that fails is named and left out until it answers again, and the rest go on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Locked;
use crate::event::for_terminal;
use crate::evidence::bucket::shelf::Shelf;
use crate::review::client::Client;
use crate::review::feed::Feed;
use crate::review::index::intake::{Intake, Watcher};
use crate::review::index::{self, Home, Index};
use crate::review::rules::Rules;
use crate::review::{Error, Result, parallel};

const AT_ONCE: usize = 24;
/// Between two probes of a store that has failed. No question waits for one, since it may hang.
const REST: Duration = Duration::from_secs(15);
const FRESH: Duration = Duration::from_secs(10);

pub(crate) trait Observer: Watcher {
    /// A store has stopped answering, or there can be no index. The message is safe on a terminal.
    fn warn(&self, message: &str);
}

pub(crate) struct Member {
    /// What the owner knows it as.
    pub label: String,
    /// What the index knows it as.
    pub address: String,
    /// As `namespace/name`. Of a copy, only its evidence tells.
    pub honeypot: Option<String>,
    /// Where it lies in a bucket.
    pub shelf: Option<Shelf>,
    pub client: Client,
}

impl Member {
    pub fn is_archive(&self) -> bool {
        self.shelf.is_some()
    }

    /// The Honeypot's name without its namespace, or a copy's without its folder.
    pub fn title(&self) -> &str {
        let name = self.honeypot.as_deref().unwrap_or(&self.label);
        std::path::Path::new(name).file_name().and_then(|name| name.to_str()).unwrap_or(name)
    }
}

#[derive(Clone)]
struct Failure {
    message: String,
    answers_again: Arc<AtomicBool>,
}

impl Failure {
    /// Probes the store until it answers, or until nobody cares.
    fn watched(message: String, client: Client) -> Self {
        let answers_again = Arc::<AtomicBool>::default();
        let flag = Arc::downgrade(&answers_again);
        std::thread::spawn(move || {
            let due = std::iter::repeat_with(|| std::thread::sleep(REST)).map_while(|()| flag.upgrade());
            if let Some(flag) = due.into_iter().find(|_| client.feed(Feed::Inventory).is_ok()) {
                flag.store(true, Ordering::Relaxed);
            }
        });
        Self { message, answers_again }
    }
}

pub(crate) struct Members {
    all: Vec<Member>,
    /// For each member, how it last failed, unless it has worked since.
    faults: Mutex<Vec<Option<Failure>>>,
    /// Those that could not even be opened.
    absent: Vec<String>,
    has_missed: AtomicBool,
    /// Questions that come together read what is new only once.
    updating: Mutex<()>,
    /// When the index was last brought up to date.
    updated: Mutex<Option<Instant>>,
    pub(super) observer: Arc<dyn Observer>,
}

impl Members {
    /// `absent` has a label and a cause for each store that could not be opened.
    pub fn new(all: Vec<Member>, absent: Vec<(String, String)>, observer: Arc<dyn Observer>) -> Self {
        let absent: Vec<_> = absent.iter().map(|(label, cause)| message(label, cause)).collect();
        absent.iter().for_each(|message| observer.warn(message));
        let (faults, has_missed) = (vec![None; all.len()].into(), (!absent.is_empty()).into());
        Self { all, faults, absent, has_missed, updating: Mutex::default(), updated: Mutex::default(), observer }
    }

    pub fn all(&self) -> &[Member] {
        &self.all
    }

    /// The one store, if no other was asked for. Its faults are then the view's own.
    pub fn only(&self) -> Option<&Member> {
        self.all.first().filter(|_| self.all.len() == 1 && self.absent.is_empty())
    }

    /// A message for each store that is left out now.
    pub fn missing(&self) -> Vec<String> {
        let faults = self.faults.locked();
        self.absent.iter().chain(faults.iter().flatten().map(|failure| &failure.message)).cloned().collect()
    }

    /// Whether any store has ever been left out.
    pub fn has_missed(&self) -> bool {
        self.has_missed.load(Ordering::Relaxed)
    }

    pub(super) fn reachable(&self) -> Vec<(usize, &Member)> {
        let faults = self.faults.locked();
        let is_due = |fault: &Option<Failure>| fault.as_ref().is_none_or(|it| it.answers_again.load(Ordering::Relaxed));
        self.all.iter().enumerate().filter(|(place, _)| faults.get(*place).is_some_and(is_due)).collect()
    }

    /// Leaves a member out for what it did. Returns an error that is not the member's, or that of the only one.
    pub fn blame(&self, place: usize, error: Error) -> Result<()> {
        let Some(member) = self.all.get(place).filter(|_| self.only().is_none() && !index::is_fault(&error)) else {
            return Err(error);
        };
        let message = message(&member.label, &error.to_string());
        self.has_missed.store(true, Ordering::Relaxed);
        let failure = Failure::watched(message.clone(), member.client.clone());
        let last = self.faults.locked().get_mut(place).map(|fault| fault.replace(failure));
        if last.flatten().is_none() {
            self.observer.warn(&message);
        }
        Ok(())
    }

    /// Asks them side by side. Returns the answer of each that gave one, with its place.
    pub fn each<T: Send>(&self, ask: impl Fn(usize, &Member) -> Result<T> + Sync) -> Result<Vec<(usize, T)>> {
        let mut answers = Vec::new();
        for (place, answer) in parallel::map(&self.reachable(), AT_ONCE, |&(place, member)| (place, ask(place, member)))
        {
            match answer {
                Ok(answer) => {
                    self.faults.locked().get_mut(place).map(Option::take);
                    answers.push((place, answer));
                }
                Err(error) => self.blame(place, error)?,
            }
        }
        match answers.is_empty() {
            true => Err(Error::Remote("none of the evidence can be read".into())),
            false => Ok(answers),
        }
    }

    /// Brings the index up to date. Returns the place and the number there of each member that it is current for.
    pub(super) fn update(&self, home: &Home, rules: &Rules) -> Result<Vec<(usize, i64)>> {
        let _alone = self.updating.locked();
        let stores = self.each(|_, Member { address, honeypot, client, .. }| {
            let index = &home.open()?;
            let (store, honeypot) = (index.store(address, rules.fingerprint())?, honeypot.as_deref());
            Intake { index, store, client, honeypot, rules, watcher: &*self.observer }.update().map(|()| store)
        });
        stores.inspect(|_| *self.updated.locked() = Some(Instant::now()))
    }

    /// Whether the index still tells well enough which store has a session.
    pub(super) fn is_fresh(&self) -> bool {
        self.updated.locked().is_some_and(|at| at.elapsed() < FRESH)
    }

    /// The same, as the index stands.
    pub(super) fn stores(&self, index: &Index, rules: &Rules) -> Result<Vec<(usize, i64)>> {
        let faults = self.faults.locked().clone();
        let sound = self.all.iter().enumerate().zip(faults).filter(|(_, fault)| fault.is_none());
        sound.map(|((place, member), _)| Ok((place, index.store(&member.address, rules.fingerprint())?))).collect()
    }
}

fn message(label: &str, cause: &str) -> String {
    for_terminal(format!("{label} is left out: {cause}").as_bytes())
}
