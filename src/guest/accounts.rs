//! The box's accounts, as `/etc/passwd`, `/etc/group` and `/etc/shadow` have them at this moment.

use std::io;
use std::path::PathBuf;

use super::boxfs;

pub const PASSWD: &str = "/etc/passwd";
pub const GROUP: &str = "/etc/group";
pub const SHADOW: &str = "/etc/shadow";
pub const ROOT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const USER_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/games";

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub home: PathBuf,
    pub shell: String,
}

impl Account {
    pub fn named(name: &str) -> Option<Self> {
        Self::of(&Table::read(PASSWD).row(name)?)
    }

    pub fn with_id(uid: u32) -> Option<Self> {
        Self::of(&Table::read(PASSWD).with_id(uid)?)
    }

    fn of(row: &[&str]) -> Option<Self> {
        let &[name, _, uid, gid, _, home, shell] = row else { return None };
        let (uid, gid, table) = (uid.parse().ok()?, gid.parse().ok()?, Table::read(GROUP));
        let memberships = table.rows().filter_map(|row| match *row {
            [_, _, gid, members] if members.split(',').any(|member| member == name) => gid.parse::<u32>().ok(),
            _ => None,
        });
        let groups = [gid].into_iter().chain(memberships.filter(|other| *other != gid)).collect();
        let shell = if shell.is_empty() { "/bin/sh" } else { shell }.into();
        Some(Self { name: name.into(), uid, gid, groups, home: home.into(), shell })
    }

    pub fn start_directory(&self) -> PathBuf {
        if self.home.is_dir() { self.home.clone() } else { "/".into() }
    }

    pub fn shell_name(&self) -> String {
        self.shell.rsplit('/').next().unwrap_or_default().into()
    }

    /// A shell that is started under this name acts as a login shell.
    pub fn login_shell_name(&self) -> String {
        format!("-{}", self.shell_name())
    }

    /// What every kind of login sets.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        [
            ("USER", self.name.clone()),
            ("LOGNAME", self.name.clone()),
            ("HOME", self.home.to_string_lossy().into_owned()),
            ("SHELL", self.shell.clone()),
            ("PATH", if self.uid == 0 { ROOT_PATH } else { USER_PATH }.into()),
        ]
    }
}

pub fn group_id(name: &str) -> Option<u32> {
    Table::read(GROUP).row(name)?.get(2)?.parse().ok()
}

/// The password's field of `/etc/shadow`.
pub fn hash_of(name: &str) -> Option<String> {
    Some((*Table::read(SHADOW).row(name)?.get(1)?).to_owned())
}

/// `time` is when the password was changed.
pub fn set_hash(name: &str, hash: &str, time: u64) -> io::Result<()> {
    let table = Table::read(SHADOW);
    let ageing = table.row(name).and_then(|row| Some(row.get(3..)?.join(":"))).unwrap_or("0:99999:7:::".into());
    table.put(name, &format!("{name}:{hash}:{}:{ageing}", time / 86_400))
}

/// One of the files of colon-separated rows. A missing one is empty.
pub struct Table {
    path: &'static str,
    text: String,
}

impl Table {
    pub fn read(path: &'static str) -> Self {
        Self { path, text: boxfs::text(path) }
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<&str>> {
        self.text.lines().map(|line| line.split(':').collect())
    }

    pub fn row(&self, name: &str) -> Option<Vec<&str>> {
        self.rows().find(|row| row.first() == Some(&name))
    }

    pub fn with_id(&self, id: u32) -> Option<Vec<&str>> {
        self.rows().find(|row| row.get(2).is_some_and(|field| field.parse() == Ok(id)))
    }

    /// Replaces the row of `name`, or adds one.
    pub fn put(&self, name: &str, line: &str) -> io::Result<()> {
        let lines = self.text.lines().map(|old| if old.split(':').next() == Some(name) { line } else { old });
        let lines = lines.chain(self.row(name).is_none().then_some(line));
        let mode = if self.path.ends_with("shadow") { 0o640 } else { 0o644 };
        boxfs::write(self.path, lines.flat_map(|line| [line, "\n"]).collect::<String>(), mode).map(drop)
    }
}
