//! Replaces a listener that has never been able to write its volume.
//!
//! A container keeps the read-only flag that its volume had at the start, and the kubelet gives a volume to the
//! listener's group only as it mounts it. So only a new pod can find that the volume has been mended.

use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};

use super::diagnose;
use crate::api::ListenerStatus;

const FIRST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Remounts {
    count: u32,
    stuck_since: Option<Instant>,
}

impl Remounts {
    pub async fn tend(&mut self, client: &Client, pod: Option<&Pod>, answer: Option<&ListenerStatus>) -> Option<()> {
        // One that has served holds sessions' pods, and finds a mended volume by itself.
        if pod.and_then(diagnose::ready_since).is_some() {
            *self = Self::default();
            return None;
        }
        let is_stuck = answer?.sandboxes.is_none() && answer?.recording.as_ref()?.reason == "VolumeUnwritable";
        let since = self.stuck_since.take().unwrap_or_else(Instant::now);
        self.stuck_since = is_stuck.then_some(since);
        if is_stuck && since.elapsed() > LONGEST_WAIT.min(FIRST_WAIT * (1 << self.count.min(4))) {
            let only = ListParams::default().fields(&format!("metadata.name={}", pod?.name_any()));
            let pods = Api::<Pod>::namespaced(client.clone(), &pod?.namespace()?);
            pods.delete_collection(&DeleteParams::default(), &only).await.ok()?;
            *self = Self { count: self.count + 1, stuck_since: None };
        }
        Some(())
    }
}
