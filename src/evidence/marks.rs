//! What analysts have noted of sessions. It lies beside them, so that no seal covers it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::format::MARKS;
use super::read::{Lines, Place, is_date, is_session_id};
use crate::Locked;
use crate::event::{Time, for_terminal};

const NOTE_BYTES: usize = 2000;
/// Of the whole file, which a listener reads into memory for each change.
const FILE_BYTES: usize = 2 << 20;
/// An export may join the marks of many volumes.
const READ_BYTES: u64 = 64 << 20;

/// A line of the file, so that damage costs only the marks that it touches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    #[serde(flatten)]
    pub place: Place,
    #[serde(flatten)]
    pub marked: Marked,
    /// Of the last change.
    pub time: Time,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Marked {
    pub reviewed: bool,
    /// Retention passes the session over.
    pub kept: bool,
    pub note: String,
}

impl From<Option<&Mark>> for Marked {
    fn from(mark: Option<&Mark>) -> Self {
        mark.map(|mark| mark.marked.clone()).unwrap_or_default()
    }
}

/// What is not set stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Change {
    pub reviewed: Option<bool>,
    pub kept: Option<bool>,
    pub note: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the volume does not hold session {0}: retention may have removed it")]
    Gone(String),
    #[error("the note has {0} bytes, and may have {NOTE_BYTES}")]
    LongNote(usize),
    #[error("the volume's marks have reached their {} MiB: shorten or remove some notes", FILE_BYTES >> 20)]
    Full,
    #[error("{0}: release another session with --no-keep, export this one, or raise evidence.size")]
    TooMuchKept(String),
    #[error("cannot write the mark: {0}")]
    Io(#[from] io::Error),
}

/// By session id.
pub(crate) type All = BTreeMap<String, Mark>;

pub(crate) fn read(from: impl BufRead) -> io::Result<All> {
    let (mut lines, mut all) = (Lines::new(from.take(READ_BYTES)), All::new());
    while let Some(line) = lines.line()? {
        match serde_json::from_slice::<Mark>(line) {
            Ok(mark) if is_date(&mark.place.date) && is_session_id(&mark.place.session) => join(&mut all, [mark]),
            _ => tracing::warn!(
                line = for_terminal(line.get(..200).unwrap_or(line)),
                "a mark is damaged, and does not count"
            ),
        }
    }
    Ok(all)
}

/// Of two marks of one session, the later counts.
pub(crate) fn join(all: &mut All, more: impl IntoIterator<Item = Mark>) {
    for mark in more {
        if all.get(&mark.place.session).is_none_or(|known| known.time <= mark.time) {
            all.insert(mark.place.session.clone(), mark);
        }
    }
}

pub(crate) fn to_lines<'a>(marks: impl IntoIterator<Item = &'a Mark>) -> io::Result<Vec<u8>> {
    marks.into_iter().map(super::appender::json_line).collect::<io::Result<Vec<_>>>().map(|lines| lines.concat())
}

/// The file, as the volume's one writer holds it.
pub(super) struct Marks {
    root: PathBuf,
    /// The directories of the kept sessions, relative to the volume. A change and a removal each hold the lock.
    pub kept: Mutex<HashSet<String>>,
}

impl Marks {
    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { root: root.into(), kept: kept(&load(root)?).into() })
    }

    /// `admit` is shown the directories that would then be kept, if this adds one.
    pub fn change(
        &self,
        place: Place,
        change: Change,
        admit: impl FnOnce(&[&str]) -> Result<(), Refusal>,
    ) -> Result<Mark, Refusal> {
        let (mut kept_now, is_there) = (self.kept.locked(), |place: &Place| self.root.join(place.dir()).is_dir());
        if !(is_date(&place.date) && is_session_id(&place.session) && is_there(&place)) {
            return Err(Refusal::Gone(place.session));
        }
        if let Some(note) = change.note.as_ref().filter(|note| note.len() > NOTE_BYTES) {
            return Err(Refusal::LongNote(note.len()));
        }
        let mut all = load(&self.root)?;
        let Marked { reviewed, kept: was_kept, note } = all.get(&place.session).into();
        let (reviewed, note) = (change.reviewed.unwrap_or(reviewed), change.note.unwrap_or(note));
        let mark =
            Mark { place, marked: Marked { reviewed, kept: change.kept.unwrap_or(was_kept), note }, time: Time::now() };
        let dir = mark.place.dir();
        if mark.marked.kept && !kept_now.contains(&dir) {
            admit(
                &kept_now
                    .iter()
                    .filter(|dir| self.root.join(dir).is_dir())
                    .chain([&dir])
                    .map(String::as_str)
                    .collect::<Vec<_>>(),
            )?;
        }
        all.insert(mark.place.session.clone(), mark.clone());

        // An archive may still have a session that has left the volume, so its mark stays while there is room.
        let mut lines = to_lines(all.values())?;
        if lines.len() > FILE_BYTES {
            let mut spare: Vec<_> = all.values().filter(|mark| !is_there(&mark.place)).cloned().collect();
            spare.sort_by_key(|mark| (!mark.marked.note.is_empty(), mark.time));
            let mut excess = lines.len() - FILE_BYTES;
            for mark in spare {
                if excess > 0 {
                    excess = excess.saturating_sub(to_lines([&mark])?.len());
                    all.remove(&mark.place.session);
                }
            }
            lines = (excess == 0).then(|| to_lines(all.values())).ok_or(Refusal::Full)??;
        }
        self.save(&lines)?;
        *kept_now = kept(&all);
        Ok(mark)
    }

    /// A session must not be lost because a node lost power just after it was kept.
    fn save(&self, lines: &[u8]) -> io::Result<()> {
        let path = self.root.join(MARKS);
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        let written = file.write_all(lines).and_then(|()| file.sync_data()).and_then(|()| fs::rename(&draft, path));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        File::open(&self.root)?.sync_all()
    }
}

