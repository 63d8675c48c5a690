//! `skep fetcher`: serves one listener's requests for real files.

use std::path::PathBuf;

use ipnet::IpNet;

use super::socket::listen;
use crate::api::{Span, names};
use crate::internet::fetch::fetcher::Fetcher;

#[derive(clap::Args)]
pub struct Args {
    /// A range that may be fetched from although it is not public
    #[arg(long, value_name = "CIDR")]
    allow: Vec<IpNet>,
    /// How long one request may take
    #[arg(long, value_name = "DURATION")]
    timeout: Span,
    /// A file that holds the URL of a proxy
    #[arg(long, value_name = "FILE")]
    proxy_file: Option<PathBuf>,
}

pub async fn run(Args { allow, timeout, proxy_file }: Args) -> anyhow::Result<()> {
    let router = Fetcher { allow, timeout: *timeout, proxy_file }.router();
    tokio::select! {
        served = axum::serve(listen(names::FETCHER_PORT)?, router) => Ok(served?),
        () = super::signals::termination()? => Ok(()),
    }
}
