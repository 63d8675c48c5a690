//! `sandbox.remember`: which sessions each source has had, and putting their files into its next box.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use crate::api::HoneypotSpec;
use crate::event::{Body, Time};
use crate::evidence::format::{SEAL, SESSIONS};
use crate::evidence::leftovers::{self, Leftover, Leftovers};
use crate::evidence::private;
use crate::evidence::store::Store;
use crate::recorder::end::EndSignal;
use crate::sandbox::link::Link;
use crate::wire::description::{Arrival, Fact};
use crate::wire::{CHUNK, Order, Question, Raw};
use crate::{Locked, off_worker, off_worker_if_large};

const FILE: &str = "returns.json";
/// The most sources, and the most sessions of each. The oldest are forgotten first.
const SOURCES: usize = 4096;
const SESSIONS_PER_SOURCE: usize = 32;
/// The most that is read of earlier sessions' lists of changes, newest first.
const READ_LIMIT: u64 = 8 * 1024 * 1024;
/// What a path costs beside its content.
const PATH_COST: u64 = 4096;
/// How much may be on its way to the pod.
const IN_FLIGHT: u64 = 1024 * 1024;
/// A visitor's next connection can overtake the close of their last.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);
const SEAL_TIMEOUT: Duration = Duration::from_secs(20);
const SEAL_POLL: Duration = Duration::from_millis(10);

pub(crate) struct Returns {
    store: Arc<Store>,
    bounds: ArcSwap<Bounds>,
    index: Mutex<Index>,
    /// One source's lists are parsed at a time, which takes several times their size.
    reading: tokio::sync::Mutex<()>,
}

struct Bounds {
    window: Duration,
    longest_session: Duration,
    budget: u64,
}

impl Bounds {
    fn of(spec: &HoneypotSpec, window: Duration) -> Arc<Self> {
        // The witness stops a visitor at 80% of the disk, and does not count what was there before them.
        let budget = (*spec.evidence.max_session_size).min(*spec.sandbox.resources.limits.ephemeral_storage / 8);
        Arc::new(Self { window, longest_session: *spec.limits.session_timeout, budget })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Index {
    /// Oldest first.
    sources: HashMap<IpAddr, Vec<Visit>>,
    #[serde(skip)]
    unsaved: bool,
}

/// A session that had a pod.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Visit {
    pub id: String,
    pub started: Time,
    pub user: String,
    /// `None` for one of an earlier listener.
    #[serde(skip)]
    pub end: Option<EndSignal>,
}

impl Returns {
    pub fn load(store: Arc<Store>, spec: &HoneypotSpec, window: Duration) -> Self {
        let index = private::load(&store.private().join(FILE));
        let bounds = Bounds::of(spec, window).into();
        Self { store, bounds, index: Mutex::new(index.unwrap_or_default()), reading: Default::default() }
    }

    pub fn change(&self, spec: &HoneypotSpec, window: Duration) {
        self.bounds.store(Bounds::of(spec, window));
    }

    pub fn save(&self) -> io::Result<()> {
        let copy = {
            let (mut index, now) = (self.index.locked(), Time::now());
            let (known, longest) = (
                index.sources.len(),
                (self.bounds.load().window + self.bounds.load().longest_session + SEAL_TIMEOUT).as_millis(),
            );
            index
                .sources
                .retain(|_, visits| visits.iter().any(|it| u128::from(now.millis_since(it.started)) < longest));
            if !std::mem::take(&mut index.unsaved) && index.sources.len() == known {
                return Ok(());
            }
            index.clone()
        };
        let saved = private::save(&self.store.private().join(FILE), &copy);
        saved.inspect_err(|_| self.index.locked().unsaved = true)
    }

    fn directory(&self, visit: &Visit) -> PathBuf {
        self.store.root().join(SESSIONS).join(visit.started.date()).join(&visit.id)
    }

    /// The source's sessions, if it is back in time. Those that are ending are sealed first.
    pub(super) async fn earlier(&self, source: IpAddr) -> Vec<Visit> {
        let visits = self.visits(source);
        let sealing = visits.iter().map(|visit| async {
            if let Some(end) = &visit.end {
                (!end.is_lingering()).then_some(())?;
                timeout(CLOSE_TIMEOUT, end.wait()).await.ok()?;
            }
            let directory = self.directory(visit);
            while directory.exists() && !directory.join(SEAL).exists() {
                sleep(SEAL_POLL).await;
            }
            Some(())
        });
        let _ = timeout(SEAL_TIMEOUT, futures::future::join_all(sealing)).await;
        if visits.iter().any(|visit| self.is_recent(visit)) {
            return visits;
        }
        self.forget(source, &visits);
        Vec::new()
    }

    /// Whether a box of this source's may get anything put back. An open session may yet leave something.
    pub(super) fn may_have_files(&self, source: IpAddr) -> bool {
        let visits = self.visits(source);
        visits.iter().any(|visit| leftovers::may_have_any(&self.directory(visit)))
            && visits.iter().any(|visit| self.is_recent(visit))
    }

