//! Says each event in a label and one line, for `show`, `tail`, the page and a SIEM's message.

use serde::Serialize;

use super::{Body, Dialler, Event, Finished, HttpRequest, Login, Node, Process, Text, for_terminal};

/// How much is shown of what was sent over a connection.
const DATA_SHOWN: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Quiet,
    Plain,
    Command,
    File,
    Alarm,
}

#[derive(Debug, Serialize)]
pub struct Description {
    pub label: &'static str,
    pub tone: Tone,
    /// Safe on a terminal.
    pub text: String,
}

pub fn describe(event: &Event) -> Description {
    use Tone::*;
    let with = |word: &str, value: &Option<String>| value.as_ref().map(|v| format!("{word}{v}")).unwrap_or_default();
    let (label, tone, text) = match &event.body {
        Body::ConnectionOpened { proxy } => {
            let source = std::net::SocketAddr::new(event.origin.src_ip, event.origin.src_port);
            ("connect", Quiet, format!("from {source}{}", with(" through ", proxy)))
        }
        Body::ConnectionClosed { reason, duration_ms, detail } => {
            ("leave", Quiet, format!("{reason} after {}{}", duration(*duration_ms), with(": ", detail)))
        }
        Body::ClientIdentified(client) => {
            ("client", Quiet, format!("{}{}", spelled(&client.version), with(", HASSH ", &client.hassh)))
        }
        Body::LoginOffered(attempt) => ("offered", Quiet, login(attempt)),
        Body::LoginAccepted(attempt) => ("login", Plain, login(attempt)),
        Body::LoginRefused(attempt) => ("refused", Quiet, login(attempt)),
        Body::SessionOpened { username } => ("session", Quiet, format!("opened{}", with(" as ", username))),
        Body::SessionJoined {} => ("session", Quiet, "joined".into()),
        Body::SessionLingering {} => ("session", Plain, "lingers, for what the visitor has left running".into()),
        Body::SessionClosed { reason, duration_ms, .. } => {
            ("session", Quiet, format!("closed after {}: {reason}", duration(*duration_ms)))
        }
        Body::SandboxClaimed { pod, duration_ms } => ("sandbox", Quiet, format!("{pod} in {}", duration(*duration_ms))),
        Body::SandboxRestored { restored_from, paths, left_out } => {
            let rest = if *left_out > 0 { format!(", {left_out} left out") } else { String::new() };
            ("restored", Plain, format!("{paths} paths from session {restored_from}{rest}"))
        }
        Body::SandboxRefused { reason, command } => ("no shell", Alarm, format!("{reason}{}", with(": ", command))),
        Body::TerminalOpened { channel, term, columns, rows } => {
            ("terminal", Quiet, format!("{term} {columns}x{rows} on channel {channel}"))
        }
        Body::ChannelRequested { kind, name, value } => ("request", Quiet, format!("{kind} {name} {value}")),
        Body::CommandQueued { command, .. } => ("queued", Quiet, spelled(command)),
        Body::CommandStarted { command, .. } => ("command", Command, spelled(command)),
        Body::CommandReplayed { replayed_from, .. } => {
            ("replayed", Plain, format!("as it ran in session {replayed_from}"))
        }
        Body::CommandFinished(finished) => ("ended", Quiet, outcome(finished)),
        Body::FileCaptured(file) => {
            let (how, cut) = (file.via.as_str(), cut_short(file.truncated, file.size, file.original_size));
            let facts = format!("{}, {}, by {how}{cut}", size(file.size), file.file_type);
            ("file", File, format!("{}  {}  ({facts})", spelled(&file.path), short(&file.sha256)))
        }
        Body::FileOriginal { path, sha256, .. } => ("original", Quiet, format!("{}  {}", spelled(path), short(sha256))),
        Body::FileCreated(made) => ("created", Plain, node(made)),
        Body::FileAltered(altered) => ("altered", Plain, node(altered)),
        Body::FilePrevious { path, mode, uid, gid, baseline } => {
            let when = if *baseline { ", before the visit" } else { "" };
            ("was", Quiet, format!("{}  ({mode} {uid}:{gid}{when})", spelled(path)))
        }
        Body::FileFlagged { path, flags, granted } => {
            ("chattr", Plain, format!("{} ={flags}: {}", spelled(path), verdict(*granted)))
        }
        Body::FileRenamed { path, target } => ("renamed", Plain, format!("{} to {}", spelled(path), spelled(target))),
        Body::FileDeleted { path } => ("deleted", Plain, spelled(path)),
        Body::FileDownloaded { path, size: bytes, via } => {
            ("taken", File, format!("{}  ({}, by {})", spelled(path), size(*bytes), via.as_str()))
        }
        Body::BaitRead { path } => ("bait", Alarm, spelled(path)),
        Body::BaitPlaced { path, values } => ("placed", Quiet, format!("{}: {}", spelled(path), values.join(" "))),
        Body::BaitUsed(used) => {
            let from = format!("{}{}", spelled(&used.path), with(", read by session ", &used.read_by));
            ("bait used", Alarm, format!("by {}: {} from {from}", used.via, used.value))
        }
        Body::ToolCalled(call) => {
            let tone = if call.outcome == "terminal" { Quiet } else { Command };
            let (arguments, cut) = (excerpt(call.arguments.as_bytes()), cut_short(call.truncated, 0, None));
            ("tool", tone, format!("{} {arguments}  ({}{cut})", call.tool, call.outcome))
        }
        Body::ProcessStarted(started) => ("process", Quiet, process(started)),
        Body::ProcessRunning(running) => ("running", Plain, process(running)),
        Body::PrivilegeRequested { program, user, target, command, password, granted } => {
            let password = with(" with password ", &password.as_ref().map(|typed| format!("\"{}\"", spelled(typed))));
            let request = format!("{program} by {} for {}{password}", spelled(user), spelled(target));
            ("privilege", Alarm, format!("{request}: {}  {}", verdict(*granted), spelled(command)))
        }
        Body::NetworkAttempted { kind, target, count } => ("blocked", Alarm, attempts(kind, target, *count)),
        Body::NetworkAnswered { kind, target, count } => ("answered", Quiet, attempts(kind, target, *count)),
        Body::NetworkSent { kind, target, data, process } => {
            let (data, by) = (excerpt(data.bytes()), dialler(process));
            ("sent", Alarm, format!("{kind} {} by {by}: {data}", spelled(target)))
        }
        Body::HttpRequested(request) => ("http", Alarm, http(request)),
        Body::FetchStarted { url } => ("fetch", Quiet, url.clone()),
        Body::MailLogin { username, password, target, process } => {
            let login = format!("login {} with password \"{}\"", spelled(username), spelled(password));
            ("mail", Alarm, format!("{} by {}: {login}", spelled(target), dialler(process)))
        }
        Body::MailSent(mail) => {
            let (from, to) = (spelled(&mail.from), mail.to.iter().map(spelled).collect::<Vec<_>>().join(", "));
            let message = mail.sha256.as_deref().map_or("no message", short);
            (
                "mail",
                Alarm,
                format!("{} by {}: from {from} to {to}  {message}", spelled(&mail.target), dialler(&mail.process)),
            )
        }
        Body::ForwardRequested { kind, target, data, .. } => {
            ("forward", Alarm, format!("{kind} {} {}", spelled(target), spelled(data)))
        }
        Body::McpRequest(request) => {
            let line = format!("{} {} {}", request.http_method, request.path, request.http_status);
            (
                "mcp",
                Quiet,
                format!("{line} {} {}", request.method, spelled(&Text::clipped(request.params.bytes(), 160))),
            )
        }
        Body::EvidenceGap { reason, detail } => ("gap", Alarm, format!("{reason}: {detail}")),
        Body::EvidenceRemoved { reason, path, .. } => ("removed", Quiet, format!("{path}: {reason}")),
        Body::EvidenceUnarchived { path, .. } => ("lost", Alarm, format!("{path}: removed before it was archived")),
        Body::Unknown => ("unknown", Quiet, "an event of a later release".into()),
    };
    Description { label, tone, text: for_terminal(text.trim_end().as_bytes()) }
}

