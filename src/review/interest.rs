//! Weighs how much a session deserves a person. Its tags bring their own points.

use serde::{Deserialize, Serialize};

use super::feed::Conduct;

const TYPED_BY_HAND: (&str, u32) = ("a person typed", 50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reason {
    pub reason: String,
    pub points: u32,
}

/// What a session has that no earlier one in the evidence has.
#[derive(Clone, Copy, Default)]
pub(super) struct Novelty {
    pub executable: bool,
    pub script_file: bool,
}

impl Novelty {
    /// `seen` counts the sessions that ran its script.
    fn reasons(self, seen: u32) -> impl Iterator<Item = (&'static str, u32)> {
        let all = [
            (self.executable, "new executable", 50),
            (self.script_file, "new script file", 15),
            (seen == 1, "script seen once", 10),
            ((2..=5).contains(&seen), "rare script", 4),
        ];
        all.into_iter().filter(|(holds, ..)| *holds).map(|(_, reason, points)| (reason, points))
    }

    pub fn points(self, seen: u32) -> u32 {
        self.reasons(seen).map(|(_, points)| points).sum()
    }
}

impl Conduct {
    fn reasons(&self) -> impl Iterator<Item = (&str, u32)> {
        self.tags.iter().map(|tag| (&*tag.tag, tag.interest)).chain(self.is_typed_by_hand.then_some(TYPED_BY_HAND))
    }

    pub fn points(&self) -> u32 {
        self.reasons().fold(0, |sum, (_, points)| sum.saturating_add(points))
    }
}

/// The weightiest first.
pub(super) fn reasons(conduct: &Conduct, novelty: Novelty, seen: u32) -> Vec<Reason> {
    let reason = |(reason, points): (&str, u32)| Reason { reason: reason.into(), points };
    let mut all: Vec<_> = conduct.reasons().map(reason).chain(novelty.reasons(seen).map(reason)).collect();
    all.retain(|reason| reason.points > 0);
    all.sort_by_key(|reason| std::cmp::Reverse(reason.points));
    all
}
