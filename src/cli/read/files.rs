//! `skep files`: lists captured files, and fetches them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::filters::Filters;
use super::source::{Id, Reading, Source};
use super::{Listed, groups, print};
use crate::event::{Body, Capture, Event, for_terminal};
use crate::evidence::hash::is_sha256;
use crate::review::client::Client;
use crate::review::describe::size;
use crate::review::request::Page;
use crate::review::term::Kind;
use crate::review::view::Subject;

#[derive(clap::Args)]
#[command(mut_arg("words", super::source::then_any_id))]
#[command(mut_arg("limit", |limit| limit.help("At most this many; 0 for all [default: all, but 100 with --group as text]")))]
pub struct Args {
    /// One line for each hash, with its names, its true type and when it was first seen; --new implies it
    #[arg(long)]
    group: bool,
    /// Also fetch them into this directory, each named by its hash and not executable
    #[arg(long, value_name = "DIR")]
    fetch: Option<PathBuf>,
    #[command(flatten)]
    listed: Listed,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let list = move |reading: Reading| {
        if args.group || args.filters.visitors.new {
            let (narrowing, filter) = args.filters.question(&reading)?;
            if let Some(dir) = &args.fetch {
                let all = reading.view.groups(&[Kind::File], &narrowing, &filter, Page::default())?;
                let hashes = all.iter().flat_map(|list| &list.rows).filter_map(|row| match &row.item.subject {
                    Subject::File(file) => Some(file.sha256.as_str()),
                    _ => None,
                });
                fetch_all(&reading.client, hashes.collect(), dir)?;
            }
            return groups::list(&reading, Kind::File, (&narrowing, &filter), &args.listed);
        }
        let progress = print::Progress::spinner("Searching");
        let (client, filter) = args.filters.apply(&reading)?;
        let hash = filter.hash.clone().unwrap_or_default().to_ascii_lowercase();
        let mut events: Vec<_> = client
            .events(filter, &["file.captured"])?
            .map(|event| event.map(Event::with_exact_bytes))
            .collect::<Result<_, _>>()?;
        events.retain(|event| capture(event).is_some_and(|file| file.sha256.starts_with(&hash)));
        drop(progress);
        if let Some(dir) = &args.fetch {
            fetch_all(&client, events.iter().filter_map(capture).map(|file| file.sha256.as_str()).collect(), dir)?;
        }
        events.truncate(args.listed.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX));
        match (args.listed.output.is_json(), events.is_empty()) {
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
            for_terminal(file.path.bytes()),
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
