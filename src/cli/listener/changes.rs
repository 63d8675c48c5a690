//! Turns a configuration into what the pool and the hub work by: at the start, and in place after each change.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{Stream, StreamExt};

use super::health::Health;
use super::mounted::Mounted;
use crate::api::additions::WholeConfig;
use crate::api::{Verdict, Warning, names};
use crate::evidence::exempt::Exempt;
use crate::evidence::format::EXEMPT;
use crate::evidence::private;
use crate::internet::{Internet, Surroundings};
use crate::off_worker;
use crate::pods::bait::Pattern;
use crate::pods::description::Individual;
use crate::pods::{Design, Pool};
use crate::session::Hub;
use crate::session::context::World;

/// How often a change that failed is tried again, and mounted Secrets are read.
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

    pub fn interpret(&mut self, config: &WholeConfig, mounted: &Mounted) -> anyhow::Result<(Design, World)> {
        let WholeConfig { released, additions, fetcher, sandbox_priority_class, .. } = config;
        let mut released = released.clone();
        if let Some((ssh, rules)) = released.spec.ssh.as_mut().zip(mounted.logins.clone()) {
            ssh.logins = rules;
        }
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
        let bait = mounted.bait.clone();
        Ok((Design { config: released.into(), description, bait, annotations, priority_class }, world))
    }
}

pub(super) struct Follower {
    pub current: WholeConfig,
    pub mounted: Mounted,
    pub interpreter: Interpreter,
    pub hub: Arc<Hub>,
    pub pool: Arc<Pool>,
    pub health: Arc<Health>,
}

impl Follower {
    /// One that cannot be taken is tried again, unless a newer one comes. The last that worked stands meanwhile.
    pub async fn follow(mut self, texts: impl Stream<Item = String>) {
        let (mut texts, mut wanted) = (std::pin::pin!(texts), self.current.clone());
        loop {
            if let Err(error) = self.take(&wanted).await {
                tracing::warn!("cannot take a change: {error:#}");
            }
            let Ok(text) = tokio::time::timeout(RETRY, texts.next()).await else { continue };
            let Some(text) = text else { return };
            match serde_json::from_str::<WholeConfig>(&text) {
                Ok(next) if next.revision == wanted.revision => wanted = next,
                // It is for the listener that is about to replace this one.
                Ok(_) => {}
                Err(error) => tracing::warn!("cannot take a change, since the configuration is malformed: {error}"),
            }
        }
    }

    async fn take(&mut self, next: &WholeConfig) -> anyhow::Result<()> {
        let (mounted, fault) = off_worker(|| Mounted::read(next, Some(&self.mounted)));
        self.health.finds_fault(fault.map(|fault| Verdict::bad("SecretUnusable", fault.to_string())));
        if *next != self.current || mounted != self.mounted {
            self.apply(next.clone(), mounted).await?;
        }
        let exempt = Exempt::of(&self.current.released.spec);
        private::mirror(&self.hub.store.root().join(EXEMPT), &exempt).context("cannot keep the ignored sources")?;
        self.hub.label(&self.current.labels).context("cannot keep the labels")
    }

    async fn apply(&mut self, next: WholeConfig, mounted: Mounted) -> anyhow::Result<()> {
        let (design, world) = off_worker(|| self.interpreter.interpret(&next, &mounted))?;
        let config = design.config.clone();
        // A session must have its internet before it can get a pod that has one, and must learn no replay from an old
        // pod. So the hub is told on both sides of the pool.
        if world.internet.is_some() {
            self.hub.change(config.clone(), &next.additions, world.clone());
        }
        self.pool.change(design).await;
        self.hub.change(config, &next.additions, world);
        equip(&self.hub, &self.health, &mounted);
        self.health.runs(next.generation);
        tracing::info!(generation = next.generation, "took a change of the spec");
        (self.current, self.mounted) = (next, mounted);
        Ok(())
    }
}

/// Tells of the bait whatever else must know it.
pub(super) fn equip(hub: &Hub, health: &Health, Mounted { bait, .. }: &Mounted) {
    hub.logins.know_bait(bait.iter().map(|pattern| &*pattern.bait.content));
    let slip = bait.iter().find_map(Pattern::slip);
    health.warns(slip.map(|message| Warning { reason: "BaitPlaceholder".into(), message }));
}
