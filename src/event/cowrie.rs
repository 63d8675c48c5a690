//! Events as the JSON lines that Cowrie's consumers read. Cowrie's session is Skep's connection.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::describe::describe;
use super::{Body, Capture, Client, Event, HttpRequest, Login, Text, Via};

/// An `eventid`, a `message`, and the line's own fields. Cowrie's own ids lack their prefix here.
type Line = (&'static str, String, Value);

/// The lines for one event: none where Cowrie has no such event, and two where it tells one in two steps.
pub fn lines(event: &Event) -> Vec<Value> {
    let origin = &event.origin;
    let sensor = origin.sensor();
    let lines = own_lines(event).into_iter().map(|(id, message, own)| {
        let common = json!({
            "eventid": if id.starts_with("skep.") { id.into() } else { format!("cowrie.{id}") },
            "timestamp": event.time,
            "session": origin.connection,
            "src_ip": origin.src_ip,
            "src_port": origin.src_port,
            "dst_ip": origin.dst_ip,
            "dst_port": origin.dst_port,
            "protocol": origin.protocol,
            "sensor": sensor,
            "uuid": Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("skep.dev/{sensor}").as_bytes()).to_string(),
            "message": message,
        });
        let fields = [common, own].into_iter().filter_map(|fields| match fields {
            Value::Object(fields) => Some(fields),
            _ => None,
        });
        Value::Object(fields.flatten().collect::<Map<_, _>>())
    });
    lines.collect()
}

fn own_lines(event: &Event) -> Vec<Line> {
    let origin = &event.origin;
    match &event.body {
        Body::ConnectionOpened { .. } => {
            let ends = format!("{}:{} ({}:{})", origin.src_ip, origin.src_port, origin.dst_ip, origin.dst_port);
            vec![("session.connect", format!("New connection: {ends} [session: {}]", origin.connection), json!({}))]
        }
        Body::ConnectionClosed { duration_ms, .. } => vec![(
            "session.closed",
            format!("Connection lost after {duration_ms} milliseconds"),
            json!({"duration_ms": duration_ms, "duration": *duration_ms as f64 / 1000.0}),
        )],
        Body::ClientIdentified(identity) => client(identity, &event.exact.version_base64),
        Body::LoginOffered(attempt) => login(event, attempt, "", "").into_iter().take(1).collect(),
        Body::LoginAccepted(attempt) => login(event, attempt, "login.success", "succeeded"),
        Body::LoginRefused(attempt) => login(event, attempt, "login.failed", "failed"),
        Body::TerminalOpened { columns, rows, .. } => {
            vec![("client.size", format!("Terminal Size: {columns} {rows}"), json!({"width": columns, "height": rows}))]
        }
        Body::ChannelRequested { kind, name, value } if kind == "env" => {
            vec![("client.var", format!("request_env: {name}={value}"), json!({"name": name, "value": value}))]
        }
        Body::CommandStarted { command, .. } => vec![input(&command.lossy())],
        Body::SandboxRefused { command: Some(command), .. } => vec![input(command)],
        Body::FileCaptured(capture) => vec![file(capture)],
        Body::ForwardRequested { kind, target, originator, .. } if kind == "direct-tcpip" => {
            let target = target.lossy();
            let (host, port) = host_and_port(&target);
            let (from, from_port) = host_and_port(originator.as_deref().unwrap_or_default());
            vec![(
                "direct-tcpip.request",
                format!("direct-tcp connection request to {host}:{port} from {from}:{from_port}"),
                json!({"dst_ip": host, "dst_port": port, "orig_ip": from, "orig_port": from_port}),
            )]
        }
        Body::HttpRequested(request) => {
            let HttpRequest { method, url, headers, target, process, fetch_error, .. } = &**request;
            let head = Text::from([format!("{method} {url}\n").as_bytes(), headers.bytes()].concat());
            let forwarded = process.is_none().then(|| forwarded(target, &head, &None));
            let failed =
                |why| ("session.file_download.failed", format!("Failed to download {url}: {why}"), json!({"url": url}));
            let simulated =
                request.response_sha256.as_ref().filter(|_| method == "GET" && request.answered_by == "site");
            // Consumers take a download for a sample, which a default answer is not. A fetched file has its own event.
            let download = match (fetch_error, simulated) {
                (Some(why), _) => Some(failed(why.as_str())),
                (None, Some(sha256)) => Some(downloaded(url, sha256)),
                (None, None) => {
                    (method == "GET" && request.answered_by == "default").then(|| failed("it was not fetched"))
                }
            };
            forwarded.into_iter().chain(download).collect()
        }
        Body::NetworkSent { target, data, process: None, .. } => {
            vec![forwarded(target, data, &event.exact.data_base64)]
        }
        _ => further_line(event).into_iter().collect(),
    }
}

