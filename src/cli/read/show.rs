//! `skep show`: one session as a timeline.

use std::collections::HashMap;
use std::io::{self, Write};

use console::Style;

use super::Output;
use super::print::{self, safe, styled, toned};
use super::source::{Id, Reading, Source};
use crate::event::{Body, for_terminal};
use crate::evidence::format::{Change, ChangeKind, Indicators};
use crate::review::describe::{self, Tone, cut_short, duration, outcome, short};
use crate::review::rules::Tag;
use crate::review::timeline::agent::Agent;
use crate::review::timeline::outline::{Kind, Outline, Row};
use crate::review::timeline::{self, Item, Run, Timeline};
use crate::review::view::Annotations;

/// Of each command's input, and of its output.
const EXCERPT_BYTES: usize = 64 * 1024;
const EXCERPT_LINES: usize = 40;
/// More than this many things of one kind in a row are folded, down to the first few.
const FOLD_OVER: usize = 20;
const FOLD_TO: usize = 5;
/// As wide as a time and a label.
const INDENT: &str = "                    ";
/// As wide as the kind of a change or an indicator.
const LIST_INDENT: &str = "            ";

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_an_id))]
pub struct Args {
    /// Show all of each command's output, and fold no run of events, changes or indicators
    #[arg(long)]
    full: bool,
    /// Also show every program that was executed, and details such as each MCP connection
    #[arg(long)]
    processes: bool,
    /// Show only events of these kinds, all of them, and no tags, changes or indicators
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    kind: Vec<Kind>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    session: Timeline,
    #[serde(flatten)]
    annotations: Annotations,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (bytes, lines) = if args.full { (usize::MAX, usize::MAX) } else { (EXCERPT_BYTES, EXCERPT_LINES) };
    let show = move |reading: Reading| {
        let progress = print::Progress::spinner("Reading");
        let place = reading.place()?;
        let (session, annotations) =
            (timeline::load(&reading.client, &place, bytes)?, reading.view.annotations(&place)?);
        drop(progress);
        let out = &mut print::stdout();
        if args.output.is_json() {
            print::json(out, &Shown { session, annotations })?;
        } else {
            let outline = Outline::of(&session);
            let is_wanted = |row: &&Row| match row.kind {
                _ if matches!(row.item.event.body, Body::CommandFinished(_)) => false,
                kind if !args.kind.is_empty() && !args.kind.contains(&kind) => false,
                kind => !row.detail || args.processes || kind == Kind::Process && !args.kind.is_empty(),
            };
            let rows: Vec<_> = outline.timeline.iter().filter(is_wanted).collect();
            let folding = Folding { is_on: !args.full && args.kind.is_empty() };
            header(out, &session)?;
            agent(out, &outline.agent)?;
            print::mark(&annotations.marked).iter().try_for_each(|mark| writeln!(out, "Marked: {}", safe(mark)))?;
            writeln!(out)?;
            for stretch in rows.split_inclusive(|row| row.item.description.tone == Tone::Command) {
                events(out, stretch, folding, lines)?;
            }
            if args.kind.is_empty() {
                tags(out, &annotations.tags)?;
                changes(out, &outline, folding)?;
                indicators(out, &session.metadata.indicators, folding)?;
            }
        }
        Ok(out.flush()?)
    };
    args.source.read(Id::Needed, show).await
}

#[derive(Clone, Copy)]
struct Folding {
    is_on: bool,
}

impl Folding {
    /// How many of `count` things of one kind are shown.
    fn shown(self, count: usize) -> usize {
        if self.is_on && count > FOLD_OVER { FOLD_TO } else { count }
    }

    /// Says how many are not.
    fn rest(self, out: &mut dyn Write, indent: &str, count: usize) -> io::Result<()> {
        match count - self.shown(count) {
            0 => Ok(()),
            left => writeln!(out, "{indent}{}", toned(Tone::Quiet, format!("… and {left} more; --full shows them"))),
        }
    }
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
    writeln!(out, "{} UTC, {end}{}", print::time(metadata.started), if *sealed { ", sealed" } else { "" })
}

fn agent(out: &mut dyn Write, Agent { user_agents, credentials, clipped }: &Agent) -> io::Result<()> {
    user_agents.iter().try_for_each(|name| writeln!(out, "User agent: {name}"))?;
    credentials.iter().try_for_each(|credential| writeln!(out, "Credential: {credential}"))?;
    if *clipped {
        writeln!(out, "{}", toned(Tone::Quiet, "There are more; -o json has every request's headers."))?;
    }
    Ok(())
}

