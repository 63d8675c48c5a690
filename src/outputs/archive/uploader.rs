//! Puts objects, in bounded memory, and tells readers through `progress.json` where to look for new ones.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZero;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use lru::LruCache;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::event::Time;
use crate::evidence::archived::{Archived, State};
use crate::evidence::bucket::layout::{PROGRESS, Progress, Sensor};
use crate::evidence::bucket::{Bucket, Outcome};
use crate::evidence::format::{FORMAT_FILE, SIDE_FILES};
use crate::evidence::hash::sha256;
use crate::evidence::read::Volume;
use crate::metrics::archive::ArchiveMetrics;
use crate::{Locked, off_worker, off_worker_if_large};

/// A larger file goes in parts of this size, which is the least that S3 takes.
const PART: u64 = 5 << 20;
/// The bytes of all uploads at one time. Each counts as `SMALLEST` at least, which also bounds the connections.
const IN_FLIGHT: usize = 8 << 20;
const SMALLEST: u64 = 256 << 10;
/// A day or a journal file that has not grown for this long gets a stamp.
const QUIET: Duration = Duration::from_secs(120);
/// While anything grows, `progress.json` is put this often, in case an older one has landed late.
const REPEAT: Duration = Duration::from_secs(60);
/// A day or a journal file that is younger may come to be again, so it is not forgotten.
const YOUNG: Duration = Duration::from_secs(48 * 3600);

/// The files that make a store are put again this often, so that a lifecycle rule takes them last.
const RENEW: Duration = Duration::from_secs(3600);
/// A capture that comes again is put again after this long, so that it expires little before its last session does.
const CAPTURE_FRESH: Duration = Duration::from_secs(24 * 3600);
const CAPTURES_REMEMBERED: NonZero<usize> = NonZero::new(4096).unwrap();

/// What the bucket was last told by this listener.
#[derive(Default)]
struct Told {
    /// The hash of each file at the root.
    root: HashMap<&'static str, (String, Instant)>,
    progress: Option<(Progress, Instant)>,
    grown: HashMap<String, Instant>,
}

pub(super) struct Uploader {
    pub sensor: Sensor,
    pub server: String,
    pub metrics: Arc<ArchiveMetrics>,
    bucket: Mutex<Bucket>,
    pub archived: Arc<Archived>,
    /// When each was put.
    captures: Mutex<LruCache<String, Instant>>,
    memory: Semaphore,
    told: tokio::sync::Mutex<Told>,
    began: Instant,
}

impl Uploader {
    pub fn new(
        bucket: Bucket,
        server: String,
        sensor: Sensor,
        archived: Arc<Archived>,
        metrics: Arc<ArchiveMetrics>,
    ) -> Self {
        let (memory, told, mut captures) = (Semaphore::new(IN_FLIGHT), Default::default(), LruCache::unbounded());
        captures.resize(CAPTURES_REMEMBERED);
        let (bucket, captures) = (bucket.into(), captures.into());
        Self { sensor, server, metrics, bucket, archived, captures, memory, told, began: Instant::now() }
    }

    /// Changes the account of this copy.
    pub fn note(&self, change: impl FnOnce(&mut State)) -> io::Result<()> {
        off_worker(|| self.archived.change(&self.sensor.volume, change))
    }

    pub fn has_capture(&self, sha256: &str) -> bool {
        self.captures.locked().get(sha256).is_some_and(|put| put.elapsed() < CAPTURE_FRESH)
    }

    pub fn note_capture(&self, sha256: String) {
        self.captures.locked().put(sha256, Instant::now());
    }

    /// Puts the files that make a store, at first and whenever they or the way to the bucket have changed. So a fault
    /// shows before there is evidence to copy.
    pub async fn introduce(&self, bucket: Bucket, volume: &Volume) -> Outcome {
        let mut told = self.told.lock().await;
        if !Arc::ptr_eq(&std::mem::replace(&mut *self.bucket.locked(), bucket.clone()), &bucket) {
            told.root.clear();
        }
        for name in [FORMAT_FILE].into_iter().chain(SIDE_FILES) {
            let Some(mut file) = volume.file(name).map_err(io::Error::other)? else { continue };
            let mut content = Vec::new();
            let hash = off_worker(|| file.read_to_end(&mut content).map(|_| sha256(&content)))?;
            if told.root.get(name).is_none_or(|(last, at)| *last != hash || at.elapsed() > RENEW) {
                self.put(&self.sensor.key(name), content.into()).await?;
                told.root.insert(name, (hash, Instant::now()));
            }
        }
        Ok(())
    }

