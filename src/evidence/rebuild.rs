//! Makes up for a `metadata.json` that a loss of power has damaged, from the session's events.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::format::{FORMAT, Metadata};
use crate::event::{Body, Event, Origin, Reason, Time};

/// A session's metadata as it is first written.
pub(crate) fn initial(session: String, origin: Origin, username: String, started: Time) -> Metadata {
    Metadata {
        format: FORMAT,
        session,
        origin,
        username,
        client_version: None,
        hassh: None,
        started,
        ended: None,
        end_reason: None,
        pod: None,
        image: None,
        image_digest: None,
        counts: Default::default(),
        indicators: Default::default(),
    }
}

/// Who came, when, and to which pod; `date` and `session` name the directory. Counts and indicators are left to the
/// caller. Without a single event, the session is known only as damaged.
pub(crate) fn metadata(date: &str, session: &str, events: impl Iterator<Item = Event>) -> Metadata {
    let day = date.parse::<Date>().unwrap_or_default();
    let [first, last] = [jiff::civil::Time::MIN, jiff::civil::time(23, 59, 59, 999_999_000)]
        .map(|time| Time(TimeZone::UTC.to_timestamp(day.to_datetime(time)).unwrap_or_default()));
    let mut rebuilt: Option<Metadata> = None;
    for Event { time, body, origin, .. } in events {
        // The directory is named for the day of the start, which came a moment before `session.opened`.
        let started = time.clamp(first, last);
        let metadata = rebuilt.get_or_insert_with(|| initial(session.into(), origin.clone(), String::new(), started));
        match body {
            Body::SessionOpened { username } => {
                (metadata.origin, metadata.username, metadata.started) =
                    (origin, username.unwrap_or_default(), started);
            }
            Body::SandboxClaimed { pod, .. } => metadata.pod = Some(pod),
            Body::SessionClosed { reason, .. } => (metadata.ended, metadata.end_reason) = (Some(time), Some(reason)),
            _ => {}
        }
    }
    rebuilt.unwrap_or_else(|| Metadata {
        ended: Some(first),
        end_reason: Some(Reason::Damaged),
        ..initial(session.into(), Origin::none("", ""), String::new(), first)
    })
}
