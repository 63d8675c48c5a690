//! Watches the children, to learn which Honeypots need another pass.

use std::{fmt::Debug, sync::Arc};

use futures::{Stream, StreamExt, stream, stream::BoxStream};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace, PersistentVolumeClaim, ResourceQuota, Service, ServiceAccount},
    networking::v1::NetworkPolicy,
    rbac::v1::RoleBinding,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        WatchStreamExt,
        reflector::{ObjectRef, Store},
        watcher::{self, Event, watcher},
    },
};

use super::{
    apply::Applier,
    context::Stored,
    desired::{MANAGED_BY_LABEL, MANAGER},
};
use crate::api::names;

/// The Honeypots whose children someone else has changed, or may have.
pub fn children(
    client: &Client,
    applier: &Arc<Applier>,
    honeypots: &Store<Stored>,
) -> impl Stream<Item = ObjectRef<Stored>> + use<> {
    let kinds = [
        of_kind::<Namespace>,
        of_kind::<NetworkPolicy>,
        of_kind::<ResourceQuota>,
        of_kind::<RoleBinding>,
        of_kind::<ConfigMap>,
        of_kind::<ServiceAccount>,
        of_kind::<PersistentVolumeClaim>,
        of_kind::<Service>,
        of_kind::<Deployment>,
    ];
    stream::select_all(kinds.map(|watch| watch(client.clone(), applier.clone(), honeypots.clone())))
}

/// Each kind backs off by itself: all fail when the API server restarts, and one shared pause would grow to minutes.
fn of_kind<K>(client: Client, applier: Arc<Applier>, honeypots: Store<Stored>) -> BoxStream<'static, ObjectRef<Stored>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
{
    let kind = K::kind(&());
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}={MANAGER}"));
    let events = watcher(Api::<PartialObjectMeta<K>>::all(client), ours).default_backoff();
    let affected = move |event: watcher::Result<Event<PartialObjectMeta<K>>>| match event {
        Ok(Event::Apply(child) | Event::Delete(child)) => {
            owner(&child).filter(|_| applier.notice(&kind, child.meta())).into_iter().collect()
        }
        // A watch that starts over does not say what was deleted while it was away.
        Ok(Event::InitDone) => {
            applier.forget(&kind);
            honeypots.state().iter().map(|honeypot| ObjectRef::from_obj(&**honeypot)).collect()
        }
        Ok(Event::Init | Event::InitApply(_)) => Vec::new(),
        Err(error) => {
            tracing::warn!(%kind, "watching: {error}");
            Vec::new()
        }
    };
    events.map(affected).flat_map(stream::iter).boxed()
}

fn owner(child: &impl ResourceExt) -> Option<ObjectRef<Stored>> {
    let label = |key| child.labels().get(key);
    Some(ObjectRef::new(label(names::HONEYPOT_LABEL)?).within(label(names::NAMESPACE_LABEL)?))
}
