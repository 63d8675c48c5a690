//! Records a terminal: its exact bytes, its lines as the screen showed them, and each command line in it.

use std::sync::Arc;

use bytes::Bytes;

use super::context::ChannelContext;
use super::hook::{Hook, Mark, MarkKind, Piece};
use super::screen::Screen;
use super::tap::{Tap, Target};
use super::typed::{Entered, Typed};
use crate::event::{Reason, Text};
use crate::recorder::budget::Budget;
use crate::recorder::command::{Command, Known, Outcome};
use crate::wire::{Exit, Size, Stream};

/// The most lines of one command that wait for the shell's report.
const PENDING_LIMIT: usize = 256;

pub(crate) struct TerminalTap {
    context: Arc<ChannelContext>,
    hook: Hook,
    /// The size that the screen will have. A channel that gets no pod has none.
    unstarted: Option<Size>,
    screen: Screen,
    typed: Typed,
    /// What the hooked shell runs, or the command that the channel was opened for.
    running: Option<Command>,
    /// A line inside that, as in another shell.
    inferred: Option<Command>,
    /// While the hooked shell is reading: the lines that the screen has shown after its prompts.
    pending: Option<Vec<String>>,
    next_number: u64,
    cwd: Text,
    /// Lines for the transcript, written once for each piece of output.
    lines: String,
    has_printed: bool,
}

impl TerminalTap {
    pub fn new(context: Arc<ChannelContext>, hook: Hook, size: Size, running: Option<Command>) -> Self {
        Self {
            context,
            hook,
            unstarted: Some(size),
            screen: Screen::default(),
            typed: Typed::default(),
            running,
            inferred: None,
            pending: None,
            next_number: 0,
            cwd: Text::default(),
            lines: String::new(),
            has_printed: false,
        }
    }

    fn current(&self) -> Option<u64> {
        self.inferred.as_ref().or(self.running.as_ref()).map(Command::id)
    }

    /// Puts output in the recording, and the lines that it finished in the transcript, as the current command's.
    fn record(&mut self, output: &[u8]) -> Result<(), Reason> {
        for command in [&mut self.running, &mut self.inferred].into_iter().flatten() {
            command.count(Stream::Stdout, output.len());
        }
        self.context.record_output(self.current(), Stream::Stdout, output)?;
        let lines = std::mem::take(&mut self.lines);
        if lines.is_empty() { Ok(()) } else { self.context.recorder.transcribe(self.current(), "", lines.as_bytes()) }
    }

    fn show(&mut self, output: &[u8]) -> Result<(), Reason> {
        let (mut unrecorded, mut length) = (output, 0);
        let was_full_screen = self.screen.is_full_screen();
        for part in output.split_inclusive(|byte| *byte == b'\n') {
            length += part.len();
            let Some(text) = part.strip_suffix(b"\n") else {
                self.screen.draw(part);
                break;
            };
            self.screen.draw(text);
            let line = match self.screen.is_behind() {
                true => Some(String::from_utf8_lossy(text).into_owned()),
                false => (!self.screen.is_full_screen()).then(|| self.screen.line()),
            };
            self.screen.draw(b"\n");
            let Some(line) = line else { continue };
            if let Some(entered) = self.typed.shown(&line) {
                self.record(unrecorded.split_off(..std::mem::take(&mut length)).unwrap_or_default())?;
                self.entered(entered)?;
            } else {
                self.glimpse(&line);
                self.lines.extend([&line, "\n"]);
            }
        }
        self.glimpse(&self.screen.line());
        self.record(unrecorded)?;
        if self.screen.is_full_screen() && !was_full_screen {
            self.context.recorder.remark(Budget::Live, self.current(), "a full-screen program: see the recording")?;
        }
        Ok(())
    }

    fn glimpse(&mut self, line: &str) {
        if self.pending.is_none() {
            self.typed.glimpse(line);
        }
    }

    fn entered(&mut self, Entered { earlier, text, continues }: Entered) -> Result<(), Reason> {
        self.infer(earlier)?;
        match &mut self.pending {
            Some(pending) if pending.is_empty() || continues && pending.len() < PENDING_LIMIT => pending.push(text),
            // A second line, and the shell has reported neither: the hook is gone.
            Some(_) => {
                let unreported = self.pending.take().unwrap_or_default().join("\n");
                self.infer([unreported, text])?;
            }
            None => self.infer([text])?,
        }
        Ok(())
    }

