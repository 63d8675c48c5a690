//! `skep sessions`: lists sessions, newest or most interesting first.

use super::filters::Filters;
use super::print;
use super::source::{Id, Reading, Source};
use crate::event::Reason;
use crate::review::describe::duration;
use crate::review::question::{Narrowing, Sort};
use crate::review::request::{Listed, Order, Page, Request, Row, Summary};
use crate::review::view::{Assessed, Assessment};

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
pub struct Args {
    /// One line for each script, the least seen first
    #[arg(long)]
    group: bool,
    /// The order
    #[arg(long, default_value = "newest")]
    sort: By,
    #[command(flatten)]
    listed: super::Listed,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    /// By when they started
    Newest,
    /// The one that most deserves a person first, with the reasons
    Interest,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let page = Page { order: if args.group { Order::Rarest } else { Order::Newest }, ..args.listed.page() };
    let list = move |reading: Reading| {
        let (narrowing, filter) = args.filters.question(&reading)?;
        let narrowing = Narrowing { sort: (args.sort == By::Interest).then_some(Sort::Interest), ..narrowing };
        let table = match (args.sort, args.group) {
            (By::Interest, _) => triage,
            (_, true) => scripts,
            _ if narrowing.asks_of_conduct() => triage,
            _ => table,
        };
        let (is_search, progress) = (filter.search.is_some(), print::Progress::spinner("Searching"));
        let (total, sessions) = reading.client.narrowed(narrowing)?.counted(Request::Sessions { filter, page })?;
        drop(progress);
        args.listed.print("sessions", total, sessions, |sessions| table(sessions, reading.is_wide))?;
        if total == 0 && is_search && !args.listed.output.is_json() {
            eprintln!("`skep export --format jsonl --search` also finds refused logins and requests.");
        }
        Ok(())
    };
    args.source.read(Id::Optional, list).await
}

fn triage(sessions: &[Row<Assessed>], is_wide: bool) -> anyhow::Result<()> {
    let rows = sessions.iter().map(|row| {
        let (summary, Assessment { interest, reasons, marked, .. }) = (&row.item.listed.summary, &row.item.assessment);
        let why = reasons.iter().map(|it| it.reason.as_str()).collect::<Vec<_>>().join(", ");
        let mark = print::mark(marked).unwrap_or_else(|| "-".into());
        let [mark, ran] = [(print::safe(&mark), 24), (commands(summary), 32)]
            .map(|(text, most)| console::truncate_str(&text, most, "…").into());
        let (started, source) = (print::time(summary.started), summary.src_ip.to_string());
        (row.name(), [summary.session.clone(), started, source, interest.to_string(), mark, ran, why])
    });
    print::table(["SESSION", "STARTED (UTC)", "SOURCE", "INTEREST", "MARK", "RAN", "WHY"], rows.collect(), is_wide)
}

fn table(sessions: &[Row<Assessed>], is_wide: bool) -> anyhow::Result<()> {
    let rows = sessions.iter().map(|row| {
        let Listed { summary, script_sessions } = &row.item.listed;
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

fn scripts(sessions: &[Row<Assessed>], is_wide: bool) -> anyhow::Result<()> {
    let rows = sessions.iter().map(|row| {
        let Listed { summary, script_sessions } = &row.item.listed;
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
    console::truncate_str(&print::safe(&summary.ran()), 160, "…").into()
}
