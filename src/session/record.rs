//! Writes a session's evidence, within `maxSessionSize`. What cannot be written ends the session.

use std::collections::HashSet;
use std::sync::Arc;

use super::connection::Voice;
use super::tally::Tally;
use super::{Hub, Identity, Session};
use crate::Locked;
use crate::event::{Body, Event, Reason, Text, Time};
use crate::evidence::appender::json_line;
use crate::evidence::format::{Change, Frame, FrameKind, Metadata};
use crate::evidence::writer::{Log, SessionWriter};
use crate::wire::Channel;

/// The share of `maxSessionSize` that is kept for the final comparison, and the most that is.
const RESERVE_SHARE: u64 = 8;
const RESERVE_LIMIT: u64 = 32 * 1024 * 1024;
/// What a capture adds to the seal and the metadata.
pub(super) const CAPTURE_OVERHEAD: u64 = 160;

/// How much of the session's size a write may use. Each leaves room for those after it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Live,
    /// Content that only the final comparison brought.
    FinalContent,
    /// A line of the final comparison.
    Final,
    /// The few events that close what was opened. Never refused for their size.
    Closing,
}

pub(super) struct Recorder {
    /// Taken for the seal.
    pub writer: Option<SessionWriter>,
    pub tally: Tally,
    /// The bytes of captures, finished or not.
    pub captured: u64,
    /// The final comparison was cut short.
    pub incomplete: bool,
    /// The command whose output the transcript ends with.
    pub speaker: Option<u64>,
    /// The paths and hashes of uploads that the witness has yet to report as writes.
    pub uploaded: HashSet<(Text, String)>,
    /// The paths of the final comparison that a listener before this one wrote, and that may come again.
    pub compared: HashSet<Text>,
    limit: u64,
}

impl Recorder {
    pub fn new(hub: &Hub, writer: SessionWriter, metadata: Metadata) -> Self {
        let (limit, tally) = (*hub.config.spec.evidence.max_session_size, Tally::new(metadata));
        let (uploaded, compared) = Default::default();
        Self { writer: Some(writer), tally, captured: 0, incomplete: false, speaker: None, uploaded, compared, limit }
    }

    pub fn room(&self, need: Need) -> u64 {
        let reserve = (self.limit / RESERVE_SHARE).min(RESERVE_LIMIT);
        let ceiling = match need {
            Need::Live => self.limit - reserve,
            Need::FinalContent => self.limit - reserve / 2,
            Need::Final => self.limit - reserve / 8,
            Need::Closing => u64::MAX,
        };
        ceiling.saturating_sub(self.captured + self.writer.as_ref().map_or(0, SessionWriter::length))
    }

    pub fn write(&mut self, need: Need, log: Log, lines: &[u8]) -> Result<(), Reason> {
        if lines.len() as u64 > self.room(need) {
            return Err(Reason::MaxSessionSize);
        }
        let writer = self.writer.as_mut().ok_or(Reason::NotRecording)?;
        writer.append(log, lines).map_err(|_| Reason::NotRecording)
    }

    fn write_json(&mut self, need: Need, log: Log, value: &impl serde::Serialize) -> Result<(), Reason> {
        self.write(need, log, &json_line(value).map_err(|_| Reason::NotRecording)?)
    }
}

impl Session {
    /// Runs `write` on the recorder, and ends the session if it fails.
    pub(super) fn recording<T>(&self, write: impl FnOnce(&mut Recorder) -> Result<T, Reason>) -> Result<T, Reason> {
        let written = write(&mut self.recorder.locked());
        written.inspect_err(|reason| self.end(*reason))
    }

    pub(super) fn record(&self, voice: &Voice, need: Need, body: Body) -> Result<(), Reason> {
        self.record_with(voice, need, body, |_| {})
    }

    pub(super) fn record_with(
        &self,
        voice: &Voice,
        need: Need,
        body: Body,
        amend: impl FnOnce(&mut Event),
    ) -> Result<(), Reason> {
        self.recording(|recorder| {
            let mut event = voice.event(Some(self.id()), body);
            amend(&mut event);
            let written = recorder.write_json(need, Log::Events, &event);
            if written.is_ok() {
                recorder.tally.absorb(&event, &self.hub.store);
            }
            // Past the session's size only the journal's events go on, and a read of bait, which is owed its alert.
            let owed = super::publish::is_journalled(&event.body) || matches!(event.body, Body::BaitRead { .. });
            if owed || written != Err(Reason::MaxSessionSize) {
                self.hub.publish(&event);
            }
            written
        })
    }

