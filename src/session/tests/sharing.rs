//! What one visitor takes, of pods, the volume and the listener's time, leaves the others theirs.

use std::io::{BufRead, BufReader};
use std::sync::mpsc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::time::sleep;

use super::input::sftp;
use super::rig::{Rig, Visit, until};
use crate::event::{Body, Reason};
use crate::evidence::retention::{Accountant, Removal, Retention};
use crate::sandbox::memory::MemoryPool;
use crate::session::lifecycle::Keep;
use crate::wire::Program;

const MIB: usize = 1024 * 1024;

async fn with_pod(rig: &Rig, source: u8) -> Visit {
    let visit = rig.visit(source);
    assert_eq!(visit.output("echo a").await, "a\n");
    visit
}

#[tokio::test(start_paused = true)]
async fn in_a_full_pool_the_source_with_the_most_pods_gives_up_its_idlest() {
    let (rig, _) = Rig::new(json!({}), 5);
    let mut visits = Vec::new();
    for source in [2, 2, 1, 1, 1] {
        visits.push(with_pod(&rig, source).await);
    }
    visits[2].output("echo busy").await;
    let _newcomer = with_pod(&rig, 3).await;
    assert_eq!(
        visits.iter().map(|visit| visit.session.is_ending()).collect::<Vec<_>>(),
        [false, false, false, true, false]
    );
    assert_eq!(visits.remove(3).leave().end_reason().await, "displaced");

    // Now they hold 2, 2 and 1, and nobody is two ahead of one who has any.
    for source in [1, 2, 3] {
        let refused = rig.visit(source);
        refused.output("echo a").await;
        assert_eq!(refused.record.field("sandbox.refused", "reason"), ["max_sandboxes"]);
    }
    assert!(visits.iter().all(|visit| !visit.session.is_ending()));
}

#[tokio::test(start_paused = true)]
async fn a_place_that_was_freed_for_a_newcomer_is_not_taken_back_by_its_source() {
    let (rig, _) = Rig::new(json!({}), 2);
    let _held = [with_pod(&rig, 1).await, with_pod(&rig, 1).await];
    let (newcomer, greedy) = (rig.visit(2), rig.visit(1));
    let (served, refused) = tokio::join!(newcomer.output("echo a"), greedy.output("echo a"));
    assert!(served == "a\n" && refused.starts_with("sh: fork"));
}

