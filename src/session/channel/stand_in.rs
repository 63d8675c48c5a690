//! Stands in for a program that got no pod, until its visitor has sent what they came to send.
//!
//! It runs and stores nothing: the tap records all that passes. scp and SFTP send a file only when they are asked for
//! it, so it asks, and then says that the file could not be written.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use tokio::time::Instant;

use super::peer::Peer;
use crate::recorder::taps::scp_stream::{self, Piece, ScpStream};
use crate::recorder::taps::sftp_stream::{Packet, Packets, flag, kind};
use crate::wire::{CHUNK, Exit, Order, Program, Spawn, Stream};

/// What a host that is out of processes says, and the status that its SSH server gives.
const REFUSAL: &str = "sh: fork: Resource temporarily unavailable";
const REFUSAL_STATUS: u8 = 254;
const SCP_FAILURE: &[u8] = b"\x01scp: Resource temporarily unavailable\n";
/// How long a silent visitor is waited for: whose input may be on its way, and who is in the middle of a transfer.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(1);
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(10);
/// The paths that SFTP is told are directories, besides those that end in a slash. All else is absent.
const DIRECTORIES: [&str; 6] = [".", "~", "/root", "/tmp", "/var/tmp", "/dev/shm"];

pub(super) struct StandIn {
    dialogue: Dialogue,
    stream: Stream,
    output: Vec<u8>,
    timeout: Duration,
    last_input: Instant,
    input_ended: bool,
}

enum Dialogue {
    None,
    Scp(ScpStream),
    Sftp(Packets),
}

impl StandIn {
    pub fn new(Spawn { program, terminal, .. }: &Spawn) -> Self {
        let is_upload = |command| scp_stream::invocation(command).is_some_and(|scp| scp.upload);
        let transfer = |dialogue, greeting: &[u8]| Self::saying(dialogue, Stream::Stdout, greeting, TRANSFER_TIMEOUT);
        match program {
            Program::Sftp if terminal.is_none() => transfer(Dialogue::Sftp(Packets::default()), b""),
            Program::Command(command) if terminal.is_none() && is_upload(command) => {
                transfer(Dialogue::Scp(ScpStream::default()), b"\0")
            }
            _ => Self::refusing(terminal.is_some(), SILENCE_TIMEOUT),
        }
    }

    /// One that waits for no input.
    pub fn brief(spawn: &Spawn) -> Self {
        Self::refusing(spawn.terminal.is_some(), Duration::ZERO)
    }

    fn refusing(in_terminal: bool, timeout: Duration) -> Self {
        let (stream, end) = if in_terminal { (Stream::Stdout, "\r\n") } else { (Stream::Stderr, "\n") };
        Self::saying(Dialogue::None, stream, format!("{REFUSAL}{end}").as_bytes(), timeout)
    }

    fn saying(dialogue: Dialogue, stream: Stream, first: &[u8], timeout: Duration) -> Self {
        Self { dialogue, stream, output: first.into(), timeout, last_input: Instant::now(), input_ended: false }
    }

    fn has_waited_enough(&self) -> bool {
        self.input_ended || self.last_input.elapsed() >= self.timeout
    }
}

impl Peer for StandIn {
    async fn changed(&self) {
        std::future::pending().await
    }

    fn deadline(&self) -> Option<Instant> {
        Some(self.last_input + self.timeout)
    }

    fn room(&self) -> usize {
        if self.output.len() < CHUNK { CHUNK } else { 0 }
    }

    fn write(&mut self, data: Bytes) {
        self.last_input = Instant::now();
        match &mut self.dialogue {
            Dialogue::None => {}
            Dialogue::Scp(stream) => {
                let mut data = &data[..];
                while let Some(piece) = stream.next(&mut data) {
                    match piece {
                        Piece::Control([0]) => self.output.extend(SCP_FAILURE),
                        Piece::Control([.., b'\n']) => self.output.push(0),
                        _ => {}
                    }
                    stream.take_finished();
                }
            }
            Dialogue::Sftp(packets) => {
                packets.feed(&data);
                while let Some((_, packet)) = packets.next() {
                    packet.into_iter().for_each(|request| put_string(&mut self.output, &answer_sftp(request)));
                }
            }
        }
    }

    fn order(&mut self, order: Order) {
        self.input_ended |= matches!(order, Order::InputEnd { .. });
    }

    fn take_output(&mut self) -> Option<(Stream, Bytes)> {
        (!self.output.is_empty()).then(|| (self.stream, std::mem::take(&mut self.output).into()))
    }

    fn exit(&self) -> Option<Exit> {
        Some(Exit::Code(REFUSAL_STATUS))
    }

    fn is_over(&self) -> bool {
        self.output.is_empty() && self.has_waited_enough()
    }
}

fn answer_sftp(mut request: Packet) -> Vec<u8> {
    const HAS_PERMISSIONS: u32 = 4;
    let (id, name) = (request.id, request.name().unwrap_or_default());
    let reply = |kind: u8, numbers: &[u32], strings: &[&[u8]]| {
        let mut reply = vec![kind];
        [id].iter().chain(numbers).for_each(|number| reply.put_u32(*number));
        strings.iter().for_each(|string| put_string(&mut reply, string));
        reply
    };
    let status = |code, text: &str| reply(kind::STATUS, &[code], &[text.as_bytes(), b""]);
    let is_directory = name.ends_with(b"/") || DIRECTORIES.iter().any(|directory| name == directory);
    let is_for_writing = request.u32().is_some_and(|flags| flags & flag::WRITE != 0);
    match request.kind {
        kind::INIT => vec![kind::VERSION, 0, 0, 0, 3],
        kind::REALPATH => {
            let path = if name.is_empty() || name == "." { b"~" } else { &name[..] };
            // An empty string reads as no attributes.
            reply(kind::NAME, &[1], &[path, path, b""])
        }
        kind::STAT | kind::LSTAT if is_directory => reply(kind::ATTRIBUTES, &[HAS_PERMISSIONS, 0o040_755], &[]),
        kind::OPEN if is_for_writing => reply(kind::HANDLE, &[], &[&id.to_be_bytes()]),
        kind::WRITE | kind::SETSTAT | kind::FSETSTAT | kind::MKDIR => status(0, "Success"),
        kind::STAT | kind::LSTAT | kind::OPEN | kind::OPENDIR => status(2, "No such file"),
        _ => status(4, "Failure"),
    }
}

fn put_string(out: &mut Vec<u8>, string: &[u8]) {
    out.put_u32(string.len() as u32);
    out.extend_from_slice(string);
}
