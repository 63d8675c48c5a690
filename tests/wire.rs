//! Pins the bytes of the wire protocol, since a listener collects from the pods of the release before it.
//!
//! A row is a value and its frame in hexadecimal: the length, a space, and the message. A released row never changes.
//! For a new variant, append a row with `""` as its frame, and copy the frame from the failure.

// Lets clippy treat the helpers as test code.
#![cfg(test)]

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skep::wire::{
    Answer, Attempt, Bait, Content, Decoder, Difference, Ending, Entry, Exit, FrameError, Gap, Host, Observation,
    Order, Process, Program, Question, Raw, Report, Setup, Size, Spawn, Stream, Target, Terminal, encode,
};

/// Each value encodes to its frame, each frame decodes to its value, and each variant of `T` has a row.
#[track_caller]
fn assert_frames<T: Debug + PartialEq + Serialize + DeserializeOwned>(rows: &[(T, &str)]) {
    let mut variants = Vec::new();
    for (value, pinned) in rows {
        let mut frame = Vec::new();
        encode(value, &mut frame).unwrap();
        let (length, message) = frame.split_at(4);
        assert_eq!(format!("{} {}", hex::encode(length), hex::encode(message)), *pinned, "the frame of {value:?}");
        assert_eq!(decode::<T>(&frame).unwrap().as_ref(), Some(value), "the value of {pinned}");
        variants.push(message[0]);
    }
    // A message starts with its variant's index, and only an index past the last variant gets this error.
    let index = (0..).find(|index| !variants.contains(index)).unwrap();
    let unknown =
        matches!(decode::<T>(&[0, 0, 0, 1, index]), Err(FrameError::Malformed(postcard::Error::SerdeDeCustom)));
    assert!(unknown, "variant {index} of {}, counting from 0, needs a row", std::any::type_name::<T>());
}

fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<Option<T>, FrameError> {
    let mut decoder = Decoder::for_reports();
    decoder.feed(frame);
    decoder.take()
}

fn raw(bytes: &'static [u8]) -> Raw {
    Raw::from_static(bytes)
}

// No two fields of a value are equal, so that swapping them shows. Most numbers are above 127, where a byte and a
// varint differ.

fn sha256() -> [u8; 32] {
    std::array::from_fn(|index| 0xe0 + index as u8)
}

fn setup() -> Setup {
    let bait = Bait { path: "/k".into(), content: raw(b"key"), mode: 0o640, alert_on_read: true };
    Setup {
        max_file_size: 1 << 33,
        max_session_size: 1 << 34,
        max_processes: 300,
        disk_limit: Some(1 << 35),
        bait: vec![bait],
    }
}

fn spawn() -> Spawn {
    let size = Size { columns: 200, rows: 150 };
    Spawn {
        channel: 301,
        program: Program::Command(raw(b"id")),
        env: vec![(raw(b"LANG"), raw(b"C"))],
        terminal: Some(Terminal { term: "xterm".into(), size, modes: vec![(129, 38400)] }),
        preamble: Some(raw(b"cd")),
    }
}

fn bare_spawn() -> Spawn {
    Spawn { channel: 302, program: Program::Login, env: Vec::new(), terminal: None, preamble: None }
}

fn process() -> Process {
    Process {
        pid: 401,
        ppid: 402,
        uid: 403,
        executable: raw(b"/bin/sh"),
        argv: vec![raw(b"sh"), raw(b"\xff")],
        truncated: true,
    }
}

fn entry() -> Entry {
    Entry { path: raw(b"/e"), mode: 0o120777, uid: 501, gid: 502, size: 1 << 36, link: Some(raw(b"/l")) }
}

fn tcp() -> Target {
    Target::Tcp("192.0.2.1:443".parse().unwrap())
}

