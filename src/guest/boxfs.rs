//! Reads and writes the box's files as init must: a visitor may have put a FIFO, a device or a link in their place.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::machine;

const READ_LIMIT: u64 = 1024 * 1024;

/// Only a regular file, and none of `/proc`, where a link could lead init to its own memory.
fn open(path: &Path, options: &mut fs::OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let is_plain = file.metadata()?.is_file() && rustix::fs::fstatfs(&file)?.f_type != rustix::fs::PROC_SUPER_MAGIC;
    if is_plain { Ok(file) } else { Err(io::Error::other(format!("{} is no regular file", path.display()))) }
}

/// The start of a file.
pub fn bytes(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path.as_ref(), File::options().read(true))?.take(READ_LIMIT).read_to_end(&mut bytes).map(|_| bytes)
}

/// The same as text. One that cannot be read is empty.
pub fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&bytes(path).unwrap_or_default()).into_owned()
}

/// Opens a file for writing. If it is new, it gets `mode`, and the directories that it needs.
pub fn edit(path: impl AsRef<Path>, mode: u32) -> io::Result<File> {
    let path = path.as_ref();
    match open(path, File::options().write(true)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            path.parent().map(fs::create_dir_all).transpose()?;
            let file = open(path, File::options().write(true).create(true).mode(mode))?;
            file.set_permissions(Permissions::from_mode(mode)).map(|()| file)
        }
        opened => opened,
    }
}

/// Writes over a file in place, which ext4, unlike after a rename or a truncation to nothing, does not flush.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) -> io::Result<File> {
    let (file, content) = (edit(path, mode)?, content.as_ref());
    file.write_all_at(content, 0).and_then(|()| file.set_len(content.len() as u64)).map(|()| file)
}

pub fn append(path: impl AsRef<Path>, content: impl AsRef<[u8]>, mode: u32) -> io::Result<()> {
    let file = edit(path, mode)?;
    file.write_all_at(content.as_ref(), file.metadata()?.len())
}

/// A Unix time, for both times of a file. A whole second would show that it was set, and so would the future. Once
/// such a file is written again, the kernel would not note a read of it either.
pub fn times(time: u64) -> Timestamps {
    let time = time.min((machine::now() as u64).saturating_sub(1));
    let time = Timespec { tv_sec: time as i64, tv_nsec: (time.wrapping_mul(2_654_435_761) % 1_000_000_000) as _ };
    Timestamps { last_access: time, last_modification: time }
}

/// Only for looks, so a failure is let pass.
pub fn backdate(path: impl AsRef<Path>, time: u64) {
    let _ = rustix::fs::utimensat(CWD, path.as_ref(), &times(time), AtFlags::SYMLINK_NOFOLLOW);
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn no_file_is_dated_in_the_future() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let dated = |time| {
            backdate(&file, time);
            let file = file.path().metadata().unwrap();
            file.accessed().unwrap().max(file.modified().unwrap()).duration_since(SystemTime::UNIX_EPOCH).unwrap()
        };
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap();
        for ahead in [0, 1, 3600] {
            assert!(dated(now().as_secs() + ahead) < now(), "{ahead} s ahead");
        }
        assert_eq!(dated(1_700_000_001).as_secs(), 1_700_000_001);
    }
}
