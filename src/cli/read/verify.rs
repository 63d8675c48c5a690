//! `skep verify`: checks the seals, and names what was altered or is missing.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::Output;
use super::print::{self, safe, toned};
use super::source::Subject;
use crate::review::client::Client;
use crate::review::describe::Tone;
use crate::review::request::Fault;
use crate::review::verify::{Report, Seals, verify};

#[derive(clap::Args)]
pub struct Args {
    /// Also compare each seal with its hash in this copy of the listener's standard output
    #[arg(long, value_name = "PATH")]
    log: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    subject: Subject,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (source, id) = args.subject.split();
    let check = move |client: Client| {
        let log = args.log.as_deref().map(seals).transpose()?.unwrap_or_default();
        let progress = print::Progress::count("Verifying");
        let report = verify(&client, id.as_deref(), log, &|done, total| {
            progress.0.set_length(total as u64);
            progress.0.set_position(done as u64);
        })?;
        drop(progress);
        let out = &mut print::stdout();
        let printed =
            if args.output.is_json() { print::json(out, &report) } else { text(out, &report, args.log.is_some()) };
        let printed = printed.and_then(|()| Ok(out.flush()?));
        // Before a closed pipe, which is no failure, could hide it.
        ensure!(report.damaged.is_empty(), "the evidence is not as it was sealed");
        printed
    };
    source.read(check).await
}

fn seals(path: &Path) -> anyhow::Result<Seals> {
    let log = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let seals = Seals::from_log(BufReader::new(log))?;
    ensure!(!seals.is_empty(), "{} has no session.closed event with a seal", path.display());
    Ok(seals)
}

fn text(out: &mut dyn Write, Report { intact, open, in_log, damaged }: &Report, with_log: bool) -> anyhow::Result<()> {
    for verdict in damaged {
        for problem in &verdict.problems {
            let fault = match problem.problem {
                Fault::Altered => "altered",
                Fault::Missing => "missing",
                Fault::Unexpected => "unexpected",
            };
            writeln!(
                out,
                "{}  {}  {}",
                safe(&verdict.session),
                toned(Tone::Alarm, format!("{fault:10}")),
                safe(&problem.path)
            )?;
        }
    }
    let log = if with_log { format!("; {in_log} compared with the log") } else { String::new() };
    Ok(writeln!(out, "Sessions: {intact} intact, {} damaged, {open} not sealed yet{log}.", damaged.len())?)
}
