//! `skep trial`: stands where a listener would, and becomes ready only if that could start there.

use std::path::Path;

use axum::Router;
use axum::routing::get;

use super::socket::listen;
use crate::api::names;
use crate::{pods, ssh};

pub async fn run() -> anyhow::Result<()> {
    let told_to_stop = super::signals::termination()?;
    let host_keys = Path::new(names::HOST_KEY_DIR);
    if host_keys.exists() {
        ssh::host_keys(Some(host_keys), host_keys)?;
    }
    let ready = Router::new().fallback(get(async || "ok\n"));
    tokio::select! {
        served = axum::serve(listen(names::METRICS_PORT)?, ready) => Ok(served?),
        () = pods::answer_probes(listen(names::PROBE_PORT)?) => Ok(()),
        () = told_to_stop => Ok(()),
    }
}
