//! `skep listener`: wires one Honeypot's store, pods and protocols together, and stops them in order.

mod changes;
mod health;
mod mounted;
mod orders;
mod supervisor;
mod upkeep;

use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use self::changes::{Follower, Interpreter};
use self::health::Health;
use self::mounted::Mounted;
use self::supervisor::Supervisor;
use super::socket::listen;
use crate::api::additions::WholeConfig;
use crate::api::{Verdict, names};
use crate::event::Reason;
use crate::evidence::read::Volume;
use crate::evidence::store::{OpenError, Store};
use crate::metrics::archive::ArchiveMetrics;
use crate::metrics::listener::ListenerMetrics;
use crate::outputs::archive::{self, Archiver};
use crate::outputs::lines::STDOUT;
use crate::pods::{self, Pool};
use crate::session::Hub;
use crate::{mcp, ssh};

const RETRY: Duration = Duration::from_secs(1);
/// Of the pod's grace period. What is not sealed by then, the next listener seals.
const STOP_TIMEOUT: Duration = Duration::from_secs(names::LISTENER_GRACE_SECONDS as u64 - 10);
/// Of the grace period too. A last copy to the archive gets what sealing leaves of it.
const ARCHIVE_TIMEOUT: Duration = Duration::from_secs(names::LISTENER_GRACE_SECONDS as u64 - 5);
/// A listener that is only being replaced must not stay away long for a bucket that hangs.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);
const ALERT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The configuration that the operator wrote
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// This pod's name, which names its journal
    #[arg(long, env = names::POD_NAME_ENV)]
    pod_name: String,
    /// This pod's addresses, which sandboxes must fail to reach
    #[arg(long, env = names::POD_IP_ENV, value_delimiter = ',', required = true)]
    pod_ip: Vec<IpAddr>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let json = std::fs::read(&args.config).with_context(|| format!("cannot read {}", args.config.display()))?;
    let config: WholeConfig = serde_json::from_slice(&json).context("the configuration is malformed")?;
    let reasons: Vec<_> = Reason::ALL.iter().map(|(reason, _)| reason.as_str()).collect();
    let metrics = Arc::new(ListenerMetrics::new(&config.released.name, &reasons)?);
    let health = Arc::new(Health::default());
    let mut told_to_stop = std::pin::pin!(super::signals::termination()?);
    health.runs(config.generation);
    allow_many_descriptors();
    let mut supervisor = Supervisor::default();
    supervisor
        .spawn("metrics", axum::serve(listen(names::METRICS_PORT)?, health.clone().router(&metrics)).into_future());
    supervisor.spawn("probe port", pods::answer_probes(listen(names::PROBE_PORT)?));

    // On loopback alone: it is reached by port-forward, and so by the owner's Kubernetes rights.
    let review = TcpListener::bind((Ipv4Addr::LOCALHOST, names::REVIEW_PORT)).await.context("cannot serve reviews")?;
    supervisor
        .spawn("review", crate::review::serve(names::EVIDENCE_DIR.into(), review, orders::router(health.clone())));

    let (hub, pool) = tokio::select! {
        started = start(&args, config, metrics, &health, &mut supervisor) => started?,
        () = &mut told_to_stop => return Ok(()),
    };
    tracing::info!(honeypot = hub.config.name, "listening");
    // Without its pool or its upkeep a listener would break its promises, so it stops, and the kubelet starts another.
    let failure = tokio::select! {
        () = told_to_stop => None,
        failure = supervisor.failure() => Some(failure),
    };
    failure.iter().for_each(|failure| health.failed(failure));

    tracing::info!("collecting and sealing the sessions");
    let archive_deadline = Instant::now() + ARCHIVE_TIMEOUT;
    pool.stop();
    let stopped = timeout(STOP_TIMEOUT, async {
        hub.stop().await;
        pool.drained().await;
    });
    let stopped = stopped.await;
    let flushed = async {
        if let Some(archiver) = health.archiver.get() {
            let flush = timeout_at(archive_deadline.min(Instant::now() + FLUSH_TIMEOUT), archiver.flush());
            if !matches!(flush.await, Ok(Ok(()))) {
                tracing::warn!("the archive lacks some evidence, which the next listener will copy");
            }
        }
    };
    let _ = tokio::join!(timeout(ALERT_TIMEOUT, hub.alerts.drained()), flushed);
    hub.save().context("cannot save what is remembered of visitors")?;
    stopped.context("not every session was sealed in time; the next listener will see to them")?;
    failure.map_or(Ok(()), |failure| Err(anyhow::anyhow!(failure)))
}