/// What Cowrie has no event for, and an owner must not lose, under ids that its consumers pass over.
fn further_line(event: &Event) -> Option<Line> {
    let (id, mut fields) = match &event.body {
        Body::BaitRead { path } => ("skep.bait.read", json!({"path": path})),
        Body::BaitPlaced { path, values } => ("skep.bait.placed", json!({"path": path, "values": values})),
        Body::BaitUsed(used) => ("skep.bait.used", json!(used)),
        Body::ToolCalled(call) => ("skep.tool.called", json!(call)),
        Body::SessionClosed { seal: Some(seal), duration_ms, .. } => {
            ("skep.session.sealed", json!({"seal": seal, "session_duration_ms": duration_ms}))
        }
        _ => return None,
    };
    fields.as_object_mut()?.extend(event.session.as_ref().map(|session| ("skep_session".into(), json!(session))));
    Some((id, describe(event).text, fields))
}

fn forwarded(target: &Text, data: &Text, exact: &Option<String>) -> Line {
    let (target, data) = (target.lossy(), printable(data, exact));
    let (host, port) = host_and_port(&target);
    let message = format!("discarded direct-tcp forward request to {host}:{port} with data {data}");
    ("direct-tcpip.data", message, json!({"dst_ip": host, "dst_port": port, "data": data}))
}

fn downloaded(url: &str, shasum: &str) -> Line {
    let outfile = format!("files/{shasum}");
    let message = format!("Downloaded URL ({url}) with SHA-256 {shasum} to {outfile}");
    ("session.file_download", message, json!({"url": url, "outfile": outfile, "shasum": shasum}))
}

fn input(command: &str) -> Line {
    ("command.input", format!("CMD: {command}"), json!({"input": command}))
}

fn client(client: &Client, exact: &Option<String>) -> Vec<Line> {
    let version = printable(&client.version, exact);
    let mut lines = vec![("client.version", format!("Remote SSH version: {version}"), json!({"version": version}))];
    if let (Some(hassh), Some(offer)) = (&client.hassh, &client.offer) {
        // Cowrie splits at commas, which makes one empty name of an empty list.
        let list = |names: &Vec<String>| json!(names.join(",").split(',').collect::<Vec<_>>());
        let fields = json!({
            "hassh": hassh,
            "hasshAlgorithms": offer.hassh_algorithms(),
            "kexAlgs": list(&offer.kex_algorithms),
            "keyAlgs": list(&offer.host_key_algorithms),
            "encCS": list(&offer.ciphers),
            "macCS": list(&offer.macs),
            "compCS": list(&offer.compressions),
            "langCS": list(&offer.languages),
        });
        lines.push(("client.kex", format!("SSH client hassh fingerprint: {hassh}"), fields));
    }
    lines
}

