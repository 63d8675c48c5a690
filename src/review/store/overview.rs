//! Counts what happened in a period: over time, and by source, credential, client, command and file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;

use serde::{Deserialize, Serialize};

use super::index::{Index, file_name, open_locked};
use super::summary::clip;
use crate::event::Time;
use crate::evidence::read::Volume;
use crate::review::Result;
use crate::review::request::{Bucket, Overview, Ranked};

const SHOWN: usize = 8;
/// A ranking that passes this many names forgets its rarer half.
const NAMES: usize = 4000;
const NAME_BYTES: usize = 200;
const BARS: i64 = 96;
const BUCKET_MINUTES: [i64; 9] = [1, 5, 15, 30, 60, 120, 360, 720, 1440];

#[derive(Default, Serialize, Deserialize)]
struct Ranking(HashMap<(String, String), u64>);

impl Ranking {
    fn add(&mut self, name: &str, detail: &str, count: u64) {
        *self.0.entry((clip(name, NAME_BYTES).into(), clip(detail, NAME_BYTES).into())).or_default() += count;
        if self.0.len() > NAMES {
            self.0 = self.take_top(NAMES / 2).into_iter().collect();
        }
    }

    fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|((name, detail), count)| self.add(&name, &detail, count));
    }

    fn take_top(&mut self, count: usize) -> Vec<((String, String), u64)> {
        let mut all: Vec<_> = self.0.drain().collect();
        all.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        all.truncate(count);
        all
    }

    fn ranked(mut self) -> Vec<Ranked> {
        self.take_top(SHOWN).into_iter().map(|((name, detail), count)| Ranked { name, detail, count }).collect()
    }
}

/// What a journal file says, up to `offset`.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    offset: u64,
    logins: u64,
    /// By minute since 1970.
    connections: BTreeMap<i64, u64>,
    sources: Ranking,
    credentials: Ranking,
    clients: Ranking,
}

#[derive(Deserialize)]
struct Line {
    time: Time,
    event_type: String,
    src_ip: String,
    username: Option<String>,
    password: Option<String>,
    fingerprint: Option<String>,
    version: Option<String>,
}

impl Tally {
    fn read(&mut self, volume: &Volume, path: &str, since: Option<Time>) -> Result<()> {
        let Some(mut lines) = volume.lines(path, self.offset)? else { return Ok(()) };
        while let Some(line) = lines.parsed::<Line>()? {
            match line.event_type.as_str() {
                _ if since.is_some_and(|since| line.time < since) => {}
                "connection.opened" => {
                    *self.connections.entry(minute(line.time)).or_default() += 1;
                    self.sources.add(&line.src_ip, "", 1);
                }
                "client.identified" => self.clients.add(&line.version.unwrap_or_default(), "", 1),
                "login.accepted" | "login.refused" => {
                    self.logins += 1;
                    let secret = line.password.or(line.fingerprint).unwrap_or_default();
                    self.credentials.add(&line.username.unwrap_or_default(), &secret, 1);
                }
                _ => {}
            }
        }
        self.offset = lines.offset();
        Ok(())
    }

    /// Of the whole file, going on from what the index holds.
    fn whole(volume: &Volume, index: &Index, path: &str) -> Result<Self> {
        let Some(file) = volume.file(path)? else { return Ok(Self::default()) };
        let (length, kept) = (file.metadata()?.len(), index.path(file_name(path)));
        let read = kept.as_ref().and_then(|kept| postcard::from_bytes::<Self>(&std::fs::read(kept).ok()?).ok());
        let mut tally = read.filter(|tally| tally.offset <= length).unwrap_or_default();
        let before = tally.offset;
        tally.read(volume, path, None)?;
        if let Some(kept) = kept.filter(|_| tally.offset != before)
            && let (Ok(bytes), Ok(mut file)) = (postcard::to_stdvec(&tally), open_locked(&kept))
        {
            // Half a file does not parse, and is then made again.
            let _ = file.set_len(0).and_then(|()| file.write_all(&bytes));
        }
        Ok(tally)
    }
}

pub fn catch_up(volume: &Volume, index: &Index) -> Result<()> {
    let _busy = index.lock();
    volume.journals()?.iter().try_for_each(|(_, path)| Tally::whole(volume, index, path).map(drop))
}

