//! The record of the box's files: the baseline, and each version as it is about to be lost.
//!
//! Watches say what has happened, and held calls what is about to. A call that could destroy content goes on only
//! when every earlier event has been dealt with, so no version is lost by being quick.

mod bait;
mod baseline;
mod compare;
mod content;
mod events;
mod ledger;
mod tree;
mod walk;
mod watches;
mod writers;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use self::content::Contents;
use self::ledger::{Known, Ledger};
use self::tree::Node;
pub use self::tree::{Stamp, Tree};
use self::watches::Watches;
use self::writers::{Writer, Writers};
use super::shared::Shared;
use crate::Locked;
use crate::guest::link::Edition;
use crate::wire::{Gap, Observation, Raw};

/// The most entries of an image. The baseline takes about 150 bytes for each.
const MAX_BASELINE: usize = 800_000;
/// A file that was put off is captured when it has been left alone for this long.
const QUIET: Duration = Duration::from_secs(2);
const MAX_PUT_OFF: usize = 256;
/// The most files that init is told of at once. It keeps about 64 bytes for each.
const MAX_STORED: usize = 32_768;

pub struct Files {
    shared: Arc<Shared>,
    tree: Tree,
    watches: Watches,
    ledger: Ledger,
    contents: Contents,
    writers: Writers,
    /// Changed files whose capture can wait, since nothing of them is lost yet.
    put_off: HashMap<Raw, Instant>,
    /// Paths that were renamed to somewhere not yet heard of, by the events' cookie.
    leaving: HashMap<u32, Raw>,
    /// What the latest held `link` names.
    link_source: Option<Raw>,
    /// Before the visit, every change goes into the baseline.
    visited_since: Option<SystemTime>,
    calls_are_held: bool,
    /// Of the held calls so far.
    has_known_every_path: bool,
    /// Every changed path is in the ledger, so the comparison needs no walk.
    is_whole: bool,
}

impl Files {
    /// Takes the baseline and starts watching.
    pub fn new(tree: Tree, shared: Arc<Shared>) -> io::Result<Self> {
        let mut files = Self {
            contents: Contents::new(shared.clone()),
            shared,
            tree,
            watches: Watches::new(),
            ledger: Ledger::default(),
            writers: Writers::default(),
            put_off: HashMap::new(),
            leaving: HashMap::new(),
            link_source: None,
            visited_since: None,
            calls_are_held: true,
            has_known_every_path: true,
            is_whole: true,
        };
        files.take_baseline();
        if files.ledger.baseline.len() >= MAX_BASELINE {
            return Err(io::Error::other(format!(
                "the sandbox image has over {MAX_BASELINE} files; use a smaller one"
            )));
        }
        Ok(files)
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.watches.instance.iter().chain(&self.contents.bait.instance).map(AsFd::as_fd)
    }

    pub fn is_visited(&self) -> bool {
        self.visited_since.is_some()
    }

    /// Watches the bait, which init has placed. `places` says where each file really is, past any symlink.
    pub fn prepare(&mut self, places: &[Raw]) {
        let bait = self.shared.setup.get().into_iter().flat_map(|setup| &setup.bait).zip(places);
        for (bait, place) in bait.filter(|(bait, _)| bait.alert_on_read) {
            let path = Raw::from(bait.path.clone());
            if self.tree.find(place).and_then(|node| self.contents.bait.add(path, &node)).is_none() {
                self.shared.backlog.gap(Gap::WatchOverflow, "bait could not be watched, so reading it goes unnoticed");
            }
        }
    }

    pub fn detach(&mut self, path: &Raw) {
        if !self.is_visited() && self.tree.detach(path).is_some() {
            self.ledger.baseline.remove(&**path);
        }
    }

    pub fn before_open(&mut self, path: Option<Raw>, appends: bool) {
        if let Some((path, node)) = self.before_change(path, !appends) {
            self.hold_open(&path, node, appends);
        }
    }

