//! One event of a timeline, with what was gathered for it.

use serde::Serialize;

use crate::event::describe::Description;
use crate::event::{Event, Finished};

#[derive(Debug, Serialize)]
pub struct Item {
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    pub description: Description,
    /// On `command.started`.
    #[serde(flatten)]
    pub run: Option<Run>,
}

/// The lines are safe on a terminal.
#[derive(Debug, Default, Serialize)]
pub struct Run {
    /// What was piped in.
    pub input: Vec<String>,
    /// Both streams; in a terminal, as the screen showed them.
    pub output: Vec<String>,
    /// The recording has more.
    pub clipped: bool,
    pub finished: Option<Finished>,
}
