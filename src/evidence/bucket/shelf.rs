//! Reads one volume's copy in a bucket. Names, sizes and contents are all a stranger's. Its calls block.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ListResult, ObjectStoreExt};
use tokio::runtime::Handle;

use super::layout::{EVENTS, PROGRESS, Progress, STORES, Sensor, piece, under};
use super::{Bucket, BucketError};
use crate::evidence::format::JOURNAL;

/// Requests that are sent side by side, since each mostly waits.
pub(crate) const AT_ONCE: usize = 16;
/// No file of Skep's is larger. A document is also read into memory.
const FILE_BYTES: u64 = 4 << 30;
const DOCUMENT_BYTES: u64 = 64 << 20;
const PIECE_BYTES: u64 = 20 << 20;
const PIECES: usize = 100_000;
/// A listing could go on for ever.
const LISTING_TIMEOUT: Duration = Duration::from_secs(120);
/// How many folders deep under the given prefix archives are looked for, and in how many at each depth.
const DEPTH: usize = 3;
const FOLDERS: usize = 1000;

#[derive(Clone, Debug)]
pub(crate) struct Shelf {
    pub sensor: Sensor,
    /// The store's prefix in `bucket`.
    pub store: Path,
    /// The store's folder, if it is in a copy on this machine.
    pub copy: Option<PathBuf>,
    bucket: Bucket,
    runtime: Handle,
}

/// Every store in the archive at `bucket`, and in archives under it, as when each cluster has a prefix of its own.
pub(crate) async fn discover(bucket: &Bucket) -> io::Result<Vec<Shelf>> {
    let (mut level, mut found) = (vec![Path::default()], Vec::new());
    for _ in 0..=DEPTH {
        let (stores, others): (Vec<_>, _) =
            folders(bucket, level).await?.into_iter().partition(|folder| folder.filename() == Some(STORES));
        // Below an archive its events are no place to look.
        let is_events = |folder: &Path| {
            folder.filename() == Some(EVENTS) && stores.iter().any(|stores| stores.parent() == folder.parent())
        };
        level = others.into_iter().filter(|folder| !is_events(folder)).collect();
        found.extend(stores);
    }
    for _ in ["namespace", "honeypot", "volume"] {
        found = folders(bucket, found).await?;
    }
    found.sort();
    let shelf = |store: Path| {
        let mut names = store.as_ref().rsplit('/').map(String::from);
        let sensor = Sensor { volume: names.next()?, honeypot: names.next()?, namespace: names.next()? };
        Some(Shelf { sensor, store: store.clone(), copy: None, bucket: bucket.clone(), runtime: Handle::current() })
    };
    Ok(found.into_iter().filter_map(shelf).collect())
}

async fn folders(bucket: &Bucket, parents: Vec<Path>) -> io::Result<Vec<Path>> {
    let listings = stream::iter(parents).map(async |parent| list(bucket, &parent).await).buffered(AT_ONCE);
    let folders: Vec<_> = listings.map_ok(|listing| listing.common_prefixes).try_concat().await?;
    match folders.len() {
        ..=FOLDERS => Ok(folders),
        _ => Err(io::Error::other(format!("it has over {FOLDERS} folders side by side: give a longer prefix"))),
    }
}

async fn list(bucket: &Bucket, folder: &Path) -> io::Result<ListResult> {
    tokio::time::timeout(LISTING_TIMEOUT, bucket.list_with_delimiter(Some(folder))).await?.map_err(fault)
}

fn fault(error: object_store::Error) -> io::Error {
    io::Error::other(BucketError::from(error))
}

fn present<T>(outcome: object_store::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(fault),
    }
}

/// Paths are relative to the store, as on a volume.
impl Shelf {
    pub fn names(&self, dir: &str) -> io::Result<BTreeSet<String>> {
        let listing = self.runtime.block_on(list(&self.bucket, &under(&self.store, dir)))?;
        let paths = listing.objects.into_iter().map(|object| object.location).chain(listing.common_prefixes);
        Ok(paths.filter_map(|path| path.filename().map(String::from)).collect())
    }

    pub fn has(&self, path: &str) -> io::Result<bool> {
        Ok(present(self.runtime.block_on(self.bucket.head(&under(&self.store, path))))?.is_some())
    }

    /// `None` where it is absent or damaged.
    pub fn progress(&self) -> io::Result<Option<Progress>> {
        Ok(self.file(PROGRESS, 0)?.and_then(|file| serde_json::from_reader(BufReader::new(file)).ok()))
    }

    /// A copy that has no name on the disk. Of a journal file, what lies before `from` may be missing.
    pub fn file(&self, path: &str, from: u64) -> io::Result<Option<File>> {
        let mut file = tempfile::tempfile()?;
        let is_there = self.runtime.block_on(async {
            match path.starts_with(JOURNAL) {
                true => self.assemble(path, from, &mut file).await,
                false => {
                    let limit = if path.ends_with(".json") { DOCUMENT_BYTES } else { FILE_BYTES };
                    self.fetch(path, limit, &mut file).await
                }
            }
        })?;
        file.rewind()?;
        Ok(is_there.then_some(file))
    }

    pub fn journal_length(&self, path: &str) -> io::Result<u64> {
        Ok(self.runtime.block_on(self.pieces(path, 0))?.last().copied().unwrap_or(0))
    }

    async fn fetch(&self, path: &str, limit: u64, out: &mut (impl Write + Send)) -> io::Result<bool> {
        let Some(object) = present(self.bucket.get(&under(&self.store, path)).await)? else { return Ok(false) };
        let (mut size, claimed, mut chunks) = (0, object.meta.size, object.into_stream());
        while let Some(chunk) = chunks.try_next().await.map_err(fault)? {
            size += chunk.len() as u64;
            if size.max(claimed) > limit {
                return Err(io::Error::other(format!("it has over {limit} bytes, which no file of Skep's has")));
            }
            out.write_all(&chunk)?;
        }
        Ok(true)
    }

    /// The ends of the pieces that reach past `from`.
    async fn pieces(&self, path: &str, from: u64) -> io::Result<BTreeSet<u64>> {
        let (folder, after) = (under(&self.store, path), under(&self.store, &piece(path, from)));
        let listing = self.bucket.list_with_offset(Some(&folder), &after).take(PIECES).try_collect::<Vec<_>>();
        let objects = tokio::time::timeout(LISTING_TIMEOUT, listing).await?.map_err(fault)?;
        let ends = objects.iter().filter_map(|object| object.location.filename()?.parse().ok());
        Ok(ends.filter(|end| (from + 1..=FILE_BYTES).contains(end)).collect())
    }

    async fn assemble(&self, path: &str, from: u64, file: &mut File) -> io::Result<bool> {
        let ends = self.pieces(path, from).await?;
        let (is_there, mut written) = (!ends.is_empty(), 0);
        let fetch = async |end| {
            let mut content = Vec::new();
            self.fetch(&piece(path, end), PIECE_BYTES, &mut content).await.map(|_| (end, content))
        };
        let mut pieces = stream::iter(ends).map(fetch).buffered(AT_ONCE / 2);
        while let Some((end, content)) = pieces.try_next().await? {
            let Some(start) = end.checked_sub(content.len() as u64) else { continue };
            // Where a piece is gone, its place is one line that means nothing.
            if start > written {
                file.seek(SeekFrom::Start(start - 1))?;
                file.write_all(b"\n")?;
            }
            file.seek(SeekFrom::Start(start))?;
            file.write_all(&content)?;
            written = end;
        }
        Ok(is_there)
    }
}
