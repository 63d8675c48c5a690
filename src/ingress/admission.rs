//! `maxConnections` and `maxConnectionsPerSource`, kept so that a flood cannot lock others out.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::api::Limits;
use crate::event::{Reason, source_of};

pub(super) struct Admission {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    most: usize,
    most_per_source: usize,
    open: usize,
    last_number: u64,
    /// Oldest first. The token is there while a connection has no session, and so may be pushed out.
    sources: HashMap<IpAddr, BTreeMap<u64, Option<CancellationToken>>>,
}

#[derive(Clone, Copy)]
struct Key {
    source: IpAddr,
    number: u64,
}

/// One connection's place within the limits, until it is dropped.
pub(super) struct Ticket {
    admission: Arc<Admission>,
    key: Key,
}

impl Admission {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let admission = Self { state: Mutex::default() };
        admission.change(limits);
        admission.into()
    }

    pub fn change(&self, limits: &Limits) {
        let mut state = self.state.locked();
        state.most = limits.max_connections as usize;
        state.most_per_source = limits.max_connections_per_source as usize;
    }

    /// When all places are taken, a source that holds more than the newcomer's loses its oldest connection that has
    /// no session: its `pushed_out` is cancelled.
    pub fn admit(self: &Arc<Self>, address: IpAddr, pushed_out: CancellationToken) -> Result<Ticket, Reason> {
        let (source, mut state) = (source_of(address), self.state.locked());
        let held = state.sources.get(&source).map_or(0, BTreeMap::len);
        if held >= state.most_per_source {
            return Err(Reason::MaxConnectionsPerSource);
        }
        if state.open >= state.most {
            state.push_out(held)?;
        }
        Ok(Ticket { admission: self.clone(), key: state.add(source, Some(pushed_out)) })
    }

    /// A place for a trusted proxy's connection, which no limit per source applies to: its clients take their own.
    pub fn admit_relay(self: &Arc<Self>, address: IpAddr) -> Result<Ticket, Reason> {
        let (source, mut state) = (source_of(address), self.state.locked());
        if state.open >= state.most {
            state.push_out(0)?;
        }
        Ok(Ticket { admission: self.clone(), key: state.add(source, None) })
    }
}

impl Ticket {
    /// Keeps the connection from being pushed out.
    pub fn protect(&self) {
        let mut state = self.admission.state.locked();
        if let Some(token) = state.sources.get_mut(&self.key.source).and_then(|held| held.get_mut(&self.key.number)) {
            *token = None;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.state.locked().remove(self.key);
    }
}

impl State {
    fn add(&mut self, source: IpAddr, pushed_out: Option<CancellationToken>) -> Key {
        self.open += 1;
        self.last_number += 1;
        self.sources.entry(source).or_default().insert(self.last_number, pushed_out);
        Key { source, number: self.last_number }
    }

    fn push_out(&mut self, more_than: usize) -> Result<(), Reason> {
        let (key, token) = self.weakest(more_than).ok_or(Reason::MaxConnections)?;
        token.cancel();
        self.remove(key);
        Ok(())
    }

    fn weakest(&self, more_than: usize) -> Option<(Key, CancellationToken)> {
        let candidates = self.sources.iter().filter(|(_, held)| held.len() > more_than).filter_map(|(source, held)| {
            let (number, token) = held.iter().find_map(|(number, token)| Some((*number, token.as_ref()?)))?;
            Some((held.len(), Key { source: *source, number }, token))
        });
        let (_, key, token) = candidates.max_by_key(|(held, key, _)| (*held, std::cmp::Reverse(key.number)))?;
        Some((key, token.clone()))
    }

    fn remove(&mut self, key: Key) {
        let Some(held) = self.sources.get_mut(&key.source) else { return };
        self.open -= usize::from(held.remove(&key.number).is_some());
        if held.is_empty() {
            self.sources.remove(&key.source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(admission: &Arc<Admission>, address: &str) -> Result<(Ticket, CancellationToken), Reason> {
        let token = CancellationToken::new();
        admission.admit(address.parse().unwrap(), token.clone()).map(|ticket| (ticket, token))
    }

    #[test]
    fn a_newcomer_pushes_out_the_oldest_idle_connection_of_a_flood() {
        let admission = Admission::new(&Limits { max_connections: 3, ..Limits::default() });
        let flood: Vec<_> = (0..3).map(|_| admit(&admission, "192.0.2.1").unwrap()).collect();
        flood[0].0.protect();
        assert_eq!(admit(&admission, "192.0.2.1").err(), Some(Reason::MaxConnections));
        assert!(admit(&admission, "192.0.2.2").is_ok());
        assert_eq!(flood.iter().map(|(_, token)| token.is_cancelled()).collect::<Vec<_>>(), [false, true, false]);
    }

    #[test]
    fn an_ipv6_network_is_one_source() {
        let admission = Admission::new(&Limits { max_connections_per_source: 1, ..Limits::default() });
        let _held = admit(&admission, "2001:db8::1").unwrap();
        assert_eq!(admit(&admission, "2001:db8::2").err(), Some(Reason::MaxConnectionsPerSource));
        assert!(admit(&admission, "2001:db8:0:1::2").is_ok());
    }
}
