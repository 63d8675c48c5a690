//! What of the volume is in the archive. The listener cannot ask the bucket, so it keeps the account in `private/`.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use super::appender::Appender;
use super::bucket::layout::Progress;
use super::format::{PRIVATE, SESSIONS};
use super::hash::sha256;
use super::private;
use super::read::Place;
use crate::Locked;
use crate::event::Time;

const DIR: &str = "archive";
/// The account of the archive that is in use. It is absent while there is none.
const CURRENT: &str = "current.json";
const STATE: &str = "state.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    /// Names the volume in the bucket; empty until it is first saved.
    pub volume: String,
    /// The server that has the copy.
    pub server: String,
    /// By path.
    pub journals: BTreeMap<String, Copied>,
    pub progress: Progress,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Copied {
    /// The bytes that the bucket has confirmed.
    pub done: u64,
    /// Where the next piece ends. It is noted before the piece is sent, so that a second try sends the same object.
    pub next: u64,
}

pub(crate) struct Archived {
    root: PathBuf,
    /// One for each URL, so that another bucket gets everything.
    dir: PathBuf,
    state: Mutex<State>,
    /// Makes a new name, so that each try at beginning uses the same.
    chance: String,
}

impl Archived {
    pub(super) fn load(root: &Path, url: &str) -> Self {
        let name: String = sha256(url.trim_end_matches('/').as_bytes()).chars().take(16).collect();
        let mut state: State = private::load(&folder(root).join(&name).join(STATE)).unwrap_or_default();
        if private::load(&folder(root).join(CURRENT)).as_ref() != Some(&name) {
            state.progress.since = None;
        }
        Self { root: root.into(), dir: folder(root).join(name), state: Mutex::new(state), chance: crate::random_id(16) }
    }

    /// Notes that there is no archive for now.
    pub(super) fn pause(root: &Path) {
        let _ = fs::remove_file(folder(root).join(CURRENT));
    }

    /// The volume's name on `server`. Another server than the last has nothing, so there it gets a new one.
    pub fn name_on(&self, server: &str) -> String {
        let state = self.state.locked();
        match state.server == server && !state.volume.is_empty() {
            true => state.volume.clone(),
            false => sha256(format!("{}{}{server}", self.chance, state.volume).as_bytes()).chars().take(12).collect(),
        }
    }

    /// Under a new name, nothing counts as archived.
    pub fn begin(&self, server: &str, volume: &str) -> io::Result<()> {
        let mut state = self.state.locked();
        let mut next = state.clone();
        fs::create_dir_all(&self.dir)?;
        if state.volume != volume {
            let mut lists = fs::read_dir(&self.dir)?.flatten().filter(|entry| entry.file_name() != STATE);
            lists.try_for_each(|list| fs::remove_file(list.path()))?;
            next = State { volume: volume.into(), server: server.into(), ..State::default() };
        }
        next.progress.since.get_or_insert_with(Time::now);
        self.save(&mut state, next)?;
        private::save(&folder(&self.root).join(CURRENT), &self.dir.file_name().and_then(|name| name.to_str()))
    }

    pub fn state(&self) -> State {
        self.state.locked().clone()
    }

    /// What was copied under an earlier name of the volume must not be noted.
    fn state_of(&self, volume: &str) -> io::Result<MutexGuard<'_, State>> {
        let state = Some(self.state.locked()).filter(|state| state.volume == volume);
        state.ok_or_else(|| io::Error::other("the archive has moved to another server"))
    }

    pub fn change(&self, volume: &str, change: impl FnOnce(&mut State)) -> io::Result<()> {
        let mut state = self.state_of(volume)?;
        let mut next = state.clone();
        change(&mut next);
        self.save(&mut state, next)
    }

    /// A change holds only once it is on the disk.
    fn save(&self, state: &mut State, next: State) -> io::Result<()> {
        if next != *state {
            let (draft, path) = (self.dir.join("state.new"), self.dir.join(STATE));
            fs::write(&draft, serde_json::to_vec(&next)?)?;
            File::open(&draft)?.sync_data()?;
            fs::rename(draft, path)?;
            File::open(&self.dir)?.sync_all()?;
            *state = next;
        }
        Ok(())
    }

    /// The ids of a day's archived sessions. A line that is lost only has its session sent again.
    pub fn sessions(&self, date: &str) -> HashSet<u64> {
        let list = fs::read(self.dir.join(date)).unwrap_or_default();
        String::from_utf8_lossy(&list).lines().filter_map(|id| u64::from_str_radix(id, 16).ok()).collect()
    }

    pub fn add_session(&self, volume: &str, place: &Place) -> io::Result<()> {
        let _held = self.state_of(volume)?;
        Appender::open(&self.dir.join(&place.date))?.append(format!("{}\n", place.session).as_bytes())
    }

    pub fn has_journal(&self, path: &str, length: u64) -> bool {
        self.state.locked().journals.get(path).map_or(0, |copied| copied.done) >= length
    }

    /// Forgets the days and journal files before `date` that the volume no longer has.
    pub fn prune(&self, volume: &str, date: &str) -> io::Result<()> {
        let is_kept = |path: &str| {
            path.split_once('/').is_some_and(|(_, name)| name >= date)
                || self.root.join(path).try_exists().unwrap_or(true)
        };
        for entry in fs::read_dir(&self.dir)?.flatten() {
            if !is_kept(&format!("{SESSIONS}/{}", entry.file_name().to_string_lossy())) {
                fs::remove_file(entry.path())?;
            }
        }
        self.change(volume, |state| {
            state.journals.retain(|path, _| is_kept(path));
            state.progress.stamps.retain(|path, _| is_kept(path));
        })
    }
}

fn folder(root: &Path) -> PathBuf {
    root.join(PRIVATE).join(DIR)
}
