//! Runs the jobs that a visitor schedules. Those of the image and of the owner never run: they are no visitor's doing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::children::Kin;
use super::shared::Shared;
use super::spawn::filled_pipe;
use crate::Locked;
use crate::guest::accounts::Account;
use crate::guest::paths::raw;
use crate::guest::petition::Job;
use crate::guest::schedule::{self, Line, Schedule};
use crate::guest::{boxfs, machine};

pub const SPOOL: &str = "/var/spool/cron/crontabs";
pub const MAX_CRONTAB: usize = 64 * 1024;
/// The most files that are read in one directory, and the most jobs that start in one minute.
const MAX_FILES: usize = 32;
const MAX_JOBS: usize = 32;
/// Directories that a line of the image's own runs. It does so once a visitor has put something there.
const PERIODIC: [&str; 4] = ["/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/etc/cron.monthly"];

type Changed = (i64, i64);

#[derive(Default)]
struct Cron {
    /// A file is read again only when it has changed, since it may be bait.
    files: BTreeMap<PathBuf, (Changed, String)>,
    not_the_visitors: HashSet<(PathBuf, String)>,
    periodic: HashMap<&'static str, Option<Changed>>,
}

/// The notifier never takes this lock, so files may be read under it.
pub struct Jobs(Arc<Mutex<Cron>>);

impl Jobs {
    /// Whether the visitor has one that will ever be due.
    pub fn are_scheduled(&self) -> bool {
        let mut cron = self.0.locked();
        cron.read();
        let mut lines = cron.files.iter().flat_map(|(path, (_, text))| text.lines().map(move |line| (path, line)));
        lines.any(|(path, line)| {
            matches!(schedule::parse(line), Ok(Line::Job(times, _)) if times != Schedule::default())
                && cron.is_visitors(path, line)
        })
    }
}

pub fn start(shared: Arc<Shared>) -> io::Result<Jobs> {
    let mut cron = Cron { periodic: PERIODIC.map(|it| (it, last_change(it))).into(), ..Cron::default() };
    cron.read();
    let lines = cron.files.iter().flat_map(|(path, (_, text))| text.lines().map(|line| (path.clone(), line.into())));
    cron.not_the_visitors = lines.collect();
    let cron = Arc::new(Mutex::new(cron));
    let jobs = Jobs(cron.clone());
    thread::Builder::new().spawn(move || {
        loop {
            // Debian's wakes a second after the minute.
            thread::sleep(Duration::from_secs_f64(61.0 - machine::now() % 60.0));
            if let Some(daemon) = shared.visitor.get().and(shared.scene.get()).and_then(|scene| scene.service("cron")) {
                let mut cron = cron.locked();
                cron.read();
                for (job, account, input) in cron.due(Offset::UTC.to_datetime(jiff::Timestamp::now())) {
                    let (input, kin) =
                        (filled_pipe(input.as_bytes()).ok(), Kin { parent: Some(daemon), on_exit: None });
                    let _ = shared.children.start_unseen(&account, &job, input.as_ref().map(AsFd::as_fd), kin);
                }
            }
        }
    })?;
    Ok(jobs)
}

fn entries(directory: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().take(MAX_FILES).map(|entry| entry.path())
}

fn changed(path: &Path) -> Option<Changed> {
    path.metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()))
}

/// Only a file that nobody but root, or the user whose jobs it holds, can write.
fn is_trusted(path: &Path) -> bool {
    let user = path.strip_prefix(SPOOL).ok().and_then(|name| Account::named(name.to_str()?));
    path.metadata().is_ok_and(|file| [0, user.map_or(0, |it| it.uid)].contains(&file.uid()) && file.mode() & 0o022 == 0)
}

fn last_change(directory: &str) -> Option<Changed> {
    entries(directory).filter_map(|path| changed(&path)).max()
}

impl Cron {
    fn read(&mut self) {
        let mut known = std::mem::take(&mut self.files);
        for path in entries(SPOOL).chain(entries("/etc/cron.d")).chain(["/etc/crontab".into()]) {
            let Some(changed) = changed(&path).filter(|_| is_trusted(&path)) else { continue };
            let file = known.remove(&path).filter(|(then, _)| *then == changed).unwrap_or_else(|| {
                let text = boxfs::text(&path);
                (changed, text.split_at(text.floor_char_boundary(MAX_CRONTAB)).0.into())
            });
            self.files.insert(path, file);
        }
    }

    fn is_visitors(&self, path: &Path, line: &str) -> bool {
        !self.not_the_visitors.contains(&(path.into(), line.into()))
            || self.periodic.iter().any(|(directory, then)| line.contains(directory) && last_change(directory) > *then)
    }

    /// Each job with its input.
    fn due(&self, now: DateTime) -> Vec<(Job, Account, String)> {
        let mut jobs = Vec::new();
        for (path, (_, text)) in &self.files {
            let mut variables = BTreeMap::from([("SHELL", "/bin/sh"), ("PATH", "/usr/bin:/bin")]);
            let owner = path.strip_prefix(SPOOL).ok().and_then(Path::to_str);
            for line in text.lines() {
                match schedule::parse(line) {
                    Ok(Line::Variable(name, value)) => drop(variables.insert(name, value)),
                    Ok(Line::Job(times, rest))
                        if jobs.len() < MAX_JOBS && times.is_due(now) && self.is_visitors(path, line) =>
                    {
                        let (user, command) = owner.map_or_else(|| schedule::first_word(rest), |owner| (owner, rest));
                        let (command, input) = schedule::command_and_input(command);
                        jobs.extend(
                            Account::named(user).map(|account| (job(&account, &variables, command), account, input)),
                        );
                    }
                    _ => {}
                }
            }
        }
        jobs
    }
}

fn job(account: &Account, variables: &BTreeMap<&str, &str>, command: String) -> Job {
    let usual = account.variables();
    let all: BTreeMap<_, _> =
        usual.iter().map(|(name, value)| (*name, value.as_str())).chain(variables.clone()).collect();
    let shell = all.get("SHELL").copied().unwrap_or_default().to_owned();
    Job {
        program: shell.clone().into(),
        argv: vec![shell.into(), "-c".into(), command.into()],
        env: all.iter().map(|(name, value)| format!("{name}={value}").into()).collect(),
        cwd: raw(account.start_directory()),
        ..Job::default()
    }
}
