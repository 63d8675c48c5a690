//! The subcommands that read evidence, and the arguments that they share.

pub mod alert_test;
pub mod export;
pub mod files;
pub mod replay;
pub mod sessions;
pub mod show;
pub mod tail;
pub mod ui;
pub mod verify;

mod client;
mod cluster;
mod copies;
mod indexing;
mod print;
pub mod reader;
mod source;

use std::ffi::OsString;

use self::source::Reading;
use crate::event::{Protocol, Time};
use crate::review::client::Client;
use crate::review::filter::{Filter, parse_time};
use crate::review::view::Narrowing;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
struct Filters {
    /// From this time on: an age (90m, 7d), a date or a time, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// From this address or CIDR
    #[arg(long, value_name = "ADDRESS")]
    source: Option<String>,
    /// Logged in as this user
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Logged in with this password
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    password: Option<String>,
    /// Over this protocol
    #[arg(long)]
    protocol: Option<Over>,
    /// With this text, in any case, in a command or in what was piped into one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    /// With a captured file whose SHA-256 starts so
    #[arg(long, value_name = "SHA256")]
    hash: Option<String>,
    /// That ran the script whose id starts so
    #[arg(long, value_name = "ID")]
    script: Option<String>,
    /// With this text in an id, source, user, password, client, command, tool call, header, path, hash, indicator or bait
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// That read bait
    #[arg(long)]
    bait: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Over {
    Ssh,
    Mcp,
}

impl Filters {
    /// A client that knows of the password, and a filter for the rest.
    fn apply(self, reading: &Reading) -> anyhow::Result<(Client, Filter)> {
        let Self { since, until, source, user, password, protocol, command, hash, script, search, bait } = self;
        let client = reading.client.clone().narrowed(Narrowing { honeypot: None, password })?;
        let id = reading.id.clone();
        let protocol = protocol.map(|over| match over {
            Over::Ssh => Protocol::Ssh,
            Over::Mcp => Protocol::Mcp,
        });
        Ok((client, Filter { since, until, id, source, user, protocol, command, hash, script, search, bait }))
    }
}

#[derive(clap::Args)]
struct Output {
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Printed,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Printed {
    Text,
    Json,
}

impl Output {
    fn is_json(&self) -> bool {
        self.output == Printed::Json
    }
}

/// kubectl's users also put `-n`, `-A` and `--context` before the subcommand.
pub fn subcommand_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut flags = 0;
    while let Some(word) = words.get(flags).and_then(|word| word.to_str()) {
        match word.split('=').next() {
            Some("-n" | "--namespace" | "--context" | "--kubeconfig") => {
                flags += if word.contains('=') { 1 } else { 2 }
            }
            Some("-A" | "--all-namespaces") => flags += 1,
            _ => break,
        }
    }
    if let Some(start) = words.get_mut(..=flags) {
        start.rotate_right(1);
    }
    words
}
