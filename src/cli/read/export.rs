//! `skep export`: writes evidence in another tool's format.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::filters::Filters;
use super::print;
use super::source::{Id, Reading, Source};
use crate::review::export::{self, Format};

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
pub struct Args {
    /// What to write
    #[arg(long)]
    format: Format,
    /// Write to this file, which appears only once it is whole [default: standard output]
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let on_screen = args.file.is_none() && io::stdout().is_terminal();
    ensure!(!(on_screen && args.format == Format::Archive), "an archive is binary: give --file PATH, or redirect it");
    let export = move |reading: &Reading| {
        let (client, filter) = args.filters.apply(reading)?;
        let write = |out: &mut dyn Write| -> anyhow::Result<()> {
            let progress = print::Progress::bytes("Exporting");
            if on_screen {
                progress.0.finish_and_clear();
            }
            let mut out = BufWriter::new(progress.0.wrap_write(out));
            export::write(&client, filter, args.format, &mut out)?;
            Ok(out.flush()?)
        };
        let Some(path) = args.file else { return write(&mut io::stdout().lock()) };
        let cannot = || format!("cannot write {}", path.display());
        // A device or a named pipe must not be replaced.
        if path.metadata().is_ok_and(|there| !there.is_file()) {
            return write(&mut std::fs::File::create(&path).with_context(cannot)?);
        }
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).with_context(cannot)?;
        write(&mut file)?;
        if reading.ensure_whole().is_err() {
            let partial = path.with_added_extension("partial");
            file.persist(&partial).with_context(cannot)?;
            bail!("some of the evidence was left out, so the rest is in {}", partial.display());
        }
        file.persist(&path).map(drop).with_context(cannot)
    };
    args.source.read(Id::Optional, |reading| export(&reading).and_then(|()| reading.ensure_whole())).await
}
