//! Reads the plain rules of `/etc/sudoers` and its directory. Aliases, hosts and arguments are not looked at.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::guest::accounts::{self, Account};
use crate::guest::paths::as_path;
use crate::guest::{boxfs, schedule};

const MAX_FILES: usize = 16;

pub struct Sudoers(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    NotListed,
    Forbidden,
    WithPassword,
    Free,
}

impl Verdict {
    pub fn allows(self) -> bool {
        matches!(self, Self::WithPassword | Self::Free)
    }
}

impl Sudoers {
    pub fn read() -> Self {
        let entries = fs::read_dir("/etc/sudoers.d").into_iter().flatten().flatten().take(MAX_FILES);
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.extension().is_none()).collect();
        paths.sort();
        let is_roots = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() == 0 && file.mode() & 0o002 == 0);
        Self(
            ["/etc/sudoers".into()]
                .into_iter()
                .chain(paths)
                .filter(is_roots)
                .map(|path| boxfs::text(path) + "\n")
                .collect(),
        )
    }

    /// What follows the `=` of each rule for this user.
    fn rules<'a>(&'a self, user: &'a Account) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(|line| {
            let (who, rest) = schedule::first_word(line.trim());
            let rule = rest.split_once('=').filter(|_| names(who, user))?.1;
            rule.split('#').next().map(str::trim)
        })
    }

    /// The last rule that fits decides. Without a program, as for `sudo -v`, any that allows something does.
    pub fn judge(&self, user: &Account, target: &Account, program: Option<&[u8]>) -> Verdict {
        let mut verdict = Verdict::NotListed;
        for rule in self.rules(user) {
            let (targets, commands) =
                rule.strip_prefix('(').and_then(|rest| rest.split_once(')')).unwrap_or(("root", rule));
            if verdict == Verdict::NotListed {
                verdict = Verdict::Forbidden;
            }
            if program.is_some() && !names(targets.split(':').next().unwrap_or_default(), target) {
                continue;
            }
            let mut allowing = Verdict::WithPassword;
            for mut command in commands.split(',').map(str::trim) {
                while let Some((tag, rest)) = command.split_once(':').filter(|(tag, _)| !tag.contains('/')) {
                    allowing = match tag.trim() {
                        "NOPASSWD" => Verdict::Free,
                        "PASSWD" => Verdict::WithPassword,
                        _ => allowing,
                    };
                    command = rest.trim();
                }
                let path = schedule::first_word(command.trim_start_matches('!')).0;
                if path == "ALL" || program.map_or(!command.starts_with('!'), |program| is_same(path, program)) {
                    verdict = if command.starts_with('!') { Verdict::Forbidden } else { allowing };
                }
            }
        }
        verdict
    }

    /// As `sudo -l` prints them.
    pub fn list(&self, user: &Account) -> String {
        let spaced =
            |rule: &str| rule.replace("ALL:ALL", "ALL : ALL").replace("PASSWD:", "PASSWD: ").replace("  ", " ");
        self.rules(user).map(|rule| format!("    {}\n", spaced(rule))).collect()
    }
}

fn names(list: &str, account: &Account) -> bool {
    list.split(',').map(str::trim).any(|name| match name.strip_prefix('%') {
        Some(group) => accounts::group_id(group).is_some_and(|gid| account.groups.contains(&gid)),
        None => name == "ALL" || name == account.name,
    })
}

/// `/bin` is `/usr/bin`. No link is resolved: one of the user's own could lead elsewhere by the time that it runs.
fn is_same(allowed: &str, program: &[u8]) -> bool {
    let merged = |path: &Path| path.strip_prefix("/usr").or(path.strip_prefix("/")).map(Path::to_owned).ok();
    merged(Path::new(allowed)).is_some_and(|allowed| Some(allowed) == merged(as_path(program)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_rule_that_fits_decides() {
        let sudoers = Sudoers(
            "Defaults env_reset\n# a ALL=(ALL) ALL\nb ALL=(ALL:ALL) ALL\nb ALL = (root) NOPASSWD: /bin/id, !/bin/su\n\
             c ALL=(ALL) NOPASSWD:ALL\nc ALL=(ALL) !ALL\nd ALL=(b) ALL"
                .into(),
        );
        let account = |name: &str| Account { name: name.into(), ..Account::default() };
        let judge =
            |(user, program): (_, &str)| sudoers.judge(&account(user), &account("root"), Some(program.as_bytes()));
        let tries =
            [("a", "/bin/id"), ("b", "/usr/bin/id"), ("b", "bin/id"), ("b", "/bin/su"), ("c", "/bin/id"), ("d", "/x")];
        use Verdict::*;
        assert_eq!(tries.map(judge), [NotListed, Free, WithPassword, Forbidden, Forbidden, Forbidden]);
    }
}
