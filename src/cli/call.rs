//! Calls to the API server on an owner's behalf, with errors that they can read.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::timeout;

const CALL_DEADLINE: Duration = Duration::from_secs(20);

/// One call to the API server, with a deadline.
pub async fn call<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let outcome = match timeout(CALL_DEADLINE, call).await {
        Ok(Err(kube::Error::Api(status))) => Err(Refused { code: status.code, message: status.message }.into()),
        Ok(Err(kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)))) => {
            Err(Refused { code: code.as_u16(), message: code.to_string() }.into())
        }
        Ok(outcome) => outcome
            .map_err(|error| anyhow!("{}", anyhow::Error::from(error).root_cause()))
            .context("no answer from the cluster"),
        Err(_) => Err(anyhow!("no answer from the cluster in {CALL_DEADLINE:?}")),
    };
    outcome.with_context(|| format!("cannot {what}"))
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refused {
    code: u16,
    message: String,
}

pub fn has_status(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<Refused>().is_some_and(|refused| refused.code == code)
}
