//! Opens evidence that is outside a cluster: a copy of a volume, an exported archive, a bucket, or a copy of a bucket.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

use super::print::{self, safe};
use crate::evidence::bucket::layout::{PROGRESS, STORES};
use crate::evidence::bucket::shelf::{AT_ONCE, Shelf, discover};
use crate::evidence::bucket::{self, Settings};
use crate::evidence::format::FORMAT_FILE;
use crate::evidence::read::{self, Volume};
use crate::review::Error;
use crate::review::client::Client;
use crate::review::store::{Store, unpack};
use crate::review::view::Member;

/// A label, and the store or why it cannot be opened.
type Opened = (String, anyhow::Result<Member>);

/// Holds what was unpacked, until the command ends.
#[derive(Default)]
pub struct Copies(Vec<TempDir>);

impl Copies {
    /// Either flag takes what the other is for, where that is plain to see. `only` names Honeypots of the buckets.
    pub async fn open(
        &mut self,
        dirs: Vec<PathBuf>,
        archives: Vec<PathBuf>,
        only: &[String],
    ) -> anyhow::Result<Vec<Opened>> {
        let (mut opened, mut shelves) = (Vec::new(), Vec::new());
        for (path, is_archive) in
            dirs.into_iter().map(|it| (it, false)).chain(archives.into_iter().map(|it| (it, true)))
        {
            let (label, has) = (path.display().to_string(), |name| path.join(name).exists());
            if label.contains("://") || !has(FORMAT_FILE) && (has(STORES) || is_archive && !path.is_file()) {
                match shelves_of(&path, &label).await.with_context(|| format!("cannot read the archive {label}")) {
                    Ok((address, found)) => {
                        shelves.extend(found.into_iter().map(|it| (it, address.clone(), label.clone())))
                    }
                    Err(error) => opened.push((label, Err(error))),
                }
            } else {
                ensure!(!is_archive || only.is_empty(), "--honeypot picks from a bucket, and {label} is none");
                opened.push((label.clone(), self.copy(path, label).await));
            }
        }

        let is_called = |shelf: &Shelf, name: &String| *name == shelf.sensor.honeypot || *name == shelf.sensor.name();
        if let Some(name) = only.iter().find(|name| !shelves.iter().any(|(shelf, ..)| is_called(shelf, name)))
            && !shelves.is_empty()
        {
            let mut names: Vec<_> = shelves.iter().map(|(shelf, ..)| safe(&shelf.sensor.name())).collect();
            names.dedup();
            bail!("the archive has no Honeypot {name:?}, but {}", names.join(", "));
        }
        shelves.retain(|(shelf, ..)| only.is_empty() || only.iter().any(|name| is_called(shelf, name)));
        let shelves = stream::iter(shelves).map(async |(shelf, address, url)| {
            let label = safe(&format!("{} ({}) in {url}", shelf.sensor.name(), shelf.sensor.volume));
            (label.clone(), shelved(shelf, &address, label).await)
        });
        opened.extend(shelves.buffered(AT_ONCE).collect::<Vec<_>>().await);
        Ok(opened)
    }

    async fn copy(&mut self, path: PathBuf, label: String) -> anyhow::Result<Member> {
        ensure!(
            !path.join(PROGRESS).exists(),
            "{label} is a part of a bucket's copy: give --archive the folder above {STORES}/"
        );
        let address = path.canonicalize().unwrap_or_else(|_| path.clone()).display().to_string();
        let unpacked = (!path.is_dir()).then(|| tempfile::Builder::new().prefix("skep-").tempdir()).transpose()?;
        let into = unpacked.as_ref().map(TempDir::path).map(Path::to_owned);
        self.0.extend(unpacked);
        let store = spawn_blocking(move || open_copy(path, into)).await??;
        Ok(Member { label, address, honeypot: None, shelf: None, client: Client::local(store) })
    }
}

fn open_copy(path: PathBuf, unpack_into: Option<PathBuf>) -> anyhow::Result<Store> {
    let Some(root) = unpack_into else { return Ok(Store::copy(path)?) };
    let archive = File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
    let progress = print::Progress::bytes("Unpacking");
    let store = unpack(progress.0.wrap_read(archive), &root).map_err(Into::into).and_then(|()| Store::copy(root));
    store
        .map_err(|error| match error {
            Error::Read(read::Error::NoStore(_)) => anyhow!("it has no FORMAT file"),
            other => anyhow!(safe(&other.to_string())),
        })
        .with_context(|| format!("cannot read {} as an archive of evidence", path.display()))
}

/// What the index knows the archive as, and its stores.
async fn shelves_of(path: &Path, url: &str) -> anyhow::Result<(String, Vec<Shelf>)> {
    let _progress = print::Progress::spinner("Connecting");
    let (address, bucket) = if url.contains("://") {
        let mut settings = Settings::new(Settings::environment());
        let bundle = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty());
        settings.authority = bundle.map(std::fs::read_to_string).transpose().context("cannot read AWS_CA_BUNDLE")?;
        settings.obeys_proxy_variables = true;
        // A volume's name is drawn by chance, so two servers' stores do not meet under one URL.
        (url.trim_end_matches('/').into(), settings.open(url)?)
    } else {
        let bucket = bucket::open_copy(path)?;
        (path.canonicalize()?.display().to_string(), bucket)
    };
    let mut shelves = discover(&bucket).await?;
    shelves.iter_mut().for_each(|shelf| shelf.copy = (!url.contains("://")).then(|| path.join(shelf.store.as_ref())));
    ensure!(!shelves.is_empty(), "it has no evidence under {STORES}/: give the URL that evidence.archive.url has");
    Ok((address, shelves))
}

async fn shelved(shelf: Shelf, archive: &str, label: String) -> anyhow::Result<Member> {
    let (address, honeypot) = (format!("{archive}/{}", shelf.store), Some(shelf.sensor.name()));
    let volume = spawn_blocking({
        let shelf = shelf.clone();
        || Volume::shelved(shelf)
    });
    let volume = volume.await?.map_err(|error| anyhow!(safe(&error.to_string())))?;
    Ok(Member { label, address, honeypot, shelf: Some(shelf), client: Client::local(Store::of(volume)) })
}
