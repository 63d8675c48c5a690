//! Whatever happens to the stores and to the index, a view answers as the files themselves do.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use proptest::prelude::*;
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::*;
use crate::Locked;
use crate::event::Time;
use crate::evidence::bucket::layout::{PROGRESS, Progress, piece};
use crate::evidence::bucket::{open_copy, shelf::discover};
use crate::evidence::read::Volume;
use crate::review::client::Client;
use crate::review::request::Order;
use crate::review::store::Store;
use crate::review::verify::{Seals, verify_kept};

const DAY: &str = "sessions/2026-12-25";
const JOURNAL: &str = "journal/2026-12-25.demo-listener-84f98999b6-7gjn5.jsonl";
const FIRST: &str = "35e7739842dc5df3";

#[derive(Default)]
struct Told {
    sessions: AtomicUsize,
    warnings: Mutex<Vec<String>>,
}

impl Watcher for Told {
    fn read(&self, sessions: usize) {
        self.sessions.fetch_add(sessions, Ordering::Relaxed);
    }
}

impl Observer for Told {
    fn warn(&self, message: &str) {
        self.warnings.locked().push(message.into());
    }
}

fn fixture() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1"))
}

fn copy(from: &Path, to: &Path, change: &dyn Fn(String) -> String) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        let (from, to) = (entry.path(), to.join(change(entry.file_name().into_string().unwrap())));
        match fs::read_to_string(&from) {
            Ok(text) => fs::write(to, change(text)).unwrap(),
            Err(_) if from.is_dir() => copy(&from, &to, change),
            Err(_) => drop(fs::copy(from, to).unwrap()),
        }
    }
}

fn store(honeypot: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    copy(fixture(), root.path(), &|text| text.replace("\"demo\"", &format!("\"{honeypot}\"")));
    root
}

fn local(root: &Path) -> Client {
    Client::local(Store::copy(root.into()).unwrap())
}

fn member((place, client): (usize, Client)) -> Member {
    Member { label: format!("store {place}"), address: place.to_string(), honeypot: None, shelf: None, client }
}

fn of(members: Members, dir: Option<PathBuf>) -> View {
    View::new(members, dir, Rules::with("").unwrap(), Atlas::default())
}

fn view(clients: Vec<Client>, index: Option<&Path>) -> (Client, Arc<Told>) {
    let told = Arc::new(Told::default());
    let members = Members::new(clients.into_iter().enumerate().map(member).collect(), Vec::new(), told.clone());
    (Client::of_view(of(members, index.map(Into::into)).into()), told)
}

fn answer(client: &Client, request: Request) -> Vec<Value> {
    let mut json = Vec::new();
    client.bytes(request).unwrap().read_to_end(&mut json).unwrap();
    serde_json::Deserializer::from_slice(&json).into_iter().map(|value| value.unwrap()).collect()
}

fn list(filter: Filter) -> Request {
    Request::Sessions { filter, page: Page::default() }
}

/// The answers to questions of every kind, without what only a view gives its rows.
fn answers(client: &Client) -> Vec<Vec<Value>> {
    let text = |text: &str| Some(text.to_owned());
    let questions = [
        list(Filter::default()),
        list(Filter { search: text("ROOT"), source: text("0.0.0.0/0"), ..Filter::default() }),
        list(Filter { command: text("uname"), ..Filter::default() }),
        list(Filter { hash: text("a81"), ..Filter::default() }),
        list(Filter { bait: true, ..Filter::default() }),
        Request::Sessions { filter: Filter::default(), page: Page { order: Order::Rarest, offset: 1, limit: Some(2) } },
        Request::Overview { since: None },
        Request::Metadata { filter: Filter::default() },
    ];
    let mut answers: Vec<_> = questions.into_iter().map(|request| answer(client, request)).collect();
    let rows = answers.iter_mut().flatten().filter_map(Value::as_object_mut);
    let assessment = serde_json::json!(Assessment { script_matches: Some(1), ..Assessment::default() });
    rows.for_each(|row| {
        row.retain(|name, _| name != "namespace" && name != "honeypot" && assessment.get(name).is_none())
    });
    answers
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..crate::seeded() })]

    #[test]
    fn the_index_follows_every_change_and_outlives_its_own_loss(
        steps in prop::collection::vec((0..8u8, any::<prop::sample::Index>(), any::<u64>()), 1..8),
    ) {
        let (runtime, root, index) = (Runtime::new().unwrap(), store("demo"), tempfile::tempdir().unwrap());
        let _inside = runtime.enter();
        let (plain, (indexed, _)) = (local(root.path()), view(vec![local(root.path())], Some(index.path())));
        let (day, journal, file) = (root.path().join(DAY), root.path().join(JOURNAL), index.path().join(index::file_name(index::VERSION)));
        let whole = fs::read(&journal).unwrap();
        prop_assert_eq!(answers(&indexed), answers(&plain));
        for (step, at, number) in steps {
            let mut sessions: Vec<_> = fs::read_dir(&day).unwrap().flatten().map(|entry| entry.path()).collect();
            sessions.sort();
            let (id, sealed) = (format!("{number:016x}"), fixture().join(DAY).join(FIRST));
            let add = || copy(&sealed, &day.join(&id), &|text| text.replace(FIRST, &id));
            match step {
                0 => add(),
                1 => {
                    add();
                    fs::remove_file(day.join(&id).join("seal.json")).unwrap();
                    prop_assert_eq!(answers(&indexed), answers(&plain));
                    add();
                }
                2 if sessions.len() > 1 => fs::remove_dir_all(at.get(&sessions)).unwrap(),
                2 | 3 => fs::write(&journal, &whole[..at.index(whole.len())]).unwrap(),
                4 => fs::write(&journal, &whole).unwrap(),
                5 => fs::remove_dir_all(index.path()).unwrap(),
                6 => fs::write(&file, vec![number as u8; 999]).unwrap(),
                _ => {
                    let bytes = fs::read(&file).unwrap();
                    fs::write(&file, &bytes[..at.index(bytes.len()) / 16384 * 16384]).unwrap();
                }
            }
            prop_assert_eq!(answers(&indexed), answers(&plain));
        }
    }
}

