//! The far end of a pump: a program in a pod, or what stands in for one.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use crate::sandbox::process::Process;
use crate::wire::{Exit, Order, Stream};

/// Each method means what the one of [`Process`] does.
pub(super) trait Peer: Send + Sync {
    fn changed(&self) -> impl Future<Output = ()> + Send;
    fn room(&self) -> usize;
    fn write(&mut self, data: Bytes);
    fn order(&mut self, order: Order);
    fn take_output(&mut self) -> Option<(Stream, Bytes)>;
    fn exit(&self) -> Option<Exit>;
    fn is_over(&self) -> bool;
    fn killed(&self) -> Option<bool> {
        None
    }
    /// How long there has been no stream to it, in all.
    fn downtime(&self) -> Duration {
        Duration::ZERO
    }
    /// When it is over, if nothing else happens.
    fn deadline(&self) -> Option<Instant> {
        None
    }
}

impl Peer for Process {
    async fn changed(&self) {
        Self::changed(self).await;
    }

    fn room(&self) -> usize {
        Self::room(self)
    }

    fn write(&mut self, data: Bytes) {
        Self::write(self, data);
    }

    fn order(&mut self, order: Order) {
        self.link().send(order);
    }

    fn take_output(&mut self) -> Option<(Stream, Bytes)> {
        Self::take_output(self)
    }

    fn exit(&self) -> Option<Exit> {
        Self::exit(self)
    }

    fn is_over(&self) -> bool {
        Self::is_over(self)
    }

    fn killed(&self) -> Option<bool> {
        Self::killed(self)
    }

    fn downtime(&self) -> Duration {
        self.link().downtime()
    }
}
