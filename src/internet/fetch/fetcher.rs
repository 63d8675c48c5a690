//! The fetcher: the one part that dials an address that a visitor has named. It is given a URL, and sends one GET.
//!
//! It keeps nothing and follows no redirect: the listener asks again, so each step is checked and counted alike.

use std::error::Error;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use ipnet::IpNet;
use reqwest::{Client, Proxy, redirect, retry};
use url::{Host, Url};

use super::addresses::may_be_fetched;
use crate::api::names;

/// Holds the server's status. The fetcher's own is 200, unless it has nothing from a server.
pub(super) const STATUS: HeaderName = HeaderName::from_static("skep-status");
/// Many servers of malware answer only the tools that their scripts use.
const USER_AGENT: &str = "Wget/1.21.3";

pub(crate) struct Fetcher {
    pub allow: Vec<IpNet>,
    pub timeout: Duration,
    /// Holds the proxy's URL. It is read anew each time, since the kubelet keeps it current.
    pub proxy_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("it is no http or https URL without credentials")]
    Malformed,
    #[error("{0} is neither public nor in internet.fetch.allow")]
    NotPublic(String),
    #[error("{0} does not resolve")]
    Unresolved(String),
    #[error("the key `url` of internet.fetch.proxySecret holds no http or https URL")]
    BadProxy,
    #[error("the request failed: {}", root_cause(.0))]
    Failed(#[from] reqwest::Error),
}

fn root_cause(error: &reqwest::Error) -> &dyn Error {
    std::iter::successors(Some(error as &dyn Error), |error| (*error).source()).last().unwrap_or(error)
}

impl Fetcher {
    pub fn router(self) -> Router {
        let fetch = async |State(fetcher): State<Arc<Self>>, url: String| {
            fetcher
                .fetch(&url)
                .await
                .unwrap_or_else(|error| (StatusCode::BAD_GATEWAY, error.to_string()).into_response())
        };
        Router::new().route(names::FETCH_PATH, post(fetch)).route("/healthz", get("ok\n")).with_state(Arc::new(self))
    }

    async fn fetch(&self, url: &str) -> Result<Response, FetchError> {
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        let url = Url::parse(url).ok().filter(is_plain).ok_or(FetchError::Malformed)?;
        // Whoever serves the file is no more to be trusted with a valid certificate than without.
        let mut client = Client::builder().tls_danger_accept_invalid_certs(true).no_proxy();
        client = client.redirect(redirect::Policy::none()).retry(retry::never()).timeout(self.timeout);
        let checked = self.check(url.host().ok_or(FetchError::Malformed)?).await;
        client = match (&self.proxy_file, checked) {
            // Behind a proxy, outside names often resolve only there.
            (Some(file), Ok(_) | Err(FetchError::Unresolved(_))) => client.proxy(proxy(file).await?),
            (_, checked) => client.resolve_to_addrs(url.host_str().unwrap_or_default(), &checked?),
        };
        let answer = client.user_agent(USER_AGENT).build()?.get(url).send().await?;
        let mut response = Response::builder().header(STATUS, answer.status().as_u16());
        for name in [header::CONTENT_TYPE, header::LOCATION] {
            response = answer.headers().get(&name).into_iter().fold(response, |it, value| it.header(&name, value));
        }
        response.body(Body::from_stream(answer.bytes_stream())).map_err(|_| FetchError::Malformed)
    }

    /// The addresses to connect to. One that may not be fetched from spoils the name.
    async fn check(&self, host: Host<&str>) -> Result<Vec<SocketAddr>, FetchError> {
        let addresses: Vec<IpAddr> = match host {
            Host::Ipv4(address) => vec![address.into()],
            Host::Ipv6(address) => vec![address.into()],
            Host::Domain(name) => {
                let name = name.trim_end_matches('.');
                if !name.contains('.') || name.ends_with(".localhost") {
                    return Err(FetchError::NotPublic(name.into()));
                }
                // With its final dot, a name is not tried under the cluster's own domains. A proxy in the cluster
                // would try those, so they are then checked too.
                let asked = if self.proxy_file.is_some() { name.into() } else { format!("{name}.") };
                let found = tokio::net::lookup_host((asked, 0)).await;
                found.map_err(|_| FetchError::Unresolved(name.into()))?.map(|address| address.ip()).collect()
            }
        };
        match addresses.iter().find(|address| !may_be_fetched(**address, &self.allow)) {
            Some(address) => Err(FetchError::NotPublic(address.to_string())),
            None => Ok(addresses.into_iter().map(|address| (address, 0).into()).collect()),
        }
    }
}

/// The URL may hold a password, so no error has any of it.
async fn proxy(file: &PathBuf) -> Result<Proxy, FetchError> {
    let text = tokio::fs::read_to_string(file).await.map_err(|_| FetchError::BadProxy)?;
    let text = text.trim_start_matches('\u{feff}').trim();
    let url = Url::parse(&if text.contains("://") { text.into() } else { format!("http://{text}") });
    let url = url.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.and_then(|url| Proxy::all(url).ok()).ok_or(FetchError::BadProxy)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only `check` is called, which for these looks nothing up and dials nothing.
    #[tokio::test]
    async fn an_address_is_judged_as_what_it_stands_for_however_it_is_spelled() {
        let fetcher = Fetcher { allow: Vec::new(), timeout: Duration::ZERO, proxy_file: None };
        for host in
            ["0x7f.1", "2130706433", "012.0.0.1", "10.1", "[::ffff:a00:1]", "0", "localhost.", "a.localhost", "db"]
        {
            let url = Url::parse(&format!("http://{host}/")).unwrap();
            assert!(matches!(fetcher.check(url.host().unwrap()).await, Err(FetchError::NotPublic(_))), "{host}");
        }
    }
}
