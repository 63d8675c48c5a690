//! What the NetworkPolicies of a sandbox namespace come to. Policies only add up, so one that allows nothing is harmless.

use std::sync::Arc;

use k8s_openapi::api::networking::v1::{NetworkPolicy, NetworkPolicySpec};
use kube::ResourceExt;

use crate::api::{Verdict, names};

fn governs(spec: &NetworkPolicySpec, direction: &str) -> bool {
    spec.policy_types.iter().flatten().any(|kind| kind == direction)
}

/// A way in counts too: whoever connects to a visitor's server can be sent anything.
fn allows_something(spec: &NetworkPolicySpec) -> bool {
    governs(spec, "Egress") && spec.egress.iter().any(|rules| !rules.is_empty())
        || governs(spec, "Ingress") && spec.ingress.iter().any(|rules| !rules.is_empty())
}

pub(super) fn fault_in(policies: &[Arc<NetworkPolicy>], namespace: &str) -> Option<Verdict> {
    let specs = policies.iter().filter_map(|policy| Some((policy.name_any(), policy.spec.as_ref()?)));
    let (own, foreign): (Vec<_>, Vec<_>) = specs.partition(|(name, _)| name == names::SANDBOX_POLICY);
    if let Some(name) = foreign.iter().filter(|(_, spec)| allows_something(spec)).map(|(name, _)| name).min() {
        let message = format!(
            "The NetworkPolicy {name} allows traffic in the sandboxes' namespace. Remove it: \
             kubectl delete networkpolicy {name} --namespace {namespace}"
        );
        return Some(Verdict::bad("ForeignPolicy", message));
    }
    let closes_all = own.iter().any(|(_, spec)| {
        ["Ingress", "Egress"].into_iter().all(|direction| governs(spec, direction))
            && !allows_something(spec)
            && spec.pod_selector.iter().all(|selector| *selector == Default::default())
    });
    let message = format!(
        "The NetworkPolicy {} in {namespace} is missing or changed; the operator restores it.",
        names::SANDBOX_POLICY
    );
    (!closes_all).then(|| Verdict::bad("PolicyChanged", message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fault(specs: &[(&str, &Value)]) -> Option<String> {
        let policy = |(name, spec): &(&str, &Value)| json!({"metadata": {"name": name}, "spec": spec});
        let policies: Vec<_> = specs.iter().map(|it| serde_json::from_value(policy(it)).unwrap()).collect();
        fault_in(&policies, "n").map(|verdict| verdict.reason)
    }

    #[test]
    fn only_a_policy_that_allows_something_is_a_breach() {
        let deny_all = json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]});
        for (other, is_breach) in [
            (deny_all.clone(), false),
            (json!({"policyTypes": ["Egress"], "egress": []}), false),
            (json!({"policyTypes": ["Ingress"], "egress": [{}]}), false),
            (json!({"policyTypes": ["Egress"], "egress": [{}]}), true),
            (json!({"policyTypes": ["Ingress"], "ingress": [{}]}), true),
        ] {
            let found = fault(&[("deny-all", &deny_all), ("other", &other)]);
            assert_eq!(found.as_deref(), is_breach.then_some("ForeignPolicy"), "{other}");
            assert_eq!(fault(&[("deny-all", &other)]).is_none(), other == deny_all, "{other}");
        }
        assert_eq!(fault(&[("other", &deny_all)]).unwrap(), "PolicyChanged");
    }
}
