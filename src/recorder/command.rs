//! One command's record, from its arrival to its end or its refusal: its events, and its part of the transcript.

use std::sync::Arc;

use tokio::time::Instant;

use super::budget::Budget;
use super::record::Recorder;
use super::source::EventSource;
use super::transcript::Lines;
use crate::event::{Body, Finished, Reason, Text, Time, for_terminal};
use crate::off_worker_if_large;
use crate::wire::{Channel, Exit, Stream};

/// How a command ended, as far as that is known.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub exit: Option<Exit>,
    pub timed_out: bool,
}

/// Dropping it records the end, with the outcome unknown unless [`Command::finish`] gave one. One that has not started
/// by then is recorded as refused, so no command that arrived can be lost.
pub struct Command {
    recorder: Arc<Recorder>,
    source: Arc<EventSource>,
    phase: Phase,
    finished: Finished,
    stdin: Lines,
    stdout: Lines,
    stderr: Lines,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Received,
    Queued,
    Started(Instant),
    Refused(Reason),
    /// Its start could not be recorded, and the gap says so.
    LeftOut,
}

/// How a command came to be known.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Known {
    /// The visitor or their shell said so.
    Reported,
    /// From keystrokes that went to another program.
    Inferred,
    /// As `Reported`, for one that is answered without being run.
    Replayed,
}

impl Recorder {
    /// Numbers a command that has arrived. It is on record once it is queued, started or refused.
    pub fn receive(self: &Arc<Self>, source: &Arc<EventSource>, command: Text) -> Command {
        let mut state = self.state();
        state.tally.last_command += 1;
        Command {
            recorder: self.clone(),
            source: source.clone(),
            phase: Phase::Received,
            finished: Finished { command_id: state.tally.last_command, command, ..Finished::default() },
            stdin: Lines::default(),
            stdout: Lines::default(),
            stderr: Lines::default(),
        }
    }

    /// Records that a command starts at once. It must not be run if this fails.
    pub fn command(
        self: &Arc<Self>,
        source: &Arc<EventSource>,
        channel: Channel,
        command: Text,
        cwd: Text,
        known: Known,
    ) -> Result<Command, Reason> {
        let mut command = self.receive(source, command);
        command.start(channel, cwd, known).inspect_err(|_| command.phase = Phase::LeftOut)?;
        Ok(command)
    }
}

impl Command {
    pub fn id(&self) -> u64 {
        self.finished.command_id
    }

    /// Records that it has to wait, for a pod or for its turn.
    pub(crate) fn queue(&mut self) -> Result<(), Reason> {
        if self.phase != Phase::Received {
            return Ok(());
        }
        self.phase = Phase::Queued;
        let queued = Body::CommandQueued { command_id: self.id(), command: self.finished.command.clone() };
        self.sized(|| self.recorder.record(&self.source, Budget::Live, queued))?;
        self.heading("(queued) ")
    }

    /// It must not be run if this fails.
    pub(crate) fn start(&mut self, channel: Channel, cwd: Text, known: Known) -> Result<(), Reason> {
        let (command_id, command, inferred) = (self.id(), self.finished.command.clone(), known == Known::Inferred);
        let note = match known {
            Known::Reported => "",
            Known::Inferred => "(inferred) ",
            Known::Replayed => "(replayed) ",
        };
        let prompt = format!("{note}{}", for_terminal(cwd.bytes()));
        let started = Body::CommandStarted { command_id, command, cwd, channel, inferred };
        self.sized(|| self.recorder.record(&self.source, Budget::Live, started))?;
        (self.phase, self.finished.inferred) = (Phase::Started(Instant::now()), inferred);
        self.heading(&prompt)
    }

    /// Starts it, for an answer that it gave in another session. It must not be given if this fails.
    pub(crate) fn replay(&mut self, channel: Channel, cwd: Text, session: &str) -> Result<(), Reason> {
        self.start(channel, cwd, Known::Replayed)?;
        let replayed = Body::CommandReplayed { command_id: self.id(), replayed_from: session.into() };
        self.recorder.record(&self.source, Budget::Closing, replayed)
    }

