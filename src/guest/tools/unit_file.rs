//! Reads a unit's file, as far as running it takes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::sudo::find;
use crate::guest::accounts::{Account, ROOT_PATH};
use crate::guest::boxfs;
use crate::guest::paths::raw;
use crate::guest::petition::{Job, Restart, Unit};

pub struct UnitFile {
    pub path: PathBuf,
    pub text: String,
}

impl UnitFile {
    pub fn read(path: PathBuf) -> Self {
        Self { text: boxfs::text(&path), path }
    }

    /// Each value of a key. An empty one drops those before it.
    pub fn all(&self, key: &str) -> Vec<String> {
        let joined = self.text.replace("\\\n", " ");
        let values = joined.lines().filter_map(|line| line.split_once('=')).filter(|(name, _)| name.trim() == key);
        let values: Vec<_> = values.map(|(_, value)| value.trim().to_owned()).collect();
        values.rsplit(String::is_empty).next().unwrap_or_default().to_vec()
    }

    pub fn last(&self, key: &str) -> Option<String> {
        self.all(key).pop()
    }

    /// `None` if it has nothing to run. `owner` is the one that a user's unit runs as.
    pub fn unit(&self, owner: Option<&Account>) -> Option<Unit> {
        let (user, kind) = (self.last("User"), self.last("Type").unwrap_or_default());
        let account = owner.cloned().or_else(|| Account::named(user.as_deref()?));
        let home = account.as_ref().map_or("/root".into(), |account| account.home.to_string_lossy().into_owned());
        let usual = account.iter().flat_map(Account::variables).chain([("PATH", ROOT_PATH.into())]);
        let mut variables: BTreeMap<String, String> = usual.map(|(name, value)| (name.into(), value)).collect();
        let files = self.all("EnvironmentFile").into_iter().map(|path| boxfs::text(path.trim_start_matches('-')));
        let words = self.all("Environment").into_iter().chain(files).filter_map(|text| shlex::split(&text)).flatten();
        variables
            .extend(words.filter_map(|word| word.split_once('=').map(|(name, value)| (name.into(), value.into()))));
        let cwd =
            self.last("WorkingDirectory").map(|it| it.trim_start_matches('-').replace("%h", &home).replace('~', &home));
        let step = |line: &String| {
            let command = line.trim_start_matches(['-', '+', '!', ':']);
            let argv = expand(&shlex::split(&command.replace("%h", &home).replace("%%", "%"))?, &variables);
            let program = argv.first().map(|name| find(name.as_ref()).unwrap_or(name.into()))?;
            let env = variables.iter().map(|(name, value)| format!("{name}={value}").into()).collect();
            let (argv, cwd) = (argv.into_iter().map(Into::into).collect(), cwd.clone().unwrap_or("/".into()).into());
            Some((Job { program: raw(program), argv, env, cwd, ..Job::default() }, line.starts_with('-')))
        };
        let seconds =
            self.last("RestartSec").and_then(|text| text.trim_end_matches(['s', 'e', 'c']).parse::<f64>().ok());
        Some(Unit {
            user,
            steps: [self.all("ExecStartPre"), Some(self.all("ExecStart")).filter(|it| !it.is_empty())?]
                .iter()
                .flatten()
                .map(step)
                .collect::<Option<_>>()?,
            remains: kind == "forking"
                || self.last("RemainAfterExit").is_some_and(|it| ["yes", "true", "1"].contains(&&*it)),
            is_awaited: kind == "forking" || kind == "oneshot",
            restart: match self.last("Restart").as_deref() {
                Some("always") => Restart::Always,
                Some("on-failure" | "on-abnormal" | "on-abort") => Restart::OnFailure,
                _ => Restart::Never,
            },
            restart_millis: (seconds.unwrap_or(0.1) * 1000.0) as u64,
        })
    }
}

/// `$NAME` as a word becomes its words, and `${NAME}` anywhere its value.
fn expand(words: &[String], variables: &BTreeMap<String, String>) -> Vec<String> {
    let is_name =
        |name: &&str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let expand = |word: &String| match word.strip_prefix('$').filter(is_name) {
        Some(name) => variables.get(name).into_iter().flat_map(|it| it.split_whitespace()).map(Into::into).collect(),
        None => vec![
            variables
                .iter()
                .fold(word.replace("$$", "$"), |word, (name, it)| word.replace(&format!("${{{name}}}"), it)),
        ],
    };
    words.iter().flat_map(expand).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_runs_its_steps_with_their_words_and_variables() {
        let text = "[Service]\nEnvironment=\"A=1 2\"\nExecStart=/old\nExecStart=\nExecStartPre=-/bin/false\n\
                    ExecStart = /bin/sh -c \\\n 'echo ${A} > x' $A $NONE\n#Restart=always\nRestartSec=2s\n";
        let unit = UnitFile { path: PathBuf::new(), text: text.into() }.unit(None).unwrap();
        let steps: Vec<_> = unit.steps.iter().map(|(job, may_fail)| (job.argv.join(&b'|'), *may_fail)).collect();
        assert_eq!(steps, [(b"/bin/false".to_vec(), true), (b"/bin/sh|-c|echo 1 2 > x|1|2".to_vec(), false)]);
        assert_eq!((unit.restart, unit.restart_millis), (Restart::Never, 2000));
    }
}
