//! A web server for every name and port. Each request is recorded, with its body, before it is answered.

mod body;
mod fallback;
mod sites;
mod url;

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures::{FutureExt, TryStreamExt};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HOST, SERVER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use tokio_util::io::ReaderStream;
use tracing::Instrument;

pub(super) use self::sites::Sites;
use super::call::{Call, Io};
use super::fetch::{Fetched, Fetching};
use super::raw::Overheard;
use super::sniff::{Spoken, sniff};
use crate::event::{Body, HttpRequest};
use crate::recorder::content::Arrival;

/// Of a request's line and headers together.
const HEAD_LIMIT: usize = 64 * 1024;
/// Each read of a fetched file goes to another thread and back.
const FILE_PIECE: usize = 128 * 1024;

type Payload = BoxBody<Bytes, io::Error>;

pub(super) struct Web {
    pub sites: ArcSwap<Sites>,
    pub fetching: Option<Fetching>,
}

impl Web {
    /// Returns what was read and is no request.
    pub async fn serve(self: &Arc<Self>, client: impl Io, call: &Call) -> Vec<u8> {
        // Since the last request was whole. hyper takes a head out of its buffer before it finds fault with the URL or
        // the framing.
        let recent = Overheard::default();
        let client = recent.tap(client);
        // In a task of its own, a request is recorded even if its connection breaks.
        let service = service_fn(|request| {
            let answering = self.clone().answer(request, call.clone(), recent.clone()).in_current_span();
            call.allowance.tasks.spawn(answering).map(|answered| answered?)
        });
        let mut builder = http1::Builder::new();
        builder.half_close(true).title_case_headers(true).max_buf_size(HEAD_LIMIT).header_read_timeout(None);
        let mut connection = builder.serve_connection(TokioIo::new(client), service);
        let outcome = std::future::poll_fn(|context| connection.poll_without_shutdown(context)).await;
        let (unread, recent) = (connection.into_parts().read_buf, recent.take());
        let Some(error) = outcome.err().filter(hyper::Error::is_parse) else { return unread.into() };
        if error.is_parse_too_large() {
            call.allowance.refuse("a request had more than 64 KiB or 100 headers, and was refused; its start is kept");
        } else if sniff(&recent) != Some(Spoken::Http) {
            call.allowance.refuse("what was sent behind a request was no valid one, and its start may be left out");
        }
        match () {
            () if unread.starts_with(&recent) => unread.into(),
            () if recent.ends_with(&unread) => recent,
            () => [&recent, &*unread].concat(),
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        call: Call,
        recent: Overheard,
    ) -> io::Result<Response<Payload>> {
        let (mut head, body) = request.into_parts();
        let host = call.server_name.as_ref().unwrap_or(&call.host);
        let dialled = url::Dialled { host, port: call.port, is_tls: call.is_tls };
        let url = url::meant(&head.uri, head.headers.get(HOST).map(|host| host.as_bytes()), dialled);
        let (content, arrival) = body::receive(body, &mut head.headers, &call).await;
        recent.take();
        let is_plain_get = head.method == Method::GET && content.length() == 0 && arrival == Arrival::Whole;
        let mut capture = content.finish(url.as_str().into(), arrival);

        let lines = head.headers.iter().flat_map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\n"]);
        let mut event = HttpRequest {
            method: head.method.to_string(),
            headers: lines.collect::<Vec<_>>().concat().into(),
            status: 200,
            sha256: capture.as_ref().map(|capture| capture.sha256.clone()),
            target: call.target(),
            process: call.process.clone(),
            url,
            ..HttpRequest::default()
        };
        let sites = self.sites.load_full();
        let (page, mut real) = (sites.find(&event.url), None);
        if let Some(fetching) = self.fetching.as_ref().filter(|_| is_plain_get && page.is_none()) {
            match fetching.fetch(&event.url, &call).await {
                Ok(fetched) => real = Some(fetched),
                Err(error) => event.fetch_error = Some(error.to_string()),
            }
        }
        let (content_type, length, payload) = match real {
            Some(Fetched { capture: file_capture, file, content_type }) => {
                event.answered_by = "fetch".into();
                (event.sha256, event.response_size) = (Some(file_capture.sha256.clone()), file_capture.size);
                (event.response_sha256, capture) = (event.sha256.clone(), Some(file_capture));
                let frames = ReaderStream::with_capacity(file, FILE_PIECE).map_ok(Frame::data);
                (content_type, event.response_size, BodyExt::boxed(StreamBody::new(frames)))
            }
            None => {
                let (fitting, harmless) = fallback::for_url(&event.url);
                let content_type = page.and_then(|page| page.content_type.as_deref()).unwrap_or(fitting);
                let body = page.map_or(harmless, |page| page.body.clone());
                event.status = page.map_or(event.status, |page| page.status);
                event.answered_by = if page.is_some() { "site" } else { "default" }.into();
                let kept = call.recorder().keep_answer(&body).unzip();
                (event.response_sha256, event.response_size) = (kept.0, kept.1.unwrap_or(0));
                (content_type.into(), body.len() as u64, Full::new(body).map_err(|never| match never {}).boxed())
            }
        };

        let response = Response::builder().status(event.status).header(SERVER, "nginx");
        let recorded = call.record(Body::HttpRequested(event.into()));
        call.captured(capture);
        if recorded.is_err() || !call.allowance.take_exchange() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        response
            .header(CONTENT_TYPE, content_type)
            .header(CONTENT_LENGTH, length)
            .body(payload)
            .map_err(io::Error::other)
    }
}
