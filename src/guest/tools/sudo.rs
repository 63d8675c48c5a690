//! `sudo`, with the defaults that Debian gives it.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lexopt::prelude::*;

use super::client::{self, Desk, Status, fail};
use super::{prompt, relay};
use crate::guest::accounts::{Account, ROOT_PATH};
use crate::guest::paths::raw;
use crate::guest::petition::{Becoming, Gate, Job, Petition, Ruling};
use crate::wire::Raw;

const TRIES: u32 = 3;
const KEPT: [&str; 8] = ["TERM", "LANG", "LANGUAGE", "LS_COLORS", "COLORTERM", "DISPLAY", "PS1", "PS2"];
const USAGE: &str = "usage: sudo -h | -K | -k | -V\nusage: sudo -v [-ABkNnS] [-g group] [-h host] [-p prompt] [-u user]\n\
    usage: sudo -l [-ABkNnS] [-g group] [-h host] [-p prompt] [-U user] [-u user] [command [arg ...]]\n\
    usage: sudo [-ABbEHkNnPS] [-g group] [-p prompt] [-u user] [VAR=value] [-i | -s] [command [arg ...]]";
const VERSION: &str = "Sudo version 1.9.13p3\nSudoers policy plugin version 1.9.13p3\nSudoers file grammar version 50";

#[derive(Default)]
struct Options {
    /// The letters of those that take no value.
    flags: String,
    user: Option<String>,
    group: Option<String>,
    prompt: Option<String>,
    variables: Vec<OsString>,
    command: Vec<OsString>,
}

fn parse(arguments: Vec<OsString>) -> Result<Options, lexopt::Error> {
    #[rustfmt::skip]
    const LONG: [(&str, char); 12] = [
        ("login", 'i'), ("shell", 's'), ("stdin", 'S'), ("non-interactive", 'n'), ("list", 'l'), ("validate", 'v'),
        ("set-home", 'H'), ("preserve-env", 'E'), ("background", 'b'), ("reset-timestamp", 'k'), ("version", 'V'), ("help", 'h'),
    ];
    let (mut parser, mut options) = (lexopt::Parser::from_args(arguments), Options::default());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('u') | Long("user") => options.user = Some(parser.value()?.string()?),
            Short('g') | Long("group") => options.group = Some(parser.value()?.string()?),
            Short('p') | Long("prompt") => options.prompt = Some(parser.value()?.string()?),
            Short(flag) if "bBEhHikKlnNPsSvV".contains(flag) => options.flags.push(flag),
            Long(name) if LONG.iter().any(|(long, _)| *long == name) => {
                options.flags.extend(LONG.iter().filter(|(long, _)| *long == name).map(|(_, flag)| flag));
                parser.optional_value();
            }
            Value(word) if word.as_bytes().contains(&b'=') && !word.as_bytes().starts_with(b"/") => {
                options.variables.push(word)
            }
            Value(word) => options.command = [word].into_iter().chain(parser.raw_args()?).collect(),
            other => return Err(other.unexpected()),
        }
    }
    Ok(options)
}

