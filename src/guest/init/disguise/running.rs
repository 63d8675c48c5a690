//! Keeps the clocks running in made-up files, for programs such as `top` that read one descriptor again and again.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, Once};
use std::thread;
use std::time::{Duration, Instant};

use crate::Locked;
use crate::guest::init::scene::Scene;
use crate::guest::init::shared::Shared;
use crate::guest::machine::procfs::{self, Tasks};
use crate::guest::{machine, procs};

/// The most files that are kept fresh. The one that was opened longest ago stands still first.
const MAX_FILES: usize = 64;
const INTERVAL: Duration = Duration::from_millis(100);

pub struct Running {
    files: Arc<Mutex<VecDeque<Opened>>>,
    clock: Once,
}

struct Opened {
    thread: u32,
    name: &'static str,
    file: File,
    at: Instant,
}

impl Default for Running {
    fn default() -> Self {
        Self { files: Arc::default(), clock: Once::new() }
    }
}

/// What a file of `/proc` holds at this moment.
pub fn content(scene: &Scene, name: &str) -> Option<String> {
    procfs::content(&scene.model, name, machine::now(), tasks)
}

fn tasks() -> Tasks {
    let pids = procs::numbers_in("/proc");
    Tasks { count: pids.len(), last: pids.into_iter().max().unwrap_or(1) }
}

impl Running {
    /// A thread has one such file of each name.
    pub fn keep(&self, shared: &Arc<Shared>, thread: u32, name: &'static str, file: File) {
        let mut files = self.files.locked();
        files.retain(|opened| (opened.thread, opened.name) != (thread, name));
        files.push_front(Opened { thread, name, file, at: Instant::now() });
        files.truncate(MAX_FILES);
        // It is the notifier's child, so its calls are not held.
        self.clock.call_once(|| {
            let (shared, files) = (shared.clone(), self.files.clone());
            drop(thread::Builder::new().spawn(move || shared.scene.get().map(|scene| refresh(scene, &files))));
        });
    }
}

fn refresh(scene: &Scene, files: &Mutex<VecDeque<Opened>>) {
    loop {
        thread::sleep(INTERVAL);
        let mut files = files.locked();
        files.retain(|opened| procs::exists(opened.thread));
        // A file that was only just opened may be half read.
        for Opened { name, file, .. } in files.iter().filter(|opened| opened.at.elapsed() > INTERVAL / 2) {
            let text = content(scene, name).unwrap_or_default();
            let _ = file.write_all_at(text.as_bytes(), 0).and_then(|()| file.set_len(text.len() as u64));
        }
    }
}
