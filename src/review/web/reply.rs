//! Turns work that blocks into the answer to a browser's request.

use std::io::Write;

use axum::http::{HeaderValue, header};
use axum::response::Response;
use tokio::runtime::Handle;

use crate::review::Result;
use crate::review::pipe::Pipe;

/// JSON, or a file to save under the name `download`.
pub(super) async fn answer(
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
