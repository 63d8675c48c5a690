//! Which evidence a command reads: Honeypots in a cluster, copies and archives, in any number.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};

use super::client::Honeypots;
use super::cluster::{Access, check_name, could_be_id};
use super::copies::Copies;
use super::indexing::{self, Indexing};
use super::knowledge::Knowledge;
use crate::evidence::read::Place;
use crate::review::client::Client;
use crate::review::view::{Member, Members, View};

/// Well within the time after which a temporary pod gives up on its client.
const PING_EVERY: Duration = Duration::from_secs(20);
const NAMES: &str = "Honeypots, each as NAME or NAMESPACE/NAME; none with -A, --dir or --archive";

#[derive(clap::Args)]
pub struct Source {
    #[arg(value_name = "NAME", help = NAMES)]
    words: Vec<String>,
    /// Read every Honeypot of the cluster
    #[arg(short = 'A', long, help_heading = "Evidence")]
    all_namespaces: bool,
    /// Read a copy of a volume, or an exported archive; may be given several times
    #[arg(long, value_name = "PATH", help_heading = "Evidence")]
    dir: Vec<PathBuf>,
    /// Read s3://BUCKET/PREFIX with the AWS_* variables, or a copy of it; may be given several times
    #[arg(long, value_name = "URL", help_heading = "Evidence")]
    archive: Vec<PathBuf>,
    /// Of the archives, read only this NAME or NAMESPACE/NAME; may be given several times
    #[arg(long, value_name = "NAME", help_heading = "Evidence", requires = "archive")]
    honeypot: Vec<String>,
    #[command(flatten)]
    access: Access,
    #[command(flatten)]
    knowledge: Knowledge,
}

/// The help of a command that takes an id.
pub fn then_an_id(words: clap::Arg) -> clap::Arg {
    words.value_name("NAME... ID").help(format!("{NAMES}. Then a session's id, or the start of it"))
}

pub fn then_a_hash(words: clap::Arg) -> clap::Arg {
    words.value_name("NAME... HASH").help(format!("{NAMES}. Then a captured file's SHA-256, or the start of it"))
}

pub fn then_any_id(words: clap::Arg) -> clap::Arg {
    words.value_name("NAME... [ID]").help(format!("{NAMES}. Then, for one session, its id or the start of it"))
}

/// Ctrl-C, or a request to terminate.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Whether a session's id follows the Honeypots' names.
#[derive(Clone, Copy, PartialEq)]
pub enum Id {
    Never,
    Optional,
    Needed,
    /// A capture's hash does, in its place.
    Hash,
}

/// What a command works with.
pub struct Reading {
    pub client: Client,
    pub view: Arc<View>,
    pub id: Option<String>,
    /// What to call the evidence.
    pub title: String,
    /// Whether the owner asked for what may be several Honeypots, and so needs each line to name its own.
    pub is_wide: bool,
}

impl Reading {
    /// The one session whose id starts as the owner typed it.
    pub fn place(&self) -> anyhow::Result<Place> {
        Ok(self.client.locate(self.id.as_deref().unwrap_or_default())?)
    }

    /// For a command whose answer must not pass for whole when it is not.
    pub fn ensure_whole(&self) -> anyhow::Result<()> {
        ensure!(!self.view.members.has_missed(), "some of the evidence was left out");
        Ok(())
    }
}

impl Source {
    /// Runs `work` on a thread that may block, and clears up after it, also at Ctrl-C.
    pub async fn read(
        mut self,
        id: Id,
        work: impl FnOnce(Reading) -> anyhow::Result<()> + Send + 'static,
    ) -> anyhow::Result<()> {
        let (mut honeypots, mut copies) = (Honeypots::default(), Copies::default());
        let outcome = interruptible(async {
            let id = self.take_id(id)?;
            let reading = self.open(id, &mut honeypots, &mut copies).await?;
            let client = reading.client.clone();
            let mut work = tokio::task::spawn_blocking(move || work(reading));
            loop {
                match tokio::time::timeout(PING_EVERY, &mut work).await {
                    Ok(outcome) => return outcome?.map_err(unwrap_io),
                    Err(_) => drop(tokio::time::timeout(PING_EVERY, client.ping()).await),
                }
            }
        })
        .await;
        honeypots.clear_up().await;
        outcome
    }

