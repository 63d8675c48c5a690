//! Posts to one URL, by what its Secret says. The URL and the authorization are secrets, so no error holds them.

use std::error::Error;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, Url, redirect, retry};

use crate::event::for_terminal;

const POST_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of a refusal is read, and how many characters of that are shown.
const REFUSAL_READ: usize = 8192;
const REFUSAL_SHOWN: usize = 500;
/// A shorter part of a URL is no token, and may well be a word of the server's.
const TOKEN_LENGTH: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the Honeypot has neither alerts.destinations nor alerts.webhookSecret")]
    NotSet,
    #[error("its Secret cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("the key `url` of its Secret holds no http or https URL")]
    Malformed,
    #[error("the key `authorization` of its Secret must be one line, such as `Bearer TOKEN`")]
    BadAuthorization,
    #[error("the key `ca.crt` of its Secret must hold certificates in PEM")]
    BadAuthority,
    #[error("the webhook cannot be reached from the listener's pod: {0}")]
    Unreachable(String),
    #[error("the webhook did not answer in {POST_TIMEOUT:?}")]
    Silent,
    #[error("the webhook answered {status}")]
    Refused { status: StatusCode, retry_after: Duration, words: String },
}

impl WebhookError {
    /// Whether the same post is worth trying again. The Secret may be mended meanwhile.
    pub(super) fn may_pass(&self) -> bool {
        let Self::Refused { status, .. } = self else { return true };
        status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(status)
    }

    pub(super) fn retry_after(&self) -> Duration {
        if let Self::Refused { retry_after, .. } = self { *retry_after } else { Duration::ZERO }
    }

    /// With the server's own words, which are for the owner who asks, and for no log or Event.
    pub(super) fn in_full(&self) -> String {
        match self {
            Self::Refused { words, .. } if !words.is_empty() => format!("{self}: {words}"),
            _ => self.to_string(),
        }
    }
}

impl From<reqwest::Error> for WebhookError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        match causes.last().map(ToString::to_string).unwrap_or_default() {
            _ if error.is_timeout() => Self::Silent,
            // This one would go on to name the host.
            cause if cause.contains("not valid for name") => {
                Self::Unreachable("its certificate is for another name".into())
            }
            cause if cause.contains("UnknownIssuer") => Self::Unreachable(
                "its certificate is from an unknown authority, which belongs in the key ca.crt of a Secret in alerts.destinations".into(),
            ),
            cause => Self::Unreachable(cause),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proxying {
    /// `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in either case.
    ByVariables,
    Never,
}

pub(super) struct Webhook {
    /// Holds a file for each key of the Secret.
    directory: PathBuf,
    proxying: Proxying,
}

impl Webhook {
    pub fn new(directory: PathBuf, proxying: Proxying) -> Self {
        Self { directory, proxying }
    }

    /// Reads the Secret anew each time, since the kubelet keeps it current. Follows no redirect.
    pub async fn post(&self, body: Bytes, scheme: Option<&str>) -> Result<(), WebhookError> {
        let url = address(&self.key("url")?.unwrap_or_default()).ok_or(WebhookError::Malformed)?;
        let authorization = self.key("authorization")?;
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(given) = &authorization {
            let whole = scheme.filter(|_| !given.contains(' ')).map_or(given.clone(), |it| format!("{it} {given}"));
            headers.insert(AUTHORIZATION, whole.parse().or(Err(WebhookError::BadAuthorization))?);
        }
        let answer = self.client()?.post(url.clone()).headers(headers).body(body).send().await?;
        let status = answer.status();
        if status.is_success() {
            return Ok(());
        }
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        let words = without_secrets(&start_of(answer).await, &url, &authorization.unwrap_or_default());
        Err(WebhookError::Refused { status, retry_after: retry_after.unwrap_or_default(), words })
    }

    fn key(&self, name: &str) -> std::io::Result<Option<String>> {
        match std::fs::read_to_string(self.directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(read?.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())),
        }
    }

    fn client(&self) -> Result<Client, WebhookError> {
        let tls = crate::tls_client(self.key("ca.crt")?.as_deref()).ok_or(WebhookError::BadAuthority)?;
        let client = Client::builder().tls_backend_preconfigured(tls).timeout(POST_TIMEOUT);
        let client = client.redirect(redirect::Policy::none()).retry(retry::never());
        let client = client.user_agent(crate::USER_AGENT);
        Ok(if self.proxying == Proxying::Never { client.no_proxy() } else { client }.build()?)
    }
}

fn address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

async fn start_of(mut answer: Response) -> String {
    let mut read = Vec::new();
    while read.len() < REFUSAL_READ
        && let Ok(Some(chunk)) = answer.chunk().await
    {
        read.extend(chunk);
    }
    String::from_utf8_lossy(&read).into()
}

/// Servers quote the path that they did not find, and the token that they did not take.
fn without_secrets(words: &str, url: &Url, authorization: &str) -> String {
    let parts = url.path().split('/').chain(url.query().unwrap_or_default().split(['&', '=']));
    let whole =
        [Some(url.path()).filter(|path| *path != "/"), url.query(), url.password(), authorization.rsplit(' ').next()];
    let secrets = whole.into_iter().flatten().chain(parts.filter(|part| part.len() >= TOKEN_LENGTH));
    let words = secrets.filter(|secret| !secret.is_empty()).fold(words.to_owned(), |words, it| words.replace(it, "…"));
    let line = words.split_whitespace().collect::<Vec<_>>().join(" ");
    for_terminal(line.chars().take(REFUSAL_SHOWN).collect::<String>().as_bytes())
}

/// Discord gives seconds with a fraction.
fn delay(retry_after: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(["7", "0.5"].map(delay), [7000, 500].map(|millis| Some(Duration::from_millis(millis))));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1000));
        assert!(delay(&date).is_some_and(|delay| (900..=1000).contains(&delay.as_secs())));
        assert_eq!(["soon", "-1", "inf"].map(delay), [None; 3]);
    }

    #[test]
    fn only_a_whole_web_address_is_posted_to() {
        assert!(["", "/path", "a.test/hook", "ftp://a.test/"].into_iter().all(|url| address(url).is_none()));
        assert!(address("https://a.test/hook").is_some());
    }

    #[test]
    fn a_servers_words_keep_no_secret_and_no_control() {
        let url = address("https://a.test/hooks/0123456789abcdef?sig=fedcba9876543210").unwrap();
        let words = "No hooks at /hooks/0123456789abcdef,\n nor 0123456789abcdef: fedcba9876543210 t0k \u{1b}[2J";
        assert_eq!(without_secrets(words, &url, "Bearer t0k"), r"No hooks at …, nor …: … … \x1b[2J");
    }
}
