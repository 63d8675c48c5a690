//! One line of the doctor's answer.

use std::io::{self, Write};

use serde::Serialize;

use crate::event::for_terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Outcome {
    Ok,
    /// A Honeypot works, with less than it should have.
    Warning,
    /// It could not be found out.
    Unknown,
    Failed,
}

#[derive(Debug, Serialize)]
pub(super) struct Check {
    pub check: &'static str,
    pub outcome: Outcome,
    pub message: String,
}

impl Outcome {
    pub fn of(self, check: &'static str, message: impl Into<String>) -> Check {
        Check { check, outcome: self, message: message.into() }
    }
}

pub(super) fn print(checks: &[Check], as_json: bool) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(checks)?)?);
    }
    for Check { check, outcome, message } in checks {
        let (outcome, message) = (format!("{outcome:?}").to_lowercase(), for_terminal(message.as_bytes()));
        writeln!(out, "{outcome:<8} {check:<21} {message}")?;
    }
    Ok(())
}
