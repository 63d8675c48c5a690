//! Asks a listener for its status.

use std::{net::IpAddr, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tower::BoxError;

use crate::api::{additions::WholeStatus, host_and_port, names};

const DEADLINE: Duration = Duration::from_secs(3);
/// A listener faces strangers, so its answer is not trusted to be small.
const MAX_BYTES: usize = 64 * 1024;

/// Keeps its connection open between questions.
pub struct Poller(Client<HttpConnector, Empty<Bytes>>);

impl Poller {
    pub fn new() -> Self {
        Self(Client::builder(TokioExecutor::new()).build_http())
    }

    pub async fn ask(&self, address: IpAddr) -> Result<WholeStatus, BoxError> {
        let url = format!("http://{}/status", host_and_port(&address.to_string(), names::METRICS_PORT));
        let answer = async {
            let body = self.0.get(url.parse()?).await?.into_body();
            Ok(serde_json::from_slice(&Limited::new(body, MAX_BYTES).collect().await?.to_bytes())?)
        };
        tokio::time::timeout(DEADLINE, answer).await?
    }
}
