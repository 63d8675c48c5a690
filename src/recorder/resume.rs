//! Takes up the record of a session that was left unsealed, by a listener that died or a volume that took no writes.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::budget::{Budget, CAPTURE_OVERHEAD};
use super::capture::Capturing;
use super::end::EndSignal;
use super::record::{Recorder, RecorderContext};
use super::seal;
use super::source::EventSource;
use crate::event::{Body, Capture, Event, Finished, Reason, Time};
use crate::evidence::format::{Change, Metadata};
use crate::evidence::writer::{Log, Resumed, SessionWriter, Unfinished};

/// A session that only its pod's collection and its seal are missing from.
pub(crate) struct Reopened {
    pub recorder: Arc<Recorder>,
    /// It had a pod, and had not yet written its last event.
    pub awaits_collection: bool,
}

/// Closes, with `reason`, what was open when the record stops. `None` if the session had its seal already.
pub(crate) fn resume(
    context: &Arc<RecorderContext>,
    session: Unfinished,
    reason: Reason,
) -> io::Result<Option<Reopened>> {
    match session.resume(&context.store)? {
        Resumed::Done => Ok(None),
        Resumed::Unjournalled { metadata, closed, seal } => {
            seal::announce(context, &metadata, *closed, seal).map(|()| None)
        }
        Resumed::Unsealed { metadata, writer } => reopen(context, *metadata, *writer, reason).map(Some),
    }
}

fn reopen(
    context: &Arc<RecorderContext>,
    metadata: Metadata,
    writer: SessionWriter,
    reason: Reason,
) -> io::Result<Reopened> {
    let (had_pod, first) = (metadata.pod.is_some(), EventSource::new(metadata.origin.clone(), 0));
    let (events, changes) = (writer.read::<Event>(Log::Events), writer.read::<Change>(Log::Changes));
    let uploads = writer.take_abandoned_uploads()?;
    let recorder = Recorder::new(context, writer, metadata, first, EndSignal::default());
    recorder.end.end(reason);

    let (mut state, mut loose) = (recorder.state(), LooseEnds::default());
    for event in events {
        recorder.absorb(&mut state, &event);
        state.latest = loose.absorb(&event);
        state.incomplete |= matches!(event.body, Body::EvidenceGap { reason: Reason::NotCollected, .. });
    }
    for change in changes {
        state.tally.absorb_change(&change);
        state.compared.insert(change.path);
    }
    state.captured = state.tally.captures.values().map(|size| size + CAPTURE_OVERHEAD).sum();
    let is_closed = state.tally.closed.is_some();
    drop(state);

    if !is_closed {
        for (via, draft) in uploads {
            let size = draft.length();
            if let Some(stored) = Capturing::resume(&recorder, via, draft).finish() {
                let capture = Capture { incomplete: true, ..stored.into_capture("-".into(), 0, via, size) };
                let _ = recorder.record(&recorder.latest_source(), Budget::Closing, Body::FileCaptured(capture));
            }
        }
        loose.close(&recorder, reason);
    }
    Ok(Reopened { recorder, awaits_collection: had_pod && !is_closed })
}

/// What was open when the record stops.
#[derive(Default)]
struct LooseEnds {
    /// By id: the connection's source of events, and when it opened if it has not closed.
    connections: BTreeMap<String, (Arc<EventSource>, Option<Time>)>,
    /// By id: the connection and the text.
    queued: BTreeMap<u64, (String, String)>,
    /// By id: the connection, the start and the command.
    running: BTreeMap<u64, (String, Time, Finished)>,
    last: Option<Time>,
}

impl LooseEnds {
    /// Returns what numbers the next event of this one's connection.
    fn absorb(&mut self, event: &Event) -> Arc<EventSource> {
        let (id, source) = (&event.origin.connection, EventSource::new(event.origin.clone(), event.seq));
        let opened = match event.body {
            Body::ConnectionOpened { .. } => Some(event.time),
            Body::ConnectionClosed { .. } => None,
            _ => self.connections.get(id).and_then(|(_, opened)| *opened),
        };
        self.connections.insert(id.clone(), (source.clone(), opened));
        self.last = Some(event.time);
        match &event.body {
            Body::CommandQueued { command_id, command } => {
                self.queued.insert(*command_id, (id.clone(), command.lossy().into_owned()));
            }
            Body::SandboxRefused { command: Some(refused), .. } => {
                self.queued.extract_if(.., |_, (_, queued)| queued == refused).next();
            }
            Body::CommandStarted { command_id, command, inferred, .. } => {
                let (command_id, command, inferred) = (*command_id, command.clone(), *inferred);
                let finished = Finished { command_id, command, inferred, ..Finished::default() };
                self.queued.remove(&command_id);
                self.running.insert(command_id, (id.clone(), event.time, finished));
            }
            Body::CommandFinished(finished) => drop(self.running.remove(&finished.command_id)),
            _ => {}
        }
        source
    }

    /// Durations run to the last thing recorded.
    fn close(self, recorder: &Recorder, reason: Reason) {
        let Some(last) = self.last else { return };
        let record = |connection: &str, body| {
            self.connections.get(connection).map(|(source, _)| recorder.record(source, Budget::Closing, body));
        };
        for (connection, started, finished) in self.running.into_values() {
            record(
                &connection,
                Body::CommandFinished(Finished { duration_ms: last.millis_since(started), ..finished }),
            );
        }
        for (connection, command) in self.queued.into_values() {
            record(&connection, Body::SandboxRefused { reason, command: Some(command) });
        }
        for (connection, (_, opened)) in &self.connections {
            // While only the volume failed, the listener lived to announce each connection's end itself.
            if let Some(opened) = opened.filter(|_| reason == Reason::Interrupted) {
                record(
                    connection,
                    Body::ConnectionClosed { reason, duration_ms: last.millis_since(opened), detail: None },
                );
            }
        }
    }
}
