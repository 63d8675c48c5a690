//! The released items of `skep::operator`.

use std::fmt::Debug;
use std::time::Duration;

use skep::metrics;
use skep::operator::{self, Settings};

structs! {
    Settings {
        image: String, sandbox_image: String, pull_secrets: Vec<String>, selector: String, orphan_grace: Duration,
    };
}

implements! {
    Settings: Clone, Debug;
}

async_signatures! {
    operator::run: fn(client: kube::Client, settings: Settings, metrics: metrics::operator::OperatorMetrics);
}
