//! `skep verify`: checks the seals, and names what was altered or is missing.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Serialize;

use super::Output;
use super::print::{self, safe, toned};
use super::source::{Id, Reading, Source};
use crate::review::describe::Tone;
use crate::review::request::{Fault, Row, Verdict};
use crate::review::verify::Seals;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
pub struct Args {
    /// Also compare each seal with its hash in this copy of the listener's standard output
    #[arg(long, value_name = "PATH")]
    log: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

/// The reports of all stores, as one.
#[derive(Default, Serialize)]
struct Sum {
    intact: usize,
    open: usize,
    in_log: usize,
    damaged: Vec<Damaged>,
}

#[derive(Serialize)]
struct Damaged {
    #[serde(flatten)]
    row: Row<Verdict>,
    /// Which copy of the session it is.
    store: String,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let check = move |reading: Reading| {
        let log = args.log.as_deref().map(seals).transpose()?.unwrap_or_default();
        let progress = print::Progress::count("Verifying");
        let reports = reading.view.verify(reading.id.as_deref(), &log, &|done, total| {
            progress.0.set_length(total as u64);
            progress.0.set_position(done as u64);
        })?;
        drop(progress);
        let (out, mut sum) = (&mut print::stdout(), Sum::default());
        let mut printed = Ok(());
        for (member, report) in reports {
            if reading.is_wide && !args.output.is_json() {
                let counts = counts(report.intact, report.damaged.len(), report.open);
                printed = printed.and_then(|()| Ok(writeln!(out, "{}: {counts}", safe(&member.label))?));
            }
            (sum.intact, sum.open, sum.in_log) =
                (sum.intact + report.intact, sum.open + report.open, sum.in_log + report.in_log);
            let store = &member.label;
            sum.damaged
                .extend(member.named(report.damaged).into_iter().map(|row| Damaged { row, store: store.clone() }));
        }
        let printed = printed.and_then(|()| match args.output.is_json() {
            true => print::json(out, &sum),
            false => text(out, &sum, args.log.is_some(), reading.is_wide),
        });
        let printed = printed.and_then(|()| Ok(out.flush()?));
        // Before a closed pipe, which is no failure, could hide it.
        ensure!(sum.damaged.is_empty(), "the evidence is not as it was sealed");
        reading.ensure_whole().and(printed)
    };
    args.source.read(Id::Optional, check).await
}

fn seals(path: &Path) -> anyhow::Result<Seals> {
    let log = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let seals = Seals::from_log(BufReader::new(log))?;
    ensure!(!seals.is_empty(), "{} has no session.closed event with a seal", path.display());
    Ok(seals)
}

fn text(out: &mut dyn Write, sum: &Sum, with_log: bool, is_wide: bool) -> anyhow::Result<()> {
    for Damaged { row, .. } in &sum.damaged {
        let honeypot = if is_wide { format!("{}  ", safe(&row.name())) } else { String::new() };
        for problem in &row.item.problems {
            let fault = match problem.problem {
                Fault::Altered => "altered",
                Fault::Missing => "missing",
                Fault::Unexpected => "unexpected",
            };
            let (session, fault) = (safe(&row.item.session), toned(Tone::Alarm, format!("{fault:10}")));
            writeln!(out, "{session}  {honeypot}{fault}  {}", safe(&problem.path))?;
        }
    }
    let log = if with_log { format!("; {} compared with the log", sum.in_log) } else { String::new() };
    Ok(writeln!(out, "Sessions: {}{log}.", counts(sum.intact, sum.damaged.len(), sum.open))?)
}

fn counts(intact: usize, damaged: usize, open: usize) -> String {
    format!("{intact} intact, {damaged} damaged, {open} not sealed yet")
}
