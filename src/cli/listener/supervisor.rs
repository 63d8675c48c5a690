//! Watches the listener's long-lived tasks. None of them may end before the listener is told to stop.

use std::collections::HashMap;
use std::fmt::Debug;

use tokio::task::{Id, JoinSet};
use tracing::Instrument;

#[derive(Default)]
pub(super) struct Supervisor {
    tasks: JoinSet<String>,
    names: HashMap<Id, &'static str>,
}

impl Supervisor {
    pub fn spawn(&mut self, name: &'static str, task: impl Future<Output: Debug> + Send + 'static) {
        let task = async move { format!("ended with {:?}", task.await) };
        self.names.insert(self.tasks.spawn(task.instrument(tracing::info_span!("task", %name))).id(), name);
    }

    /// Returns once a task has ended or panicked, with a sentence that says so.
    pub async fn failure(&mut self) -> String {
        let (id, how) = match self.tasks.join_next_with_id().await {
            Some(Ok(ended)) => ended,
            Some(Err(error)) => (error.id(), format!("failed: {error}")),
            None => std::future::pending().await,
        };
        format!("the listener's {} task {how}", self.names.get(&id).unwrap_or(&"unknown"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_named_and_one_that_runs_is_not() {
        let mut supervisor = Supervisor::default();
        supervisor.spawn("steady", std::future::pending::<()>());
        supervisor.spawn("pool", async { Err::<(), _>("no pods") });
        assert_eq!(supervisor.failure().await, r#"the listener's pool task ended with Err("no pods")"#);
        supervisor.spawn("upkeep", async { assert_eq!(std::hint::black_box(1), 2, "a fault") });
        assert!(supervisor.failure().await.starts_with("the listener's upkeep task failed"));
    }
}
