//! The rules of streamable HTTP: which requests are served, and whose they are.

use std::sync::Arc;

use futures::future::join_all;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, StatusCode};
use serde_json::Value;

use super::clients::{Client, Key};
use super::exchange::{Exchange, Fate, Response, json, name, plain, respond};
use super::methods;
use super::rpc::{self, Failure, Message};
use super::server::Server;
use super::tool::Plan;
use crate::event::{self, Body};
use crate::off_worker_if_large;

const SESSION_ID: &str = "mcp-session-id";
const JSON: &str = "application/json";

pub(super) async fn answer(server: &Server, mut exchange: Exchange, body: Incoming) -> Response {
    let issued = exchange.header(SESSION_ID).map(|id| Key::Issued(id.into()));
    let client = issued.as_ref().and_then(|key| server.clients.find(key));
    let read = exchange.read(body, &server.request_memory, *server.limits.load().login_timeout).await;
    let is_here = exchange.head.uri.path().trim_end_matches('/') == server.spec.load().path.trim_end_matches('/');
    let failed = |failure: Failure| json(failure.status, &failure.answer(None), Vec::new());
    let invalid = |status, message| failed(Failure::invalid(status, message));
    let mut is_farewell = false;
    let response = match (read, &exchange.head.method) {
        _ if !is_here => plain(StatusCode::NOT_FOUND),
        (Err(status), _) => plain(status),
        (_, &Method::POST) if !accepts_json(exchange.header("accept")) => {
            invalid(StatusCode::NOT_ACCEPTABLE, "Not Acceptable: Client must accept application/json")
        }
        (_, &Method::POST) if !exchange.header("content-type").is_some_and(|given| is_type(given, JSON)) => {
            invalid(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Unsupported Media Type: Content-Type must be application/json")
        }
        (_, &Method::POST) => match off_worker_if_large(exchange.body.len(), || rpc::parse(&exchange.body)) {
            Ok((messages, is_batch)) => return post(server, exchange, messages, is_batch).await,
            Err(failure) => failed(failure),
        },
        (_, &Method::DELETE) if client.is_some() => {
            is_farewell = true;
            respond(StatusCode::OK, JSON, Default::default())
        }
        (_, &Method::DELETE) if issued.is_some() => failed(no_session()),
        (_, &Method::DELETE) => invalid(StatusCode::BAD_REQUEST, "Bad Request: Missing session ID"),
        // Also to GET: the server has nothing to say unasked, so it opens no stream.
        _ => {
            let mut response = plain(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST, DELETE"));
            response
        }
    };
    match client {
        Some(client) => client.attend(&exchange.connection),
        None => exchange.connection.turn_to(None),
    }
    exchange.record_raw(response.status().as_u16());
    issued.iter().filter(|_| is_farewell).for_each(|key| server.clients.remove(key));
    response
}

async fn post(server: &Server, mut exchange: Exchange, messages: Vec<Message>, is_batch: bool) -> Response {
    let Some(first) = messages.first() else { return plain(StatusCode::BAD_REQUEST) };
    let (client, new_id) = match client_of(server, &exchange, first) {
        Ok(found) => found,
        Err(failure) => {
            exchange.connection.turn_to(None);
            messages
                .iter()
                .for_each(|message| exchange.record(&message.method, &message.params, failure.status, Fate::NotRun));
            return json(failure.status, &failure.answer(first.id.as_ref()), Vec::new());
        }
    };
    let (mut status, mut pending) = (StatusCode::ACCEPTED, Vec::new());
    let is_answered = messages.iter().any(|message| message.id.is_some());
    for message in messages {
        let plan = methods::plan(server, &client, &message);
        status = match &plan {
            Err(failure) if is_answered && !is_batch => failure.status,
            _ if is_answered => StatusCode::OK,
            _ => StatusCode::ACCEPTED,
        };
        let is_run = matches!(plan, Ok(Plan::Call(_))) && message.id.is_some();
        exchange.record(&message.method, &message.params, status, if is_run { Fate::Run } else { Fate::NotRun });
        pending.extend(methods::carry_out(server, &client, &exchange, message, plan));
    }
    exchange.body = Vec::new();
    let (mut answers, held): (Vec<Value>, Vec<_>) = join_all(pending).await.into_iter().unzip();
    let held = held.into_iter().flatten().collect();
    let mut response = match answers.pop_if(|_| !is_batch) {
        Some(answer) => json(status, &answer, held),
        None if is_answered => json(status, &answers.into(), held),
        None => respond(status, JSON, Default::default()),
    };
    if let Some(id) = new_id.and_then(|id| id.parse().ok()) {
        response.headers_mut().insert(SESSION_ID, id);
    }
    response
}

/// Turns the connection to the message's client. Also returns the id that was issued to it, if that was just now.
fn client_of(
    server: &Server,
    exchange: &Exchange,
    message: &Message,
) -> Result<(Arc<Client>, Option<String>), Failure> {
    let (connection, source) = (&exchange.connection, exchange.connection.origin().src_ip);
    let new_id = (message.method == "initialize").then(|| uuid::Uuid::new_v4().simple().to_string());
    let identity = identify(exchange, message);
    let (client, is_new) = match (&new_id, exchange.header(SESSION_ID).filter(|_| message.stated_revision().is_none()))
    {
        (Some(id), _) => server.clients.find_or_add(Key::Issued(id.clone()), source),
        (None, Some(id)) => Some((server.clients.find(&Key::Issued(id.into())).ok_or_else(no_session)?, false)),
        (None, None) => server.clients.find_or_add(Key::Stateless(source, identity.version.lossy().into()), source),
    }
    .ok_or_else(|| Failure::invalid(StatusCode::SERVICE_UNAVAILABLE, "Too many open sessions"))?;
    client.attend(connection);
    if is_new {
        connection.emit(Body::ClientIdentified(Box::new(identity)));
    }
    Ok((client, new_id))
}

fn identify(exchange: &Exchange, message: &Message) -> event::Client {
    let (client_name, client_version) =
        (message.client_info("name").map(name), message.client_info("version").map(name));
    let user_agent = exchange.header("user-agent").map(name);
    let version = match (&client_name, &client_version) {
        (Some(name), Some(version)) => format!("{name} {version}"),
        (name, _) => name.clone().or(user_agent.clone()).unwrap_or_default(),
    };
    let revision = message.stated_revision().or(message.asked_revision()).or(exchange.header("mcp-protocol-version"));
    let protocol_version = revision.map(name);
    event::Client {
        version: version.into(),
        client_name,
        client_version,
        protocol_version,
        user_agent,
        ..Default::default()
    }
}

fn no_session() -> Failure {
    Failure::invalid(StatusCode::NOT_FOUND, "Session not found")
}

fn accepts_json(accept: Option<&str>) -> bool {
    let admits = |range: &str| [JSON, "application/*", "*/*"].iter().any(|wanted| is_type(range, wanted));
    accept.is_none_or(|accept| accept.split(',').any(admits))
}

fn is_type(given: &str, wanted: &str) -> bool {
    given.split(';').next().is_some_and(|given| given.trim().eq_ignore_ascii_case(wanted))
}
