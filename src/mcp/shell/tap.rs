//! Reads what a lasting shell prints: has it recorded as the right command's, and tells from the marks when one is done.

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use tokio::sync::watch;

use super::plain::Plain;
use crate::Locked;
use crate::event::{Reason, Text};
use crate::recorder::command::{Command, Known, Outcome};
use crate::recorder::taps::context::ChannelContext;
use crate::recorder::taps::hook::{Hook, Mark, MarkKind, Piece};
use crate::recorder::taps::tap::{Tap, Target};
use crate::recorder::transcript::Lines;
use crate::wire::{Exit, Stream};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The pump has not yet started it.
    Opening,
    /// At its prompt.
    Idle,
    /// It has been given a command, and has not started it.
    Typed,
    Running,
    Over,
}

/// The pump has one, and the driver of the shell another.
#[derive(Clone)]
pub(super) struct ShellTap(Arc<Mutex<ShellState>>);

pub(super) struct ShellState {
    pub phase: watch::Sender<Phase>,
    pub timed_out: bool,
    pub status: u8,
    pub plain: Plain,
    context: Arc<ChannelContext>,
    hook: Hook,
    has_prompted: bool,
    running: Option<Command>,
    /// The last line that `running` was fed.
    fed: Option<Command>,
    cwd: Text,
    /// What background jobs print between commands.
    stray: Lines,
}

impl ShellTap {
    pub fn new(context: Arc<ChannelContext>, hook: Hook, home: Text) -> Self {
        Self(Arc::new(Mutex::new(ShellState {
            phase: watch::Sender::new(Phase::Opening),
            timed_out: false,
            status: 0,
            plain: Plain::default(),
            context,
            hook,
            has_prompted: false,
            running: None,
            fed: None,
            cwd: home,
            stray: Lines::default(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, ShellState> {
        self.0.locked_off_worker()
    }
}

impl ShellState {
    pub fn is_in(&self, phase: Phase) -> bool {
        *self.phase.borrow() == phase
    }

    pub fn was_fed(&self) -> bool {
        self.fed.is_some()
    }

    /// Records a command for the shell itself, as the visitor meant it and not as it is typed.
    pub fn start(&mut self, mut command: Command, text: &str) -> Result<(), Reason> {
        self.flush_stray()?;
        command.start(self.context.channel, self.cwd.clone(), Known::Reported)?;
        self.running = Some(command);
        self.phase.send_replace(Phase::Typed);
        self.context.record_input(self.current(), format!("{text}\n").as_bytes())
    }

    /// Records keys for the program that runs. It may be a shell or an interpreter, so a line counts as a command too.
    pub fn feed(&mut self, line: Option<Command>, keys: &str) -> Result<(), Reason> {
        self.end_fed(None);
        if let Some(mut line) = line {
            line.start(self.context.channel, Text::default(), Known::Inferred)?;
            self.fed = Some(line);
        }
        self.context.record_input(self.current(), keys.as_bytes())
    }

    pub fn end_fed(&mut self, exit: Option<Exit>) {
        let outcome = Outcome { exit, timed_out: self.timed_out };
        self.fed.take().into_iter().for_each(|fed| fed.finish(&outcome));
    }

    fn end_command(&mut self, exit: Option<Exit>) {
        self.end_fed(exit.clone());
        let outcome = Outcome { exit, timed_out: self.timed_out };
        self.running.take().into_iter().for_each(|running| running.finish(&outcome));
    }

    fn current(&self) -> Option<u64> {
        self.fed.as_ref().or(self.running.as_ref()).map(Command::id)
    }

    fn show(&mut self, output: &[u8]) -> Result<(), Reason> {
        // Before the first mark there is only the login's own prompt.
        if output.is_empty() || !self.has_prompted {
            return Ok(());
        }
        self.context.record_output(self.current(), Stream::Stdout, output)?;
        // Until the command starts, it may be an echo of the words around it.
        if !self.is_in(Phase::Typed) {
            self.plain.feed(output);
        }
        match (&mut self.running, &mut self.fed) {
            (Some(running), Some(fed)) => {
                running.count(Stream::Stdout, output.len());
                fed.output(Stream::Stdout, output)
            }
            (Some(running), None) => running.output(Stream::Stdout, output),
            _ => self.stray.feed(output).map_or(Ok(()), |lines| self.context.recorder.transcribe(None, "", &lines)),
        }
    }

    fn mark(&mut self, Mark { status, cwd, kind }: Mark) {
        self.has_prompted = true;
        // A mark without a status is the prompt's text, printed by `set` or the like.
        match (kind, status) {
            (MarkKind::Command { .. }, _) if self.is_in(Phase::Typed) => drop(self.phase.send_replace(Phase::Running)),
            (MarkKind::Prompt { .. }, Some(status)) if self.is_in(Phase::Running) => {
                self.end_command(Some(Exit::Code(status)));
                (self.status, self.cwd) = (status, cwd.into());
                self.phase.send_replace(Phase::Idle);
            }
            _ => {}
        }
    }

    fn flush_stray(&mut self) -> Result<(), Reason> {
        self.stray.rest().map_or(Ok(()), |rest| self.context.recorder.transcribe(None, "", &rest))
    }
}

impl Tap for ShellTap {
    fn started(&mut self, _target: Target) {
        self.state().phase.send_replace(Phase::Idle);
    }

    /// All of it is the driver's, who has had each call recorded before typing it.
    fn input(&mut self, _data: &[u8]) -> Result<(), Reason> {
        Ok(())
    }

    /// The visitor gets nothing but with a call's reply.
    fn output(&mut self, _stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        let mut state = self.state();
        state.hook.feed(&data);
        while let Some(piece) = state.hook.next() {
            match piece {
                Piece::Output(output) => state.show(&output)?,
                Piece::Mark(mark) => state.mark(mark),
            }
        }
        Ok(Bytes::new())
    }

    fn finish(self: Box<Self>, outcome: &Outcome) {
        let mut state = self.state();
        let rest = state.hook.release();
        let _ = state.show(&rest).and_then(|()| state.flush_stray());
        state.end_command(outcome.exit.clone());
        state.phase.send_replace(Phase::Over);
    }
}
