//! `skep doctor`: tells whether a cluster can run a Honeypot, by trying a sandbox on its nodes.

mod findings;
mod images;
mod report;
mod survey;
mod ward;

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Node, Toleration};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use tokio::time::{Instant, timeout_at};

use self::images::Images;
use self::report::{Check, Outcome};
use self::ward::Ward;
use super::call::call;
use super::{kubeconfig, signals};
use crate::api::additions::Additions;
use crate::api::{SandboxSpec, Span};
use crate::pods::Design;
use crate::pods::description::Individual;
use crate::pods::examine::Examiner;

#[derive(clap::Args)]
pub struct Args {
    /// Try only the nodes with these labels, as sandbox.nodeSelector would, whatever their taints
    #[arg(short = 'l', long, value_name = "KEY=VALUE")]
    selector: Option<String>,
    /// The most nodes to try
    #[arg(long, default_value_t = 5, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// As sandbox.runtimeClassName
    #[arg(long, value_name = "NAME")]
    runtime_class: Option<String>,
    /// As sandbox.allowNodeAccess
    #[arg(long)]
    allow_node_access: bool,
    /// As evidence.storageClassName
    #[arg(long, value_name = "NAME")]
    storage_class: Option<String>,
    /// How long pods get to start
    #[arg(long, default_value = "45s", value_name = "DURATION")]
    timeout: Span,
    /// The form of the answer
    #[arg(short, long, default_value = "text", value_parser = ["text", "json"])]
    output: String,
    /// The namespace of --pull-secret [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    images: images::Given,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (client, _) = kubeconfig::connect(args.kubeconfig.as_ref(), args.context.as_ref())?;
    let version = call("reach the cluster", client.apiserver_version()).await?.git_version;
    let nodes = nodes(&client, args.selector.as_deref(), args.nodes.into()).await?;
    let mut checks = vec![survey::version(&version), survey::storage(&client, args.storage_class.as_ref()).await];
    let kubelets = survey::kubelets(&client, &nodes).await;
    checks.push(survey::pids_limit(&nodes, &kubelets));
    let resolvers = survey::resolvers(&kubelets.unwrap_or_default());

    let any_taint = Toleration { operator: Some("Exists".into()), ..Toleration::default() };
    let tolerations = args.selector.iter().map(|_| any_taint.clone()).collect();
    let sandbox = SandboxSpec { runtime_class_name: args.runtime_class, tolerations, ..SandboxSpec::default() };
    let (ward, told_to_stop) = (Ward::named(client.clone()), signals::termination()?);
    let trying = async {
        let images =
            args.images.complete(&client, args.namespace.as_deref().unwrap_or(client.default_namespace())).await?;
        try_sandboxes(&ward, &images, sandbox, &nodes, &resolvers, Instant::now() + *args.timeout).await
    };
    let tried = tokio::select! { tried = trying => Some(tried), () = told_to_stop => None };
    let removed = ward.remove().await;
    let Some(tried) = tried else { return removed.and_then(|()| bail!("interrupted")) };
    checks.extend(tried.unwrap_or_else(|error| findings::untried(Outcome::Unknown.of("images", format!("{error:#}")))));
    if args.allow_node_access {
        findings::accept_node_access(&mut checks);
    }
    report::print(&checks, args.output == "json")?;
    removed?;
    let failed: Vec<_> = checks.iter().filter(|it| it.outcome == Outcome::Failed).map(|it| it.check).collect();
    ensure!(failed.is_empty(), "a Honeypot would not work here as it is: see {}", failed.join(", "));
    ensure!(checks.iter().any(|it| it.check == "images" && it.outcome == Outcome::Ok), "no sandbox could be tried");
    Ok(())
}

/// Those that would take a sandbox.
async fn nodes(client: &Client, selector: Option<&str>, most: usize) -> anyhow::Result<Vec<String>> {
    let (all, chosen) = (Api::<Node>::all(client.clone()), ListParams::default().labels(selector.unwrap_or_default()));
    let takes_pods = |node: &Node| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        // Kubernetes's own mark a node that is cordoned or unwell.
        taints.all(|it| {
            it.effect == "PreferNoSchedule" || selector.is_some() && !it.key.starts_with("node.kubernetes.io/")
        }) && node.labels().get("kubernetes.io/os").is_none_or(|system| system == "linux")
    };
    let nodes = call("list the nodes", all.list(&chosen)).await?.into_iter().filter(takes_pods);
    let names: Vec<_> = nodes.map(|node| node.name_any()).take(most).collect();
    ensure!(
        !names.is_empty(),
        "no node takes a sandbox; if they are set aside with a taint, name them with --selector"
    );
    Ok(names)
}

async fn try_sandboxes(
    ward: &Ward,
    images: &Images,
    sandbox: SandboxSpec,
    nodes: &[String],
    resolvers: &[IpAddr],
    deadline: Instant,
) -> anyhow::Result<Vec<Check>> {
    let config = ward.furnish(images, sandbox).await?;
    let description = Individual::draw().describe(&config.spec, &Additions::default());
    let examiner = Examiner::new(ward.client.clone(), Design::plain(config.into(), description));
    let (examiner, landmarks) = (timeout_at(deadline, examiner).await?, ward.landmarks(resolvers, deadline).shared());
    let examine = async |(number, node): (usize, &'_ String)| {
        examiner.examine(&format!("sandbox-{number}"), node, deadline, landmarks.clone()).await
    };
    let results: Vec<_> = nodes.iter().zip(join_all(nodes.iter().enumerate().map(examine)).await).collect();
    Ok(findings::judge(&format!("{} and {}", images.skep, images.sandbox), !resolvers.is_empty(), &results))
}
