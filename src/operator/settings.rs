//! The operator's settings.

use std::time::Duration;

/// How the operator was installed.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Skep's own image, for listeners and witnesses.
    pub image: String,
    /// For Honeypots that name none.
    pub sandbox_image: String,
    /// Secrets in the operator's namespace, to be copied to where pods are made.
    pub pull_secrets: Vec<String>,
    /// Which Honeypots this operator looks after.
    pub selector: String,
    /// How long sandbox pods wait for a listener to come back and collect them.
    pub orphan_grace: Duration,
}
