//! Works out a Honeypot's conditions, without a client.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    api::{ListenerStatus, Verdict, condition},
    operator::problem::Problem,
};

/// The most that an Event's note may hold.
const MAX_MESSAGE_BYTES: usize = 1024;

/// `serving` says whether the current listener is up, and `answer` is what a listener last said.
pub fn conditions(
    previous: &[Condition],
    generation: Option<i64>,
    serving: Result<(), Problem>,
    answer: Option<&ListenerStatus>,
    archived: Option<&Verdict>,
    now: Timestamp,
) -> Vec<Condition> {
    let make = |kind: &str, status: &str, reason: &str, message: &str| {
        let unchanged = previous.iter().find(|old| old.type_ == kind && old.status == status);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: one_word(reason),
            message: one_line(message),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(now), |old| old.last_transition_time.clone()),
        }
    };
    let relay = |kind: &str, verdict: Option<Option<&Verdict>>| match verdict {
        Some(Some(verdict)) => make(kind, if verdict.ok { "True" } else { "False" }, &verdict.reason, &verdict.message),
        Some(None) => make(kind, "Unknown", "Checking", "The listener has no result yet."),
        None => make(kind, "Unknown", "ListenerSilent", "No listener answers."),
    };

    let problem = match (serving, readiness(answer)) {
        // A listener that cannot open its volume would seem to be starting for ever.
        (Err(start), Err(cause)) if !start.stalled && cause.reason == "VolumeUnwritable" => Some(cause),
        (serving, ready) => serving.and(ready).err(),
    };
    let mut conditions = vec![
        match &problem {
            None => make(condition::READY, "True", "Serving", "Visitors get a shell, contained and recorded."),
            Some(problem) => make(condition::READY, "False", &problem.reason, &problem.message),
        },
        relay(condition::CONTAINED, answer.map(|answer| answer.contained.as_ref())),
        relay(condition::RECORDING, answer.map(|answer| answer.recording.as_ref())),
    ];
    if archived.is_some() || answer.is_none() && previous.iter().any(|old| old.type_ == condition::ARCHIVED) {
        conditions.push(relay(condition::ARCHIVED, answer.map(|_| archived)));
    }
    conditions.extend(problem.map(|Problem { reason, message, stalled }| {
        make(if stalled { condition::STALLED } else { condition::RECONCILING }, "True", &reason, &message)
    }));
    conditions
}

fn readiness(answer: Option<&ListenerStatus>) -> Result<(), Problem> {
    let Some(answer) = answer else {
        let message = "The listener does not answer on port 9090. The operator must be able to reach its pod.";
        return Err(Problem::waiting("ListenerSilent", message));
    };
    // Sandboxes come first: where none starts, containment cannot be shown either.
    let verdicts = [&answer.sandboxes, &answer.contained, &answer.recording];
    if let Some(bad) = verdicts.into_iter().flatten().find(|verdict| !verdict.ok) {
        return Err(Problem::stalled(&bad.reason, &bad.message));
    }
    if verdicts.iter().any(|verdict| verdict.is_none()) {
        return Err(Problem::waiting("Checking", "The listener is starting a sandbox, to show that it is contained."));
    }
    Ok(())
}

pub fn one_word(reason: &str) -> String {
    let word: String = reason.chars().filter(char::is_ascii_alphanumeric).take(64).collect();
    if word.is_empty() { "Unknown".into() } else { word }
}

/// Makes a message safe to print, whatever a listener put in it.
pub fn one_line(message: &str) -> String {
    let mut line = message.replace(char::is_control, " ");
    line.truncate(line.floor_char_boundary(MAX_MESSAGE_BYTES));
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn healthy() -> ListenerStatus {
        let good = || Some(Verdict::good("Fine", ""));
        ListenerStatus { contained: good(), recording: good(), sandboxes: good(), ..ListenerStatus::default() }
    }

    fn summary(conditions: &[Condition]) -> Vec<String> {
        conditions.iter().map(|c| format!("{}={} {}", c.type_, c.status, c.reason)).collect()
    }

    #[test]
    fn silence_is_unknown_and_never_ready() {
        assert_eq!(
            summary(&conditions(&[], None, Ok(()), None, None, Timestamp::UNIX_EPOCH)),
            [
                "Ready=False ListenerSilent",
                "Contained=Unknown ListenerSilent",
                "Recording=Unknown ListenerSilent",
                "Reconciling=True ListenerSilent"
            ]
        );
    }

    #[test]
    fn a_bad_verdict_stalls_and_moves_only_the_times_of_what_changed() {
        let (then, now) = (Timestamp::UNIX_EPOCH, Timestamp::from_second(60).unwrap());
        let before = conditions(&[], Some(1), Ok(()), Some(&healthy()), None, then);
        assert_eq!(summary(&before), ["Ready=True Serving", "Contained=True Fine", "Recording=True Fine"]);

        let open = ListenerStatus { contained: Some(Verdict::bad("Open", "a\x1b[2Jb")), ..healthy() };
        let after = conditions(&before, Some(1), Ok(()), Some(&open), None, now);
        assert_eq!(
            summary(&after),
            ["Ready=False Open", "Contained=False Open", "Recording=True Fine", "Stalled=True Open"]
        );
        assert_eq!(after.iter().map(|c| c.last_transition_time.0).collect::<Vec<_>>(), [now, now, then, now]);
        assert_eq!(after[1].message, "a [2Jb");
    }
}
