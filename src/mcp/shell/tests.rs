//! Calls through the pump, to an in-memory witness.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::call::{Call, End, Reply};
use super::queue::CallQueue;
use crate::event::Reason;
use crate::session::lifecycle::Keep;
use crate::session::tests::rig::{Rig, Visit, until};

fn open(rig: &Rig) -> (Visit, CallQueue) {
    let visit = rig.try_visit(1, Keep::UntilIdle).unwrap();
    let queue = CallQueue::new(&visit.session);
    (visit, queue)
}

fn call(
    visit: &Visit,
    queue: &CallQueue,
    text: &str,
    cancelled: &CancellationToken,
) -> impl Future<Output = Reply> + use<> {
    let (connection, cancelled) = (visit.connection.clone(), cancelled.clone());
    queue.call(&visit.session, Call { connection, text: text.into(), timeout: Duration::from_secs(10), cancelled })
}

#[tokio::test(start_paused = true)]
async fn calls_that_come_one_by_one_are_recorded_as_meant_and_never_queued() {
    let (rig, _) = Rig::new(json!({}), 1);
    let (visit, queue) = open(&rig);
    for text in ["id", "uname"] {
        let Reply { output, end } = call(&visit, &queue, text, &CancellationToken::new()).await;
        assert_eq!((output.text.as_str(), end), ("ran\n", End::Exited(0)));
    }
    assert_eq!(visit.record.field("command.", "event_type"), ["command.started", "command.finished"].repeat(2));
    assert_eq!(
        (visit.record.recorded("stdin"), visit.record.recorded("stdout")),
        ("id\nuname\n".into(), "ran\r\n".repeat(2))
    );
}

#[tokio::test(start_paused = true)]
async fn of_twenty_calls_at_once_each_is_started_or_refused_and_whole() {
    let (rig, _) = Rig::new(json!({}), 1);
    let (visit, queue) = open(&rig);
    let texts: Vec<_> = (0..20).map(|number| format!("echo {} end-{number}", "x".repeat(20_000))).collect();
    let replies =
        join_all(texts.iter().map(|text| call(&visit, &queue, text, &CancellationToken::new())).collect::<Vec<_>>())
            .await;
    assert_eq!(replies.iter().filter(|reply| reply.end == End::Refused).count(), 4);
    assert_eq!(visit.record.field("command.started", "command"), texts[..16]);
    assert_eq!(visit.record.field("sandbox.refused", "command"), texts[16..]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_cancelled_or_outlived_by_its_session_while_it_waits_is_recorded() {
    let (rig, _) = Rig::new(json!({}), 1);
    let ((visit, queue), cancelled) = (open(&rig), CancellationToken::new());
    cancelled.cancel();
    let never = CancellationToken::new();
    let replies = [("cancelled", &cancelled), ("sleep", &never), ("outlived", &never)]
        .map(|(text, token)| call(&visit, &queue, text, token));
    until(|| !visit.record.events("command.started").is_empty()).await;
    assert_eq!(visit.record.field("command.queued", "command").len(), 3);
    visit.session.end(Reason::ClientClosed);
    assert_eq!(
        join_all(replies).await.iter().map(|reply| reply.end).collect::<Vec<_>>(),
        [End::Cancelled, End::SessionEnded, End::SessionEnded]
    );
    visit.record.end_reason().await;
    assert_eq!(visit.record.field("sandbox.refused", "command"), ["cancelled", "outlived"]);
    assert_eq!(visit.record.field("command.finished", "command"), ["sleep"]);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_will_not_stop_takes_its_shell_with_it_and_the_next_call_gets_a_new_one() {
    let (rig, _) = Rig::new(json!({}), 1);
    let ((visit, queue), never) = (open(&rig), CancellationToken::new());
    assert_eq!(call(&visit, &queue, "sleep", &never).await.end, End::TimedOut { with_shell: true });
    assert_eq!(call(&visit, &queue, "id", &never).await.end, End::Exited(0));
    assert_eq!(visit.record.field("command.finished", "timed_out"), [true, false]);
}
