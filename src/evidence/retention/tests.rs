//! Retention on real stores.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::event::{Body, Event, Origin, Reason, Time, Via};
use crate::evidence::format::{JOURNAL, MARKS, Metadata, session_dir};
use crate::evidence::marks::{Change, Mark, Marked, to_lines};
use crate::evidence::read::Place;
use crate::evidence::writer::{Log, SessionWriter};

const DAY: Duration = Duration::from_secs(86_400);
const KIB: usize = 1024;

struct Volume {
    store: Arc<Store>,
    removed: RefCell<Vec<(Reason, String)>>,
    ended: RefCell<Vec<String>>,
    root: tempfile::TempDir,
}

struct Visit {
    metadata: Metadata,
    writer: Option<SessionWriter>,
    captures: BTreeSet<String>,
}

impl Visit {
    fn place(&self) -> Place {
        Place { date: self.metadata.started.date(), session: self.metadata.session.clone() }
    }
}

impl Owner for Volume {
    fn removed(&self, reason: Reason, path: &str, _: u64) {
        self.removed.borrow_mut().push((reason, path.into()));
    }

    fn end_session(&self, id: &str) {
        self.ended.borrow_mut().push(id.into());
    }
}

impl Volume {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let store = Arc::new(Store::open(root.path(), "a").unwrap());
        Self { store, removed: RefCell::default(), ended: RefCell::default(), root }
    }

    /// Each file is a filler and a size.
    fn open(&self, source: u8, days_ago: u32, files: &[(u8, usize)]) -> Visit {
        let time = Time(jiff::Timestamp::now() - DAY * days_ago);
        let mut metadata = json!(Origin { src_ip: [192, 0, 2, source].into(), ..Origin::none("n", "h") });
        let own = json!({"format": 1, "session": format!("{:016x}", rand::random::<u64>()), "username": "", "started": time, "ended": time});
        metadata.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        let metadata = serde_json::from_value(metadata).unwrap();
        let writer = Some(SessionWriter::create(self.store.clone(), &metadata).unwrap());
        let mut visit = Visit { metadata, writer, captures: BTreeSet::new() };
        files.iter().for_each(|(filler, size)| self.capture(&mut visit, &vec![*filler; *size]));
        visit
    }

    fn capture(&self, visit: &mut Visit, content: &[u8]) {
        let mut draft = visit.writer.as_mut().unwrap().draft(Via::Write).unwrap();
        draft.write_at(0, content).unwrap();
        visit.captures.insert(draft.commit(&self.store).unwrap());
    }

    fn seal(&self, mut visit: Visit) -> Visit {
        visit.writer.take().unwrap().seal(&visit.metadata, visit.captures.clone(), false).unwrap();
        self.store.finish(&visit.metadata).unwrap();
        visit
    }

    fn visit(&self, source: u8, days_ago: u32, files: &[(u8, usize)]) -> Visit {
        self.seal(self.open(source, days_ago, files))
    }

    fn clear(&self, size: usize, free: Cost) {
        self.store.release_captures();
        Retention::new(size as u64, 30 * DAY).clear(&self.store, &(self as &dyn Owner), |_| free).unwrap();
    }

    /// Whether the session is there, which it must be whole or not at all.
    fn has(&self, visit: &Visit) -> bool {
        let is_there = session_dir(self.store.root(), &visit.metadata).exists();
        assert!(!is_there || visit.captures.iter().all(|name| self.store.capture_path(name).exists()));
        is_there
    }
}

const AMPLE: Cost = [u64::MAX; 2];

#[test]
fn an_expired_session_takes_with_it_only_the_captures_that_no_other_has() {
    let volume = Volume::new();
    let old = volume.visit(1, 31, &[(1, 9), (2, 9), (3, 9)]);
    let (young, open) = (volume.visit(1, 29, &[(1, 9)]), volume.open(1, 40, &[(2, 9)]));
    volume.clear(usize::MAX, AMPLE);
    assert_eq!([&old, &young, &open].map(|visit| volume.has(visit)), [false, true, true]);
    let session = format!("sessions/{}/{}", old.metadata.started.date(), old.metadata.session);
    let file = format!("files/{}", crate::evidence::hash::sha256(&[3; 9]));
    assert_eq!(volume.removed.take(), [(Reason::Expired, session), (Reason::Expired, file)]);
}

