//! What runs inside a sandbox pod: init in the box, the witness beside it, an SFTP server, and tools such as `sudo`.

mod accounts;
mod boxfs;
mod decoys;
mod error;
mod init;
mod interfaces;
mod link;
mod machine;
mod names;
mod paths;
mod petition;
mod poll;
mod procs;
mod schedule;
mod sftp;
#[allow(unsafe_code)]
mod sys;
mod threads;
mod tools;
mod witness;

use std::process::ExitCode;
use std::{env, io};

use self::names::{DECOYS_NAME, HELPER, INIT_NAME, SFTP_NAME};
use crate::wire::layout;

pub fn main() -> ExitCode {
    let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let outcome = match words.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        [layout::INIT, ..] => init::rename(),
        [INIT_NAME] => init::run(),
        [SFTP_NAME] => sftp::run(),
        [DECOYS_NAME] => decoys::run(),
        [HELPER, tool, ..] => return tools::run(tool, env::args_os().skip(3).collect()),
        [_, "witness"] => witness::run(),
        [_, "installed"] => witness::await_installation(),
        [_, "attach"] => witness::attach(),
        _ => Err(io::Error::other("this program runs only inside a sandbox pod, which starts it")),
    };
    if let Err(error) = &outcome {
        eprintln!("{}: {error}", words.join(" "));
    }
    ExitCode::from(u8::from(outcome.is_err()))
}
