//! The pods that wait on a failed node to learn when it is closed again. They are starting, and no visitor counts on them.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

/// They come on top of `sandbox.max`, within the room that the quota leaves.
const MOST: usize = 2;
/// After one that was given up.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Scouts {
    /// Each pod's node.
    posts: HashMap<String, String>,
    not_before: Option<Instant>,
}

impl Scouts {
    pub fn len(&self) -> usize {
        self.posts.len()
    }

    pub fn node_of(&self, pod: &str) -> Option<&String> {
        self.posts.get(pod)
    }

    pub fn is_needed_on(&self, node: &str, now: Instant) -> bool {
        self.posts.len() < MOST
            && self.posts.values().all(|post| post != node)
            && self.not_before.is_none_or(|time| now >= time)
    }

    pub fn post(&mut self, pod: &str, node: &str) {
        self.posts.insert(pod.into(), node.into());
    }

    pub fn relieve(&mut self, pod: &str) {
        self.posts.remove(pod);
    }

    /// Returns whether the pod was one.
    pub fn give_up(&mut self, pod: &str, now: Instant) -> bool {
        self.posts.remove(pod).inspect(|_| self.not_before = Some(now + PAUSE)).is_some()
    }
}
