//! An ordinary visit, and the deadlines.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::json;
use tokio::time::Instant;

use super::rig::{Rig, until};
use crate::Locked;
use crate::wire::{Ending, Exit, Order};

#[tokio::test(start_paused = true)]
async fn a_visit_leaves_its_events_in_order_and_no_pod() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    assert_eq!(visit.output("echo hello").await, "hello\n");
    let record = visit.leave();
    assert_eq!(record.end_reason().await, "client_closed");
    let expected = [
        "connection.opened",
        "session.opened",
        "sandbox.claimed",
        "command.started",
        "command.finished",
        "connection.closed",
        "session.closed",
    ];
    assert_eq!(record.field("", "event_type"), expected);
    assert_eq!(record.field("", "seq"), [1, 2, 3, 4, 5, 6, 7]);
    assert_eq!(
        (record.field("command.started", "cwd"), record.recorded("stdout")),
        (vec![json!("/root")], "hello\n".into())
    );
    assert!(pool.pod(0).is_deleted.load(SeqCst));
}

#[tokio::test(start_paused = true)]
async fn input_larger_than_every_window_comes_back_whole_and_in_order() {
    let (rig, _) = Rig::new(json!({}), 1);
    let (visit, sent) = (rig.visit(1), (0..150_000).map(|number| format!("{number}\n")).collect::<String>());
    let cat = visit.run("cat");
    for piece in sent.as_bytes().chunks(32_000) {
        cat.controls.input(piece).await;
    }
    cat.controls.end_input();
    assert_eq!(cat.exit().await, Some(Exit::Code(0)));
    assert!(
        cat.printed() == sent.as_bytes() && rig.capture(&visit.record.events("file.captured")[0]) == sent.as_bytes()
    );
}

#[tokio::test(start_paused = true)]
async fn a_command_and_then_its_silent_session_each_meet_their_deadline() {
    let (rig, _) = Rig::new(json!({"limits": {"commandTimeout": "20s", "idleTimeout": "1m"}}), 1);
    let (visit, began) = (rig.visit(1), Instant::now());
    assert!(matches!(visit.run("sleep").exit().await, Some(Exit::Signal { number: 9, .. })));
    assert_eq!(
        (began.elapsed().as_secs(), visit.record.field("command.finished", "timed_out")),
        (20, vec![json!(true)])
    );
    visit.session.ended().await;
    assert_eq!((began.elapsed().as_secs(), visit.leave().end_reason().await), (60, json!("idle_timeout")));
}

#[tokio::test(start_paused = true)]
async fn a_membership_that_is_never_begun_does_not_keep_its_session() {
    let (rig, _) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    drop(visit.session.enter().unwrap());
    assert_eq!(visit.leave().end_reason().await, "client_closed");
}

#[tokio::test(start_paused = true)]
async fn a_memory_kill_is_the_reason_although_the_visitor_was_seen_to_leave_first() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    visit.output("echo a").await;
    pool.pod(0).witness.0.locked().ending = Some(Ending::OutOfMemory);
    assert_eq!(visit.leave().end_reason().await, "out_of_memory");
}

#[tokio::test(start_paused = true)]
async fn what_was_seen_while_the_stream_was_down_comes_once_over_the_next() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    visit.output("write /a before").await;
    let witness = pool.pod(0).witness.clone();
    witness.break_stream();
    witness.0.locked().write("/b", "meanwhile");
    until(|| witness.has_got(|order| *order == Order::Collect)).await;
    let record = visit.leave();
    assert_eq!(record.end_reason().await, "stream_lost");
    assert_eq!(record.field("file.captured", "path"), ["/a", "/b"]);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_reaches_its_size_says_once_that_something_is_left_out() {
    let (rig, _) = Rig::new(json!({"evidence": {"maxSessionSize": "64Ki", "maxFileSize": "64Ki"}}), 1);
    let visit = rig.visit(1);
    let cat = visit.run("cat");
    cat.controls.input(&[b'x'; 100_000]).await;
    cat.exit().await;
    let record = visit.leave();
    assert_eq!(record.end_reason().await, "max_session_size");
    assert_eq!(record.field("evidence.gap", "reason"), ["max_session_size"]);
}