fn tags(out: &mut dyn Write, tags: &[Tag]) -> io::Result<()> {
    if !tags.is_empty() {
        writeln!(out, "\n{}", toned(Tone::Command, "Tags"))?;
    }
    for Tag { tag, technique, event, .. } in tags {
        let (name, time) =
            (format!("{tag:16}  {:9}", technique.as_deref().unwrap_or("-")), event.time.0.strftime("%H:%M:%S"));
        let cause = console::truncate_str(&safe(&event.text), 80, "…").into_owned();
        writeln!(out, "  {}  {}  {cause}", safe(&name), toned(Tone::Quiet, time))?;
    }
    Ok(())
}

/// The events up to a command, and that command.
fn events(out: &mut dyn Write, rows: &[&Row], folding: Folding, most: usize) -> io::Result<()> {
    let (mut counts, mut met) = (HashMap::<_, usize>::new(), HashMap::<_, usize>::new());
    rows.iter().for_each(|row| *counts.entry(row.item.description.label).or_default() += 1);
    for row in rows {
        let label = row.item.description.label;
        let (count, number) = (counts.get(label).copied().unwrap_or_default(), met.entry(label).or_default());
        *number += 1;
        if *number <= folding.shown(count) {
            entry(out, row, most)?;
        }
        if *number == folding.shown(count) {
            folding.rest(out, INDENT, count)?;
        }
    }
    Ok(())
}

fn entry(out: &mut dyn Write, Row { item, call, .. }: &Row, most: usize) -> io::Result<()> {
    let Item { event, description, run } = item;
    let (time, tone) = (toned(Tone::Quiet, event.time.0.strftime("%H:%M:%S")), description.tone);
    write!(out, "{time}  {}  ", toned(tone, format!("{:8}", description.label)))?;
    let (Body::CommandStarted { command, inferred, .. }, Some(run)) = (&event.body, run) else {
        return writeln!(out, "{}", toned(tone, &description.text));
    };
    writeln!(out, "{}", toned(tone, describe::lines(command.bytes()).join(&format!("\n{INDENT}"))))?;
    call.iter().try_for_each(|call| writeln!(out, "{INDENT}{}", toned(Tone::Quiet, format!("for {call}"))))?;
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

fn changes(out: &mut dyn Write, Outline { changes, .. }: &Outline, folding: Folding) -> io::Result<()> {
    if !changes.is_empty() {
        writeln!(out, "\n{}", toned(Tone::Command, "Changes at the end"))?;
    }
    for (kind, what) in
        [(ChangeKind::Modified, "modified"), (ChangeKind::Deleted, "deleted"), (ChangeKind::Added, "added")]
    {
        let all: Vec<_> = changes.iter().filter(|each| each.change.change == kind).collect();
        all.iter().take(folding.shown(all.len())).try_for_each(|each| change(out, what, each.change, &each.access))?;
        folding.rest(out, LIST_INDENT, all.len())?;
    }
    Ok(())
}

fn change(out: &mut dyn Write, what: &str, change: &Change, access: &str) -> io::Result<()> {
    let target = change.target.as_ref().map(|target| format!(" -> {}", for_terminal(target.bytes())));
    let hash = change.sha256.as_deref().map(|sha256| format!("  {}", safe(short(sha256)))).unwrap_or_default();
    let cut = cut_short(change.truncated, change.size.unwrap_or(0), change.original_size);
    let facts = toned(Tone::Quiet, safe(&format!("({}, {access}{cut})", change.kind)));
    writeln!(out, "  {what:8}  {}{}{hash}  {facts}", for_terminal(change.path.bytes()), target.unwrap_or_default())?;
    for line in describe::lines(change.diff.as_deref().unwrap_or_default().as_bytes()) {
        let style = match line.chars().next() {
            Some('+') => Style::new().green(),
            Some('-') => Style::new().red(),
            _ => Style::new().dim(),
        };
        writeln!(out, "{LIST_INDENT}{}", styled(style, line))?;
    }
    Ok(())
}

fn indicators(out: &mut dyn Write, found: &Indicators, folding: Folding) -> io::Result<()> {
    let Indicators { urls, addresses, domains, keys, hashes } = found;
    if *found != Indicators::default() {
        writeln!(out, "\n{}", toned(Tone::Command, "Indicators"))?;
    }
    for (kind, values) in
        [("url", urls), ("address", addresses), ("domain", domains), ("key", keys), ("sha256", hashes)]
    {
        let mut shown = values.iter().take(folding.shown(values.len()));
        shown.try_for_each(|value| writeln!(out, "  {kind:8}  {}", safe(value)))?;
        folding.rest(out, LIST_INDENT, values.len())?;
    }
    Ok(())
}
