//! Plays a session's channels on one emulated screen. A command that no shell echoed is shown after a `$`.

use std::collections::HashMap;
use std::io;

use serde::Serialize;

use super::Size;
use super::screen::{Screen, Update};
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
        let event = event?;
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
    let mut player = Player { screen, channels: HashMap::new(), gathering: None, show };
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

    fn frame(&mut self, Frame { time, channel, kind, .. }: Frame, mcp: bool) -> Result<()> {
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
                size.map_or(Ok(()), |size| self.resize(time, size))
            }
            (FrameKind::Resize { columns, rows }, _) => self.resize(time, Size::new(columns, rows)),
            (FrameKind::Stdout(data) | FrameKind::Stderr(data), Channel::Shell | Channel::Terminal) => {
                self.feed(time, &data.bytes())
            }
            (FrameKind::Stdout(data) | FrameKind::Stderr(data), Channel::Pipes) => {
                self.feed(time, &data.bytes().split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]))
            }
            (FrameKind::Stdin(data), Channel::Pipes) if !mcp && !data.bytes().contains(&0) => {
                describe::lines(&data.bytes()).iter().try_for_each(|line| self.line(time, &format!("\x1b[2m< {line}")))
            }
            _ => Ok(()),
        }
    }

    /// A line of our own. It first cancels any sequence that the output before it left open.
    fn line(&mut self, time: Time, text: &str) -> Result<()> {
        let start = if self.screen.at_line_start() { "" } else { "\r\n" };
        self.feed(time, format!("\x18\x1b[m{start}{text}\x1b[m\r\n").as_bytes())
    }

    fn resize(&mut self, time: Time, size: Size) -> Result<()> {
        self.gather(time, 0)?;
        self.screen.resize(size);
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