fn journal(volume: &Volume, index: &Index, since: Option<Time>) -> Result<Tally> {
    let (_busy, first_day, mut all) = (index.lock(), since.map(Time::date), Tally::default());
    for (date, path) in volume.journals()? {
        let mut tally = Tally::default();
        match Some(date).cmp(&first_day) {
            std::cmp::Ordering::Less => continue,
            std::cmp::Ordering::Equal => tally.read(volume, &path, since)?,
            std::cmp::Ordering::Greater => tally = Tally::whole(volume, index, &path)?,
        }
        all.logins += tally.logins;
        tally.connections.into_iter().for_each(|(minute, count)| *all.connections.entry(minute).or_default() += count);
        all.sources.absorb(tally.sources);
        all.credentials.absorb(tally.credentials);
        all.clients.absorb(tally.clients);
    }
    Ok(all)
}

pub fn build(volume: &Volume, index: &Index, since: Option<Time>) -> Result<Overview> {
    let journal = journal(volume, index, since)?;
    let (mut sessions, mut scripts, mut old_scripts) = (BTreeMap::new(), HashSet::new(), HashSet::from([0]));
    let (mut commands, mut files, mut paths) = (Ranking::default(), Ranking::default(), HashMap::new());
    let (mut open, mut captures, mut bait_reads) = (0, 0, 0);
    index.scan(volume, &mut |entry| {
        if since.is_some_and(|since| entry.key.start_time() < since) {
            old_scripts.insert(entry.key.script);
        } else if let Some(summary) = entry.summary() {
            scripts.insert(entry.key.script);
            *sessions.entry(minute(summary.started)).or_default() += 1;
            open += u64::from(!summary.sealed);
            captures += summary.counts.files;
            bait_reads += summary.counts.bait_reads;
            summary.commands.iter().collect::<HashSet<_>>().iter().for_each(|command| commands.add(command, "", 1));
            for (sha256, path) in summary.files.into_iter().map(|f| (f.sha256, f.path)).collect::<HashMap<_, _>>() {
                files.add(&sha256, "", 1);
                paths.entry(sha256).or_insert_with(|| clip(&path, NAME_BYTES).to_owned());
            }
            if paths.len() > 2 * NAMES {
                paths.retain(|sha256, _| files.0.contains_key(&(sha256.clone(), String::new())));
            }
        }
        Ok(())
    })?;
    let mut files = files.ranked();
    files.iter_mut().for_each(|file| file.detail = paths.remove(&file.name).unwrap_or_default());
    let (width, activity) = activity(&journal.connections, &sessions, since);
    Ok(Overview {
        connections: journal.connections.values().sum(),
        logins: journal.logins,
        sessions: sessions.values().sum(),
        open,
        new_scripts: scripts.difference(&old_scripts).count() as u64,
        captures,
        bait_reads,
        bucket_seconds: width * 60,
        activity,
        sources: journal.sources.ranked(),
        credentials: journal.credentials.ranked(),
        clients: journal.clients.ranked(),
        commands: commands.ranked(),
        files,
    })
}

/// A bucket's width in minutes, and the buckets: up to now, or without `since` from the first event to the last.
fn activity(
    connections: &BTreeMap<i64, u64>,
    sessions: &BTreeMap<i64, u64>,
    since: Option<Time>,
) -> (i64, Vec<Bucket>) {
    let minutes = || connections.keys().chain(sessions.keys()).copied();
    let Some(last) = minutes().chain(since.map(|_| minute(Time::now()))).max() else { return (1, Vec::new()) };
    let first = since.map(minute).or_else(|| minutes().min()).unwrap_or(last).min(last - 29);
    let needed = (last - first) / (BARS + 1) + 1;
    let width = BUCKET_MINUTES.into_iter().find(|width| *width >= needed).unwrap_or((needed / 1440 + 1) * 1440);
    let buckets = (first.div_euclid(width)..=last.div_euclid(width)).map(|number| {
        let sum =
            |counts: &BTreeMap<i64, u64>| counts.range(number * width..(number + 1) * width).map(|(_, n)| n).sum();
        Bucket { start: number * width * 60, connections: sum(connections), sessions: sum(sessions) }
    });
    (width, buckets.collect())
}

fn minute(time: Time) -> i64 {
    time.0.as_second().div_euclid(60)
}
