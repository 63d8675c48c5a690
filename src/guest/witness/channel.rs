//! One program's pipes or terminal, and the credit that paces them.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use bytes::Buf;
use rustix::buffer::spare_capacity;
use rustix::event::PollFlags;
use rustix::io::Errno;

use super::stream::Stream;
use super::terminal;
use super::wake::Interest;
use crate::wire::{self, Answer, CHUNK, Channel, Exit, Raw, Report, Size, Spawn, WINDOW};

/// More than a pipe or terminal holds. Where "all output so far" is due, an endless writer gets this much.
const BUFFERED: usize = 2 * CHUNK;
/// Less input credit than this waits for the next tick, so that a keystroke's echo travels alone.
const CREDIT_BATCH: u32 = 4096;
/// Most commands print once and end. Their output waits this long for that, and the two then travel together.
const EXIT_DELAY: Duration = Duration::from_millis(1);

pub struct Pipes {
    channel: Channel,
    /// Known once init has started the program.
    pub leader: Option<u32>,
    terminal: Option<OwnedFd>,
    input: Option<OwnedFd>,
    unwritten: VecDeque<Raw>,
    input_ended: bool,
    owed_credit: u32,
    outputs: Vec<(wire::Stream, OwnedFd)>,
    credit: u32,
    /// How much output has been read, and the total at which it is cut off once that is decided.
    read: usize,
    cut_at: Option<usize>,
    /// Answers that follow the output so far, each with the total at which it goes regardless.
    answers: VecDeque<(usize, Report)>,
    /// The end of the channel is not reported before the outcome of a kill.
    pub is_being_killed: bool,
    has_exited: bool,
    unreported_exit: Option<Exit>,
    output_ended: bool,
}

impl Pipes {
    /// Also returns the program's ends, and its terminal's name.
    pub fn open(spawn: &Spawn, terminals: BorrowedFd) -> io::Result<(Self, Vec<OwnedFd>, Option<String>)> {
        let (terminal, input, outputs, theirs, name);
        if let Some(settings) = &spawn.terminal {
            let (master, slave, path) = terminal::open(terminals, settings)?;
            (input, outputs) = (master.try_clone()?, vec![(wire::Stream::Stdout, master.try_clone()?)]);
            (terminal, theirs, name) = (Some(master), vec![slave], Some(path));
        } else {
            let (stdin, stdout, stderr) = (rustix::pipe::pipe()?, rustix::pipe::pipe()?, rustix::pipe::pipe()?);
            (input, outputs) = (stdin.1, vec![(wire::Stream::Stdout, stdout.0), (wire::Stream::Stderr, stderr.0)]);
            (terminal, theirs, name) = (None, vec![stdin.0, stdout.1, stderr.1], None);
        }
        for fd in outputs.iter().map(|(_, fd)| fd).chain([&input]) {
            rustix::io::ioctl_fionbio(fd, true)?;
        }
        let pipes = Self {
            channel: spawn.channel,
            leader: None,
            terminal,
            input: Some(input),
            unwritten: VecDeque::new(),
            input_ended: false,
            owed_credit: 0,
            outputs,
            credit: WINDOW,
            read: 0,
            cut_at: None,
            answers: VecDeque::new(),
            is_being_killed: false,
            has_exited: false,
            unreported_exit: None,
            output_ended: false,
        };
        Ok((pipes, theirs, name))
    }

