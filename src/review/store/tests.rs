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
