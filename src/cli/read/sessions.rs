//! `skep sessions`: lists sessions, newest first.

use super::source::{Id, Reading, Source};
use super::{Filters, Output, print};
use crate::event::Reason;
use crate::review::describe::duration;
use crate::review::request::{Listed, Order, Page, Request, Row, Summary};

const TABLE_ROWS: usize = 100;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
pub struct Args {
    /// One line for each script, the least seen first
    #[arg(long)]
    group: bool,
    /// At most this many; 0 for all [default: 100 as text, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let limit = args.limit.or((!args.output.is_json()).then_some(TABLE_ROWS)).filter(|&limit| limit > 0);
    let page = Page { order: if args.group { Order::Rarest } else { Order::Newest }, offset: 0, limit };
    let list = move |reading: Reading| {
        let (client, filter) = args.filters.apply(&reading)?;
        let (is_search, progress) = (filter.search.is_some(), print::Progress::spinner("Searching"));
        let (total, sessions) = client.counted::<Row>(Request::Sessions { filter, page })?;
        drop(progress);
        if args.output.is_json() {
            return print::json_array(sessions);
        }
        let sessions: Vec<_> = sessions.collect::<Result<_, _>>()?;
        match (total, args.group) {
            (0, _) if is_search => {
                eprintln!(
                    "No sessions found. `skep export --format jsonl --search` also finds refused logins and requests."
                );
            }
            (0, _) => eprintln!("No sessions found."),
            (_, true) => scripts(&sessions, reading.is_wide)?,
            (_, false) => table(&sessions, reading.is_wide)?,
        }
        if args.limit.is_none() && total > TABLE_ROWS {
            eprintln!("{TABLE_ROWS} of {total} shown; --limit 0 shows all.");
        }
        Ok(())
    };
    args.source.read(Id::Optional, list).await
}

fn table(sessions: &[Row], is_wide: bool) -> anyhow::Result<()> {
    let rows = sessions.iter().map(|row| {
        let Listed { summary, script_sessions } = &row.item;
        let cells = [
            summary.session.clone(),
            print::time(summary.started),
            summary.ended.map_or("open".into(), |ended| duration(ended.millis_since(summary.started))),
            summary.protocol.as_str().into(),
            summary.src_ip.to_string(),
            console::truncate_str(&print::safe(&summary.username), 16, "…").into(),
            summary.counts.commands.to_string(),
            summary.counts.files.to_string(),
            if *script_sessions == 0 { "-".into() } else { script_sessions.to_string() },
            commands(summary),
        ];
        (row.name(), cells)
    });
    let header = ["SESSION", "STARTED (UTC)", "LASTED", "VIA", "SOURCE", "USER", "CMDS", "FILES", "SEEN", "RAN"];
    print::table(header, rows.collect(), is_wide)
}

fn scripts(sessions: &[Row], is_wide: bool) -> anyhow::Result<()> {
    let rows = sessions.iter().map(|row| {
        let Listed { summary, script_sessions } = &row.item;
        let script = summary.script.clone().unwrap_or_default();
        let (seen, started) = (script_sessions.to_string(), print::time(summary.started));
        (row.name(), [script, seen, summary.session.clone(), started, commands(summary)])
    });
    print::table(["SCRIPT", "SEEN", "LATEST SESSION", "STARTED (UTC)", "RAN"], rows.collect(), is_wide)
}

fn commands(summary: &Summary) -> String {
    if summary.end_reason == Some(Reason::Damaged) {
        return "(damaged: see skep verify)".into();
    }
    let uploads =
        summary.files.iter().filter(|_| summary.commands.is_empty()).map(|file| format!("upload {}", file.path));
    let all = summary.commands.iter().cloned().chain(uploads).collect::<Vec<_>>().join("; ");
    console::truncate_str(&print::safe(&all), 160, "…").into()
}