pub fn run(arguments: Vec<OsString>) -> Status {
    let options = parse(arguments).map_err(|error| format!("{error}\n{USAGE}"))?;
    let (has, mut desk) = (|flags: &str| options.flags.contains(|flag| flags.contains(flag)), Desk::connect()?);
    let (me, host, runs) = (client::me()?, client::hostname(), !options.command.is_empty() || has("is"));
    if has("kK") {
        desk.ask(&Petition::Forget)?;
    }
    if has("hV") {
        println!("{}", if has("h") { USAGE } else { VERSION });
    }
    if has("hV") || !runs && !has("lv") {
        return if has("hVkK") { Ok(0) } else { fail(1, USAGE) };
    }
    let name = options.user.as_deref().unwrap_or(if options.group.is_some() { &me.name } else { "root" });
    let target =
        name.strip_prefix('#').and_then(|uid| uid.parse().ok()).map_or_else(|| Account::named(name), Account::with_id);
    let target =
        target.ok_or_else(|| format!("unknown user {name}\nsudo: error initializing audit plugin sudoers_audit"))?;
    let (job, shown) = if runs && !has("l") { job(&options, &me, &target) } else { (None, String::new()) };
    let prompt = options.prompt.clone().or(env::var("SUDO_PROMPT").ok()).unwrap_or("[sudo] password for %p: ".into());
    let escapes = [("%p", &me.name), ("%u", &me.name), ("%U", &target.name), ("%h", &host), ("%H", &host)];
    let prompt = escapes.iter().fold(prompt, |prompt, (escape, text)| prompt.replace(escape, text));
    let is_last_try = has("n") || !has("S") && File::open("/dev/tty").is_err();
    let mut becoming = Becoming {
        gate: Gate::Sudo,
        target: target.name.clone(),
        group: options.group.clone(),
        password: None,
        is_last_try,
        job,
    };

    let mut wrong = 0;
    let attempts = |wrong| format!("{wrong} incorrect password attempt{}", if wrong == 1 { "" } else { "s" });
    let refusal = loop {
        match relay::petition(&mut desk, becoming.clone())? {
            Ruling::Exited(status) => return Ok(relay::code(status)),
            Ruling::Done if has("l") => return list(&mut desk, &me, &host),
            Ruling::Done if runs && becoming.job.is_none() => break format!("sudo: {shown}: command not found"),
            Ruling::Done => return Ok(0),
            Ruling::NeedsPassword if has("n") => break "sudo: a password is required".into(),
            Ruling::NeedsPassword => {}
            Ruling::WrongPassword if wrong + 1 == TRIES => break format!("sudo: {}", attempts(TRIES)),
            Ruling::WrongPassword => {
                wrong += 1;
                eprintln!("Sorry, try again.");
            }
            Ruling::NotFound => break format!("sudo: unknown group {}", becoming.group.unwrap_or_default()),
            Ruling::NotListed if runs => break format!("{} is not in the sudoers file.", me.name),
            _ if runs => {
                break format!(
                    "Sorry, user {} is not allowed to execute '{shown}' as {} on {host}.",
                    me.name, target.name
                );
            }
            _ => break format!("Sorry, user {} may not run sudo on {host}.", me.name),
        }
        let missing = match if has("S") { prompt::ask(&prompt) } else { prompt::ask_terminal(&prompt) } {
            Ok(Some(password)) => {
                becoming.password = Some(password);
                continue;
            }
            Ok(None) => "\nsudo: no password was provided",
            Err(_) => {
                "sudo: a terminal is required to read the password; either use the -S option to read from standard \
                 input or configure an askpass helper"
            }
        };
        break format!(
            "{missing}\nsudo: {}",
            if wrong > 0 { attempts(wrong) } else { "a password is required".into() }
        );
    };
    fail(1, refusal)
}

fn list(desk: &mut Desk, me: &Account, host: &str) -> Status {
    let Ruling::Text(rules) = desk.ask(&Petition::Rules)? else { return Ok(1) };
    let (name, path) = (&me.name, ROOT_PATH.replace(':', "\\:"));
    println!(
        "Matching Defaults entries for {name} on {host}:\n    env_reset, mail_badpass, secure_path={path}, use_pty\n"
    );
    print!("User {name} may run the following commands on {host}:\n{}", String::from_utf8_lossy(&rules));
    Ok(0)
}