fn load(root: &Path) -> io::Result<All> {
    match File::open(root.join(MARKS)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(All::new()),
        file => read(BufReader::new(file?)),
    }
}

fn kept(all: &All) -> HashSet<String> {
    all.values().filter(|mark| mark.marked.kept).map(|mark| mark.place.dir()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn session(root: &Path, number: u64) -> Place {
        let place = Place::of(jiff::civil::date(2026, 1, 31), number);
        fs::create_dir_all(root.join(place.dir())).unwrap();
        place
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 16, ..crate::seeded() })]

        #[test]
        fn each_part_of_a_mark_is_its_last_change_and_outlives_the_listener(
            changes in prop::collection::vec(any::<(bool, Option<bool>, Option<bool>, Option<String>)>(), 1..6),
        ) {
            let (root, mut wanted) = (tempfile::tempdir().unwrap(), BTreeMap::<_, (bool, bool, String)>::new());
            for (which, reviewed, kept, note) in changes {
                let place = session(root.path(), which.into());
                let model = wanted.entry(place.session.clone()).or_default();
                *model = (reviewed.unwrap_or(model.0), kept.unwrap_or(model.1), note.clone().unwrap_or(model.2.clone()));
                Marks::open(root.path()).unwrap().change(place, Change { reviewed, kept, note }, |_| Ok(())).unwrap();
            }
            let found = load(root.path()).unwrap().into_iter().map(|(id, it)| (id, (it.marked.reviewed, it.marked.kept, it.marked.note)));
            prop_assert_eq!(BTreeMap::from_iter(found), wanted);
        }
    }

    #[test]
    fn a_full_file_gives_up_only_the_marks_of_sessions_that_have_gone() {
        let root = tempfile::tempdir().unwrap();
        let (marks, note) = (Marks::open(root.path()).unwrap(), "x".repeat(NOTE_BYTES));
        let noted = |number| {
            let place = session(root.path(), number);
            Mark { place, marked: Marked { note: note.clone(), ..Marked::default() }, time: Time::now() }
        };
        let count = (FILE_BYTES / to_lines([&noted(0)]).unwrap().len()) as u64;
        marks.save(&to_lines(&Vec::from_iter((0..count).map(noted))).unwrap()).unwrap();
        let change = || Change { note: Some(note.clone()), ..Change::default() };
        let add = || marks.change(session(root.path(), count), change(), |_| Ok(()));
        assert!(matches!(add(), Err(Refusal::Full)));

        [7, 8].into_iter().for_each(|gone| fs::remove_dir(root.path().join(noted(gone).place.dir())).unwrap());
        add().unwrap();
        let all = load(root.path()).unwrap();
        assert_eq!([6, 7, 8, count].map(|id| all.contains_key(&format!("{id:016x}"))), [true, false, true, true]);
    }

    #[test]
    fn a_path_that_is_no_session_cannot_be_marked() {
        let root = tempfile::tempdir().unwrap();
        session(root.path(), 1);
        let (marks, place) = (Marks::open(root.path()).unwrap(), Place { date: ".".into(), session: "..".into() });
        assert!(matches!(marks.change(place, Change::default(), |_| Ok(())), Err(Refusal::Gone(_))));
    }
}
