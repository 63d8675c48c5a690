//! Shares the pods among sources: when the pool is full, a pod that lingers goes, or else one of the source that has
//! the most. Whoever would wait too long for one is turned away.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::poll_immediate;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::line::{Line, Place};
use crate::event::Reason;
use crate::recorder::end::EndSignal;
use crate::sandbox::pod::{Sandbox, Sandboxes};
use crate::{Locked, random_id};

/// How many more pods than the newcomer's a source must hold. With fewer, the two would only change places.
const LEAD: usize = 2;
/// The most pods of one source that may linger when it takes a further one.
const LINGERING: usize = 3;
/// How long a displaced session gets to let go of its place in the pool.
const VACATE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Slots {
    sandboxes: Arc<dyn Sandboxes>,
    /// Held while a claim takes its place in the pool's queue, so that a place goes to whom it was freed for.
    turn: tokio::sync::Mutex<()>,
    holders: Mutex<HashMap<String, (Holder, CancellationToken)>>,
    line: Mutex<Line>,
}

/// A session that has a pod, or waits for one.
pub(super) struct Holder {
    pub source: IpAddr,
    pub last_active: Arc<Mutex<Instant>>,
    pub end: EndSignal,
}

/// Counts for its source until it is dropped.
pub(super) struct Slot {
    slots: Arc<Slots>,
    key: String,
}

/// Keeps a place in the line, until it is dropped.
struct Waiting<'a>(&'a Mutex<Line>, Place);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.locked().leave(self.1);
    }
}

impl Slots {
    pub fn new(sandboxes: Arc<dyn Sandboxes>) -> Arc<Self> {
        Arc::new(Self { sandboxes, turn: Default::default(), holders: Mutex::default(), line: Mutex::default() })
    }

    pub async fn claim(self: &Arc<Self>, holder: Holder) -> Result<(Sandbox, Slot), Reason> {
        let (turn, source) = (self.turn.lock().await, holder.source);
        let slot = Slot { slots: self.clone(), key: random_id(8) };
        let place = self.line.locked().join(source, Instant::now()).ok_or(Reason::Crowded)?;
        let waiting = Waiting(&self.line, place);
        self.thin_lingering(source);
        let mut claim = self.sandboxes.claim();
        let mut answer = poll_immediate(&mut claim).await;
        if matches!(answer, Some(Err(Reason::MaxSandboxes)))
            && let Some(freed) = self.displace_for(source)
        {
            let _ = timeout(VACATE_TIMEOUT, freed.cancelled()).await;
            claim = self.sandboxes.claim();
            answer = poll_immediate(&mut claim).await;
        }
        if let Some(Err(reason)) = answer {
            return Err(reason);
        }
        self.holders.locked().insert(slot.key.clone(), (holder, CancellationToken::new()));
        drop(turn);
        match answer {
            Some(sandbox) => Ok((sandbox?, slot)),
            None => {
                let sandbox = claim.await?;
                self.line.locked().served(waiting.1, Instant::now());
                Ok((sandbox, slot))
            }
        }
    }

    pub fn is_awaited(&self) -> bool {
        !self.line.locked().is_empty()
    }

    fn thin_lingering(&self, source: IpAddr) {
        let holders = self.holders.locked();
        let own = holders.values().map(|(holder, _)| holder).filter(|it| it.source == source && it.end.is_lingering());
        let mut own: Vec<_> = own.collect();
        own.sort_by_cached_key(|holder| Reverse(*holder.last_active.locked()));
        own.iter().skip(LINGERING).for_each(|holder| holder.end.end(Reason::Displaced));
    }

    /// Ends the session that must make way, if there is one. Returns what is cancelled once its slot is free.
    fn displace_for(&self, newcomer: IpAddr) -> Option<CancellationToken> {
        let holders = self.holders.locked();
        if let Some((_, freed)) = holders.values().find(|(holder, _)| holder.end.is_ending()) {
            return Some(freed.clone());
        }
        let mut counts = HashMap::<IpAddr, usize>::new();
        holders.values().for_each(|(holder, _)| *counts.entry(holder.source).or_default() += 1);
        let count = |source| counts.get(&source).copied().unwrap_or(0);
        let (holder, freed) = holders.values().max_by_key(|(holder, _)| {
            (holder.end.is_lingering(), count(holder.source), Reverse(*holder.last_active.locked()))
        })?;
        (holder.end.is_lingering() || count(holder.source) >= count(newcomer) + LEAD).then(|| {
            holder.end.end(Reason::Displaced);
            freed.clone()
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.holders.locked().remove(&self.key).into_iter().for_each(|(_, freed)| freed.cancel());
    }
}
