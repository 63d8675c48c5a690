//! Events in the Elastic Common Schema. The whole of Skep's own event lies under `skep`.

use std::collections::BTreeMap;

use json_patch::merge;
use serde_json::{Map, Value, json};

use super::describe::describe;
use super::{Body, Event, Protocol};

const VERSION: &str = "9.4.0";
/// Where Skep's own event is, as a JSON pointer.
pub(crate) const OWN: &str = "/skep";

pub(crate) fn document(event: &Event, labels: &BTreeMap<String, String>) -> Value {
    let (origin, own, (category, kind)) = (&event.origin, json!(event), categorise(&event.body));
    let is_alert = matches!(event.body, Body::BaitRead { .. } | Body::BaitUsed(_));
    // Elasticsearch would read a dot as nesting, and then refuse `app` beside `app.kubernetes.io/name`.
    let labels: Map<_, _> = labels.iter().map(|(key, value)| (key.replace('.', "_"), json!(value))).collect();
    let common = json!({
        "@timestamp": event.time,
        "ecs": {"version": VERSION},
        "message": describe(event).text,
        "event": {
            "kind": if is_alert { "alert" } else { "event" },
            "category": [category],
            "type": [kind],
            "action": event.body.event_type(),
            "module": "skep",
            "dataset": "skep.events",
            "sequence": event.seq,
            "reason": own.get("reason"),
            "duration": own.get("duration_ms").and_then(Value::as_u64).map(|millis| millis.saturating_mul(1_000_000)),
        },
        "observer": {"type": "honeypot", "product": "Skep", "name": origin.honeypot},
        "orchestrator": {"type": "kubernetes", "namespace": origin.namespace},
        "labels": Some(labels).filter(|labels| !labels.is_empty()),
    });
    let visitor = (origin.protocol != Protocol::None).then(|| {
        json!({
            "source": {"ip": origin.src_ip, "port": origin.src_port},
            "destination": {"ip": origin.dst_ip, "port": origin.dst_port},
            "network": {"transport": "tcp", "protocol": origin.protocol},
            "related": {"ip": [origin.src_ip]},
        })
    });
    let mut document = json!({"skep": own});
    [common].into_iter().chain(visitor).chain(particulars(&event.body)).for_each(|part| merge(&mut document, &part));
    document
}

/// `event.category` and `event.type`.
fn categorise(body: &Body) -> (&'static str, &'static str) {
    match body {
        Body::ConnectionOpened { .. } => ("network", "start"),
        Body::ConnectionClosed { .. } => ("network", "end"),
        Body::ClientIdentified(_) | Body::NetworkSent { .. } | Body::FetchStarted { .. } => ("network", "info"),
        Body::NetworkAttempted { .. } => ("network", "denied"),
        Body::NetworkAnswered { .. } | Body::ForwardRequested { .. } => ("network", "connection"),
        Body::LoginAccepted(_) | Body::LoginRefused(_) => ("authentication", "start"),
        Body::LoginOffered(_) | Body::PrivilegeRequested { .. } => ("authentication", "info"),
        Body::SessionOpened { .. } => ("session", "start"),
        Body::SessionClosed { .. } => ("session", "end"),
        Body::CommandStarted { .. } | Body::ProcessStarted(_) => ("process", "start"),
        Body::CommandFinished(_) => ("process", "end"),
        Body::CommandQueued { .. } | Body::CommandReplayed { .. } | Body::ProcessRunning(_) => ("process", "info"),
        Body::FileCaptured(_) | Body::FileCreated(_) => ("file", "creation"),
        Body::FileAltered(_) | Body::FileFlagged { .. } | Body::FileRenamed { .. } => ("file", "change"),
        Body::FileDeleted { .. } => ("file", "deletion"),
        Body::FileDownloaded { .. } => ("file", "access"),
        Body::FileOriginal { .. } | Body::FilePrevious { .. } | Body::BaitPlaced { .. } => ("file", "info"),
        Body::BaitRead { .. } | Body::BaitUsed(_) => ("intrusion_detection", "info"),
        Body::HttpRequested(_) | Body::McpRequest(_) => ("web", "access"),
        Body::ToolCalled(_) => ("api", "access"),
        Body::MailLogin { .. } | Body::MailSent(_) => ("email", "info"),
        Body::EvidenceGap { .. } | Body::EvidenceRemoved { .. } | Body::EvidenceUnarchived { .. } => ("host", "info"),
        _ => ("session", "info"),
    }
}

