//! Chooses what goes, from one survey, and removes it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::SystemTime;
use std::{fs, io};

use jiff::SignedDuration;

use super::owner::{Accountant, Removal};
use super::survey::{BYTES, Cost, Kind, Survey, of};
use crate::Locked;
use crate::event::{Reason, Time};
use crate::evidence::format::SESSIONS;
use crate::evidence::store::Store;

pub(super) struct Clearing<'a> {
    store: &'a Store,
    owner: &'a dyn Accountant,
    survey: Survey,
    is_gone: Vec<bool>,
    /// The first removal that failed. The others are still tried.
    pub failure: Option<io::Error>,
}

impl<'a> Clearing<'a> {
    pub fn new(store: &'a Store, owner: &'a dyn Accountant, survey: Survey) -> Self {
        Self { store, owner, is_gone: vec![false; survey.items.len()], survey, failure: None }
    }

    pub fn left(&self) -> Cost {
        self.survey.total
    }

    /// Age alone removes nothing that still waits for the archive.
    pub fn expire(&mut self, before: SystemTime) {
        for place in 0..self.survey.items.partition_point(|item| item.time < before) {
            if !self.is_unarchived(place) {
                self.remove(place, Reason::Expired);
            }
        }
        // Days that are empty, and in which no session can be starting.
        let yesterday = Time(Time::now().0 - SignedDuration::from_hours(24)).date();
        let days = fs::read_dir(self.store.root().join(SESSIONS)).into_iter().flatten().flatten();
        days.filter(|day| *day.file_name().to_string_lossy() < *yesterday)
            .for_each(|day| drop(fs::remove_dir(day.path())));
    }

    /// Brings one measure down to `target`, if it can without what waits for the archive.
    pub fn reduce(&mut self, measure: usize, target: u64, share: u64) {
        let promised = self.reduce_by(measure, target, share, &|clearing, place| !clearing.is_unarchived(place));
        if self.store.archived.get().is_some() && of(self.left(), measure) > target + promised {
            self.reduce_by(measure, target, share, &|_, _| true);
        }
    }

    /// First from the sources that hold more than `share`, then from all. Of either, bare logins go first, and then
    /// the oldest. Returns what the sessions hold that it has had ended.
    fn reduce_by(&mut self, measure: usize, target: u64, share: u64, may_go: &dyn Fn(&Self, usize) -> bool) -> u64 {
        let weights = self.survey.weights(measure);
        let weight = |place: &usize| weights.get(*place).copied().unwrap_or(0);
        let mut sources: Vec<_> = self.survey.by_source().into_values().collect();
        let mut largest = BinaryHeap::new();
        for (source, places) in sources.iter_mut().enumerate() {
            places.retain(|place| self.is_gone.get(*place) == Some(&false) && !self.is_kept(*place));
            places.sort_by_key(|place| Reverse((!self.is_bare(*place), *place)));
            largest.push((places.iter().map(weight).sum::<u64>(), source));
        }
        // What a source holds past its share in open sessions is not made up for by others: those are ended instead.
        let mut promised = 0;
        while of(self.left(), measure) > target + promised
            && let Some((held, source)) = largest.pop().filter(|(held, _)| *held > share)
            && let Some(places) = sources.get_mut(source)
        {
            if let Some(next) =
                places.iter().rposition(|place| self.open_session(*place).is_none() && may_go(self, *place))
            {
                let place = places.remove(next);
                self.remove(place, Reason::Space);
                largest.push((held - weight(&place), source));
            } else if self.store.failure().is_none() && places.iter().all(|place| self.open_session(*place).is_some()) {
                places.iter().filter_map(|place| self.open_session(*place)).for_each(|id| self.owner.end_session(id));
                promised += held;
            }
        }
        let (bare, others): (Vec<_>, Vec<_>) = (0..self.survey.items.len()).partition(|place| self.is_bare(*place));
        for place in bare.into_iter().chain(others) {
            if of(self.left(), measure) > target + promised && may_go(self, place) {
                self.remove(place, Reason::Space);
            }
        }
        promised
    }

