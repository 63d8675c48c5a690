//! A store whose files are damaged.

use std::fs;
use std::path::Path;

use super::*;
use crate::review::request::Page;

fn answer(store: &Store, request: Request) -> Vec<u8> {
    let mut out = Vec::new();
    store.answer(request, &mut out).unwrap();
    out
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