fn keep(volume: &Volume, visit: &Visit, size: usize, kept: bool) -> Result<(), String> {
    let change = Change { kept: Some(kept), ..Default::default() };
    mark(&volume.store, size as u64, visit.place(), change).map(drop).map_err(|refusal| refusal.to_string())
}

#[test]
fn a_kept_session_outlasts_its_age_and_its_sources_flood_until_it_is_released() {
    let (volume, size) = (Volume::new(), 4096 * KIB);
    let (kept, other) = (volume.visit(1, 40, &[(1, 100 * KIB)]), volume.visit(1, 40, &[(2, 9)]));
    // It is kept only after the survey that finds it expired.
    let survey = Survey::take(&volume.store).unwrap();
    keep(&volume, &kept, size, true).unwrap();
    Clearing::new(&volume.store, &(&volume as &dyn Owner), survey).expire(SystemTime::now() - 30 * DAY);
    let flood: Vec<_> = (3..11).map(|filler| volume.visit(1, 0, &[(filler, 500 * KIB)])).collect();
    volume.clear(size, AMPLE);
    assert_eq!([&kept, &other, &flood[0], &flood[7]].map(|visit| volume.has(visit)), [true, false, false, true]);
    assert!(keep(&volume, &other, size, true).unwrap_err().contains("does not hold"));
    keep(&volume, &kept, size, false).unwrap();
    volume.clear(size, AMPLE);
    assert!(!volume.has(&kept));
}

#[test]
fn only_a_tenth_can_be_kept_and_it_gives_way_where_it_alone_fills_a_smaller_volume() {
    let (volume, size) = (Volume::new(), 10_000 * KIB);
    let [one, twin, two, three] =
        [1, 1, 2, 3].map(|filler| volume.visit(filler, 5 - u32::from(filler), &[(filler, 400 * KIB)]));
    [&one, &twin, &two].into_iter().for_each(|visit| keep(&volume, visit, size, true).unwrap());
    assert!(keep(&volume, &three, size, true).unwrap_err().contains("may take 1000"));
    volume.clear(1300 * KIB, AMPLE);
    assert_eq!([&one, &twin, &two, &three].map(|visit| volume.has(visit)), [true, true, true, false]);
    // What others have taken of a shared disk costs no kept session.
    volume.clear(size, [200 * KIB as u64, u64::MAX]);
    assert!(volume.has(&one));
    volume.clear(700 * KIB, AMPLE);
    assert_eq!([&one, &twin, &two].map(|visit| volume.has(visit)), [false, false, true]);
}

#[test]
fn only_a_thousand_sessions_can_be_kept_however_small() {
    let (volume, size) = (Volume::new(), 1 << 30);
    let [last, further] = [1, 2].map(|source| volume.visit(source, 0, &[]));
    let earlier = (0..999).map(|number| {
        let place = Place::of(jiff::civil::date(2026, 1, 31), number);
        fs::create_dir_all(volume.root.path().join(place.dir())).unwrap();
        Mark { place, marked: Marked { kept: true, ..Marked::default() }, time: Time::now() }
    });
    fs::write(volume.root.path().join(MARKS), to_lines(&Vec::from_iter(earlier)).unwrap()).unwrap();
    // Any change reads the file again.
    keep(&volume, &last, size, false).unwrap();
    keep(&volume, &last, size, true).unwrap();
    assert!(keep(&volume, &further, size, true).unwrap_err().contains("1000 sessions are kept already"));
}

#[test]
fn a_survey_during_which_much_was_written_is_soon_repeated() {
    let (volume, mut retention) = (Volume::new(), Retention::new(8 << 20, 30 * DAY));
    let (store, owner) = (&*volume.store, &volume as &dyn Owner);
    volume.visit(1, 0, &[(1, 1024 * KIB)]);
    let counts_it_again = |_: &Path| {
        store.add_used(1 << 20);
        AMPLE
    };
    retention.tend_with(store, &owner, counts_it_again).unwrap();
    let rest = |retention: &Retention| retention.due.saturating_duration_since(Instant::now());
    assert!(store.used() > 2 << 20 && rest(&retention) < LONGEST_PAUSE / 2);
    retention.due = Instant::now();
    retention.tend(store, owner).unwrap();
    assert!(store.used() < 2 << 20 && rest(&retention) > LONGEST_PAUSE / 2);
}

