//! Makes accounts: those that the owner describes, and the visitor's, unless the image has one that can log in.

use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::guest::accounts::{self, Account, GROUP, PASSWD, Table};
use crate::guest::{boxfs, machine};
use crate::wire::description::{Sudo, User};

const SHELLS: [&str; 6] = ["/bin/bash", "/usr/bin/bash", "/bin/sh", "/usr/bin/sh", "/bin/ash", "/busybox/sh"];
/// Programs that stand in an account's shell field to keep it from logging in.
const NOT_SHELLS: [&str; 6] = ["nologin", "false", "true", "sync", "halt", "shutdown"];
const MAX_NAME: usize = 32;
const GSHADOW: &str = "/etc/gshadow";
const SUDOERS: &str = "/etc/sudoers";
const OWN_RULES: &str = "/etc/sudoers.d/90-users";

pub struct Registrar {
    /// The files and directories that were made for bait. They become a user's where they lie in a new home.
    pub planted: Vec<PathBuf>,
    /// When the accounts seem to have been made, in Unix time.
    pub made: u64,
    shell: &'static str,
}

impl Registrar {
    pub fn new(made: Option<u64>) -> io::Result<Self> {
        let missing = || io::Error::other(format!("the image has no shell: none of {}", SHELLS.join(", ")));
        let shell = SHELLS.into_iter().find(|shell| is_shell(shell)).ok_or_else(missing)?;
        Ok(Self { planted: Vec::new(), made: made.unwrap_or(machine::now() as u64 - 90 * machine::DAY), shell })
    }

    /// The account for a login's name, as it was sent.
    pub fn provide(&mut self, user: &[u8]) -> io::Result<Account> {
        let name = safe_name(user);
        let Some(account) = Account::named(&name) else {
            let sudo = if name == "root" { Sudo::None } else { Sudo::Password };
            return self.declare(&User { name, sudo, ..User::default() });
        };
        let home = account.home.to_string_lossy();
        let is_homeless = !account.home.is_dir() && (home == "/nonexistent" || !home.starts_with("/home/"));
        let (home, shell) =
            (is_homeless.then(|| default_home(&name)), (!is_shell(&account.shell)).then(|| self.shell.into()));
        if home.is_none() && shell.is_none() {
            // An earlier visit may have left anything in its place, and sshd lets a user in without a home.
            let _ = self.furnish_home(&account);
            return Ok(account);
        }
        self.declare(&User { name, home, shell, ..User::default() })
    }

    /// Makes an account, or changes the image's in what `user` gives.
    pub fn declare(&mut self, user: &User) -> io::Result<Account> {
        let account = self.enter(user, 1000)?;
        self.furnish_home(&account).map(|()| account)
    }

    /// An account for a service, unless there is one.
    pub fn declare_system(&self, name: &str) -> io::Result<()> {
        let (home, shell) = (Some("/nonexistent".into()), Some("/usr/sbin/nologin".into()));
        match Account::named(name) {
            Some(_) => Ok(()),
            None => self.enter(&User { name: name.into(), home, shell, ..User::default() }, 100).map(drop),
        }
    }

    fn enter(&self, User { name, uid, groups, home, shell, sudo }: &User, lowest: u32) -> io::Result<Account> {
        let (passwd, known) = (Table::read(PASSWD), Account::named(name));
        if let Some(other) = uid.and_then(Account::with_id).filter(|other| other.name != *name) {
            return Err(io::Error::other(format!("the uid {} is {}'s", other.uid, other.name)));
        }
        let uid = uid.or(known.as_ref().map(|known| known.uid)).or((name == "root").then_some(0));
        let uid = uid.map_or_else(|| free_id(lowest), Ok)?;
        let gid = known.as_ref().map_or_else(|| provide_group(name, uid), |known| Ok(known.gid))?;
        let row = passwd.row(name).unwrap_or_default();
        let field = |given: &Option<String>, index: usize, usual: &str| {
            given.as_deref().or(row.get(index).copied()).unwrap_or(usual).to_owned()
        };
        let (comment, home, shell) =
            (field(&None, 4, ""), field(home, 5, &default_home(name)), field(shell, 6, self.shell));
        passwd.put(name, &format!("{name}:x:{uid}:{gid}:{comment}:{home}:{shell}"))?;
        if accounts::hash_of(name).is_none() {
            accounts::set_hash(name, "!", self.made)?;
        }
        let may_sudo = *sudo != Sudo::None && uid != 0;
        groups.iter().map(String::as_str).chain(may_sudo.then_some("sudo")).try_for_each(|group| join(name, group))?;
        match sudo {
            Sudo::NoPassword => boxfs::append(OWN_RULES, format!("{name} ALL=(ALL) NOPASSWD:ALL\n"), 0o440)?,
            Sudo::None if groups.iter().any(|group| ["sudo", "wheel", "admin"].contains(&group.as_str())) => {
                boxfs::append(OWN_RULES, format!("{name} ALL=(ALL) !ALL\n"), 0o440)?;
            }
            _ => {}
        }
        Account::named(name).ok_or_else(|| io::Error::other(format!("{PASSWD} is malformed")))
    }