/// Also returns the command as messages show it. There is no job if there is no such program.
fn job(options: &Options, me: &Account, target: &Account) -> (Option<Job>, String) {
    let (is_login, mut argv) = (options.flags.contains('i'), options.command.clone());
    let own_shell = || env::var("SHELL").unwrap_or(me.shell.clone());
    let mut program = argv.first().cloned().unwrap_or_default();
    if let Some(shell) = is_login.then(|| target.shell.clone()).or_else(|| options.flags.contains('s').then(own_shell))
    {
        let name = if is_login { target.login_shell_name() } else { shell.clone() };
        let command = (!argv.is_empty()).then(|| ["-c".into(), for_shell(&argv)]);
        (program, argv) = (shell.into(), [name.into()].into_iter().chain(command.into_iter().flatten()).collect());
    }
    let Some(mut program) = find(&program) else { return (None, program.to_string_lossy().into_owned()) };
    let shown = [program.as_os_str()]
        .into_iter()
        .chain(argv.iter().skip(1).map(AsRef::as_ref))
        .collect::<Vec<_>>()
        .join(" ".as_ref());
    if is_plain_script(&program) {
        argv.splice(..1, ["sh".into(), std::mem::replace(&mut program, "/bin/sh".into()).into()]);
    }
    let is_kept = |name: &OsStr| {
        options.flags.contains('E') || KEPT.iter().any(|kept| name == *kept) || name.as_bytes().starts_with(b"LC_")
    };
    let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| is_kept(name)).collect();
    let own = [
        ("PATH", ROOT_PATH.into()),
        ("MAIL", format!("/var/mail/{}", target.name)),
        ("SUDO_USER", me.name.clone()),
        ("SUDO_UID", me.uid.to_string()),
        ("SUDO_GID", me.gid.to_string()),
    ];
    let keeps_home = options.flags.contains('E') && !options.flags.contains(['H', 'i']);
    let set = target.variables().into_iter().chain(own).filter(|(name, _)| !keeps_home || *name != "HOME");
    variables
        .extend(set.map(|(name, value)| (name.into(), value.into())).chain([("SUDO_COMMAND".into(), shown.clone())]));
    variables.entry("TERM".into()).or_insert("unknown".into());
    let given = options.variables.iter().filter_map(|word| word.to_str()?.split_once('='));
    variables.extend(given.map(|(name, value)| (name.into(), value.into())));
    let cwd = if is_login { target.home.clone() } else { env::current_dir().unwrap_or_default() };
    let is_detached = options.flags.contains('b');
    let job = Job {
        program: raw(program),
        argv: bytes(argv),
        env: environment(variables),
        cwd: raw(cwd),
        has_terminal: false,
        is_detached,
    };
    (Some(job), shown.to_string_lossy().into_owned())
}

pub fn bytes(words: impl IntoIterator<Item = OsString>) -> Vec<Raw> {
    words.into_iter().map(|word| word.into_vec().into()).collect()
}

pub fn environment(variables: BTreeMap<OsString, OsString>) -> Vec<Raw> {
    bytes(variables.into_iter().map(|(name, value)| [name, value].join("=".as_ref())))
}

/// Variables are still expanded, as with the real one.
fn for_shell(words: &[OsString]) -> OsString {
    let escape = |byte: &u8| {
        (!byte.is_ascii_alphanumeric() && !b"_-$".contains(byte)).then_some(b'\\').into_iter().chain([*byte])
    };
    OsString::from_vec(
        words.iter().map(|word| word.as_bytes().iter().flat_map(escape).collect()).collect::<Vec<Vec<_>>>().join(&b' '),
    )
}

/// One in a directory that only root may enter is taken on trust.
pub fn find(program: &OsStr) -> Option<PathBuf> {
    let runs = |path: &PathBuf| match path.metadata() {
        Ok(file) => file.is_file() && file.permissions().mode() & 0o111 != 0,
        Err(error) => error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    match program.as_bytes().contains(&b'/') {
        true => Some(program.into()).filter(runs),
        false => ROOT_PATH.split(':').map(|directory| Path::new(directory).join(program)).find(runs),
    }
}

fn is_plain_script(program: &Path) -> bool {
    let mut start = [0; 2];
    File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok() && !matches!(&start, b"#!" | b"\x7fE")
}
