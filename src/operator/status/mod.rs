//! A Honeypot's status. A small task per Honeypot joins the last reconcile with what its listener says.

mod address;
mod conditions;
pub(super) mod diagnose;
mod monitor;
mod poll;
mod remount;
mod report;

use std::sync::Arc;

use kube::Resource;
use tokio::sync::watch;

pub use report::{Applied, Monitors, Rollout};

use self::report::Report;
use super::{
    context::{Context, Stored},
    identity::Identity,
    problem::Problem,
};
use crate::Locked;

impl Monitors {
    /// Hands a reconcile's outcome to the Honeypot's monitor, which it starts if need be.
    pub(super) fn report(&self, context: &Arc<Context>, honeypot: &Stored, outcome: Result<Applied, Problem>) {
        let id = Identity::of(honeypot);
        let report = Report { generation: honeypot.meta().generation, outcome };
        let mut monitors = self.0.locked();
        monitors.retain(|_, monitor| !monitor.is_closed());
        let Some(monitor) = monitors.get(&id.uid) else {
            let (sender, reports) = watch::channel(report);
            monitors.insert(id.uid.clone(), sender);
            tokio::spawn(monitor::supervise(context.clone(), id, reports));
            return;
        };
        monitor.send_if_modified(|last| {
            let says_nothing = report.generation == last.generation
                && report.outcome.as_ref().is_err_and(Problem::is_hiccup)
                && last.outcome.is_ok();
            let news = !says_nothing && report != *last;
            if news {
                *last = report;
            }
            news
        });
    }
}
