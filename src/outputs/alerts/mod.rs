//! Posts the chosen events to the owner's webhook, from a task of its own, so that no session waits for it.

mod message;
mod queue;
mod webhook;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use self::queue::Queue;
use self::webhook::{Webhook, WebhookError};
use crate::Locked;
use crate::api::{ListenerConfig, Warning, names};
use crate::event::Event;
use crate::metrics::listener::ListenerMetrics;

const ATTEMPTS: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The most of a `Retry-After` that is honoured.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);

pub struct Alerts {
    config: ArcSwap<ListenerConfig>,
    metrics: Arc<ListenerMetrics>,
    webhook: Option<Webhook>,
    queue: Mutex<Queue>,
    queued: Notify,
    /// Why the last post failed, if it did.
    failure: Mutex<Option<String>>,
}

impl Alerts {
    pub(crate) fn new(config: Arc<ListenerConfig>, metrics: Arc<ListenerMetrics>) -> Self {
        let webhook = config.spec.alerts.webhook_secret.as_ref().map(|_| Webhook::new(names::WEBHOOK_URL_FILE.into()));
        let queue = Mutex::new(Queue::new(*config.spec.alerts.cooldown));
        Self { config: ArcSwap::new(config), metrics, webhook, queue, queued: Notify::new(), failure: Mutex::default() }
    }

    pub(crate) fn change(&self, config: Arc<ListenerConfig>) {
        self.queue.locked().cooldown = *config.spec.alerts.cooldown;
        self.config.store(config);
    }

    /// Never waits.
    pub(crate) fn offer(&self, event: &Event) {
        let spec = &self.config.load().spec.alerts;
        if self.webhook.is_some()
            && spec.events.iter().any(|chosen| chosen == event.body.event_type())
            && !spec.except_sources.contains(event.origin.src_ip)
        {
            let loss = self.queue.locked().offer(event, Instant::now());
            loss.into_iter().for_each(|loss| self.count(loss.as_str()));
            self.queued.notify_one();
        }
    }

    /// Posts what is queued, one alert at a time, for ever.
    pub async fn deliver(&self) {
        let Some(webhook) = &self.webhook else { return };
        let mut pause = FIRST_PAUSE;
        loop {
            let Some(mut alert) = self.queue.locked().take() else {
                self.queued.notified().await;
                continue;
            };
            alert.attempts += 1;
            let Err(error) = self.post(webhook, alert.body.clone()).await else {
                self.count("delivered");
                pause = FIRST_PAUSE;
                continue;
            };
            if error.may_pass() && alert.attempts < ATTEMPTS {
                // It waits in the queue, where a read of bait can overtake it.
                self.queue.locked().put_back(alert);
            } else {
                self.count("failed");
            }
            if error.may_pass() {
                sleep(pause.max(error.retry_after().min(LONGEST_ASKED_PAUSE))).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Returns once nothing is queued or being posted.
    pub async fn drained(&self) {
        while !self.queue.locked().is_idle() {
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Posts one message at once, as an alert would be.
    pub async fn test(&self) -> Result<(), WebhookError> {
        self.post(self.webhook.as_ref().ok_or(WebhookError::NotSet)?, message::test(&self.config.load_full())).await
    }

    pub(crate) fn warning(&self) -> Option<Warning> {
        let message =
            format!("An alert was not delivered: {}. Try `skep alert-test`.", self.failure.locked().as_ref()?);
        Some(Warning { reason: "AlertsFailing".into(), message })
    }

    async fn post(&self, webhook: &Webhook, body: bytes::Bytes) -> Result<(), WebhookError> {
        let posted = webhook.post(body).await;
        if let Err(error) = &posted {
            tracing::warn!(%error, "cannot post an alert");
        }
        *self.failure.locked() = posted.as_ref().err().map(ToString::to_string);
        posted
    }

    fn count(&self, result: &str) {
        self.metrics.alerts.with_label_values(&[result]).inc();
    }
}
