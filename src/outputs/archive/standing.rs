//! How far behind the archive is, and why, for the condition and the metrics.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::Locked;
use crate::api::Verdict;
use crate::evidence::bucket::{BucketError, Outcome};
use crate::metrics::archive::ArchiveMetrics;

/// Evidence that has waited longer makes the condition False.
const PROMISED: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub(super) enum Part {
    Sessions,
    Journal,
}

#[derive(Default)]
struct Round {
    oldest: Option<SystemTime>,
    /// Of the last round, if one has ended.
    outcome: Option<Result<(), Verdict>>,
}

pub(super) struct Standing {
    pub metrics: Arc<ArchiveMetrics>,
    sessions: Mutex<Round>,
    journal: Mutex<Round>,
}

impl Standing {
    pub fn new(metrics: ArchiveMetrics) -> Self {
        Self { metrics: metrics.into(), sessions: Mutex::default(), journal: Mutex::default() }
    }

    fn round(&self, part: Part) -> &Mutex<Round> {
        match part {
            Part::Sessions => &self.sessions,
            Part::Journal => &self.journal,
        }
    }

    /// `amount` is in sessions, or in bytes of the journal.
    pub fn waits(&self, part: Part, amount: u64, oldest: Option<SystemTime>) {
        match part {
            Part::Sessions => self.metrics.pending_sessions.set(amount as i64),
            Part::Journal => self.metrics.pending_journal.set(amount as i64),
        }
        self.round(part).locked().oldest = oldest;
    }

    /// For a round whose copies are all still on their way.
    pub fn began(&self, part: Part) {
        self.round(part).locked().outcome.get_or_insert(Ok(()));
    }

    pub fn note<T>(&self, part: Part, outcome: Outcome<T>) -> Option<T> {
        let judged = outcome.as_ref().map(drop).map_err(verdict_on);
        let last = self.round(part).locked().outcome.replace(judged.clone());
        if let Err(verdict) = &judged {
            self.metrics.failures.inc();
            if last.as_ref() != Some(&judged) {
                tracing::warn!("{}", verdict.message);
            }
        }
        outcome.ok()
    }

    fn lag(&self) -> Duration {
        let oldest = [&self.sessions, &self.journal].into_iter().filter_map(|round| round.locked().oldest).min();
        oldest.and_then(|oldest| oldest.elapsed().ok()).unwrap_or_default()
    }

    /// The lag must grow also while a request hangs.
    pub async fn keep_gauges(&self) {
        loop {
            self.metrics.lag.set(self.lag().as_secs() as i64);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// `None` until the bucket has been tried.
    pub fn verdict(&self) -> Option<Verdict> {
        let [sessions, journal] = [&self.sessions, &self.journal].map(|round| round.locked().outcome.clone());
        Some(match sessions?.and(journal.unwrap_or(Ok(()))) {
            Err(verdict) => verdict,
            Ok(()) if self.lag() > PROMISED => Verdict::bad(
                "Behind",
                "Evidence that is over a minute old is still being copied. skep_archive_lag_seconds has its age.",
            ),
            Ok(()) => Verdict::good("UpToDate", "The bucket has all sealed evidence that is over a minute old."),
        })
    }
}

fn verdict_on(error: &BucketError) -> Verdict {
    let (reason, what, remedy) = match error {
        BucketError::Settings(_) => ("SecretUnusable", "The Secret of evidence.archive is of no use", "Mend it."),
        BucketError::Refused(_) => (
            "BucketRefuses",
            "Nothing is archived",
            "Check its name and region, the keys, and their right to put objects.",
        ),
        BucketError::Unreachable(_) => (
            "BucketUnreachable",
            "Nothing is archived",
            "Check AWS_ENDPOINT_URL, AWS_REGION and ca.crt, and any policy on the listener's egress.",
        ),
        BucketError::Volume(_) => ("VolumeFault", "Nothing is archived, since the volume fails", "Mend or enlarge it."),
    };
    Verdict::bad(reason, format!("{what}: {error}. {remedy} The evidence waits on the volume."))
}
