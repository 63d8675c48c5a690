//! `skep generate`: prints the files of the repository that follow from the types.

use std::io::{self, Write};

use crate::{
    api,
    event::{EVENT_TYPES, Event},
    evidence::format::{Changes, Frame, Metadata, Seal},
};

#[derive(clap::Args)]
pub struct Args {
    file: File,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum File {
    /// The Honeypot CustomResourceDefinition
    Crd,
    /// The reference page for Honeypots
    Reference,
    /// The reference page for events
    Events,
    /// The JSON Schema of an event
    Event,
    /// That of a line of recording.jsonl
    Recording,
    /// That of metadata.json
    Metadata,
    /// That of changes.json
    Changes,
    /// That of seal.json
    Seal,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let text = match args.file {
        File::Crd => serde_yaml::to_string(&api::crd(EVENT_TYPES))?,
        File::Events => crate::event::reference(),
        File::Event => schema::<Event>()?,
        File::Recording => schema::<Frame>()?,
        File::Metadata => schema::<Metadata>()?,
        File::Changes => schema::<Changes>()?,
        File::Seal => schema::<Seal>()?,
        File::Reference => api::reference(&api::crd(EVENT_TYPES)),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

fn schema<T: schemars::JsonSchema>() -> serde_json::Result<String> {
    serde_json::to_string_pretty(&schemars::schema_for!(T)).map(|json| json + "\n")
}
