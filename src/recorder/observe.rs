//! Turns what a witness saw into events, captures and the lines of `changes.json`.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::budget::Budget;
use super::capture::{Capturing, Stored, is_text, permissions};
use super::record::Recorder;
use crate::INLINE_BYTES;
use crate::event::{self, Body, Capture, Dialler, Node, Reason, Text, Time, Via};
use crate::evidence::draft::head;
use crate::evidence::format::{Change, ChangeKind, Metadata};
use crate::wire::{self, Attempt, Content, Difference, Ending, Entry, Gap, Observation};

/// The largest file that is compared line by line, and the longest diff that is kept.
const DIFFED: u64 = 1024 * 1024;
const DIFF_LIMIT: usize = 64 * 1024;
const DIFF_TIMEOUT: Duration = Duration::from_millis(100);
/// How much of a file is searched for credentials.
const CREDENTIALS: u64 = 256 * 1024;

const PATH_LIMIT: usize = 4096;

pub(crate) const SHADOW: &str = "/etc/shadow";
/// What a session may seem to have ended by, when really its box did.
const SIGNS_OF_AN_ENDING: [Reason; 3] = [Reason::ClientClosed, Reason::ConnectionLost, Reason::StreamLost];

/// Is given a session, the path of a file of credentials that it wrote, and the file's text before and after.
pub(crate) type Planting<'a> = &'a (dyn Fn(&Metadata, &str, &str, &str) + Sync);

/// The volume took no writes, so the witness must keep the observation.
pub(crate) struct NotStored;

pub(crate) struct Observer<'a> {
    recorder: &'a Arc<Recorder>,
    planting: Planting<'a>,
    /// The content of the observation that comes next.
    arriving: Option<Capturing>,
}

impl<'a> Observer<'a> {
    pub fn new(recorder: &'a Arc<Recorder>, planting: Planting<'a>) -> Self {
        Self { recorder, planting, arriving: None }
    }

    pub fn content(&mut self, data: &[u8]) {
        let recorder = self.recorder;
        let capturing = self.arriving.get_or_insert_with(|| capturing(recorder));
        // What does not fit has ended the session, and shows as `truncated`.
        let _ = recorder.lane.run_if(data.len() > INLINE_BYTES, || capturing.append(data));
    }

    /// What `maxSessionSize` leaves out counts as stored: it would not fit the next time either.
    pub fn observe(&mut self, seq: u64, micros: i64, observation: Observation) -> Result<(), NotStored> {
        let has_content = matches!(
            observation,
            Observation::Written { .. } | Observation::Original { .. } | Observation::Differs { .. }
        );
        let recorder = self.recorder;
        recorder.lane.run_if(has_content, || self.record(seq, micros, observation));
        if recorder.is_broken() { Err(NotStored) } else { Ok(()) }
    }

    fn record(&mut self, seq: u64, micros: i64, observation: Observation) {
        let body = self.interpret(observation);
        self.arriving = None;
        let Some(body) = body else { return };
        let budget = match body {
            Body::ProcessRunning(_)
            | Body::FilePrevious { baseline: true, .. }
            | Body::FileCaptured(Capture { truncated: true, .. }) => Budget::FinalContent,
            _ => Budget::Live,
        };
        let started = self.recorder.started();
        let sent = match &body {
            Body::PrivilegeRequested { password: Some(password), .. } => Some(("privilege", password.clone())),
            Body::NetworkSent { data, .. } => Some(("network", data.clone())),
            _ => None,
        };
        let _ = self.recorder.record_with(&self.recorder.latest_source(), budget, body, |event| {
            // The pod's clock is believed only within the session's own span.
            let seen = Timestamp::from_microsecond(micros).map_or(event.time, Time);
            (event.time, event.witness_seq) = (seen.max(started).min(event.time), Some(seq));
        });
        if let Some((via, sent)) = sent {
            self.recorder.look_for_bait(&self.recorder.latest_source(), via, &[sent.bytes()]);
        }
    }

