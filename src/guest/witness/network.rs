//! Decides which of a visitor's lookups, connections and datagrams the simulated internet takes, and notes them all.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::attempts::Attempts;
use super::connections::Dialled;
use super::dns;
use super::shared::Shared;
use crate::Locked;
use crate::wire::dns::{PORT, Query, address_of};
use crate::wire::{ASSURED_CONNECTIONS, Attempt, FIRST_BYTES, Gap, Observation, Process, Raw};

/// The most TCP connections that are open at once.
const MAX_OPEN: usize = 128;
/// How long a connect waits for the listener to close one that the visitor has left.
const OPEN_TIMEOUT: Duration = Duration::from_millis(250);
/// The most connected UDP sockets that are listened to. The oldest then finds its port closed.
const MAX_FLOWS: usize = 64;
/// The most datagrams that are kept for one target.
const DATAGRAMS: u8 = 4;

pub struct Network {
    shared: Arc<Shared>,
    resolver: Arc<UdpSocket>,
    /// Set where there is a simulated internet.
    pub seed: Option<u64>,
    refused: Attempts,
    answered: Attempts,
    /// The name that was last given each address.
    names: HashMap<IpAddr, Raw>,
    flows: VecDeque<Flow>,
    datagrams: HashMap<Raw, u8>,
    /// Each open connection holds a clone.
    open: Arc<()>,
    /// The last wait for a place was in vain, so the next connect does not wait.
    is_full: bool,
}

/// The far end of a visitor's connected UDP socket.
struct Flow {
    socket: UdpSocket,
    target: SocketAddr,
    process: Process,
    /// Once it has given all that is kept, the kernel drops the rest.
    is_heard: bool,
}

impl Flow {
    /// UDP tells of no close, but the port of the visitor's end is then free.
    fn is_closed(&self) -> bool {
        self.socket.peer_addr().and_then(UdpSocket::bind).is_ok()
    }
}

impl Network {
    pub fn new(resolver: UdpSocket, shared: Arc<Shared>) -> Self {
        Self {
            shared,
            resolver: resolver.into(),
            seed: None,
            refused: Attempts::refused(),
            answered: Attempts::answered(),
            names: HashMap::new(),
            flows: VecDeque::new(),
            datagrams: HashMap::new(),
            open: Arc::new(()),
            is_full: false,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let flows = self.flows.iter().filter(|flow| flow.is_heard).map(|flow| flow.socket.as_fd());
        flows.chain([self.resolver.as_fd()])
    }

    /// Takes the datagrams that wait.
    pub fn listen(&mut self) {
        dns::serve(&self.resolver.clone(), |query| Some(self.resolve(&query.ok()?)));
        let mut flows = std::mem::take(&mut self.flows);
        flows.iter_mut().filter(|flow| flow.is_heard).for_each(|flow| self.hear(flow));
        self.flows = flows;
    }

    fn hear(&mut self, Flow { socket, target, process, is_heard }: &mut Flow) {
        dns::serve(socket, |datagram| match datagram {
            Ok(query) if target.port() == PORT => Some(self.resolve(&query)),
            Ok(Query { packet: data, .. }) | Err(data) => {
                *is_heard = self.sent(*target, Raw::copy_from_slice(data), process.clone()) || target.port() == PORT;
                None
            }
        });
    }

    fn resolve(&mut self, query: &Query) -> Vec<u8> {
        if let Some(detail) = query.loss() {
            self.shared.backlog.gap(Gap::Limit, detail);
        }
        let name = Raw::copy_from_slice(&query.name);
        match self.seed.filter(|_| self.has_room_for(Attempt::Dns, &name)) {
            Some(seed) => {
                let known = self.names.insert(address_of(&name, seed).into(), name.to_ascii_lowercase().into());
                // Resolvers ask for both families, and that is one lookup.
                if !query.is_for_ipv6() || known.as_ref() != Some(&name) {
                    self.answered.note(Attempt::Dns, name, &self.shared.backlog);
                }
                query.answer(seed)
            }
            None => {
                self.refuse(Attempt::Dns, name);
                query.denial()
            }
        }
    }

    pub fn refuse(&mut self, kind: Attempt, target: Raw) {
        self.refused.note(kind, target, &self.shared.backlog);
    }

    /// Says whether it is let in.
    pub fn attempt(&mut self, kind: Attempt, target: SocketAddr, can_be_answered: bool) -> bool {
        let target = self.named(target);
        let is_let_in = can_be_answered
            && !self.shared.is_offline.load(Ordering::Relaxed)
            && self.has_room_for(kind, &target)
            && (kind != Attempt::Tcp || self.await_place());
        let attempts = if is_let_in { &mut self.answered } else { &mut self.refused };
        attempts.note(kind, target, &self.shared.backlog);
        is_let_in
    }

    fn has_room_for(&self, kind: Attempt, target: &Raw) -> bool {
        let has_room = self.answered.has_room_for(kind, target);
        if !has_room {
            self.shared.backlog.gap(Gap::Limit, "1024 network targets of one kind were answered; new ones are refused");
        }
        has_room
    }

    fn await_place(&mut self) -> bool {
        let began = Instant::now();
        while self.bound().is_some() && !self.is_full && began.elapsed() < OPEN_TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.is_full = self.bound().inspect(|bound| self.shared.backlog.gap(Gap::Limit, bound)).is_some();
        !self.is_full
    }

    /// Why no further connection may be opened now.
    fn bound(&self) -> Option<&'static str> {
        match Arc::strong_count(&self.open) - 1 {
            MAX_OPEN.. => Some("128 connections were open at once; further ones were refused"),
            ASSURED_CONNECTIONS.. if self.shared.is_crowded.load(Ordering::Relaxed) => {
                Some("the source or the listener had too many connections open; those past the box's 8 were refused")
            }
            _ => None,
        }
    }

