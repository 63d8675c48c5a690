//! The released items of `skep::evidence`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{Debug, Display};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep::event;
use skep::evidence::{appender, draft, format, hash, read, retention, store, writer};

use crate::Data;

structs! {
    format::Metadata {
        format: u32, session: String, origin: event::Origin, username: String, client_version: Option<String>,
        hassh: Option<String>, started: event::Time, ended: Option<event::Time>, end_reason: Option<event::Reason>,
        pod: Option<String>, image: Option<String>, image_digest: Option<String>, counts: format::Counts,
        indicators: format::Indicators,
    };
    format::Counts {
        connections: u64, commands: u64, files: u64, changes: u64, processes: u64, network_attempts: u64,
        bait_reads: u64,
    };
    format::Indicators {
        urls: BTreeSet<String>, addresses: BTreeSet<String>, domains: BTreeSet<String>, keys: BTreeSet<String>,
        hashes: BTreeSet<String>,
    };
    format::Frame { time: event::Time, channel: u32, command_id: Option<u64>, kind: format::FrameKind };
    format::Changes { changes: Vec<format::Change>, incomplete: bool };
    format::Change {
        path: event::Text, path_base64: Option<String>, change: format::ChangeKind, kind: String, mode: String,
        uid: u32, gid: u32, target: Option<event::Text>, sha256: Option<String>, size: Option<u64>,
        file_type: Option<String>, truncated: bool, original_size: Option<u64>, diff: Option<String>,
    };
    format::Seal { format: u32, session: String, files: BTreeMap<String, String>, captures: BTreeSet<String> };
    read::Place { date: String, session: String };
    writer::Unfinished { id: String } and ..;
}

enums! {
    format::FrameKind {
        Open { program: String, term: Option<String>, columns: Option<u16>, rows: Option<u16> },
        Stdin(format::Data), Stdout(format::Data), Stderr(format::Data),
        Resize { columns: u16, rows: u16 },
        Capture { sha256: String, size: u64 },
        Eof, Close, Unknown,
    }
    format::ChangeKind { Added, Modified, Deleted }
    read::Error { NoStore(PathBuf), Format(String), NotEvidence(String), Io { path: String, cause: io::Error } }
    store::OpenError { Locked, Format(String), Io(io::Error) }
    writer::Log { Events, Transcript, Recording, Changes }
    writer::Resumed {
        Done,
        Unjournalled { metadata: Box<format::Metadata>, closed: Box<event::Event>, seal: String },
        Unsealed { metadata: Box<format::Metadata>, writer: Box<writer::SessionWriter> },
    }
}

implements! {
    appender::Appender;
    draft::Draft;
    format::Metadata: Data, JsonSchema;
    format::Counts: Data, Default, JsonSchema;
    format::Indicators: Data, Default, JsonSchema;
    format::Frame: Data, JsonSchema;
    format::FrameKind: Data, JsonSchema;
    format::Data: Data, JsonSchema;
    format::Changes: Data, Default, JsonSchema;
    format::Change: Data, JsonSchema;
    format::ChangeKind: Data, Copy, Eq, JsonSchema;
    format::Seal: Data, JsonSchema;
    read::Error: Debug, Display, std::error::Error;
    read::Place: Data, Eq, Ord, PartialOrd;
    read::Volume: Clone, Debug;
    read::Lines<BufReader<File>>;
    retention::Retention;
    store::OpenError: Debug, Display, From<io::Error>, std::error::Error;
    store::Store;
    writer::Log: Clone, Copy;
    writer::SessionWriter;
    writer::Unfinished;
    writer::Resumed;
}