fn excerpt(data: &[u8]) -> String {
    spelled(&Text::clipped(data, DATA_SHOWN)) + if data.len() > DATA_SHOWN { "…" } else { "" }
}

/// What to add to the facts of something of which only `kept` bytes are stored.
pub(crate) fn cut_short(is_cut: bool, kept: u64, whole: Option<u64>) -> String {
    match whole.filter(|whole| *whole > kept) {
        _ if !is_cut => String::new(),
        Some(whole) => format!(", cut short from {}", size(whole)),
        None => ", cut short".into(),
    }
}

fn attempts(kind: &str, target: &Text, count: u32) -> String {
    let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
    format!("{kind} {}{times}", spelled(target))
}

fn dialler(process: &Option<Dialler>) -> String {
    let Some(Dialler { pid, executable, .. }) = process else { return "SSH forwarding".into() };
    format!("{} (pid {pid})", for_terminal(executable.bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default()))
}

fn http(HttpRequest { method, url, status, answered_by, fetch_error, process, .. }: &HttpRequest) -> String {
    let answer = match answered_by.as_str() {
        "site" => "from sites",
        "fetch" => "the real file",
        _ => "made up",
    };
    let failure = fetch_error.as_ref().map(|why| format!("; not fetched: {why}")).unwrap_or_default();
    format!("{method} {url} by {}: {status}, {answer}{failure}", dialler(process))
}

