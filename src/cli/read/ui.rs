//! `skep ui`: serves the web page on this machine's loopback.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use super::source::{Id, Reading, Source, until_stopped};
use crate::review::web;

/// The same for everyone, so that a link works for whoever runs `skep ui` on the same Honeypot.
const PORT: u16 = 7537;

#[derive(clap::Args)]
pub struct Args {
    /// The port on 127.0.0.1; 0 for any [default: 7537, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let port = args.port.unwrap_or(PORT);
    let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await {
        Err(error) if args.port.is_none() && error.kind() == ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await
        }
        bound => bound,
    };
    let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
    let runtime = Handle::current();
    let serve = move |Reading { client, view, title, .. }| {
        view.catch_up()?;
        println!("http://{}/", listener.local_addr()?);
        eprintln!("Open that in a browser. Ctrl-C stops.");
        Ok(runtime.block_on(web::serve(client, title, listener))?)
    };
    until_stopped(args.source.read(Id::Never, serve).await)
}
