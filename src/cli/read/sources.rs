//! `skep sources`: lists every address that connected, whether or not it got in.

use super::groups::{self, Grouped};
use super::source::{Id, Reading};
use crate::review::term::Kind;

#[derive(clap::Args)]
#[command(mut_arg("search", |search| search.help("With this text in the address, or in this CIDR")))]
pub struct Args {
    #[command(flatten)]
    grouped: Grouped,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (source, listed, narrowing, filter) = args.grouped.parts()?;
    let list = move |reading: Reading| groups::list(&reading, Kind::Source, (&narrowing, &filter), &listed);
    source.read(Id::Never, list).await
}
