//! `skep files`: lists captured files, and fetches them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::source::{Id, Reading, Source};
use super::{Filters, Output, print};
use crate::event::{Body, Capture, Event};
use crate::evidence::hash::is_sha256;
use crate::review::client::Client;
use crate::review::describe::size;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
pub struct Args {
    /// Also fetch them into this directory, each named by its hash and not executable
    #[arg(long, value_name = "DIR")]
    fetch: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let list = move |reading: Reading| {
        let (client, mut filter) = args.filters.apply(&reading)?;
        let progress = print::Progress::spinner("Searching");
        filter.id = filter.id.map(|id| client.locate(&id)).transpose()?.map(|place| place.session);
        let hash = filter.hash.clone().unwrap_or_default().to_ascii_lowercase();
        let mut events: Vec<_> = client.events(filter, &["file.captured"])?.collect::<Result<_, _>>()?;
        events.retain(|event| capture(event).is_some_and(|file| file.sha256.starts_with(&hash)));
        drop(progress);
        if let Some(dir) = &args.fetch {
            fetch_all(&client, events.iter().filter_map(capture).map(|file| file.sha256.as_str()).collect(), dir)?;
        }
        match (args.output.is_json(), events.is_empty()) {
            (true, _) => print::json_array(events.iter().map(Ok))?,
            (false, true) => eprintln!("No captured files found."),
            (false, false) => table(&events, reading.is_wide)?,
        }
        Ok(())
    };
    args.source.read(Id::Optional, list).await
}

fn capture(event: &Event) -> Option<&Capture> {
    match &event.body {
        Body::FileCaptured(capture) => Some(capture),
        _ => None,
    }
}

fn table(events: &[Event], is_wide: bool) -> anyhow::Result<()> {
    let rows = events.iter().filter_map(|event| {
        let file = capture(event)?;
        let cells = [
            file.sha256.clone(),
            event.session.clone().unwrap_or_default(),
            size(file.size) + if file.truncated { " (cut)" } else { "" },
            file.via.as_str().into(),
            file.file_type.clone(),
            file.path.lossy().into(),
        ];
        Some((event.origin.sensor(), cells))
    });
    print::table(["SHA256", "SESSION", "SIZE", "VIA", "TYPE", "PATH"], rows.collect(), is_wide)
}

/// One file that is missing or damaged does not keep the others back.
fn fetch_all(client: &Client, hashes: BTreeSet<&str>, dir: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let (progress, mut failed) = (print::Progress::count("Fetching"), 0);
    progress.0.set_length(hashes.len() as u64);
    for sha256 in progress.0.wrap_iter(hashes.iter()) {
        if let Err(error) = fetch(client, sha256, dir) {
            print::warn(&print::safe(&format!("cannot fetch {sha256}: {error:#}")));
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} of {} files were not fetched", hashes.len());
    Ok(())
}

fn fetch(client: &Client, sha256: &str, dir: &Path) -> anyhow::Result<()> {
    ensure!(is_sha256(sha256), "that is no hash");
    // Only its owner may read and write a temporary file, and nobody may run it.
    let file = tempfile::NamedTempFile::new_in(dir)?;
    ensure!(client.capture(sha256, file.as_file())?, "its content does not have that hash");
    file.persist(dir.join(sha256))?;
    Ok(())
}