async fn start(
    args: &Args,
    whole: WholeConfig,
    metrics: Arc<ListenerMetrics>,
    health: &Arc<Health>,
    supervisor: &mut Supervisor,
) -> anyhow::Result<(Arc<Hub>, Arc<Pool>)> {
    // The lock comes first: until it is held, the pods and the unsealed sessions may be another listener's.
    let store = loop {
        match Store::open(Path::new(names::EVIDENCE_DIR), &args.pod_name) {
            Ok(store) => break store,
            Err(error) => {
                let reason = if matches!(error, OpenError::Locked) { "VolumeLocked" } else { "VolumeUnwritable" };
                health.waiting_for(Verdict::bad(reason, error.to_string()));
            }
        }
        sleep(RETRY).await;
    };
    let archive = whole.additions.evidence.archive.clone();
    let (archived, archive_metrics) =
        (store.archive_to(archive.as_ref().map(|it| it.url.as_str())), ArchiveMetrics::new(&metrics.registry)?);
    let client = pods::client().await.context("cannot make a Kubernetes client")?;
    let mut interpreter = Interpreter::new(store.private())?;
    // The follower reports a fault, at its first round.
    let (mounted, _) = Mounted::read(&whole, None);
    let (design, world) = interpreter.interpret(&whole, &mounted)?;
    let config = design.config.clone();
    let pool = Pool::designed(design, client.clone(), metrics.clone(), &args.pod_ip).await;
    let hub = Hub::printing_to(STDOUT.clone(), config.clone(), &whole.additions, world, store, metrics, pool.clone());
    changes::equip(&hub, health, &mounted);
    // The follower keeps trying to write them.
    let _ = hub.label(&whole.labels);
    hub.registry.recover(Reason::Interrupted, pool.orphans()).context("cannot list the unsealed sessions")?;
    supervisor.spawn("pool", pool.clone().run());
    let follower =
        Follower { current: whole, mounted, interpreter, hub: hub.clone(), pool: pool.clone(), health: health.clone() };
    supervisor.spawn("changes", follower.follow(pods::configurations(client, &config.sandbox_namespace)));
    supervisor.spawn("upkeep", upkeep::watch_volume(hub.clone()));
    supervisor.spawn("retention", upkeep::retain(hub.clone()));
    if let Some((spec, archived)) = archive.zip(archived) {
        let (volume, name) = (Volume::open(hub.store.root())?, (config.namespace.clone(), config.name.clone()));
        let connect = archive::by_secret(spec.url, names::ARCHIVE_DIR.into());
        let archiver = Arc::new(Archiver::new(volume, archived, name, connect, archive_metrics));
        let _ = health.archiver.set(archiver.clone());
        supervisor.spawn("archive", async move { archiver.run().await });
    }
    if hub.alerts.has_destinations() {
        let alerts = hub.alerts.clone();
        supervisor.spawn("alerts", async move { alerts.deliver().await });
    }

    if let Some(spec) = config.spec.ssh.clone() {
        let (secret, private) =
            (spec.host_key_secret.as_ref().map(|_| Path::new(names::HOST_KEY_DIR)), hub.store.private());
        let keys = tokio::task::spawn_blocking(move || ssh::host_keys(secret, &private)).await??;
        let (hub, port) = (hub.clone(), listen(names::SSH_PORT)?);
        supervisor.spawn("SSH", async move { ssh::serve(hub, port, &spec, keys).await });
    }
    if let Some(spec) = config.spec.mcp.clone() {
        supervisor.spawn("MCP", mcp::serve(hub.clone(), listen(names::MCP_PORT)?, spec));
    }
    health.serving(hub.clone(), pool.clone());
    Ok((hub, pool))
}

/// Some runtimes start a container with a soft limit of 1,024, which is below `maxConnections`.
fn allow_many_descriptors() {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }
    }
}
