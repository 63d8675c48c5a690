//! `skep new`: lists what was first seen in a period.

use std::collections::BTreeMap;
use std::io::Write;

use super::source::{Id, Reading, Source};
use super::{Output, groups, print};
use crate::event::Time;
use crate::review::describe::Tone;
use crate::review::filter::{Filter, parse_since, parse_time};
use crate::review::question::Narrowing;
use crate::review::request::Page;
use crate::review::term::Kind;
use crate::review::view::Listing;

const TABLE_ROWS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The period's start: an age (90m, 7d), a date or a time, in UTC unless it has an offset [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Time>,
    /// Its end [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// At most this many of each kind; 0 for all [default: 10 as text, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

pub async fn run(Args { since, until, limit, output, source }: Args) -> anyhow::Result<()> {
    let (narrowing, mut filter) =
        (Narrowing { new: true, ..Narrowing::default() }, Filter { since, until, ..Filter::default() });
    narrowing.settle(&mut filter)?;
    let page = Page { limit: output.rows(limit, TABLE_ROWS), ..Page::default() };
    let list = move |reading: Reading| {
        let progress = print::Progress::spinner("Searching");
        let lists = reading.view.groups(&Kind::LISTED.map(|(kind, _)| kind), &narrowing, &filter, page)?;
        drop(progress);
        let lists = Kind::LISTED.map(|(_, name)| name).into_iter().zip(lists);
        let mut out = std::io::stdout();
        if output.is_json() {
            return print::json(&mut out, &BTreeMap::from_iter(lists.map(|(name, list)| (name, list.rows))));
        }
        writeln!(out, "First seen since {} UTC", print::time(filter.since.unwrap_or_else(Time::now)))?;
        for (name, Listing { heading, rows }) in lists {
            let rest = if heading.total > rows.len() {
                format!(" ({} shown; --limit 0 shows all)", rows.len())
            } else {
                String::new()
            };
            writeln!(
                out,
                "\n{}{rest}",
                print::toned(Tone::Command, format!("New {}: {}", name.replace("url", "URL"), heading.total))
            )?;
            if !rows.is_empty() {
                groups::table(&rows, reading.is_wide)?;
            }
        }
        Ok(())
    };
    source.read(Id::Never, list).await
}
