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

/// What the cluster's owners ask of every pod.
#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Platform {
    /// Leave the user and group of listeners and fetchers to the platform, as OpenShift needs
    #[arg(long)]
    pub platform_user_ids: bool,
    /// The PriorityClass of listeners and fetchers
    #[arg(long, value_name = "NAME")]
    pub listener_priority_class: Option<String>,
    /// The PriorityClass of sandbox pods
    #[arg(long, value_name = "NAME")]
    pub sandbox_priority_class: Option<String>,
}

impl Platform {
    pub fn user_id(&self) -> Option<i64> {
        (!self.platform_user_ids).then_some(crate::api::names::LISTENER_UID)
    }
}