#[tokio::test(start_paused = true)]
async fn connections_that_are_open_already_add_nothing_to_the_journal_past_the_allowance() {
    let (rig, _) = Rig::new(json!({"evidence": {"size": "8Mi"}}), 0);
    let (flood, waiting) = (rig.visit(1), rig.connect(1).unwrap());
    for _ in 0..500 {
        let (kind, target, data) = ("remote".into(), vec![b'x'; 4000].into(), Default::default());
        flood.connection.emit(Body::ForwardRequested { kind, target, data, originator: None });
    }
    assert!((55..65).contains(&rig.journalled("forward.requested").len()));
    assert_eq!((flood.record.events("forward.requested").len(), rig.journalled("evidence.gap").len()), (500, 1));
    waiting.refused().await;
    assert_eq!(rig.hub.registry.open(&waiting, "root", Keep::WhileConnected).err(), Some(Reason::Limit));
    assert!(rig.connect(1).is_none() && rig.connect(2).is_some());
    flood.leave();
    rig.settled().await;
    assert_eq!(rig.journalled("session.closed").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_source_pays_for_the_lines_that_say_its_files_were_removed_for_space() {
    let (rig, _) = Rig::new(json!({"evidence": {"size": "8Mi"}}), 0);
    for (last, reason) in [(1, Reason::Space), (2, Reason::Expired)] {
        let source = Some([192, 0, 2, last].into());
        (0..1500)
            .for_each(|_| rig.hub.removed(Removal { is_unarchived: false, reason, path: "files/a", size: 1, source }));
    }
    assert!(rig.connect(1).is_none() && rig.connect(2).is_some());
}

#[tokio::test(start_paused = true)]
async fn programs_that_read_nothing_fill_their_spools_and_cost_no_evidence() {
    let (rig, _) = Rig::new(json!({"evidence": {"size": "32Mi"}}), 12);
    // What older evidence takes.
    std::fs::File::create(rig.hub.store.private().join("filler")).unwrap().set_len(15 * MIB as u64).unwrap();
    let older = rig.visit(100).leave();
    older.end_reason().await;
    let mut retention = Retention::new(32 * MIB as u64, Duration::from_secs(86_400));
    retention.tend_for(&rig.hub.store, rig.hub.as_ref()).unwrap();

    let floods = (1..=12).map(async |source| {
        let visit = rig.visit(source);
        let deaf = visit.run("sleep");
        while !visit.session.is_ending() {
            deaf.controls.input(&[b'a' + source; 32 * 1024]).await;
            assert!(rig.hub.store.spooled() <= 2 * MIB as u64);
        }
        visit.leave()
    });
    for record in join_all(floods).await {
        assert_eq!(
            (record.end_reason().await, record.field("evidence.gap", "reason")),
            (json!("space"), vec![json!("space")])
        );
    }
    rig.settled().await;
    assert_eq!(rig.hub.store.spooled(), 0);
    assert!(rig.hub.store.used() < 26 * MIB as u64, "{} bytes are used", rig.hub.store.used());
    retention.tend_for(&rig.hub.store, rig.hub.as_ref()).unwrap();
    assert!(older.0.exists() && rig.journalled("evidence.removed").is_empty());
}

/// The session's lane is held for as long as this test likes, as by a slow hash. With one worker, any of its work that
/// waited on that worker would stop the neighbour too.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_visitors_screen_and_uploads_wait_off_the_worker_that_a_neighbour_needs() {
    let (rig, _) = Rig::new(json!({}), 2);
    let (slow, neighbour, uploader) = (with_pod(&rig, 1).await, with_pod(&rig, 2).await, rig.visit(1));
    let upload = uploader.start(Program::Sftp, None);
    upload.controls.input(&sftp(3, 7, b"/f", &[0, 0, 0, 0x1a, 0, 0, 0, 0])).await;
    until(|| !upload.printed().is_empty()).await;
    let releases = [&slow, &uploader].map(|visit| {
        let (recorder, (held, is_held), (release, released)) =
            (visit.session.recorder.clone(), mpsc::channel(), mpsc::channel::<()>());
        std::thread::spawn(move || recorder.lane.run(|| held.send(()).map(|()| released.recv())));
        is_held.recv().map(|()| release).unwrap()
    });

    let terminal = slow.run_in_terminal(Program::Command("echo drawn".into()));
    upload.controls.input(&sftp(4, 8, &[0, 0, 0, 7], b"")).await;
    until(|| slow.record.events("command.started").len() == 2).await;
    assert_eq!(neighbour.output("echo served").await, "served\n");
    assert!(terminal.printed().is_empty() && uploader.record.events("file.captured").is_empty());
    drop(releases);
    until(|| terminal.printed() == b"drawn\n" && uploader.record.events("file.captured").len() == 1).await;
}

#[tokio::test]
async fn a_standard_output_that_nobody_reads_stalls_no_visit_and_is_later_told_what_it_lacks() {
    let (reader, stdout) = std::io::pipe().unwrap();
    let rig = Rig::on(tempfile::tempdir().unwrap().into(), json!({}), MemoryPool::new(1), stdout);
    let visit = rig.visit(1);
    let event = || Body::ChannelRequested { kind: "env".into(), name: String::new(), value: "x".repeat(15_000) };
    (0..600).for_each(|_| visit.connection.emit(event()));
    assert_eq!(
        (visit.output("echo served").await, visit.record.events("channel.requested").len()),
        ("served\n".into(), 600)
    );
    let metrics = crate::metrics::render(&rig.hub.metrics.registry).unwrap();
    assert!(metrics.lines().any(|line| line.starts_with("skep_log_lines_dropped_total") && !line.ends_with(" 0")));

    let reading = std::thread::spawn(|| {
        BufReader::new(reader).lines().map(Result::unwrap).find(|line| line.contains("evidence.gap"))
    });
    while !reading.is_finished() {
        visit.connection.emit(Body::SessionJoined {});
        sleep(Duration::from_millis(20)).await;
    }
    assert!(reading.join().unwrap().unwrap().contains("standard output was not read"));
}
