//! Keeps `commandTimeout`, and sees a command that has passed it to its end.

use std::time::Duration;

use tokio::time::Instant;

use super::peer::Peer;
use crate::wire::{Channel, Order};

/// A send that takes longer was held up by the visitor, and its time is not the command's.
const HELD_UP: Duration = Duration::from_millis(5);
/// After a kill, how long its last output may take: a process outside the group can hold the pipes open.
const AFTER_KILL: Duration = Duration::from_millis(500);

pub(super) struct Clock {
    limit: Option<Duration>,
    /// What the limit counts from.
    pub since: Instant,
    pub killed: Option<Instant>,
    /// The program's downtime at the last check.
    downtime: Option<Duration>,
}

pub(super) enum Verdict {
    /// Until this time, or until the program changes.
    Wait(Option<Instant>),
    Over,
    Unkillable,
}

impl Clock {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, since: Instant::now(), killed: None, downtime: None }
    }

    /// The visitor has taken output that was ready at `began`.
    pub fn sent(&mut self, began: Instant) {
        let took = began.max(self.since).elapsed();
        if took > HELD_UP {
            self.since += took;
        }
    }

    /// Kills the command if its time is up.
    pub fn check(&mut self, peer: &mut impl Peer, channel: Channel) -> Verdict {
        let (now, Some(limit)) = (Instant::now(), self.limit) else { return Verdict::Wait(None) };
        // A box that is held still for want of a stream uses none of its command's time.
        let downtime = peer.downtime();
        self.since += downtime.saturating_sub(self.downtime.replace(downtime).unwrap_or(downtime));
        match (self.killed, peer.killed()) {
            (None, _) if now < self.since + limit => Verdict::Wait(Some(self.since + limit)),
            // The command itself is over, and a job that it left behind holds its output open. The job lives on.
            (None, _) if peer.exit().is_some() => Verdict::Over,
            (None, _) => {
                self.killed = Some(now);
                peer.order(Order::Kill { channel });
                Verdict::Wait(None)
            }
            (Some(_), None) => Verdict::Wait(None),
            (Some(_), Some(false)) => Verdict::Unkillable,
            (Some(killed), Some(true)) => match killed.max(self.since) + AFTER_KILL {
                end if now < end => Verdict::Wait(Some(end)),
                _ if peer.exit().is_none() => Verdict::Wait(None),
                _ => Verdict::Over,
            },
        }
    }
}
