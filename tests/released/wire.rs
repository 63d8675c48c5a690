//! The released items of `skep::wire`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::{Ipv4Addr, SocketAddr};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep::wire::{
    self, Answer, Attempt, Bait, CHUNK, Channel, Content, Decoder, Difference, EVIDENCE_CHANNEL, Ending, Entry, Exit,
    FrameError, Gap, Host, Observation, Order, Process, Program, Question, Raw, Report, Setup, Size, Spawn, Stream,
    Target, Terminal, VERSION, WINDOW, layout,
};

use crate::Data;

aliases! {
    Channel = u32;
    Raw = Bytes;
}

structs! {
    Setup { max_file_size: u64, max_session_size: u64, max_processes: u32, disk_limit: Option<u64>, bait: Vec<Bait> };
    Bait { path: String, content: Raw, mode: u32, alert_on_read: bool };
    Host { motd: Raw };
    Spawn {
        channel: Channel, program: Program, env: Vec<(Raw, Raw)>, terminal: Option<Terminal>, preamble: Option<Raw>,
    };
    Terminal { term: String, size: Size, modes: Vec<(u8, u32)> };
    Size { columns: u16, rows: u16 };
    Process { pid: u32, ppid: u32, uid: u32, executable: Raw, argv: Vec<Raw>, truncated: bool };
    Entry { path: Raw, mode: u32, uid: u32, gid: u32, size: u64, link: Option<Raw> };
}

enums! {
    FrameError { TooLong { size: usize, limit: usize }, Malformed(postcard::Error) }
    Order {
        Hello { version: u32, acked: u64 },
        Prepare(Setup),
        Probe { id: u32, targets: Vec<Target>, patience_ms: u32 },
        Claim { session: String, user: Raw },
        Spawn(Spawn),
        Input { channel: Channel, data: Raw },
        InputEnd { channel: Channel },
        Credit { channel: Channel, bytes: u32 },
        Resize { channel: Channel, size: Size },
        Signal { channel: Channel, name: String },
        Kill { channel: Channel },
        Hangup { channel: Channel },
        Ask { id: u32, question: Question },
        Holds { sha256: [u8; 32] },
        Ack { seq: u64 },
        Collect, Ping,
    }
    Report {
        Hello { version: u32, session: Option<String> },
        Ready(Host),
        Probed { id: u32, reached: Vec<u16> },
        Failed { message: String },
        SpawnFailed { channel: Channel, message: String },
        Output { channel: Channel, stream: Stream, data: Raw },
        OutputEnd { channel: Channel },
        Exited { channel: Channel, exit: Exit },
        Credit { channel: Channel, bytes: u32 },
        Killed { channel: Channel, gone: bool },
        Answer { id: u32, answer: Answer },
        Content { data: Raw },
        Observed { seq: u64, micros: i64, observation: Observation },
        Pong,
    }
    Target { Tcp(SocketAddr), Dns(SocketAddr) }
    Program { Login, Command(Raw), Sftp }
    Stream { Stdout, Stderr }
    Exit { Code(u8), Signal { number: u8, name: String, core_dumped: bool } }
    Question { IsDirectory { path: Raw }, Foreground { channel: Channel }, KillForeground { channel: Channel }, Home }
    Answer { Yes, No, Foreground { is_leader: bool, awaits_input: bool }, Path(Raw) }
    Observation {
        Executed(Process),
        Attempted { kind: Attempt, target: Raw, count: u32 },
        Written { entry: Entry, content: Content },
        Original { path: Raw, content: Content },
        Created(Entry), Altered(Entry),
        Renamed { from: Raw, to: Raw },
        Deleted { path: Raw },
        BaitRead { path: Raw },
        Gap { cause: Gap, detail: String },
        Ended(Ending), Running(Process),
        Differs { change: Difference, entry: Entry, content: Content },
        Collected,
    }
    Attempt { Tcp, Udp, Dns }
    Content { Absent, Attached, Known([u8; 32]) }
    Difference { Added, Modified, Deleted }
    Gap { WatchOverflow, NoSeccomp, Limit }
    Ending { ProcessLimit, DiskLimit, BoxDied, OutOfMemory, Abandoned }
}

implements! {
    Decoder;
    FrameError: Debug, Display, From<postcard::Error>, std::error::Error;
    Order: Data;
    Report: Data;
    Setup: Data, Default;
    Bait: Data;
    Host: Data, Default;
    Target: Data, Copy, Eq;
    Spawn: Data;
    Program: Data;
    Terminal: Data;
    Size: Data, Copy, Eq;
    Stream: Data, Copy, Eq;
    Exit: Data, Eq;
    Question: Data;
    Answer: Data;
    Observation: Data;
    Process: Data;
    Attempt: Data, Copy, Eq, Hash;
    Entry: Data;
    Content: Data;
    Difference: Data, Copy, Eq;
    Gap: Data, Copy, Eq, Hash;
    Ending: Data, Copy, Eq;
}

signatures! {
    Decoder::for_reports: fn() -> Decoder;
    Decoder::for_orders: fn() -> Decoder;
    Decoder::feed: fn(&mut Decoder, &[u8]);
    layout::SPOOL_LIMIT: u64;
}

fn decoder_take<T: DeserializeOwned>(this: &mut Decoder) -> Result<Option<T>, FrameError> {
    Decoder::take::<T>(this)
}

fn encode(message: &impl Serialize, out: &mut Vec<u8>) -> Result<(), FrameError> {
    wire::encode(message, out)
}

#[test]
fn the_protocol_and_the_layout_keep_their_values() {
    assert_constants! {
        VERSION: u32 = 1;
        CHUNK: usize = 64 * 1024;
        WINDOW: u32 = 256 * 1024;
        EVIDENCE_CHANNEL: Channel = 0;
        layout::GUEST: &str = "/skep-guest";
        layout::SHARED_DIR: &str = "/run/initramfs";
        layout::INIT: &str = "/run/initramfs/init";
        layout::SPOOL_DIR: &str = "/spool";
        layout::RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);
    }
}
