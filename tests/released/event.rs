//! The released items of `skep::event`.

use std::borrow::Cow;
use std::fmt::Display;
use std::hash::Hash;
use std::net::IpAddr;

use bytes::Bytes;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use skep::event::{
    self, Body, Capture, Client, EVENT_TYPES, Event, Exact, Finished, Login, McpRequest, Node, Offer, Origin, Process,
    Protocol, Reason, STDOUT_LINE_LIMIT, Text, Time, Via, cowrie,
};

use crate::Data;

structs! {
    Event {
        time: Time, body: Body, origin: Origin, seq: u64, session: Option<String>, witness_seq: Option<u64>,
        exact: Exact,
    };
    Origin {
        namespace: String, honeypot: String, protocol: Protocol, connection: String, src_ip: IpAddr, src_port: u16,
        dst_ip: IpAddr, dst_port: u16,
    };
    Exact {
        version_base64: Option<String>, username_base64: Option<String>, password_base64: Option<String>,
        command_base64: Option<String>, cwd_base64: Option<String>, path_base64: Option<String>,
        target_base64: Option<String>, data_base64: Option<String>, executable_base64: Option<String>,
        params_base64: Option<String>, headers_base64: Option<String>, argv_base64: Option<Vec<String>>,
    };
    Client {
        version: Text, hassh: Option<String>, offer: Option<Offer>, client_name: Option<String>,
        client_version: Option<String>, protocol_version: Option<String>, user_agent: Option<String>,
    };
    Offer {
        kex_algorithms: Vec<String>, host_key_algorithms: Vec<String>, ciphers: Vec<String>, macs: Vec<String>,
        compressions: Vec<String>, languages: Vec<String>,
    };
    Login {
        method: String, username: Text, password: Option<Text>, key: Option<String>, fingerprint: Option<String>,
        planted_by: Option<String>, reason: Option<Reason>,
    };
    Finished {
        command_id: u64, command: Text, exit_code: Option<i32>, signal: Option<String>, duration_ms: u64,
        stdout_bytes: u64, stderr_bytes: u64, timed_out: bool, inferred: bool,
    };
    Capture {
        path: Text, sha256: String, size: u64, mode: String, via: Via, file_type: String, uid: Option<u32>,
        gid: Option<u32>, truncated: bool, original_size: Option<u64>, incomplete: bool,
    };
    Node { path: Text, kind: String, mode: String, uid: u32, gid: u32, target: Option<Text> };
    Process { pid: u32, ppid: u32, uid: u32, executable: Text, argv: Vec<Text>, truncated: bool };
    McpRequest {
        method: String, params: Text, headers: Text, http_status: u16, http_method: String, path: String,
        truncated: bool,
    };
}

enums! {
    Reason {
        ClientClosed, ConnectionLost, ProtocolError, NegotiationFailed, InvalidEncoding, RepeatedServiceRequest,
        ProxyHeader, TooManyAttempts, LoginTimeout, IdleTimeout, SessionTimeout, MaxConnections,
        MaxConnectionsPerSource, MaxSessionsPerSource, MaxSandboxes, MaxSessionSize, MaxProcesses, DiskLimit,
        OutOfMemory, SandboxDied, SandboxUnavailable, StreamLost, NotContained, NotRecording, Shutdown, Interrupted,
        WatchOverflow, NoSeccomp, Limit, NotCollected, Expired, Space, Unknown,
    }
    Protocol { Ssh, Mcp, None }
    Body {
        ConnectionOpened { proxy: Option<String> },
        ConnectionClosed { reason: Reason, duration_ms: u64, detail: Option<String> },
        ClientIdentified(Box<Client>), LoginAccepted(Login), LoginRefused(Login),
        SessionOpened { username: Option<String> },
        SessionJoined {  },
        SessionClosed { reason: Reason, duration_ms: u64, seal: Option<String> },
        SandboxClaimed { pod: String, duration_ms: u64 },
        SandboxRefused { reason: Reason, command: Option<String> },
        TerminalOpened { channel: u32, term: String, columns: u16, rows: u16 },
        ChannelRequested { kind: String, name: String, value: String },
        CommandStarted { command_id: u64, command: Text, cwd: Text, channel: u32, inferred: bool },
        CommandFinished(Finished), FileCaptured(Capture),
        FileOriginal { path: Text, sha256: String, size: u64 },
        FileCreated(Node), FileAltered(Node),
        FileRenamed { path: Text, target: Text },
        FileDeleted { path: Text },
        FileDownloaded { path: Text, size: u64, via: Via },
        BaitRead { path: Text },
        ProcessStarted(Process), ProcessRunning(Process),
        NetworkAttempted { kind: String, target: Text, count: u32 },
        ForwardRequested { kind: String, target: Text, data: Text, originator: Option<String> },
        McpRequest(Box<McpRequest>),
        EvidenceGap { reason: Reason, detail: String },
        EvidenceRemoved { reason: Reason, path: String, size: u64 },
        Unknown,
    }
    Via { Sftp, Scp, Stdin, Write }
}

implements! {
    Reason: Data, Copy, Display, Eq, Hash, JsonSchema;
    Text: Data, Default, Eq, From<&'static [u8]>, From<&'static str>, From<Bytes>, From<String>, From<Vec<u8>>, Hash,
        JsonSchema, Ord, PartialOrd;
    Time: Data, Copy, Display, Eq, Hash, JsonSchema, Ord, PartialOrd;
    Event: Data, JsonSchema;
    Origin: Data, Eq, JsonSchema;
    Protocol: Data, Copy, Eq, Hash, JsonSchema;
    Exact: Data, Default, JsonSchema;
    Body: Data, JsonSchema;
    Client: Data, Default, JsonSchema;
    Offer: Data, Default, JsonSchema;
    Login: Data, Default, JsonSchema;
    Finished: Data, Default, JsonSchema;
    Capture: Data, JsonSchema;
    Via: Data, Copy, Eq, JsonSchema;
    Node: Data, JsonSchema;
    Process: Data, JsonSchema;
    McpRequest: Data, Default, JsonSchema;
}

