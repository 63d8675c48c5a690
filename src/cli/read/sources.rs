//! `skep sources`: lists every address that connected, whether or not it got in.

use super::Listed;
use super::filters::Visitors;
use super::groups::{self, By};
use super::source::{Id, Reading, Source};
use crate::review::question::Narrowing;
use crate::review::term::Kind;

#[derive(clap::Args)]
#[command(mut_arg("search", |search| search.help("With this text in the address, or in this CIDR")))]
pub struct Args {
    /// The order
    #[arg(long, default_value = "count")]
    sort: By,
    #[command(flatten)]
    listed: Listed,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Visitors,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (narrowing, filter) = args.filters.question()?;
    let narrowing = Narrowing { sort: Some(args.sort.into()), ..narrowing };
    let list = move |reading: Reading| groups::list(&reading, Kind::Source, (&narrowing, &filter), &args.listed);
    args.source.read(Id::Never, list).await
}