    pub fn before_truncate(&mut self, path: Option<Raw>) {
        // Nothing is closed after a truncate by path, so no event would follow.
        if let Some((path, node)) = self.before_change(path, true)
            && self.writers.named(&path).is_none()
        {
            self.is_whole = false;
            self.put_off(&path, &node);
        }
    }

    pub fn before_remove(&mut self, path: Option<Raw>) {
        self.before_change(path, true);
    }

    /// The files for which [`Files::before_remove`] would do nothing, as long as they stay as they are.
    pub fn stored(&self) -> Vec<Edition> {
        let written: HashSet<_> = self.writers.paths().into_iter().collect();
        let stored = self.ledger.touched.iter().filter(|(path, known)| {
            known.is_current && known.is_rewritten && !written.contains(*path) && !self.put_off.contains_key(*path)
        });
        let stamps = stored.filter_map(|(_, known)| known.stamp).filter(|it| it.kind().is_file() && it.links == 1);
        stamps.take(MAX_STORED).map(|stamp| stamp.edition()).collect()
    }

    pub fn before_link(&mut self, source: Option<Raw>) {
        source.iter().for_each(|path| drop(self.look_before(path)));
        self.link_source = source;
    }

    pub fn before_alter(&mut self, path: &Raw) {
        self.look_before(path);
    }

    /// Finds what a call is about to change, and notes how that was.
    fn look_before(&mut self, path: &Raw) -> Option<Node> {
        let node = self.tree.find(path)?;
        if node.stamp.kind().is_dir() {
            self.recall_beneath(path)
        } else {
            self.recall(path, &node.stamp)
        }
        Some(node)
    }

    /// Saves what a call may destroy of a regular file, or of any file if its path is unknown.
    fn before_change(&mut self, path: Option<Raw>, destroys: bool) -> Option<(Raw, Node)> {
        let Some(path) = path else {
            if std::mem::take(&mut self.has_known_every_path) {
                self.recall_beneath(b"/");
            }
            self.is_whole = false;
            self.capture_unfinished();
            return None;
        };
        let node = self.look_before(&path).filter(|node| node.stamp.kind().is_file())?;
        let mut known = self.ledger.known(&path);
        let has_changed = !known.stamp.is_some_and(|stamp| stamp.is_unchanged_from(&node.stamp));
        let is_unfinished = self.put_off.contains_key(&path) || self.writers.named(&path).is_some();
        if !has_changed && !is_unfinished {
            if !known.is_rewritten && known.original.is_none() && self.ledger.baseline.contains_key(&*path) {
                known.original = self.contents.keep_original(&path, &node);
            }
            self.ledger.set(&path, Known { stamp: Some(node.stamp), ..known });
        } else if destroys && (node.stamp.size > 0 || known.version.is_some()) {
            self.capture(&path, &node);
        }
        Some((path, node))
    }

    fn hold_open(&mut self, path: &Raw, node: Node, appends: bool) {
        if let Some(fd) = self.writers.open(path, node, appends).filter(|_| self.tree.is_on_disk(path)) {
            self.shared.disk.locked().follow(&fd);
        }
        if let Some(writer) = self.writers.take_surplus() {
            self.capture_deleted(writer);
        }
    }

    fn put_off(&mut self, path: &Raw, node: &Node) {
        if self.put_off.len() < MAX_PUT_OFF {
            self.put_off.insert(path.clone(), Instant::now());
            self.remember(path, node.stamp, Known { is_current: false, ..self.ledger.known(path) });
        } else {
            self.capture(path, node);
        }
    }

    /// Deals with what was left for later.
    pub fn settle(&mut self) {
        let quiet: Vec<_> = self.put_off.extract_if(|_, since| since.elapsed() >= QUIET).collect();
        quiet.iter().for_each(|(path, _)| self.capture_path(path));
        self.catch_up();
        for (_, path) in std::mem::take(&mut self.leaving) {
            self.record(Observation::Deleted { path });
        }
    }

