//! The released items of `skep::review`.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::io::{self, BufRead, Read, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::Router;
use axum::response::IntoResponse;
use clap::ValueEnum;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep::review::terminal::{self, paint, play, screen};
use skep::review::{self, client, describe, export, filter, request, store, timeline, verify, web};
use skep::{event, evidence};
use tokio::io::DuplexStream;
use tokio::net::TcpListener;

use crate::Data;

aliases! {
    review::Result<u8> = Result<u8, review::Error>;
    review::Result<u8, String> = Result<u8, String>;
    client::Dial = Box<dyn Fn() -> BoxFuture<'static, review::Result<DuplexStream, String>> + Send + Sync>;
}

structs! {
    describe::Description { label: &'static str, tone: describe::Tone, text: String };
    filter::Filter {
        since: Option<event::Time>, until: Option<event::Time>, id: Option<String>, source: Option<String>,
        user: Option<String>, protocol: Option<event::Protocol>, command: Option<String>, hash: Option<String>,
        script: Option<String>, search: Option<String>, bait: bool,
    };
    request::Page { order: request::Order, offset: usize, limit: Option<usize> };
    request::Total { total: usize };
    request::Summary {
        session: String, protocol: event::Protocol, src_ip: IpAddr, src_port: u16, username: String,
        password: Option<String>, client_version: Option<String>, started: event::Time, ended: Option<event::Time>,
        end_reason: Option<event::Reason>, sealed: bool, counts: evidence::format::Counts, script: Option<String>,
        commands: Vec<String>, input: String, files: Vec<request::NamedFile>, indicators: Vec<String>, clipped: bool,
    };
    request::NamedFile { sha256: String, path: String };
    request::Listed { summary: request::Summary, script_sessions: u32 };
    request::Cursor { journals: BTreeMap<String, u64>, sessions: Vec<(evidence::read::Place, u64)> };
    request::News { events: Vec<event::Event>, cursor: request::Cursor };
    request::Overview {
        connections: u64, logins: u64, sessions: u64, open: u64, new_scripts: u64, captures: u64, bait_reads: u64,
        bucket_seconds: i64, activity: Vec<request::Bucket>, sources: Vec<request::Ranked>,
        credentials: Vec<request::Ranked>, clients: Vec<request::Ranked>, commands: Vec<request::Ranked>,
        files: Vec<request::Ranked>,
    };
    request::Bucket { start: i64, connections: u64, sessions: u64 };
    request::Ranked { name: String, detail: String, count: u64 };
    request::Verdict { session: String, seal: Option<String>, problems: Vec<request::Problem> };
    request::Problem { path: String, problem: request::Fault };
    terminal::Size { columns: usize, rows: usize };
    play::Moment { time: event::Time, command_id: Option<u64>, update: screen::Update };
    screen::Span { text: String, look: String };
    screen::Update {
        size: terminal::Size, top: usize, lines: Vec<(usize, Vec<screen::Span>)>, cursor: (usize, usize),
        cursor_visible: bool,
    };
    timeline::Timeline {
        metadata: evidence::format::Metadata, sealed: bool, timeline: Vec<timeline::Item>,
        changes: Vec<evidence::format::Change>,
    };
    timeline::Item { event: event::Event, description: describe::Description, run: Option<timeline::Run> };
    timeline::Run { input: Vec<String>, output: Vec<String>, clipped: bool, finished: Option<event::Finished> };
    verify::Report { intact: usize, open: usize, in_log: usize, damaged: Vec<request::Verdict> };
}

enums! {
    review::Error { NotFound(String), Invalid(String), Remote(String), Read(evidence::read::Error), Io(io::Error) }
    describe::Tone { Quiet, Plain, Command, File, Alarm }
    export::Format { Jsonl, Csv, Asciicast, Cowrie, Stix, Archive }
    request::Request {
        Locate { prefix: String },
        File { path: String },
        Sessions { filter: filter::Filter, page: request::Page },
        Metadata { filter: filter::Filter },
        Events { filter: filter::Filter, types: Vec<String> },
        Journal { types: Vec<String> },
        Excerpts { place: evidence::read::Place, limit: u64 },
        Follow { cursor: Option<request::Cursor> },
        Overview { since: Option<event::Time> },
        Archive { filter: filter::Filter },
        Verify { place: Option<evidence::read::Place> },
    }
    request::Order { Newest, Rarest, Commonest }
    request::Fault { Altered, Missing, Unexpected }
}

implements! {
    review::Error: Debug, Display, From<evidence::read::Error>, From<io::Error>, From<serde_json::Error>, IntoResponse,
        std::error::Error;
    client::Client: Clone;
    describe::Tone: Clone, Copy, Debug, PartialEq, Serialize;
    describe::Description: Debug, Serialize;
    export::Format: Clone, Copy, Debug, DeserializeOwned, PartialEq, ValueEnum;
    filter::Filter: Data, Default;
    request::Request: Clone, Debug, DeserializeOwned, Serialize;
    request::Page: Clone, Copy, Debug, Default, DeserializeOwned, Serialize;
    request::Order: Data, Copy, Default;
    request::Total: Debug, DeserializeOwned, Serialize;
    request::Summary: Data;
    request::NamedFile: Data;
    request::Listed: Clone, Debug, DeserializeOwned, Serialize;
    request::Cursor: Clone, Debug, Default, DeserializeOwned, Serialize;
    request::News: Debug, DeserializeOwned, Serialize;
    request::Overview: Debug, DeserializeOwned, Serialize;
    request::Bucket: Debug, DeserializeOwned, Serialize;
    request::Ranked: Debug, DeserializeOwned, Serialize;
    request::Verdict: Clone, Debug, DeserializeOwned, Serialize;
    request::Problem: Data;
    request::Fault: Data, Copy;
    store::Seen: Default;
    store::Store;
    terminal::Size: Clone, Copy, Debug, PartialEq, Serialize;
    paint::Painter;
    paint::Printer: Default;
    play::Moment: Debug, Serialize;
    screen::Span: Clone, Debug, PartialEq, Serialize;
    screen::Update: Clone, Debug, Serialize;
    screen::Screen;
    timeline::Timeline: Debug, Serialize;
    timeline::Item: Debug, Serialize;
    timeline::Run: Debug, Default, Serialize;
    verify::Seals: Default;
    verify::Report: Debug, Default, Serialize;
}

signatures! {
    client::Client::local: fn(store::Store) -> client::Client;
    client::Client::remote: fn(client::Dial) -> client::Client;
    client::Client::locate: fn(&client::Client, &str) -> review::Result<evidence::read::Place>;
    describe::describe: fn(&event::Event) -> describe::Description;
    describe::outcome: fn(&event::Finished) -> String;
    describe::short: fn(&str) -> &str;
    describe::duration: fn(u64) -> String;
    describe::size: fn(u64) -> String;
    describe::lines: fn(&[u8]) -> Vec<String>;
    export::Format::extension: fn(export::Format) -> &'static str;
    export::write: fn(&client::Client, filter::Filter, export::Format, &mut dyn Write) -> review::Result<()>;
    filter::Filter::session: fn(&str) -> filter::Filter;
    filter::Filter::picks_sessions: fn(&filter::Filter) -> bool;
    filter::Filter::covers: fn(&filter::Filter, event::Time) -> bool;
    filter::parse_time: fn(&str) -> review::Result<event::Time>;
    store::Seen::is_new: fn(&mut store::Seen, event::Time, &str, u64, &str) -> bool;
    store::Store::copy: fn(PathBuf) -> review::Result<store::Store>;
    terminal::Size::PLAIN: terminal::Size;
    terminal::Size::new: fn(u16, u16) -> terminal::Size;
    paint::Painter::new: fn(bool) -> paint::Painter;
    paint::Painter::paint: fn(&mut paint::Painter, &screen::Update, terminal::Size) -> String;
    paint::Painter::leave: fn(&paint::Painter) -> String;
    paint::Printer::print: fn(&mut paint::Printer, &screen::Update) -> String;
    paint::Printer::finish: fn(paint::Printer) -> String;
    play::play: fn(
        &client::Client, &evidence::read::Place, Option<u32>, &mut dyn FnMut(play::Moment) -> review::Result<()>,
    ) -> review::Result<()>;
    screen::Screen::new: fn(terminal::Size) -> Option<screen::Screen>;
    screen::Screen::resize: fn(&mut screen::Screen, terminal::Size);
    screen::Screen::feed: fn(&mut screen::Screen, &[u8]);
    screen::Screen::at_line_start: fn(&screen::Screen) -> bool;
    screen::Screen::update: fn(&mut screen::Screen) -> screen::Update;
    screen::text: fn(&[u8], terminal::Size) -> Vec<String>;
    timeline::load: fn(&client::Client, &evidence::read::Place, usize) -> review::Result<timeline::Timeline>;
    verify::Seals::is_empty: fn(&verify::Seals) -> bool;
    verify::verify:
        fn(&client::Client, Option<&str>, verify::Seals, &dyn Fn(usize, usize)) -> review::Result<verify::Report>;
}

async_signatures! {
    review::serve: fn(root: PathBuf, listener: TcpListener, further: Router) -> io::Result<()>;
    review::serve_until_idle: fn(root: PathBuf, listener: TcpListener, idle: Duration) -> io::Result<()>;
    client::Client::ping: fn(this: &client::Client) -> review::Result<()>;
    web::serve: fn(client: client::Client, title: String, listener: TcpListener) -> io::Result<()>;
}

fn client_value<T: DeserializeOwned>(this: &client::Client, request: request::Request) -> review::Result<T> {
    client::Client::value::<T>(this, request)
}

fn client_each<T: DeserializeOwned>(
    this: &client::Client,
    request: request::Request,
) -> review::Result<impl Iterator<Item = io::Result<T>> + use<T>> {
    client::Client::each::<T>(this, request)
}

fn client_counted<T: DeserializeOwned>(
    this: &client::Client,
    request: request::Request,
) -> review::Result<(usize, impl Iterator<Item = io::Result<T>> + use<T>)> {
    client::Client::counted::<T>(this, request)
}

fn client_sessions(
    this: &client::Client,
    filter: filter::Filter,
    page: request::Page,
) -> review::Result<(usize, impl Iterator<Item = io::Result<request::Listed>>)> {
    client::Client::sessions(this, filter, page)
}

fn client_events(
    this: &client::Client,
    filter: filter::Filter,
    types: &[&str],
) -> review::Result<impl Iterator<Item = io::Result<event::Event>> + use<>> {
    client::Client::events(this, filter, types)
}

fn unpack(archive: impl Read, root: &Path) -> io::Result<()> {
    store::unpack(archive, root)
}

fn seals_from_log(log: impl BufRead) -> review::Result<verify::Seals> {
    verify::Seals::from_log(log)
}

/// The reader's type has no public name.
fn client_bytes(
    this: &client::Client,
    request: request::Request,
) -> review::Result<impl BufRead + Send + Sync + Unpin + use<>> {
    client::Client::bytes(this, request)
}

#[test]
fn export_formats_keep_their_names_and_extensions() {
    let released = [
        (export::Format::Jsonl, "jsonl", "jsonl"),
        (export::Format::Csv, "csv", "csv"),
        (export::Format::Asciicast, "asciicast", "cast"),
        (export::Format::Cowrie, "cowrie", "cowrie.jsonl"),
        (export::Format::Stix, "stix", "stix.json"),
        (export::Format::Archive, "archive", "tar.gz"),
    ];
    for (format, name, extension) in released {
        assert_eq!(format.to_possible_value().unwrap().get_name(), name);
        assert_eq!(format.extension(), extension);
    }
}
