//! Owns one session's files, and writes them within `maxSessionSize`. What cannot be written ends the session.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::budget::Budget;
use super::end::EndSignal;
use super::lane::Lane;
use super::ledger::Ledger;
use super::publisher::Publisher;
use super::source::EventSource;
use super::tally::{SEARCHED, Tally};
use super::tripwires::Tripwires;
use crate::Locked;
use crate::event::{Body, Event, Reason, Text, Time};
use crate::evidence::appender::json_line;
use crate::evidence::draft::head;
use crate::evidence::format::{Change, Frame, FrameKind, Metadata};
use crate::evidence::store::Store;
use crate::evidence::writer::{Log, SessionWriter};
use crate::wire::Channel;

/// What all of a listener's recorders are given.
pub(crate) struct RecorderContext {
    pub store: Arc<Store>,
    pub ledger: Arc<Ledger>,
    pub publisher: Arc<Publisher>,
    pub tripwires: Arc<Tripwires>,
    pub max_file_size: u64,
    pub max_session_size: u64,
}

pub(crate) struct Recorder {
    pub end: EndSignal,
    pub lane: Lane,
    pub(super) context: Arc<RecorderContext>,
    id: String,
    state: Mutex<State>,
}

pub(super) struct State {
    /// Taken for the seal.
    pub writer: Option<SessionWriter>,
    pub tally: Tally,
    /// The latest connection's, for what happens in the box.
    pub latest: Arc<EventSource>,
    /// The bytes of captures, finished or not.
    pub captured: u64,
    /// The final comparison was cut short.
    pub incomplete: bool,
    /// The command whose output the transcript ends with.
    pub speaker: Option<u64>,
    /// The paths and hashes of uploads that the witness has yet to report as writes.
    pub uploaded: HashSet<(Text, String)>,
    /// The paths of the final comparison that an earlier recorder wrote, and that may come again.
    pub compared: HashSet<Text>,
    /// `maxSessionSize` has cut the record, and an event says so.
    is_cut: bool,
    /// The volume refused a write, so the files lack something that only recovery can make up for.
    pub is_broken: bool,
    limit: u64,
}

impl State {
    pub fn room(&self, budget: Budget) -> u64 {
        budget.ceiling(self.limit).saturating_sub(self.captured + self.writer.as_ref().map_or(0, SessionWriter::length))
    }

    pub fn write(&mut self, budget: Budget, log: Log, lines: &[u8]) -> Result<(), Reason> {
        if lines.len() as u64 > self.room(budget) {
            return Err(Reason::MaxSessionSize);
        }
        // After one that failed, a write that worked would hide the hole.
        let writer = self.writer.as_mut().filter(|_| !self.is_broken).ok_or(Reason::NotRecording)?;
        let written = writer.append(log, lines);
        self.is_broken = written.is_err();
        written.map_err(|_| Reason::NotRecording)
    }

    fn write_json(&mut self, budget: Budget, log: Log, value: &impl serde::Serialize) -> Result<(), Reason> {
        self.write(budget, log, &json_line(value).map_err(|_| Reason::NotRecording)?)
    }
}

impl Recorder {
    /// Makes the session's directory.
    pub fn create(
        context: &Arc<RecorderContext>,
        metadata: Metadata,
        source: Arc<EventSource>,
        end: EndSignal,
    ) -> io::Result<Arc<Self>> {
        let writer = SessionWriter::create(context.store.clone(), &metadata)?;
        Ok(Self::new(context, writer, metadata, source, end))
    }