fn particulars(body: &Body) -> Option<Value> {
    let outcome = |is_success| json!({"outcome": if is_success { "success" } else { "failure" }});
    Some(match body {
        Body::ClientIdentified(client) => {
            json!({"user_agent": {"original": client.user_agent.clone().map_or(client.version.clone(), Into::into)}})
        }
        Body::LoginOffered(login) => json!({"user": {"name": login.username}}),
        Body::LoginAccepted(login) => json!({"user": {"name": login.username}, "event": outcome(true)}),
        Body::LoginRefused(login) => json!({"user": {"name": login.username}, "event": outcome(false)}),
        Body::SessionOpened { username } => json!({"user": {"name": username.as_ref()?}}),
        Body::MailLogin { username, .. } => json!({"user": {"name": username}}),
        Body::PrivilegeRequested { program, user, target, command, granted, .. } => json!({
            "user": {"name": user, "target": {"name": target}},
            "process": {"name": program, "command_line": command},
            "event": outcome(*granted),
        }),
        Body::CommandQueued { command, .. } => json!({"process": {"command_line": command}}),
        Body::SandboxRefused { command, .. } => json!({"process": {"command_line": command.as_ref()?}}),
        Body::CommandStarted { command, cwd, .. } => {
            json!({"process": {"command_line": command, "working_directory": cwd}})
        }
        Body::CommandFinished(done) => json!({"process": {"command_line": done.command, "exit_code": done.exit_code}}),
        Body::ProcessStarted(it) | Body::ProcessRunning(it) => json!({
            "process": {"pid": it.pid, "parent": {"pid": it.ppid}, "executable": it.executable, "args": it.argv},
            "user": {"id": it.uid.to_string()},
        }),
        Body::FileCaptured(it) => {
            // The hash of a part would match no file anywhere.
            let hash = (!it.truncated && !it.incomplete).then(|| json!({"sha256": it.sha256}));
            let size = it.original_size.unwrap_or(it.size);
            json!({"file": {"path": it.path, "size": size, "mode": it.mode, "mime_type": it.file_type, "hash": hash}})
        }
        Body::FileCreated(node) | Body::FileAltered(node) => json!({"file": {"path": node.path, "mode": node.mode}}),
        Body::FilePrevious { path, mode, .. } => json!({"file": {"path": path, "mode": mode}}),
        Body::FileOriginal { path, .. }
        | Body::FileFlagged { path, .. }
        | Body::FileRenamed { path, .. }
        | Body::FileDeleted { path }
        | Body::FileDownloaded { path, .. }
        | Body::BaitRead { path }
        | Body::BaitPlaced { path, .. } => json!({"file": {"path": path}}),
        Body::BaitUsed(used) => json!({"file": {"path": used.path}}),
        Body::NetworkAttempted { kind, target, .. } | Body::NetworkAnswered { kind, target, .. } if kind == "dns" => {
            json!({"dns": {"question": {"name": target}}})
        }
        Body::HttpRequested(it) => json!({
            "url": {"full": it.url},
            "http": {"request": {"method": it.method}, "response": {"status_code": it.status}},
        }),
        Body::FetchStarted { url } => json!({"url": {"full": url}}),
        Body::McpRequest(it) => json!({
            "url": {"original": it.path},
            "http": {"request": {"method": it.http_method}, "response": {"status_code": it.http_status}},
        }),
        Body::ToolCalled(call) => json!({"gen_ai": {"tool": {"name": call.tool}}}),
        Body::MailSent(mail) => json!({"email": {"from": {"address": [mail.from]}, "to": {"address": mail.to}}}),
        _ => return None,
    })
}
