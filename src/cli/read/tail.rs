//! `skep tail`: prints events as they happen.

use std::io::Write;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use super::Output;
use super::print::{self, safe, toned};
use super::source::{Id, Reading, Source, until_stopped};
use crate::event::{Body, Event};
use crate::review::Error;
use crate::review::describe::{Tone, describe};
use crate::review::request::{Cursor, News, Request};
use crate::review::store::Seen;
use crate::review::view::{Member, Members};

const POLL_EVERY: Duration = Duration::from_millis(250);
/// A bucket charges for each request, and gains little in this time.
const POLL_BUCKET_EVERY: Duration = Duration::from_secs(5);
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
    let print = move |Reading { view, title, is_wide, .. }| {
        let begin = |_, member: &Member| Ok(member.client.value::<News>(Request::Follow { cursor: None })?.cursor);
        let (mut cursors, (sender, batches)) = (view.members.each(begin)?, sync_channel(1));
        for place in 0..view.members.all().len() {
            let cursor = cursors.extract_if(.., |(at, _)| *at == place).next().map(|(_, cursor)| cursor);
            let (view, sender) = (view.clone(), sender.clone());
            std::thread::spawn(move || follow(&view.members, place, cursor, &sender));
        }
        eprintln!("Following {}; times are UTC. Ctrl-C stops.", safe(&title));
        let width = view.members.all().iter().filter_map(|it| it.honeypot.as_ref()).map(String::len).max();
        let (mut out, mut seen, width) = (print::stdout(), Seen::default(), is_wide.then_some(width.unwrap_or(0)));
        for batch in batches {
            for event in batch? {
                if !seen.is_new(event.time, &event.origin.connection, event.seq, event.body.event_type()) {
                } else if args.output.is_json() {
                    print::json(&mut out, &event)?;
                } else if args.processes || !matches!(event.body, Body::ProcessStarted(_)) {
                    writeln!(out, "{}", line(&event.with_exact_bytes(), width))?;
                }
            }
            out.flush()?;
        }
        Ok(())
    };
    until_stopped(args.source.read(Id::Never, print).await)
}

/// Sends one store's events. Without a cursor it has been named as left out, and is followed from when it answers.
fn follow(members: &Members, place: usize, mut cursor: Option<Cursor>, to: &SyncSender<Result<Vec<Event>, Error>>) {
    let Some(member) = members.all().get(place) else { return };
    let (mut is_lost, is_alone) = (cursor.is_none(), members.only().is_some());
    loop {
        match member.client.value::<News>(Request::Follow { cursor: cursor.clone() }) {
            Ok(news) => {
                (cursor, is_lost) = (Some(news.cursor), false);
                if news.events.is_empty() {
                    std::thread::sleep(if member.is_archive() { POLL_BUCKET_EVERY } else { POLL_EVERY });
                } else if to.send(Ok(news.events)).is_err() {
                    return;
                }
            }
            Err(error) if is_alone && !member.is_archive() && !matches!(error, Error::Remote(_) | Error::Io(_)) => {
                return drop(to.send(Err(error)));
            }
            Err(error) => {
                if !std::mem::replace(&mut is_lost, true) {
                    let name = if is_alone { String::new() } else { format!("{}: ", member.label) };
                    print::warn(&safe(&format!("{name}{error}; trying again, from where it stopped")));
                }
                std::thread::sleep(RETRY_EVERY);
            }
        }
    }
}

/// `width` is that of the Honeypot's column, if there is one.
fn line(event: &Event, width: Option<usize>) -> String {
    let (said, session) = (describe(event), safe(event.session.as_deref().unwrap_or("-")));
    let name = safe(&event.origin.sensor());
    let name = width.map(|width| format!("{name:0$}  ", width.min(40))).unwrap_or_default();
    let place = format!("{}  {name}{session:8.8}  {:15}", event.time.0.strftime("%H:%M:%S"), event.origin.src_ip);
    format!("{}  {}", toned(Tone::Quiet, place), toned(said.tone, format!("{:8}  {}", said.label, said.text)))
}
