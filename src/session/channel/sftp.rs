//! Records an SFTP channel: files as captures and downloads, and every other packet as it is.

use std::collections::HashMap;

use bytes::{Buf, Bytes, BytesMut};

use super::tap::{Stage, Tap, Upload};
use crate::event::{Reason, Text, Via, for_terminal};
use crate::session::Outcome;
use crate::session::capture::Capturing;
use crate::session::record::Need;
use crate::wire::Stream;

/// OpenSSH's own limit, with room for the headers.
const PACKET_LIMIT: usize = 257 * 1024;
/// Past these, packets are recorded as they are, content and all.
const OPEN_FILES: usize = 32;
const UNANSWERED: usize = 4096;
const PATH_LIMIT: usize = 4096;

const OPEN: u8 = 3;
const CLOSE: u8 = 4;
const READ: u8 = 5;
const WRITE: u8 = 6;
const FSETSTAT: u8 = 10;
const HANDLE: u8 = 102;
const DATA: u8 = 103;
/// The requests that name a path and are worth a line of the transcript.
const NOTED: [(u8, &str); 7] =
    [(OPEN, "open"), (9, "setstat"), (11, "list"), (13, "remove"), (14, "mkdir"), (15, "rmdir"), (18, "rename")];
const FLAG_APPEND: u32 = 0x04;
const FLAG_CREATE: u32 = 0x08;

pub(super) struct Sftp {
    stage: Stage,
    requests: Packets,
    responses: Packets,
    opening: HashMap<u32, OpenFile>,
    open: HashMap<Bytes, OpenFile>,
    /// The handle of each read or write that awaits its answer.
    moving: HashMap<u32, Bytes>,
}

struct OpenFile {
    path: Text,
    mode: u32,
    content: Option<Capturing>,
    sent: u64,
}

impl Sftp {
    pub fn new(stage: Stage) -> Self {
        let (requests, responses, opening, open, moving) = Default::default();
        Self { stage, requests, responses, opening, open, moving }
    }

    /// `Some` where the packet carried or asked for content, and is dealt with.
    fn request(&mut self, mut packet: Bytes) -> Option<Result<(), Reason>> {
        let (kind, id) = kind_and_id(&mut packet)?;
        let subject = string(&mut packet).filter(|subject| subject.len() <= PATH_LIMIT)?;
        if let Some((_, verb)) = NOTED.iter().find(|(noted, _)| *noted == kind) {
            let _ = self.stage.session.remark(Need::Live, None, &format!("sftp: {verb} {}", for_terminal(&subject)));
        }
        match kind {
            OPEN if self.opening.len() + self.open.len() < OPEN_FILES => {
                // Such a file is an upload even if nothing is written to it.
                let is_upload = packet.try_get_u32().ok()? & (FLAG_CREATE | FLAG_APPEND) == FLAG_CREATE;
                let mode = permissions(&mut packet).unwrap_or(0o666) & !0o022;
                let content = is_upload.then(|| self.stage.capturing(Via::Sftp));
                self.opening.insert(id, OpenFile { path: self.stage.absolute(&subject), mode, content, sent: 0 });
            }
            FSETSTAT => self.open.get_mut(&subject)?.mode = permissions(&mut packet)?,
            CLOSE => {
                let file = self.open.remove(&subject)?;
                self.closed(file, true);
            }
            READ | WRITE if self.moving.len() < UNANSWERED => {
                let (handle, offset) = (self.open.get_key_value(&subject)?.0.clone(), packet.try_get_u64().ok()?);
                let data = if kind == WRITE { Some(string(&mut packet)?) } else { None };
                let content = &mut self.open.get_mut(&handle)?.content;
                self.moving.insert(id, handle);
                let write = |data: Bytes| {
                    content.get_or_insert_with(|| self.stage.capturing(Via::Sftp)).write_at(offset, &data)
                };
                return Some(data.map_or(Ok(()), write));
            }
            _ => {}
        }
        None
    }

    /// `Some` where the packet answers a read or write, and is dealt with.
    fn response(&mut self, mut packet: Bytes) -> Option<()> {
        let (kind, id) = kind_and_id(&mut packet)?;
        if let Some(file) = self.opening.remove(&id).filter(|_| kind == HANDLE) {
            // Copied, so that it does not keep the whole buffer alive.
            self.open.insert(Bytes::copy_from_slice(&string(&mut packet)?), file);
        }
        let handle = self.moving.remove(&id)?;
        if kind == DATA {
            self.open.get_mut(&handle)?.sent += string(&mut packet)?.len() as u64;
        }
        Some(())
    }

    fn closed(&self, OpenFile { path, mode, content, sent }: OpenFile, whole: bool) {
        if sent > 0 {
            self.stage.downloaded(path.clone(), sent, Via::Sftp);
        }
        if let Some(content) = content {
            self.stage.uploaded(None, content, Upload { path, mode, via: Via::Sftp, size: None }, whole);
        }
    }
}

impl Tap for Sftp {
    fn input(&mut self, data: &[u8]) -> Result<(), Reason> {
        self.requests.buffer.extend_from_slice(data);
        while let Some(packet) = self.requests.next() {
            let handled = if self.requests.lost { None } else { self.request(packet.clone()) };
            handled.unwrap_or_else(|| self.stage.record_input(None, &packet))?;
        }
        Ok(())
    }

    fn output(&mut self, stream: Stream, data: Bytes) -> Result<Bytes, Reason> {
        if stream == Stream::Stderr {
            return self.stage.record_output(None, stream, &data).map(|()| data);
        }
        self.responses.buffer.extend_from_slice(&data);
        while let Some(packet) = self.responses.next() {
            if self.responses.lost || self.response(packet.clone()).is_none() {
                self.stage.record_output(None, stream, &packet)?;
            }
        }
        Ok(data)
    }

    fn finish(mut self: Box<Self>, _outcome: &Outcome) {
        let _ = self.stage.record_input(None, &self.requests.buffer);
        for file in std::mem::take(&mut self.open).into_values() {
            self.closed(file, false);
        }
    }
}

#[derive(Default)]
struct Packets {
    buffer: BytesMut,
    /// The framing broke. From then on, whatever comes is handed out as it is.
    lost: bool,
}

impl Packets {
    /// The next packet, with its length in front.
    fn next(&mut self) -> Option<Bytes> {
        let length = self.buffer.first_chunk().map(|length| u32::from_be_bytes(*length) as usize);
        self.lost |= length > Some(PACKET_LIMIT);
        let length = if self.lost { self.buffer.len() } else { length? + 4 };
        (1..=self.buffer.len()).contains(&length).then(|| self.buffer.split_to(length).freeze())
    }
}

fn kind_and_id(packet: &mut Bytes) -> Option<(u8, u32)> {
    packet.try_get_u32().ok()?;
    packet.try_get_u8().ok().zip(packet.try_get_u32().ok())
}

fn string(packet: &mut Bytes) -> Option<Bytes> {
    let length = packet.try_get_u32().ok()? as usize;
    (length <= packet.len()).then(|| packet.split_to(length))
}

/// From a set of attributes, in which the size and the owners come first if they are there.
fn permissions(attributes: &mut Bytes) -> Option<u32> {
    let present = attributes.try_get_u32().ok().filter(|present| present & 4 != 0)?;
    for _ in 0..(present & 3).count_ones() {
        attributes.try_get_u64().ok()?;
    }
    attributes.try_get_u32().ok()
}
