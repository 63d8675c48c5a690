//! `sandbox.replay`: what is learnt, who gets it, and what the record says.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::rig::{Record, Rig, Visit, until};
use crate::Locked;
use crate::sandbox::memory::MemoryPool;
use crate::wire::{Attempt, Exit, Gap, Observation, Program};

const MAX_PODS: usize = 8;

struct School {
    rig: Rig,
    pool: Arc<MemoryPool>,
}

impl School {
    /// Early in an hour, since no trust passes the end of one.
    async fn new(mut sandbox: Value) -> Self {
        sandbox["replay"] = sandbox.get("replay").cloned().unwrap_or(true.into());
        let (rig, pool) = Rig::new(json!({"sandbox": sandbox}), MAX_PODS);
        sleep(Duration::from_secs(3605 - SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() % 3600)).await;
        Self { rig, pool }
    }

    /// Three visits of two sources, over more than a minute. Returns the last.
    async fn teach_with(&self, visiting: impl AsyncFn(&Visit)) -> Record {
        let mut last = None;
        for source in [1, 2, 1] {
            sleep(Duration::from_secs(41)).await;
            let visit = self.rig.visit(source);
            visiting(&visit).await;
            last.insert(visit.leave()).end_reason().await;
        }
        last.unwrap()
    }

    async fn teach(&self, command: &str) -> Record {
        self.teach_with(async |visit| drop(visit.output(command).await)).await
    }

    async fn is_replayed(&self, source: u8, command: &str) -> bool {
        let visit = self.rig.visit(source);
        visit.output(command).await;
        let record = visit.leave();
        record.end_reason().await;
        !record.events("command.replayed").is_empty()
    }
}

#[tokio::test(start_paused = true)]
async fn a_learnt_answer_takes_no_pod_and_its_record_names_the_session_in_which_it_ran() {
    let school = School::new(json!({})).await;
    let real = school.teach("echo same").await;
    let visit = school.rig.visit(3);
    let run = visit.run("echo same");
    run.controls.end_input();
    assert_eq!((run.exit().await, run.printed()), (Some(Exit::Code(0)), b"same\n".into()));
    let record = visit.leave();
    record.end_reason().await;
    assert_eq!(school.pool.pods.locked().len(), 3);
    assert_eq!(record.field("command.", "event_type"), ["command.started", "command.replayed", "command.finished"]);
    assert_eq!(record.field("command.replayed", "replayed_from"), real.field("session.opened", "session"));
    assert_eq!(
        (record.recorded("stdout"), record.field("command.started", "cwd")),
        ("same\n".into(), vec![json!("/root")])
    );
    assert!(record.text("transcript.txt").contains("(replayed) /root$ echo same\nsame\n"));

    sleep(Duration::from_secs(83)).await;
    assert!(!school.is_replayed(3, "echo same").await, "it was seen to hold for only 82 s");
    assert!(school.is_replayed(3, "echo same").await);
}

#[tokio::test(start_paused = true)]
async fn it_is_off_by_default() {
    let school = School::new(json!({"replay": crate::api::additions::SandboxAdditions::default().replay})).await;
    school.teach("echo same").await;
    assert!(!school.is_replayed(3, "echo same").await);
}

