//! The archiver on a real volume and a slow bucket in memory, killed at any moment.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::Path;

use futures::TryStreamExt;
use object_store::ObjectStoreExt;
use object_store::memory::InMemory;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use proptest::prelude::*;

use super::*;
use crate::evidence::bucket::shelf::discover;
use crate::evidence::format::{SEAL, SEALED, Seal};
use crate::evidence::store::Store;

const JOURNAL: &str = "journal/2026-01-31.more.jsonl";

fn fixture() -> tempfile::TempDir {
    fn copy(from: &Path, to: &Path) {
        for entry in fs::read_dir(from).unwrap().flatten() {
            let to = to.join(entry.file_name());
            match entry.path().is_dir() {
                true => fs::create_dir(&to).map(|()| copy(&entry.path(), &to)).unwrap(),
                false => drop(fs::copy(entry.path(), to).unwrap()),
            }
        }
    }
    let root = tempfile::tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1"), root.path());
    root
}

/// As a new listener makes it.
fn archiver(root: &Path, bucket: &Bucket) -> Archiver {
    let bucket = bucket.clone();
    archiver_by(root, Box::new(move || Ok((bucket.clone(), String::new()))))
}

fn archiver_by(root: &Path, connect: Connect) -> Archiver {
    let archived = Store::open(root, "a").unwrap().archive_to(Some("s3://b")).unwrap();
    let metrics = ArchiveMetrics::new(&prometheus::Registry::new()).unwrap();
    Archiver::new(Volume::open(root).unwrap(), archived, ("n".into(), "h".into()), connect, metrics)
}

fn slow(memory: Arc<InMemory>) -> Bucket {
    let slow = ThrottleConfig { wait_put_per_call: Duration::from_secs(1), ..ThrottleConfig::default() };
    Arc::new(ThrottledStore::new(memory, slow))
}

async fn seals(bucket: &Bucket) -> usize {
    objects(bucket).await.keys().filter(|key| key.ends_with(SEAL)).count()
}

async fn objects(bucket: &Bucket) -> BTreeMap<String, Vec<u8>> {
    let mut all = BTreeMap::new();
    for object in bucket.list(None).try_collect::<Vec<_>>().await.unwrap() {
        let content = bucket.get(&object.location).await.unwrap().bytes().await.unwrap();
        all.insert(object.location.to_string(), content.into());
    }
    all
}

fn sorted_lines<'a>(files: impl Iterator<Item = &'a Vec<u8>>) -> Vec<&'a str> {
    let mut lines: Vec<_> = files.flat_map(|file| str::from_utf8(file).unwrap().lines()).collect();
    lines.sort_unstable();
    lines
}

fn content(volume: &Volume, path: &str) -> Vec<u8> {
    let mut content = Vec::new();
    volume.file(path).unwrap().unwrap().read_to_end(&mut content).unwrap();
    content
}

