//! Plays a session's channels on one emulated screen. A command that no shell echoed is shown after a `$`.
//!
//! What one command or channel sets in the emulator does not reach another.

use std::collections::HashMap;
use std::io;

use serde::Serialize;

use super::screen::{Screen, Update};
use super::stream::Stream;
use super::{Size, binary};
use crate::event::{Body, Event, Protocol, Time, Via};
use crate::evidence::format::{EVENTS, Frame, FrameKind, RECORDING};
use crate::evidence::read::Place;
use crate::review::client::Client;
use crate::review::describe::{self, describe};
use crate::review::request::Request;
use crate::review::{Error, Result};

/// Output that comes within this many milliseconds is one moment.
const MOMENT: u64 = 20;
/// Unless it is more bytes than this.
const MOMENT_BYTES: usize = 4096;
/// The least room for what had no terminal, however small another channel has made the screen.
const LEAST: Size = Size { columns: 80, rows: 24 };

#[derive(Debug, Serialize)]
pub struct Moment {
    pub time: Time,
    /// The command that starts here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_id: Option<u64>,
    #[serde(flatten)]
    pub update: Update,
}

#[derive(Clone, Copy, PartialEq)]
enum Channel {
    /// A shell in a terminal, which echoes its commands.
    Shell,
    Terminal,
    Pipes,
    Transfer,
}

struct Player<'a> {
    screen: Screen,
    channels: HashMap<u32, Channel>,
    /// Of each channel that has a terminal.
    sizes: HashMap<u32, Size>,
    /// The channel that has the screen, and its command. `None` after a line of our own.
    writer: Option<(u32, Option<u64>)>,
    /// The channels that another has interrupted, each with its command.
    waiting: HashMap<u32, (Option<u64>, Stream)>,
    /// When the moment that is being gathered began, its bytes so far, and its command.
    gathering: Option<(Time, usize, Option<u64>)>,
    show: &'a mut dyn FnMut(Moment) -> Result<()>,
}

/// Calls `show` with each moment of the session, or of one of its channels.
pub fn play(
    client: &Client,
    place: &Place,
    only: Option<u32>,
    show: &mut dyn FnMut(Moment) -> Result<()>,
) -> Result<()> {
    let mut events = Vec::new();
    for event in client.each::<Event>(Request::File { path: place.file(EVENTS) })? {
        let event = event?.with_exact_bytes();
        match &event.body {
            Body::CommandStarted { channel, .. } if only.is_none_or(|only| only == *channel) => events.push(event),
            Body::FileCaptured(file) if only.is_none() && matches!(file.via, Via::Sftp | Via::Scp) => {
                events.push(event)
            }
            _ => {}
        }
    }
    let mcp = events.iter().any(|event| event.origin.protocol == Protocol::Mcp);
    let screen = Screen::new(Size::PLAIN).ok_or_else(|| io::Error::other("the screen has no size"))?;
    let mut player = Player {
        screen,
        channels: HashMap::new(),
        sizes: HashMap::new(),
        writer: None,
        waiting: HashMap::new(),
        gathering: None,
        show,
    };
    let mut events = events.into_iter().peekable();
    for frame in client.each::<Frame>(Request::File { path: place.file(RECORDING) })? {
        let frame = frame?;
        if only.is_none_or(|only| only == frame.channel) {
            while let Some(event) = events.next_if(|event| event.time <= frame.time) {
                player.event(&event, mcp)?;
            }
            player.frame(frame, mcp)?;
        }
    }
    if let Some(channel) = only.filter(|_| player.channels.is_empty()) {
        return Err(Error::NotFound(format!("session {} has no channel {channel}", place.session)));
    }
    events.try_for_each(|event| player.event(&event, mcp))?;
    player.flush()
}

