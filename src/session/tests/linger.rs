//! `sandbox.linger`: how long a deserted pod stays, and whom it gives way to.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::rig::{Record, Rig, Visit, until};
use crate::Locked;
use crate::sandbox::memory::MemoryPool;

fn rig(limits: Value, pods: usize) -> (Rig, std::sync::Arc<MemoryPool>) {
    Rig::new(json!({"sandbox": {"linger": "9m"}, "limits": limits}), pods)
}

async fn busy(rig: &Rig, pool: &MemoryPool, source: u8) -> Visit {
    let visit = rig.visit(source);
    visit.output("echo a").await;
    pool.pods.locked().last().unwrap().witness.0.locked().is_busy = true;
    visit
}

async fn lingering(visit: Visit) -> Record {
    let record = visit.leave();
    until(|| !record.events("session.lingering").is_empty()).await;
    record
}

#[tokio::test(start_paused = true)]
async fn it_lasts_until_the_box_is_idle_or_its_time_or_the_sessions_is_up() {
    for (session_timeout, idle_after, seconds, reason) in
        [("1h", 60, 60, "client_closed"), ("1h", 9000, 540, "client_closed"), ("400s", 9000, 400, "session_timeout")]
    {
        let ((rig, pool), began) = (rig(json!({"sessionTimeout": session_timeout}), 1), Instant::now());
        let record = lingering(busy(&rig, &pool, 1).await).await;
        tokio::select! {
            () = sleep(Duration::from_secs(idle_after)) => pool.pod(0).witness.0.locked().is_busy = false,
            () = until(|| pool.pod(0).witness.has_got(|order| *order == crate::wire::Order::Collect)) => {}
        }
        assert_eq!(record.end_reason().await, reason);
        assert!((seconds..seconds + 5).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_visitor_who_is_sent_away_for_silence_leaves_a_lingering_pod_too() {
    let (rig, pool) = rig(json!({"idleTimeout": "5s"}), 1);
    let visit = busy(&rig, &pool, 1).await;
    assert_eq!(visit.session.unattended().await.as_str(), "idle_timeout");
    let record = lingering(visit).await;
    pool.pod(0).witness.0.locked().is_busy = false;
    assert_eq!(record.end_reason().await, "idle_timeout");
}

#[tokio::test(start_paused = true)]
async fn a_lingering_pod_goes_first_counts_against_no_source_and_is_not_rejoined() {
    let (rig, pool) = rig(json!({"maxSessionsPerSource": 3, "rejoinWindow": "1s"}), 4);
    let left = lingering(busy(&rig, &pool, 1).await).await;
    assert!(rig.hub.registry.rejoin(&rig.connect(1).unwrap(), "root").is_none());
    let present = [busy(&rig, &pool, 1).await, busy(&rig, &pool, 1).await, busy(&rig, &pool, 1).await];
    assert_eq!(rig.visit(2).output("echo mine").await, "mine\n");
    assert_eq!(left.end_reason().await, "displaced");
    assert!(present.iter().all(|visit| !visit.session.is_ending()));
}

#[tokio::test(start_paused = true)]
async fn a_source_that_keeps_leaving_pods_behind_loses_its_own_oldest() {
    let (rig, pool) = rig(json!({}), 6);
    let mut left = Vec::new();
    for source in [2, 1, 1, 1, 1, 1] {
        left.push(lingering(busy(&rig, &pool, source).await).await);
    }
    assert_eq!(left[1].end_reason().await, "displaced");
    let _newcomers = [busy(&rig, &pool, 3).await, busy(&rig, &pool, 4).await];
    assert_eq!(left[2].end_reason().await, "displaced");
    assert!(left[0].events("session.closed").is_empty());
}
