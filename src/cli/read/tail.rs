//! `skep tail`: prints events as they happen.

use std::io::Write;
use std::time::Duration;

use super::Output;
use super::print::{self, safe, toned};
use super::source::{Source, until_stopped};
use crate::event::{Body, Event};
use crate::review::Error;
use crate::review::client::Client;
use crate::review::describe::{Tone, describe};
use crate::review::request::{News, Request};
use crate::review::store::Seen;

const POLL_EVERY: Duration = Duration::from_millis(250);
const RETRY_EVERY: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Also show every program that is executed; JSON always has them
    #[arg(long)]
    processes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let title = safe(&args.source.title());
    let follow = move |client: Client| {
        let News { mut cursor, .. } = client.value(Request::Follow { cursor: None })?;
        let (mut out, mut seen, mut lost) = (print::stdout(), Seen::default(), false);
        eprintln!("Following {title}; times are UTC. Ctrl-C stops.");
        loop {
            let news = match client.value::<News>(Request::Follow { cursor: Some(cursor.clone()) }) {
                Ok(news) => news,
                Err(error @ (Error::Remote(_) | Error::Io(_))) => {
                    if !std::mem::replace(&mut lost, true) {
                        eprintln!("skep: {error}; trying again, from where it stopped");
                    }
                    std::thread::sleep(RETRY_EVERY);
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            (cursor, lost) = (news.cursor, false);
            for event in &news.events {
                if !seen.is_new(event.time, &event.origin.connection, event.seq, event.body.event_type()) {
                } else if args.output.is_json() {
                    print::json(&mut out, event)?;
                } else if args.processes || !matches!(event.body, Body::ProcessStarted(_)) {
                    writeln!(out, "{}", line(event))?;
                }
            }
            out.flush()?;
            if news.events.is_empty() {
                std::thread::sleep(POLL_EVERY);
            }
        }
    };
    until_stopped(args.source.read(follow).await)
}

fn line(event: &Event) -> String {
    let (said, session) = (describe(event), safe(event.session.as_deref().unwrap_or("-")));
    let place = format!("{}  {session:8.8}  {:15}", event.time.0.strftime("%H:%M:%S"), event.origin.src_ip);
    format!("{}  {}", toned(Tone::Quiet, place), toned(said.tone, format!("{:8}  {}", said.label, said.text)))
}
