//! Watches the children, to learn which Honeypots need another pass.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream, stream::BoxStream};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace, PersistentVolumeClaim, ResourceQuota, Service, ServiceAccount},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    rbac::v1::RoleBinding,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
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
    egress::API_SERVERS,
};
use crate::api::names;

/// One type for every kind, so that the watcher is compiled once.
type Metadata = PartialObjectMeta<DynamicObject>;

/// The Honeypots whose children someone else has changed, or may have.
pub fn children(
    client: &Client,
    applier: &Arc<Applier>,
    honeypots: &Store<Stored>,
) -> impl Stream<Item = ObjectRef<Stored>> + use<> {
    let kinds = [
        ApiResource::erase::<Namespace>,
        ApiResource::erase::<NetworkPolicy>,
        ApiResource::erase::<ResourceQuota>,
        ApiResource::erase::<RoleBinding>,
        ApiResource::erase::<ConfigMap>,
        ApiResource::erase::<ServiceAccount>,
        ApiResource::erase::<PersistentVolumeClaim>,
        ApiResource::erase::<Service>,
        ApiResource::erase::<Deployment>,
    ];
    stream::select_all(kinds.map(|kind| of_kind(kind(&()), client.clone(), applier.clone(), honeypots.clone())))
}

/// The Honeypots whose listener's way to the API server may have changed: by another's policy, or with the servers.
pub fn surroundings(client: &Client, honeypots: &Store<Stored>) -> impl Stream<Item = ObjectRef<Stored>> + use<> {
    let foreign = watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}!={MANAGER}"));
    let policies =
        watcher(Api::<Metadata>::all_with(client.clone(), &ApiResource::erase::<NetworkPolicy>(&())), foreign);
    let named = watcher::Config::default().fields(&format!("metadata.name={API_SERVERS}"));
    let servers = watcher(
        Api::<Metadata>::namespaced_with(client.clone(), "default", &ApiResource::erase::<EndpointSlice>(&())),
        named,
    );
    // Each item is a namespace, or `None` for all.
    let changes = stream::select(
        policies.default_backoff().touched_objects().map_ok(|policy| policy.metadata.namespace),
        servers.default_backoff().touched_objects().map_ok(|_| None),
    );
    let honeypots = honeypots.clone();
    changes.flat_map(move |change| {
        let change = change.inspect_err(|error| tracing::warn!("watching policies and API servers: {error}"));
        let is_affected = |it: &Stored| change.as_ref().is_ok_and(|only| only.is_none() || *only == it.namespace());
        stream::iter(honeypots.state_filter(is_affected)).map(|honeypot| ObjectRef::from_obj(&*honeypot))
    })
}

/// Each kind backs off by itself: all fail when the API server restarts, and one shared pause would grow to minutes.
fn of_kind(
    resource: ApiResource,
    client: Client,
    applier: Arc<Applier>,
    honeypots: Store<Stored>,
) -> BoxStream<'static, ObjectRef<Stored>> {
    let kind = resource.kind.clone();
    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY_LABEL}={MANAGER}"));
    let events = watcher(Api::<Metadata>::all_with(client, &resource), ours).default_backoff();
    let affected = move |event: watcher::Result<Event<Metadata>>| match event {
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
