//! Carries an answer from a blocking thread to its reader, a few chunks at a time.

use std::io::{self, BufRead, BufWriter, Read, Write};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::{Buf, Bytes};
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Error, Result};

const CHUNK: usize = 32 * 1024;

pub(super) type Sender = mpsc::Sender<Result<Bytes>>;

/// The reading end. Dropping it stops the work at its next write.
pub struct Pipe {
    chunks: mpsc::Receiver<Result<Bytes>>,
    chunk: Bytes,
}

impl Pipe {
    pub(super) fn new() -> (Sender, Self) {
        let (sender, chunks) = mpsc::channel(2);
        (sender, Self { chunks, chunk: Bytes::new() })
    }

    pub(super) fn spawn(runtime: &Handle, work: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static) -> Self {
        let (sender, pipe) = Self::new();
        runtime.spawn_blocking(move || {
            let mut out = BufWriter::with_capacity(CHUNK, Writer(&sender));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&mut out)));
            // A panic must not pass for the end of the answer.
            let outcome = outcome.unwrap_or_else(|_| Err(io::Error::other("the reader failed: this is a bug").into()));
            if let Err(error) = outcome.and_then(|()| Ok(out.flush()?)) {
                drop(out.into_parts());
                let _ = sender.blocking_send(Err(error));
            }
        });
        pipe
    }

    /// Waits until the answer has begun, so that a refusal keeps its kind.
    pub(super) fn begun(mut self) -> Result<Self> {
        self.chunk = self.chunks.blocking_recv().transpose()?.unwrap_or_default();
        Ok(self)
    }

    /// A failure before the first chunk becomes a status with its message; a later one breaks the connection.
    pub(super) async fn into_response(mut self) -> Response {
        match self.chunks.recv().await {
            Some(Err(error)) => error.into_response(),
            first => {
                let rest = stream::poll_fn(move |context| self.chunks.poll_recv(context));
                Body::from_stream(stream::iter(first).chain(rest)).into_response()
            }
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Remote(_) => StatusCode::BAD_GATEWAY,
            Self::Read(_) | Self::Io(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, self.to_string()).into_response()
    }
}

impl BufRead for Pipe {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { break };
            self.chunk = chunk.map_err(|error| io::Error::other(error.to_string()))?;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.advance(amount);
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

struct Writer<'a>(&'a Sender);

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = bytes.get(..CHUNK).unwrap_or(bytes);
        self.0.blocking_send(Ok(Bytes::copy_from_slice(chunk))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
