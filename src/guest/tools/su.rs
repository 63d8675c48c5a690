//! `su`, as util-linux has it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;

use lexopt::prelude::*;

use super::client::{Desk, Status};
use super::sudo::{bytes, environment};
use super::{prompt, relay};
use crate::guest::accounts::Account;
use crate::guest::paths::raw;
use crate::guest::petition::{Becoming, Gate, Job, Ruling};

pub fn run(arguments: Vec<OsString>) -> Status {
    let (mut parser, mut words) = (lexopt::Parser::from_args(arguments), Vec::new());
    let (mut is_login, mut preserves, mut command, mut shell) = (false, false, None, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('l') | Long("login") => is_login = true,
            Value(word) if word == "-" && words.is_empty() => is_login = true,
            Short('m' | 'p') | Long("preserve-environment") => preserves = true,
            Short('c') | Long("command" | "session-command") => command = Some(parser.value()?),
            Short('s') | Long("shell") => shell = Some(parser.value()?.string()?),
            Short('P' | 'f') | Long("pty" | "fast") => {}
            Value(word) => words.push(word),
            other => return Err(format!("{}\nTry 'su --help' for more information.", other.unexpected()).into()),
        }
    }
    let mut words = words.into_iter();
    let name = words.next().map_or("root".into(), |name| name.to_string_lossy().into_owned());
    let unknown = || format!("user {name} does not exist or the user entry does not contain all the required fields");
    let mut target = Account::named(&name).ok_or_else(unknown)?;
    target.shell = shell.unwrap_or(target.shell);

    let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| !is_login || name == "TERM").collect();
    let set = target.variables().into_iter().filter(|(name, _)| is_login || !preserves && *name != "PATH");
    variables.extend(set.map(|(name, value)| (name.into(), value.into())));
    let shell_name = if is_login { target.login_shell_name() } else { target.shell_name() };
    let argv =
        [shell_name.into()].into_iter().chain(command.into_iter().flat_map(|text| ["-c".into(), text])).chain(words);
    let cwd = raw(if is_login { target.home } else { env::current_dir().unwrap_or_default() });
    let job =
        Job { program: target.shell.into(), argv: bytes(argv), env: environment(variables), cwd, ..Job::default() };
    let mut becoming =
        Becoming { gate: Gate::Su, target: name, group: None, password: None, is_last_try: false, job: Some(job) };
    let mut desk = Desk::connect()?;
    loop {
        match relay::petition(&mut desk, becoming.clone())? {
            Ruling::Exited(status) => return Ok(relay::code(status)),
            Ruling::NeedsPassword => {
                becoming.password = Some(prompt::ask("Password: ")?.ok_or("Authentication token manipulation error")?)
            }
            _ => return Err("Authentication failure".into()),
        }
    }
}
