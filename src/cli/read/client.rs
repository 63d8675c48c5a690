//! Opens a client to a cluster's evidence, by whichever pod can serve it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::{sleep, timeout};

use super::cluster::Cluster;
use super::{print, reader};
use crate::cli::call::has_status;
use crate::review::client::Client;

/// A listener that has just started needs a moment to open its port.
const LISTENER_DEADLINE: Duration = Duration::from_secs(10);

impl Cluster {
    /// Through the listener or, if none answers, through a temporary pod.
    pub async fn client(self: &Arc<Self>) -> anyhow::Result<Client> {
        let progress = print::Progress::spinner("Connecting");
        let cluster = self.clone();
        let client = Client::remote(Box::new(move || {
            let cluster = cluster.clone();
            async move { cluster.dial().await.map_err(|error| format!("{error:#}")) }.boxed()
        }));
        if let Some(listener) = self.listener().await? {
            // Where the owner may not forward ports, a temporary pod would not help.
            self.forward(&listener).await.map(drop).or_else(unless_forbidden)?;
            let answered = async {
                while client.ping().await.is_err() {
                    sleep(Duration::from_millis(300)).await;
                }
            };
            if timeout(LISTENER_DEADLINE, answered).await.is_ok() {
                return Ok(client);
            }
        }
        progress.0.set_message("No listener answers: starting a pod to read the volume");
        reader::start(self, &client).await?;
        Ok(client)
    }
}

fn unless_forbidden(error: anyhow::Error) -> anyhow::Result<()> {
    if has_status(&error, 403) { Err(error) } else { Ok(()) }
}
