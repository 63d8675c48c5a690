//! `skep cat`: prints a captured file so that nothing in it can act on the terminal.

use std::io::Write;

use super::print;
use super::source::{Id, Reading, Source};
use crate::review::capture::{Capture, READ_BYTES};
use crate::review::describe::{Tone, size};

/// What is shown in hex of a binary, before its strings.
const HEAD_BYTES: usize = 256;
const PART_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_a_hash))]
#[command(group = clap::ArgGroup::new("view").args(["text", "hex", "strings"]))]
pub struct Args {
    /// As text, with control characters spelled out [default for text]
    #[arg(long)]
    text: bool,
    /// All of it in hex [default for a binary: its start, and then its strings]
    #[arg(long)]
    hex: bool,
    /// Its runs of four or more printable characters
    #[arg(long)]
    strings: bool,
    #[command(flatten)]
    source: Source,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let show = move |reading: Reading| {
        let progress = print::Progress::spinner("Reading");
        let file = Capture::open(&reading.client, &reading.id.unwrap_or_default().to_ascii_lowercase())?;
        drop(progress);
        let kind = file.program().map_or(file.file_type().into(), |program| program.description);
        eprintln!("{}: {}, {kind}", file.sha256, size(file.size));
        let mut out = print::stdout();
        let view = match (args.hex, args.strings) {
            (true, _) => Capture::hex,
            (_, true) => Capture::strings,
            _ if args.text || file.is_text() => Capture::text,
            _ => {
                file.hex(0, HEAD_BYTES).0.iter().try_for_each(|line| writeln!(out, "{line}"))?;
                writeln!(out, "\n{}", print::toned(Tone::Command, "Strings"))?;
                Capture::strings
            }
        };
        let mut offset = 0;
        while offset < file.bytes.len() {
            let (lines, next) = view(&file, offset, PART_BYTES);
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
            offset = next;
        }
        out.flush()?;
        if file.size > READ_BYTES {
            print::warn(&format!("only its first {} are shown; `skep files --fetch` saves it all", size(READ_BYTES)));
        }
        Ok(())
    };
    args.source.read(Id::Hash, show).await
}