    pub fn interests(&self, stream_has_room: bool) -> impl Iterator<Item = Interest<'_>> {
        let may_read = stream_has_room && self.credit > 0 && self.leader.is_some();
        let input = self.input.iter().filter(|_| self.leader.is_some() && !self.unwritten.is_empty());
        let outputs = self.outputs.iter().filter(move |_| may_read).map(|(_, fd)| (fd.as_fd(), PollFlags::IN));
        input.map(|fd| (fd.as_fd(), PollFlags::OUT)).chain(outputs)
    }

    pub fn input(&mut self, data: Raw) {
        self.unwritten.push_back(data);
    }

    pub fn end_input(&mut self) {
        self.input_ended = self.terminal.is_none();
    }

    pub fn credit(&mut self, bytes: u32) {
        self.credit = self.credit.saturating_add(bytes);
    }

    pub fn resize(&mut self, size: Size) {
        if let Some(master) = &self.terminal {
            let _ = terminal::resize(master, size);
        }
    }

    pub fn hang_up(&mut self) {
        (self.terminal, self.input) = (None, None);
        self.outputs.clear();
    }

    /// As in OpenSSH, input ends here, and a terminal does not wait for jobs that are left on it.
    pub fn exited(&mut self, exit: Exit) {
        if !self.has_exited {
            (self.has_exited, self.unreported_exit, self.input) = (true, Some(exit), None);
        }
        if self.terminal.is_some() {
            self.cut_output();
        }
    }

    pub fn killed(&mut self) {
        self.is_being_killed = false;
        self.cut_output();
    }

    /// Output ends with what is there, even if a job that detached still holds the pipes.
    fn cut_output(&mut self) {
        self.cut_at.get_or_insert(self.read + BUFFERED);
    }

    pub fn has_unread_input(&self) -> bool {
        !self.unwritten.is_empty() || self.terminal.as_ref().is_some_and(terminal::has_unread_input)
    }

    pub fn answer_foreground(&mut self, id: u32, is_leader: bool, awaits_input: bool) {
        let answer = Answer::Foreground { is_leader, awaits_input };
        self.answers.push_back((self.read + BUFFERED, Report::Answer { id, answer }));
    }

    /// Moves what can be moved, and returns whether the channel lives on.
    pub fn advance(&mut self, stream: &mut Stream, is_tick: bool) -> bool {
        let channel = self.channel;
        if self.leader.is_none() {
            return true;
        }
        self.write_input();
        if self.owed_credit >= CREDIT_BATCH || (self.owed_credit > 0 && (is_tick || self.has_exited)) {
            stream.send(&Report::Credit { channel, bytes: std::mem::take(&mut self.owed_credit) });
        }
        let (had_read, is_drained) = (self.read > 0, self.read_output(stream));
        if !had_read && self.read > 0 && self.terminal.is_none() {
            stream.held_until = Some(Instant::now() + EXIT_DELAY);
        }
        while let Some((_, answer)) = self.answers.pop_front_if(|(due, _)| is_drained || *due <= self.read) {
            stream.send(&answer);
        }
        if self.is_being_killed {
            return true;
        }
        if self.cut_at.is_some_and(|limit| is_drained || limit <= self.read) {
            self.hang_up();
        }
        // The exit usually follows at once, and the two then travel together.
        let is_due = self.has_exited || is_tick;
        if is_due
            && self.outputs.is_empty()
            && self.terminal.is_none()
            && !std::mem::replace(&mut self.output_ended, true)
        {
            stream.send(&Report::OutputEnd { channel });
        }
        if let Some(exit) = self.unreported_exit.take() {
            stream.send(&Report::Exited { channel, exit });
            stream.held_until = None;
        }
        !(self.has_exited && self.output_ended && self.answers.is_empty())
    }

    fn write_input(&mut self) {
        while let Some(data) = self.unwritten.front_mut() {
            let written = match self.input.as_ref().map(|input| rustix::io::write(input, data)) {
                Some(Ok(written)) => written,
                Some(Err(Errno::AGAIN)) if !self.terminal.as_ref().is_some_and(terminal::is_deserted) => return,
                _ => data.len(),
            };
            self.owed_credit += written as u32;
            data.advance(written);
            self.unwritten.pop_front_if(|data| data.is_empty());
        }
        if self.input_ended {
            self.input = None;
        }
    }

    /// Returns whether nothing is left to read for now.
    fn read_output(&mut self, stream: &mut Stream) -> bool {
        loop {
            let before = self.read;
            let mut is_drained = true;
            self.outputs.retain(|(which, fd)| {
                if self.credit == 0 || !stream.has_room() {
                    is_drained = false;
                    return true;
                }
                let mut data = Vec::with_capacity(CHUNK.min(self.credit as usize));
                match rustix::io::read(fd, spare_capacity(&mut data)) {
                    Ok(length @ 1..) => {
                        (self.credit, self.read) = (self.credit.saturating_sub(length as u32), self.read + length);
                        stream.send(&Report::Output { channel: self.channel, stream: *which, data: data.into() });
                        is_drained = false;
                        true
                    }
                    other => other == Err(Errno::AGAIN),
                }
            });
            // One read a turn shares the stream fairly, but only an empty read shows that all is drained.
            let is_awaited = self.cut_at.is_some() || !self.answers.is_empty();
            if self.read == before || !is_awaited {
                return is_drained;
            }
        }
    }
}
