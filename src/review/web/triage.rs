//! The page's questions about who came, what is new and what was dropped, and its one way to change anything.

use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Map, json};

use super::asked::Asked;
use super::reply::answer;
use crate::evidence::marks::Change;
use crate::review::capture::Capture;
use crate::review::client::Client;
use crate::review::term::Kind;
use crate::review::{Error, Result, write_line};

/// Of a capture, for each request.
const TEXT_BYTES: usize = 64 * 1024;
const HEX_BYTES: usize = 4096;

pub(super) fn routes() -> Router<Client> {
    Router::new()
        .route("/new", get(new))
        .route("/groups/{kind}", get(groups))
        .route("/sightings/{kind}", get(sightings))
        .route("/files/{sha256}/content", get(content))
        .route("/sessions/{id}/mark", get(writable).post(mark))
}

fn kind(name: &str) -> Result<Kind> {
    let found = Kind::LISTED.into_iter().find(|(_, plural)| *plural == name);
    found.map(|(kind, _)| kind).ok_or_else(|| Error::NotFound(format!("there is no list of {name}")))
}

async fn new(State(client): State<Client>, Asked { mut narrowing, mut filter, page }: Asked) -> Response {
    answer(None, move |out| {
        narrowing.new = true;
        narrowing.settle(&mut filter)?;
        let lists = client.indexed()?.0.groups(&Kind::LISTED.map(|(kind, _)| kind), &narrowing, &filter, page)?;
        let named = Kind::LISTED.into_iter().zip(lists).map(|((_, name), list)| (name.to_owned(), json!(list)));
        write_line(out, &Map::from_iter(named))
    })
    .await
}

async fn groups(State(client): State<Client>, Path(name): Path<String>, asked: Asked) -> Response {
    answer(None, move |out| {
        let Asked { narrowing, filter, page } = asked;
        write_line(out, &client.indexed()?.0.groups(&[kind(&name)?], &narrowing, &filter, page)?.pop())
    })
    .await
}

async fn sightings(State(client): State<Client>, Path(name): Path<String>, asked: Asked) -> Response {
    answer(None, move |out| {
        let Asked { narrowing, filter, page } = asked;
        write_line(out, &client.indexed()?.0.sightings(kind(&name)?, &narrowing, &filter, page)?)
    })
    .await
}

#[derive(Deserialize)]
struct Part {
    /// `text`, `hex` or `strings`; by default, what suits the file.
    view: Option<String>,
    #[serde(default)]
    offset: usize,
}

async fn content(State(client): State<Client>, Path(hash): Path<String>, Query(part): Query<Part>) -> Response {
    answer(None, move |out| {
        let file = Capture::open(&client, &hash)?;
        let view = part.view.as_deref().unwrap_or(if file.is_text() { "text" } else { "hex" });
        let offset = part.offset.min(file.bytes.len());
        let (lines, next) = match view {
            "text" => file.text(offset, TEXT_BYTES),
            "hex" => file.hex(offset, HEX_BYTES),
            "strings" => file.strings(offset, TEXT_BYTES),
            other => return Err(Error::Invalid(format!("a file is read as text, hex or strings, and not as {other}"))),
        };
        let content = json!({
            "sha256": file.sha256, "size": file.size, "file_type": file.file_type(), "program": file.program(),
            "view": view, "lines": lines, "next": (next < file.bytes.len()).then_some(next), "readable": file.bytes.len(),
        });
        write_line(out, &content)
    })
    .await
}

/// `read_only` says why the session cannot be marked, if it cannot.
async fn writable(State(client): State<Client>, Path(id): Path<String>) -> Response {
    answer(None, move |out| {
        let refusal = client.indexed().and_then(|(view, _)| view.mark(&id, None)).err();
        write_line(out, &json!({"read_only": refusal.map(|refusal| refusal.to_string())}))
    })
    .await
}

/// Only JSON is taken. Another site cannot send that without asking the browser's leave, which nothing here gives.
async fn mark(State(client): State<Client>, Path(id): Path<String>, Json(change): Json<Change>) -> Response {
    answer(None, move |out| write_line(out, &client.indexed()?.0.mark(&id, Some(change))?)).await
}