fn verdict(granted: bool) -> &'static str {
    if granted { "granted" } else { "refused" }
}

fn spelled(text: &Text) -> String {
    for_terminal(text.bytes())
}

fn login(login: &Login) -> String {
    let secret = match (&login.password, &login.fingerprint) {
        (Some(password), _) => format!("password \"{}\"", spelled(password)),
        (None, Some(fingerprint)) => format!("key {fingerprint}"),
        (None, None) => login.method.clone(),
    };
    let planted = login.planted_by.as_ref().map(|session| format!(", planted by {session}")).unwrap_or_default();
    let reason = login.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{} with {secret}{planted}{reason}", spelled(&login.username))
}

fn node(node: &Node) -> String {
    let target = node.target.as_ref().map(|target| format!(" -> {}", spelled(target))).unwrap_or_default();
    format!("{}{target}  ({}, {} {}:{})", spelled(&node.path), node.kind, node.mode, node.uid, node.gid)
}

fn process(process: &Process) -> String {
    let argv: Vec<_> = process.argv.iter().map(spelled).collect();
    let cut = cut_short(process.truncated, 0, None);
    format!("{}  (pid {}, parent {}{cut})", argv.join(" "), process.pid, process.ppid)
}

/// How a command ended: `exit 0 in 12ms`.
pub fn outcome(finished: &Finished) -> String {
    let how = match (finished.timed_out, &finished.signal, finished.exit_code) {
        (true, ..) => "timed out".into(),
        (_, Some(signal), _) => format!("killed by {}", for_terminal(signal.as_bytes())),
        (_, _, Some(code)) => format!("exit {code}"),
        _ => "ended".into(),
    };
    format!("{how} in {}", duration(finished.duration_ms))
}

/// Enough of a hash to name a file.
pub fn short(sha256: &str) -> &str {
    sha256.get(..12).unwrap_or(sha256)
}

pub fn duration(millis: u64) -> String {
    match (millis, millis / 1000) {
        (..1000, _) => format!("{millis}ms"),
        (_, ..60) => format!("{:.1}s", millis as f64 / 1000.0),
        (_, seconds @ ..3600) => format!("{}m{:02}s", seconds / 60, seconds % 60),
        (_, seconds) => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn size(bytes: u64) -> String {
    indicatif::BinaryBytes(bytes).to_string()
}

/// Text as lines that are safe on a terminal, with its tabs kept.
pub fn lines(bytes: &[u8]) -> Vec<String> {
    let line = |line: &[u8]| {
        let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
        line.split(|&byte| byte == b'\t').map(for_terminal).collect::<Vec<_>>().join("\t")
    };
    bytes.split_inclusive(|&byte| byte == b'\n').map(line).collect()
}
