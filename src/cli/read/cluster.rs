//! Reaches a Honeypot's evidence by port-forward, with the owner's own rights.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, ListParams};
use tokio::io::DuplexStream;

use crate::Locked;
use crate::api::Honeypot;
use crate::api::names::{REVIEW_PORT, evidence_claim, listener_selector};
use crate::cli::call::{call, has_status};
use crate::cli::kubeconfig;

const ID_DIGITS: usize = 16;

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

impl Access {
    pub fn is_default(&self) -> bool {
        self.namespace.is_none() && self.context.is_none() && self.kubeconfig.is_none() && self.image.is_none()
    }

    pub fn connect(&self) -> anyhow::Result<Server> {
        let (kube, url) = kubeconfig::connect(self.kubeconfig.as_ref(), self.context.as_ref())?;
        let namespace = self.namespace.clone().unwrap_or_else(|| kube.default_namespace().into());
        Ok(Server { kube, url, namespace, image: self.image.clone() })
    }
}

/// A cluster's API server.
pub struct Server {
    kube: kube::Client,
    pub url: hyper::Uri,
    /// That of a name which gives none.
    namespace: String,
    image: Option<String>,
}

impl Server {
    /// `name` is `NAME` or `NAMESPACE/NAME`.
    pub fn honeypot(&self, name: &str) -> anyhow::Result<Arc<Cluster>> {
        check_name(name)?;
        let (namespace, honeypot) = name.split_once('/').unwrap_or((&self.namespace, name));
        let (kube, image, (reader, found)) = (self.kube.clone(), self.image.clone(), Default::default());
        Ok(Arc::new(Cluster { kube, namespace: namespace.into(), honeypot: honeypot.into(), image, reader, found }))
    }

    /// Whether a word that could start a session's id is the name of a Honeypot, or of one whose claim was kept.
    pub async fn has(&self, word: &str) -> bool {
        let Some(cluster) = self.honeypot(word).ok().filter(|_| word.len() < ID_DIGITS) else { return false };
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.kube.clone(), &self.namespace);
        let (claim, selector) = (evidence_claim(word), listener_selector(word));
        let (claim, pods) =
            tokio::join!(call("read a claim", claims.get_opt(&claim)), cluster.pods_labelled(&selector));
        claim.is_ok_and(|claim| claim.is_some()) || pods.is_ok_and(|pods| !pods.is_empty())
    }

    /// As `NAMESPACE/NAME`.
    pub async fn every_name(&self) -> anyhow::Result<Vec<String>> {
        let all = Api::<DynamicObject>::all_with(self.kube.clone(), &ApiResource::erase::<Honeypot>(&()));
        let all = call("list the Honeypots of all namespaces", all.list(&ListParams::default())).await?;
        ensure!(!all.items.is_empty(), "the cluster has no Honeypot");
        Ok(all.iter().map(|it| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any())).collect())
    }
}

pub fn could_be_id(word: &str) -> bool {
    (1..=ID_DIGITS).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn check_name(name: &str) -> anyhow::Result<()> {
    let valid = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    let is_label = |part: &str| (1..=63).contains(&part.len()) && !part.starts_with('.') && part.bytes().all(valid);
    ensure!(
        name.splitn(2, '/').all(is_label),
        "{name:?} is not a Honeypot's name; to read a copy, give --dir PATH or --archive URL"
    );
    Ok(())
}

/// One Honeypot of a cluster.
pub struct Cluster {
    pub kube: kube::Client,
    pub namespace: String,
    pub honeypot: String,
    pub image: Option<String>,
    /// The temporary pod, from before it is asked for.
    pub reader: Mutex<Option<String>>,
    /// A listener that was just looked up, for the next dial.
    pub found: Mutex<Option<String>>,
}

impl Cluster {
    pub async fn clear_up(&self) {
        // It is forgotten only afterwards, since Ctrl-C may end this call and make another.
        let Some(pod) = self.reader.locked().clone() else { return };
        if let Err(error) =
            call("delete the temporary pod", self.pods().delete(&pod, &DeleteParams::default().grace_period(0))).await
            && !has_status(&error, 404)
        {
            eprintln!("skep: {error:#}; {pod} will stop by itself");
        }
        self.reader.locked().take();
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
        let known = self.reader.locked().clone().or(self.found.locked().take());
        let pod = match known {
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
