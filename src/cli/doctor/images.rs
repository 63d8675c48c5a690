//! Which images the doctor tries: those given, or else those of the installed operator.

use anyhow::Context;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::cli::call::call;

#[derive(clap::Args)]
#[command(next_help_heading = "Before Skep is installed")]
pub(super) struct Given {
    /// Skep's image [default: the operator's]
    #[arg(long)]
    image: Option<String>,
    /// The sandbox image [default: the operator's]
    #[arg(long, value_name = "IMAGE")]
    sandbox_image: Option<String>,
    /// A Secret of the namespace with which to pull them; may be repeated [default: the operator's]
    #[arg(long = "pull-secret", value_name = "NAME")]
    pull_secrets: Vec<String>,
}

pub(super) struct Images {
    pub skep: String,
    pub sandbox: String,
    pub pull_secrets: Vec<Secret>,
}

impl Given {
    /// `namespace` is that of the Secrets that were given.
    pub async fn complete(self, client: &Client, namespace: &str) -> anyhow::Result<Images> {
        let (all, ours) =
            (Api::<Deployment>::all(client.clone()), ListParams::default().labels("app.kubernetes.io/name=skep"));
        let mut deployments = call("look for the operator", all.list(&ours)).await?.into_iter();
        let operator = deployments.find(|deployment| deployment.name_any() == "skep-operator").unwrap_or_default();
        let container = operator.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| &pod.containers);
        let words: Vec<_> = container.flat_map(|container| container.args.iter().flatten()).collect();
        let flag = |name: &'static str| words.iter().filter_map(move |word| word.strip_prefix(name)).map(String::from);
        let images = self
            .image
            .or_else(|| flag("--image=").next())
            .zip(self.sandbox_image.or_else(|| flag("--sandbox-image=").next()));
        let (skep, sandbox) = images.context("Skep is not installed here: give --image and --sandbox-image")?;
        let (namespace, names) = match operator.namespace().filter(|_| self.pull_secrets.is_empty()) {
            Some(home) => (home, flag("--pull-secret=").collect()),
            None => (namespace.into(), self.pull_secrets),
        };
        let (secrets, mut pull_secrets) = (Api::<Secret>::namespaced(client.clone(), &namespace), Vec::new());
        for name in names {
            pull_secrets.push(call(&format!("read the pull secret {namespace}/{name}"), secrets.get(&name)).await?);
        }
        Ok(Images { skep, sandbox, pull_secrets })
    }
}
