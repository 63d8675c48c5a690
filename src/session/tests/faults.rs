//! A disk that fails, and a listener that dies.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;

use super::rig::{Record, Rig, until};
use crate::Locked;
use crate::event::Reason;
use crate::sandbox::memory::{MemoryLease, MemoryPod, MemoryPool};
use crate::sandbox::pod::Pod;
use crate::session::lifecycle::Keep;
use crate::wire::{Order, Program, Spawn};

fn is_on_record(record: &Record, order: &Order) -> bool {
    match order {
        Order::Spawn(Spawn { program: Program::Command(command), .. }) => {
            record.field("command.started", "command").contains(&json!(str::from_utf8(command).unwrap()))
        }
        Order::Input { data, .. } => record.recorded("stdin").contains(str::from_utf8(data).unwrap()),
        _ => true,
    }
}

/// The README's second promise.
#[tokio::test(start_paused = true)]
async fn nothing_goes_unrecorded_at_whichever_write_the_disk_fails() {
    for writes in 0.. {
        let (rig, pool) = Rig::new(json!({}), 1);
        rig.fail_disk_after(Some(writes));
        let mut record = None;
        if let Some(visit) = rig.try_visit(1, Keep::WhileConnected) {
            let (own, unrecorded) = (visit.record.clone(), Arc::new(std::sync::Mutex::new(Vec::new())));
            let noted = unrecorded.clone();
            let watch = move |order: &Order| noted.locked().extend((!is_on_record(&own, order)).then(|| order.clone()));
            *pool.on_order.locked() = Some(Arc::new(watch));
            visit.output("write /a first").await;
            let cat = visit.run("cat");
            cat.controls.input(b"piped\n").await;
            cat.controls.end_input();
            cat.exit().await;
            visit.output("write /b second").await;
            assert!(visit.record.recorded("stdout").contains(str::from_utf8(&cat.printed()).unwrap()));
            assert_eq!(*unrecorded.locked(), [], "after {writes} writes");
            record = Some(visit.leave());
        }
        until(|| rig.hub.store.failure().is_some() || rig.hub.metrics.sessions_open.get() == 0).await;
        let has_failed = rig.hub.store.failure().is_some();
        sleep(Duration::from_secs(5)).await;
        rig.mend_disk();
        rig.hub.registry.recover(Reason::NotRecording, HashMap::new()).unwrap();
        rig.settled().await;

        if let Some((record, pod)) = record.zip(pool.pods.locked().first()) {
            let was_run =
                |path: &&str| pod.witness.has_got(|order| format!("{order:?}").contains(&format!("write {path}")));
            let written: Vec<_> = ["/a", "/b"].into_iter().filter(was_run).collect();
            let captured = record.events("file.captured").into_iter().filter(|event| event["via"] == "write");
            let paths: Vec<_> = captured
                .inspect(|event| assert!(!rig.capture(event).is_empty()))
                .map(|event| event["path"].clone())
                .collect();
            assert_eq!(paths, written, "after {writes} writes");
            assert_eq!(record.field("command.started", "command_id"), record.field("command.finished", "command_id"));
            assert_eq!(record.events("connection.closed").is_empty(), !record.events("evidence.gap").is_empty());
            assert_eq!(rig.journalled("session.closed").len(), 1, "after {writes} writes");
            assert!(pod.is_deleted.load(SeqCst));
        }
        if !has_failed {
            return assert!(writes > 30, "a visit takes more writes than {writes}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_observation_that_was_not_stored_is_not_acknowledged_and_its_pod_is_kept() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    visit.output("echo a").await;
    let pod = pool.pod(0);
    rig.fail_disk_after(Some(0));
    pod.witness.0.locked().write("/tmp/bot", "content");
    until(|| pod.witness.has_got(|order| *order == Order::Collect)).await;
    let record = visit.leave();
    sleep(Duration::from_secs(120)).await;
    assert!(!pod.witness.has_got(|order| matches!(order, Order::Ack { .. })) && !pod.is_deleted.load(SeqCst));
    rig.mend_disk();
    assert_eq!(record.end_reason().await, "not_recording");
    assert_eq!(rig.capture(&record.events("file.captured")[0]), b"content");
    assert_eq!(record.field("evidence.gap", "reason"), ["not_recording"]);
}

#[tokio::test(start_paused = true)]
async fn a_seal_is_tried_again_although_the_volume_was_mended_before_it_failed_once_more() {
    let (rig, _) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    rig.fail_disk_after(Some(2));
    let record = visit.leave();
    for writes in [1, 2, 3] {
        until(|| rig.hub.store.failure().is_some()).await;
        rig.mend_disk();
        rig.fail_disk_after((writes < 3).then_some(writes));
    }
    rig.settled().await;
    assert_eq!((record.end_reason().await, rig.journalled("session.closed").len()), (json!("client_closed"), 1));
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_stops_on_a_failed_volume_leaves_the_pod_to_its_successor() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let visit = rig.visit(1);
    visit.output("echo a").await;
    rig.fail_disk_after(Some(0));
    pool.pod(0).witness.0.locked().write("/tmp/bot", "content");
    visit.session.ended().await;
    visit.leave();
    rig.hub.stop().await;
    assert!(!pool.pod(0).is_deleted.load(SeqCst) && rig.hub.store.unfinished().unwrap().len() == 1);
}

#[tokio::test(start_paused = true)]
async fn a_successor_seals_what_was_left_also_where_the_metadata_is_empty() {
    let (rig, pool) = Rig::new(json!({}), 1);
    let (served, waiting) = (rig.visit(1), rig.visit(2));
    served.output("echo a").await;
    pool.is_cold.store(true, SeqCst);
    let scp = waiting.run("scp -t /tmp");
    scp.controls.input(b"C0644 9 bot\nhalf").await;
    until(|| waiting.record.recorded("stdin").contains("bot")).await;

    // The volume as a loss of power would leave it.
    let copy = Arc::new(tempfile::tempdir().unwrap());
    assert!(
        std::process::Command::new("cp").arg("-aT").arg(rig.root.path()).arg(copy.path()).status().unwrap().success()
    );
    let [served, waiting] = [&served, &waiting]
        .map(|visit| Record(copy.path().join(visit.record.0.strip_prefix(rig.root.path()).unwrap())));
    fs::write(served.0.join("metadata.json"), "").unwrap();
    let orphan = Arc::new(MemoryPod::default());
    let (stream, _) = orphan.witness.attach(0).await;
    stream.link.send(Order::Claim { session: "s".into(), user: "root".into() });
    until(|| orphan.witness.has_got(|order| matches!(order, Order::Claim { .. }))).await;
    orphan.witness.0.locked().write("/late", "content");

    let next = Rig::on(copy, json!({}), MemoryPool::new(0), std::io::sink());
    let orphans = HashMap::from([("pod-0".into(), Box::new(MemoryLease(orphan.clone())) as Box<dyn Pod>)]);
    next.hub.registry.recover(Reason::Interrupted, orphans).unwrap();
    next.settled().await;
    assert_eq!([served.end_reason().await, waiting.end_reason().await], ["interrupted", "interrupted"]);
    assert!(served.text("metadata.json").contains(r#""src_ip": "192.0.2.1""#));
    assert_eq!((served.field("file.captured", "path"), orphan.is_deleted.load(SeqCst)), (vec![json!("/late")], true));
    assert_eq!(waiting.field("sandbox.refused", "command"), ["scp -t /tmp"]);
    assert_eq!(next.capture(&waiting.events("file.captured")[0]), b"half");
}
