//! What a spec may say, and its owner will hardly mean.

use crate::api::pattern::matches_pattern;
use crate::api::{AlertsSpec, HoneypotSpec, LoginRule, Warning};

pub fn warnings(spec: &HoneypotSpec) -> Vec<Warning> {
    let warning = |reason: &str, message: String| Warning { reason: reason.into(), message };
    let alerts = (spec.alerts.webhook_secret.is_none() && spec.alerts != AlertsSpec::default()).then(|| {
        warning("AlertsGoNowhere", "No alert is sent: name a Secret with the key url in alerts.webhookSecret.".into())
    });
    let rule = spec.ssh.as_ref().and_then(|ssh| shadowed(&ssh.logins)).map(|(later, earlier)| {
        let message = format!(
            "ssh.logins[{later}] never applies, since ssh.logins[{earlier}] matches all that it does, and the first \
             match decides. Move it up."
        );
        warning("LoginRuleUnreachable", message)
    });
    alerts.into_iter().chain(rule).collect()
}

/// A pattern covers another if it matches that one's text, in which only a `*` of its own can match a `*`.
fn shadowed(rules: &[LoginRule]) -> Option<(usize, usize)> {
    let covers = |wide: &str, narrow: &str| matches_pattern(wide.as_bytes(), narrow.as_bytes());
    rules.iter().enumerate().find_map(|(later, rule)| {
        let mut before = rules.iter().take(later);
        Some((later, before.position(|it| covers(&it.user, &rule.user) && covers(&it.password, &rule.password))?))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn reasons(spec: Value) -> Vec<String> {
        warnings(&serde_json::from_value(spec).unwrap()).into_iter().map(|warning| warning.reason).collect()
    }

    #[test]
    fn a_rule_behind_a_wider_one_and_alerts_without_a_webhook_are_named() {
        let refuse = json!({"user": "adm*", "password": "x", "action": "Refuse"});
        for (first, is_hidden) in [(json!({}), true), (json!({"user": "a*"}), true), (json!({"user": "admin"}), false)]
        {
            assert_eq!(reasons(json!({"ssh": {"logins": [first, refuse]}})) == ["LoginRuleUnreachable"], is_hidden);
        }
        assert_eq!(reasons(json!({"alerts": {"events": ["bait.read"]}})), ["AlertsGoNowhere"]);
        assert!(reasons(json!({"ssh": {}, "alerts": {"events": ["bait.read"], "webhookSecret": "s"}})).is_empty());
    }
}