    fn furnish_home(&mut self, account: &Account) -> io::Result<()> {
        if account.home.is_dir() && !self.planted.contains(&account.home) {
            return Ok(());
        }
        self.copy_skeleton(account, Path::new("/etc/skel"), &account.home)?;
        self.planted.extract_if(.., |path| path.starts_with(&account.home)).try_for_each(|path| own(account, &path))
    }

    fn copy_skeleton(&self, account: &Account, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            let (kind, copy) = (entry.file_type()?, to.join(entry.file_name()));
            if copy.symlink_metadata().is_ok() {
                continue;
            } else if kind.is_dir() {
                self.copy_skeleton(account, &entry.path(), &copy)?;
            } else if kind.is_symlink() {
                symlink(fs::read_link(entry.path())?, &copy).and_then(|()| own(account, &copy))?;
            } else if kind.is_file() {
                fs::copy(entry.path(), &copy).and_then(|_| own(account, &copy))?;
            }
            boxfs::backdate(&copy, self.made);
        }
        boxfs::backdate(to, self.made);
        own(account, to)
    }

    /// Hides when the accounts were written.
    pub fn backdate(&self) {
        for path in
            [PASSWD, GROUP, accounts::SHADOW, GSHADOW, SUDOERS, OWN_RULES, "/etc/sudoers.d", "/home", "/etc", "/"]
        {
            boxfs::backdate(path, self.made + 412);
        }
    }
}

/// Lets the group `sudo` do anything, as on Debian.
pub fn provide_sudoers() -> io::Result<()> {
    if boxfs::text(SUDOERS).lines().any(|line| line.starts_with("%sudo")) {
        return Ok(());
    }
    boxfs::append(SUDOERS, "\nroot\tALL=(ALL:ALL) ALL\n%sudo\tALL=(ALL:ALL) ALL\n@includedir /etc/sudoers.d\n", 0o440)
}

fn own(account: &Account, path: &Path) -> io::Result<()> {
    lchown(path, Some(account.uid), Some(account.gid))
}

fn free_id(lowest: u32) -> io::Result<u32> {
    let tables = [PASSWD, GROUP].map(Table::read);
    let taken: Vec<u32> = tables.iter().flat_map(Table::rows).filter_map(|row| row.get(2)?.parse().ok()).collect();
    (lowest..60_000).find(|id| !taken.contains(id)).ok_or_else(|| io::Error::other("no user id is free"))
}

/// Returns its id, which for a new one is `wanted` if that is free.
fn provide_group(name: &str, wanted: u32) -> io::Result<u32> {
    if let Some(gid) = accounts::group_id(name) {
        return Ok(gid);
    }
    let table = Table::read(GROUP);
    let gid = if table.with_id(wanted).is_none() { wanted } else { free_id(wanted)? };
    if Path::new(GSHADOW).exists() {
        Table::read(GSHADOW).put(name, &format!("{name}:!::"))?;
    }
    table.put(name, &format!("{name}:x:{gid}:")).map(|()| gid)
}

fn join(user: &str, group: &str) -> io::Result<()> {
    provide_group(group, if group == "sudo" { 27 } else { 900 })?;
    for table in [GROUP, GSHADOW].map(Table::read) {
        let Some(&[_, password, id, members]) = table.row(group).as_deref() else { continue };
        let members: Vec<_> = members.split(',').filter(|it| !it.is_empty() && *it != user).chain([user]).collect();
        table.put(group, &format!("{group}:{password}:{id}:{}", members.join(",")))?;
    }
    Ok(())
}

/// A name that is one field of `/etc/passwd`, one component of a path, and no option.
fn safe_name(user: &[u8]) -> String {
    let safe = |(index, &byte): (usize, &u8)| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' => char::from(byte),
        b'.' | b'-' | b'@' | b'$' if index > 0 => char::from(byte),
        _ => '_',
    };
    if user.is_empty() { "user".into() } else { user.iter().take(MAX_NAME).enumerate().map(safe).collect() }
}

fn default_home(name: &str) -> String {
    if name == "root" { "/root".into() } else { format!("/home/{name}") }
}

fn is_shell(path: &str) -> bool {
    Path::new(path).is_file() && !NOT_SHELLS.iter().any(|name| Path::new(path).ends_with(name))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ordinary_names_are_kept() {
        for name in ["root", "www-data", "_apt", "J.Doe", "1234", "a@b.c"] {
            assert_eq!(safe_name(name.as_bytes()), name);
        }
        assert_eq!(safe_name(b"../x:0:0\n"), "_._x_0_0_");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_name_is_one_field_and_one_path_component(user in vec(any::<u8>(), 0..80)) {
            let name = safe_name(&user);
            prop_assert!((1..=MAX_NAME).contains(&name.len()));
            prop_assert!(!name.contains([':', '\n', '\0', '/', ',', ' ']) && !name.starts_with(['.', '-', '+', '#']));
        }
    }
}
