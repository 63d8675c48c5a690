//! Serves the page, and the answers that it asks for, to a browser on this machine.

mod asked;
mod reply;
mod triage;

use std::io::{self, Write};

use axum::extract::{Path, Request as HttpRequest, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Map, Value, json};
use tokio::net::TcpListener;

use self::asked::Asked;
use self::reply::answer;
use super::client::Client;
use super::export::{self, Format};
use super::request::Request;
use super::terminal::play::play;
use super::{Error, capture, timeline, write_line};

/// Nothing but the page's own files, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Of each command's input, and of its output.
const EXCERPT_BYTES: usize = 16 * 1024;
/// A browser holds a whole replay in memory.
const REPLAY_BYTES: usize = 24 << 20;

macro_rules! page {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &[(&str, &str)] = page! {
    "index.html" "icon.svg" "base.css" "views.css" "session.css" "triage.css"
    "app.js" "dom.js" "redraw.js" "live.js" "exact.js" "filters.js" "cells.js"
    "overview.js" "news.js" "list.js" "tables.js" "file.js"
    "session.js" "player.js" "timeline.js" "entry.js" "findings.js" "assessment.js"
};

/// `title` names the evidence on the page.
pub async fn serve(client: Client, title: String, listener: TcpListener) -> io::Result<()> {
    let about = json!({"title": title, "tags": client.view().map(|view| view.rules.tags()).unwrap_or_default()});
    let api = triage::routes()
        .route("/about", get(move || std::future::ready(Json(about.clone()))))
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
    // Another port of this machine is another site too, and an older browser names only the origin.
    let foreign = text("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"))
        || headers.contains_key("origin")
            && text("origin").and_then(|it| Some(it.split_once("://")?.1)) != text("host");
    (foreign && uri.path().starts_with("/api/")).then_some("Other sites may neither ask for evidence nor mark it.")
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

async fn overview(State(client): State<Client>, Asked { narrowing, filter, .. }: Asked) -> Response {
    answer(None, move |out| match client.indexed().and_then(|(view, _)| view.board(&narrowing, &filter)) {
        // A store can count for itself, but not say what its numbers open.
        Err(Error::NotFound(_)) if filter.until.is_none() => {
            Ok(io::copy(&mut client.narrowed(narrowing)?.bytes(Request::Overview { since: filter.since })?, out)
                .map(drop)?)
        }
        board => write_line(out, &board?),
    })
    .await
}

async fn sessions(State(client): State<Client>, Asked { narrowing, filter, page }: Asked) -> Response {
    answer(None, move |out| {
        let request = Request::Sessions { filter, page };
        let (mut list, sessions) = client.narrowed(narrowing)?.headed::<Map<_, _>, Value>(request)?;
        list.insert("sessions".into(), sessions.collect::<Result<_, _>>()?);
        write_line(out, &list)
    })
    .await
}

async fn session(State(client): State<Client>, Path(id): Path<String>) -> Response {
    let session = move |out: &mut dyn Write| {
        let visit = timeline::load(&client, &client.locate(&id)?, EXCERPT_BYTES)?;
        write_line(out, &timeline::outline::Outline::of(&visit))
    };
    answer(None, session).await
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
    answer(Some(sha256.clone()), move |out| Ok(io::copy(&mut capture::checked(&client, &sha256)?, out).map(drop)?))
        .await
}

async fn export(State(client): State<Client>, Path(format): Path<Format>, asked: Asked) -> Response {
    let Asked { narrowing, filter, .. } = asked;
    let id = filter.id.as_deref().filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let name = format!("skep-{}.{}", id.unwrap_or("sessions"), format.extension());
    answer(Some(name), move |out| export::write(&client.narrowed(narrowing)?, filter, format, out)).await
}
