//! `maxConnections` and `maxConnectionsPerSource`, kept so that a flood cannot lock others out.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

use crate::Locked;
use crate::api::Limits;
use crate::event::{Reason, source_of};

pub(super) struct Admission {
    most: usize,
    most_per_source: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: usize,
    last_number: u64,
    /// Oldest first. The token is there while a connection has no session, and so may be pushed out.
    sources: HashMap<IpAddr, BTreeMap<u64, Option<CancellationToken>>>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    source: IpAddr,
    number: u64,
}

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        let (most, most_per_source) = (limits.max_connections as usize, limits.max_connections_per_source as usize);
        Self { most, most_per_source, state: Mutex::default() }
    }

    /// When all places are taken, a source that holds more than the newcomer's loses its oldest connection that has
    /// no session: its `pushed_out` is cancelled.
    pub fn admit(&self, address: IpAddr, pushed_out: CancellationToken) -> Result<Place, Reason> {
        let (source, mut state) = (source_of(address), self.state.locked());
        let held = state.sources.get(&source).map_or(0, BTreeMap::len);
        if held >= self.most_per_source {
            return Err(Reason::MaxConnectionsPerSource);
        }
        if state.open >= self.most {
            state.push_out(held)?;
        }
        Ok(state.add(source, Some(pushed_out)))
    }

    /// A place for a trusted proxy's connection, which no limit per source applies to: its clients take their own.
    pub fn admit_relay(&self, address: IpAddr) -> Result<Place, Reason> {
        let (source, mut state) = (source_of(address), self.state.locked());
        if state.open >= self.most {
            state.push_out(0)?;
        }
        Ok(state.add(source, None))
    }

    pub fn protect(&self, place: Place) {
        let mut state = self.state.locked();
        if let Some(token) = state.sources.get_mut(&place.source).and_then(|held| held.get_mut(&place.number)) {
            *token = None;
        }
    }

    pub fn release(&self, place: Place) {
        self.state.locked().remove(place);
    }
}

impl State {
    fn add(&mut self, source: IpAddr, pushed_out: Option<CancellationToken>) -> Place {
        self.open += 1;
        self.last_number += 1;
        self.sources.entry(source).or_default().insert(self.last_number, pushed_out);
        Place { source, number: self.last_number }
    }

    fn push_out(&mut self, more_than: usize) -> Result<(), Reason> {
        let (place, token) = self.weakest(more_than).ok_or(Reason::MaxConnections)?;
        token.cancel();
        self.remove(place);
        Ok(())
    }

    fn weakest(&self, more_than: usize) -> Option<(Place, CancellationToken)> {
        let candidates = self.sources.iter().filter(|(_, held)| held.len() > more_than).filter_map(|(source, held)| {
            let (number, token) = held.iter().find_map(|(number, token)| Some((*number, token.as_ref()?)))?;
            Some((held.len(), Place { source: *source, number }, token))
        });
        let (_, place, token) = candidates.max_by_key(|(held, place, _)| (*held, std::cmp::Reverse(place.number)))?;
        Some((place, token.clone()))
    }

    fn remove(&mut self, place: Place) {
        let Some(held) = self.sources.get_mut(&place.source) else { return };
        self.open -= usize::from(held.remove(&place.number).is_some());
        if held.is_empty() {
            self.sources.remove(&place.source);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(admission: &Admission, address: &str) -> Result<(Place, CancellationToken), Reason> {
        let token = CancellationToken::new();
        admission.admit(address.parse().unwrap(), token.clone()).map(|place| (place, token))
    }

    #[test]
    fn a_newcomer_pushes_out_the_oldest_idle_connection_of_a_flood() {
        let admission = Admission::new(&Limits { max_connections: 3, ..Limits::default() });
        let flood: Vec<_> = (0..3).map(|_| admit(&admission, "192.0.2.1").unwrap()).collect();
        admission.protect(flood[0].0);
        assert_eq!(admit(&admission, "192.0.2.1").err(), Some(Reason::MaxConnections));
        assert!(admit(&admission, "192.0.2.2").is_ok());
        assert_eq!(flood.iter().map(|(_, token)| token.is_cancelled()).collect::<Vec<_>>(), [false, true, false]);
    }

    #[test]
    fn an_ipv6_network_is_one_source() {
        let admission = Admission::new(&Limits { max_connections_per_source: 1, ..Limits::default() });
        assert!(admit(&admission, "2001:db8::1").is_ok());
        assert_eq!(admit(&admission, "2001:db8::2").err(), Some(Reason::MaxConnectionsPerSource));
        assert!(admit(&admission, "2001:db8:0:1::2").is_ok());
    }
}
