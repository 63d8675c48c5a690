//! Checks the seals of every store of a view. Each is checked by itself, and the index has no part in it.

use std::collections::HashMap;
use std::sync::Mutex;

use super::{Member, View};
use crate::Locked;
use crate::event::Event;
use crate::review::filter::hex_prefix;
use crate::review::request::{Request, Row, Verdict};
use crate::review::verify::{Report, Seals, verify_kept};
use crate::review::{Error, Result};

impl View {
    /// With an `id`, of each store that has that session. `progress` gets the sessions done, and their total.
    pub fn verify(
        &self,
        id: Option<&str>,
        log: &Seals,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> Result<Vec<(&Member, Report)>> {
        id.map(|id| hex_prefix("a session's id", id)).transpose()?;
        let counts = Mutex::new(HashMap::<_, (usize, usize)>::new());
        let reports = self.members.each(|place, member| {
            let note = |done, total| {
                let mut counts = counts.locked();
                counts.insert(place, (done, total));
                progress(
                    counts.values().map(|it| it.0).sum(),
                    counts.values().fold(0, |sum, it| it.1.saturating_add(sum)),
                );
            };
            match verify_kept(&member.client, member.shelf.as_ref(), id, log.clone(), &note) {
                Err(Error::NotFound(_)) if id.is_some() => Ok(None),
                report => report.map(Some),
            }
        })?;
        let of = |(place, report): (usize, Option<Report>)| self.members.all().get(place).zip(report);
        let reports: Vec<_> = reports.into_iter().filter_map(of).collect();
        match id.filter(|_| reports.is_empty()) {
            Some(id) => Err(Error::NotFound(format!("no session starts with {id}"))),
            None => Ok(reports),
        }
    }
}

impl Member {
    /// Gives each session its Honeypot. Of a copy, the journal tells it, if it still can.
    pub fn named(&self, verdicts: Vec<Verdict>) -> Vec<Row<Verdict>> {
        let mut names: HashMap<_, _> = verdicts.iter().map(|it| (it.session.clone(), self.honeypot.clone())).collect();
        if self.honeypot.is_none() && !verdicts.is_empty() {
            let events = self.client.each::<Event>(Request::Journal { types: vec!["session.opened".into()] });
            for Event { session, origin, .. } in events.into_iter().flatten().map_while(Result::ok) {
                if let Some(name) = session.and_then(|session| names.get_mut(&session)) {
                    *name = Some(origin.sensor());
                }
            }
        }
        let name = |verdict: &Verdict| names.get(&verdict.session).cloned().flatten().unwrap_or_default();
        verdicts.into_iter().map(|verdict| (name(&verdict), verdict)).map(|(name, it)| Row::new(it, &name)).collect()
    }
}
