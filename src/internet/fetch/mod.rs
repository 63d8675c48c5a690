//! The listener's side of `internet.fetch`: asks the fetcher, within the limits, and captures what comes.

pub(crate) mod addresses;
pub(crate) mod fetcher;
mod history;

use std::io::{self, Read};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use self::history::{History, Lookup, Outcome, Spent};
use super::call::Call;
use super::relay::BUFFER;
use crate::api::internet::FetchSpec;
use crate::api::{Warning, names};
use crate::event::{Body, Capture, Reason, Text, Time, Via};
use crate::evidence::private;
use crate::recorder::content::{Arrival, Content};
use crate::{Locked, off_worker};

const FILE: &str = "fetches.json";
const URL_LIMIT: usize = 2048;
/// Of a content type, and of the fetcher's words on a failure.
const TEXT_LIMIT: usize = 256;
/// A fetcher that is just starting is waited for.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const CONNECT_ATTEMPTS: usize = 5;
/// A fetch outlasts its visitor by this much at most, since the seal waits for it.
const CLOSING_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Fetching {
    spec: FetchSpec,
    max_size: u64,
    client: Client,
    endpoint: String,
    history: Mutex<History>,
    path: PathBuf,
    is_unreachable: Mutex<bool>,
}

pub(super) struct Fetched {
    /// Its event is the caller's to record.
    pub capture: Capture,
    pub file: tokio::fs::File,
    pub content_type: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotFetched {
    #[error("it is no http or https URL of at most {URL_LIMIT} bytes")]
    Malformed,
    #[error(transparent)]
    Spent(#[from] Spent),
    #[error("internet.fetch.maxRedirects was reached")]
    Redirects,
    #[error("internet.fetch.timeout passed")]
    Timeout,
    #[error("the fetcher cannot be reached")]
    Unreachable,
    #[error("it was fetched within the last hour, and is no longer stored")]
    Gone,
    #[error("the session's record has no room for it")]
    NotStored,
    #[error("{0}")]
    Failed(String),
}

impl Fetching {
    pub(super) fn new(spec: FetchSpec, fetcher: SocketAddr, max_file_size: u64, private: &Path) -> io::Result<Self> {
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
        let path = private.join(FILE);
        Ok(Self {
            max_size: max_file_size.min(*spec.max_size),
            spec,
            client: client.tls_certs_only([]).connect_timeout(CONNECT_TIMEOUT).build().map_err(io::Error::other)?,
            endpoint: format!("http://{fetcher}{}", names::FETCH_PATH),
            history: Mutex::new(private::load(&path).unwrap_or_default()),
            path,
            is_unreachable: Mutex::default(),
        })
    }

    pub fn save(&self) -> io::Result<()> {
        let copy = {
            let mut history = self.history.locked();
            history.forget_old(Time::now());
            if !std::mem::take(&mut history.unsaved) {
                return Ok(());
            }
            history.clone()
        };
        private::save(&self.path, &copy).inspect_err(|_| self.history.locked().unsaved = true)
    }

    pub fn warning(&self) -> Option<Warning> {
        let message = "The listener cannot reach its fetcher, so visitors get simulated answers. See the fetcher's pod, \
                       and any policy on the listener's egress.";
        self.is_unreachable.locked().then(|| Warning { reason: "FetcherUnreachable".into(), message: message.into() })
    }

    pub(super) async fn fetch(&self, asked: &str, call: &Call) -> Result<Fetched, NotFetched> {
        let (deadline, mut url) = (Instant::now() + *self.spec.timeout, plain(Url::parse(asked))?);
        for _ in 0..=self.spec.max_redirects {
            let (outcome, own) = self.outcome(&url, asked, call, deadline).await?;
            let (sha256, content_type) = match outcome {
                Outcome::File { sha256, content_type } => (sha256, content_type),
                Outcome::Failed(cause) => {
                    call.captured(own);
                    return Err(NotFetched::Failed(cause));
                }
                Outcome::Redirect(next) => {
                    url = plain(url.join(&next))?;
                    continue;
                }
            };
            let capture = own.map_or_else(|| off_worker(|| copy(&sha256, asked, call)), Ok)?;
            let file = tokio::fs::File::open(call.recorder().capture_path(&capture.sha256)).await;
            return Ok(Fetched { capture, file: file.map_err(|_| NotFetched::Gone)?, content_type });
        }
        Err(NotFetched::Redirects)
    }

    /// Also returns what this session has captured, if it is the one that made the request.
    async fn outcome(
        &self,
        url: &Url,
        asked: &str,
        call: &Call,
        deadline: Instant,
    ) -> Result<(Outcome, Option<Capture>), NotFetched> {
        let mut has_waited = false;
        let _over = loop {
            let under_way = {
                let (mut history, now) = (self.history.locked(), Time::now());
                let take_url = || call.allowance.take_url(asked, self.spec.max_urls_per_session);
                match history.look_up(url, now) {
                    Lookup::Known(outcome) => return Ok((outcome, None)),
                    Lookup::UnderWay(over) => over,
                    // Were each to try in turn, the last would meet its deadline, which counts as the URL's own failure.
                    Lookup::New if has_waited && *self.is_unreachable.locked() => return Err(NotFetched::Unreachable),
                    Lookup::New => {
                        break history.begin(url, call.source_address(), now, &self.spec, take_url)?.drop_guard();
                    }
                }
            };
            in_time(deadline, call, under_way.cancelled()).await?;
            has_waited = true;
        };
        let mut content = Content::new(call.recorder(), Via::Fetch);
        let requested = match call.record(Body::FetchStarted { url: url.as_str().into() }) {
            Ok(()) => in_time(deadline, call, self.request(url, &mut content, deadline)).await.flatten(),
            Err(_) => Err(NotFetched::Unreachable),
        };
        let arrival = if requested.is_ok() { Arrival::Whole } else { Arrival::BrokenOff };
        let capture = content.finish(asked.into(), arrival);
        let outcome = match (requested, &capture) {
            (Ok(Answer::File { content_type }), Some(capture)) => {
                Outcome::File { sha256: capture.sha256.clone(), content_type }
            }
            (Ok(Answer::File { .. }), None) => Outcome::Failed("the file is empty".into()),
            (Ok(Answer::Redirect(next)), _) => Outcome::Redirect(next),
            (Err(NotFetched::Unreachable), _) => {
                self.history.locked().end(url, None);
                return Err(NotFetched::Unreachable);
            }
            (Err(error), _) => Outcome::Failed(error.to_string()),
        };
        self.history.locked().end(url, Some(outcome.clone()));
        Ok((outcome, capture))
    }

    /// The fetcher reads strangers' answers, so nothing that it sends is trusted to be small.
    async fn request(&self, url: &Url, content: &mut Content, deadline: Instant) -> Result<Answer, NotFetched> {
        let mut response = self.post(url, deadline).await?;
        let broke_off = |_| NotFetched::Failed("the transfer broke off".into());
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let Some(status) = header(fetcher::STATUS).and_then(|status| status.parse::<StatusCode>().ok()) else {
            let words = response.chunk().await.map_err(broke_off)?.unwrap_or_default();
            return Err(NotFetched::Failed(Text::clipped(&words, TEXT_LIMIT).lossy().into()));
        };
        if let Some(next) = header(LOCATION).filter(|_| status.is_redirection()) {
            return plain(url.join(next)).map(|next| Answer::Redirect(next.into()));
        }
        if !status.is_success() {
            return Err(NotFetched::Failed(format!("the server answered {status}")));
        }
        let content_type = header(CONTENT_TYPE).filter(|it| it.len() <= TEXT_LIMIT);
        let content_type = content_type.unwrap_or("application/octet-stream").to_owned();
        while let Some(data) = response.chunk().await.map_err(broke_off)? {
            let room = (self.max_size - content.length()) as usize;
            content.append(data.get(..room).unwrap_or(&data)).map_err(|_| NotFetched::NotStored)?;
            if data.len() > room {
                return Err(NotFetched::Failed(format!("the file is larger than {} bytes", self.max_size)));
            }
        }
        Ok(Answer::File { content_type })
    }

    async fn post(&self, url: &Url, deadline: Instant) -> Result<Response, NotFetched> {
        for _ in 0..CONNECT_ATTEMPTS {
            let began = Instant::now();
            let sent = self.client.post(&self.endpoint).body(url.to_string()).send().await;
            let is_unreachable = sent.as_ref().is_err_and(reqwest::Error::is_connect);
            *self.is_unreachable.locked() = is_unreachable;
            if !is_unreachable {
                return sent.map_err(|_| NotFetched::Failed("the fetcher broke off".into()));
            }
            // The next attempt must end well before the deadline, which would count as the URL's own failure.
            if began + 3 * CONNECT_TIMEOUT > deadline {
                break;
            }
            tokio::time::sleep_until(began + CONNECT_TIMEOUT).await;
        }
        Err(NotFetched::Unreachable)
    }
}

enum Answer {
    File { content_type: String },
    Redirect(String),
}

/// Without credentials and fragment, which are never sent.
fn plain(url: Result<Url, url::ParseError>) -> Result<Url, NotFetched> {
    let is_fit = |url: &Url| ["http", "https"].contains(&url.scheme()) && url.as_str().len() <= URL_LIMIT;
    let mut url = url.ok().filter(is_fit).ok_or(NotFetched::Malformed)?;
    url.set_fragment(None);
    url.set_username("").and(url.set_password(None)).map(|()| url).map_err(|()| NotFetched::Malformed)
}

async fn in_time<T>(deadline: Instant, call: &Call, work: impl Future<Output = T>) -> Result<T, NotFetched> {
    let closed = async {
        call.allowance.closing.cancelled().await;
        if call.recorder().end.wait().await != Reason::Shutdown {
            sleep(CLOSING_TIMEOUT).await;
        }
    };
    tokio::select! {
        done = timeout_at(deadline, work) => done.map_err(|_| NotFetched::Timeout),
        () = closed => Err(NotFetched::Failed("the session that asked for it ended first".into())),
    }
}

/// Makes a file that was fetched earlier a capture of this session too, at its own cost.
fn copy(sha256: &str, url: &str, call: &Call) -> Result<Capture, NotFetched> {
    let mut file = std::fs::File::open(call.recorder().capture_path(sha256)).map_err(|_| NotFetched::Gone)?;
    let (mut content, mut piece) = (Content::new(call.recorder(), Via::Fetch), Vec::new());
    while (&mut file).take(BUFFER as u64).read_to_end(&mut piece).map_err(|_| NotFetched::Gone)? > 0 {
        content.append(&std::mem::take(&mut piece)).map_err(|_| NotFetched::NotStored)?;
    }
    content.finish(url.into(), Arrival::Whole).ok_or(NotFetched::NotStored)
}
