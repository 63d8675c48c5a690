//! Decides whether a session meets a filter.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use regex::bytes::{Regex, RegexBuilder};

use super::filter::{Filter, hex_prefix, id_range};
use super::term::Term;
use super::{Error, Result};
use crate::event::{Origin, Protocol, Text, Time};
use crate::recorder::tripwires::readings;

/// No UTF-8 has it, so no match runs across it.
pub(super) const SEPARATOR: u8 = 0xff;

/// A [`Filter`], made ready.
pub(super) struct Matcher<'a> {
    pub filter: &'a Filter,
    ids: Option<RangeInclusive<u64>>,
    scripts: Option<RangeInclusive<u64>>,
    source: Option<IpNet>,
    hash: Option<String>,
    command: Option<Regex>,
    search: Option<Regex>,
    /// A search for a CIDR also finds the sources in it.
    searched_range: Option<IpNet>,
}

impl<'a> Matcher<'a> {
    pub fn new(filter: &'a Filter) -> Result<Self> {
        let source = filter.source.as_deref().map(|text| {
            (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
                .map_err(|_| Error::Invalid(format!("the source {text:?} is neither an address nor a CIDR")))
        });
        let literal = |text: &String| {
            let regex = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).size_limit(1 << 20).build();
            regex.map_err(|_| Error::Invalid("the text to search for is too long".into()))
        };
        Ok(Self {
            filter,
            ids: filter.id.as_deref().map(|id| id_range("a session's id", id)).transpose()?,
            scripts: filter.script.as_deref().map(|id| id_range("a script's id", id)).transpose()?,
            source: source.transpose()?,
            hash: filter.hash.as_deref().map(|hash| hex_prefix("a file's hash", hash)).transpose()?,
            command: filter.command.as_ref().map(literal).transpose()?,
            search: filter.search.as_ref().map(literal).transpose()?,
            searched_range: filter.search.as_ref().and_then(|text| text.trim().parse().ok()),
        })
    }

    pub fn accepts_id(&self, id: u64) -> bool {
        self.ids.as_ref().is_none_or(|ids| ids.contains(&id))
    }

    /// `started` is in microseconds, and `script` is zero where nothing ran.
    pub fn accepts_key(&self, id: u64, started: i64, script: u64) -> bool {
        self.accepts_id(id)
            && self.filter.covers(Time::of_micros(started))
            && self.scripts.as_ref().is_none_or(|scripts| script != 0 && scripts.contains(&script))
    }

    pub fn accepts_origin(&self, address: IpAddr, protocol: Protocol) -> bool {
        self.source.is_none_or(|source| source.contains(&address))
            && self.filter.protocol.is_none_or(|wanted| wanted == protocol)
    }

    pub fn asks_of_visitor(&self) -> bool {
        self.source.is_some() || self.filter.protocol.is_some() || self.filter.user.is_some() || self.filter.bait
    }

    pub fn accepts_visitor(&self, address: IpAddr, protocol: Protocol, user: &str, bait_reads: u64) -> bool {
        self.accepts_origin(address, protocol)
            && self.filter.user.as_ref().is_none_or(|wanted| wanted == user)
            && (!self.filter.bait || bait_reads > 0)
    }

    /// Whether the filter is a search that an event can meet without a session.
    pub fn searches_journal(&self) -> bool {
        self.search.is_some()
            && !Filter { search: None, source: None, protocol: None, ..self.filter.clone() }.picks_sessions()
    }

    /// Whether an event with these texts meets such a search.
    pub fn accepts_event(&self, time: Time, origin: &Origin, texts: &[Text]) -> bool {
        let mut texts = texts.iter().flat_map(|text| readings(text.bytes()));
        self.filter.covers(time)
            && self.accepts_origin(origin.src_ip, origin.protocol)
            && self.search.is_some()
            && (self.is_in_searched_range(origin.src_ip) || texts.any(|text| finds(&self.search, &text)))
    }

    fn is_in_searched_range(&self, address: IpAddr) -> bool {
        self.searched_range.is_some_and(|range| range.contains(&address))
    }

    /// Whether a search finds one of these texts, or this address.
    pub fn finds_any(&self, texts: &[&[u8]], address: impl FnOnce() -> Option<IpAddr>) -> bool {
        texts.iter().any(|text| finds(&self.search, text))
            || self.searched_range.is_some() && address().is_some_and(|address| self.is_in_searched_range(address))
    }

    /// The conditions on a session's texts, of which those that are not set count as met.
    pub fn unset(&self) -> Met {
        Met { command: self.command.is_none(), hash: self.hash.is_none(), search: self.search.is_none() }
    }

    /// Notes which conditions this part of a session meets.
    pub fn look(&self, part: Part, met: &mut Met) {
        let searched = |text: &str| finds(&self.search, text.as_bytes());
        match part {
            Part::Command(text) | Part::Input(text) => {
                met.command = met.command || finds(&self.command, text.as_bytes());
                met.search = met.search || searched(text);
            }
            Part::File { sha256, path } => {
                met.hash = met.hash || self.hash.as_ref().is_some_and(|hash| sha256.starts_with(hash));
                met.search = met.search || searched(sha256) || searched(path);
            }
            Part::Source(address) => met.search |= self.finds_any(&[address.to_string().as_bytes()], || Some(address)),
            Part::Term(_) => {}
            Part::Other(text) => met.search = met.search || searched(text),
            Part::Body(read) => met.search = met.search || readings(&read()).any(|text| finds(&self.search, &text)),
        }
    }

    /// The same, for all of a session's texts at once, each after a [`SEPARATOR`].
    pub fn accepts_joined(&self, [commands, hashes, others]: [&[u8]; 3], source: &str) -> bool {
        let has_hash =
            |hash: &String| hashes.split(|byte| *byte == SEPARATOR).any(|it| it.starts_with(hash.as_bytes()));
        finds(&self.command, commands)
            && self.hash.as_ref().is_none_or(has_hash)
            && self.finds_any(&[commands, hashes, others], || source.parse().ok())
    }
}

fn finds(regex: &Option<Regex>, text: &[u8]) -> bool {
    regex.as_ref().is_none_or(|regex| regex.is_match(text))
}

pub(super) struct Met {
    command: bool,
    hash: bool,
    search: bool,
}

impl Met {
    pub fn is_all(&self) -> bool {
        self.command && self.hash && self.search
    }
}

/// Something in a session that can be searched for, or counted.
#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Command(&'a str),
    /// What was piped into the commands.
    Input(&'a str),
    File {
        sha256: &'a str,
        path: &'a str,
    },
    Source(IpAddr),
    Other(&'a str),
    /// Only to be counted.
    Term(&'a Term),
    /// Reads the start of a body that went over the simulated internet.
    Body(&'a dyn Fn() -> Vec<u8>),
}