#[test]
fn orders_keep_their_bytes() {
    assert_frames(&[
        (Order::Hello { version: 201, acked: 1 << 40 }, "00000009 00c901808080808020"),
        (Order::Prepare(setup()), "0000001f 0180808080208080808040ac020180808080800101022f6b036b6579a00301"),
        (
            Order::Prepare(Setup { disk_limit: None, bait: Vec::new(), ..setup() }),
            "0000000f 0180808080208080808040ac020000",
        ),
        (Order::Probe { id: 202, targets: vec![tcp()], patience_ms: 1500 }, "0000000e 02ca01010000c0000201bb03dc0b"),
        (Order::Claim { session: "5e55".into(), user: raw(b"root") }, "0000000b 03043565353504726f6f74"),
        (Order::Spawn(spawn()), "00000023 04ad020102696401044c414e4701430105787465726dc8019601018180ac0201026364"),
        (Order::Spawn(bare_spawn()), "00000007 04ae0200000000"),
        (Order::Input { channel: 203, data: raw(b"in\xff") }, "00000007 05cb0103696eff"),
        (Order::InputEnd { channel: 204 }, "00000003 06cc01"),
        (Order::Credit { channel: 205, bytes: 65536 }, "00000006 07cd01808004"),
        (Order::Resize { channel: 206, size: Size { columns: 300, rows: 130 } }, "00000007 08ce01ac028201"),
        (Order::Signal { channel: 207, name: "TERM".into() }, "00000008 09cf01045445524d"),
        (Order::Kill { channel: 208 }, "00000003 0ad001"),
        (Order::Hangup { channel: 209 }, "00000003 0bd101"),
        (Order::Ask { id: 210, question: Question::Foreground { channel: 211 } }, "00000006 0cd20101d301"),
        (
            Order::Holds { sha256: sha256() },
            "00000021 0de0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff",
        ),
        (Order::Ack { seq: 1 << 41 }, "00000007 0e808080808040"),
        (Order::Collect, "00000001 0f"),
        (Order::Ping, "00000001 10"),
        // What these two carry is private: only a listener and its own pods exchange it.
        (Order::Describe(Box::default()), "00000007 11000000000000"),
        (Order::Arrive(decode(b"\0\0\0\x03\x01\x01a").unwrap().unwrap()), "00000004 12010161"),
        (Order::Offline, "00000001 13"),
        (Order::Crowded(true), "00000002 1401"),
        (Order::Received { bytes: 300 }, "00000003 15ac02"),
        (Order::Resume { received: 301 }, "00000003 16ad02"),
        (Order::Proved, "00000001 17"),
    ]);
}

#[test]
fn reports_keep_their_bytes() {
    let observation = Observation::Deleted { path: raw(b"/d") };
    assert_frames(&[
        (Report::Hello { version: 201, session: Some("5e55".into()) }, "00000009 00c901010435653535"),
        (Report::Hello { version: 1, session: None }, "00000003 000100"),
        (Report::Ready(Host { motd: raw(b"hi\n") }), "00000005 010368690a"),
        (Report::Probed { id: 202, reached: vec![3, 400] }, "00000007 02ca0102039003"),
        (Report::Failed { message: "no".into() }, "00000004 03026e6f"),
        (Report::SpawnFailed { channel: 203, message: "nor".into() }, "00000007 04cb01036e6f72"),
        (Report::Output { channel: 204, stream: Stream::Stderr, data: raw(b"out\xff") }, "00000009 05cc0101046f7574ff"),
        (Report::OutputEnd { channel: 205 }, "00000003 06cd01"),
        (Report::Exited { channel: 206, exit: Exit::Code(3) }, "00000005 07ce010003"),
        (Report::Credit { channel: 207, bytes: 65536 }, "00000006 08cf01808004"),
        (Report::Killed { channel: 208, gone: true }, "00000004 09d00101"),
        (Report::Answer { id: 209, answer: Answer::No }, "00000004 0ad10101"),
        (Report::Content { data: raw(b"\x7fELF") }, "00000006 0b047f454c46"),
        (
            Report::Observed { seq: 1 << 40, micros: 1_700_000_000_000_000, observation },
            "00000013 0c8080808080208080f2818389850607022f64",
        ),
        (Report::Pong, "00000001 0d"),
        (
            Report::Dialled { channel: 1 << 31, host: "a".into(), port: 80, process: process() },
            "0000001e 0e8080808008016150910392039303072f62696e2f73680202736801ff01",
        ),
        (Report::Received { bytes: 300 }, "00000003 0fac02"),
        (Report::Resumed { received: 301 }, "00000003 10ad02"),
    ]);
}

#[test]
fn observations_keep_their_bytes() {
    assert_frames(&[
        (Observation::Executed(process()), "00000016 00910392039303072f62696e2f73680202736801ff01"),
        (
            Observation::Attempted { kind: Attempt::Dns, target: raw(b"a.test"), count: 201 },
            "0000000b 010206612e74657374c901",
        ),
        (
            Observation::Written { entry: entry(), content: Content::Attached },
            "00000016 02022f65ffc302f503f60380808080800201022f6c01",
        ),
        (Observation::Original { path: raw(b"/o"), content: Content::Absent }, "00000005 03022f6f00"),
        (Observation::Created(entry()), "00000015 04022f65ffc302f503f60380808080800201022f6c"),
        (Observation::Altered(Entry { link: None, ..entry() }), "00000012 05022f65ffc302f503f60380808080800200"),
        (Observation::Renamed { from: raw(b"/f"), to: raw(b"/t") }, "00000007 06022f66022f74"),
        (Observation::Deleted { path: raw(b"/d") }, "00000004 07022f64"),
        (Observation::BaitRead { path: raw(b"/b") }, "00000004 08022f62"),
        (Observation::Gap { cause: Gap::Limit, detail: "deep".into() }, "00000007 09020464656570"),
        (Observation::Ended(Ending::BoxDied), "00000002 0a02"),
        (
            Observation::Running(Process { truncated: false, ..process() }),
            "00000016 0b910392039303072f62696e2f73680202736801ff00",
        ),
        (
            Observation::Differs { change: Difference::Deleted, entry: entry(), content: Content::Absent },
            "00000017 0c02022f65ffc302f503f60380808080800201022f6c00",
        ),
        (Observation::Collected, "00000001 0d"),
        (
            Observation::Privilege {
                program: "su".into(),
                user: "a".into(),
                target: "b".into(),
                command: "c".into(),
                password: Some("d".into()),
                granted: true,
            },
            "0000000e 0e02737501610162016301016401",
        ),
        (Observation::Flagged { path: "/".into(), flags: "i".into(), granted: false }, "00000006 0f012f016900"),
        (Observation::Answered { kind: Attempt::Dns, target: "a".into(), count: 2 }, "00000005 1002016102"),
        (
            Observation::Sent { target: "a".into(), data: "b".into(), process: process() },
            "0000001a 1101610162910392039303072f62696e2f73680202736801ff01",
        ),
        (
            Observation::Previous { entry: Entry { link: None, ..entry() }, is_baseline: true },
            "00000013 12022f65ffc302f503f6038080808080020001",
        ),
    ]);
}