    /// To be called before anything is put under `path`, which is a day's or a journal file's.
    pub async fn announce(&self, path: &str) -> Outcome {
        let mut told = self.told.lock().await;
        told.grown.insert(path.into(), Instant::now());
        if told.progress.as_ref().is_some_and(|(it, at)| it.stamps.get(path) == Some(&None) && at.elapsed() < REPEAT) {
            return Ok(());
        }
        self.note(|state| drop(state.progress.stamps.insert(path.into(), None)))?;
        told.progress = None;
        self.tell(&mut told).await
    }

    /// Stamps what has stopped growing.
    pub async fn settle(&self) -> Outcome {
        let mut told = self.told.lock().await;
        told.grown.retain(|_, grown| grown.elapsed() < QUIET);
        let is_quiet = |path: &String| self.began.elapsed() >= QUIET && !told.grown.contains_key(path);
        off_worker(|| self.archived.prune(&self.sensor.volume, &Time(Time::now().0 - YOUNG).date()))?;
        self.note(|state| {
            for (_, stamp) in state.progress.stamps.iter_mut().filter(|(path, _)| is_quiet(path)) {
                stamp.get_or_insert_with(|| crate::random_id(6));
            }
        })?;
        self.tell(&mut told).await
    }

    /// Says which sessions are still to come, so that `skep verify` does not call them missing.
    pub async fn foretell(&self, waiting: BTreeSet<String>) -> Outcome {
        let mut told = self.told.lock().await;
        let at = (!waiting.is_empty()).then(Time::now);
        self.note(|state| (state.progress.waiting, state.progress.waiting_at) = (waiting, at))?;
        self.tell(&mut told).await
    }

    async fn tell(&self, told: &mut Told) -> Outcome {
        let progress = self.archived.state().progress;
        if told.progress.as_ref().is_none_or(|(last, at)| *last != progress || at.elapsed() > RENEW) {
            told.progress = None;
            self.put(&self.sensor.key(PROGRESS), serde_json::to_vec(&progress).map_err(io::Error::from)?.into())
                .await?;
            told.progress = Some((progress, Instant::now()));
        }
        Ok(())
    }

    /// Waits until `bytes` may be read into memory.
    pub async fn room(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.memory.acquire_many(bytes.clamp(SMALLEST, IN_FLIGHT as u64) as u32).await.ok()
    }

    pub async fn put(&self, key: &Path, content: Bytes) -> Outcome {
        let (bucket, size) = (self.bucket.locked().clone(), content.len() as u64);
        bucket.put(key, content.into()).await?;
        self.metrics.bytes.inc_by(size);
        Ok(())
    }

    pub async fn put_file(&self, key: &Path, mut file: File) -> Outcome {
        let size = file.metadata()?.len();
        file.rewind()?;
        let next_part = || {
            let mut part = Vec::with_capacity(size.min(PART) as usize);
            off_worker_if_large(part.capacity(), || (&file).take(PART).read_to_end(&mut part)).map(|_| part)
        };
        if size <= PART {
            let _room = self.room(size).await;
            return self.put(key, next_part()?.into()).await;
        }
        let bucket = self.bucket.locked().clone();
        let mut upload = bucket.put_multipart(key).await?;
        let mut send = async || {
            for _ in 0..size.div_ceil(PART) {
                let _room = self.room(PART).await;
                upload.put_part(next_part()?.into()).await?;
            }
            Outcome::Ok(upload.complete().await?)
        };
        if let Err(error) = send().await {
            // Where the listener may only put, a lifecycle rule clears the parts away.
            let _ = upload.abort().await;
            return Err(error);
        }
        self.metrics.bytes.inc_by(size);
        Ok(())
    }
}
