//! `sandbox.linger`: watches a box whose visitor has gone, for as long as something of theirs may yet happen in it.

use std::time::Duration;

use tokio::time::sleep;

use crate::event::Body;
use crate::recorder::budget::Budget;
use crate::recorder::record::Recorder;
use crate::sandbox::link::Link;
use crate::wire::{Answer, Question};

/// How long what was only hung up gets to end, before the record says that the session lingers.
const HANGUP_DELAY: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn until_idle(link: &Link, recorder: &Recorder) {
    let is_busy = async || link.ask(Question::IsBusy).await == Some(Answer::Yes);
    if !is_busy().await {
        return;
    }
    sleep(HANGUP_DELAY).await;
    let mut announcement = Some(Body::SessionLingering {});
    while is_busy().await {
        announcement.take().map(|event| recorder.record(&recorder.latest_source(), Budget::Live, event));
        sleep(POLL_INTERVAL).await;
    }
}
