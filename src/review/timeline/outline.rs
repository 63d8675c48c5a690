//! A timeline as `show` and the page lay it out: each event's kind, which are details, and one row for an MCP call.

use std::collections::{HashMap, VecDeque};

use serde::Serialize;
use serde_json::Value;

use super::access::{self, Access};
use super::agent::Agent;
use super::{Item, Timeline};
use crate::event::{Body, McpRequest, Protocol, Text, ToolCall, for_terminal};
use crate::evidence::format::{Change, Metadata};

/// In JSON it has every field of a [`Timeline`].
#[derive(Serialize)]
pub struct Outline<'a> {
    metadata: &'a Metadata,
    sealed: bool,
    pub agent: Agent,
    pub timeline: Vec<Row<'a>>,
    pub changes: Vec<Changed<'a>>,
}

#[derive(Serialize)]
pub struct Row<'a> {
    #[serde(flatten)]
    pub item: &'a Item,
    /// Several events have a `kind` and a `detail` of their own.
    #[serde(rename = "row_kind")]
    pub kind: Kind,
    /// It is left out unless it is asked for.
    #[serde(rename = "row_detail")]
    pub detail: bool,
    /// The index of the HTTP request that this row stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<usize>,
    /// The call of a decoy tool that this command answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Changed<'a> {
    #[serde(flatten)]
    pub change: &'a Change,
    /// The mode; or, if it or the owner has changed, both as they were and are.
    pub access: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Commands and tool calls
    Command,
    /// What was written, changed or taken
    File,
    /// What the visitor tried to reach
    Network,
    /// Bait, privileges, refusals and gaps in the record
    Alert,
    /// Executed programs
    Process,
    /// Connections, logins and requests
    Session,
}

impl Kind {
    fn of(body: &Body) -> Self {
        match (body, body.event_type().split('.').next().unwrap_or_default()) {
            (Body::BaitPlaced { .. }, _) | (_, "file") => Self::File,
            (Body::SandboxRefused { .. }, _) | (_, "bait" | "privilege" | "evidence") => Self::Alert,
            (_, "command" | "tool") => Self::Command,
            (_, "network" | "http" | "fetch" | "mail" | "forward") => Self::Network,
            (_, "process") => Self::Process,
            _ => Self::Session,
        }
    }
}

impl<'a> Outline<'a> {
    pub fn of(Timeline { metadata, sealed, timeline: items, changes }: &'a Timeline) -> Self {
        let row = |item: &'a Item| {
            let body = &item.event.body;
            let detail =
                matches!(body, Body::ProcessStarted(_) | Body::FileOriginal { .. } | Body::FilePrevious { .. });
            Row { item, kind: Kind::of(body), detail, request: None, call: None }
        };
        let mut rows: Vec<_> = items.iter().map(row).collect();
        if metadata.origin.protocol == Protocol::Mcp {
            let mut calls = Calls::default();
            items.iter().enumerate().for_each(|(index, item)| calls.take(&mut rows, index, item));
        }
        let baseline = access::baseline(items);
        let changed = |change: &'a Change| {
            let now = Access { mode: &change.mode, owner: (change.uid, change.gid) };
            let access = baseline.get(&change.path).map(|before| now.since(*before));
            Changed { change, access: access.unwrap_or_else(|| for_terminal(change.mode.as_bytes())) }
        };
        Self {
            metadata,
            sealed: *sealed,
            agent: Agent::of(items),
            timeline: rows,
            changes: changes.iter().map(changed).collect(),
        }
    }
}

/// An MCP call is a request, a `tool.called` and perhaps a command. Each becomes a detail once the next has come, so
/// that a call which led to nothing is still seen.
#[derive(Default)]
struct Calls<'a> {
    /// The rows of requests, by connection.
    requests: HashMap<&'a str, VecDeque<usize>>,
    /// The rows of tool calls, by connection and by their command, if they name it.
    calls: HashMap<(&'a str, Option<String>), VecDeque<usize>>,
    queued: HashMap<u64, usize>,
    client: Option<&'a Text>,
}

impl<'a> Calls<'a> {
    fn take(&mut self, rows: &mut [Row<'a>], index: usize, item: &'a Item) {
        let connection = item.event.origin.connection.as_str();
        let mut is_detail = false;
        match &item.event.body {
            Body::ConnectionOpened { .. }
            | Body::ConnectionClosed { .. }
            | Body::SessionJoined {}
            | Body::TerminalOpened { .. } => is_detail = true,
            Body::ClientIdentified(client) => is_detail = self.client.replace(&client.version) == Some(&client.version),
            Body::McpRequest(request) if request.method == "tools/call" => {
                self.requests.entry(connection).or_default().push_back(index);
            }
            Body::McpRequest(request) => is_detail = is_upkeep(request),
            Body::ToolCalled(call) => {
                supersede(rows, self.request_on(connection), index);
                if matches!(call.outcome.as_str(), "terminal" | "run") {
                    self.calls.entry((connection, command_of(call))).or_default().push_back(index);
                }
            }
            Body::CommandQueued { command_id, .. } => drop(self.queued.insert(*command_id, index)),
            Body::CommandStarted { command, command_id, .. } => {
                supersede(rows, self.queued.remove(command_id), index);
                let mut call = |command| self.calls.get_mut(&(connection, command))?.pop_front();
                let call = call(Some(command.lossy().trim().into())).or_else(|| call(None));
                // The first release has no `tool.called`.
                supersede(rows, call.or_else(|| self.request_on(connection)), index);
            }
            _ => {}
        }
        rows.get_mut(index).into_iter().for_each(|row| row.detail |= is_detail);
    }

    fn request_on(&mut self, connection: &str) -> Option<usize> {
        self.requests.get_mut(connection)?.pop_back()
    }
}

/// Lets the row at `later` stand for the one at `earlier`.
fn supersede(rows: &mut [Row], earlier: Option<usize>, later: usize) {
    let Some(Ok([old, new])) = earlier.map(|earlier| rows.get_disjoint_mut([earlier, later])) else { return };
    old.detail = true;
    match &old.item.event.body {
        Body::McpRequest(_) => new.request = earlier,
        Body::ToolCalled(call) => {
            (new.request, new.call) =
                (old.request, (call.outcome == "run").then_some(old.item.description.text.as_str()));
        }
        _ => {}
    }
}

fn command_of(call: &ToolCall) -> Option<String> {
    let arguments: Value = serde_json::from_str(&call.arguments).ok().filter(|_| call.outcome == "terminal")?;
    Some(arguments.get("command")?.as_str()?.trim().into())
}

/// What every client sends to start, keep or end its session, and which says nothing about it.
fn is_upkeep(request: &McpRequest) -> bool {
    let is_bare = request.params.bytes().is_empty() || request.params.bytes() == b"{}";
    is_bare
        && matches!(request.method.as_str(), "" | "ping" | "notifications/initialized")
        && matches!(request.http_status, 200..300 | 405)
}
