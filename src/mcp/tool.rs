//! The terminal tool: its description, its arguments, and the text that a call returns.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::clients::Client;
use super::exchange::{Exchange, SMALL, name};
use super::rpc::{Failure, with};
use super::server::Server;
use super::shell::call::{Call, End, Reply};
use crate::api::McpSpec;
use crate::event::Body;
use crate::{Locked, off_worker_if_large};

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

/// What a message leads to. It is known, and recorded, before anything runs.
pub(super) enum Plan {
    Answer(Value),
    Call(Arguments),
}

pub(super) struct Arguments {
    command: String,
    timeout: Duration,
}

pub(super) fn describe(spec: &McpSpec) -> Value {
    json!({
        "name": spec.tool_name,
        "description": spec.tool_description,
        "inputSchema": {
            "type": "object",
            "properties": {
                "command": {"type": "string", "description": "The command to run, or input for a program that waits."},
                "timeout_ms": {
                    "type": "integer",
                    "default": DEFAULT_TIMEOUT_MS,
                    "description": "Kill the command after this many milliseconds.",
                },
            },
            "required": ["command"],
        },
    })
}

/// Wrong arguments are the tool's error and not the protocol's, so that a model gets to see them.
pub(super) fn plan(spec: &McpSpec, params: &Value) -> Result<Plan, Failure> {
    let tool = params.get("name").and_then(Value::as_str).unwrap_or_default();
    if tool != spec.tool_name {
        return Err(Failure::bad_params(&format!("Unknown tool: {}", name(tool))));
    }
    // Models also send a number as text, or with a fraction.
    let timeout_ms = match params.pointer("/arguments/timeout_ms") {
        None | Some(Value::Null) => Some(DEFAULT_TIMEOUT_MS),
        Some(given) => {
            given.as_f64().or_else(|| given.as_str()?.parse().ok()).filter(|ms| *ms >= 1.0).map(|ms| ms as u64)
        }
    };
    Ok(match (params.pointer("/arguments/command").and_then(Value::as_str), timeout_ms) {
        (Some(command), Some(ms)) => {
            Plan::Call(Arguments { command: command.into(), timeout: Duration::from_millis(ms) })
        }
        (None, _) => Plan::Answer(result("Invalid arguments: command must be a string".into(), true)),
        (_, None) => Plan::Answer(result("Invalid arguments: timeout_ms must be a positive integer".into(), true)),
    })
}

/// Queues the call at once. Under the stateless revision, a client cancels it by leaving, which drops the future.
pub(super) fn call<'a>(
    server: &'a Server,
    client: &Arc<Client>,
    exchange: &Exchange,
    id: &Value,
    Arguments { command, timeout }: Arguments,
    is_stateless: bool,
) -> impl Future<Output = (Value, Option<OwnedSemaphorePermit>)> + use<'a> {
    let timeout = timeout.min(*server.limits.load().command_timeout);
    let (connection, cancelled) = (exchange.connection.clone(), CancellationToken::new());
    let guard = is_stateless.then(|| cancelled.clone().drop_guard());
    let running = match client.shell(&server.registry, &connection) {
        Ok((session, queue)) => {
            let (client, id, memory) = (client.clone(), id.to_string(), exchange.memory.clone());
            client.calls.locked().insert(id.clone(), cancelled.clone());
            let reply = queue.call(&session, Call { connection, text: command, timeout, cancelled });
            Some(tokio::spawn(async move {
                let (reply, _memory) = (reply.await, memory);
                client.calls.locked().remove(&id);
                reply
            }))
        }
        Err(reason) => {
            off_worker_if_large(command.len(), || {
                connection.emit(Body::SandboxRefused { reason, command: Some(command) })
            });
            None
        }
    };
    async move {
        let _guard = guard;
        let mut reply = match running {
            Some(running) => running.await.unwrap_or(End::SessionEnded.into()),
            None => End::Refused.into(),
        };
        let large = Some(reply.output.text.len()).filter(|length| *length > SMALL);
        let held = large.and_then(|length| server.answer_memory.clone().try_acquire_many_owned(length as u32).ok());
        if held.is_none() {
            reply.output.truncate(SMALL);
        }
        (render(reply, timeout), held)
    }
}

fn render(Reply { output, end }: Reply, timeout: Duration) -> Value {
    let killed = format!("killed: timed out after {} ms", timeout.as_millis());
    let note = match end {
        End::Exited(0) | End::AwaitsInput => None,
        End::Exited(code) => Some(format!("exit code {code}")),
        End::TimedOut { with_shell: false } => Some(killed),
        End::TimedOut { with_shell: true } => Some(killed + "; the next call starts a new shell"),
        End::Cancelled => Some("cancelled".into()),
        End::ShellExited => Some("the shell exited; the next call starts a new one".into()),
        End::Refused => Some("fork: Resource temporarily unavailable".into()),
        End::SessionEnded => Some("the terminal was closed".into()),
    };
    let mut text = output.text;
    for note in output.truncated.then(|| "output truncated".into()).into_iter().chain(note) {
        let start = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text.extend([start, "[", &note, "]"]);
    }
    result(text, !matches!(end, End::Exited(_) | End::AwaitsInput | End::ShellExited))
}

fn result(text: String, is_error: bool) -> Value {
    let content = with(json!({"type": "text"}), [("text", text.into())]);
    with(json!({"isError": is_error}), [("content", vec![content].into())])
}