    /// Records that it will not run. Its input may still follow.
    pub(crate) fn refuse(&mut self, reason: Reason) {
        let _ = self.queue();
        if self.phase == Phase::Queued {
            self.phase = Phase::Refused(reason);
            let _ = self.sized(|| {
                let command = Some(self.finished.command.lossy().into_owned());
                self.recorder.record(&self.source, Budget::FinalContent, Body::SandboxRefused { reason, command })
            });
        }
    }

    fn heading(&self, prompt: &str) -> Result<(), Reason> {
        self.sized(|| {
            let lines: Vec<_> = self.finished.command.bytes().split(|byte| *byte == b'\n').map(for_terminal).collect();
            let heading = format!("[{}] {} {prompt}$ {}", self.id(), Time::now(), lines.join("\n> "));
            self.recorder.remark(Budget::Live, Some(self.id()), &heading)
        })
    }

    fn sized<T>(&self, work: impl FnOnce() -> T) -> T {
        off_worker_if_large(self.finished.command.bytes().len(), work)
    }

    /// Counts output that reaches the transcript some other way, or not at all.
    pub fn count(&mut self, stream: Stream, bytes: usize) {
        match stream {
            Stream::Stdout => self.finished.stdout_bytes += bytes as u64,
            Stream::Stderr => self.finished.stderr_bytes += bytes as u64,
        }
    }

    /// Counts output and puts it in the transcript. The recording is the caller's.
    pub fn output(&mut self, stream: Stream, bytes: &[u8]) -> Result<(), Reason> {
        self.count(stream, bytes.len());
        let lines = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr }.feed(bytes);
        lines.map_or(Ok(()), |lines| self.recorder.transcribe(Some(self.id()), "", &lines))
    }

    /// Puts piped input in the transcript.
    pub fn input(&mut self, bytes: &[u8]) -> Result<(), Reason> {
        self.stdin.feed(bytes).map_or(Ok(()), |lines| self.recorder.transcribe(Some(self.id()), "< ", &lines))
    }

    pub fn finish(mut self, outcome: &Outcome) {
        self.finished.timed_out = outcome.timed_out;
        (self.finished.exit_code, self.finished.signal) = match &outcome.exit {
            Some(Exit::Code(code)) => (Some(i32::from(*code)), None),
            Some(Exit::Signal { number, name, .. }) => (Some(128 + i32::from(*number)), Some(name.clone())),
            None => (None, None),
        };
    }
}

impl Drop for Command {
    fn drop(&mut self) {
        if matches!(self.phase, Phase::Received | Phase::Queued) {
            self.refuse(self.recorder.end.reason().unwrap_or(Reason::ClientClosed));
        }
        let id = self.id();
        let mut notes = String::new();
        for (prefix, name, lines) in
            [("< ", "input", &mut self.stdin), ("", "output", &mut self.stdout), ("", "errors", &mut self.stderr)]
        {
            if let Some(rest) = lines.rest() {
                let _ = self.recorder.transcribe(Some(id), prefix, &rest);
            }
            if lines.binary > 0 {
                notes += &format!("; {} bytes of binary {name} not shown", lines.binary);
            }
        }
        let remark = |ending: &str| self.recorder.remark(Budget::Closing, None, &format!("[{id}] {ending}{notes}"));
        match self.phase {
            Phase::Started(started) => {
                let finished = Finished { duration_ms: started.elapsed().as_millis() as u64, ..self.finished.clone() };
                let ending = match finished.exit_code {
                    _ if finished.timed_out => "timed out".into(),
                    Some(code) => format!("exit {code}"),
                    None => "ended".into(),
                };
                let _ = remark(&format!("{ending}, {} ms", finished.duration_ms));
                let _ =
                    self.sized(|| self.recorder.record(&self.source, Budget::Closing, Body::CommandFinished(finished)));
            }
            Phase::Refused(reason) => drop(remark(&format!("not run: {reason}"))),
            _ => {}
        }
    }
}
