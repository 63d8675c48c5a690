//! `hostname` and `hostnamectl`. The runtime's own filter refuses `sethostname` before init could hold it.

use std::ffi::OsString;

use super::client::{self, Desk, Status, fail};
use crate::guest::machine::IS_X86;
use crate::guest::petition::{Petition, Ruling};
use crate::guest::{boxfs, interfaces};

fn set(name: &str) -> Result<bool, Box<dyn std::error::Error>> {
    if name.is_empty()
        || name.len() > 64
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    {
        return Err("the specified hostname is invalid".into());
    }
    Ok(matches!(Desk::connect()?.ask(&Petition::SetHostname(name.into()))?, Ruling::Done))
}

pub fn run(arguments: Vec<OsString>) -> Status {
    let (words, name) = (client::words(&arguments), client::hostname());
    let (short, domain) = name.split_once('.').unwrap_or((&name, ""));
    let new = match words.iter().map(String::as_str).filter(|word| *word != "-b").collect::<Vec<_>>().as_slice() {
        ["-F" | "--file", path] => boxfs::text(path).trim().to_owned(),
        [new] if !new.starts_with('-') => (*new).to_owned(),
        option => {
            match option {
                [] | ["-f" | "--fqdn" | "--long" | "-A"] => println!("{name}"),
                ["-s" | "--short"] => println!("{short}"),
                ["-d" | "--domain" | "-a" | "--alias"] => println!("{domain}"),
                ["-i" | "--ip-address"] => println!("127.0.1.1"),
                ["-I" | "--all-ip-addresses"] => {
                    println!("{}", interfaces::own_address().map(|it| format!("{it} ")).unwrap_or_default())
                }
                _ => {
                    return fail(
                        255,
                        "Usage: hostname [-b] {hostname|-F file}\n       hostname [-a|-A|-d|-f|-i|-I|-s|-y]",
                    );
                }
            }
            return Ok(0);
        }
    };
    if set(&new)? { Ok(0) } else { Err("you must be root to change the host name".into()) }
}

pub fn hostnamectl(arguments: Vec<OsString>) -> Status {
    let (words, model, name) = (client::words(&arguments), client::model()?, client::hostname());
    match words.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect::<Vec<_>>().as_slice() {
        ["set-hostname" | "hostname", new] if set(new)? => std::fs::write("/etc/hostname", format!("{new}\n"))?,
        ["set-hostname" | "hostname", _] => {
            return fail(1, "Could not set static hostname: Interactive authentication required.");
        }
        ["hostname"] => println!("{name}"),
        _ => println!(
            " Static hostname: {name}\n       Icon name: computer-vm\n         Chassis: vm\n      Machine ID: {}\n         \
             Boot ID: {}\n  Virtualization: kvm\nOperating System: {}\n          Kernel: Linux {}\n    Architecture: {}\n \
             Hardware Vendor: QEMU",
            model.uuid("machine").simple(),
            model.uuid("boot").simple(),
            model.system,
            model.kernel.release,
            if IS_X86 { "x86-64" } else { "arm64" },
        ),
    }
    Ok(0)
}