impl Player<'_> {
    fn event(&mut self, event: &Event, mcp: bool) -> Result<()> {
        let Body::CommandStarted { command_id, command, channel, .. } = &event.body else {
            return self.line(event.time, &format!("\x1b[2mupload {}", describe(event).text));
        };
        self.flush()?;
        self.gathering = Some((event.time, 0, Some(*command_id)));
        if mcp || self.channels.get(channel) != Some(&Channel::Shell) {
            self.line(event.time, &format!("\x1b[1;33m$\x1b[39m {}", describe::lines(command.bytes()).join("\r\n")))?;
        }
        Ok(())
    }

    fn frame(&mut self, Frame { time, channel, command_id, kind }: Frame, mcp: bool) -> Result<()> {
        match (kind, self.channels.get(&channel).copied().unwrap_or(Channel::Pipes)) {
            (FrameKind::Open { program, columns, rows, .. }, _) => {
                let size = columns.zip(rows).map(|(columns, rows)| Size::new(columns, rows));
                let kind = match (program.as_str(), size) {
                    ("sftp", _) => Channel::Transfer,
                    ("shell", Some(_)) => Channel::Shell,
                    (_, Some(_)) => Channel::Terminal,
                    (_, None) => Channel::Pipes,
                };
                self.channels.insert(channel, kind);
                size.map_or(Ok(()), |size| self.resize(time, channel, size))
            }
            (FrameKind::Resize { columns, rows }, _) => self.resize(time, channel, Size::new(columns, rows)),
            (FrameKind::Stdout(data) | FrameKind::Stderr(data), Channel::Shell | Channel::Terminal) => {
                self.hand_to(time, Some((channel, command_id)))?;
                self.feed(time, &binary::abridged(&data.bytes()))
            }
            (FrameKind::Stdout(data) | FrameKind::Stderr(data), Channel::Pipes) => {
                self.hand_to(time, Some((channel, command_id)))?;
                let text = binary::abridged(&data.bytes());
                self.feed(time, &text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]))
            }
            // scp acknowledges with a NUL.
            (FrameKind::Stdin(data), Channel::Pipes) if !mcp && data.bytes().iter().any(|&byte| byte != 0) => {
                binary::lines(&data.bytes()).iter().try_for_each(|line| self.line(time, &format!("\x1b[2m< {line}")))
            }
            (FrameKind::Close, _) => {
                self.waiting.remove(&channel);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// A line of our own.
    fn line(&mut self, time: Time, text: &str) -> Result<()> {
        self.hand_to(time, None)?;
        let start = if self.screen.at_line_start() { "" } else { "\r\n" };
        self.feed(time, format!("{start}{text}\x1b[m\r\n").as_bytes())
    }

    /// Gives the screen to a channel's command, as that left it, or else clean.
    fn hand_to(&mut self, time: Time, next: Option<(u32, Option<u64>)>) -> Result<()> {
        let last = std::mem::replace(&mut self.writer, next);
        // A command that is read off the screen may get its number only after it has begun to draw.
        let is_named_late =
            next.is_some_and(|(channel, _)| last == Some((channel, None))) && self.screen.is_full_screen();
        if last == next || is_named_late {
            return Ok(());
        }
        self.gather(time, 0)?;
        let stream = self.screen.release();
        self.waiting.extend(last.map(|(channel, command)| (channel, (command, stream))));
        let Size { columns, rows } = self.screen.size();
        let plain = Size { columns: columns.max(LEAST.columns), rows: rows.max(LEAST.rows) };
        self.screen.resize(next.and_then(|(channel, _)| self.sizes.get(&channel).copied()).unwrap_or(plain));
        if let Some((channel, command)) = next
            && let Some((_, stream)) = self.waiting.remove(&channel).filter(|(interrupted, _)| *interrupted == command)
        {
            self.screen.resume(stream);
        }
        Ok(())
    }

    fn resize(&mut self, time: Time, channel: u32, size: Size) -> Result<()> {
        self.sizes.insert(channel, size);
        // Any other channel's size takes effect with its next output.
        if self.writer.is_none_or(|(writer, _)| writer == channel) {
            self.gather(time, 0)?;
            self.screen.resize(size);
        }
        Ok(())
    }

    fn feed(&mut self, time: Time, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(MOMENT_BYTES) {
            self.gather(time, chunk.len())?;
            self.screen.feed(chunk);
        }
        Ok(())
    }

    fn gather(&mut self, time: Time, bytes: usize) -> Result<()> {
        if self.gathering.is_some_and(|(since, so_far, _)| time.millis_since(since) > MOMENT || so_far >= MOMENT_BYTES)
        {
            self.flush()?;
        }
        self.gathering.get_or_insert((time, 0, None)).1 += bytes;
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Some((time, _, command_id)) = self.gathering.take() else { return Ok(()) };
        (self.show)(Moment { time, command_id, update: self.screen.update() })
    }
}
