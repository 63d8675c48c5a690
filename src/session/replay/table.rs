//! What commands have answered in fresh pods, and for how long each answer is trusted. It does nothing itself.
//!
//! Times are since the Unix epoch, since an answer is most likely to change when the clock turns.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use super::run::{Key, Reply, Run};

const MAX_ENTRIES: usize = 1024;
/// How many pods must have been collected with nothing in them. They must be of two sources.
const PODS: u32 = 3;
const HOUR: Duration = Duration::from_secs(3600);
/// A second and a minute: trust passes the turn of one only if the answer has been seen in another.
const UNITS: [u64; 2] = [1, 60];
/// An answer that is trusted for longer is checked against a real run this often, by one visitor at a time.
const CHECK_EVERY: Duration = Duration::from_secs(300);
const CHECK_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Table(HashMap<Key, Entry>);

enum Entry {
    /// It differed or did something, at this time, and is not learnt for an hour.
    Barred(Duration),
    Alike(Alike),
}

struct Alike {
    digest: [u8; 32],
    /// When the first run ended, and the last began.
    first: Duration,
    last: Duration,
    confirmed: Duration,
    /// For each of [`UNITS`].
    outlasts: [bool; 2],
    quickest: Duration,
    awaits_end_of_input: bool,
    pods: u32,
    /// Two at most.
    sources: Vec<IpAddr>,
    reply: Option<Arc<Reply>>,
    next_check: Duration,
}

pub(in crate::session) struct Offer {
    pub reply: Arc<Reply>,
    /// When the last real run ended.
    pub confirmed: Duration,
    /// The least that a real run has taken.
    pub takes: Duration,
    /// No real run has been seen to end while its input was open, so the command may read it.
    pub awaits_end_of_input: bool,
}

impl Table {
    pub fn offer(&self, key: &Key, now: Duration) -> Option<Offer> {
        let Entry::Alike(alike) = self.0.get(key)? else { return None };
        let reply = alike.reply.clone().filter(|_| now < alike.trusted_until())?;
        let Alike { confirmed, quickest, awaits_end_of_input, .. } = *alike;
        Some(Offer { reply, confirmed, takes: quickest, awaits_end_of_input })
    }

    /// Whether this visitor should get a pod, so that the answer is checked. Where they would have to wait for it, that
    /// is put off for as long again.
    pub fn takes_check(&mut self, key: &Key, would_wait: bool, now: Duration) -> bool {
        let Some(Entry::Alike(alike)) = self.0.get_mut(key) else { return false };
        let is_due = now >= alike.next_check.max(alike.last + CHECK_EVERY * (1 + u32::from(would_wait)));
        if is_due {
            alike.next_check = now + CHECK_PAUSE;
        }
        is_due
    }

    /// A command has ended in a fresh pod. What else it did is not yet known.
    pub fn ran(&mut self, run: &Run) {
        match self.0.get_mut(&run.key) {
            Some(Entry::Barred(since)) if run.ended < *since + HOUR => {}
            Some(Entry::Alike(alike)) if alike.digest == run.printed.digest() => alike.again(run),
            Some(Entry::Alike(_)) => self.bar(run),
            _ => self.put(run, Entry::Alike(Alike::new(run))),
        }
    }

    pub fn bar(&mut self, run: &Run) {
        self.put(run, Entry::Barred(run.ended));
    }

    /// That run's pod has been collected, and nothing had happened in it.
    pub fn cleared(&mut self, run: Run, source: IpAddr, session: &str) {
        let Some(Entry::Alike(alike)) = self.0.get_mut(&run.key) else { return };
        if alike.digest != run.printed.digest() || run.ended < alike.first {
            return;
        }
        alike.pods = alike.pods.saturating_add(1);
        if alike.sources.len() < 2 && !alike.sources.contains(&source) {
            alike.sources.push(source);
        }
        if alike.pods >= PODS && alike.sources.len() == 2 {
            let Run { printed, cwd, .. } = run;
            alike.reply = Some(Arc::new(Reply { printed, cwd, session: session.into() }));
        }
    }

    /// However many commands are tried once, they push out no answer that is in use.
    fn put(&mut self, run: &Run, entry: Entry) {
        let worth = |entry: &Entry| match entry {
            Entry::Barred(since) => (false, *since),
            Entry::Alike(alike) => (alike.reply.is_some() && run.ended < alike.last + HOUR, alike.last),
        };
        if self.0.len() >= MAX_ENTRIES
            && !self.0.contains_key(&run.key)
            && let Some(least) = self.0.iter().min_by_key(|(_, entry)| worth(entry)).map(|(key, _)| *key)
        {
            self.0.remove(&least);
        }
        self.0.insert(run.key, entry);
    }
}

impl Alike {
    fn new(run: &Run) -> Self {
        Self {
            digest: run.printed.digest(),
            first: run.ended,
            last: run.began,
            confirmed: run.ended,
            outlasts: [false; 2],
            quickest: run.ended - run.began,
            awaits_end_of_input: run.had_end_of_input,
            pods: 0,
            sources: Vec::new(),
            reply: None,
            next_check: Duration::ZERO,
        }
    }

