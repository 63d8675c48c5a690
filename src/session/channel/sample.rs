//! Keeps what a fresh pod's first command prints, for `sandbox.replay` to learn from.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::event::Text;
use crate::sandbox::link::Link;
use crate::session::replay::{Key, Printed, Run, Trial};
use crate::wire::{Answer, Question, Stream};

/// A command that takes longer is not learnt.
const LONGEST_RUN: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Sample {
    trial: Arc<Trial>,
    link: Link,
    run: Run,
    is_whole: bool,
}

impl Sample {
    pub fn begin(trial: Arc<Trial>, key: Key, link: Link, cwd: Text) -> Self {
        let began = trial.replays.now();
        let run = Run { key, printed: Printed::default(), cwd, began, ended: began, had_end_of_input: false };
        Self { trial, link, run, is_whole: true }
    }

    pub fn printed(&mut self, stream: Stream, data: &[u8]) {
        self.is_whole &= self.run.printed.add(stream, data);
    }

    pub fn input_ended(&mut self) {
        self.run.had_end_of_input = true;
    }

    /// For a command that has ended by itself. The box is asked before `telling` lets the visitor send another, and
    /// its answer is awaited after.
    pub async fn conclude(self, status: u8, telling: impl Future<Output = ()>) {
        let Self { trial, link, mut run, is_whole } = self;
        (run.printed.status, run.ended) = (status, trial.replays.now());
        if !is_whole || !trial.is_alone() || run.ended - run.began > LONGEST_RUN {
            return telling.await;
        }
        let learning = async {
            if let Ok(Some(answer)) = timeout(ANSWER_TIMEOUT, link.ask(Question::IsUntouched)).await {
                trial.ran(run, answer == Answer::Yes);
            }
        };
        tokio::join!(biased; learning, telling);
    }
}
