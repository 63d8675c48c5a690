//! Turns a configuration into what the pool and the hub work by: at the start, and in place after each change.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};

use super::health::Health;
use crate::api::additions::WholeConfig;
use crate::api::names;
use crate::internet::{Internet, Surroundings};
use crate::off_worker;
use crate::pods::description::Individual;
use crate::pods::{Design, Pool};
use crate::session::Hub;
use crate::session::context::World;

const RETRY: Duration = Duration::from_secs(5);

/// What stays the same from one configuration to the next.
pub(super) struct Interpreter {
    individual: Individual,
    private: PathBuf,
    /// Made when it is first asked for. It keeps its CA and its counts while it is turned off.
    internet: Option<Arc<Internet>>,
}

impl Interpreter {
    pub fn new(private: PathBuf) -> anyhow::Result<Self> {
        let individual = Individual::kept_in(&private).context("cannot keep the machine's description")?;
        Ok(Self { individual, private, internet: None })
    }

    pub fn interpret(&mut self, config: &WholeConfig) -> anyhow::Result<(Design, World)> {
        let WholeConfig { released, additions, fetcher, sandbox_priority_class, .. } = config;
        let mut description = self.individual.describe(&released.spec, additions);
        if let Some(spec) = &additions.internet {
            let surroundings = Surroundings {
                private: &self.private,
                seed: description.seed,
                fetcher: fetcher.map(|address| SocketAddr::new(address, names::FETCHER_PORT)),
                max_file_size: *released.spec.evidence.max_file_size,
            };
            match &mut self.internet {
                Some(internet) => internet.change_sites(&spec.sites),
                none => *none = Some(Internet::new(spec, surroundings).context("cannot set up the internet")?.into()),
            }
        }
        let internet = self.internet.clone().filter(|_| additions.internet.is_some());
        description.authority = internet.as_ref().map(|internet| internet.authority());
        let world = World { seed: description.seed, internet };
        let (annotations, priority_class) = (additions.sandbox.annotations.clone(), sandbox_priority_class.clone());
        Ok((Design { config: released.clone().into(), description, annotations, priority_class }, world))
    }
}

pub(super) struct Follower {
    pub current: WholeConfig,
    pub interpreter: Interpreter,
    pub hub: Arc<Hub>,
    pub pool: Arc<Pool>,
    pub health: Arc<Health>,
}

impl Follower {
    /// One that cannot be taken is tried again, unless a newer one comes. The last that worked stands meanwhile.
    pub async fn follow(mut self, texts: impl Stream<Item = String>) {
        let (mut texts, mut untaken) = (std::pin::pin!(texts), None);
        loop {
            let text = tokio::select! {
                text = texts.next() => text,
                () = tokio::time::sleep(RETRY), if untaken.is_some() => untaken.take(),
            };
            let Some(text) = text else { return };
            untaken = self.take(&text).await.err().map(|error| {
                tracing::warn!("cannot take a change: {error:#}");
                text
            });
        }
    }

    async fn take(&mut self, text: &str) -> anyhow::Result<()> {
        let next: WholeConfig = serde_json::from_str(text).context("the configuration is malformed")?;
        // One of another revision is for the listener that is about to replace this one.
        if next.revision != self.current.revision || next == self.current {
            return Ok(());
        }
        let (design, world) = off_worker(|| self.interpreter.interpret(&next))?;
        let config = design.config.clone();
        // A session must have its internet before it can get a pod that has one, and must learn no replay from an old
        // pod. So the hub is told on both sides of the pool.
        if world.internet.is_some() {
            self.hub.change(config.clone(), &next.additions, world.clone());
        }
        self.pool.change(design).await;
        self.hub.change(config, &next.additions, world);
        self.health.runs(next.generation);
        tracing::info!(generation = next.generation, "took a change of the spec");
        self.current = next;
        Ok(())
    }
}
