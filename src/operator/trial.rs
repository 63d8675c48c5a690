//! Keeps a working listener until a pod of its successor's kind has been seen to start.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition};
use k8s_openapi::api::core::v1::Secret;
use kube::api::DeleteParams;
use kube::{Api, ResourceExt};

use super::context::Context;
use super::desired::{self, CONFIG_ANNOTATION, POD_ANNOTATION};
use super::problem::Problem;
use super::status::{Rollout, diagnose};
use super::validate::Valid;
use super::{claim, remove};
use crate::api::names;

/// Succeeds if the spec may be applied.
pub async fn pass(
    valid @ Valid { id, spec, .. }: &Valid,
    pull_secrets: &[Secret],
    context: &Context,
) -> Result<(), Problem> {
    let (listener, revision) = (names::listener(&id.name), desired::pod_revision(valid, &context.settings));
    let live = Api::<Deployment>::namespaced(context.client.clone(), &id.namespace).get_opt(&listener).await;
    let live = live.map_err(|error| Problem::from_api(format!("Deployment {listener}"), error))?;
    let Some(live) = live.filter(|live| has_worked(live) && live.annotations().get(POD_ANNOTATION) != Some(&revision))
    else {
        return Ok(());
    };
    let volumes = live.spec.and_then(|spec| spec.template.spec?.volumes).into_iter().flatten();
    let mut claims = volumes.filter_map(|volume| volume.persistent_volume_claim);
    let has_new_claim = claims.all(|claim| claim.claim_name != spec.evidence_claim(&id.name));

    if let Some(claim) = desired::claim(valid, &context.settings) {
        claim::ensure(context, &claim, &spec.evidence).await?;
    }
    for original in pull_secrets {
        context.applier.apply(&desired::pull_secret(id, &id.namespace, original)).await?;
    }
    let trial = context.applier.apply(&desired::trial(valid, &context.settings, has_new_claim)).await?;
    let mut pods = context.pods(id, names::TRIAL_COMPONENT).into_iter();
    let pod = pods.find(|pod| {
        pod.metadata.deletion_timestamp.is_none() && pod.annotations().get(CONFIG_ANNOTATION) == Some(&revision)
    });
    if pod.as_deref().and_then(diagnose::ready_since).is_some() {
        return Ok(());
    }
    let rollout = Rollout::of(revision, spec.evidence_claim(&id.name), &trial);
    Err(match diagnose::serving(&context.client, &rollout, pod.as_deref()).await {
        Err(Problem { reason, message, stalled: true }) => Problem::stalled(
            reason,
            format!(
                "The listener keeps its last spec, since one with the new spec cannot start: {}. To replace it all the \
                 same: kubectl -n {} delete deployment {listener}",
                message.trim_end_matches('.'),
                id.namespace
            ),
        ),
        _ => Problem::waiting("ListenerOnTrial", "The listener goes on while a pod with the new spec is tried."),
    })
}

/// Whether a pod of its present kind has ever been ready. One that is away for a moment, as in a drain, will be back.
fn has_worked(listener: &Deployment) -> bool {
    let status = listener.status.clone().unwrap_or_default();
    let is_done = |condition: DeploymentCondition| condition.reason.as_deref() == Some("NewReplicaSetAvailable");
    listener.metadata.deletion_timestamp.is_none() && status.conditions.into_iter().flatten().any(is_done)
}

pub async fn clear_up(Valid { id, .. }: &Valid, context: &Context) -> Result<(), Problem> {
    remove::child::<Deployment>(id, &id.trial(), &DeleteParams::background(), context).await.map(drop)
}
