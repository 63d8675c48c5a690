//! Receives a visitor: puts back what their source left, and gives them their account, password and login records.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Component, Path};
use std::time::SystemTime;

use super::account::Registrar;
use super::caller::Identity;
use super::furnish::records;
use super::shared::{Shared, Visitor};
use crate::guest::accounts::{self, Account};
use crate::guest::paths::as_path;
use crate::guest::{boxfs, machine};
use crate::wire::Raw;
use crate::wire::description::{Fact, Left};

pub struct Reception {
    registrar: Registrar,
    address: Option<IpAddr>,
    password: Option<Raw>,
    hash: Option<String>,
    /// The file whose content is coming, and its time.
    filling: Option<(File, u64)>,
}

impl Reception {
    pub fn new(registrar: Registrar) -> Self {
        Self { registrar, address: None, password: None, hash: None, filling: None }
    }

    /// What cannot be put back is left out: the box is of use without it.
    pub fn hear(&mut self, fact: Fact) {
        match fact {
            Fact::Login { address, password } => (self.address, self.password) = (Some(address), password),
            Fact::Hash(hash) => self.hash = Some(hash),
            Fact::Account(user) => drop(self.registrar.provide(&user)),
            Fact::Left { uploader, path, kind, mode, uid, gid, time } => {
                self.filling = None;
                let Ok(uploader) = uploader.map(|user| self.registrar.provide(&user)).transpose() else { return };
                let _identity = uploader.as_ref().map(|account| Identity::assume(account.uid, account.gid));
                if let Ok(file) = put_back(as_path(&path), &kind, mode, uploader.is_none().then_some((uid, gid))) {
                    boxfs::backdate(as_path(&path), time as u64);
                    self.filling = file.map(|file| (file, time as u64));
                }
            }
            Fact::Content(data) => {
                if let Some((file, time)) = &mut self.filling {
                    let _ = file.write_all(&data).map(|()| rustix::fs::futimens(file, &boxfs::times(*time)));
                }
            }
        }
    }

    pub fn admit(mut self, user: &[u8], shared: &Shared) -> io::Result<Account> {
        let account = self.registrar.provide(user)?;
        let (name, arrived) = (account.name.as_str(), machine::now());
        let has_none = || accounts::hash_of(name).is_none_or(|it| !it.starts_with('$'));
        let hash = self.hash.or_else(|| has_none().then(|| shared.unknown_hash(name)));
        // An earlier visit may have left anything in the place of these files.
        let _ = hash.map(|hash| accounts::set_hash(name, &hash, self.registrar.made));
        if let Some((scene, address)) = shared.scene.get().zip(self.address) {
            let method = if self.password.is_some() { "password" } else { "publickey" };
            let _ = records::note_login(scene, name, address, method);
        }
        self.registrar.backdate();
        let password = self.password.map(Into::into).unwrap_or_default();
        let visitor = Visitor { name: name.into(), uid: account.uid, arrived, password, last_reads: last_reads() };
        shared.visitor.get_or_init(|| visitor);
        Ok(account)
    }
}

/// Whether a file has been read that holds this visitor's password or address, as far as its time of access tells.
pub fn was_read_of(shared: &Shared) -> bool {
    shared.visitor.get().is_some_and(|visitor| visitor.last_reads != last_reads())
}

/// They are compared with what they were, and not with the clock: a box may be claimed as soon as it has written them.
fn last_reads() -> Vec<Option<SystemTime>> {
    let paths = [accounts::SHADOW].into_iter().chain(records::OF_LOGINS);
    paths.map(|path| fs::metadata(path).and_then(|file| file.accessed()).ok()).collect()
}

/// Leads straight down from the root, through no symlink and not into `/proc`. No process runs that could change that.
fn is_direct(path: &Path) -> bool {
    let mut steps = path.components();
    steps.next() == Some(Component::RootDir)
        && steps.all(|step| matches!(step, Component::Normal(_)))
        && !path.starts_with("/proc")
        && path.parent().is_some_and(|parent| !parent.ancestors().any(Path::is_symlink))
}

/// Returns a file that is to get content.
fn put_back(path: &Path, kind: &Left, mode: u32, owner: Option<(u32, u32)>) -> io::Result<Option<File>> {
    let parent = path.parent().filter(|_| is_direct(path)).ok_or(io::ErrorKind::InvalidInput)?;
    match (path.symlink_metadata(), kind) {
        (Ok(there), Left::Directory) if there.is_dir() => {}
        // Bait is watched by its inode.
        (Ok(there), Left::File) if there.is_file() && there.nlink() == 1 => {}
        (Ok(there), _) if there.is_dir() => fs::remove_dir_all(path)?,
        (Ok(_), _) => fs::remove_file(path)?,
        (Err(_), _) => {}
    }
    let file = match kind {
        Left::Nothing => return Ok(None),
        Left::Directory => fs::create_dir_all(path).map(|()| None)?,
        Left::Symlink(target) => {
            fs::create_dir_all(parent).and_then(|()| symlink(as_path(target), path)).map(|()| None)?
        }
        Left::File => Some(boxfs::write(path, [], 0o600)?),
    };
    owner.map(|(uid, gid)| lchown(path, Some(uid), Some(gid))).transpose()?;
    if !matches!(kind, Left::Symlink(_)) {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_put_back_through_a_link_or_above_its_path() {
        let [root, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let put = |name: &str, kind: Left| put_back(&root.path().canonicalize()?.join(name), &kind, 0o700, None);
        fs::write(outside.path().join("kept"), "kept").unwrap();
        let link = |to: &Path| Left::Symlink(to.to_str().unwrap().to_owned().into());
        assert!(put("out", link(outside.path())).is_ok() && put("file", link(&outside.path().join("kept"))).is_ok());
        assert!(put("out/new", Left::File).is_err() && put("out/kept", Left::Nothing).is_err());
        assert!(put("../up", Left::File).is_err());
        assert!(put("file", Left::File).unwrap().is_some() && put("out", Left::Nothing).is_ok());
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 1);
        assert_eq!(fs::read(outside.path().join("kept")).unwrap(), b"kept");
    }
}
