//! `skep mark`: notes beside a session that it was reviewed, is to be kept, or anything else.

use std::io::Write;

use anyhow::Context;

use super::source::{Id, Reading, Source};
use super::{Output, print};
use crate::evidence::marks::Change;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_an_id))]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Args {
    /// Mark it as reviewed, so that --unreviewed passes it over
    #[arg(long, group = "change", conflicts_with = "no_reviewed")]
    reviewed: bool,
    /// Take that back
    #[arg(long, group = "change", alias = "unreviewed")]
    no_reviewed: bool,
    /// Keep it, and its captures, from retention
    #[arg(long, group = "change", conflicts_with = "no_keep")]
    keep: bool,
    /// Take that back
    #[arg(long, group = "change")]
    no_keep: bool,
    /// Set its note, in place of any earlier one; '' removes it
    #[arg(long, value_name = "TEXT", group = "change", allow_hyphen_values = true)]
    note: Option<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let choice = |yes: bool, no: bool| (yes || no).then_some(yes);
    let (reviewed, kept) = (choice(args.reviewed, args.no_reviewed), choice(args.keep, args.no_keep));
    let change = Change { reviewed, kept, note: args.note };
    let mark = move |reading: Reading| {
        let mark = reading.view.mark(&reading.id.unwrap_or_default(), Some(change))?.context("no mark came back")?;
        let mut out = std::io::stdout();
        if args.output.is_json() {
            return print::json(&mut out, &mark);
        }
        let state = print::mark(&mark.marked).unwrap_or_else(|| "no mark".into());
        Ok(writeln!(out, "{}", print::safe(&format!("{}: {state}", mark.place.session)))?)
    };
    args.source.read(Id::Needed, mark).await
}
