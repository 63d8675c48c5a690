//! Writes children to the cluster: only those that the operator made, and only when something has changed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    desired::{Child, MANAGED_BY_LABEL, MANAGER},
    identity::fingerprint,
    problem::Problem,
};
use crate::{Locked, api::names};

/// After this long, a child is applied again even though no change was seen.
pub const RESYNC: Duration = Duration::from_secs(300);

/// Kind, namespace and name.
type Key = (String, Option<String>, String);

/// The last write of a child, as long as nobody has changed it since.
struct Settled {
    wanted: String,
    /// `None` until the write is answered. A watch may tell of a later change sooner, and then takes the entry away.
    live: Option<Arc<DynamicObject>>,
    at: Instant,
}

pub struct Applier {
    client: Client,
    settled: Mutex<HashMap<Key, Settled>>,
}

impl Applier {
    pub fn new(client: Client) -> Self {
        Self { client, settled: Mutex::default() }
    }

    /// Takes in what a watch saw, and says whether it was anything but the operator's own last write.
    pub fn notice(&self, kind: &str, seen: &ObjectMeta) -> bool {
        let key = (kind.to_owned(), seen.namespace.clone(), seen.name.clone().unwrap_or_default());
        let mut settled = self.settled.locked();
        let written = settled.get(&key).and_then(|last| last.live.as_ref());
        let news = written.is_none_or(|live| live.metadata.resource_version != seen.resource_version);
        if news {
            settled.remove(&key);
        }
        news
    }

    /// Has every child of this kind applied again.
    pub fn forget(&self, kind: &str) {
        self.settled.locked().retain(|(other, ..), _| other != kind);
    }

    /// Makes the cluster's object match `child`, and returns it.
    pub async fn apply(&self, child: &Child) -> Result<Arc<DynamicObject>, Problem> {
        self.settle(child, |api, live| write(api, child, live)).await
    }

    /// As [`Self::apply`], but leaves an object that exists as it is.
    pub async fn create(&self, child: &Child) -> Result<Arc<DynamicObject>, Problem> {
        self.settle(child, |api, live| async move {
            match live {
                Some(live) => Ok(live),
                None => write(api, child, None).await,
            }
        })
        .await
    }

    async fn settle<F: Future<Output = kube::Result<DynamicObject>>>(
        &self,
        child: &Child,
        write: impl FnOnce(Api<DynamicObject>, Option<DynamicObject>) -> F,
    ) -> Result<Arc<DynamicObject>, Problem> {
        let key = (child.resource.kind.clone(), child.namespace.clone(), child.name.clone());
        let wanted = fingerprint(&child.manifest().to_string());
        let at = Instant::now();
        {
            let mut settled = self.settled.locked();
            let last = settled.get(&key).filter(|last| last.wanted == wanted && last.at.elapsed() < RESYNC);
            if let Some(live) = last.and_then(|last| last.live.clone()) {
                return Ok(live);
            }
            settled.retain(|_, last| last.at.elapsed() < RESYNC);
            settled.insert(key.clone(), Settled { wanted, live: None, at });
        }

        let api = match &child.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &child.resource),
            None => Api::all_with(self.client.clone(), &child.resource),
        };
        let live: Option<DynamicObject> =
            api.get_opt(&child.name).await.map_err(|error| Problem::from_api(child, error))?;
        if let Some(live) = &live {
            check_usable(child, &live.metadata)?;
        }
        let mut live = write(api, live).await.map_err(|error| Problem::from_api(child, error))?;
        live.managed_fields_mut().clear();

        let live = Arc::new(live);
        if let Some(ours) = self.settled.locked().get_mut(&key).filter(|entry| entry.at == at) {
            ours.live = Some(live.clone());
        }
        Ok(live)
    }
}