fn assert_no_seal_is_early(objects: &BTreeMap<String, Vec<u8>>) {
    for (dir, seal) in objects.iter().filter_map(|(key, seal)| Some((key.strip_suffix(SEAL)?, seal))) {
        let store = dir.split_once("sessions/").unwrap().0;
        let captures = serde_json::from_slice::<Seal>(seal).unwrap().captures;
        assert!(SEALED.iter().all(|name| objects.contains_key(&format!("{dir}{name}"))));
        assert!(captures.iter().all(|name| objects.contains_key(&format!("{store}files/{name}"))));
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 16, ..crate::seeded() })]

    #[test]
    fn listeners_that_are_killed_at_any_moment_lose_and_double_nothing(lives in prop::collection::vec(0..20u64, 1..5)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let (root, memory) = (fixture(), Arc::new(InMemory::new()));
        let bucket = slow(memory.clone());
        let mut journal = fs::File::create(root.path().join(JOURNAL)).unwrap();
        let mut ever = BTreeMap::new();
        for (number, life) in lives.into_iter().chain([999]).enumerate() {
            writeln!(journal, "{{\"line\":{number}}}").unwrap();
            let (archiver, life) = (archiver(root.path(), &bucket), Duration::from_millis(life * 1000 + 500));
            let _ = runtime.block_on(async { tokio::time::timeout(life, archiver.flush()).await.map(Result::unwrap) });
            drop(archiver);
            let now = runtime.block_on(objects(&bucket));
            assert_no_seal_is_early(&now);
            // So it cannot matter in which order two tries of one object land.
            for (key, content) in now.into_iter().filter(|(key, _)| !key.ends_with("progress.json")) {
                prop_assert_eq!(&*ever.entry(key).or_insert(content.clone()), &content);
            }
        }

        let volume = Volume::open(root.path()).unwrap();
        let [shelf] = runtime.block_on(discover(&(memory as Bucket))).unwrap().try_into().unwrap();
        let copy = Volume::shelved(shelf).unwrap();
        let mut events = Vec::new();
        prop_assert_eq!(copy.journals().unwrap(), volume.journals().unwrap());
        for (_, path) in volume.journals().unwrap() {
            prop_assert_eq!(content(&copy, &path), content(&volume, &path));
            events.push(content(&volume, &path));
        }
        let date = volume.dates().unwrap().remove(0);
        for session in volume.sessions(&date).unwrap() {
            let path = |name| format!("sessions/{date}/{session}/{name}");
            for path in SEALED.into_iter().chain([SEAL]).map(path) {
                prop_assert_eq!(content(&copy, &path), content(&volume, &path));
            }
            let timeline = content(&volume, &path("events.jsonl"));
            let is_own = |line: &&[u8]| !serde_json::from_slice::<crate::event::Event>(line).unwrap().is_journalled();
            events.extend(timeline.split_inclusive(|byte| *byte == b'\n').filter(is_own).map(Vec::from));
        }
        let by_date = ever.iter().filter(|(key, _)| key.starts_with("events/date=")).map(|(_, content)| content);
        prop_assert_eq!(sorted_lines(by_date), sorted_lines(events.iter()));
        prop_assert!(!ever.keys().any(|key| key.contains("private")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_capture_is_not_put_and_what_is_archived_is_not_put_again() {
    let (root, bucket): (_, Bucket) = (fixture(), Arc::new(InMemory::new()));
    let capture = fs::read_dir(root.path().join("files")).unwrap().next().unwrap().unwrap();
    fs::write(capture.path(), "other").unwrap();
    let first = archiver(root.path(), &bucket);
    first.flush().await.unwrap();
    assert_eq!(first.standing.metrics.sessions.get(), 4);
    assert!(!objects(&bucket).await.keys().any(|key| key.ends_with(capture.file_name().to_str().unwrap())));

    let second = archiver(root.path(), &bucket);
    second.flush().await.unwrap();
    assert!(second.standing.metrics.sessions.get() == 0 && second.standing.metrics.bytes.get() < 1000);
}

#[tokio::test(start_paused = true)]
async fn a_day_is_stamped_only_once_it_has_stopped_growing() {
    let (root, bucket): (_, Bucket) = (fixture(), Arc::new(InMemory::new()));
    let archiver = archiver(root.path(), &bucket);
    let stamped = || archiver.archived.state().progress.stamps.into_values().map(|it| it.is_some()).collect::<Vec<_>>();
    let _ = tokio::time::timeout(Duration::from_secs(60), archiver.run()).await;
    assert!(stamped().len() >= 2 && !stamped().contains(&true));
    let _ = tokio::time::timeout(Duration::from_secs(120), archiver.run()).await;
    assert!(!stamped().contains(&false) && archiver.verdict().unwrap().ok);
}

#[tokio::test(start_paused = true)]
async fn another_server_gets_everything_and_a_mistyped_one_costs_nothing() {
    let (root, [first, second]) = (fixture(), [(); 2].map(|()| Arc::new(InMemory::new()) as Bucket));
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusing: Bucket = Arc::new(object_store::local::LocalFileSystem::new_with_prefix(file.path()).unwrap());
    let way = Arc::new(Mutex::new((first.clone(), "first.test".to_owned())));
    let archiver = archiver_by(
        root.path(),
        Box::new({
            let way = way.clone();
            move || Ok(way.locked().clone())
        }),
    );
    let flush = async |bucket: &Bucket, server: &str| {
        *way.locked() = (bucket.clone(), server.into());
        archiver.flush().await.is_ok()
    };
    assert!(flush(&first, "first.test").await);
    let before = objects(&first).await;
    assert!(!flush(&refusing, "frist.test").await && flush(&first, "first.test").await);
    assert!(objects(&first).await.keys().eq(before.keys()));

    assert_eq!(archiver.archived.name_on("second.test"), archiver.archived.name_on("second.test"));
    assert!(flush(&second, "second.test").await);
    let after = objects(&second).await;
    assert_no_seal_is_early(&after);
    assert_eq!((seals(&second).await, after.len()), (4, before.len()));
}

#[tokio::test(start_paused = true)]
async fn a_session_of_many_files_holds_no_later_one_back_and_is_said_to_be_coming() {
    let (root, memory) = (fixture(), Arc::new(InMemory::new()));
    let (bucket, day) = (slow(memory.clone()), root.path().join("sessions/2026-12-25"));
    let mut sessions = fs::read_dir(day).unwrap().map(|entry| entry.unwrap().path());
    let (large, later) = (sessions.next().unwrap(), sessions.next().unwrap());
    let mut seal: Seal = serde_json::from_slice(&fs::read(large.join(SEAL)).unwrap()).unwrap();
    for content in (0..1000).map(|number| number.to_string()) {
        let name = crate::evidence::hash::sha256(content.as_bytes());
        fs::write(root.path().join("files").join(&name), content).unwrap();
        seal.captures.extend([name]);
    }
    fs::write(large.join(SEAL), serde_json::to_vec(&seal).unwrap()).unwrap();
    fs::rename(later.join(SEAL), root.path().join("aside")).unwrap();
    let archiver = archiver(root.path(), &bucket);
    let visit = async {
        sleep(Duration::from_secs(20)).await;
        fs::rename(root.path().join("aside"), later.join(SEAL)).unwrap();
        sleep(Duration::from_secs(40)).await;
    };
    tokio::select! { () = archiver.run() => {}, () = visit => {} }
    drop(archiver);
    assert_eq!(seals(&bucket).await, 3);

    let [shelf] = discover(&(memory as Bucket)).await.unwrap().try_into().unwrap();
    let progress = tokio::task::spawn_blocking(move || shelf.progress()).await.unwrap().unwrap().unwrap();
    assert!(progress.promises(large.file_name().unwrap().to_str().unwrap(), "", crate::event::Time::now()));
}

#[tokio::test(start_paused = true)]
async fn the_last_flush_copies_the_journal_though_a_session_fails() {
    let (root, folder) = (fixture(), tempfile::tempdir().unwrap());
    let bucket = crate::evidence::bucket::open_copy(folder.path()).unwrap();
    let archiver = archiver(root.path(), &bucket);
    let store = folder.path().join(archiver.uploader().await.unwrap().sensor.store().as_ref());
    fs::write(store.join("sessions"), "in the way").unwrap();
    assert!(archiver.flush().await.is_err());
    assert_eq!(fs::read_dir(store.join("journal")).unwrap().count(), archiver.volume.journals().unwrap().len());
}