    /// Copies in a connection's events from before it had the session.
    pub(super) fn adopt(&self, lines: &[u8]) {
        let _ = self.recording(|recorder| {
            recorder.write(Need::Live, Log::Events, lines)?;
            for event in serde_json::Deserializer::from_slice(lines).into_iter().flatten() {
                recorder.tally.absorb(&event, &self.hub.store);
            }
            Ok(())
        });
    }

    /// Adds to `recording.jsonl`. Bytes must be recorded before they are passed on.
    pub fn frame(&self, channel: Channel, command_id: Option<u64>, kind: FrameKind) -> Result<(), Reason> {
        let need =
            if matches!(kind, FrameKind::Close | FrameKind::Capture { .. }) { Need::Closing } else { Need::Live };
        let frame = Frame { time: Time::now(), channel, command_id, kind };
        self.recording(|recorder| recorder.write_json(need, Log::Recording, &frame))
    }

    pub(super) fn change(&self, change: &Change) {
        let mut recorder = self.recorder.locked();
        if recorder.compared.remove(&change.path) {
            return;
        }
        match recorder.write_json(Need::Final, Log::Changes, change) {
            Ok(()) => recorder.tally.absorb_change(change),
            Err(reason) if !recorder.incomplete => {
                drop(recorder);
                self.gap(Reason::NotCollected, format!("changes were left out: {reason}"));
            }
            Err(_) => {}
        }
    }

    /// Says that something may be missing.
    pub(super) fn gap(&self, reason: Reason, detail: String) {
        self.recorder.locked().incomplete |= reason == Reason::NotCollected;
        let _ = self.record(&self.voice(), Need::Closing, Body::EvidenceGap { reason, detail });
    }

    pub(super) fn note_pod(&self, pod: Identity) -> Result<(), Reason> {
        self.recording(|recorder| {
            let metadata = &mut recorder.tally.metadata;
            (metadata.pod, metadata.image, metadata.image_digest) = (Some(pod.name), Some(pod.image), pod.image_digest);
            let writer = recorder.writer.as_ref().ok_or(Reason::NotRecording)?;
            writer.write_metadata(metadata).map_err(|_| Reason::NotRecording)
        })
    }

    /// Writes the last event and the seal. If the volume does not take them, recovery does so once it can.
    pub(super) async fn seal(self: Arc<Self>) {
        let (reason, session) = (self.ended().await, self.clone());
        match tokio::task::spawn_blocking(move || session.write_seal(reason)).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::error!(%error, session = self.id(), "cannot seal a session yet"),
            Err(error) => tracing::error!(%error, session = self.id(), "sealing a session failed"),
        }
        self.hub.sessions.locked().remove(self.id());
        self.hub.metrics.sessions_open.dec();
    }

    fn write_seal(&self, reason: Reason) -> std::io::Result<()> {
        let voice = self.voice();
        let mut recorder = self.recorder.locked();
        let Some(mut writer) = recorder.writer.take() else { return Ok(()) };
        if recorder.tally.closed.is_none() {
            let duration_ms = Time::now().millis_since(recorder.tally.metadata.started);
            let closed = voice.event(Some(self.id()), Body::SessionClosed { reason, duration_ms, seal: None });
            writer.append(Log::Events, &json_line(&closed)?)?;
            recorder.tally.absorb(&closed, &self.hub.store);
        }
        let Tally { metadata, captures, closed, .. } = &recorder.tally;
        let seal = writer.seal(metadata, captures.keys().cloned().collect(), recorder.incomplete)?;
        closed.clone().map_or(Ok(()), |closed| announce_seal(&self.hub, metadata, closed, seal))
    }
}

/// Puts a session's last event, with its seal, in the journal and on standard output.
pub(super) fn announce_seal(hub: &Hub, metadata: &Metadata, mut closed: Event, hash: String) -> std::io::Result<()> {
    if let Body::SessionClosed { seal, .. } = &mut closed.body {
        *seal = Some(hash);
    }
    hub.publish(&closed);
    match hub.store.failure() {
        Some(failure) => Err(std::io::Error::other(failure)),
        None => hub.store.finish(metadata),
    }
}