/// Whether the operator made this object for the Honeypot called `honeypot`. Either sign is enough: labels can be
/// edited away, and a restore from backup drops the field managers.
pub fn is_ours(live: &ObjectMeta, honeypot: Option<&str>) -> bool {
    let label = |key: &str| live.labels.as_ref()?.get(key).map(String::as_str);
    let mut managers = live.managed_fields.iter().flatten().filter(|entry| entry.operation.as_deref() == Some("Apply"));
    label(MANAGED_BY_LABEL) == Some(MANAGER) && label(names::HONEYPOT_LABEL) == honeypot
        || managers.any(|entry| entry.manager.as_deref() == Some(MANAGER))
}

fn check_usable(child: &Child, live: &ObjectMeta) -> Result<(), Problem> {
    if !is_ours(live, child.labels.get(names::HONEYPOT_LABEL).map(String::as_str)) {
        let message =
            format!("{child} exists, and Skep did not make it. Delete it, or give the Honeypot another name.");
        return Err(Problem::stalled("NameTaken", message));
    }
    if live.deletion_timestamp.is_some() {
        return Err(Problem::waiting(
            "ChildTerminating",
            format!("{child} is being deleted, and is made anew once it is gone."),
        ));
    }
    Ok(())
}

async fn write(api: Api<DynamicObject>, child: &Child, live: Option<DynamicObject>) -> kube::Result<DynamicObject> {
    let manifest = child.manifest();
    let params = PatchParams::apply(&child.manager).force().validation_strict();
    let mut applied = api.patch(&child.name, &params, &Patch::Apply(&manifest)).await?;

    // Applying leaves what others added. In a policy, that would be a hole.
    let spec = manifest.get("spec").unwrap_or(&Value::Null);
    if live.is_some() && child.resource.kind == "NetworkPolicy" && applied.data.get("spec") != Some(spec) {
        applied.data = json!({"spec": spec});
        applied = api.replace(&child.name, &PostParams::default(), &applied).await?;
    }
    Ok(applied)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use hyper::Response;
    use k8s_openapi::api::core::v1::ResourceQuota;
    use kube::client::Body;

    use super::*;
    use crate::operator::identity::Identity;

    fn quota(version: &str) -> ObjectMeta {
        let (namespace, name) = (Some("n".into()), Some("q".into()));
        ObjectMeta { namespace, name, resource_version: Some(version.into()), ..ObjectMeta::default() }
    }

    /// Its API server has no objects.
    fn applier() -> Applier {
        let absent = tower::service_fn(|_| async {
            let status = json!({"status": "Failure", "reason": "NotFound", "code": 404}).to_string();
            Ok::<_, Infallible>(Response::builder().status(404).body(Body::from(status.into_bytes())).unwrap())
        });
        Applier::new(Client::new(absent, "n"))
    }

    /// Whether a pass writes the quota. The write makes version 1, and `meanwhile` runs before it is answered.
    async fn writes(applier: &Applier, meanwhile: impl FnOnce()) -> bool {
        let id = Identity { namespace: "n".into(), name: "hp".into(), uid: "u".into() };
        let child = Child::new::<ResourceQuota>(&id, Some("n"), "q", json!({}));
        let mut written = false;
        let write = |_, _| async {
            written = true;
            meanwhile();
            Ok(DynamicObject { types: None, metadata: quota("1"), data: json!({}) })
        };
        assert!(applier.settle(&child, write).await.is_ok());
        written
    }

    #[tokio::test]
    async fn a_child_is_written_again_only_after_a_change_by_someone_else() {
        let applier = applier();
        assert!(writes(&applier, || ()).await);
        assert!(!applier.notice("ResourceQuota", &quota("1")));
        assert!(!writes(&applier, || ()).await);
        assert!(applier.notice("ResourceQuota", &quota("2")));
        assert!(writes(&applier, || ()).await);
    }

    #[tokio::test]
    async fn a_change_that_is_seen_before_the_write_is_answered_is_repaired() {
        let applier = applier();
        assert!(writes(&applier, || assert!(applier.notice("ResourceQuota", &quota("2")))).await);
        assert!(writes(&applier, || applier.forget("ResourceQuota")).await);
        assert!(writes(&applier, || ()).await);
        assert!(!writes(&applier, || ()).await);
    }
}