#[test]
fn a_capture_that_comes_again_after_the_survey_is_kept() {
    let volume = Volume::new();
    let old = volume.visit(1, 31, &[(1, 9)]);
    volume.store.release_captures();
    let survey = Survey::take(&volume.store).unwrap();
    let new = volume.visit(2, 0, &[(1, 9)]);
    Clearing::new(&volume.store, &(&volume as &dyn Owner), survey).expire(SystemTime::now() - 30 * DAY);
    assert!(!volume.has(&old) && volume.has(&new));
}

#[test]
fn a_session_that_an_earlier_listener_left_open_keeps_its_captures() {
    let volume = Volume::new();
    let (old, mut open) = (volume.visit(1, 31, &[(1, 9)]), volume.open(2, 0, &[]));
    open.captures = old.captures.clone();
    let body = Body::FileOriginal { path: "/a".into(), sha256: old.captures.first().unwrap().clone(), size: 9 };
    let line = json!(Event::new(Origin::none("n", "h"), 1, None, body)).to_string() + "\n";
    open.writer.as_mut().unwrap().append(Log::Events, line.as_bytes()).unwrap();
    volume.clear(usize::MAX, AMPLE);
    assert!(!volume.has(&old) && volume.has(&open));
}

#[test]
fn the_oldest_go_when_the_size_or_the_free_bytes_or_inodes_run_short() {
    for (size, free) in [(2600 * KIB, AMPLE), (usize::MAX, [100_000, u64::MAX]), (usize::MAX, [u64::MAX, 5])] {
        let volume = Volume::new();
        let visits: Vec<_> =
            (0..20).map(|source| volume.visit(source, 20 - u32::from(source), &[(source, 100 * KIB)])).collect();
        volume.clear(size, free);
        let kept: Vec<_> = visits.iter().map(|visit| volume.has(visit)).collect();
        assert!(kept.is_sorted() && !kept[0] && kept[8], "{kept:?}");
        assert_eq!(volume.store.used(), of(Survey::take(&volume.store).unwrap().total, BYTES));
    }
}

#[test]
fn a_flood_loses_its_own_sessions_and_an_open_one_is_ended() {
    let volume = Volume::new();
    let other = volume.visit(1, 9, &[(0, 100 * KIB)]);
    let flood: Vec<_> = (1..9).map(|filler| volume.visit(2, 9 - u32::from(filler), &[(filler, 200 * KIB)])).collect();
    volume.clear(2048 * KIB, AMPLE);
    assert!(volume.has(&other) && !volume.has(&flood[0]) && volume.has(&flood[7]));

    let mut open = volume.open(2, 0, &[]);
    open.writer.as_mut().unwrap().append(Log::Transcript, &vec![b'\n'; 3000 * KIB]).unwrap();
    volume.clear(2048 * KIB, AMPLE);
    assert!(volume.has(&other) && volume.has(&open));
    assert_eq!(volume.ended.take(), [open.metadata.session]);
}

#[test]
fn bare_logins_go_before_older_sessions_that_hold_captures() {
    let volume = Volume::new();
    let rich: Vec<_> = (1..9).map(|source| volume.visit(source, 20, &[(source, 50 * KIB)])).collect();
    let bare: Vec<_> = (10..30).map(|source| volume.visit(source, 30 - u32::from(source), &[])).collect();
    volume.clear(1100 * KIB, AMPLE);
    assert!(rich.iter().all(|visit| volume.has(visit)));
    assert!(!volume.has(&bare[0]) && volume.has(&bare[19]));
}

#[test]
fn what_spools_take_of_the_volume_costs_no_evidence() {
    let volume = Volume::new();
    let visits: Vec<_> = (0..20).map(|source| volume.visit(source, 1, &[(source, 100 * KIB)])).collect();
    volume.store.set_spooled(2000 * KIB as u64);
    volume.clear(usize::MAX, [100_000, u64::MAX]);
    assert!(visits.iter().all(|visit| volume.has(visit)));
}

