//! The visitor's account: the image's own if it has one that can log in, or else made on the spot.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{lchown, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const SHELLS: [&str; 6] = ["/bin/bash", "/usr/bin/bash", "/bin/sh", "/usr/bin/sh", "/bin/ash", "/busybox/sh"];
/// Programs that stand in an account's shell field to keep it from logging in.
const NOT_SHELLS: [&str; 6] = ["nologin", "false", "true", "sync", "halt", "shutdown"];
const MAX_NAME: usize = 32;
const MAX_MOTD: usize = 16 * 1024;

pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: PathBuf,
    pub shell: String,
}

impl Account {
    /// `planted` is bait, which becomes the user's where it lies in their home.
    pub fn provide(user: &[u8], planted: &[PathBuf]) -> io::Result<Self> {
        let name = safe_name(user);
        let (passwd, group) = (Table::read("/etc/passwd"), Table::read("/etc/group"));
        let mut account = match passwd.row(&name).as_deref() {
            Some(&[_, password, uid, gid, comment, home, shell]) => {
                let id = |text: &str| text.parse().map_err(|_| io::Error::other("/etc/passwd is malformed"));
                let homeless = !Path::new(home).is_dir() && (home == "/nonexistent" || !home.starts_with("/home/"));
                let new_home = if homeless { default_home(&name) } else { home.to_owned() };
                let new_shell = if is_shell(shell) { shell } else { default_shell()? };
                if (new_home.as_str(), new_shell) != (home, shell) {
                    passwd
                        .replace(&name, &format!("{name}:{password}:{uid}:{gid}:{comment}:{new_home}:{new_shell}"))?;
                }
                let (home, shell) = (new_home.into(), new_shell.into());
                Self { uid: id(uid)?, gid: id(gid)?, groups: Vec::new(), home, shell, name }
            }
            _ => Self::add(name, &passwd, &group)?,
        };
        let memberships = group.rows().filter_map(|row| match *row {
            [_, _, gid, members] if members.split(',').any(|member| member == account.name) => gid.parse::<u32>().ok(),
            _ => None,
        });
        account.groups = [account.gid].into_iter().chain(memberships).collect();
        account.furnish_home(planted)?;
        Ok(account)
    }

    pub fn start_directory(&self) -> PathBuf {
        if self.home.is_dir() { self.home.clone() } else { "/".into() }
    }

    fn add(name: String, passwd: &Table, group: &Table) -> io::Result<Self> {
        let free = (1000..60000).find(|id| !passwd.has_id(*id) && !group.has_id(*id));
        let uid = if name == "root" { 0 } else { free.ok_or_else(|| io::Error::other("no user id is free"))? };
        let existing_gid = group.row(&name).and_then(|row| row.get(2)?.parse().ok());
        let (gid, home, shell) = (existing_gid.unwrap_or(uid), default_home(&name), default_shell()?);
        passwd.append(&format!("{name}:x:{uid}:{gid}::{home}:{shell}"))?;
        if existing_gid.is_none() {
            group.append(&format!("{name}:x:{gid}:"))?;
        }
        let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / 86400;
        let shadow = format!("{name}:*:{}:0:99999:7:::", today.saturating_sub(90));
        for (path, line) in [("/etc/shadow", shadow), ("/etc/gshadow", format!("{name}:!::"))] {
            let table = Table::read(path);
            if !table.text.is_empty() && table.row(&name).is_none() {
                table.append(&line)?;
            }
        }
        Ok(Self { name, uid, gid, groups: Vec::new(), home: home.into(), shell: shell.into() })
    }

    fn furnish_home(&self, planted: &[PathBuf]) -> io::Result<()> {
        if self.home.is_dir() && !planted.contains(&self.home) {
            return Ok(());
        }
        self.copy_skeleton(Path::new("/etc/skel"), &self.home)?;
        planted.iter().filter(|path| path.starts_with(&self.home)).try_for_each(|path| self.own(path))
    }

    fn copy_skeleton(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            let (kind, copy) = (entry.file_type()?, to.join(entry.file_name()));
            if copy.symlink_metadata().is_ok() {
                continue;
            } else if kind.is_dir() {
                self.copy_skeleton(&entry.path(), &copy)?;
            } else if kind.is_symlink() {
                symlink(fs::read_link(entry.path())?, &copy).and_then(|()| self.own(&copy))?;
            } else if kind.is_file() {
                fs::copy(entry.path(), &copy).and_then(|_| self.own(&copy))?;
            }
        }
        self.own(to)
    }

    fn own(&self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// What OpenSSH prints before a login shell. Debian's starts with a line from a script, which is not run here.
pub fn motd() -> Vec<u8> {
    let mut motd = Vec::new();
    if Path::new("/etc/update-motd.d/10-uname").exists() {
        let system = rustix::system::uname();
        let words = [system.sysname(), system.nodename(), system.release(), system.version(), system.machine()];
        motd = words.map(|word| word.to_bytes()).join(&b' ');
        motd.push(b'\n');
    }
    motd.extend(fs::read("/etc/motd").unwrap_or_default());
    motd.truncate(MAX_MOTD);
    motd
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

fn default_shell() -> io::Result<&'static str> {
    let missing = || io::Error::other(format!("the image has no shell: none of {}", SHELLS.join(", ")));
    SHELLS.into_iter().find(|shell| is_shell(shell)).ok_or_else(missing)
}

/// One of the files of colon-separated rows. A missing one is empty.
struct Table {
    path: &'static str,
    text: String,
}

impl Table {
    fn read(path: &'static str) -> Self {
        Self { path, text: String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned() }
    }

    fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        self.text.lines().map(|line| line.split(':').collect())
    }

    fn row(&self, name: &str) -> Option<Vec<&str>> {
        self.rows().find(|row| row.first() == Some(&name))
    }

    fn has_id(&self, id: u32) -> bool {
        self.rows().any(|row| row.get(2).is_some_and(|field| field.parse() == Ok(id)))
    }

    fn append(&self, line: &str) -> io::Result<()> {
        let separator = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
        let mut file = OpenOptions::new().append(true).create(true).open(self.path)?;
        file.write_all(format!("{separator}{line}\n").as_bytes())
    }

    fn replace(&self, name: &str, line: &str) -> io::Result<()> {
        let lines = self.text.lines().map(|old| if old.split(':').next() == Some(name) { line } else { old });
        fs::write(self.path, lines.flat_map(|line| [line, "\n"]).collect::<String>())
    }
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
