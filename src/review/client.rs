//! Asks a store, here or behind a port-forward, or a view of several. Its calls block.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{self, StatusCode, header};
use bytes::Bytes;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::io::DuplexStream;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::feed::Feed;
use super::filter::Filter;
use super::pipe::{Pipe, Sender};
use super::question::Narrowing;
use super::request::{Listed, Page, Request, Total};
use super::server::{ASK, FEED, PING};
use super::store::Store;
use super::view::View;
use super::{Error, Result};
use crate::Locked;
use crate::api::names::MARK_PATH;
use crate::event::{Event, for_terminal};
use crate::evidence::format::FILES;
use crate::evidence::hash::sha256_of;
use crate::evidence::marks::{Change, Mark};
use crate::evidence::read::{Lines, Place};

/// A store that is silent for this long counts as out of reach, unless it is at work.
const PATIENCE: Duration = Duration::from_secs(35);
const PING_PATIENCE: Duration = Duration::from_secs(10);

/// How long an answer may fall silent.
#[derive(Clone, Copy, PartialEq)]
enum Silence {
    Short,
    /// As for a search through a large store: for as long as the pod answers pings.
    Long,
}

/// Opens a connection to a [`serve`](super::serve), or says why it cannot.
pub type Dial = Box<dyn Fn() -> BoxFuture<'static, Result<DuplexStream, String>> + Send + Sync>;

#[derive(Clone)]
pub struct Client {
    runtime: Handle,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Local(Arc<Store>),
    Remote(Arc<Remote>),
    View(Arc<View>, Narrowing),
}

impl Client {
    pub fn local(store: Store) -> Self {
        Self { runtime: Handle::current(), target: Target::Local(Arc::new(store)) }
    }

    pub fn remote(dial: Dial) -> Self {
        Self { runtime: Handle::current(), target: Target::Remote(Arc::new(Remote { dial, idle: Mutex::default() })) }
    }

    pub(crate) fn of_view(view: Arc<View>) -> Self {
        Self { runtime: Handle::current(), target: Target::View(view, Narrowing::default()) }
    }

    pub(crate) fn view(&self) -> Option<&View> {
        if let Target::View(view, _) = &self.target { Some(view) } else { None }
    }

    /// For what only an index can answer.
    pub(super) fn indexed(&self) -> Result<(&View, &Narrowing)> {
        if let Target::View(view, by) = &self.target { Ok((view, by)) } else { Err(no_index()) }
    }

    /// Only a view can be narrowed.
    pub(crate) fn narrowed(mut self, by: Narrowing) -> Result<Self> {
        match &mut self.target {
            Target::View(_, narrowing) => *narrowing = by,
            _ if by.needs_index() => return Err(no_index()),
            _ => {}
        }
        Ok(self)
    }

    /// Checks that the other end answers, and tells it that it is still needed.
    pub async fn ping(&self) -> Result<()> {
        let clients = match self.view() {
            Some(view) => view.members.all().iter().map(|member| &member.client).collect(),
            None => vec![self],
        };
        let ping = async |client: &Self| match &client.target {
            Target::Remote(remote) => remote.exchange(PING, Bytes::new(), &Pipe::new().0, Silence::Short).await,
            _ => Ok(()),
        };
        futures::future::join_all(clients.into_iter().map(ping).collect::<Vec<_>>()).await.into_iter().collect()
    }

    pub fn bytes(&self, request: Request) -> Result<Pipe> {
        match self.target.clone() {
            Target::Local(store) => Pipe::spawn(&self.runtime, move |out| store.answer(request, out)).begun(),
            Target::View(view, by) => Pipe::spawn(&self.runtime, move |out| view.answer(&by, request, out)).begun(),
            Target::Remote(remote) => self.post(remote, ASK, serde_json::to_vec(&request)?, Silence::Long),
        }
    }