    fn interpret(&mut self, observation: Observation) -> Option<Body> {
        Some(match observation {
            Observation::Executed(executed) => Body::ProcessStarted(process(executed)),
            Observation::Running(running) => Body::ProcessRunning(process(running)),
            Observation::Attempted { kind, target, count } => {
                Body::NetworkAttempted { kind: named(kind), target: target.into(), count }
            }
            Observation::Answered { kind, target, count } => {
                Body::NetworkAnswered { kind: named(kind), target: target.into(), count }
            }
            Observation::Sent { target, data, process } => Body::NetworkSent {
                kind: named(Attempt::Udp),
                target: target.into(),
                data: data.into(),
                process: Some(dialler(process)),
            },
            Observation::Written { entry, content } => self.written(entry, &content)?,
            Observation::Original { path, content } => {
                let Stored { sha256, size, .. } = self.store(&content)?;
                Body::FileOriginal { path: path.into(), sha256, size }
            }
            Observation::Created(entry) => Body::FileCreated(node(entry)),
            Observation::Altered(entry) => Body::FileAltered(node(entry)),
            Observation::Previous { entry: Entry { path, mode, uid, gid, .. }, is_baseline } => {
                Body::FilePrevious { path: path.into(), mode: permissions(mode), uid, gid, baseline: is_baseline }
            }
            Observation::Renamed { from, to } => Body::FileRenamed { path: from.into(), target: to.into() },
            Observation::Deleted { path } => Body::FileDeleted { path: path.into() },
            Observation::BaitRead { path } => {
                let (tripwires, name) = (&self.recorder.context.tripwires, String::from_utf8_lossy(&path));
                if tripwires.is_quiet(&name) {
                    tripwires.note_read(self.recorder.id(), self.recorder.latest_source().origin.src_ip, &name);
                    return None;
                }
                Body::BaitRead { path: path.into() }
            }
            Observation::Flagged { path, flags, granted } => Body::FileFlagged { path: path.into(), flags, granted },
            Observation::Privilege { program, user, target, command, password, granted } => Body::PrivilegeRequested {
                program,
                user: user.into(),
                target: target.into(),
                command: command.into(),
                password: password.map(Into::into),
                granted,
            },
            Observation::Gap { cause, detail } => {
                let reason = match cause {
                    Gap::WatchOverflow => Reason::WatchOverflow,
                    Gap::NoSeccomp => Reason::NoSeccomp,
                    Gap::Limit => Reason::Limit,
                    Gap::Unreadable => Reason::Unreadable,
                    Gap::Undisguised => Reason::Undisguised,
                };
                Body::EvidenceGap { reason, detail }
            }
            Observation::Ended(ending) => {
                let reason = match ending {
                    Ending::ProcessLimit => Reason::MaxProcesses,
                    Ending::DiskLimit => Reason::DiskLimit,
                    Ending::BoxDied => Reason::SandboxDied,
                    Ending::OutOfMemory => Reason::OutOfMemory,
                    Ending::Abandoned => Reason::StreamLost,
                };
                self.recorder.end.end(reason);
                // A visitor whose command was killed can be gone before the witness's word of the cause is read.
                if ending != Ending::Abandoned {
                    self.recorder.end.refine(&SIGNS_OF_AN_ENDING, reason);
                }
                return None;
            }
            Observation::Differs { change, entry, content } => {
                let change = self.difference(change, entry, &content);
                self.recorder.change(&change);
                return None;
            }
            Observation::Collected => return None,
        })
    }

    fn store(&mut self, content: &Content) -> Option<Stored> {
        match content {
            Content::Absent => None,
            Content::Attached => self.arriving.take().unwrap_or_else(|| capturing(self.recorder)).finish(),
            // Believed only of what this session itself has stored.
            Content::Known(hash) => {
                let sha256 = hex::encode(hash);
                let size = *self.recorder.state().tally.captures.get(&sha256)?;
                Some(Stored::describe(&self.recorder.context.store, sha256, size))
            }
        }
    }

    fn written(&mut self, entry: Entry, content: &Content) -> Option<Body> {
        let Some(stored) = self.store(content) else { return Some(Body::FileCreated(node(entry))) };
        let path = Text::from(entry.path);
        self.learn_credentials(&path, &stored);
        if self.recorder.state().uploaded.take(&(path.clone(), stored.sha256.clone())).is_some() {
            return None;
        }
        let capture = stored.into_capture(path, entry.mode, Via::Write, entry.size);
        Some(Body::FileCaptured(Capture { uid: Some(entry.uid), gid: Some(entry.gid), ..capture }))
    }