    fn capture_unfinished(&mut self) {
        let paths = std::mem::take(&mut self.put_off).into_keys().chain(self.writers.paths());
        paths.for_each(|path| self.capture_path(&path));
    }

    fn capture_path(&mut self, path: &Raw) {
        if let Some(node) = self.tree.find(path).filter(|node| node.stamp.kind().is_file()) {
            self.capture(path, &node);
        }
    }

    /// Reports a regular file's content, unless that is what the path was last known to hold.
    fn capture(&mut self, path: &Raw, node: &Node) {
        self.put_off.remove(path);
        self.recall(path, &node.stamp);
        let mut known = self.ledger.known(path);
        let before = self.ledger.baseline.get(&**path).filter(|_| !known.is_rewritten);
        if known.original.is_none() && before.is_some_and(|before| before.is_unchanged_from(&node.stamp)) {
            return;
        }
        let last = known.version.or(known.original.zip(before.map(|before| before.size)));
        let reading = self.contents.read(node);
        known.version = reading.as_ref().map(|reading| (reading.sha256, node.stamp.size));
        if known.version.is_none() || known.version != last {
            if let Some((content, body)) = self.contents.take_original(path) {
                self.shared.backlog.record(Observation::Original { path: path.clone(), content }, body);
            }
            let (content, body) = self.contents.attach(node, reading);
            self.shared.backlog.record(Observation::Written { entry: node.entry(path.clone()), content }, body);
            (known.versions, known.is_rewritten) = (known.versions.saturating_add(1), true);
        } else if let Some(before) = known.stamp.filter(|stamp| !stamp.looks_like(&node.stamp)) {
            self.record_altered(path, before, node);
        }
        self.remember(path, node.stamp, Known { is_current: true, ..known });
    }

    /// Reports a program that runs from memory, or from a file that is deleted already.
    pub fn capture_nameless(&mut self, description: Raw, fd: OwnedFd) {
        let path = description.slice(..description.strip_suffix(b" (deleted)").unwrap_or(&description).len());
        if let Some(node) = Node::new(fd) {
            self.capture_unlisted(path, &node, None);
        }
    }

    fn capture_deleted(&mut self, writer: Writer) {
        if let Some((last, node)) = writer.deleted.and_then(|last| Some((last, writer.node()?))) {
            self.capture_unlisted(writer.path, &node, last);
        }
    }

    fn capture_unlisted(&mut self, path: Raw, node: &Node, last: Option<(super::backlog::Sha256, u64)>) {
        let reading = self.contents.read(node).filter(|reading| Some((reading.sha256, node.stamp.size)) != last);
        if reading.is_some() && node.stamp.size > 0 {
            let (content, body) = self.contents.attach(node, reading);
            self.shared.backlog.record(Observation::Written { entry: node.entry(path), content }, body);
        }
    }

    fn remember(&mut self, path: &Raw, stamp: Stamp, known: Known) {
        if self.tree.is_on_disk(path) {
            self.shared.disk.locked().note(&stamp);
        }
        if self.is_listed(path, &stamp) {
            self.ledger.set(path, Known { stamp: Some(stamp), ..known });
        }
    }

    /// Listing each directory of a very deep tree would take space by the square of its depth.
    fn is_listed(&self, path: &Raw, stamp: &Stamp) -> bool {
        let is_listed = path.len() <= 1024 || !stamp.kind().is_dir();
        if !is_listed {
            self.shared.backlog.gap(Gap::Limit, "directories with paths over 1 KiB are not listed; their files are");
        }
        is_listed
    }

    fn record_altered(&self, path: &Raw, before: Stamp, node: &Node) {
        if before.has_other_access_than(&node.stamp) {
            self.record(Observation::Previous { entry: before.entry(path.clone()), is_baseline: false });
        }
        self.record(Observation::Altered(node.entry(path.clone())));
    }

    fn record(&self, observation: Observation) {
        self.shared.backlog.record(observation, None);
    }
}