    /// [`Error::NotFound`] from a listener that is too old to know of feeds.
    pub(super) fn feed(&self, feed: Feed) -> Result<Pipe> {
        match self.target.clone() {
            Target::Local(store) => Pipe::spawn(&self.runtime, move |out| store.feed(feed, out)).begun(),
            Target::View(..) => Err(Error::Invalid("a view feeds no other".into())),
            Target::Remote(remote) => {
                let silence = if matches!(feed, Feed::Picked { .. }) { Silence::Long } else { Silence::Short };
                self.post(remote, FEED, serde_json::to_vec(&feed)?, silence).map_err(|error| match error {
                    Error::NotFound(_) => Error::NotFound(
                        "its pod runs an earlier Skep, which can only be read alone, and without --password or triage"
                            .into(),
                    ),
                    other => other,
                })
            }
        }
    }

    pub(super) fn feed_lines(&self, feed: Feed) -> Result<Lines<Pipe>> {
        self.feed(feed).map(Lines::new)
    }

    pub(super) fn fed<T: DeserializeOwned>(&self, feed: Feed) -> Result<impl Iterator<Item = io::Result<T>> + use<T>> {
        self.feed_lines(feed).map(parsed)
    }

    fn post(&self, remote: Arc<Remote>, path: &'static str, body: Vec<u8>, silence: Silence) -> Result<Pipe> {
        let (sender, pipe) = Pipe::new();
        self.runtime.spawn(async move {
            if let Err(error) = remote.exchange(path, body.into(), &sender, silence).await {
                let _ = sender.send(Err(error)).await;
            }
        });
        pipe.begun()
    }

    pub fn value<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        let mut json = Vec::new();
        self.bytes(request)?.read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn each<T: DeserializeOwned>(&self, request: Request) -> Result<impl Iterator<Item = io::Result<T>> + use<T>> {
        Ok(parsed(Lines::new(self.bytes(request)?)))
    }

    /// For answers that start with a [`Total`].
    pub fn counted<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<(usize, impl Iterator<Item = io::Result<T>> + use<T>)> {
        self.headed(request).map(|(Total { total }, rows)| (total, rows))
    }

    /// The same, for a reader that wants all of the first line.
    pub(super) fn headed<H: DeserializeOwned, T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<(H, impl Iterator<Item = io::Result<T>> + use<H, T>)> {
        let mut lines = Lines::new(self.bytes(request)?);
        Ok((serde_json::from_slice(lines.line()?.unwrap_or_default())?, parsed(lines)))
    }

    pub fn locate(&self, prefix: &str) -> Result<Place> {
        self.value(Request::Locate { prefix: prefix.into() })
    }

    /// Writes a capture into an empty file, and returns whether it has the hash that names it.
    pub(crate) fn capture(&self, sha256: &str, mut into: &File) -> Result<bool> {
        io::copy(&mut self.bytes(Request::File { path: format!("{FILES}/{sha256}") })?, &mut into)?;
        into.rewind()?;
        Ok(sha256_of(into.try_clone()?)? == sha256)
    }

    /// A JSON file at one store's root, which says nothing while it is absent.
    pub(super) fn side_file<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        match self.value(Request::File { path: name.into() }) {
            Err(Error::NotFound(_)) => Ok(T::default()),
            value => value,
        }
    }

    /// [`Error::NotFound`] unless the other end is a listener that takes marks.
    pub(super) fn mark(&self, order: Option<(Place, Change)>) -> Result<Option<Mark>> {
        let Target::Remote(remote) = self.target.clone() else { return Err(Error::NotFound("no listener".into())) };
        Ok(serde_json::from_reader(self.post(remote, MARK_PATH, serde_json::to_vec(&order)?, Silence::Short)?)?)
    }

    pub fn sessions(&self, filter: Filter, page: Page) -> Result<(usize, impl Iterator<Item = io::Result<Listed>>)> {
        self.counted(Request::Sessions { filter, page })
    }

    pub fn events(&self, filter: Filter, types: &[&str]) -> Result<impl Iterator<Item = io::Result<Event>> + use<>> {
        self.each(Request::Events { filter, types: types.iter().map(|&name| name.into()).collect() })
    }
}

fn parsed<T: DeserializeOwned>(mut lines: Lines<Pipe>) -> impl Iterator<Item = io::Result<T>> {
    std::iter::from_fn(move || lines.parsed().transpose())
}

