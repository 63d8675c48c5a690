//! Where the reader's index lies, and what the owner is told while it is filled.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use etcetera::BaseStrategy;

use super::print::{self, Progress};
use crate::Locked;
use crate::review::view::{Observer, Watcher};

/// Work that is over sooner is not worth a bar.
const BAR_AFTER: Duration = Duration::from_millis(300);
/// A log gets a line this often, in place of the bar.
const LINE_EVERY: Duration = Duration::from_secs(3);
/// A log is told nothing of fewer sessions, however slowly they come.
const LINES_FROM: usize = 2000;

pub fn home() -> Option<PathBuf> {
    let chosen = std::env::var_os("SKEP_INDEX_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    chosen.or_else(|| Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("skep")))
}

#[derive(Default)]
pub struct Indexing(Mutex<Option<Round>>);

/// From when a store is found to have something new until none has.
struct Round {
    began: Instant,
    told: Option<Instant>,
    bar: Option<Progress>,
    /// Days and journal files.
    found: usize,
    finished: usize,
    sessions: usize,
}

impl Indexing {
    fn note(&self, change: impl FnOnce(&mut Round)) {
        let mut current = self.0.locked();
        let fresh = || Round { began: Instant::now(), told: None, bar: None, found: 0, finished: 0, sessions: 0 };
        let round = current.get_or_insert_with(fresh);
        change(round);
        round.show();
        current.take_if(|round| round.finished >= round.found);
    }
}

impl Round {
    fn show(&mut self) {
        let Self { began, told, bar, found, finished, sessions } = self;
        if !io::stderr().is_terminal() {
            if *sessions >= LINES_FROM && told.is_none_or(|told| told.elapsed() >= LINE_EVERY) {
                *told = Some(Instant::now());
                eprintln!("Indexing: {sessions} sessions read, {finished} of {found} days and journal files done");
            }
        } else if began.elapsed() >= BAR_AFTER {
            let Progress(bar) = bar.get_or_insert_with(|| Progress::count("Indexing"));
            bar.set_message(format!("Indexing: {sessions} sessions read; days and journal files"));
            bar.set_length(*found as u64);
            bar.set_position(*finished as u64);
        }
    }
}

impl Watcher for Indexing {
    fn found(&self, parts: usize) {
        self.note(|round| round.found += parts);
    }

    fn read(&self, sessions: usize) {
        self.note(|round| round.sessions += sessions);
    }

    fn finished(&self, parts: usize) {
        self.note(|round| round.finished += parts);
    }
}

impl Observer for Indexing {
    fn warn(&self, message: &str) {
        print::warn(message);
    }
}
