//! `skep replay`: plays a session through a terminal emulator.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use console::Term;

use super::print;
use super::source::{Id, Reading, Source, until_stopped};
use crate::review::terminal::Size;
use crate::review::terminal::paint::{Painter, Printer};
use crate::review::terminal::play::play;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_an_id))]
pub struct Args {
    /// How many times as fast as it happened
    #[arg(long, default_value = "1", value_parser = speed)]
    speed: f64,
    /// Shorten each pause to this
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = pause)]
    idle: Duration,
    /// Play only this channel, as `show` numbers them
    #[arg(long, value_name = "N")]
    channel: Option<u32>,
    #[command(flatten)]
    source: Source,
}

fn speed(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|speed: &f64| *speed >= 0.01).ok_or("expected a number from 0.01 up")
}

fn pause(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    with_unit().or_else(seconds).ok_or("expected a duration, such as 500ms or 2s")
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let replay = move |reading: Reading| {
        let (place, client, mut out) = (reading.place()?, reading.client, io::stdout());
        if !Term::stdout().is_term() {
            let mut printer = Printer::default();
            play(&client, &place, args.channel, &mut |moment| Ok(write!(out, "{}", printer.print(&moment.update))?))?;
            return Ok(write!(out, "{}", printer.finish())?);
        }
        let (mut painter, mut last, mut due) = (Painter::new(print::colour()), None, Instant::now());
        play(&client, &place, args.channel, &mut |moment| {
            let pause =
                Duration::from_millis(moment.time.millis_since(last.replace(moment.time).unwrap_or(moment.time)));
            due += pause.min(args.idle).div_f64(args.speed);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let (rows, columns) = Term::stdout().size();
            out.write_all(painter.paint(&moment.update, Size::new(columns, rows)).as_bytes())?;
            Ok(out.flush()?)
        })?;
        match last {
            Some(_) => write!(out, "{}", painter.leave())?,
            None => eprintln!("Session {} ran nothing to replay.", print::safe(&place.session)),
        }
        Ok(())
    };
    until_stopped(args.source.read(Id::Needed, replay).await)
}