#[test]
fn questions_keep_their_bytes() {
    assert_frames(&[
        (Question::IsDirectory { path: raw(b"/tmp") }, "00000006 00042f746d70"),
        (Question::Foreground { channel: 201 }, "00000003 01c901"),
        (Question::KillForeground { channel: 202 }, "00000003 02ca01"),
        (Question::Home, "00000001 03"),
        (Question::Interfaces, "00000001 04"),
        (Question::Connect { channel: 1, address: "127.0.0.1:80".parse().unwrap() }, "00000008 0501007f00000150"),
        (Question::IsBusy, "00000001 06"),
        (Question::IsUntouched, "00000001 07"),
    ]);
}

#[test]
fn answers_keep_their_bytes() {
    assert_frames(&[
        (Answer::Yes, "00000001 00"),
        (Answer::No, "00000001 01"),
        (Answer::Foreground { is_leader: true, awaits_input: false }, "00000003 020100"),
        (Answer::Path(raw(b"/root")), "00000007 03052f726f6f74"),
        (Answer::Interfaces(vec![("lo".into(), vec![[127, 0, 0, 1].into()])]), "0000000b 0401026c6f01007f000001"),
    ]);
}

#[test]
fn programs_keep_their_bytes() {
    assert_frames(&[
        (Program::Login, "00000001 00"),
        (Program::Command(raw(b"ls \xff")), "00000006 01046c7320ff"),
        (Program::Sftp, "00000001 02"),
    ]);
}

#[test]
fn exits_keep_their_bytes() {
    assert_frames(&[
        (Exit::Code(200), "00000002 00c8"),
        (Exit::Signal { number: 139, name: "SEGV".into(), core_dumped: true }, "00000008 018b045345475601"),
    ]);
}

#[test]
fn targets_keep_their_bytes() {
    assert_frames(&[
        (tcp(), "00000008 0000c0000201bb03"),
        (Target::Dns("[2001:db8::1]:53".parse().unwrap()), "00000013 010120010db800000000000000000000000135"),
    ]);
}

#[test]
fn contents_keep_their_bytes() {
    assert_frames(&[
        (Content::Absent, "00000001 00"),
        (Content::Attached, "00000001 01"),
        (Content::Known(sha256()), "00000021 02e0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"),
    ]);
}

#[test]
fn gaps_keep_their_bytes() {
    assert_frames(&[
        (Gap::WatchOverflow, "00000001 00"),
        (Gap::NoSeccomp, "00000001 01"),
        (Gap::Limit, "00000001 02"),
        (Gap::Unreadable, "00000001 03"),
        (Gap::Undisguised, "00000001 04"),
    ]);
}

#[test]
fn endings_keep_their_bytes() {
    assert_frames(&[
        (Ending::ProcessLimit, "00000001 00"),
        (Ending::DiskLimit, "00000001 01"),
        (Ending::BoxDied, "00000001 02"),
        (Ending::OutOfMemory, "00000001 03"),
        (Ending::Abandoned, "00000001 04"),
    ]);
}

#[test]
fn attempts_keep_their_bytes() {
    assert_frames(&[(Attempt::Tcp, "00000001 00"), (Attempt::Udp, "00000001 01"), (Attempt::Dns, "00000001 02")]);
}

#[test]
fn differences_keep_their_bytes() {
    assert_frames(&[
        (Difference::Added, "00000001 00"),
        (Difference::Modified, "00000001 01"),
        (Difference::Deleted, "00000001 02"),
    ]);
}

#[test]
fn streams_keep_their_bytes() {
    assert_frames(&[(Stream::Stdout, "00000001 00"), (Stream::Stderr, "00000001 01")]);
}
