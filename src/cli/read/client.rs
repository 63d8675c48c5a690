//! Opens clients to the evidence of a cluster's Honeypots, each by whichever pod can serve it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::{FutureExt, StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::cluster::{Cluster, Server};
use super::print::Progress;
use super::reader;
use crate::Locked;
use crate::cli::call::has_status;
use crate::review::client::Client;
use crate::review::view::Member;

/// A listener that has just started needs a moment to open its port.
const LISTENER_DEADLINE: Duration = Duration::from_secs(10);
/// How long one Honeypot may keep the others waiting.
const DEADLINE_AMONG_SEVERAL: Duration = Duration::from_secs(30);
const AT_ONCE: usize = 32;

/// Those that a command reads, for clearing up after it.
#[derive(Default)]
pub struct Honeypots(Vec<Arc<Cluster>>);

impl Honeypots {
    /// One that cannot be reached comes with the cause. Its client works once it has a listener that answers.
    pub async fn open(
        &mut self,
        server: &Server,
        names: &[String],
    ) -> anyhow::Result<Vec<(Member, Option<anyhow::Error>)>> {
        for name in names {
            let new = server.honeypot(name)?;
            if !self.0.iter().any(|old| (&old.namespace, &old.honeypot) == (&new.namespace, &new.honeypot)) {
                self.0.push(new);
            }
        }
        let deadline = if self.0.len() > 1 { DEADLINE_AMONG_SEVERAL } else { Duration::MAX };
        let progress = Progress::spinner("Connecting");
        let opened = stream::iter(&self.0).map(async |cluster| {
            let (client, name) = (client(cluster), format!("{}/{}", cluster.namespace, cluster.honeypot));
            let late = |_| anyhow!("no pod has served its evidence within {} s", deadline.as_secs());
            let fault = timeout(deadline, reach(cluster, &client, &progress)).await.map_err(late).flatten().err();
            if fault.is_some() {
                cluster.clear_up().await;
            }
            let address = format!("{} {name}", server.url);
            (Member { label: name.clone(), address, honeypot: Some(name), shelf: None, client }, fault)
        });
        Ok(opened.buffered(AT_ONCE).collect().await)
    }

    pub async fn clear_up(&self) {
        futures::future::join_all(self.0.iter().map(|cluster| cluster.clear_up())).await;
    }
}

fn client(cluster: &Arc<Cluster>) -> Client {
    let cluster = cluster.clone();
    Client::remote(Box::new(move || {
        let cluster = cluster.clone();
        async move { cluster.dial().await.map_err(|error| format!("{error:#}")) }.boxed()
    }))
}

/// Returns once the listener answers `client` or, if none does, a temporary pod.
async fn reach(cluster: &Cluster, client: &Client, progress: &Progress) -> anyhow::Result<()> {
    if let Some(listener) = cluster.listener().await? {
        *cluster.found.locked() = Some(listener.clone());
        let answered = async {
            while client.ping().await.is_err() {
                // Where the owner may not forward ports, a temporary pod would not help.
                cluster.forward(&listener).await.map(drop).or_else(unless_forbidden)?;
                sleep(Duration::from_millis(300)).await;
            }
            Ok(())
        };
        if let Ok(outcome) = timeout(LISTENER_DEADLINE, answered).await {
            return outcome;
        }
    }
    progress.0.set_message(format!("No listener of {} answers: starting a pod to read the volume", cluster.honeypot));
    reader::start(cluster, client).await
}

fn unless_forbidden(error: anyhow::Error) -> anyhow::Result<()> {
    if has_status(&error, 403) { Err(error) } else { Ok(()) }
}
