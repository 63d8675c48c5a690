//! One command's record: its two events, and its part of the transcript.

use std::sync::Arc;

use tokio::time::Instant;

use super::connection::Voice;
use super::record::Need;
use super::transcript::Lines;
use super::{Connection, Session};
use crate::Locked;
use crate::event::{Body, Finished, Reason, Text, Time, for_terminal};
use crate::wire::{Channel, Exit, Stream};

/// How a command ended, as far as that is known.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub exit: Option<Exit>,
    pub timed_out: bool,
}

/// Dropping it records the end, with the outcome unknown unless [`Command::finish`] gave one.
pub struct Command {
    session: Arc<Session>,
    voice: Arc<Voice>,
    started: Instant,
    finished: Finished,
    stdin: Lines,
    stdout: Lines,
    stderr: Lines,
}

impl Session {
    /// Records that a command starts. It must not be run if this fails.
    pub fn command(
        self: &Arc<Self>,
        connection: &Connection,
        channel: Channel,
        command: Text,
        cwd: Text,
        inferred: bool,
    ) -> Result<Command, Reason> {
        let command_id = {
            let tally = &mut self.recorder.locked().tally;
            tally.last_command += 1;
            tally.last_command
        };
        let heading = format!(
            "[{command_id}] {} {}{}$ {}",
            Time::now(),
            if inferred { "(inferred) " } else { "" },
            for_terminal(cwd.bytes()),
            command.bytes().split(|byte| *byte == b'\n').map(for_terminal).collect::<Vec<_>>().join("\n> "),
        );
        let started = Body::CommandStarted { command_id, command: command.clone(), cwd, channel, inferred };
        self.record(&connection.voice, Need::Live, started)?;
        let command = Command {
            session: self.clone(),
            voice: connection.voice.clone(),
            started: Instant::now(),
            finished: Finished { command_id, command, inferred, ..Finished::default() },
            stdin: Lines::default(),
            stdout: Lines::default(),
            stderr: Lines::default(),
        };
        self.remark(Need::Live, Some(command_id), &heading)?;
        Ok(command)
    }
}

impl Command {
    pub fn id(&self) -> u64 {
        self.finished.command_id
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
        lines.map_or(Ok(()), |lines| self.session.transcribe(Some(self.id()), "", &lines))
    }

    /// Puts piped input in the transcript.
    pub fn input(&mut self, bytes: &[u8]) -> Result<(), Reason> {
        self.stdin.feed(bytes).map_or(Ok(()), |lines| self.session.transcribe(Some(self.id()), "< ", &lines))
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
        let id = self.id();
        let mut notes = String::new();
        for (prefix, name, lines) in
            [("< ", "input", &mut self.stdin), ("", "output", &mut self.stdout), ("", "errors", &mut self.stderr)]
        {
            if let Some(rest) = lines.rest() {
                let _ = self.session.transcribe(Some(id), prefix, &rest);
            }
            if lines.binary > 0 {
                notes += &format!("; {} bytes of binary {name} not shown", lines.binary);
            }
        }
        let mut finished = std::mem::take(&mut self.finished);
        finished.duration_ms = self.started.elapsed().as_millis() as u64;
        let ending = match finished.exit_code {
            _ if finished.timed_out => "timed out".into(),
            Some(code) => format!("exit {code}"),
            None => "ended".into(),
        };
        let _ =
            self.session.remark(Need::Closing, None, &format!("[{id}] {ending}, {} ms{notes}", finished.duration_ms));
        let _ = self.session.record(&self.voice, Need::Closing, Body::CommandFinished(finished));
    }
}