    pub(super) fn new(
        context: &Arc<RecorderContext>,
        writer: SessionWriter,
        metadata: Metadata,
        source: Arc<EventSource>,
        end: EndSignal,
    ) -> Arc<Self> {
        let id = metadata.session.clone();
        let state = State {
            writer: Some(writer),
            tally: Tally::new(metadata),
            latest: source,
            captured: 0,
            incomplete: false,
            speaker: None,
            uploaded: HashSet::new(),
            compared: HashSet::new(),
            is_cut: false,
            is_broken: false,
            limit: context.max_session_size,
        };
        Arc::new(Self { end, lane: Lane::default(), context: context.clone(), id, state: Mutex::new(state) })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn started(&self) -> Time {
        self.state().tally.metadata.started
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.locked_off_worker()
    }

    pub fn latest_source(&self) -> Arc<EventSource> {
        self.state().latest.clone()
    }

    /// The witness's number of the last observation that is an event.
    pub fn last_witness_seq(&self) -> u64 {
        self.state().tally.last_witness_seq
    }

    /// Whether its last event is still to be written.
    pub fn is_open(&self) -> bool {
        self.state().tally.closed.is_none()
    }

    /// Whether the volume has refused one of this session's writes.
    pub fn is_broken(&self) -> bool {
        self.state().is_broken
    }

    /// Runs `write`. If it fails, the session ends and the record says why.
    pub(super) fn writing<T>(&self, write: impl FnOnce(&mut State) -> Result<T, Reason>) -> Result<T, Reason> {
        let written = write(&mut self.state());
        written.inspect_err(|reason| self.failed(*reason))
    }

    pub(super) fn failed(&self, reason: Reason) {
        self.end.end(reason);
        let mut state = self.state();
        state.is_broken |= reason == Reason::NotRecording;
        if reason == Reason::MaxSessionSize && !std::mem::replace(&mut state.is_cut, true) {
            drop(state);
            self.gap(reason, "what was sent, printed or seen from here on may be left out".into());
        }
    }

    pub fn record(&self, source: &EventSource, budget: Budget, body: Body) -> Result<(), Reason> {
        self.record_with(source, budget, body, |_| {})
    }

    pub(super) fn record_with(
        &self,
        source: &EventSource,
        budget: Budget,
        body: Body,
        amend: impl FnOnce(&mut Event),
    ) -> Result<(), Reason> {
        self.writing(|state| {
            let mut event = source.event(Some(&self.id), body);
            amend(&mut event);
            let written = state.write_json(budget, Log::Events, &event);
            if written.is_ok() {
                self.absorb(state, &event);
            }
            // What the witness saw comes again once the volume works. Past the session's size only the journal's
            // events go on. A read of bait is owed its alert at once, in either case.
            let is_wanted = match written {
                Ok(()) => true,
                Err(Reason::MaxSessionSize) => event.is_journalled(),
                Err(_) => event.witness_seq.is_none(),
            };
            if is_wanted || matches!(event.body, Body::BaitRead { .. }) {
                self.context.publisher.publish(&event);
            }
            written
        })
    }

    pub(super) fn absorb(&self, state: &mut State, event: &Event) {
        let read = |sha256: &str, limit| head(&self.context.store.capture_path(sha256), limit).unwrap_or_default();
        state.tally.absorb(event, read);
        self.context.tripwires.absorb(&self.id, event);
    }

    /// Records each value of the bait that is in what the visitor has sent.
    pub fn look_for_bait(&self, source: &EventSource, via: &str, sent: &[&[u8]]) {
        for used in self.context.tripwires.uses(source.origin.src_ip, via, sent) {
            // A failure has ended the session, and the journal still has the event.
            let _ = self.record(source, Budget::Live, used);
        }
    }

    /// The same, for the start of what was captured.
    pub fn look_for_bait_in(&self, source: &EventSource, via: &str, sent: &[&[u8]], capture: Option<&str>) {
        if self.context.tripwires.is_set() {
            let read = |sha256| self.lane.run(|| head(&self.capture_path(sha256), SEARCHED).unwrap_or_default());
            self.look_for_bait(source, via, &[sent, &[&capture.map(read).unwrap_or_default()]].concat());
        }
    }

    /// Takes a connection in, with its events from before it had the session.
    pub fn adopt(&self, source: Arc<EventSource>, lines: &[u8]) {
        let _ = self.writing(|state| {
            state.latest = source;
            state.write(Budget::Live, Log::Events, lines)?;
            for event in serde_json::Deserializer::from_slice(lines).into_iter().flatten() {
                self.absorb(state, &event);
            }
            Ok(())
        });
    }

    /// Adds to `recording.jsonl`. Bytes must be recorded before they are passed on.
    pub fn frame(&self, channel: Channel, command_id: Option<u64>, kind: FrameKind) -> Result<(), Reason> {
        let is_closing = matches!(kind, FrameKind::Close | FrameKind::Capture { .. });
        let frame = Frame { time: Time::now(), channel, command_id, kind };
        let budget = if is_closing { Budget::Closing } else { Budget::Live };
        self.writing(|state| state.write_json(budget, Log::Recording, &frame))
    }

    pub(super) fn change(&self, change: &Change) {
        let mut state = self.state();
        if state.compared.remove(&change.path) {
            return;
        }
        let (written, is_known) = (state.write_json(Budget::Final, Log::Changes, change), state.incomplete);
        if written.is_ok() {
            state.tally.absorb_change(change);
        }
        drop(state);
        match written {
            Err(reason @ Reason::NotRecording) => self.failed(reason),
            Err(reason) if !is_known => self.gap(Reason::NotCollected, format!("changes were left out: {reason}")),
            _ => {}
        }
    }

    /// Says that something may be missing.
    pub fn gap(&self, reason: Reason, detail: String) {
        self.state().incomplete |= reason == Reason::NotCollected;
        let _ = self.record(&self.latest_source(), Budget::Closing, Body::EvidenceGap { reason, detail });
    }

    /// Names the pod in the metadata, where recovery looks for it. The pod may be claimed only after this.
    pub fn claimed(&self, pod: String, image: String, digest: Option<String>, waited_ms: u64) -> Result<(), Reason> {
        let event = Body::SandboxClaimed { pod: pod.clone(), duration_ms: waited_ms };
        self.record(&self.latest_source(), Budget::Live, event)?;
        self.writing(|state| {
            let metadata = &mut state.tally.metadata;
            (metadata.pod, metadata.image, metadata.image_digest) = (Some(pod), Some(image), digest);
            let writer = state.writer.as_ref().ok_or(Reason::NotRecording)?;
            writer.write_metadata(metadata).map_err(|_| Reason::NotRecording)
        })
    }
}