    fn visits(&self, source: IpAddr) -> Vec<Visit> {
        self.index
            .locked()
            .sources
            .get(&source)
            .cloned()
            .filter(|_| !self.bounds.load().window.is_zero())
            .unwrap_or_default()
    }

    fn is_recent(&self, visit: &Visit) -> bool {
        match self.directory(visit).join(SEAL).metadata().and_then(|it| it.modified()) {
            Ok(sealed) => sealed.elapsed().unwrap_or_default() < self.bounds.load().window,
            Err(_) => self.directory(visit).exists(),
        }
    }

    fn forget(&self, source: IpAddr, these: &[Visit]) {
        if let Some(visits) = self.index.locked().sources.get_mut(&source) {
            visits.retain(|visit| these.iter().all(|it| it.id != visit.id));
        }
    }

    pub(super) fn note(&self, source: IpAddr, visit: Visit) {
        if self.bounds.load().window.is_zero() {
            return;
        }
        let index = &mut *self.index.locked();
        let visits = index.sources.entry(source).or_default();
        visits.push(visit);
        visits.drain(..visits.len().saturating_sub(SESSIONS_PER_SOURCE));
        if index.sources.len() > SOURCES {
            let latest = |visits: &[Visit]| visits.last().map(|visit| visit.started);
            let oldest = index.sources.iter().min_by_key(|(_, visits)| latest(visits)).map(|(source, _)| *source);
            index.sources.retain(|source, _| Some(*source) != oldest);
        }
        index.unsaved = true;
    }

    /// Sends what `earlier` left to a box that is not yet claimed. Returns the event, if they left anything.
    pub(super) async fn restore(&self, source: IpAddr, earlier: Vec<Visit>, link: &Link) -> Option<Body> {
        earlier.first()?;
        let (Leftovers(leftovers), mut used) = {
            let _turn = self.reading.lock().await;
            off_worker(|| self.read(source, earlier))
        };
        used.iter().for_each(|visit| link.send(Order::Arrive(Arrival(Fact::Account(visit.user.clone().into())))));
        let (mut sender, mut room, mut paths, all) =
            (Sender { link, unconfirmed: 0 }, self.bounds.load().budget, 0, leftovers.len());
        for (path, leftover) in leftovers {
            paths += u64::from(self.put_back(path, leftover, &mut room, &mut sender).await.is_some());
        }
        Some(Body::SandboxRestored { restored_from: used.pop()?.id, paths, left_out: all as u64 - paths })
    }

    /// Also returns the sessions that left something. Sealed ones that did not are forgotten.
    fn read(&self, source: IpAddr, mut earlier: Vec<Visit>) -> (Leftovers, Vec<Visit>) {
        let (mut room, mut leftovers) = (READ_LIMIT, Leftovers::default());
        earlier.reverse();
        earlier.retain(|it| room.checked_sub(leftovers::cost(&self.directory(it))).map(|left| room = left).is_some());
        let (mut used, mut empty) = (Vec::new(), Vec::new());
        for visit in earlier.into_iter().rev() {
            let directory = self.directory(&visit);
            let is_final = directory.join(SEAL).exists() || !directory.exists();
            if leftovers.absorb(&directory, &visit.user) {
                used.push(visit);
            } else if is_final {
                empty.push(visit);
            }
        }
        self.forget(source, &empty);
        (leftovers, used)
    }

    async fn put_back(&self, path: Raw, leftover: Leftover, room: &mut u64, sender: &mut Sender<'_>) -> Option<()> {
        let Leftover { kind, sha256, uploader, mode, uid, gid, time } = leftover;
        let (kind, mut file) = (kind?, sha256.map(|name| File::open(self.store.capture_path(&name))).transpose().ok()?);
        let size = file.as_ref().map(File::metadata).transpose().ok()?.map_or(0, |file| file.len());
        *room = room.checked_sub(PATH_COST + size)?;
        sender.send(Fact::Left { uploader, path, kind, mode, uid, gid, time }, PATH_COST).await?;
        while let Some(file) = &mut file {
            let mut piece = Vec::new();
            match off_worker_if_large(size as usize, || file.take(CHUNK as u64).read_to_end(&mut piece)).ok()? {
                0 => break,
                length => sender.send(Fact::Content(piece.into()), length as u64).await?,
            }
        }
        Some(())
    }
}

struct Sender<'a> {
    link: &'a Link,
    unconfirmed: u64,
}

impl Sender<'_> {
    async fn send(&mut self, fact: Fact, size: u64) -> Option<()> {
        self.link.send(Order::Arrive(Arrival(fact)));
        self.unconfirmed += size;
        if self.unconfirmed >= IN_FLIGHT {
            // init answers in order, and so only once it has written all that came before.
            self.link.ask(Question::Home).await?;
            self.unconfirmed = 0;
        }
        Some(())
    }
}
