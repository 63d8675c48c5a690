//! One session as a whole: its events, each command with its input, output and end, and what changed.

mod access;
pub(crate) mod agent;
mod item;
pub(crate) mod outline;

use std::collections::HashMap;

use serde::Serialize;

pub use self::item::{Item, Run};
use super::client::Client;
use super::describe::describe;
use super::filter::Filter;
use super::request::Request;
use super::terminal::{Size, binary, screen};
use super::{Error, Result};
use crate::event::{Body, Event};
use crate::evidence::format::{CHANGES, Change, Changes, EVENTS, Frame, FrameKind, METADATA, Metadata, SEAL};
use crate::evidence::read::Place;

#[derive(Debug, Serialize)]
pub struct Timeline {
    pub metadata: Metadata,
    pub sealed: bool,
    pub timeline: Vec<Item>,
    /// Empty until the session is sealed.
    pub changes: Vec<Change>,
}

/// Takes up to `limit` bytes of each command's input, and of its output.
pub fn load(client: &Client, place: &Place, limit: usize) -> Result<Timeline> {
    let file = |name| Request::File { path: place.file(name) };
    let sealed = match client.bytes(file(SEAL)) {
        Err(Error::NotFound(_)) => false,
        found => found.map(|_| true)?,
    };
    let damaged = |name: &str, error| match error {
        Error::Io(cause) => Error::Invalid(format!("cannot read {}: {cause}; try `skep verify`", place.file(name))),
        other => other,
    };
    // A search rebuilds metadata that is damaged, but takes longer.
    let metadata = client.value(file(METADATA)).or_else(|_| {
        client
            .value(Request::Metadata { filter: Filter::session(&place.session) })
            .map_err(|error| damaged(METADATA, error))
    })?;
    let mut changes = match sealed {
        true => client.value::<Changes>(file(CHANGES)).map_err(|error| damaged(CHANGES, error))?.changes,
        false => Vec::new(),
    };
    changes.iter_mut().for_each(|change| change.path.restore(change.path_base64.as_deref()));
    let events = client.each::<Event>(file(EVENTS))?.map(|event| event.map(Event::with_exact_bytes));
    let mut events = events.collect::<Result<Vec<_>, _>>()?;
    events.sort_by_key(|event| event.time);

    let mut runs = runs(client, place, limit)?;
    for event in &events {
        if let Body::CommandFinished(finished) = &event.body {
            runs.entry(finished.command_id).or_default().finished = Some(finished.clone());
        }
    }
    let items = events.into_iter().map(|event| {
        let run = match event.body {
            Body::CommandStarted { command_id, .. } => Some(runs.remove(&command_id).unwrap_or_default()),
            _ => None,
        };
        Item { description: describe(&event), event, run }
    });
    let mut timeline: Vec<_> = items.collect();
    access::describe_alterations(&mut timeline);
    Ok(Timeline { metadata, sealed, timeline, changes })
}

fn runs(client: &Client, place: &Place, limit: usize) -> Result<HashMap<u64, Run>> {
    #[derive(Default)]
    struct Raw {
        terminal: Option<Size>,
        input: Vec<u8>,
        output: Vec<u8>,
    }
    let (mut terminals, mut commands) = (HashMap::new(), HashMap::<u64, Raw>::new());
    for frame in client.each::<Frame>(Request::Excerpts { place: place.clone(), limit: limit as u64 })? {
        let Frame { channel, command_id, kind, .. } = frame?;
        match (kind, command_id) {
            (FrameKind::Open { columns: Some(columns), rows: Some(rows), .. }, _)
            | (FrameKind::Resize { columns, rows }, _) => drop(terminals.insert(channel, Size::new(columns, rows))),
            (FrameKind::Stdin(data), Some(id)) if !terminals.contains_key(&channel) => {
                commands.entry(id).or_default().input.extend(data.bytes());
            }
            (FrameKind::Stdout(data) | FrameKind::Stderr(data), Some(id)) => {
                let raw = commands.entry(id).or_default();
                raw.terminal = terminals.get(&channel).copied();
                raw.output.extend(data.bytes());
            }
            _ => {}
        }
    }
    let run = |Raw { terminal, mut input, mut output }| {
        let clipped = input.len().max(output.len()) > limit;
        input.truncate(limit);
        output.truncate(limit);
        let output =
            terminal.map_or_else(|| binary::lines(&output), |size| screen::text(&binary::abridged(&output), size));
        Run { input: binary::lines(&input), output, clipped, finished: None }
    };
    Ok(commands.into_iter().map(|(id, raw)| (id, run(raw))).collect())
}