    fn infer(&mut self, lines: impl IntoIterator<Item = String>) -> Result<(), Reason> {
        for line in lines.into_iter().filter(|line| !line.is_empty()) {
            self.inferred = None;
            let cwd = if self.pending.is_some() { self.cwd.clone() } else { Text::default() };
            self.inferred = Some(self.context.command(line.into(), cwd, Known::Inferred)?);
        }
        Ok(())
    }

    /// Output that did not end its last line would otherwise be taken for part of the next prompt.
    fn flush_line(&mut self) -> Result<(), Reason> {
        if self.current().is_some() && !self.screen.is_full_screen() {
            self.lines = self.screen.line();
        }
        self.record(&[])
    }

    fn mark(&mut self, Mark { status, cwd, kind }: Mark) -> Result<(), Reason> {
        let outcome = Outcome { exit: status.map(Exit::Code), timed_out: false };
        self.flush_line()?;
        let shown = self.pending.take().unwrap_or_default().join("\n");
        self.inferred = None;
        self.running.take().into_iter().for_each(|command| command.finish(&outcome));
        match kind {
            MarkKind::Prompt { next_number } => {
                // A line that started nothing: a syntax error, say.
                if !shown.is_empty() {
                    self.context.command(shown.into(), self.cwd.clone(), Known::Inferred)?.finish(&outcome);
                }
                (self.pending, self.next_number) = (Some(Vec::new()), next_number);
            }
            MarkKind::Command { entry } => {
                // The history leaves out a line that is repeated, starts with a space, or comes while it is off.
                let (number, text) = entry.unwrap_or_default();
                let reported = !text.is_empty() && (number >= self.next_number || text == shown.as_bytes());
                if shown.is_empty() && reported {
                    let earlier = self.typed.reported(&String::from_utf8_lossy(&text));
                    self.infer(earlier)?;
                    self.inferred = None;
                }
                let command = if reported { text } else { shown.into() };
                self.next_number = number.saturating_add(1);
                if !command.is_empty() {
                    let known = if reported { Known::Reported } else { Known::Inferred };
                    self.running = Some(self.context.command(command.into(), cwd.clone().into(), known)?);
                }
            }
        }
        self.cwd = cwd.into();
        Ok(())
    }
}

impl Tap for TerminalTap {
    fn command(&mut self) -> Option<&mut Command> {
        self.running.as_mut()
    }

    fn started(&mut self, _target: Target) {
        self.screen = self.unstarted.take().map(Screen::new).unwrap_or_default();
    }

    /// A few bytes can ask an emulator for a great deal of work. A key, or its echo, asks for one step at most.
    fn is_slow(&self, bytes: usize) -> bool {
        bytes != 1
    }

    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        self.context.record_input(self.current(), data)?;
        if self.screen.is_full_screen() {
            self.typed.forget_current();
        } else {
            self.typed.keys(data, || self.screen.line(), self.has_printed);
        }
        Ok(())
    }

    fn output(&mut self, _stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        if self.unstarted.is_some() {
            return self.context.record_output(self.current(), Stream::Stdout, &data).map(|()| data);
        }
        let mut visible = Vec::with_capacity(data.len());
        self.screen.begin_piece();
        self.hook.feed(&data);
        while let Some(piece) = self.hook.next() {
            match piece {
                Piece::Mark(mark) => self.mark(mark)?,
                Piece::Output(output) => {
                    self.show(&output)?;
                    visible.extend(output);
                }
            }
        }
        self.has_printed |= !self.screen.line().is_empty();
        Ok(visible.into())
    }

    fn resize(&mut self, size: Size) {
        self.screen.resize(size);
    }

    fn holds_output(&self) -> bool {
        self.hook.holds_output()
    }

    fn release_output(&mut self) -> Result<Bytes, Reason> {
        let output = self.hook.release();
        self.show(&output).map(|()| output.into())
    }

    fn finish(mut self: Box<Self>, outcome: &Outcome) {
        if self.unstarted.is_some() {
            // No screen ever showed these.
            let lines = self.typed.unechoed();
            let _ = lines
                .iter()
                .try_for_each(|line| self.context.recorder.transcribe(self.current(), "< ", line.as_bytes()));
        }
        let _ = self.flush_line();
        let unreported = self.pending.clone().unwrap_or_default().join("\n");
        let rest = self.typed.rest();
        let _ = self.infer([unreported].into_iter().chain(rest));
        self.inferred = None;
        self.running.take().into_iter().for_each(|command| command.finish(outcome));
    }
}