#[test]
fn only_what_is_new_is_read() {
    let (runtime, root, index) = (Runtime::new().unwrap(), store("demo"), tempfile::tempdir().unwrap());
    let _inside = runtime.enter();
    let read = || {
        let (client, told) = view(vec![local(root.path())], Some(index.path()));
        answers(&client);
        told.sessions.load(Ordering::Relaxed)
    };
    assert_eq!([read(), read()], [4, 0]);
    let id = "00000000000000aa";
    copy(&fixture().join(DAY).join(FIRST), &root.path().join(DAY).join(id), &|text| text.replace(FIRST, id));
    assert_eq!([read(), read()], [1, 0]);
}

#[test]
fn a_honeypot_in_two_stores_counts_once_and_two_honeypots_count_twice() {
    let (runtime, index) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let _inside = runtime.enter();
    let (whole, part, other) = (store("demo"), store("demo"), store("other"));
    fs::remove_dir_all(part.path().join(DAY).join(FIRST)).unwrap();
    let (twice, _) = view(vec![local(part.path()), local(whole.path())], Some(index.path()));
    let (mut found, mut wanted) = (answers(&twice), answers(&local(whole.path())));
    // Metadata comes store by store.
    [&mut found, &mut wanted].into_iter().for_each(|all| all.last_mut().unwrap().sort_by_key(Value::to_string));
    assert_eq!(found, wanted);
    let events = |client| answer(client, Request::Events { filter: Filter::default(), types: Vec::new() }).len();
    let alone = local(whole.path());
    assert_eq!(events(&twice), events(&alone));

    let (both, _) = view(vec![local(other.path()), local(whole.path())], Some(index.path()));
    let count =
        |client: &Client, name: &str| answer(client, Request::Overview { since: None })[0][name].as_u64().unwrap();
    let narrowed = both
        .clone()
        .narrowed(Narrowing { honeypot: Some("e2e-8e30ff80/other".into()), ..Narrowing::default() })
        .unwrap();
    for name in ["sessions", "connections", "logins", "captures"] {
        assert_eq!([count(&both, name), count(&narrowed, name)], [2 * count(&alone, name), count(&alone, name)]);
    }
    assert_eq!(events(&both), 2 * events(&alone));
}

#[test]
fn text_past_what_the_index_holds_is_still_found() {
    let (runtime, root, index) = (Runtime::new().unwrap(), store("demo"), tempfile::tempdir().unwrap());
    let _inside = runtime.enter();
    let path = root.path().join(DAY).join(FIRST).join("events.jsonl");
    let mut text = fs::read_to_string(&path).unwrap();
    let mut event: Value =
        serde_json::from_str(text.lines().find(|it| it.contains("command.started")).unwrap()).unwrap();
    for number in 0..200 {
        event["command"] = format!("{} needle{number}.", "x".repeat(1000)).into();
        text += &format!("{event}\n");
    }
    fs::write(path, text).unwrap();
    let (client, _) = view(vec![local(root.path())], Some(index.path()));
    let total = |text: &str| {
        answer(&client, list(Filter { command: Some(text.into()), ..Filter::default() }))[0]["total"].clone()
    };
    assert_eq!([total("needle0."), total("needle199."), total("needle200.")], [1, 1, 0]);
}

#[test]
fn a_store_that_fails_is_named_once_and_the_rest_answer() {
    let (runtime, index) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let _inside = runtime.enter();
    let gone = || Client::remote(Box::new(|| async { Err("no \x1b[2J route".into()) }.boxed()));
    let (client, told) = view(vec![gone(), local(fixture())], Some(index.path()));
    assert_eq!(answers(&client), answers(&local(fixture())));
    let [warning] = told.warnings.locked().clone().try_into().unwrap();
    assert!(warning.starts_with("store 0 is left out: no ") && !warning.contains('\x1b'), "{warning}");
    assert!(view(vec![gone(), gone()], Some(index.path())).0.bytes(list(Filter::default())).is_err());
}

