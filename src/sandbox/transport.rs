//! Carries frames to and from a witness, and resumes a broken exec stream where it broke.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::{Instant, interval_at, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::Locked;
use crate::wire::outbox::{CONFIRM_EVERY, Outbox};
use crate::wire::{self, Decoder, HOLD_LIMIT, Order, Report};

const PING_EVERY: Duration = Duration::from_secs(5);
/// A stream that can be resumed gets half of it.
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
const REDIAL_DELAY: Duration = Duration::from_millis(500);
/// More than the way to a witness can hold.
const UNCONFIRMED_LIMIT: usize = 32 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the stream to the witness ended")]
    Ended,
    #[error("the witness fell silent")]
    Silent,
    #[error("the stream to the witness broke: {0}")]
    Io(#[from] std::io::Error),
    #[error("the witness sent garbage: {0}")]
    Frame(#[from] wire::FrameError),
    #[error("the witness broke the protocol: {0}")]
    Protocol(&'static str),
    #[error("the witness failed: {0}")]
    Failed(String),
}

impl LinkError {
    pub(super) fn failed(message: &str) -> Self {
        Self::Failed(crate::event::for_terminal(message.as_bytes()))
    }

    /// Whether the fault lies on the way, and not with the witness.
    fn is_break(&self) -> bool {
        matches!(self, Self::Ended | Self::Silent | Self::Io(_))
    }
}

type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// One exec stream.
pub(crate) struct Streams {
    input: Input,
    output: Output,
}

impl Streams {
    pub fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let input = Input { bytes: Box::new(input), decoder: Decoder::for_reports(), buffer: vec![0; 32 * 1024] };
        Self { input, output: Box::new(output) }
    }
}

/// Tries once to open a further stream to the same witness.
pub(crate) type Redial = Box<dyn Fn() -> BoxFuture<'static, Redialled> + Send + Sync>;

pub(crate) enum Redialled {
    Open(Streams),
    NotYet,
    Gone,
}

/// The sending side.
pub(super) struct Orders {
    is_resumable: bool,
    state: Mutex<State>,
    queued: Notify,
}

#[derive(Default)]
struct State {
    /// `None` once the transport is gone.
    outbox: Option<Outbox>,
    /// Bytes of reports.
    received: u64,
    interrupted_at: Option<Instant>,
    /// Of the interruptions that are over.
    downtime: Duration,
}

impl Orders {
    pub fn send(&self, order: &Order) {
        // Writing to memory cannot fail.
        let _ = self.with_outbox(|outbox| outbox.push(order));
        self.queued.notify_one();
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.locked().interrupted_at.is_some()
    }

    pub fn downtime(&self) -> Duration {
        let state = self.state.locked();
        state.downtime + state.interrupted_at.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn with_outbox<T>(&self, work: impl FnOnce(&mut Outbox) -> T) -> Option<T> {
        self.state.locked().outbox.as_mut().map(work)
    }

    fn ping(&self) {
        let bytes = self.state.locked().received;
        self.send(&if self.is_resumable { Order::Received { bytes } } else { Order::Ping });
    }

    fn next_piece(&self) -> Vec<u8> {
        let take = |outbox: &mut Outbox| {
            let piece = outbox.unwritten().chunks(2 * wire::CHUNK).next().unwrap_or_default().to_vec();
            outbox.wrote(piece.len());
            if !self.is_resumable {
                outbox.forget_written();
            }
            piece
        };
        self.with_outbox(take).unwrap_or_default()
    }

    /// A failure is left for the reading side to find, which first takes all that has come.
    fn write_to(self: &Arc<Self>, mut output: Output) -> AbortOnDropHandle<std::io::Result<()>> {
        let (orders, mut pings) = (self.clone(), interval_at(Instant::now() + PING_EVERY, PING_EVERY));
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                let piece = orders.next_piece();
                if !piece.is_empty() {
                    output.write_all(&piece).await?;
                    output.flush().await?;
                    continue;
                }
                tokio::select! {
                    () = orders.queued.notified() => {}
                    _ = pings.tick() => orders.ping(),
                }
            }
        }))
    }
}

struct Input {
    bytes: Box<dyn AsyncRead + Send + Unpin>,
    decoder: Decoder,
    buffer: Vec<u8>,
}