signatures! {
    event::inert: fn(String) -> String;
    Reason::ALL: &[(Reason, &str)];
    Reason::as_str: fn(Reason) -> &'static str;
    event::reference: fn() -> String;
    Text::bytes: fn(&Text) -> &[u8];
    Text::lossy: fn(&Text) -> Cow<'_, str>;
    Text::exact: fn(&Text) -> Option<String>;
    Text::clipped: fn(&[u8], usize) -> Text;
    event::for_terminal: fn(&[u8]) -> String;
    Time: fn(Timestamp) -> Time;
    Time::now: fn() -> Time;
    Time::date: fn(Time) -> String;
    Time::millis_since: fn(Time, Time) -> u64;
    Event::new: fn(Origin, u64, Option<String>, Body) -> Event;
    Origin::none: fn(&str, &str) -> Origin;
    event::source_of: fn(IpAddr) -> IpAddr;
    Protocol::as_str: fn(Protocol) -> &'static str;
    Body::event_type: fn(&Body) -> &'static str;
    EVENT_TYPES: &[&str];
    Offer::hassh_algorithms: fn(&Offer) -> String;
    // The length is part of the type, so a fifth way of capture needs a new constant.
    Via::ALL: [Via; 4];
    Via::as_str: fn(Via) -> &'static str;
    cowrie::lines: fn(&Event) -> Vec<Value>;
}

fn capped_line(event: &impl Serialize) -> serde_json::Result<String> {
    event::capped_line(event)
}

/// Text is made from a borrow of any lifetime.
fn text_from(bytes: &[u8], text: &str) -> [Text; 2] {
    [Text::from(bytes), Text::from(text)]
}

#[test]
fn every_released_event_type_is_still_listed() {
    let released = [
        "connection.opened",
        "connection.closed",
        "client.identified",
        "login.accepted",
        "login.refused",
        "session.opened",
        "session.joined",
        "session.closed",
        "sandbox.claimed",
        "sandbox.refused",
        "terminal.opened",
        "channel.requested",
        "command.started",
        "command.finished",
        "file.captured",
        "file.original",
        "file.created",
        "file.altered",
        "file.renamed",
        "file.deleted",
        "file.downloaded",
        "bait.read",
        "process.started",
        "process.running",
        "network.attempted",
        "forward.requested",
        "mcp.request",
        "evidence.gap",
        "evidence.removed",
    ];
    for name in released {
        assert!(EVENT_TYPES.contains(&name), "{name} is gone");
    }
}

#[test]
fn every_released_reason_is_still_listed_under_its_name() {
    let released = [
        (Reason::ClientClosed, "client_closed"),
        (Reason::ConnectionLost, "connection_lost"),
        (Reason::ProtocolError, "protocol_error"),
        (Reason::NegotiationFailed, "negotiation_failed"),
        (Reason::InvalidEncoding, "invalid_encoding"),
        (Reason::RepeatedServiceRequest, "repeated_service_request"),
        (Reason::ProxyHeader, "proxy_header"),
        (Reason::TooManyAttempts, "too_many_attempts"),
        (Reason::LoginTimeout, "login_timeout"),
        (Reason::IdleTimeout, "idle_timeout"),
        (Reason::SessionTimeout, "session_timeout"),
        (Reason::MaxConnections, "max_connections"),
        (Reason::MaxConnectionsPerSource, "max_connections_per_source"),
        (Reason::MaxSessionsPerSource, "max_sessions_per_source"),
        (Reason::MaxSandboxes, "max_sandboxes"),
        (Reason::MaxSessionSize, "max_session_size"),
        (Reason::MaxProcesses, "max_processes"),
        (Reason::DiskLimit, "disk_limit"),
        (Reason::OutOfMemory, "out_of_memory"),
        (Reason::SandboxDied, "sandbox_died"),
        (Reason::SandboxUnavailable, "sandbox_unavailable"),
        (Reason::StreamLost, "stream_lost"),
        (Reason::NotContained, "not_contained"),
        (Reason::NotRecording, "not_recording"),
        (Reason::Shutdown, "shutdown"),
        (Reason::Interrupted, "interrupted"),
        (Reason::WatchOverflow, "watch_overflow"),
        (Reason::NoSeccomp, "no_seccomp"),
        (Reason::Limit, "limit"),
        (Reason::NotCollected, "not_collected"),
        (Reason::Expired, "expired"),
        (Reason::Space, "space"),
    ];
    for (reason, name) in released {
        assert!(Reason::ALL.iter().any(|(listed, _)| *listed == reason), "{name} is gone");
        assert_eq!(reason.as_str(), name);
        assert_eq!(serde_json::to_value(reason).unwrap(), name);
    }
}

#[test]
fn protocols_and_ways_of_capture_keep_their_names() {
    assert_eq!([Protocol::Ssh, Protocol::Mcp, Protocol::None].map(Protocol::as_str), ["ssh", "mcp", "none"]);
    assert_eq!([Via::Sftp, Via::Scp, Via::Stdin, Via::Write].map(Via::as_str), ["sftp", "scp", "stdin", "write"]);
}

#[test]
fn a_line_of_standard_output_keeps_its_limit() {
    assert_constants! {
        STDOUT_LINE_LIMIT: usize = 16 * 1024;
    }
}
