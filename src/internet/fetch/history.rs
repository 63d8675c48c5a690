//! The last hour's requests, by which each URL is fetched once and the limits are kept.

use std::collections::HashMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::api::internet::FetchSpec;
use crate::event::Time;

const HOUR_MS: u64 = 3_600_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct History {
    requests: HashMap<String, Request>,
    #[serde(skip)]
    pub unsaved: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Request {
    at: Time,
    host: String,
    source: IpAddr,
    /// `None` while it is under way, and if its listener ended meanwhile.
    outcome: Option<Outcome>,
    /// Cancelled when it is over.
    #[serde(skip)]
    over: Option<CancellationToken>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Outcome {
    File { sha256: String, content_type: String },
    Redirect(String),
    Failed(String),
}

#[derive(Debug)]
pub(super) enum Lookup {
    Known(Outcome),
    /// Look again once this is cancelled.
    UnderWay(CancellationToken),
    New,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Spent {
    #[error("internet.fetch.maxUrlsPerSession was reached")]
    Session,
    #[error("internet.fetch.maxRequestsPerHost was reached")]
    Host,
    #[error("internet.fetch.maxRequestsPerSource was reached")]
    Source,
    #[error("internet.fetch.maxRequestsPerHour was reached")]
    Hour,
}

impl History {
    pub fn forget_old(&mut self, now: Time) {
        let before = self.requests.len();
        self.requests.retain(|_, request| now.millis_since(request.at) < HOUR_MS);
        self.unsaved |= self.requests.len() < before;
    }

    pub fn look_up(&mut self, url: &Url, now: Time) -> Lookup {
        self.forget_old(now);
        match self.requests.get(url.as_str()) {
            None => Lookup::New,
            Some(Request { outcome: Some(outcome), .. }) => Lookup::Known(outcome.clone()),
            Some(Request { over: Some(over), .. }) if !over.is_cancelled() => Lookup::UnderWay(over.clone()),
            Some(_) => Lookup::Known(Outcome::Failed("an earlier request for it was cut short".into())),
        }
    }

    /// Counts a new request, if the limits allow it. The caller cancels what it gets when that is over.
    pub fn begin(
        &mut self,
        url: &Url,
        source: IpAddr,
        now: Time,
        limits: &FetchSpec,
        take_from_session: impl FnOnce() -> bool,
    ) -> Result<CancellationToken, Spent> {
        let host = url.host_str().unwrap_or_default().trim_end_matches('.');
        let count = |counts: &dyn Fn(&&Request) -> bool| self.requests.values().filter(counts).count();
        for (made, most, spent) in [
            (self.requests.len(), limits.max_requests_per_hour, Spent::Hour),
            (count(&|request| request.host == host), limits.max_requests_per_host, Spent::Host),
            (count(&|request| request.source == source), limits.max_requests_per_source, Spent::Source),
        ] {
            (made < most as usize).then_some(()).ok_or(spent)?;
        }
        take_from_session().then_some(()).ok_or(Spent::Session)?;
        let over = CancellationToken::new();
        self.requests.insert(
            url.as_str().into(),
            Request { at: now, host: host.into(), source, outcome: None, over: Some(over.clone()) },
        );
        self.unsaved = true;
        Ok(over)
    }

    /// With `None`, nothing was requested after all.
    pub fn end(&mut self, url: &Url, outcome: Option<Outcome>) {
        match (self.requests.get_mut(url.as_str()), outcome) {
            (Some(request), outcome @ Some(_)) => request.outcome = outcome,
            _ => drop(self.requests.remove(url.as_str())),
        }
        self.unsaved = true;
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn at(minute: i64) -> Time {
        Time(Timestamp::from_second(minute * 60).unwrap())
    }

    #[test]
    fn a_url_is_known_for_an_hour_also_to_the_next_listener() {
        let (mut history, url) = (History::default(), "http://a.test/x".parse().unwrap());
        let over = history.begin(&url, [192, 0, 2, 1].into(), at(0), &FetchSpec::default(), || true).unwrap();
        assert!(matches!(history.look_up(&url, at(0)), Lookup::UnderWay(_)));
        let mut next: History = serde_json::from_value(serde_json::to_value(&history).unwrap()).unwrap();
        assert!(matches!(next.look_up(&url, at(1)), Lookup::Known(Outcome::Failed(_))));
        history.end(&url, Some(Outcome::Redirect("there".into())));
        over.cancel();
        assert!(matches!(history.look_up(&url, at(59)), Lookup::Known(Outcome::Redirect(_))));
        assert!(matches!(history.look_up(&url, at(60)), Lookup::New));
    }

    #[test]
    fn a_host_counts_as_one_however_it_is_spelled_and_one_source_cannot_spend_the_hour() {
        let limits = FetchSpec {
            max_requests_per_host: 2,
            max_requests_per_source: 3,
            max_requests_per_hour: 4,
            ..FetchSpec::default()
        };
        let mut history = History::default();
        for (url, source, refusal) in [
            ("http://a.test/1", 1, None),
            ("https://A.test.:81/2", 1, None),
            ("http://a.test/3", 2, Some(Spent::Host)),
            ("http://b.test/", 1, None),
            ("http://c.test/", 1, Some(Spent::Source)),
            ("http://c.test/", 2, None),
            ("http://d.test/", 3, Some(Spent::Hour)),
        ] {
            let begun = history.begin(&url.parse().unwrap(), [192, 0, 2, source].into(), at(0), &limits, || true);
            assert_eq!(begun.err(), refusal, "{url}");
        }
    }
}
