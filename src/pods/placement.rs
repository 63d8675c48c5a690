//! What the scheduler is asked for, on top of the owner's `nodeSelector`.

use k8s_openapi::api::core::v1::{
    Affinity, NodeAffinity, NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, PreferredSchedulingTerm,
    TopologySpreadConstraint,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::api::names;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Placement {
    #[default]
    Spread,
    /// Only a preference, so that a pod still comes to learn whether the cluster's last node is well again.
    Avoiding(Vec<String>),
    On(String),
}

impl Placement {
    pub fn avoids(&self, node: &String) -> bool {
        matches!(self, Self::Avoiding(nodes) if nodes.contains(node))
    }

    pub fn apply(&self, pod: &mut PodSpec, honeypot: &str) {
        // A field's requirement takes one value.
        let by_name = |operator: &str, nodes: &[String]| {
            let requirement = |node: &String| NodeSelectorRequirement {
                key: "metadata.name".into(),
                operator: operator.into(),
                values: Some(vec![node.clone()]),
            };
            NodeSelectorTerm { match_fields: Some(nodes.iter().map(requirement).collect()), match_expressions: None }
        };
        let mut affinity = NodeAffinity::default();
        match self {
            // By itself the scheduler spreads only the pods of a Service or a workload.
            Self::Spread => {
                let own = [(names::HONEYPOT_LABEL.to_owned(), honeypot.to_owned())].into();
                pod.topology_spread_constraints = Some(vec![TopologySpreadConstraint {
                    label_selector: Some(LabelSelector { match_labels: Some(own), match_expressions: None }),
                    max_skew: 1,
                    topology_key: "kubernetes.io/hostname".into(),
                    when_unsatisfiable: "ScheduleAnyway".into(),
                    ..Default::default()
                }]);
                return;
            }
            Self::Avoiding(nodes) => {
                affinity.preferred_during_scheduling_ignored_during_execution =
                    Some(vec![PreferredSchedulingTerm { preference: by_name("NotIn", nodes), weight: 100 }]);
            }
            Self::On(node) => {
                affinity.required_during_scheduling_ignored_during_execution =
                    Some(NodeSelector { node_selector_terms: vec![by_name("In", std::slice::from_ref(node))] });
            }
        }
        pod.affinity = Some(Affinity { node_affinity: Some(affinity), ..Affinity::default() });
    }
}
