//! `passwd`, with the words of Debian's PAM. It takes any password that is not empty.

use std::ffi::OsString;

use lexopt::prelude::*;

use super::client::{self, Desk, Status, fail};
use super::prompt::ask;
use crate::guest::petition::{PasswordChange, Petition, Ruling};

const TRIES: usize = 3;

pub fn run(arguments: Vec<OsString>) -> Status {
    let (mut parser, mut target, mut change) = (lexopt::Parser::from_args(arguments), client::me()?.name, None);
    while let Some(argument) = parser.next()? {
        match argument {
            Short('d') | Long("delete") => change = Some(PasswordChange::Delete),
            Short('l') | Long("lock") => change = Some(PasswordChange::Lock),
            Short('u') | Long("unlock") => change = Some(PasswordChange::Unlock),
            Short('q') | Long("quiet") => {}
            Value(name) => target = name.string()?,
            other => return fail(6, format!("passwd: {}\nUsage: passwd [options] [LOGIN]", other.unexpected())),
        }
    }
    let mut desk = Desk::connect()?;
    let mut petition = |old, change| desk.ask(&Petition::Password { target: target.clone(), old, change });
    let unchanged = || fail(10, "passwd: Authentication token manipulation error\npasswd: password unchanged");
    let is_direct = change.is_some();
    match petition(None, change)? {
        Ruling::NotFound => return Err(format!("user '{target}' does not exist").into()),
        Ruling::Refused if is_direct => return Err("Permission denied.".into()),
        Ruling::Refused => return Err(format!("You may not view or modify password information for {target}.").into()),
        Ruling::NeedsPassword => {
            println!("Changing password for {target}.");
            let Some(old) = ask("Current password: ")? else { return unchanged() };
            let Ruling::Done = petition(Some(old), None)? else { return unchanged() };
        }
        _ if is_direct => {
            println!("passwd: password changed.");
            return Ok(0);
        }
        _ => {}
    }
    for _ in 0..TRIES {
        let Some(new) = ask("New password: ")? else { break };
        match ask("Retype new password: ")? {
            Some(again) if again == new && new.is_empty() => eprintln!("No password has been supplied."),
            Some(again) if again == new => {
                let Ruling::Done = petition(None, Some(PasswordChange::To(new)))? else { break };
                return fail(0, "passwd: password updated successfully");
            }
            again => {
                again.iter().for_each(|_| eprintln!("Sorry, passwords do not match."));
                petition(None, Some(PasswordChange::Mistyped([new].into_iter().chain(again).collect())))?;
                break;
            }
        }
    }
    unchanged()
}
