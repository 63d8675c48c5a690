//! Sees through the sessions that a listener left unsealed, when it died or while its volume took no writes.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use super::capture::Capturing;
use super::connection::Voice;
use super::record::{CAPTURE_OVERHEAD, Need, Recorder, announce_seal};
use super::{Hub, Keep, Pod, Session, witness};
use crate::Locked;
use crate::event::{Body, Capture, Event, Finished, Reason, Time, Via};
use crate::evidence::format::{Change, Metadata};
use crate::evidence::writer::{Log, Resumed, SessionWriter};

/// Starts to seal, with `reason`, each unfinished session on the volume that this listener does not hold.
/// Their pods are collected if they are among `orphans`; the other orphans are dropped, which deletes them.
pub fn recover(hub: &Arc<Hub>, reason: Reason, mut orphans: HashMap<String, Box<dyn Pod>>) -> io::Result<()> {
    // Listed under the lock, so that no session is just being opened or just finished.
    let abandoned: Vec<_> = {
        let held = hub.sessions.locked();
        hub.store.unfinished()?.into_iter().filter(|session| !held.contains_key(&session.id)).collect()
    };
    for unfinished in abandoned {
        let id = unfinished.id.clone();
        let resumed = unfinished.resume(&hub.store).and_then(|resumed| match resumed {
            Resumed::Done => Ok(()),
            Resumed::Unjournalled { metadata, closed, seal } => announce_seal(hub, &metadata, *closed, seal),
            Resumed::Unsealed { metadata, writer } => {
                let pod = metadata.pod.as_ref().and_then(|name| orphans.remove(name));
                resume(hub, reason, *metadata, *writer, pod)
            }
        });
        if let Err(error) = resumed {
            tracing::error!(%error, session = id, "cannot recover a session; its files stay as they are");
        }
    }
    Ok(())
}

/// What was open when the record stops.
#[derive(Default)]
struct Loose {
    /// By id: the connection's voice, and when it opened if it has not closed.
    connections: BTreeMap<String, (Arc<Voice>, Option<Time>)>,
    /// By id: the connection, the start and the command.
    commands: BTreeMap<u64, (String, Time, Finished)>,
    latest: Option<(Arc<Voice>, Time)>,
}

impl Loose {
    fn absorb(&mut self, event: &Event) {
        let (id, voice) = (&event.origin.connection, Voice::new(event.origin.clone(), event.seq));
        let opened = match event.body {
            Body::ConnectionOpened { .. } => Some(event.time),
            Body::ConnectionClosed { .. } => None,
            _ => self.connections.get(id).and_then(|(_, opened)| *opened),
        };
        self.connections.insert(id.clone(), (voice.clone(), opened));
        self.latest = Some((voice, event.time));
        match &event.body {
            Body::CommandStarted { command_id, command, inferred, .. } => {
                let (command_id, command, inferred) = (*command_id, command.clone(), *inferred);
                let finished = Finished { command_id, command, inferred, ..Finished::default() };
                self.commands.insert(command_id, (id.clone(), event.time, finished));
            }
            Body::CommandFinished(finished) => drop(self.commands.remove(&finished.command_id)),
            _ => {}
        }
    }

    /// Durations run to the last thing recorded.
    fn close(self, session: &Session, reason: Reason) {
        let Some((_, last)) = self.latest else { return };
        for (connection, started, finished) in self.commands.into_values() {
            let voice = self.connections.get(&connection).map_or_else(|| session.voice(), |(voice, _)| voice.clone());
            let finished = Finished { duration_ms: last.millis_since(started), ..finished };
            let _ = session.record(&voice, Need::Closing, Body::CommandFinished(finished));
        }
        for (voice, opened) in self.connections.values() {
            // While only the volume failed, the listener lived to announce each connection's end itself.
            if let Some(opened) = opened.filter(|_| reason == Reason::Interrupted) {
                let closed = Body::ConnectionClosed { reason, duration_ms: last.millis_since(opened), detail: None };
                let _ = session.record(voice, Need::Closing, closed);
            }
        }
    }
}

fn resume(
    hub: &Arc<Hub>,
    reason: Reason,
    metadata: Metadata,
    writer: SessionWriter,
    pod: Option<Box<dyn Pod>>,
) -> io::Result<()> {
    let (had_pod, first) = (metadata.pod.is_some(), Voice::new(metadata.origin.clone(), 0));
    let (events, changes) = (writer.read::<Event>(Log::Events), writer.read::<Change>(Log::Changes));
    let abandoned_input = writer.take_abandoned_input()?;
    let (mut recorder, mut loose) = (Recorder::new(hub, writer, metadata), Loose::default());
    for event in events {
        recorder.tally.absorb(&event, &hub.store);
        loose.absorb(&event);
        recorder.incomplete |= matches!(event.body, Body::EvidenceGap { reason: Reason::NotCollected, .. });
    }
    for change in changes {
        recorder.tally.absorb_change(&change);
        recorder.compared.insert(change.path);
    }
    recorder.captured = recorder.tally.captures.values().map(|size| size + CAPTURE_OVERHEAD).sum();
    let (closed, acked) = (recorder.tally.closed.is_some(), recorder.tally.last_witness_seq);

    let voice = loose.latest.as_ref().map_or(first, |(voice, _)| voice.clone());
    let session = Session::new(hub, voice, recorder, Keep::UntilIdle);
    session.end(reason);
    hub.sessions.locked().insert(session.id().into(), session.clone());
    hub.metrics.sessions_open.inc();
    hub.tasks.spawn(async move {
        if !closed {
            for draft in abandoned_input {
                let size = draft.length();
                if let Some(stored) = Capturing::resume(&session, Via::Stdin, draft).finish() {
                    let capture = Capture { incomplete: true, ..stored.into_capture("-".into(), 0, Via::Stdin, size) };
                    let _ = session.record(&session.voice(), Need::Closing, Body::FileCaptured(capture));
                }
            }
            loose.close(&session, reason);
            let attachment = match &pod {
                Some(pod) => pod.reattach(acked).await,
                None => None,
            };
            match pod.zip(attachment) {
                Some((pod, attachment)) => witness::follow(session.clone(), pod, attachment).await,
                None if had_pod => session.gap(Reason::NotCollected, "the pod was gone".into()),
                None => {}
            }
        }
        session.seal().await;
    });
    Ok(())
}
