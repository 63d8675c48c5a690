//! Serves the page, and the answers that it asks for, to a browser on this machine.

use std::io::{self, Seek, Write};

use axum::extract::{Path, Query, Request as HttpRequest, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use super::client::Client;
use super::export::{self, Format};
use super::filter::Filter;
use super::pipe::Pipe;
use super::request::{Page, Request, Row};
use super::terminal::play::play;
use super::view::Narrowing;
use super::{Error, Result, timeline, write_line};
use crate::evidence::hash::is_sha256;

/// Nothing but the page's own files, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Of each command's input, and of its output.
const EXCERPT_BYTES: usize = 16 * 1024;
/// A browser holds a whole replay in memory.
const REPLAY_BYTES: usize = 24 << 20;
const PAGE_ROWS: usize = 200;

macro_rules! page {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &[(&str, &str)] = page! {
    "session.css" "session.js" "player.js"

    "index.html" "icon.svg" "base.css" "views.css" "app.js" "dom.js" "overview.js" "list.js"
};

/// `title` names the evidence on the page.
pub async fn serve(client: Client, title: String, listener: TcpListener) -> io::Result<()> {
    let api = Router::new()
        .route("/about", get(move || std::future::ready(Json(json!({"title": title})))))
        .route("/honeypots", get(honeypots))
        .route("/overview", get(overview))
        .route("/sessions", get(sessions))
        .route("/sessions/{id}", get(session))
        .route("/sessions/{id}/replay", get(replay))
        .route("/files/{sha256}", get(file))
        .route("/export/{format}", get(export));
    let routes = Router::new().nest("/api", api).fallback(get(asset)).layer(middleware::from_fn(guard));
    axum::serve(listener, routes.with_state(client)).await
}

async fn guard(request: HttpRequest, next: Next) -> Response {
    let mut response = match refusal(request.headers(), request.uri()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "no-referrer"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A site whose name resolves to loopback would otherwise count as this page's own. Any port will do, for tunnels.
fn refusal(headers: &HeaderMap, uri: &Uri) -> Option<&'static str> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let host = text("host").and_then(|host| host.parse::<axum::http::uri::Authority>().ok());
    if !host.is_some_and(|host| matches!(host.host(), "localhost" | "127.0.0.1" | "[::1]")) {
        return Some("This page is served only to localhost and 127.0.0.1.");
    }
    let foreign = text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    (foreign && uri.path().starts_with("/api/")).then_some("Other sites may not ask for evidence.")
}

async fn asset(uri: Uri) -> Response {
    let name = Some(uri.path().trim_start_matches('/')).filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some((_, content)) = PAGE.iter().find(|(each, _)| *each == name) else {
        return (StatusCode::NOT_FOUND, "There is no such page.").into_response();
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, kind)], *content).into_response()
}

/// JSON, or a file to save under the name `download`.
async fn answer(
    download: Option<String>,
    work: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
) -> Response {
    let mut response = Pipe::spawn(&Handle::current(), work).into_response().await;
    if response.status().is_success() {
        let kind = if download.is_some() { "application/octet-stream" } else { "application/json" };
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
        let saved = download.and_then(|name| format!("attachment; filename=\"{name}\"").try_into().ok());
        response.headers_mut().extend(saved.map(|value: HeaderValue| (header::CONTENT_DISPOSITION, value)));
    }
    response
}

/// The Honeypots to filter by, and what is left out of the last answer.
async fn honeypots(State(client): State<Client>) -> Response {
    answer(None, move |out| {
        let (names, missing) = match client.view() {
            Some(view) => (view.honeypots()?, view.members.missing()),
            None => Default::default(),
        };
        write_line(out, &json!({"honeypots": names, "missing": missing}))
    })
    .await
}

async fn overview(State(client): State<Client>, Query(by): Query<Narrowing>, Query(filter): Query<Filter>) -> Response {
    let request = Request::Overview { since: filter.since };
    answer(None, move |out| Ok(io::copy(&mut client.narrowed(by)?.bytes(request)?, out).map(drop)?)).await
}

async fn sessions(
    State(client): State<Client>,
    Query(by): Query<Narrowing>,
    Query(filter): Query<Filter>,
    Query(page): Query<Page>,
) -> Response {
    let page = Page { limit: Some(page.limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS)), ..page };
    let list = move |out: &mut dyn Write| {
        let (total, sessions) = client.narrowed(by)?.counted::<Row>(Request::Sessions { filter, page })?;
        write_line(out, &json!({"total": total, "sessions": sessions.collect::<Result<Vec<_>, _>>()?}))
    };
    answer(None, list).await
}

async fn session(State(client): State<Client>, Path(id): Path<String>) -> Response {
    answer(None, move |out| write_line(out, &timeline::load(&client, &client.locate(&id)?, EXCERPT_BYTES)?)).await
}

async fn replay(State(client): State<Client>, Path(id): Path<String>) -> Response {
    let replay = move |out: &mut dyn Write| {
        let mut moments = Vec::new();
        let played = play(&client, &client.locate(&id)?, None, &mut |moment| {
            if moments.len() > REPLAY_BYTES {
                return Err(Error::Invalid("enough".into()));
            }
            moments.extend((!moments.is_empty()).then_some(b','));
            Ok(serde_json::to_writer(&mut moments, &moment)?)
        });
        let clipped = played.is_err() && moments.len() > REPLAY_BYTES;
        played.or_else(|error| if clipped { Ok(()) } else { Err(error) })?;
        write!(out, "{{\"clipped\":{clipped},\"moments\":[")?;
        out.write_all(&moments)?;
        Ok(writeln!(out, "]}}")?)
    };
    answer(None, replay).await
}

async fn file(State(client): State<Client>, Path(sha256): Path<String>) -> Response {
    if !is_sha256(&sha256) {
        return Error::Invalid("a captured file is named by its SHA-256".into()).into_response();
    }
    answer(Some(sha256.clone()), move |out| {
        let mut copy = tempfile::tempfile()?;
        if !client.capture(&sha256, &copy)? {
            return Err(Error::Remote("the stored file does not have that hash: run skep verify".into()));
        }
        copy.rewind()?;
        Ok(io::copy(&mut copy, out).map(drop)?)
    })
    .await
}

async fn export(
    State(client): State<Client>,
    Path(format): Path<Format>,
    Query(by): Query<Narrowing>,
    Query(filter): Query<Filter>,
) -> Response {
    let id = filter.id.as_deref().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let name = format!("skep-{}.{}", id.unwrap_or("sessions"), format.extension());
    answer(Some(name), move |out| export::write(&client.narrowed(by)?, filter, format, out)).await
}
