//! Whatever happens to the index, the answers are those that the files give.

use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::review::filter::Filter;
use crate::review::request::Page;

fn answer(store: &Store, request: Request) -> Vec<u8> {
    let mut out = Vec::new();
    store.answer(request, &mut out).unwrap();
    out
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 32, ..crate::seeded() })]

    #[test]
    fn damage_to_the_index_and_removed_sessions_change_no_answer(
        steps in prop::collection::vec((0..3u8, any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let fixture = Store::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")).unwrap();
        let copy = tempfile::tempdir().unwrap();
        unpack(&answer(&fixture, Request::Archive { filter: Filter::default() })[..], copy.path()).unwrap();
        let (indexed, plain) = (Store::on_volume(copy.path().into()), Store::copy(copy.path().into()).unwrap());
        indexed.catch_up().unwrap();
        let volume = Volume::open(copy.path()).unwrap();
        let date = volume.dates().unwrap().remove(0);
        let day = indexed.index.path(&date).unwrap();

        for (step, at, byte) in steps {
            let (mut bytes, sessions) = (fs::read(&day).unwrap(), volume.sessions(&date).unwrap());
            match step {
                _ if bytes.is_empty() => {}
                0 => *at.get_mut(&mut bytes) = byte,
                1 => bytes.truncate(at.index(bytes.len())),
                _ => fs::remove_dir_all(copy.path().join("sessions").join(&date).join(at.get(&sessions))).unwrap(),
            }
            fs::write(&day, bytes).unwrap();
            let list = || Request::Sessions { filter: Filter::default(), page: Page::default() };
            prop_assert_eq!(answer(&indexed, list()), answer(&plain, list()));
        }
    }
}

#[test]
fn a_session_whose_metadata_is_empty_is_rebuilt_from_its_events_or_else_listed_as_damaged() {
    let fixture = Store::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1")).unwrap();
    let copy = tempfile::tempdir().unwrap();
    unpack(&answer(&fixture, Request::Archive { filter: Filter::default() })[..], copy.path()).unwrap();
    let store = Store::copy(copy.path().into()).unwrap();
    let list = |request| -> Vec<serde_json::Value> {
        serde_json::Deserializer::from_slice(&answer(&store, request)).into_iter().map(|value| value.unwrap()).collect()
    };
    // The start is known only as closely as its first event, and no event names the image.
    let metadata = || {
        let mut all = list(Request::Metadata { filter: Filter::default() });
        all.iter_mut()
            .for_each(|one| ["started", "image", "image_digest"].iter().for_each(|name| drop(one[name].take())));
        all
    };
    let (before, volume) = (metadata(), Volume::open(copy.path()).unwrap());
    let date = volume.dates().unwrap().remove(0);
    let empty = |session: &String, name| {
        fs::write(copy.path().join("sessions").join(&date).join(session).join(name), "").unwrap()
    };
    let sessions = volume.sessions(&date).unwrap();
    sessions.iter().for_each(|session| empty(session, "metadata.json"));
    assert_eq!((before.len(), metadata()), (4, before));

    empty(&sessions[0], "events.jsonl");
    let listed = list(Request::Sessions { filter: Filter::session(&sessions[0]), page: Page::default() });
    assert_eq!((&listed[0]["total"], &listed[1]["end_reason"]), (&1.into(), &"damaged".into()));
}