signatures! {
    appender::Appender::open: fn(&Path) -> io::Result<appender::Appender>;
    appender::Appender::append: fn(&mut appender::Appender, &[u8]) -> io::Result<()>;
    appender::Appender::length: fn(&appender::Appender) -> u64;
    draft::Draft::length: fn(&draft::Draft) -> u64;
    draft::Draft::write_at: fn(&mut draft::Draft, u64, &[u8]) -> io::Result<()>;
    draft::Draft::commit: fn(draft::Draft, &store::Store) -> io::Result<String>;
    draft::head: fn(&Path, u64) -> io::Result<Vec<u8>>;
    format::session_dir: fn(&Path, &format::Metadata) -> PathBuf;
    format::Data::new: fn(&[u8]) -> format::Data;
    format::Data::bytes: fn(&format::Data) -> Vec<u8>;
    hash::sha256: fn(&[u8]) -> String;
    hash::sha256_of_file: fn(&Path) -> io::Result<String>;
    hash::sha256_of: fn(File) -> io::Result<String>;
    hash::is_sha256: fn(&str) -> bool;
    read::Place::dir: fn(&read::Place) -> String;
    read::Place::file: fn(&read::Place, &str) -> String;
    read::Volume::open: fn(&Path) -> Result<read::Volume, read::Error>;
    read::Volume::dates: fn(&read::Volume) -> Result<Vec<String>, read::Error>;
    read::Volume::sessions: fn(&read::Volume, &str) -> Result<Vec<String>, read::Error>;
    read::Volume::journals: fn(&read::Volume) -> Result<Vec<(String, String)>, read::Error>;
    read::Volume::file: fn(&read::Volume, &str) -> Result<Option<File>, read::Error>;
    read::Volume::is_sealed: fn(&read::Volume, &read::Place) -> bool;
    read::Volume::holds: fn(&read::Volume, &read::Place) -> bool;
    read::Volume::lines: fn(&read::Volume, &str, u64) -> Result<Option<read::Lines<BufReader<File>>>, read::Error>;
    read::is_evidence: fn(&str) -> bool;
    retention::Retention::new: fn(u64, Duration) -> retention::Retention;
    retention::Retention::capacity: fn(&retention::Retention, &store::Store) -> u64;
    retention::Retention::tend: fn(&mut retention::Retention, &store::Store, &dyn retention::Owner) -> io::Result<()>;
    store::Store::open: fn(&Path, &str) -> Result<store::Store, store::OpenError>;
    store::Store::root: fn(&store::Store) -> &Path;
    store::Store::private: fn(&store::Store) -> PathBuf;
    store::Store::capture_path: fn(&store::Store, &str) -> PathBuf;
    store::Store::journal: fn(&store::Store, &event::Event) -> io::Result<u64>;
    store::Store::failure: fn(&store::Store) -> Option<String>;
    store::Store::check: fn(&store::Store);
    store::Store::used: fn(&store::Store) -> u64;
    store::Store::add_used: fn(&store::Store, u64);
    store::Store::finish: fn(&store::Store, &format::Metadata) -> io::Result<()>;
    store::Store::unfinished: fn(&store::Store) -> io::Result<Vec<writer::Unfinished>>;
    store::replace: fn(&Path, &[u8]) -> io::Result<()>;
    writer::SessionWriter::create: fn(Arc<store::Store>, &format::Metadata) -> io::Result<writer::SessionWriter>;
    writer::SessionWriter::length: fn(&writer::SessionWriter) -> u64;
    writer::SessionWriter::append: fn(&mut writer::SessionWriter, writer::Log, &[u8]) -> io::Result<()>;
    writer::SessionWriter::write_metadata: fn(&writer::SessionWriter, &format::Metadata) -> io::Result<()>;
    writer::SessionWriter::draft: fn(&mut writer::SessionWriter, event::Via) -> io::Result<draft::Draft>;
    writer::SessionWriter::take_abandoned_input: fn(&writer::SessionWriter) -> io::Result<Vec<draft::Draft>>;
    writer::SessionWriter::seal:
        fn(writer::SessionWriter, &format::Metadata, BTreeSet<String>, bool) -> io::Result<String>;
    writer::Unfinished::resume: fn(writer::Unfinished, &Arc<store::Store>) -> io::Result<writer::Resumed>;
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    appender::json_line(value)
}

fn volume_each_session(this: &read::Volume, date: &str, visit: impl FnMut(String)) -> Result<(), read::Error> {
    read::Volume::each_session(this, date, visit)
}

fn volume_each_name(this: &read::Volume, dir: &str, visit: impl FnMut(String)) -> Result<(), read::Error> {
    read::Volume::each_name(this, dir, visit)
}

fn volume_document<T: DeserializeOwned>(this: &read::Volume, path: &str) -> Result<Option<T>, read::Error> {
    read::Volume::document::<T>(this, path)
}

fn store_watch<T>(this: &store::Store, outcome: io::Result<T>) -> io::Result<T> {
    store::Store::watch::<T>(this, outcome)
}

fn session_writer_read<T: DeserializeOwned>(
    this: &writer::SessionWriter,
    log: writer::Log,
) -> impl Iterator<Item = T> + use<T> {
    writer::SessionWriter::read::<T>(this, log)
}

fn lines<R: BufRead, T: DeserializeOwned>() {
    let _: fn(R) -> read::Lines<R> = read::Lines::new;
    let _: fn(&read::Lines<R>) -> u64 = read::Lines::offset;
    let _: fn(&mut read::Lines<R>) -> io::Result<Option<&[u8]>> = read::Lines::line;
    let _: fn(&mut read::Lines<R>) -> io::Result<Option<T>> = read::Lines::parsed::<T>;
}

struct Dummy;

impl retention::Owner for Dummy {
    fn removed(&self, _: event::Reason, _: &str, _: u64) {}
    fn end_session(&self, _: &str) {}
}

#[test]
fn the_volume_keeps_its_format_and_its_names() {
    assert_constants! {
        format::FORMAT: u32 = 1;
        format::FORMAT_FILE: &str = "FORMAT";
        format::JOURNAL: &str = "journal";
        format::SESSIONS: &str = "sessions";
        format::FILES: &str = "files";
        format::PRIVATE: &str = "private";
        format::INDEX: &str = "index";
        format::METADATA: &str = "metadata.json";
        format::EVENTS: &str = "events.jsonl";
        format::TRANSCRIPT: &str = "transcript.txt";
        format::RECORDING: &str = "recording.jsonl";
        format::CHANGES: &str = "changes.json";
        format::SEAL: &str = "seal.json";
        format::SEALED: [&str; 5] =
            ["metadata.json", "events.jsonl", "transcript.txt", "recording.jsonl", "changes.json"];
    }
}
