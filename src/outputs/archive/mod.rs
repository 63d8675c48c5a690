//! Copies the volume to a bucket. It reads the volume and its own account of what was copied, so no visit waits for it,
//! and a listener that dies leaves nothing but work for the next.

mod backlog;
mod journal;
mod session;
mod standing;
#[cfg(test)]
mod tests;
mod uploader;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use tokio::time::sleep;

use self::backlog::{Backlog, Copies};
use self::standing::{Part, Standing};
use self::uploader::Uploader;
use crate::api::Verdict;
use crate::evidence::archived::Archived;
use crate::evidence::bucket::layout::Sensor;
use crate::evidence::bucket::{Bucket, BucketError, Outcome, Settings};
use crate::evidence::read::Volume;
use crate::metrics::archive::ArchiveMetrics;
use crate::{Locked, off_worker};

/// How often sealed sessions are looked for.
const SESSIONS_EVERY: Duration = Duration::from_secs(5);
/// Each round of the journal makes objects, so these are fewer.
const JOURNAL_EVERY: Duration = Duration::from_secs(12);
/// Lines wait this long, so that a session reaches the bucket before the line that tells of its seal.
const JOURNAL_DELAY: Duration = Duration::from_secs(8);
const AFTER_FAILURE: Duration = Duration::from_secs(10);
const AUTHORITY_KEY: &str = "ca.crt";

/// Gives the bucket as it is to be reached now, and its server.
pub(crate) type Connect = Box<dyn Fn() -> Outcome<(Bucket, String)> + Send + Sync>;

pub(crate) struct Archiver {
    volume: Volume,
    archived: Arc<Archived>,
    namespace: String,
    honeypot: String,
    connect: Connect,
    uploader: tokio::sync::Mutex<Option<Arc<Uploader>>>,
    backlog: Backlog,
    copies: tokio::sync::Mutex<Copies>,
    /// One round of the journal at a time, since each decides where the next piece ends.
    journal: tokio::sync::Mutex<()>,
    standing: Standing,
}

impl Archiver {
    pub fn new(
        volume: Volume,
        archived: Arc<Archived>,
        (namespace, honeypot): (String, String),
        connect: Connect,
        metrics: ArchiveMetrics,
    ) -> Self {
        let (uploader, backlog, copies, journal) = Default::default();
        let standing = Standing::new(metrics);
        Self { volume, archived, namespace, honeypot, connect, uploader, backlog, copies, journal, standing }
    }

    /// For the condition `Archived`.
    pub fn verdict(&self) -> Option<Verdict> {
        self.standing.verdict()
    }

    pub async fn run(&self) {
        let sessions = async {
            loop {
                match self.copy_sessions().await {
                    // While nothing ends, the last fault stands.
                    Ok(Round { copied: 0, waiting: 1.. }) => self.standing.began(Part::Sessions),
                    round => match self.standing.note(Part::Sessions, round) {
                        Some(Round { waiting: 0, .. }) => sleep(SESSIONS_EVERY).await,
                        Some(_) => tokio::task::yield_now().await,
                        None => sleep(AFTER_FAILURE).await,
                    },
                }
            }
        };
        let journal = async {
            loop {
                self.standing.note(Part::Journal, self.copy_journal(JOURNAL_DELAY).await);
                sleep(JOURNAL_EVERY).await;
            }
        };
        tokio::join!(sessions, journal, self.standing.keep_gauges());
    }

    /// For a listener that stops, perhaps because its volume is about to be deleted.
    pub async fn flush(&self) -> Outcome {
        let sessions = async {
            while self.copy_sessions().await?.waiting > 0 {}
            Ok(())
        };
        // Neither waits for the other, which may fail or outlast the pod.
        let (sessions, journal): (Outcome, _) = tokio::join!(sessions, self.copy_journal(Duration::ZERO));
        journal.and(self.copy_journal(Duration::ZERO).await).and(sessions)
    }

