//! The evidence claim, which is made once and can then only grow.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{context::Context, desired::Child, problem::Problem};
use crate::api::{EvidenceSpec, Size, Warning};

/// Makes the claim if it is missing. What cannot be changed about one that exists comes back as warnings.
pub async fn ensure(context: &Context, claim: &Child, spec: &EvidenceSpec) -> Result<Vec<Warning>, Problem> {
    let live = context.applier.create(claim).await.map_err(|mut problem| {
        if problem.reason == "NameTaken" {
            problem.message += " To keep evidence on it, name it in evidence.existingClaim.";
        }
        problem
    })?;
    let text = |pointer: &str| live.data.pointer(pointer).and_then(Value::as_str);
    let mut warnings = Vec::new();

    if spec.storage_class_name.as_deref().is_some_and(|class| Some(class) != text("/spec/storageClassName")) {
        let message =
            format!("{claim} keeps its storage class. To change it, export the evidence and delete the claim.");
        warnings.push(Warning { reason: "StorageClassKept".into(), message });
    }
    let api = Api::<PersistentVolumeClaim>::namespaced(context.client.clone(), &live.namespace().unwrap_or_default());
    let patch = async |patch: Value| {
        let patched = api.patch(&claim.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map_err(|error| Problem::from_api(claim, error))
    };
    if claim.annotations.iter().any(|(key, value)| live.annotations().get(key) != Some(value)) {
        patch(json!({"metadata": {"annotations": claim.annotations}})).await?;
    }
    let size = text("/spec/resources/requests/storage").and_then(|size| size.parse::<Size>().ok());
    if size.is_some_and(|size| size < spec.size)
        && let Err(problem) = patch(json!({"spec": {"resources": {"requests": {"storage": spec.size}}}})).await
    {
        warnings.push(Warning { reason: "ClaimNotGrown".into(), message: problem.message });
    }
    Ok(warnings)
}
