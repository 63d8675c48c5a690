//! `skep alert-test`: has a Honeypot's listener post one message to each destination, so that the real path is what is tried.

use anyhow::{Context, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper_util::rt::TokioIo;

use super::cluster::{Access, check_name};
use crate::api::names::ALERT_TEST_PATH;
use crate::review::describe::lines;

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// The Honeypot
    name: String,
    #[command(flatten)]
    access: Access,
}

pub async fn run(Args { name, access }: Args) -> anyhow::Result<()> {
    check_name(&name)?;
    let stream = access.connect()?.honeypot(&name)?.dial().await?;
    let asking = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let answer = sender.send_request(Request::post(ALERT_TEST_PATH).body(Empty::<Bytes>::new())?).await?;
        let status = answer.status();
        let cause = Limited::new(answer.into_body(), 64 * 1024).collect().await.map_err(anyhow::Error::from_boxed)?;
        anyhow::Ok((status, cause.to_bytes()))
    };
    let answer = tokio::time::timeout(PATIENCE, asking).await.map_err(Into::into).flatten();
    let (status, report) = answer.with_context(|| format!("the listener of {name} did not answer"))?;
    let report = lines(&report).join("\n");
    ensure!(status.is_success(), "not every alert was delivered:\n{report}");
    // A listener of the first release says nothing.
    println!("{}", if report.is_empty() { "webhookSecret: accepted a test alert" } else { &report });
    Ok(())
}
