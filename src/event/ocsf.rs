//! Events in the Open Cybersecurity Schema Framework. The whole of Skep's own event lies under `unmapped`.

use std::collections::BTreeMap;

use json_patch::merge;
use serde_json::{Value, json};

use super::describe::describe;
use super::{Body, Event, Login, Origin, Process, Protocol, Text};

const VERSION: &str = "1.5.0";
/// Where Skep's own event is, as a JSON pointer.
pub(crate) const OWN: &str = "/unmapped";

/// Each class's `class_uid`, whose thousands are its category's.
const BASE: u32 = 0;
const FILE: u32 = 1001;
const PROCESS: u32 = 1007;
const FINDING: u32 = 2004;
const AUTHENTICATION: u32 = 3002;
const NETWORK: u32 = 4001;
const HTTP: u32 = 4002;
const DNS: u32 = 4003;
const API: u32 = 6003;
/// The `activity_id` of what a class has no name for.
const OTHER: u32 = 99;
/// In the order of their `activity_id`.
const HTTP_METHODS: [&str; 8] = ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "POST", "PUT", "TRACE"];

/// A class, an `activity_id` of it, and the attributes that are particular to the event.
type Activity = (u32, u32, Value);

pub(crate) fn document(event: &Event, labels: &BTreeMap<String, String>) -> Value {
    let (origin, name, (class, activity, particulars)) = (&event.origin, event.body.event_type(), classify(event));
    let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let source = json!([{"name": "unmapped.src_ip", "type_id": 2, "value": origin.src_ip}]);
    let common = json!({
        "time": event.time.0.as_millisecond(),
        "category_uid": class / 1000,
        "class_uid": class,
        "activity_id": activity,
        "activity_name": (activity == OTHER).then_some(name),
        "type_uid": class * 100 + activity,
        "severity_id": 1,
        "message": describe(event).text,
        "metadata": {
            "version": VERSION,
            "product": {"name": "Skep", "vendor_name": "Skep"},
            "log_name": origin.sensor(),
            "event_code": name,
            "correlation_uid": event.session,
            "sequence": event.seq,
            "labels": Some(labels).filter(|labels| !labels.is_empty()),
        },
        "observables": (origin.protocol != Protocol::None).then_some(source),
    });
    let surroundings = match class {
        FILE | PROCESS => json!({
            "device": {"type_id": 1, "name": origin.sensor()},
            "actor": {"session": {"uid": event.session, "is_remote": true}},
        }),
        BASE | FINDING => json!({}),
        _ => endpoints(origin),
    };
    let mut document = json!({"unmapped": event});
    [common, surroundings, particulars].iter().for_each(|part| merge(&mut document, part));
    document
}

fn endpoints(origin: &Origin) -> Value {
    json!({
        "src_endpoint": {"ip": origin.src_ip, "port": origin.src_port},
        "dst_endpoint": {"ip": origin.dst_ip, "port": origin.dst_port},
    })
}

