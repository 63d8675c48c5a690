//! `skep show`: one session as a timeline.

use std::io::{self, Write};

use console::Style;

use super::Output;
use super::print::{self, safe, styled, toned};
use super::source::{Id, Reading, Source};
use crate::event::{Body, for_terminal};
use crate::evidence::format::{Change, ChangeKind, Indicators};
use crate::review::describe::{self, Tone, duration, outcome, short};
use crate::review::timeline::{self, Item, Run, Timeline};

/// Of each command's input, and of its output.
const EXCERPT_BYTES: usize = 64 * 1024;
const EXCERPT_LINES: usize = 40;
/// As wide as a time and a label.
const INDENT: &str = "                    ";

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_an_id))]
pub struct Args {
    /// Show all of each command's output
    #[arg(long)]
    full: bool,
    /// Also show every program that was executed
    #[arg(long)]
    processes: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (bytes, lines) = if args.full { (usize::MAX, usize::MAX) } else { (EXCERPT_BYTES, EXCERPT_LINES) };
    let show = move |reading: Reading| {
        let progress = print::Progress::spinner("Reading");
        let session = timeline::load(&reading.client, &reading.place()?, bytes)?;
        drop(progress);
        let out = &mut print::stdout();
        if args.output.is_json() {
            print::json(out, &session)?;
        } else {
            header(out, &session)?;
            for item in &session.timeline {
                match item.event.body {
                    Body::CommandFinished(_) => {}
                    Body::ProcessStarted(_) | Body::FileOriginal { .. } if !args.processes => {}
                    _ => entry(out, item, lines)?,
                }
            }
            changes(out, &session.changes)?;
            indicators(out, &session.metadata.indicators)?;
        }
        Ok(out.flush()?)
    };
    args.source.read(Id::Needed, show).await
}

fn header(out: &mut dyn Write, Timeline { metadata, sealed, .. }: &Timeline) -> io::Result<()> {
    let (origin, name) = (&metadata.origin, toned(Tone::Command, format!("Session {}", safe(&metadata.session))));
    let honeypot = safe(&origin.sensor());
    writeln!(
        out,
        "{name}: {} as {} over {} to {honeypot}",
        origin.src_ip,
        safe(&metadata.username),
        origin.protocol.as_str()
    )?;
    let end = match (metadata.ended, metadata.end_reason) {
        (Some(ended), Some(reason)) => {
            format!("for {}, ended by {reason}", duration(ended.millis_since(metadata.started)))
        }
        _ => "still open".into(),
    };
    writeln!(out, "{} UTC, {end}{}\n", print::time(metadata.started), if *sealed { ", sealed" } else { "" })
}

fn entry(out: &mut dyn Write, Item { event, description, run }: &Item, most: usize) -> io::Result<()> {
    let (time, tone) = (toned(Tone::Quiet, event.time.0.strftime("%H:%M:%S")), description.tone);
    write!(out, "{time}  {}  ", toned(tone, format!("{:8}", description.label)))?;
    let (Body::CommandStarted { command, inferred, .. }, Some(run)) = (&event.body, run) else {
        return writeln!(out, "{}", toned(tone, &description.text));
    };
    writeln!(out, "{}", toned(tone, describe::lines(command.bytes()).join(&format!("\n{INDENT}"))))?;
    let Run { input, output, clipped, finished } = run;
    for (mark, lines) in [("<", input), ("│", output)] {
        lines.iter().take(most).try_for_each(|line| writeln!(out, "{INDENT}{} {line}", toned(Tone::Quiet, mark)))?;
    }
    let notes = [
        Some(finished.as_ref().map_or("no end recorded".into(), outcome)),
        inferred.then(|| "read off the screen".into()),
        (*clipped || input.len().max(output.len()) > most).then(|| "--full shows the rest".into()),
    ];
    let notes: Vec<String> = notes.into_iter().flatten().collect();
    writeln!(out, "{INDENT}{}", toned(Tone::Quiet, format!("└ {}", notes.join("; "))))
}

fn changes(out: &mut dyn Write, changes: &[Change]) -> io::Result<()> {
    if !changes.is_empty() {
        writeln!(out, "\n{}", toned(Tone::Command, "Changes at the end"))?;
    }
    for change in changes {
        let what = match change.change {
            ChangeKind::Added => "added",
            ChangeKind::Modified => "modified",
            ChangeKind::Deleted => "deleted",
        };
        let target = change.target.as_ref().map(|target| format!(" -> {}", for_terminal(target.bytes())));
        let hash = change.sha256.as_deref().map(|sha256| format!("  {}", safe(short(sha256)))).unwrap_or_default();
        let cut = if change.truncated { ", cut short" } else { "" };
        let facts = toned(Tone::Quiet, safe(&format!("({}, {}{cut})", change.kind, change.mode)));
        writeln!(
            out,
            "  {what:8}  {}{}{hash}  {facts}",
            for_terminal(change.path.bytes()),
            target.unwrap_or_default()
        )?;
        for line in describe::lines(change.diff.as_deref().unwrap_or_default().as_bytes()) {
            let style = match line.chars().next() {
                Some('+') => Style::new().green(),
                Some('-') => Style::new().red(),
                _ => Style::new().dim(),
            };
            writeln!(out, "            {}", styled(style, line))?;
        }
    }
    Ok(())
}

fn indicators(out: &mut dyn Write, found: &Indicators) -> io::Result<()> {
    let Indicators { urls, addresses, domains, keys, hashes } = found;
    if *found != Indicators::default() {
        writeln!(out, "\n{}", toned(Tone::Command, "Indicators"))?;
    }
    for (kind, values) in
        [("url", urls), ("address", addresses), ("domain", domains), ("key", keys), ("sha256", hashes)]
    {
        values.iter().try_for_each(|value| writeln!(out, "  {kind:8}  {}", safe(value)))?;
    }
    Ok(())
}
