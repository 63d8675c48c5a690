//! Tells a reader's index what the store holds, and what is in the sessions that it lacks.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use jiff::civil::Date;

use super::each::write_each;
use super::list::ids;
use super::summary::{study, summarise};
use crate::evidence::format::SESSIONS;
use crate::evidence::read::{Place, Volume};
use crate::recorder::tripwires::readings;
use crate::review::feed::{Digested, Pick, Stamped, Texts};
use crate::review::filter::Filter;
use crate::review::matcher::{Matcher, Part};
use crate::review::paging::number;
use crate::review::rules::{Compiled, Rules};
use crate::review::short::fingerprint;
use crate::review::{Result, write_line};

/// The bytes of one session that an index holds for searches.
const ROOM: usize = 64 * 1024;

pub fn inventory(volume: &Volume, out: &mut dyn Write) -> Result<()> {
    let days = || Result::<_>::Ok(volume.dates()?.into_iter().map(|date| (format!("{SESSIONS}/{date}"), date)));
    let journals = || Result::<_>::Ok(volume.journals()?.into_iter().map(|(_, path)| path));
    if let Some(shelf) = volume.shelf() {
        // Read first: a stamp must not be newer than what is then listed.
        let progress = shelf.progress()?;
        for name in days()?.map(|(path, _)| path).chain(journals()?) {
            let word = progress.as_ref().and_then(|it| it.stamps.get(&name).cloned().unwrap_or(Some("".into())));
            let stamp = match &shelf.copy {
                // It may be only partly made, whatever the listener has said.
                Some(copy) => folder_stamp(&copy.join(&name)),
                None => word.map(|word| fingerprint(&[word.as_bytes()])),
            };
            write_line(out, &Stamped { stamp, name })?;
        }
        return Ok(());
    }
    for (name, date) in days()? {
        // Times are too coarse to go by alone.
        let mut sum = written(volume, &name);
        volume.each_session(&date, |id| sum = sum.wrapping_add(number(Some(&id)) as i64).wrapping_add(1))?;
        write_line(out, &Stamped { name, stamp: Some(sum) })?;
    }
    for name in journals()? {
        let stamp = volume.facts(&name).map(|file| written(volume, &name).wrapping_add(file.len() as i64));
        write_line(out, &Stamped { name, stamp })?;
    }
    Ok(())
}

fn folder_stamp(folder: &Path) -> Option<i64> {
    let written = folder.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some((written.as_nanos() as i64).wrapping_add(folder.read_dir().ok()?.count() as i64))
}

/// In nanoseconds; zero in a bucket.
fn written(volume: &Volume, path: &str) -> i64 {
    let time = volume.facts(path).and_then(|facts| facts.modified().ok()?.duration_since(UNIX_EPOCH).ok());
    time.map_or(0, |time| time.as_nanos() as i64)
}

pub fn day(volume: &Volume, date: Date, out: &mut dyn Write) -> Result<()> {
    ids(volume, date)?.into_iter().map(|id| Place::of(date, id)).try_for_each(|place| {
        write_line(out, &Stamped { stamp: Some(written(volume, &place.dir())), name: place.session })
    })
}

pub fn digests(volume: &Volume, date: Date, ids: &[u64], rules: &Rules, out: &mut dyn Write) -> Result<()> {
    let rules = rules.compiled()?;
    write_each(volume, ids, out, |id, out| digest(volume, &Place::of(date, *id), &rules, out))
}

fn digest(volume: &Volume, place: &Place, rules: &Compiled, out: &mut dyn Write) -> Result<()> {
    let (mut keeper, mut terms, mut written) = (Keeper::default(), HashSet::new(), Ok(()));
    let digest = study(volume, place, rules, &mut |part| {
        keeper.keep(part);
        if let Part::Term(term) = part
            && written.is_ok()
            && terms.insert((term.id, fingerprint(&[term.detail.as_bytes()])))
        {
            written = write_line(out, &Digested::Term(term.clone()));
        }
    })?;
    written?;
    let Some(mut digest) = digest else { return write_line(out, &Digested::Gone) };
    digest.texts = keeper.texts;
    write_line(out, &Digested::Session(digest.into()))
}

#[derive(Default)]
struct Keeper {
    texts: Texts,
    used: usize,
}

impl Keeper {
    fn keep(&mut self, part: Part) {
        let Self { texts: Texts { commands, hashes, others, is_partial }, used } = self;
        let mut add = |set: &mut std::collections::BTreeSet<String>, text: &str| match text.len() + 1 {
            _ if text.is_empty() || set.contains(text) => {}
            size if *used + size > ROOM => *is_partial = true,
            size => {
                *used += size;
                set.insert(text.into());
            }
        };
        match part {
            Part::Command(text) | Part::Input(text) => add(commands, text),
            Part::File { sha256, path } => {
                add(hashes, sha256);
                add(others, path);
            }
            Part::Source(address) => add(others, &address.to_string()),
            Part::Term(_) => {}
            Part::Other(text) => add(others, text),
            Part::Body(read) => readings(&read()).for_each(|text| add(others, &String::from_utf8_lossy(&text))),
        }
    }
}

pub fn matching(volume: &Volume, filter: &Filter, among: &[Pick], out: &mut dyn Write) -> Result<()> {
    let matcher = Matcher::new(filter)?;
    write_each(volume, among, out, |pick, out| {
        let mut met = matcher.unset();
        let is_there = summarise(volume, &pick.place(), &mut |part| matcher.look(part, &mut met))?.is_some();
        write_line(out, &(is_there && met.is_all()).then_some(pick.1))
    })
}
