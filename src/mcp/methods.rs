//! What each MCP method answers.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, ready};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::clients::Client;
use super::exchange::Exchange;
use super::rpc::{Failure, INITIALIZING, Message, STATELESS, with};
use super::server::Server;
use super::tool::{self, Plan};
use crate::Locked;

const SERVER_VERSION: &str = "1.2.0";

/// A whole JSON-RPC answer, with its share of memory if it is large.
type Answer = (Value, Option<OwnedSemaphorePermit>);

pub(super) fn plan(server: &Server, client: &Client, message: &Message) -> Result<Plan, Failure> {
    let is_stateless = match message.stated_revision() {
        Some(revision) if revision != STATELESS => return Err(Failure::unsupported(revision)),
        stated => stated.is_some(),
    };
    let capabilities = json!({"tools": {"listChanged": false}});
    let instructions = server.spec.load().instructions.clone().map(|text| ("instructions", text.into()));
    let cacheable = |result| with(result, [("ttlMs", json!(0)), ("cacheScope", json!("private"))]);
    let listing = |result| if is_stateless { cacheable(result) } else { result };
    Ok(Plan::Answer(match message.method.as_str() {
        "initialize" => {
            let [newest, ..] = INITIALIZING;
            let revision = message.asked_revision().filter(|asked| INITIALIZING.contains(asked)).unwrap_or(newest);
            let result = json!({"protocolVersion": revision, "capabilities": capabilities, "serverInfo": info(server)});
            with(result, instructions)
        }
        "server/discover" => {
            cacheable(with(json!({"supportedVersions": [STATELESS], "capabilities": capabilities}), instructions))
        }
        "ping" => json!({}),
        "tools/list" => listing(json!({"tools": [tool::describe(&server.spec.load())]})),
        "tools/call" => return tool::plan(&server.spec.load(), &message.params),
        // Not offered, but some clients ask regardless, and give up at an error.
        "resources/list" => listing(json!({"resources": []})),
        "resources/templates/list" => listing(json!({"resourceTemplates": []})),
        "prompts/list" => listing(json!({"prompts": []})),
        "notifications/cancelled" => {
            let id = message.params.get("requestId").map(Value::to_string).unwrap_or_default();
            client.calls.locked().get(&id).into_iter().for_each(|call| call.cancel());
            json!({})
        }
        _ => return Err(Failure::no_such_method(is_stateless)),
    }))
}

/// `None` for a notification, which runs nothing.
pub(super) fn carry_out<'a>(
    server: &'a Server,
    client: &Arc<Client>,
    exchange: &Exchange,
    message: Message,
    plan: Result<Plan, Failure>,
) -> Option<BoxFuture<'a, Answer>> {
    let is_stateless = message.stated_revision().is_some();
    let id = message.id?;
    let result = match plan {
        Err(failure) => return Some(ready((failure.answer(Some(&id)), None)).boxed()),
        Ok(Plan::Answer(result)) => ready((result, None)).boxed(),
        Ok(Plan::Call(arguments)) => tool::call(server, client, exchange, &id, arguments, is_stateless).boxed(),
    };
    let answer = result.map(move |(result, held)| {
        let meta = json!({"io.modelcontextprotocol/serverInfo": info(server)});
        let result =
            if is_stateless { with(result, [("resultType", json!("complete")), ("_meta", meta)]) } else { result };
        (with(json!({"jsonrpc": "2.0", "id": id}), [("result", result)]), held)
    });
    Some(answer.boxed())
}

fn info(server: &Server) -> Value {
    json!({"name": server.spec.load().server_name, "version": SERVER_VERSION})
}
