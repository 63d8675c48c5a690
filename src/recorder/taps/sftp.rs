//! Records an SFTP channel: files as captures and downloads, and every other packet as it is.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::context::{ChannelContext, Upload};
use super::sftp_stream::{Packet, Packets, flag, kind};
use super::tap::{InputEnd, Tap};
use crate::event::{Reason, Via, for_terminal};
use crate::off_worker_if_large;
use crate::recorder::budget::Budget;
use crate::recorder::capture::Capturing;
use crate::recorder::command::Outcome;
use crate::wire::Stream;

/// Past these, packets are recorded as they are, content and all.
const OPEN_FILES: usize = 32;
const UNANSWERED: usize = 4096;
/// The most packets that are taken in one go on an async worker, and the longest write that is made there.
const INLINE_PACKETS: usize = 16;
const INLINE_WRITE: usize = 32 * 1024;

/// The requests that name a path and are worth a line of the transcript.
const NOTED: [(u8, &str); 7] = [
    (kind::OPEN, "open"),
    (kind::SETSTAT, "setstat"),
    (kind::OPENDIR, "list"),
    (kind::REMOVE, "remove"),
    (kind::MKDIR, "mkdir"),
    (kind::RMDIR, "rmdir"),
    (kind::RENAME, "rename"),
];

pub(crate) struct Sftp {
    context: Arc<ChannelContext>,
    requests: Packets,
    responses: Packets,
    opening: HashMap<u32, OpenFile>,
    open: HashMap<Bytes, OpenFile>,
    /// The handle of each read or write that awaits its answer.
    moving: HashMap<u32, Bytes>,
}

struct OpenFile {
    /// As the visitor gave it.
    path: Bytes,
    mode: u32,
    content: Option<Capturing>,
    sent: u64,
}

impl Sftp {
    pub fn new(context: Arc<ChannelContext>) -> Self {
        Self {
            context,
            requests: Packets::default(),
            responses: Packets::default(),
            opening: HashMap::new(),
            open: HashMap::new(),
            moving: HashMap::new(),
        }
    }

    /// Calls `take` until it has no packet left.
    fn take_all(&mut self, take: impl Fn(&mut Self) -> Option<Result<(), Reason>>) -> Result<(), Reason> {
        let context = self.context.clone();
        let mut packets = std::iter::from_fn(|| take(self));
        let taken = packets.by_ref().take(INLINE_PACKETS).try_fold(0, |count, taken| taken.map(|()| count + 1))?;
        context.recorder.lane.run_if(taken == INLINE_PACKETS, || packets.collect())
    }

    /// `Some` where the packet carried or asked for content, and is dealt with.
    fn request(&mut self, mut packet: Packet) -> Option<Result<(), Reason>> {
        let subject = packet.name()?;
        if let Some((_, verb)) = NOTED.iter().find(|(noted, _)| *noted == packet.kind) {
            let _ =
                self.context.recorder.remark(Budget::Live, None, &format!("sftp: {verb} {}", for_terminal(&subject)));
        }
        match packet.kind {
            kind::OPEN if self.opening.len() + self.open.len() < OPEN_FILES => {
                // Such a file is an upload even if nothing is written to it.
                let is_upload = packet.u32()? & (flag::CREATE | flag::APPEND) == flag::CREATE;
                let mode = packet.permissions().unwrap_or(0o666) & !0o022;
                let content = is_upload.then(|| self.context.capturing(Via::Sftp));
                self.opening.insert(packet.id, OpenFile { path: subject, mode, content, sent: 0 });
            }
            kind::FSETSTAT => self.open.get_mut(&subject)?.mode = packet.permissions()?,
            kind::CLOSE => {
                let file = self.open.remove(&subject)?;
                self.closed(file, InputEnd::Whole);
            }
            kind::READ | kind::WRITE if self.moving.len() < UNANSWERED => {
                let (handle, offset) = (self.open.get_key_value(&subject)?.0.clone(), packet.u64()?);
                let data = if packet.kind == kind::WRITE { Some(packet.string()?) } else { None };
                let content = &mut self.open.get_mut(&handle)?.content;
                self.moving.insert(packet.id, handle);
                let write = |data: Bytes| {
                    let content = content.get_or_insert_with(|| self.context.capturing(Via::Sftp));
                    self.context.recorder.lane.run_if(data.len() > INLINE_WRITE, || content.write_at(offset, &data))
                };
                return Some(data.map_or(Ok(()), write));
            }
            _ => {}
        }
        None
    }

    /// `Some` where the packet answers a read or write, and is dealt with.
    fn response(&mut self, mut packet: Packet) -> Option<()> {
        if let Some(file) = self.opening.remove(&packet.id).filter(|_| packet.kind == kind::HANDLE)
            && let Some(replaced) = self.open.insert(packet.name()?, file)
        {
            self.closed(replaced, InputEnd::BrokenOff);
        }
        let handle = self.moving.remove(&packet.id)?;
        if packet.kind == kind::DATA {
            self.open.get_mut(&handle)?.sent += packet.string()?.len() as u64;
        }
        Some(())
    }

    fn closed(&self, OpenFile { path, mode, content, sent }: OpenFile, end: InputEnd) {
        let path = self.context.absolute(&path);
        if sent > 0 {
            self.context.downloaded(path.clone(), sent, Via::Sftp);
        }
        if let Some(content) = content {
            self.context.uploaded(None, content, Upload { path, mode, via: Via::Sftp, size: None, end });
        }
    }
}

impl Tap for Sftp {
    /// The work lies in the number of packets, which [`Sftp::take_all`] sees to.
    fn is_slow(&self, _bytes: usize) -> bool {
        false
    }

    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        self.requests.feed(data);
        self.take_all(|tap| {
            let (raw, packet) = tap.requests.next()?;
            Some(packet.and_then(|packet| tap.request(packet)).unwrap_or_else(|| tap.context.record_input(None, &raw)))
        })
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        if stream == Stream::Stderr {
            return off_worker_if_large(data.len(), || self.context.record_output(None, stream, &data)).map(|()| data);
        }
        self.responses.feed(&data);
        self.take_all(|tap| {
            let (raw, packet) = tap.responses.next()?;
            Some(match packet.and_then(|packet| tap.response(packet)) {
                Some(()) => Ok(()),
                None => off_worker_if_large(raw.len(), || tap.context.record_output(None, stream, &raw)),
            })
        })?;
        Ok(data)
    }

    fn finish(mut self: Box<Self>, _outcome: &Outcome) {
        let _ = self.context.record_input(None, self.requests.rest());
        for file in std::mem::take(&mut self.open).into_values() {
            self.closed(file, InputEnd::BrokenOff);
        }
    }
}