    fn again(&mut self, run: &Run) {
        for (outlasts, unit) in self.outlasts.iter_mut().zip(UNITS) {
            // A visitor who comes at the same minute of each hour shows nothing of the other minutes.
            let on_the_dial = |time: Duration| time.as_secs() / unit % 60;
            *outlasts |= run.began > self.first && on_the_dial(run.began) != on_the_dial(self.first);
        }
        (self.last, self.confirmed) = (self.last.max(run.began), self.confirmed.max(run.ended));
        self.quickest = self.quickest.min(run.ended - run.began);
        self.awaits_end_of_input &= run.had_end_of_input;
    }

    fn held(&self) -> Duration {
        self.last.saturating_sub(self.first)
    }

    /// For as long again as it has held, and never past the full hour.
    fn trusted_until(&self) -> Duration {
        let unproved = UNITS.into_iter().zip(self.outlasts).find(|(_, outlasts)| !outlasts);
        let unit = unproved.map_or(HOUR.as_secs(), |(unit, _)| unit);
        Duration::from_secs((self.last.as_secs() / unit + 1) * unit).min(self.last + self.held())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::session::replay::run::Printed;

    fn key(command: usize) -> Key {
        Key::of_parts([&command.to_le_bytes()[..]])
    }

    /// A whole visit, at this second.
    fn visit(table: &mut Table, command: usize, second: u64, source: u8, output: &str) {
        let (time, printed) = (Duration::from_secs(second), Printed { stdout: output.into(), ..Printed::default() });
        let run =
            Run { key: key(command), printed, cwd: "/".into(), began: time, ended: time, had_end_of_input: false };
        table.ran(&run);
        table.cleared(run, [192, 0, 2, source].into(), &second.to_string());
    }

    fn taught(visits: &[(u64, u8)]) -> Table {
        let mut table = Table::default();
        visits.iter().for_each(|(second, source)| visit(&mut table, 0, *second, *source, "same"));
        table
    }

    fn offer(table: &Table, second: u64) -> Option<Offer> {
        table.offer(&key(0), Duration::from_secs(second))
    }

    /// The first second, from the last visit on, at which there is no answer.
    fn trust_ends(visits: &[(u64, u8)]) -> u64 {
        let table = taught(visits);
        (visits[visits.len() - 1].0..).find(|second| offer(&table, *second).is_none()).unwrap()
    }

    #[test]
    fn it_takes_three_pods_and_two_sources() {
        assert_eq!(trust_ends(&[(0, 1), (10, 2)]), 10);
        assert_eq!(trust_ends(&[(0, 1), (5, 1), (8, 1), (10, 1)]), 10);
        assert_eq!(offer(&taught(&[(0, 1), (5, 1), (10, 2)]), 11).unwrap().reply.session, "10");
    }

    #[test]
    fn trust_lasts_as_long_as_the_answer_has_and_passes_no_turn_of_the_clock_unproved() {
        assert_eq!(trust_ends(&[(0, 1), (5, 2), (10, 1)]), 20);
        assert_eq!(trust_ends(&[(0, 1), (5, 2), (50, 1)]), 60, "the minute turns");
        assert_eq!(trust_ends(&[(0, 1), (5, 2), (70, 1)]), 140);
        assert_eq!(trust_ends(&[(0, 1), (60, 2), (120, 1)]), 121, "always at the same second");
        assert_eq!(trust_ends(&[(0, 1), (5, 2), (3605, 1)]), 3660, "always at the same minute");
        assert_eq!(trust_ends(&[(0, 1), (70, 2), (36_000, 1)]), 39_600, "an hour at most");
    }

    #[test]
    fn one_visitor_at_a_time_is_sent_to_check_it_and_a_difference_bars_it_for_an_hour() {
        let mut table = taught(&[(0, 1), (5, 2), (400, 1)]);
        let mut is_due = |second, would_wait| table.takes_check(&key(0), would_wait, Duration::from_secs(second));
        assert_eq!([699, 700, 701, 705].map(|second| is_due(second, false)), [false, true, false, true]);
        assert_eq!([999, 1000].map(|second| is_due(second, true)), [false, true]);
        visit(&mut table, 0, 706, 1, "other");
        for (start, is_learnt) in [(710, false), (4330, true)] {
            (0..3).for_each(|step| visit(&mut table, 0, start + step, step as u8, "other"));
            assert_eq!(offer(&table, start + 3).is_some(), is_learnt);
        }
    }

    #[test]
    fn the_table_is_bounded_and_a_flood_of_commands_leaves_its_answers() {
        let mut table = taught(&[(0, 1), (5, 2), (100, 1)]);
        (1..2 * MAX_ENTRIES).for_each(|command| visit(&mut table, command, 101, 1, ""));
        assert_eq!((table.0.len(), offer(&table, 102).is_some()), (MAX_ENTRIES, true));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_prints_a_field_of_the_clock_is_never_answered_wrongly(
            (unit, dial) in prop::sample::select(vec![(1, 60), (1, u64::MAX), (60, 60), (3600, 24), (86_400, 7)]),
            start in 0u64..200_000,
            gaps in prop::collection::vec(prop_oneof![0u64..20, Just(60), Just(3600), 0u64..5000], 0..200),
        ) {
            let (mut table, mut second) = (Table::default(), start);
            for (number, gap) in gaps.into_iter().enumerate() {
                second += gap;
                let truth = (second / unit % dial).to_string();
                match offer(&table, second) {
                    Some(offer) => prop_assert_eq!(&offer.reply.printed.stdout, truth.as_bytes()),
                    None => visit(&mut table, 0, second, number as u8, &truth),
                }
            }
        }
    }
}
