//! The owner's Secrets and ConfigMaps, as the kubelet hands them to a listener. Nothing else of Skep's reads them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::api::bait::{BaitAdditions, Keeper};
use crate::api::names;
use crate::operator::validate::Valid;

const MODE: u32 = 0o440;

pub(super) struct Mount {
    pub volume: Value,
    pub mount: Value,
}

/// Sources are sorted, so that a list in another order replaces no listener.
pub(super) fn mounts(Valid { spec, additions, .. }: &Valid) -> Vec<Mount> {
    let secret = |name: &String, key: Option<&str>| {
        let items = key.map(|key| json!({"items": [{"key": key, "path": key}]})).unwrap_or(json!({}));
        let mut source = json!({"secretName": name, "defaultMode": MODE});
        json_patch::merge(&mut source, &items);
        ("secret", source)
    };
    let projected = |sources: Vec<Value>| {
        (!sources.is_empty()).then(|| ("projected", json!({"sources": sources, "defaultMode": MODE})))
    };
    let host_keys = spec.ssh.as_ref().and_then(|ssh| ssh.host_key_secret.as_ref()).map(|name| secret(name, None));
    let webhook = spec.alerts.webhook_secret.as_ref().map(|name| secret(name, Some("url")));
    let logins = additions.ssh.logins_secret.as_ref().map(|name| secret(name, Some(names::LOGINS_KEY)));
    let keepers: BTreeSet<_> = additions.sandbox.files.iter().filter_map(BaitAdditions::keeper).collect();
    let destinations: BTreeSet<_> = additions.alerts.destinations.iter().map(|it| it.secret.as_str()).collect();
    // No visit waits for the archive, so a listener starts without its Secret, and says so.
    let archive = additions
        .evidence
        .archive
        .as_ref()
        .map(|archive| ("secret", json!({"secretName": archive.secret, "defaultMode": MODE, "optional": true})));
    let all = [
        ("host-keys", names::HOST_KEY_DIR, host_keys),
        ("webhook", names::WEBHOOK_DIR, webhook),
        ("logins", names::LOGINS_DIR, logins),
        ("archive", names::ARCHIVE_DIR, archive),
        ("bait", names::BAIT_DIR, projected(keepers.into_iter().map(bait).collect())),
        ("destinations", names::DESTINATIONS_DIR, projected(destinations.into_iter().flat_map(destination).collect())),
    ];
    let mounts = all.into_iter().filter_map(|(name, path, source)| {
        let (kind, source) = source?;
        Some(Mount { volume: json!({"name": name, kind: source}), mount: json!({"name": name, "mountPath": path}) })
    });
    mounts.collect()
}

fn bait(keeper: Keeper) -> Value {
    let (kind, reference) = keeper.parts();
    json!({kind: {"name": reference.name, "items": [{"key": reference.key, "path": keeper.path()}]}})
}

/// Without its `url` the pod does not start, and the Honeypot says why.
fn destination(secret: &str) -> [Value; 2] {
    let item = |key: &str| json!({"key": key, "path": format!("{secret}/{key}")});
    [
        json!({"secret": {"name": secret, "items": [item("url")]}}),
        json!({"secret": {"name": secret, "items": [item("authorization"), item("ca.crt")], "optional": true}}),
    ]
}

/// The usual variables, which only the client that posts alerts obeys.
pub(super) fn proxy_variables(valid: &Valid) -> impl Iterator<Item = Value> {
    valid.additions.alerts.proxy_secret.iter().flat_map(|secret| {
        [("HTTP_PROXY", "url"), ("HTTPS_PROXY", "url"), ("NO_PROXY", "no_proxy")].map(|(name, key)| {
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key, "optional": key != "url"}}})
        })
    })
}