#[test]
fn one_store_answers_where_no_index_can_be_kept() {
    let runtime = Runtime::new().unwrap();
    let _inside = runtime.enter();
    let nowhere = fixture().join("FORMAT/index");
    let (client, told) = view(vec![local(fixture())], Some(&nowhere));
    assert_eq!(answers(&client), answers(&local(fixture())));
    assert_eq!(told.warnings.locked().len(), 1);
    let (several, _) = view(vec![local(fixture()), local(fixture())], Some(&nowhere));
    assert!(several.bytes(list(Filter::default())).err().unwrap().to_string().contains("SKEP_INDEX_DIR"));
}

#[test]
fn an_index_that_is_deleted_while_it_is_filled_is_filled_again() {
    struct Deleter(Mutex<Option<PathBuf>>);
    impl Watcher for Deleter {
        fn read(&self, _: usize) {
            self.0.locked().take().into_iter().for_each(|dir| fs::remove_dir_all(dir).unwrap());
        }
    }
    impl Observer for Deleter {
        fn warn(&self, _: &str) {}
    }
    let (runtime, index) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (_inside, dir) = (runtime.enter(), Some(index.path().to_owned()));
    let members = Members::new(vec![member((0, local(fixture())))], Vec::new(), Arc::new(Deleter(dir.clone().into())));
    assert_eq!(answers(&Client::of_view(of(members, dir).into())), answers(&local(fixture())));
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&index.path().metadata().unwrap()) & 0o777, 0o700);
}

#[test]
fn a_session_that_has_left_one_store_is_read_from_the_other() {
    let (runtime, index, root) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap(), store("demo"));
    let _inside = runtime.enter();
    let both = || view(vec![local(root.path()), local(fixture())], Some(index.path())).0;
    answers(&both());
    fs::remove_dir_all(root.path().join(DAY).join(FIRST)).unwrap();
    let seal = Request::File { path: format!("{DAY}/{FIRST}/seal.json") };
    assert_eq!(answer(&both(), seal)[0]["session"], FIRST);
}

#[test]
fn an_export_of_one_honeypot_has_no_line_of_another_in_the_same_store() {
    let (runtime, index) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (_inside, joined, other) = (runtime.enter(), store("demo"), store("other"));
    fs::copy(other.path().join(JOURNAL), joined.path().join("journal/2026-12-25.other.jsonl")).unwrap();
    let narrowing = Narrowing { honeypot: Some("e2e-8e30ff80/demo".into()), ..Narrowing::default() };
    let client = view(vec![local(joined.path())], Some(index.path())).0.narrowed(narrowing).unwrap();
    let filter = Filter::default;
    for request in [Request::Events { filter: filter(), types: Vec::new() }, Request::Archive { filter: filter() }] {
        let mut bytes = Vec::new();
        client.bytes(request).unwrap().read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains("connection.opened") && !text.contains("\"honeypot\":\"other\""));
    }
}

#[test]
fn a_session_that_a_bucket_lacks_is_missing_unless_it_is_to_come() {
    let (runtime, root) = (Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let (_inside, store) = (runtime.enter(), root.path().join("stores/n/h/v"));
    copy(fixture(), &store, &|text| text);
    let journal = fs::read(store.join(JOURNAL)).unwrap();
    fs::remove_file(store.join(JOURNAL)).and_then(|()| fs::create_dir(store.join(JOURNAL))).unwrap();
    fs::write(store.join(piece(JOURNAL, journal.len() as u64)), journal).unwrap();
    let [shelf] = runtime.block_on(discover(&open_copy(root.path()).unwrap())).unwrap().try_into().unwrap();
    let client = Client::local(Store::of(Volume::shelved(shelf.clone()).unwrap()));
    let verify = |waiting_at| {
        let progress = Progress { waiting: [FIRST.into()].into(), waiting_at, ..Progress::default() };
        fs::write(store.join(PROGRESS), serde_json::to_vec(&progress).unwrap()).unwrap();
        let report = verify_kept(&client, Some(&shelf), None, Seals::default(), &|_, _| {}).unwrap();
        (report.intact, report.open, report.damaged.len())
    };
    fs::remove_file(store.join(DAY).join(FIRST).join("seal.json")).unwrap();
    assert_eq!([Some(Time::now()), None].map(verify), [(3, 1, 0), (3, 0, 1)]);
    fs::remove_dir_all(store.join(DAY).join(FIRST)).unwrap();
    assert_eq!([Some(Time::now()), None].map(verify), [(3, 1, 0), (3, 0, 1)]);
}

#[test]
fn an_earlier_releases_index_is_deleted_and_nothing_else_in_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let earlier = ["index-1.sqlite", "index-2.sqlite", "index-2.sqlite-wal", "index-2.sqlite-shm"];
    let others = ["index-99.sqlite", "index-2.sqlite.bak", "index.sqlite"];
    earlier.iter().chain(&others).for_each(|name| fs::write(folder.path().join(name), "passwords").unwrap());
    index::Home::at(folder.path()).unwrap();
    let left: Vec<_> = earlier.into_iter().chain(others).filter(|name| folder.path().join(name).exists()).collect();
    assert_eq!(left, others);
}