    /// Recording comes first: where `evidence.size` has been lowered so far that the kept sessions alone pass `target`
    /// bytes, the oldest go until they do not.
    pub fn give_up_kept(&mut self, target: u64) {
        if of(self.left(), BYTES) <= target {
            return;
        }
        let weights = self.survey.weights(BYTES).into_iter().enumerate();
        let kept: Vec<_> = weights.filter(|(place, _)| self.is_kept(*place)).collect();
        let mut held: u64 = kept.iter().map(|(_, weight)| weight).sum();
        for (place, weight) in kept {
            if held > target {
                tracing::warn!("evidence.size leaves no room for the kept sessions, so the oldest is removed");
                self.remove_even_kept(place, Reason::Space);
                held -= weight;
            }
        }
    }

    fn is_kept(&self, place: usize) -> bool {
        self.survey.items.get(place).is_some_and(|item| self.store.marks.kept.locked().contains(&*item.path))
    }

    fn is_bare(&self, place: usize) -> bool {
        self.survey.items.get(place).is_some_and(|item| matches!(item.kind, Kind::Session { is_bare: true, .. }))
    }

    fn is_unarchived(&self, place: usize) -> bool {
        self.survey.items.get(place).is_some_and(|item| item.is_unarchived)
    }

    fn open_session(&self, place: usize) -> Option<&str> {
        let item =
            self.survey.items.get(place).filter(|item| matches!(item.kind, Kind::Session { is_open: true, .. }))?;
        item.path.rsplit('/').next()
    }

    fn remove(&mut self, place: usize, reason: Reason) {
        // Held throughout, so that an owner is never told that a session is kept while it goes.
        let kept = self.store.marks.kept.locked();
        if self.survey.items.get(place).is_some_and(|item| !kept.contains(&*item.path)) {
            self.remove_even_kept(place, reason);
        }
    }

    fn remove_even_kept(&mut self, place: usize, reason: Reason) {
        let Some((item, is_gone @ false)) = self.survey.items.get_mut(place).zip(self.is_gone.get_mut(place)) else {
            return;
        };
        let path = self.store.root().join(&*item.path);
        let removed = match item.kind {
            Kind::Session { is_open: true, .. } => return,
            Kind::Session { .. } => self.store.remove_session(&path).map(|()| true),
            Kind::Journal => self.store.remove_journal(&path, item.time),
            Kind::Stray => self.store.remove_capture(&path),
        };
        *is_gone = true;
        let source = if let Kind::Session { source, .. } = item.kind { Some(source) } else { None };
        let (path, cost, captures) = (item.path.clone(), item.cost, std::mem::take(&mut item.captures));
        let removal = Removal { reason, path: &path, size: of(cost, BYTES), source, is_unarchived: item.is_unarchived };
        if !self.account(removed, removal, cost) {
            return;
        }
        for place in captures {
            let Some(capture) = self.survey.captures.get_mut(place as usize) else { continue };
            capture.users -= 1;
            if capture.users == 0 {
                let (path, cost) = (capture.path(), [capture.bytes, 1]);
                let removal = Removal { reason, path: &path, size: capture.bytes, source, is_unarchived: false };
                self.account(self.store.remove_capture(&self.store.root().join(&path)), removal, cost);
            }
        }
    }

    fn account(&mut self, removed: io::Result<bool>, removal: Removal, [bytes, inodes]: Cost) -> bool {
        let path = removal.path;
        let is_removed = removed.unwrap_or_else(|error| {
            self.failure.get_or_insert_with(|| io::Error::new(error.kind(), format!("cannot remove {path}: {error}")));
            false
        });
        if is_removed {
            let [all_bytes, all_inodes] = self.survey.total;
            self.survey.total = [all_bytes.saturating_sub(bytes), all_inodes.saturating_sub(inodes)];
            self.store.correct_used(bytes, 0);
            self.owner.removed(removal);
        }
        is_removed
    }
}