    fn learn_credentials(&self, path: &Text, stored: &Stored) {
        let name = path.lossy();
        if name == SHADOW || name.ends_with("/authorized_keys") || name.ends_with("/authorized_keys2") {
            let read = |sha256: &str| {
                let content = head(&self.recorder.context.store.capture_path(sha256), CREDENTIALS).unwrap_or_default();
                String::from_utf8_lossy(&content).into_owned()
            };
            let before = self.original(path).map(|sha256| read(&sha256)).unwrap_or_default();
            let planter = self.recorder.state().tally.metadata.clone();
            (self.planting)(&planter, &name, &before, &read(&stored.sha256));
        }
    }

    fn original(&self, path: &Text) -> Option<String> {
        self.recorder.state().tally.originals.get(path).cloned()
    }

    fn difference(&mut self, difference: Difference, entry: Entry, content: &Content) -> Change {
        let (stored, whole_size) = (self.store(content), entry.size);
        let Node { path, kind, mode, uid, gid, target } = node(entry);
        let change = match difference {
            Difference::Added => ChangeKind::Added,
            Difference::Modified => ChangeKind::Modified,
            Difference::Deleted => ChangeKind::Deleted,
        };
        let size = stored.as_ref().map(|stored| stored.size);
        let truncated = kind == "file" && change != ChangeKind::Deleted && whole_size > size.unwrap_or(0);
        if let Some(stored) = &stored {
            self.learn_credentials(&path, stored);
        }
        let diff = stored.as_ref().filter(|_| change == ChangeKind::Modified && whole_size <= DIFFED && !truncated);
        let diff = diff.and_then(|stored| self.diff(&path, &stored.sha256));
        let (sha256, file_type) = stored.map(|stored| (stored.sha256, stored.file_type)).unzip();
        let (path_base64, original_size) = (path.exact(), truncated.then_some(whole_size));
        Change {
            path,
            path_base64,
            change,
            kind,
            mode,
            uid,
            gid,
            target,
            sha256,
            size,
            file_type,
            truncated,
            original_size,
            diff,
        }
    }

    fn diff(&self, path: &Text, sha256: &str) -> Option<String> {
        let read = |sha256: &str| {
            let content = head(&self.recorder.context.store.capture_path(sha256), DIFFED).ok()?;
            is_text(&content).then(|| String::from_utf8_lossy(&content).into_owned())
        };
        let (before, after, name) = (read(&self.original(path)?)?, read(sha256)?, event::for_terminal(path.bytes()));
        let compared = similar::TextDiff::configure().timeout(DIFF_TIMEOUT).diff_lines(&before, &after);
        let mut diff = compared.unified_diff().header(&format!("a{name}"), &format!("b{name}")).to_string();
        if diff.len() > DIFF_LIMIT {
            diff.truncate(diff.floor_char_boundary(DIFF_LIMIT));
            diff.push_str("\n\\ The diff is cut here\n");
        }
        Some(diff).filter(|diff| !diff.is_empty())
    }
}

fn capturing(recorder: &Arc<Recorder>) -> Capturing {
    Capturing::new(recorder, Via::Write, if recorder.end.is_ending() { Budget::FinalContent } else { Budget::Live })
}

fn named(kind: Attempt) -> String {
    match kind {
        Attempt::Tcp => "tcp",
        Attempt::Udp => "udp",
        Attempt::Dns => "dns",
    }
    .into()
}

pub(crate) fn dialler(wire::Process { pid, uid, executable, .. }: wire::Process) -> Dialler {
    let executable = Text::clipped(&executable, PATH_LIMIT);
    Dialler { pid, uid, executable_base64: executable.exact(), executable }
}

fn process(process: wire::Process) -> event::Process {
    let wire::Process { pid, ppid, uid, executable, argv, truncated } = process;
    let argv = argv.into_iter().map(Into::into).collect();
    event::Process { pid, ppid, uid, executable: executable.into(), argv, truncated }
}

fn node(entry: Entry) -> Node {
    let kind = match entry.mode >> 12 {
        0o10 => "file",
        0o04 => "directory",
        0o12 => "symlink",
        0o01 => "fifo",
        0o14 => "socket",
        _ => "device",
    };
    let Entry { path, mode, uid, gid, link, .. } = entry;
    Node { path: path.into(), kind: kind.into(), mode: permissions(mode), uid, gid, target: link.map(Into::into) }
}
