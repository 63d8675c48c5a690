//! Content on its way to `files/<sha256>`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA256};

use super::hash::sha256_of_file;
use super::store::{BLOCK, Store};

/// Removed when dropped, unless it was committed.
pub struct Draft {
    path: PathBuf,
    file: File,
    length: u64,
    /// Kept while the content is written from start to end, which saves reading it again.
    hash: Option<Context>,
}

impl Draft {
    pub(super) fn create(path: PathBuf) -> io::Result<Self> {
        Ok(Self { file: File::create_new(&path)?, path, length: 0, hash: Some(Context::new(&SHA256)) })
    }

    /// Takes up what a listener that died had written.
    pub(super) fn adopt(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        Ok(Self { length: file.metadata()?.len(), file, path, hash: None })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn write_at(&mut self, offset: u64, data: &[u8]) -> io::Result<()> {
        match &mut self.hash {
            Some(hash) if offset == self.length => hash.update(data),
            _ => {
                self.hash = None;
                self.file.seek(SeekFrom::Start(offset))?;
            }
        }
        self.file.write_all(data).inspect_err(|_| self.hash = None)?;
        self.length = self.length.max(offset + data.len() as u64);
        Ok(())
    }

    /// Stores the content under its hash, which it returns. It takes the place of a copy that is damaged.
    pub fn commit(mut self, store: &Store) -> io::Result<String> {
        let sha256 = match self.hash.take() {
            Some(hash) => hex::encode(hash.finish()),
            None => sha256_of_file(&self.path)?,
        };
        let target = store.capture_path(&sha256);
        store.hold_capture(&target, self.path.parent().unwrap_or(&self.path));
        let stored = fs::metadata(&target).ok().map(|stored| stored.len());
        if stored != Some(self.length) || sha256_of_file(&target).ok().as_ref() != Some(&sha256) {
            fs::rename(&self.path, target)?;
            store.correct_used(stored.unwrap_or(0).next_multiple_of(BLOCK), self.length.next_multiple_of(BLOCK));
        }
        Ok(sha256)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Absent after a commit of new content.
        let _ = fs::remove_file(&self.path);
    }
}

/// At most the first `limit` bytes of a file.
pub fn head(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut content)?;
    Ok(content)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::evidence::hash::sha256;

    #[test]
    fn a_good_copy_mends_a_capture_that_was_cut_short_or_zeroed() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path(), "a").unwrap();
        for damaged in [&b"who"[..], b"", b"\0\0\0\0\0"] {
            fs::write(store.capture_path(&sha256(b"whole")), damaged).unwrap();
            let mut draft = Draft::create(root.path().join("d")).unwrap();
            draft.write_at(0, b"whole").unwrap();
            assert_eq!(fs::read(store.capture_path(&draft.commit(&store).unwrap())).unwrap(), b"whole");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_capture_is_named_by_its_content_however_it_was_written(
            writes in prop::collection::vec((prop::option::of(0usize..100), prop::collection::vec(any::<u8>(), 1..30)), 0..6),
        ) {
            let root = tempfile::tempdir().unwrap();
            let store = Store::open(root.path(), "a").unwrap();
            let (mut draft, mut expected) = (Draft::create(root.path().join("d")).unwrap(), Vec::new());
            for (offset, data) in writes {
                let offset = offset.unwrap_or(expected.len());
                draft.write_at(offset as u64, &data).unwrap();
                expected.resize(expected.len().max(offset + data.len()), 0);
                expected[offset..offset + data.len()].copy_from_slice(&data);
            }
            let name = draft.commit(&store).unwrap();
            prop_assert_eq!(&name, &sha256(&expected));
            prop_assert_eq!(fs::read(store.capture_path(&name)).unwrap(), expected);
        }
    }
}