fn login(event: &Event, login: &Login, id: &'static str, outcome: &str) -> Vec<Line> {
    let username = printable(&login.username, &event.exact.username_base64);
    let Some(key) = &login.key else {
        let password = printable(&login.password.clone().unwrap_or_default(), &event.exact.password_base64);
        let message = format!("login attempt [{username}/{password}] {outcome}");
        return vec![(id, message, json!({"username": username, "password": password}))];
    };
    let (kind, blob) = key.split_once(' ').unwrap_or_default();
    let digest = md5::compute(BASE64_STANDARD.decode(blob).unwrap_or_default());
    let fingerprint = digest.0.map(|byte| format!("{byte:02x}")).join(":");
    let fields = json!({"username": username, "fingerprint": fingerprint, "key": key, "type": kind});
    let attempt = format!("public key attempt for user {username} of type {kind} with fingerprint {fingerprint}");
    vec![
        ("client.fingerprint", attempt, fields.clone()),
        (id, format!("public key login attempt for [{username}] {outcome}"), fields),
    ]
}

fn file(capture: &Capture) -> Line {
    let (path, shasum) = (capture.path.lossy(), &capture.sha256);
    let (name, outfile) = (path.rsplit('/').next().unwrap_or_default(), format!("files/{shasum}"));
    let saved = |what: &str, destfile: &str| {
        let message = format!("Saved {what} contents with SHA-256 {shasum} to {outfile}");
        ("session.file_download", message, json!({"destfile": destfile, "outfile": outfile, "shasum": shasum}))
    };
    let uploaded =
        |how: &str, fields| ("session.file_upload", format!("{how} Uploaded file \"{name}\" to {outfile}"), fields);
    match capture.via {
        Via::Stdin => saved("stdin", ""),
        Via::Write => saved("redir", &path),
        Via::Fetch => downloaded(&path, shasum),
        Via::Network => {
            uploaded("Network", json!({"filename": name, "outfile": outfile, "shasum": shasum, "url": path}))
        }
        Via::Sftp => uploaded("SFTP", json!({"filename": name, "outfile": outfile, "shasum": shasum})),
        Via::Scp => uploaded(
            "SCP",
            json!({"filename": name, "outfile": outfile, "shasum": shasum, "destfile": path, "url": path}),
        ),
    }
}

fn host_and_port(target: &str) -> (&str, u32) {
    let (host, port) = target.rsplit_once(':').unwrap_or((target, ""));
    (host.trim_matches(['[', ']']), port.parse().unwrap_or(0))
}

/// Cowrie spells out each byte that is not printable ASCII, and doubles backslashes.
fn printable(text: &Text, exact: &Option<String>) -> String {
    let exact = exact.as_ref().and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    let spelled = exact.as_deref().unwrap_or(text.bytes()).iter().map(|&byte| match byte {
        b'\\' => r"\\".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    });
    spelled.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Origin;

    #[test]
    fn a_download_is_one_only_where_there_is_a_file_to_speak_of() {
        let ids = |answered_by: &str, fetch_error: Option<&str>| {
            let request = HttpRequest {
                method: "GET".into(),
                answered_by: answered_by.into(),
                response_sha256: Some("0".into()),
                fetch_error: fetch_error.map(Into::into),
                process: Some(crate::event::Dialler {
                    pid: 1,
                    uid: 0,
                    executable: "x".into(),
                    executable_base64: None,
                }),
                ..HttpRequest::default()
            };
            let event = Event::new(Origin::none("n", "h"), 1, None, Body::HttpRequested(request.into()));
            lines(&event).into_iter().map(|line| line["eventid"].clone()).collect::<Vec<_>>()
        };
        assert_eq!(ids("site", None), ["cowrie.session.file_download"]);
        assert_eq!([ids("default", None), ids("default", Some("why"))], [["cowrie.session.file_download.failed"]; 2]);
        assert!(ids("fetch", None).is_empty(), "its capture has the line");
    }

    #[test]
    fn a_password_keeps_its_bytes_also_when_read_back_from_the_volume() {
        let login = Login { username: "root".into(), password: Some(b"a\\\xff"[..].into()), ..Login::default() };
        let live = Event::new(Origin::none("n", "h"), 1, None, Body::LoginRefused(login));
        let stored: Event = serde_json::from_str(&serde_json::to_string(&live).unwrap()).unwrap();
        assert_eq!(lines(&live)[0]["message"], r"login attempt [root/a\\\xff] failed");
        assert_eq!(lines(&live), lines(&stored));
    }
}