#[test]
fn todays_journal_goes_in_parts_and_is_written_on() {
    let volume = Volume::new();
    let write =
        |seq| _ = volume.store.journal(&Event::new(Origin::none("n", "h"), seq, None, Body::SessionJoined {})).unwrap();
    let mut retention = Retention::new(1024 * 1024, DAY);
    retention.tend(&volume.store, &volume).unwrap();
    (0..5000).for_each(write);
    retention.rested = Instant::now();
    retention.tend(&volume.store, &volume).unwrap();
    write(5000);
    let mut files: Vec<_> =
        fs::read_dir(volume.store.root().join(JOURNAL)).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    let text: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let numbers: Vec<_> = text.lines().map(|line| serde_json::from_str::<Event>(line).unwrap().seq).collect();
    assert!((500 * KIB..750 * KIB).contains(&text.len()));
    assert_eq!(numbers, (numbers[0]..=5000).collect::<Vec<_>>());
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..crate::seeded() })]

    #[test]
    fn what_is_left_is_whole_and_fits(
        plans in prop::collection::vec((0u8..3, 0u32..40, prop::collection::vec(0u8..6, 0..3), prop::bool::weighted(0.1)), 0..12),
        size in 100 * KIB..900 * KIB,
    ) {
        let volume = Volume::new();
        let visits: Vec<_> = plans.into_iter().map(|(source, days_ago, fillers, is_open)| {
            let files: Vec<_> = fillers.into_iter().map(|filler| (filler, 40 * KIB)).collect();
            if is_open { volume.open(source, days_ago, &files) } else { volume.visit(source, days_ago, &files) }
        }).collect();
        volume.clear(size, AMPLE);
        prop_assert!(visits.iter().all(|visit| volume.has(visit) || visit.writer.is_none()));
        prop_assert!(visits.iter().any(|visit| visit.writer.is_some()) || volume.store.used() <= percent(size as u64, HIGH));
    }
}

#[test]
fn what_is_archived_goes_first_and_what_is_not_goes_only_for_space_and_is_recorded() {
    struct Lost(RefCell<Vec<String>>);
    impl Accountant for Lost {
        fn removed(&self, removal: Removal) {
            self.0.borrow_mut().extend(removal.is_unarchived.then(|| removal.path.into()));
        }
        fn end_session(&self, _: &str) {}
    }
    let (volume, lost) = (Volume::new(), Lost(RefCell::default()));
    let archived = volume.store.archive_to(Some("s3://b")).unwrap();
    archived.begin("", "v").unwrap();
    let visits = [(1, 40), (2, 3), (3, 2), (4, 1)].map(|(it, age)| volume.visit(it, age, &[(it, 1024 * KIB)]));
    archived.add_session("v", &visits[3].place()).unwrap();
    let left = |size: usize| {
        volume.store.release_captures();
        Retention::new(size as u64, 30 * DAY).clear(&volume.store, &lost, |_| AMPLE).unwrap();
        visits.each_ref().map(|visit| volume.has(visit))
    };
    assert_eq!(left(usize::MAX), [true; 4]);
    assert_eq!((left(5120 * KIB), lost.0.take()), ([true, true, true, false], vec![]));
    assert_eq!((left(4096 * KIB + 100 * KIB), lost.0.take().len()), ([false, true, true, false], 1));
}

#[test]
fn nothing_unarchived_goes_while_the_sessions_that_were_ended_will_make_the_room() {
    let volume = Volume::new();
    let archived = volume.store.archive_to(Some("s3://b")).unwrap();
    archived.begin("", "v").unwrap();
    let (waiting, mut open) = (volume.visit(1, 2, &[(1, 3500 * KIB)]), volume.open(2, 0, &[]));
    open.writer.as_mut().unwrap().append(Log::Transcript, &vec![b'\n'; 2700 * KIB]).unwrap();
    let copied = volume.visit(3, 1, &[(3, 2400 * KIB)]);
    archived.add_session("v", &copied.place()).unwrap();
    volume.clear(10_000 * KIB, AMPLE);
    assert_eq!(volume.ended.take(), [open.metadata.session]);
    assert!(volume.has(&waiting));
}