fn classify(event: &Event) -> Activity {
    let command = |id: u64, text: &Text| json!({"uid": format!("command-{id}"), "cmd_line": text});
    let on_file = |activity, path| (FILE, activity, json!({"file": file(path)}));
    match &event.body {
        Body::ConnectionOpened { .. } => (NETWORK, 1, json!({})),
        Body::ConnectionClosed { duration_ms, .. } => (NETWORK, 2, json!({"duration": duration_ms})),
        Body::NetworkAttempted { kind, target, .. } | Body::NetworkAnswered { kind, target, .. } if kind == "dns" => {
            (DNS, 1, json!({"query": {"hostname": target}}))
        }
        Body::NetworkAttempted { target, .. } => (NETWORK, 5, towards(target)),
        Body::NetworkAnswered { target, .. } => (NETWORK, 1, towards(target)),
        Body::NetworkSent { target, .. } => (NETWORK, 6, towards(target)),
        Body::ForwardRequested { target, .. } => (NETWORK, OTHER, towards(target)),
        Body::LoginAccepted(Login { username, .. }) => logon(username, true),
        Body::LoginRefused(Login { username, .. }) => logon(username, false),
        Body::PrivilegeRequested { target, granted, .. } => logon(target, *granted),
        Body::CommandStarted { command_id, command: text, .. } => {
            (PROCESS, 1, json!({"process": command(*command_id, text)}))
        }
        Body::CommandFinished(done) => {
            (PROCESS, 2, json!({"process": command(done.command_id, &done.command), "exit_code": done.exit_code}))
        }
        Body::ProcessStarted(started) => (PROCESS, 1, process(started)),
        Body::ProcessRunning(running) => (PROCESS, OTHER, process(running)),
        Body::FileCaptured(it) => {
            // The hash of a part would match no file anywhere.
            let hashes = (!it.truncated && !it.incomplete).then(|| json!([{"algorithm_id": 3, "value": it.sha256}]));
            let (mut file, size) = (file(&it.path), it.original_size.unwrap_or(it.size));
            merge(&mut file, &json!({"size": size, "mime_type": it.file_type, "hashes": hashes}));
            (FILE, 1, json!({"file": file}))
        }
        Body::FileCreated(node) => on_file(1, &node.path),
        Body::FileDownloaded { path, .. } => on_file(2, path),
        Body::FileDeleted { path } => on_file(4, path),
        Body::FileRenamed { path, target } => (FILE, 5, json!({"file": file(path), "file_result": file(target)})),
        Body::FileFlagged { path, .. } => on_file(6, path),
        Body::FileAltered(node) => on_file(7, &node.path),
        Body::HttpRequested(it) => {
            let (class, activity, mut attributes) = http(&it.method, json!({"url_string": it.url}), it.status);
            merge(&mut attributes, &towards(&it.target));
            (class, activity, attributes)
        }
        Body::McpRequest(it) => http(&it.http_method, json!({"path": it.path}), it.http_status),
        Body::ToolCalled(call) => {
            let api = json!({"operation": call.tool, "service": {"name": "mcp"}});
            (API, OTHER, json!({"api": api, "actor": {"session": {"uid": event.session, "is_remote": true}}}))
        }
        Body::BaitRead { path } => finding(event, "Bait was read", 4, path),
        Body::BaitUsed(used) => finding(event, "A value from bait was used", 5, &used.path),
        _ => (BASE, OTHER, json!({})),
    }
}

fn logon(user: &Text, is_success: bool) -> Activity {
    (AUTHENTICATION, 1, json!({"user": {"name": user}, "status_id": if is_success { 1 } else { 2 }}))
}

/// What the visitor named takes the Honeypot's place as the destination.
fn towards(target: &Text) -> Value {
    json!({"dst_endpoint": {"name": target, "ip": null, "port": null}})
}

fn process(Process { pid, ppid, executable, argv, .. }: &Process) -> Value {
    let line = argv.iter().map(Text::lossy).collect::<Vec<_>>().join(" ");
    json!({"process": {"pid": pid, "cmd_line": line, "file": file(executable), "parent_process": {"pid": ppid}}})
}

fn file(path: &Text) -> Value {
    json!({"type_id": 0, "path": path, "name": path.lossy().rsplit('/').next()})
}

fn http(method: &str, url: Value, status: u16) -> Activity {
    let (activity, method) = (1..).zip(HTTP_METHODS).find(|(_, known)| *known == method).unzip();
    let attributes = json!({"http_request": {"http_method": method, "url": url}, "http_response": {"code": status}});
    (HTTP, activity.unwrap_or(OTHER), attributes)
}

fn finding(event: &Event, title: &str, severity: u32, path: &Text) -> Activity {
    let mut evidence = endpoints(&event.origin);
    merge(&mut evidence, &json!({"file": file(path)}));
    let info = json!({"uid": format!("{}-{}", event.origin.connection, event.seq), "title": title});
    (FINDING, 1, json!({"finding_info": info, "severity_id": severity, "is_alert": true, "evidences": [evidence]}))
}
