//! `skep operator`: runs the operator, with its metrics.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::Context;
use prometheus::Registry;
use tokio::net::TcpListener;

use crate::{
    api::{Span, names},
    metrics::{self, operator::OperatorMetrics},
    operator::{self, Platform, Settings},
};

#[derive(clap::Args)]
pub struct Args {
    /// Skep's own image, for listeners and witnesses
    #[arg(long)]
    image: String,
    /// The sandbox image of Honeypots that name none
    #[arg(long, value_name = "IMAGE")]
    sandbox_image: String,
    /// A pull secret in the operator's namespace, to copy to where pods are made; may be repeated
    #[arg(long = "pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
    /// Look after only the Honeypots with these labels
    #[arg(long, default_value = "!skep.dev/shard")]
    selector: String,
    /// Delete a Honeypot's sandbox pods once its listener has been gone for this long
    #[arg(long, default_value = "2m", value_name = "DURATION")]
    orphan_grace: Span,
    /// The port of /metrics and /healthz
    #[arg(long, default_value_t = names::METRICS_PORT, value_name = "PORT")]
    metrics_port: u16,
    #[command(flatten)]
    platform: Platform,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Args { image, sandbox_image, pull_secrets, selector, orphan_grace, metrics_port, platform } = args;
    let settings = Settings { image, sandbox_image, pull_secrets, selector, orphan_grace: *orphan_grace };
    let mut config = kube::Config::infer().await.context("finding the cluster")?;
    // The operator retries by itself, and says meanwhile what went wrong.
    config.default_retry = false;
    let client = kube::Client::try_from(config).context("connecting to the cluster")?;

    let registry = Registry::new();
    let operator_metrics = OperatorMetrics::new(&registry)?;
    let socket = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, metrics_port)).await {
        Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, metrics_port)).await,
        both_families => both_families,
    };
    let socket = socket.with_context(|| format!("listening on port {metrics_port}"))?;

    tracing::info!(version = env!("CARGO_PKG_VERSION"), "the operator is running");
    tokio::select! {
        () = operator::run_on(platform, client, settings, operator_metrics) => Ok(()),
        ended = axum::serve(socket, metrics::router(registry)).into_future() => ended.context("serving metrics"),
    }
}
