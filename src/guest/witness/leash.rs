//! Whether the box may run: only while the listener's proof of containment is fresh, by the witness's own clock.

use std::time::Instant;

use crate::guest::link::Request;
use crate::wire::PROOF_LIFE;

#[derive(Default)]
pub struct Leash {
    /// False under a listener that sends no proofs.
    pub is_on: bool,
    /// When the listener last began to examine the pod, and the last time that it then found it closed.
    examined: Option<Instant>,
    proved: Option<Instant>,
    is_held: bool,
}

impl Leash {
    pub fn examined(&mut self, now: Instant) {
        self.examined = Some(now);
    }

    pub fn proved(&mut self) {
        self.proved = self.examined;
    }

    /// Without a stream no word of a breach could come, so nothing from before a break counts after it.
    pub fn forget(&mut self) {
        (self.examined, self.proved) = (None, None);
    }

    /// What init is to be told now, if anything.
    pub fn request(&mut self, now: Instant, renews: bool) -> Option<Request> {
        let must_hold = self.is_on && self.proved.is_none_or(|proved| now - proved >= PROOF_LIFE);
        match (std::mem::replace(&mut self.is_held, must_hold), must_hold) {
            (true, false) => Some(Request::Release),
            (was_held, true) if renews || !was_held => Some(Request::Hold),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_proof_ages_from_its_question_and_one_from_before_a_break_frees_nothing() {
        let (mut leash, start) = (Leash { is_on: true, ..Leash::default() }, Instant::now());
        let told =
            |leash: &mut Leash, second| format!("{:?}", leash.request(start + Duration::from_secs(second), false));
        leash.examined(start);
        leash.proved();
        assert_eq!([11, 12, 13].map(|second| told(&mut leash, second)), ["None", "Some(Hold)", "None"]);
        leash.examined(start + Duration::from_secs(13));
        leash.forget();
        leash.proved();
        assert_eq!(told(&mut leash, 14), "None");
        leash.examined(start + Duration::from_secs(15));
        leash.proved();
        assert_eq!(told(&mut leash, 16), "Some(Release)");
    }
}
