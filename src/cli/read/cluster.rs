//! Reaches a Honeypot's evidence by port-forward, with the owner's own rights.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use tokio::io::DuplexStream;
use tokio::time::timeout;

use crate::Locked;
use crate::api::names::{REVIEW_PORT, listener_selector};

const CALL_DEADLINE: Duration = Duration::from_secs(20);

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
        let config = config(&access).await.context("cannot use the kubeconfig")?;
        let namespace = access.namespace.unwrap_or_else(|| config.default_namespace.clone());
        let kube = config.try_into().context("cannot use the kubeconfig")?;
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

async fn config(access: &Access) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context: access.context.clone(), ..KubeConfigOptions::default() };
    Ok(match &access.kubeconfig {
        Some(path) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
        None if options.context.is_some() => Config::from_kubeconfig(&options).await?,
        None => match Config::from_kubeconfig(&options).await {
            Ok(config) => config,
            Err(error) => Config::incluster().map_err(|_| error)?,
        },
    })
}

pub fn is_running(pod: &Pod) -> bool {
    let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers.any(|container| container.state.as_ref().is_some_and(|state| state.running.is_some()))
}

/// One call to the API server, with a deadline.
pub async fn call<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let outcome = match timeout(CALL_DEADLINE, call).await {
        Ok(Err(kube::Error::Api(status))) => Err(Refused { code: status.code, message: status.message }.into()),
        Ok(Err(kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)))) => {
            Err(Refused { code: code.as_u16(), message: code.to_string() }.into())
        }
        Ok(outcome) => outcome
            .map_err(|error| anyhow!("{}", anyhow::Error::from(error).root_cause()))
            .context("no answer from the cluster"),
        Err(_) => Err(anyhow!("no answer from the cluster in {CALL_DEADLINE:?}")),
    };
    outcome.with_context(|| format!("cannot {what}"))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refused {
    code: u16,
    message: String,
}

pub fn has_status(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == code)
}
