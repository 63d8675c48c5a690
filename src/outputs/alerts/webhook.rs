//! Posts to the webhook. Its URL is a secret, so no error holds any of it.

use std::error::Error;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

const POST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the Honeypot has no alerts.webhookSecret")]
    NotSet,
    #[error("the key `url` of alerts.webhookSecret cannot be read: {0}")]
    Unreadable(#[from] std::io::Error),
    #[error("the key `url` of alerts.webhookSecret holds no http or https URL")]
    Malformed,
    #[error("the webhook cannot be reached from the listener's pod: {0}")]
    Unreachable(String),
    #[error("the webhook did not answer in {POST_TIMEOUT:?}")]
    Silent,
    #[error("the webhook answered {status}")]
    Refused { status: StatusCode, retry_after: Duration },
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
}

pub(super) struct Webhook {
    url_file: PathBuf,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
}

impl Webhook {
    pub fn new(url_file: PathBuf) -> Self {
        #[allow(deprecated, reason = "it takes the process's provider, which is installed at the start")]
        let connector = HttpsConnectorBuilder::new().with_webpki_roots().https_or_http().enable_http1().build();
        Self { url_file, client: Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector) }
    }

    /// Reads the URL anew each time, since the kubelet keeps the file current. Follows no redirect.
    pub async fn post(&self, body: Bytes) -> Result<(), WebhookError> {
        let request = request(std::fs::read_to_string(&self.url_file)?.trim(), body).ok_or(WebhookError::Malformed)?;
        let answer =
            tokio::time::timeout(POST_TIMEOUT, self.client.request(request)).await.or(Err(WebhookError::Silent))?;
        let answer = answer.map_err(|error| WebhookError::Unreachable(cause(&error)))?;
        if answer.status().is_success() {
            return Ok(());
        }
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        Err(WebhookError::Refused { status: answer.status(), retry_after: retry_after.unwrap_or_default() })
    }
}

fn request(url: &str, body: Bytes) -> Option<Request<Full<Bytes>>> {
    let url: Uri = url.parse().ok().filter(|url: &Uri| matches!(url.scheme_str(), Some("http" | "https")))?;
    let mut request = Request::post(&url)
        .header(CONTENT_TYPE, "application/json")
        .header(USER_AGENT, concat!("skep/", env!("CARGO_PKG_VERSION")));
    if let Some((credentials, _)) = url.authority()?.as_str().rsplit_once('@') {
        let credentials: Vec<_> = percent_encoding::percent_decode_str(credentials).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(credentials)));
    }
    request.body(Full::new(body)).ok()
}

fn cause(error: &(dyn Error + 'static)) -> String {
    let cause = std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string();
    // This one would go on to name the host.
    if cause.contains("not valid for name") { "its certificate is for another name".into() } else { cause }
}

fn delay(retry_after: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(retry_after).ok()?.duration_since(SystemTime::now()).ok();
    retry_after.parse().ok().map(Duration::from_secs).or_else(until_date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(delay("7"), Some(Duration::from_secs(7)));
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1000));
        assert!(delay(&date).is_some_and(|delay| (900..=1000).contains(&delay.as_secs())));
        assert_eq!(delay("soon"), None);
    }

    #[test]
    fn only_a_whole_web_address_is_posted_to() {
        assert!(
            ["", "/path", "a.example/hook", "ftp://a.example/"].iter().all(|url| request(url, Bytes::new()).is_none())
        );
        assert!(request("https://a.example/hook", Bytes::new()).is_some());
    }
}
