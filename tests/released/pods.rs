//! The released items of `skep::pods`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use skep::pods::{self, Pool, shape};
use skep::{api, metrics, session};
use tokio::net::TcpListener;

implements! {
    Pool: session::Sandboxes;
}

signatures! {
    Pool::orphans: fn(&Arc<Pool>) -> HashMap<String, Box<dyn session::Pod>>;
    Pool::stop: fn(&Pool);
    Pool::report: fn(&Pool, &mut api::ListenerStatus);
    shape::MAX_WARM_AGE: Duration;
    shape::sandbox_pod: fn(&api::ListenerConfig, &str) -> Pod;
}

async_signatures! {
    pods::client: fn() -> Result<kube::Client, kube::Error>;
    Pool::new: fn(
        client: kube::Client, config: Arc<api::ListenerConfig>, metrics: Arc<metrics::listener::ListenerMetrics>,
        own: &[IpAddr],
    ) -> Arc<Pool>;
    Pool::run: fn(this: Arc<Pool>);
    Pool::drained: fn(this: &Pool);
    pods::answer_probes: fn(listener: TcpListener);
}

#[test]
fn the_witness_is_attached_by_the_same_command() {
    assert_constants! {
        shape::ATTACH_COMMAND: [&str; 2] = ["/skep-guest", "attach"];
    }
}