    /// The flag that stands in place of names.
    fn flag(&self) -> Option<&'static str> {
        let flags = [("--archive", !self.archive.is_empty()), ("--dir", !self.dir.is_empty())];
        flags.into_iter().chain([("-A", self.all_namespaces)]).find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    /// Takes the last word, where it must be an id or may be one.
    fn take_id(&mut self, id: Id) -> anyhow::Result<Option<Word>> {
        let flag = self.flag();
        ensure!(flag.is_some() || !self.words.is_empty(), "name a Honeypot, or give -A, --dir PATH or --archive URL");
        let is_needed = matches!(id, Id::Needed | Id::Hash);
        let has_spare = self.words.len() > usize::from(flag.is_none());
        let word = self.words.pop_if(|word| has_spare && (is_needed || id == Id::Optional && could_be_id(word)));
        if let Some((flag, name)) = flag.zip(self.words.first()) {
            let advice = if flag == "--archive" { ", or put --honeypot before it" } else { "" };
            let why = if id == Id::Never { "" } else { " (a session's id is hexadecimal, and comes last)" };
            bail!("{flag} stands in place of the Honeypot's name: leave out {name:?}{advice}{why}");
        }
        match (id, &word) {
            (Id::Needed, None) => bail!("give a session's id, or the start of one; `skep sessions` lists them"),
            (Id::Hash, None) => bail!("give a file's SHA-256, or the start of one; `skep files` lists them"),
            _ => {}
        }
        Ok(word.map(|word| if is_needed || flag.is_some() { Word::Id(word) } else { Word::IdOrName(word) }))
    }

    async fn open(self, word: Option<Word>, honeypots: &mut Honeypots, copies: &mut Copies) -> anyhow::Result<Reading> {
        let Self { words: mut names, all_namespaces, dir, archive, honeypot, access, knowledge } = self;
        let (rules, atlas) = knowledge.load()?;
        let (mut id, mut absent, mut members) = (None, Vec::new(), Vec::<(Member, Option<anyhow::Error>)>::new());
        let is_wide = all_namespaces || !archive.is_empty();
        names.iter().try_for_each(|name| check_name(name))?;
        let cluster = (all_namespaces || !names.is_empty()).then(|| access.connect()).transpose()?;
        ensure!(cluster.is_some() || access.is_default(), "-n, --context, --kubeconfig and --image need a name or -A");
        match (word, &cluster) {
            (Some(Word::IdOrName(word)), Some(cluster)) if cluster.has(&word).await => names.push(word),
            (Some(Word::Id(word) | Word::IdOrName(word)), _) => id = Some(word),
            (None, _) => {}
        }
        if let Some(cluster) = cluster {
            match if all_namespaces { cluster.every_name().await } else { Ok(names) } {
                Ok(names) => members = honeypots.open(&cluster, &names).await?,
                Err(error) => absent.push(("the cluster".into(), error)),
            }
        }
        for (label, opened) in copies.open(dir, archive, &honeypot).await? {
            match opened {
                Ok(member) if members.iter().any(|(other, _)| other.address == member.address) => {}
                Ok(member) => members.push((member, None)),
                Err(error) => absent.push((label, error)),
            }
        }
        let title = match &members[..] {
            [(member, _)] => member.title().into(),
            _ => format!("{} stores", members.len()),
        };
        let is_wide = is_wide || members.len() + absent.len() > 1;
        let view = Arc::new(View::new(gather(members, absent)?, indexing::home(), rules, atlas));
        Ok(Reading { client: Client::of_view(view.clone()), view, id, title, is_wide })
    }
}

enum Word {
    Id(String),
    /// Such as `db`, after another name. It is a name if there is such a Honeypot.
    IdOrName(String),
}

/// The fault of the only store is the command's own. Of several, each that fails is named, and one must be left.
fn gather(
    mut members: Vec<(Member, Option<anyhow::Error>)>,
    mut absent: Vec<(String, anyhow::Error)>,
) -> anyhow::Result<Members> {
    match (&mut members[..], absent.len()) {
        ([], 1) => return Err(absent.remove(0).1),
        ([(_, fault)], 0) => fault.take().map_or(Ok(()), Err)?,
        _ => {}
    }
    let is_any_sound = members.iter().any(|(_, fault)| fault.is_none());
    let (members, faults): (Vec<_>, Vec<_>) = members.into_iter().unzip();
    let absent = absent.into_iter().map(|(label, error)| (label, format!("{error:#}"))).collect();
    let members = Members::new(members, absent, Arc::new(Indexing::default()));
    for (place, fault) in faults.into_iter().enumerate() {
        fault.map(|fault| members.blame(place, crate::review::Error::Remote(format!("{fault:#}")))).transpose()?;
    }
    ensure!(is_any_sound, "none of the evidence can be read");
    Ok(members)
}

/// Keeps a closed pipe recognisable.
fn unwrap_io(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(crate::review::Error::Io(cause)) => cause.into(),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}

async fn interruptible(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        () = crate::cli::signals::termination()? => Err(Interrupted.into()),
        outcome = work => outcome,
    }
}

/// For commands that run until they are stopped.
pub fn until_stopped(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    outcome.or_else(|error| error.downcast::<Interrupted>().map(drop))
}
