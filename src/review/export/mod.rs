//! Writes evidence in the formats of other tools.

mod asciicast;
mod csv;
mod stix;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;

use super::client::Client;
use super::filter::Filter;
use super::request::Request;
use super::view::View;
use super::{Error, Result};
use crate::event::{cowrie, ecs, inert, ocsf};
use crate::evidence::format::LABELS;
use crate::evidence::read::Lines;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Events, one a line, in order of time
    Jsonl,
    /// The same events, for a spreadsheet
    Csv,
    /// One session's replay, for asciinema
    Asciicast,
    /// Events as Cowrie's JSON log has them
    Cowrie,
    /// Sources, indicators and files as a STIX 2.1 bundle
    Stix,
    /// The evidence itself as a .tar.gz, which --dir opens
    Archive,
    /// Events in the Elastic Common Schema, one a line
    Ecs,
    /// Events in the Open Cybersecurity Schema Framework, one a line
    Ocsf,
    /// The addresses that connected, one a line, without ignored sources and balancers
    Blocklist,
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Csv => "csv",
            Self::Asciicast => "cast",
            Self::Cowrie => "cowrie.jsonl",
            Self::Stix => "stix.json",
            Self::Archive => "tar.gz",
            Self::Ecs => "ecs.jsonl",
            Self::Ocsf => "ocsf.jsonl",
            Self::Blocklist => "blocklist.txt",
        }
    }
}

pub fn write(client: &Client, filter: Filter, format: Format, out: &mut dyn Write) -> Result<()> {
    match format {
        Format::Jsonl => {
            let mut lines = Lines::new(client.bytes(Request::Events { filter, types: Vec::new() })?);
            while let Some(line) = lines.line()? {
                writeln!(out, "{}", inert(String::from_utf8_lossy(line.trim_ascii_end()).into()))?;
            }
            Ok(())
        }
        Format::Cowrie => client.events(filter, &[])?.try_for_each(|event| {
            cowrie::lines(&event?).iter().try_for_each(|line| Ok(writeln!(out, "{}", inert(line.to_string()))?))
        }),
        Format::Csv => csv::write(client.events(filter, &[])?, out),
        Format::Stix => stix::write(client, filter, out),
        Format::Ecs | Format::Ocsf => {
            let document = if format == Format::Ecs { ecs::document } else { ocsf::document };
            let events = client.events(filter, &[])?;
            let by_honeypot =
                client.view().filter(|view| view.members.only().is_none()).map(View::labels).transpose()?;
            let others = if by_honeypot.is_some() { Default::default() } else { client.side_file(LABELS)? };
            for event in events {
                let event = event?;
                let name = event.origin.sensor();
                let labels = by_honeypot.as_ref().and_then(|all| all.get(&name)).unwrap_or(&others);
                writeln!(out, "{}", inert(document(&event, labels).to_string()))?;
            }
            Ok(())
        }
        Format::Blocklist => {
            let (view, narrowing) = client.indexed()?;
            view.blocklist(narrowing, &filter)?.iter().try_for_each(|address| Ok(writeln!(out, "{address}")?))
        }
        Format::Asciicast => {
            let id = filter.id.ok_or_else(|| Error::Invalid("an asciicast holds one session: give its id".into()))?;
            asciicast::write(client, &client.locate(&id)?, out)
        }
        Format::Archive => {
            let mut tar = client.bytes(Request::Archive { filter })?;
            let mut gzip = GzEncoder::new(out, Compression::fast());
            io::copy(&mut tar, &mut gzip)?;
            Ok(gzip.try_finish()?)
        }
    }
}
