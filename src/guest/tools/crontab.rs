//! `crontab`, as Debian's cron has it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::process::Command;

use lexopt::prelude::*;

use super::client::{self, Desk, Status, fail};
use super::sudo::find;
use crate::guest::accounts::Account;
use crate::guest::petition::{CrontabAction, Petition, Ruling};
use crate::guest::schedule;

const USAGE: &str = "usage:\tcrontab [-u user] [-n] file\n\tcrontab [ -u user ] [ -i ] { -e | -l | -r }";
/// More than init takes, which then says so.
const READ_LIMIT: u64 = 128 * 1024;

pub fn run(arguments: Vec<OsString>) -> Status {
    let (mut parser, mut target) = (lexopt::Parser::from_args(arguments), client::me()?.name);
    let (mut flag, mut file) = (None, "-".to_owned());
    while let Some(argument) = parser.next()? {
        match argument {
            Short('u') => target = parser.value()?.string()?,
            Short(letter @ ('e' | 'l' | 'r')) => flag = Some(letter),
            Short('i') => {}
            Value(name) => file = name.string()?,
            other => return Err(format!("{}\n{USAGE}", other.unexpected()).into()),
        }
    }
    Account::named(&target).ok_or_else(|| format!(" user `{target}' unknown"))?;
    let petition = |action| Desk::connect()?.ask(&Petition::Crontab { target: target.clone(), action });
    let mut text = Vec::new();
    match (
        flag,
        flag.map(|it| petition(if it == 'r' { CrontabAction::Remove } else { CrontabAction::List })).transpose()?,
    ) {
        (None, _) if file == "-" => drop(io::stdin().take(READ_LIMIT).read_to_end(&mut text)?),
        (None, _) if File::open(&file).and_then(|it| it.take(READ_LIMIT).read_to_end(&mut text)).is_ok() => {}
        (None, _) => return fail(1, format!("{file}: No such file or directory")),
        (_, Some(Ruling::Refused)) => return fail(1, "must be privileged to use -u"),
        (Some('e'), found) => {
            let before = if let Some(Ruling::Text(before)) = found { before.to_vec() } else { Vec::new() };
            text = edit(&before)?;
            if text == before {
                return fail(0, "No modification made");
            }
            eprintln!("crontab: installing new crontab");
        }
        (_, Some(Ruling::Text(text))) => return Ok(io::stdout().write_all(&text).map(|()| 0)?),
        (_, Some(Ruling::Done)) => return Ok(0),
        _ => return fail(1, format!("no crontab for {target}")),
    }
    let lines = String::from_utf8_lossy(&text).into_owned();
    if let Some((number, what)) =
        lines.lines().enumerate().find_map(|(at, line)| Some((at, schedule::parse(line).err()?)))
    {
        return fail(1, format!("\"{file}\":{number}: bad {what}\nerrors in crontab file, can't install."));
    }
    if !text.is_empty() && !text.ends_with(b"\n") {
        return fail(1, "new crontab file is missing newline before EOF, can't install.");
    }
    match petition(CrontabAction::Install(text.into()))? {
        Ruling::Done => Ok(0),
        _ => fail(1, "must be privileged to use -u"),
    }
}

fn edit(before: &[u8]) -> io::Result<Vec<u8>> {
    let folder = tempfile::Builder::new().prefix("crontab.").tempdir()?;
    let (path, usual) =
        (folder.path().join("crontab"), if find("editor".as_ref()).is_some() { "editor" } else { "vi" });
    fs::write(&path, before)?;
    let editor = std::env::var("VISUAL").or_else(|_| std::env::var("EDITOR")).unwrap_or(usual.into());
    Command::new("/bin/sh").arg("-c").arg(format!("{editor} {}", path.display())).status()?;
    fs::read(path)
}