#[tokio::test(start_paused = true)]
async fn what_differs_or_writes_or_leaves_something_running_is_not_learnt() {
    let school = School::new(json!({})).await;
    for command in ["session", "write /tmp/a b", "daemon", "echo $SSH_CLIENT", &format!("echo {}", "x".repeat(9000))] {
        school.teach(command).await;
        assert!(!school.is_replayed(3, command).await, "{command}");
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_else_the_witness_reports_counts_against_a_command() {
    let school = School::new(json!({})).await;
    let observations = [
        Observation::BaitRead { path: "/bait".into() },
        Observation::Attempted { kind: Attempt::Dns, target: "a.test".into(), count: 1 },
        Observation::Deleted { path: "/etc/motd".into() },
        Observation::Gap { cause: Gap::NoSeccomp, detail: String::new() },
    ];
    for (number, observation) in observations.into_iter().enumerate() {
        let command = format!("echo {number}");
        let visiting = async |visit: &Visit| {
            visit.output(&command).await;
            school.pool.pods.locked().last().unwrap().witness.0.locked().observe(observation.clone(), None);
        };
        school.teach_with(visiting).await;
        assert!(!school.is_replayed(3, &command).await, "{observation:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_learnt_after_an_earlier_command_or_replayed_in_a_session_that_has_a_pod() {
    let school = School::new(json!({})).await;
    school.teach_with(async |visit| drop([visit.output("echo first").await, visit.output("echo second").await])).await;
    assert_eq!([school.is_replayed(3, "echo first").await, school.is_replayed(3, "echo second").await], [true, false]);
    let visit = school.rig.visit(3);
    for command in ["echo first", "echo first", "write /a b", "echo first"] {
        visit.output(command).await;
    }
    assert_eq!(visit.record.field("command.replayed", "command_id"), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn input_that_comes_late_and_a_terminal_each_get_a_pod() {
    let school = School::new(json!({})).await;
    school.teach("cat").await;
    assert!(school.is_replayed(3, "cat").await);
    for delay in [0, 200, 5000] {
        let visit = school.rig.visit(3);
        let run = visit.run("cat");
        sleep(Duration::from_millis(delay)).await;
        run.controls.input(b"late").await;
        run.controls.end_input();
        run.exit().await;
        assert_eq!(run.printed(), b"late", "after {delay} ms");
    }
    let visit = school.rig.visit(3);
    let run = visit.run_in_terminal(Program::Command("cat".into()));
    run.controls.end_input();
    run.exit().await;
    assert_eq!((visit.record.events("command.replayed").len(), visit.record.events("sandbox.claimed").len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_source_whose_files_are_remembered_gets_a_pod() {
    let school = School::new(json!({"remember": "1h"})).await;
    school.teach("echo same").await;
    let earlier = school.rig.visit(2);
    earlier.output("write /root/a b").await;
    assert_eq!([school.is_replayed(1, "echo same").await, school.is_replayed(2, "echo same").await], [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_visitor_who_waits_for_a_pod_is_answered_once_the_answer_is_known() {
    let school = School::new(json!({})).await;
    school.teach("cat").await;
    sleep(Duration::from_secs(100)).await;
    let checker = school.rig.visit(1);
    let check = checker.run("cat");
    until(|| !checker.record.events("command.started").is_empty()).await;
    school.pool.is_cold.store(true, Ordering::SeqCst);
    let waiter = school.rig.visit(2);
    let run = waiter.run("cat");
    run.controls.end_input();
    until(|| !waiter.record.events("command.queued").is_empty()).await;
    check.controls.end_input();
    assert_eq!((run.exit().await, waiter.record.events("command.replayed").len()), (Some(Exit::Code(0)), 1));
}

#[tokio::test(start_paused = true)]
async fn a_trusted_answer_is_checked_in_a_pod_now_and_then_and_given_all_the_same_if_there_is_none() {
    let school = School::new(json!({})).await;
    school.teach("echo same").await;
    sleep(Duration::from_secs(900)).await;
    assert!(!school.is_replayed(1, "echo same").await, "its trust had lapsed");
    sleep(Duration::from_secs(301)).await;
    assert_eq!([school.is_replayed(1, "echo same").await, school.is_replayed(1, "echo same").await], [false, true]);
    sleep(Duration::from_secs(301)).await;
    let holders: Vec<_> = (10..10 + MAX_PODS as u8).map(|source| school.rig.visit(source)).collect();
    for holder in &holders {
        holder.output("echo held").await;
    }
    assert!(school.is_replayed(1, "echo same").await);
}
