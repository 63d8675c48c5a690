//! Puts the owner's bait in place, as if it had been there for months.

use std::fs::{self, File, FileTimes, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::guest::accounts::{self, Account};
use crate::guest::error::Doing;
use crate::guest::machine::{self, DAY};
use crate::guest::paths::raw;
use crate::wire::{Bait, Raw};

/// Adds what it makes to `planted`, and returns each file's path without symlinks.
pub fn place(bait: &[Bait], planted: &mut Vec<PathBuf>) -> io::Result<Vec<Raw>> {
    bait.iter().map(|file| place_file(file, planted).doing(&format!("placing the bait {}", file.path))).collect()
}

fn place_file(bait: &Bait, planted: &mut Vec<PathBuf>) -> io::Result<Raw> {
    let path = Path::new(&bait.path);
    let missing: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
    let existing = path.ancestors().nth(missing.len()).unwrap_or(path);
    let before = existing.metadata()?;
    path.parent().map(fs::create_dir_all).transpose()?;
    fs::write(path, &bait.content)?;
    for &made in &missing {
        // What lies in a user's directory is that user's.
        chown(made, Some(before.uid()), Some(before.gid()))?;
        backdate(made, written_at(path))?;
        planted.push(made.to_owned());
    }
    fs::set_permissions(path, Permissions::from_mode(bait.mode))?;
    backdate(existing, before.modified()?)?;
    path.canonicalize().map(raw)
}

/// `owner` is `user` or `user:group`.
pub fn give(bait: &Bait, owner: &str) -> io::Result<()> {
    let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    let unknown = |name| io::Error::other(format!("its owner {name} is neither in sandbox.users nor in the image"));
    let (uid, gid) = match Account::named(user) {
        Some(account) => (account.uid, account.gid),
        None => user.parse().map(|id| (id, id)).map_err(|_| unknown(user))?,
    };
    let gid =
        group.map_or(Ok(gid), |name| accounts::group_id(name).or(name.parse().ok()).ok_or_else(|| unknown(name)))?;
    chown(&bait.path, Some(uid), Some(gid))?;
    // A change of owner clears the setuid bit.
    fs::set_permissions(&bait.path, Permissions::from_mode(bait.mode))
}

/// Between 20 and 200 days ago, and the same for a returning visitor during 30 days.
fn written_at(path: &Path) -> SystemTime {
    let mut hasher = DefaultHasher::new();
    (path, rustix::system::uname().nodename()).hash(&mut hasher);
    let now = machine::now() as u64;
    let seconds = (now - now % (30 * DAY)).saturating_sub(20 * DAY + hasher.finish() % (150 * DAY));
    SystemTime::UNIX_EPOCH + Duration::new(seconds, (hasher.finish() % 1_000_000_000) as u32)
}

fn backdate(path: &Path, time: SystemTime) -> io::Result<()> {
    File::open(path)?.set_times(FileTimes::new().set_accessed(time).set_modified(time))
}