    pub fn connected(&mut self, kind: Attempt, target: SocketAddr, process: Process, far: OwnedFd) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&far, true)?;
        if kind == Attempt::Tcp {
            let (host, port, place) = (self.host(target), target.port(), self.open.clone());
            self.shared.dialled.locked().push(Dialled { socket: far.into(), host, port, process, place });
            self.shared.backlog.bell.ring();
            return Ok(());
        }
        self.flows.push_back(Flow { socket: far.into(), target, process, is_heard: true });
        if self.flows.len() > MAX_FLOWS {
            self.give_up_a_flow();
        }
        Ok(())
    }

    /// One that the visitor has closed, or else the oldest.
    fn give_up_a_flow(&mut self) {
        let closed = self.flows.iter().position(Flow::is_closed);
        if closed.is_none() {
            self.shared.backlog.gap(Gap::Limit, "over 64 UDP sockets were connected at once; the oldest were cut off");
        }
        if let Some(mut flow) = self.flows.remove(closed.unwrap_or(0)) {
            self.hear(&mut flow);
        }
    }

    /// Says whether it was kept.
    pub fn sent(&mut self, target: SocketAddr, mut data: Raw, process: Process) -> bool {
        let target = self.named(target);
        let kept = self.datagrams.entry(target.clone()).or_default();
        if *kept == DATAGRAMS {
            self.shared.backlog.gap(Gap::Limit, "only the first 4 datagrams to each target are kept");
            return false;
        }
        *kept += 1;
        if data.len() > FIRST_BYTES {
            self.shared.backlog.gap(Gap::Limit, "only the first 4096 bytes of a datagram are kept");
            data.truncate(FIRST_BYTES);
        }
        self.shared.backlog.record(Observation::Sent { target, data, process }, None);
        true
    }

    fn host(&self, target: SocketAddr) -> Raw {
        self.names.get(&target.ip()).cloned().unwrap_or_else(|| target.ip().to_string().into())
    }

    fn named(&self, target: SocketAddr) -> Raw {
        match self.names.get(&target.ip()) {
            Some(name) => [name, format!(":{}", target.port()).as_bytes()].concat().into(),
            None => target.to_string().into(),
        }
    }

    pub fn report_repeats(&mut self) {
        self.answered.report_repeats(&self.shared.backlog);
        self.refused.report_repeats(&self.shared.backlog);
    }

    pub fn finish(&mut self) {
        self.listen();
        self.answered.finish(&self.shared.backlog);
        self.refused.finish(&self.shared.backlog);
    }
}
