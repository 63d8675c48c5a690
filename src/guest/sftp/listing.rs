//! The `ls -l` line that SFTP gives with each directory entry, and the account names in it.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;

use jiff::Timestamp;

const HALF_A_YEAR: i64 = 365 * 86400 / 2;

/// The rows of `/etc/passwd` or `/etc/group`.
pub struct Names(String);

impl Names {
    pub fn users() -> Self {
        Self(fs::read_to_string("/etc/passwd").unwrap_or_default())
    }

    pub fn groups() -> Self {
        Self(fs::read_to_string("/etc/group").unwrap_or_default())
    }

    fn find(&self, key: usize, value: &str, wanted: usize) -> Option<&str> {
        self.0.lines().find(|line| line.split(':').nth(key) == Some(value))?.split(':').nth(wanted)
    }

    pub fn name(&self, id: u32) -> Option<&str> {
        self.find(2, &id.to_string(), 0)
    }

    pub fn home(&self, user: &str) -> Option<&str> {
        self.find(0, user, 5)
    }
}

pub fn long_name(name: &[u8], file: &Metadata, users: &Names, groups: &Names) -> Vec<u8> {
    let label = |names: &Names, id: u32| names.name(id).map_or_else(|| id.to_string(), str::to_owned);
    let (user, group) = (label(users, file.uid()), label(groups, file.gid()));
    let is_recent = (0..HALF_A_YEAR).contains(&Timestamp::now().as_second().saturating_sub(file.mtime()));
    let time = Timestamp::from_second(file.mtime()).unwrap_or_default();
    let time = time.strftime(if is_recent { "%b %e %H:%M" } else { "%b %e  %Y" });
    let line = format!("{}  {:3} {user:8} {group:8} {:8} {time} ", mode_text(file.mode()), file.nlink(), file.size());
    [line.as_bytes(), name].concat()
}

fn mode_text(mode: u32) -> String {
    let mut text = String::from("?pc?d?b?-?l?s???".chars().nth(mode as usize >> 12).unwrap_or('?'));
    for (shift, special, mark) in [(6, 0o4000, 's'), (3, 0o2000, 's'), (0, 0o1000, 't')] {
        text.push(if mode >> shift & 4 != 0 { 'r' } else { '-' });
        text.push(if mode >> shift & 2 != 0 { 'w' } else { '-' });
        text.push(match (mode >> shift & 1 != 0, mode & special != 0) {
            (true, true) => mark,
            (false, true) => mark.to_ascii_uppercase(),
            (true, false) => 'x',
            (false, false) => '-',
        });
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn modes_read_as_in_ls() {
        assert_eq!([0o41777, 0o104644, 0o120777].map(super::mode_text), ["drwxrwxrwt", "-rwSr--r--", "lrwxrwxrwx"]);
    }
}