type Connection = SendRequest<Full<Bytes>>;

struct Remote {
    dial: Dial,
    /// A port-forward costs a TLS connection to the API server, so finished ones are used again.
    idle: Mutex<Vec<Connection>>,
}

impl Remote {
    async fn wait<T>(&self, silence: Silence, work: impl Future<Output = T>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(outcome) = timeout(PATIENCE, &mut work).await {
                return Ok(outcome);
            }
            let ping = timeout(PING_PATIENCE, self.send(PING, Bytes::new()));
            if silence == Silence::Short || !matches!(ping.await, Ok(Ok(_))) {
                return Err(Error::Remote(format!("its pod has not answered for {} s", PATIENCE.as_secs())));
            }
        }
    }

    async fn exchange(&self, path: &str, body: Bytes, sender: &Sender, silence: Silence) -> Result<()> {
        let (connection, response) = self.wait(silence, self.send(path, body)).await??;
        let (status, mut body) = (response.status(), response.into_body());
        if status != StatusCode::OK {
            let message = Limited::new(body, 4096).collect().await.map(|body| for_terminal(&body.to_bytes()));
            let message = message.unwrap_or_else(|_| status.to_string());
            return Err(match status {
                StatusCode::NOT_FOUND => Error::NotFound(message),
                StatusCode::BAD_REQUEST => Error::Invalid(message),
                _ => Error::Remote(message),
            });
        }
        while let Some(frame) = self.wait(silence, body.frame()).await? {
            if let Ok(chunk) = frame.map_err(broken)?.into_data()
                && sender.send(Ok(chunk)).await.is_err()
            {
                return Ok(());
            }
        }
        self.idle.locked().push(connection);
        Ok(())
    }

    async fn send(&self, path: &str, body: Bytes) -> Result<(Connection, http::Response<Incoming>)> {
        loop {
            let kept = self.idle.locked().pop();
            let fresh = kept.is_none();
            let mut connection = match kept {
                Some(connection) => connection,
                None => {
                    let stream = (self.dial)().await.map_err(Error::Remote)?;
                    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(broken)?;
                    tokio::spawn(driver);
                    connection
                }
            };
            let request = http::Request::post(path).header(header::HOST, "localhost");
            let request = request.header(header::CONTENT_TYPE, "application/json").body(Full::new(body.clone()));
            let request = request.map_err(io::Error::other)?;
            let response = async {
                connection.ready().await?;
                connection.send_request(request).await
            }
            .await;
            match response {
                Ok(response) => return Ok((connection, response)),
                Err(error) if fresh => return Err(broken(error)),
                Err(_) => {}
            }
        }
    }
}

fn no_index() -> Error {
    Error::NotFound("this reader has no index, which that question needs".into())
}

fn broken(error: hyper::Error) -> Error {
    Error::Remote(format!("the port-forward to the evidence broke: {error}"))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Its pod answers pings and nothing else, for so long. Then it is frozen.
    fn remote(alive: Duration) -> Remote {
        let began = Instant::now();
        let dial = move || {
            let (ours, mut theirs) = tokio::io::duplex(4096);
            tokio::spawn(async move {
                let mut request = [0; 13];
                theirs.read_exact(&mut request).await.unwrap();
                if request.ends_with(PING.as_bytes()) && began.elapsed() < alive {
                    theirs.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").await.unwrap();
                }
                sleep(Duration::from_secs(9999)).await;
            });
            async { Ok(ours) }.boxed()
        };
        Remote { dial: Box::new(dial), idle: Mutex::default() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_answer_is_waited_for_only_while_its_pod_lives() {
        for (silence, seconds) in [(Silence::Short, 35), (Silence::Long, 4 * 35 + 10)] {
            let (remote, began) = (remote(Duration::from_secs(120)), Instant::now());
            let error = remote.exchange(ASK, Bytes::new(), &Pipe::new().0, silence).await.unwrap_err();
            assert!(error.to_string().contains("has not answered"), "{error}");
            assert_eq!(began.elapsed().as_secs(), seconds);
        }
    }
}