    async fn copy_sessions(&self) -> Outcome<Round> {
        let (mut copies, name) = (self.copies.lock().await, self.archived.state().volume);
        let backlog = off_worker(|| self.backlog.find(&self.volume, &self.archived))?;
        self.standing.waits(Part::Sessions, backlog.len() as u64, backlog.last().map(|oldest| oldest.sealed));
        let uploader = self.uploader().await?;
        if uploader.sensor.volume != name {
            // The backlog was another server's.
            return Ok(Round { copied: 0, waiting: usize::MAX });
        }
        uploader.settle().await?;
        let waiting = copies.round(&self.volume, &uploader, &backlog).await?;
        if waiting == 0 {
            self.standing.waits(Part::Sessions, 0, None);
        }
        Ok(Round { copied: backlog.len() - waiting, waiting })
    }

    async fn copy_journal(&self, delay: Duration) -> Outcome {
        let unsent = off_worker(|| journal::backlog(&self.volume, &self.archived))?;
        let (bytes, oldest) = (unsent.iter().map(|it| it.bytes).sum(), unsent.iter().map(|it| it.since).min());
        self.standing.waits(Part::Journal, bytes, oldest);
        sleep(delay).await;
        let (_turn, uploader) = (self.journal.lock().await, self.uploader().await?);
        let waiting = off_worker(|| self.backlog.find(&self.volume, &self.archived).map(|it| backlog::names(&it)))?;
        uploader.foretell(waiting).await?;
        if journal::copy(&self.volume, &uploader, &unsent).await? {
            self.standing.waits(Part::Journal, 0, None);
        }
        Ok(())
    }

    async fn uploader(&self) -> Outcome<Arc<Uploader>> {
        let (bucket, server) = off_worker(&self.connect)?;
        let mut current = self.uploader.lock().await;
        if let Some(uploader) = current.as_ref().filter(|it| it.server == server) {
            return uploader.introduce(bucket, &self.volume).await.map(|()| uploader.clone());
        }
        let (namespace, honeypot) = (self.namespace.clone(), self.honeypot.clone());
        let sensor = Sensor { namespace, honeypot, volume: self.archived.name_on(&server) };
        let (archived, metrics) = (self.archived.clone(), self.standing.metrics.clone());
        let uploader = Uploader::new(bucket.clone(), server, sensor, archived, metrics);
        // The account changes only for a server that takes objects, so a mistyped one costs nothing.
        uploader.introduce(bucket, &self.volume).await?;
        off_worker(|| self.archived.begin(&uploader.server, &uploader.sensor.volume))?;
        self.backlog.forget();
        Ok(current.insert(uploader.into()).clone())
    }
}

/// Of sessions.
struct Round {
    copied: usize,
    waiting: usize,
}

/// Reads the mounted Secret each time, since the kubelet keeps it current.
pub(crate) fn by_secret(url: String, secret: PathBuf) -> Connect {
    let last = Mutex::new(None::<(Settings, Bucket)>);
    Box::new(move || {
        let keys = read_keys(&secret).unwrap_or_default();
        if keys.is_empty() {
            return Err(BucketError::Settings("it is absent from this namespace, or empty".into()));
        }
        let authority = keys.iter().find(|(name, _)| name == AUTHORITY_KEY).map(|(_, pem)| pem.clone());
        // A cloud's identity for pods comes as variables.
        let mut settings = Settings::new(Settings::environment().chain(keys));
        settings.authority = authority;
        let mut last = last.locked();
        let bucket = match last.take().filter(|(known, _)| *known == settings) {
            Some((_, bucket)) => bucket,
            None => settings.open(&url)?,
        };
        let server = settings.server();
        Ok((last.insert((settings, bucket)).1.clone(), server))
    })
}

fn read_keys(secret: &std::path::Path) -> io::Result<Vec<(String, String)>> {
    let key = |entry: fs::DirEntry| {
        let value = fs::read(entry.path()).ok()?;
        Some((entry.file_name().into_string().ok()?, String::from_utf8_lossy(&value).into()))
    };
    Ok(fs::read_dir(secret)?.flatten().filter_map(key).collect())
}
