//! Reaches a Honeypot's evidence by port-forward, with the owner's own rights.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use tokio::io::DuplexStream;

use crate::Locked;
use crate::api::names::{REVIEW_PORT, listener_selector};
use crate::cli::call::{call, has_status};
use crate::cli::kubeconfig;

#[derive(clap::Args)]
#[command(next_help_heading = "Evidence")]
pub struct Access {
    /// The Honeypot's namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long)]
    pub context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    pub kubeconfig: Option<PathBuf>,
    /// Skep's image, for the pod that reads the volume when there is no listener [default: the listener's]
    #[arg(long)]
    pub image: Option<String>,
}

pub struct Cluster {
    pub kube: kube::Client,
    pub namespace: String,
    pub honeypot: String,
    pub image: Option<String>,
    /// The temporary pod, from before it is asked for.
    pub reader: Mutex<Option<String>>,
}

impl Cluster {
    pub async fn connect(honeypot: String, access: Access) -> anyhow::Result<Arc<Self>> {
        let valid = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
        anyhow::ensure!(
            !honeypot.is_empty() && honeypot.len() <= 63 && honeypot.bytes().all(valid),
            "{honeypot:?} is not a Honeypot's name; to read a copy, give --dir PATH"
        );
        let kube = kubeconfig::connect(access.kubeconfig.as_ref(), access.context.as_ref())?;
        let namespace = access.namespace.unwrap_or_else(|| kube.default_namespace().into());
        Ok(Arc::new(Self { kube, namespace, honeypot, image: access.image, reader: Mutex::default() }))
    }

    pub async fn clear_up(&self) {
        let Some(pod) = self.reader.locked().take() else { return };
        if let Err(error) =
            call("delete the temporary pod", self.pods().delete(&pod, &DeleteParams::default().grace_period(0))).await
            && !has_status(&error, 404)
        {
            eprintln!("skep: {error:#}; {pod} will stop by itself");
        }
    }

    pub fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.kube.clone(), &self.namespace)
    }

    pub async fn pods_labelled(&self, selector: &str) -> anyhow::Result<Vec<Pod>> {
        let what = format!("list the pods of namespace {}", self.namespace);
        Ok(call(&what, self.pods().list(&ListParams::default().labels(selector))).await?.items)
    }

    /// It need not be ready: one that is not contained still serves its evidence.
    pub async fn listener(&self) -> anyhow::Result<Option<String>> {
        let running = self.pods_labelled(&listener_selector(&self.honeypot)).await?.into_iter().filter(is_running);
        Ok(running.min_by_key(|pod| pod.metadata.deletion_timestamp.is_some()).map(|pod| pod.name_any()))
    }

    /// The listener is looked up each time, since it may have been replaced.
    pub async fn dial(&self) -> anyhow::Result<DuplexStream> {
        let reader = self.reader.locked().clone();
        let pod = match reader {
            Some(pod) => pod,
            None => self.listener().await?.with_context(|| format!("{} has no running listener", self.honeypot))?,
        };
        self.forward(&pod).await
    }

    pub async fn forward(&self, pod: &str) -> anyhow::Result<DuplexStream> {
        let what = format!("forward a port of pod {}/{pod}, which needs pods/portforward", self.namespace);
        let mut forwarder = call(&what, self.pods().portforward(pod, &[REVIEW_PORT])).await?;
        let stream = forwarder.take_stream(REVIEW_PORT).context("the port-forward has no stream")?;
        tokio::spawn(forwarder.join());
        Ok(stream)
    }
}

pub fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}