impl Input {
    async fn next(&mut self, count: &mut u64, patience: Duration) -> Result<Report, LinkError> {
        loop {
            if let Some(report) = self.decoder.take_counted(count)? {
                return Ok(report);
            }
            match timeout(patience, self.bytes.read(&mut self.buffer)).await.map_err(|_| LinkError::Silent)?? {
                0 => return Err(LinkError::Ended),
                length => self.decoder.feed(self.buffer.get(..length).unwrap_or_default()),
            }
        }
    }
}

/// The receiving side. Dropping it closes the stream.
pub(super) struct Transport {
    input: Input,
    writer: AbortOnDropHandle<std::io::Result<()>>,
    orders: Arc<Orders>,
    redial: Option<Redial>,
    /// Bytes of reports, and how many of them the witness has been told of.
    received: u64,
    confirmed: u64,
}

impl Transport {
    pub fn start(Streams { input, output }: Streams, greeting: Order, redial: Option<Redial>) -> Self {
        let state = Mutex::new(State { outbox: Some(Outbox::default()), ..State::default() });
        let orders = Arc::new(Orders { is_resumable: redial.is_some(), state, queued: Notify::new() });
        orders.send(&greeting);
        if orders.is_resumable {
            orders.ping();
        }
        Self { input, writer: orders.write_to(output), orders, redial, received: 0, confirmed: 0 }
    }

    pub fn orders(&self) -> Arc<Orders> {
        self.orders.clone()
    }

    pub async fn next(&mut self) -> Result<Report, LinkError> {
        let patience = if self.orders.is_resumable { SILENCE_LIMIT / 2 } else { SILENCE_LIMIT };
        let report = loop {
            match self.input.next(&mut self.received, patience).await {
                // Before its greeting, a witness may know of no stream.
                Err(error) if error.is_break() && self.orders.is_resumable && self.received > 0 => {
                    tracing::debug!(%error, "resuming the stream to a witness");
                    timeout(HOLD_LIMIT, Box::pin(self.resume(patience))).await.ok().flatten().unwrap_or(Err(error))?;
                }
                report => break report?,
            }
        };
        self.orders.state.locked().received = self.received;
        if self.orders.is_resumable && self.received - self.confirmed >= CONFIRM_EVERY {
            self.confirmed = self.received;
            self.orders.ping();
        }
        let keeps_up = self.orders.with_outbox(|outbox| {
            // One that was sent before a break may be behind what the resumption has confirmed.
            if let Report::Received { bytes } = report {
                outbox.confirm(bytes);
            }
            outbox.unconfirmed() <= UNCONFIRMED_LIMIT
        });
        if keeps_up == Some(true) { Ok(report) } else { Err(LinkError::Protocol("it does not confirm its orders")) }
    }

    /// `None` if the witness is gone.
    async fn resume(&mut self, patience: Duration) -> Option<Result<(), LinkError>> {
        self.orders.state.locked().interrupted_at = Some(Instant::now());
        // The old writer must take nothing more once the outbox is rewound.
        self.writer.abort();
        let _ = (&mut self.writer).await;
        self.input.bytes = Box::new(tokio::io::empty());
        loop {
            match self.redial.as_ref()?().await {
                Redialled::Gone => return None,
                Redialled::NotYet => {}
                Redialled::Open(streams) => match self.resume_over(streams, patience).await {
                    Err(error) if error.is_break() => {}
                    outcome => return Some(outcome),
                },
            }
            sleep(REDIAL_DELAY).await;
        }
    }

    async fn resume_over(&mut self, mut streams: Streams, patience: Duration) -> Result<(), LinkError> {
        let mut frame = Vec::new();
        wire::encode(&Order::Resume { received: self.received }, &mut frame)?;
        streams.output.write_all(&frame).await?;
        streams.output.flush().await?;
        match streams.input.next(&mut 0, patience).await? {
            Report::Resumed { received } if self.orders.with_outbox(|it| it.rewind(received)) == Some(true) => {}
            Report::Failed { message } => return Err(LinkError::failed(&message)),
            _ => return Err(LinkError::Protocol("it does not resume where the stream broke")),
        }
        (self.input, self.writer) = (streams.input, self.orders.write_to(streams.output));
        let state = &mut *self.orders.state.locked();
        state.downtime += state.interrupted_at.take().map_or(Duration::ZERO, |since| since.elapsed());
        Ok(())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.orders.state.locked().outbox = None;
    }
}
