//! What the sandboxes of the nodes that were tried come to.

use super::report::{Check, Outcome};
use crate::api::Verdict;
use crate::pods::examine::Findings;

const POLICY: &str = "policy enforcement";
const NODE: &str = "node access";
const SECCOMP: &str = "seccomp notification";

/// For when no sandbox could be tried.
pub(super) fn untried(images: Check) -> Vec<Check> {
    let unknown = [POLICY, NODE, SECCOMP].map(|check| Outcome::Unknown.of(check, "It takes a sandbox that runs."));
    [images].into_iter().chain(unknown).collect()
}

pub(super) fn judge(images: &str, knows_dns: bool, results: &[(&String, Result<Findings, Verdict>)]) -> Vec<Check> {
    let ran: Vec<_> = results.iter().filter_map(|(node, found)| Some((node.as_str(), found.as_ref().ok()?))).collect();
    let nodes = |holds: &dyn Fn(&Findings) -> bool| {
        Some(ran.iter().filter(|(_, found)| holds(found)).map(|(node, _)| *node).collect::<Vec<_>>().join(", "))
            .filter(|nodes| !nodes.is_empty())
    };
    let all = nodes(&|_| true).unwrap_or_default();
    let images = match results.iter().find_map(|(node, found)| Some((node, found.as_ref().err()?))) {
        Some((node, trouble)) => Outcome::Failed.of("images", format!("On {node}: {}", trouble.message)),
        None => Outcome::Ok.of("images", format!("{images} run on {all}.")),
    };
    if ran.is_empty() {
        return untried(images);
    }
    let breach = ran.iter().find(|(_, found)| !found.containment.ok);
    let policy = match breach {
        Some((_, found)) => Outcome::Failed.of(POLICY, &found.containment.message),
        None if !knows_dns => Outcome::Unknown
            .of(POLICY, "A sandbox reaches no pod. Cluster DNS was not tried: its address is not known."),
        None => Outcome::Ok.of(POLICY, "A sandbox reaches no pod, no cluster DNS and no API server elsewhere."),
    };
    let node = match nodes(&|found| found.containment.reason == "NodeAccessAllowed") {
        Some(open) => Outcome::Failed.of(
            NODE,
            format!(
                "A sandbox reaches its own node on {open}. Close that, or accept it with sandbox.allowNodeAccess, and \
                 --allow-node-access here."
            ),
        ),
        None if breach.is_some() => Outcome::Unknown.of(NODE, "It takes policies that are enforced."),
        None => Outcome::Ok.of(NODE, "A sandbox does not reach its node: leave sandbox.allowNodeAccess off."),
    };
    let seccomp = match ran.iter().find_map(|(node, found)| Some((node, found.no_seccomp.as_ref()?))) {
        Some((node, cause)) => Outcome::Warning.of(
            SECCOMP,
            format!(
                "On {node}, {cause}. Short commands, the disguise and the simulated internet are lost. Use runc or crun \
                 on Linux 5.14 or later."
            ),
        ),
        None => Outcome::Ok.of(SECCOMP, "System calls can be held."),
    };
    vec![images, policy, node, seccomp]
}

/// The owner knows that sandboxes reach their node.
pub(super) fn accept_node_access(checks: &mut [Check]) {
    for check in checks.iter_mut().filter(|it| it.check == NODE && it.outcome == Outcome::Failed) {
        *check =
            Outcome::Warning.of(NODE, "A sandbox reaches its own node: each Honeypot needs sandbox.allowNodeAccess.");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_node_decides_each_check() {
        use Outcome::{Failed, Ok as Fine, Unknown, Warning};
        let found = |containment, no_seccomp: Option<&str>| {
            Ok(Findings { containment, no_seccomp: no_seccomp.map(Into::into) })
        };
        let names = ["a", "b"].map(String::from);
        for (second, expected) in [
            (found(Verdict::good("Proved", ""), Some("refused")), [Fine, Fine, Fine, Warning]),
            (found(Verdict::good("NodeAccessAllowed", ""), None), [Fine, Fine, Failed, Fine]),
            (found(Verdict::bad("PolicyNotEnforced", ""), None), [Fine, Failed, Unknown, Fine]),
            (Err(Verdict::bad("ImagePullFailed", "")), [Failed, Fine, Fine, Fine]),
        ] {
            let checks = judge("", true, &[(&names[0], found(Verdict::good("Proved", ""), None)), (&names[1], second)]);
            assert_eq!(checks.iter().map(|check| check.outcome).collect::<Vec<_>>(), expected);
        }
    }
}
