//! Where the evidence is: in a cluster, in a directory or in an archive.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use tempfile::TempDir;

use super::cluster::{Access, Cluster};
use super::print;
use crate::review::client::Client;
use crate::review::store::{Store, unpack};

/// Well within the time after which a temporary pod gives up on its client.
const PING_EVERY: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct Source {
    /// The Honeypot; leave it out with --dir
    name: Option<String>,
    /// Read a copy of the volume, or an exported archive
    #[arg(long, value_name = "PATH", help_heading = "Evidence", conflicts_with_all = ["namespace", "context", "kubeconfig", "image"])]
    dir: Option<PathBuf>,
    #[command(flatten)]
    access: Access,
}

/// Ctrl-C, or a request to terminate.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

#[derive(clap::Args)]
pub struct Subject {
    #[command(flatten)]
    source: Source,
    /// A session's id, or the start of it
    #[arg(help_heading = None)]
    id: Option<String>,
}

impl Subject {
    /// With `--dir` there is no NAME, so the first word is the id.
    pub fn split(self) -> (Source, Option<String>) {
        let Self { mut source, id } = self;
        let id = id.or_else(|| source.name.take_if(|_| source.dir.is_some()));
        (source, id)
    }

    pub fn one_session(self) -> anyhow::Result<(Source, String)> {
        let (source, id) = self.split();
        Ok((source, id.context("give a session's id, or the start of one; `skep sessions` lists them")?))
    }
}

impl Source {
    /// What to call it, in a title.
    pub fn title(&self) -> String {
        let file = self.dir.as_ref().map(|dir| dir.file_name().unwrap_or(dir.as_os_str()).to_string_lossy().into());
        file.or_else(|| self.name.clone()).unwrap_or_default()
    }

    /// Runs `work` on a thread that may block, and clears up after it, also at Ctrl-C.
    pub async fn read(self, work: impl FnOnce(Client) -> anyhow::Result<()> + Send + 'static) -> anyhow::Result<()> {
        let run = async |client: Client| {
            let mut work = tokio::task::spawn_blocking({
                let client = client.clone();
                move || work(client)
            });
            loop {
                match tokio::time::timeout(PING_EVERY, &mut work).await {
                    Ok(outcome) => return outcome?.map_err(unwrap_io),
                    Err(_) => drop(tokio::time::timeout(PING_EVERY, client.ping()).await),
                }
            }
        };
        match (self.name, self.dir) {
            (None, Some(path)) => {
                let unpacked =
                    (!path.is_dir()).then(|| tempfile::Builder::new().prefix("skep-").tempdir()).transpose()?;
                let into = unpacked.as_ref().map(TempDir::path).map(Path::to_owned);
                let store = tokio::task::spawn_blocking(move || open_copy(path, into));
                interruptible(async { run(Client::local(store.await??)).await }).await
            }
            (Some(name), None) => {
                let cluster = Cluster::connect(name, self.access).await?;
                let outcome = interruptible(async { run(cluster.client().await?).await }).await;
                cluster.clear_up().await;
                outcome
            }
            (Some(name), Some(_)) => bail!("--dir stands in place of the Honeypot's name: leave out {name:?}"),
            (None, None) => bail!("name a Honeypot, or give --dir PATH"),
        }
    }
}

/// Keeps a closed pipe recognisable.
fn unwrap_io(error: anyhow::Error) -> anyhow::Error {
    match error.downcast() {
        Ok(crate::review::Error::Io(cause)) => cause.into(),
        Ok(other) => other.into(),
        Err(other) => other,
    }
}

fn open_copy(path: PathBuf, unpack_into: Option<PathBuf>) -> anyhow::Result<Store> {
    let Some(root) = unpack_into else { return Ok(Store::copy(path)?) };
    let archive = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let progress = print::Progress::bytes("Unpacking");
    let store = unpack(progress.0.wrap_read(archive), &root).map_err(Into::into).and_then(|()| Store::copy(root));
    store
        .map_err(|error| match error {
            crate::review::Error::Read(crate::evidence::read::Error::NoStore(_)) => {
                anyhow::anyhow!("it has no FORMAT file")
            }
            other => anyhow::anyhow!(crate::event::for_terminal(other.to_string().as_bytes())),
        })
        .with_context(|| format!("cannot read {} as an archive of evidence", path.display()))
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
