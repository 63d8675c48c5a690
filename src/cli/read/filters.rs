//! The flags that pick sessions, connections and attempts.

use super::source::Reading;
use crate::event::{Protocol, Time};
use crate::review::client::Client;
use crate::review::filter::{Filter, parse_since, parse_time};
use crate::review::question::Narrowing;

/// What the journal knows of every visitor, whether or not they got in.
#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Visitors {
    /// From this time on: an age (90m, 7d), a date or a time, in UTC unless it has an offset
    #[arg(long, value_name = "TIME", value_parser = parse_since)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
    /// From this address or CIDR
    #[arg(long, value_name = "ADDRESS")]
    source: Option<String>,
    /// With this user name
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// With this password
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    password: Option<String>,
    /// Over this protocol
    #[arg(long, ignore_case = true)]
    protocol: Option<Over>,
    /// With this text in an id, source, user, password, client, command, tool call, header, path, hash, indicator or
    /// bait; or from this CIDR
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    /// First seen in the period, which is the last 24h unless --since is given. Of a session, its script
    #[arg(long)]
    pub new: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    #[command(flatten)]
    pub visitors: Visitors,
    /// With this text, in any case, in a command or in what was piped into one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    command: Option<String>,
    /// With a captured file whose SHA-256 starts so
    #[arg(long, value_name = "SHA256")]
    hash: Option<String>,
    /// That ran the script whose id starts so
    #[arg(long, value_name = "ID")]
    script: Option<String>,
    /// That read bait
    #[arg(long)]
    bait: bool,
    /// With this tag or ATT&CK technique, such as planted-key or T1105; may be given several times
    #[arg(long)]
    tag: Vec<String>,
    /// Not marked as reviewed
    #[arg(long)]
    unreviewed: bool,
    /// Kept from retention
    #[arg(long)]
    kept: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Over {
    Ssh,
    Mcp,
}

impl Visitors {
    pub fn question(self) -> anyhow::Result<(Narrowing, Filter)> {
        let Self { since, until, source, user, password, protocol, search, new } = self;
        let protocol = protocol.map(|over| match over {
            Over::Ssh => Protocol::Ssh,
            Over::Mcp => Protocol::Mcp,
        });
        let narrowing = Narrowing { password, new, ..Narrowing::default() };
        let mut filter = Filter { since, until, source, user, protocol, search, ..Filter::default() };
        narrowing.settle(&mut filter)?;
        Ok((narrowing, filter))
    }
}

impl Filters {
    pub fn question(self, reading: &Reading) -> anyhow::Result<(Narrowing, Filter)> {
        let Self { visitors, command, hash, script, bait, tag, unreviewed, kept } = self;
        let ((narrowing, filter), tag) = (visitors.question()?, (!tag.is_empty()).then(|| tag.join(",")));
        let filter = Filter { id: reading.id.clone(), command, hash, script, bait, ..filter };
        Ok((Narrowing { tag, unreviewed, kept, ..narrowing }, filter))
    }

    /// A client that knows of what a [`Filter`] cannot hold, and a filter whose id, if it has one, is whole.
    pub fn apply(self, reading: &Reading) -> anyhow::Result<(Client, Filter)> {
        let (narrowing, mut filter) = self.question(reading)?;
        filter.id = filter.id.map(|_| reading.place()).transpose()?.map(|place| place.session);
        Ok((reading.client.clone().narrowed(narrowing)?, filter))
    }
}
