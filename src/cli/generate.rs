//! `skep generate`: prints the files of the repository that follow from the types.

use std::io::{self, Write};

use crate::{api, event::EVENT_TYPES};

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// The Honeypot CustomResourceDefinition
    Crd,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let text = match args.file {
        File::Crd => serde_yaml::to_string(&api::crd(EVENT_TYPES))?,
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}
