//! The subcommands that read evidence.

pub mod alert_test;
pub mod cat;
pub mod export;
pub mod files;
pub mod logins;
pub mod mark;
pub mod new;
pub mod replay;
pub mod sessions;
pub mod show;
pub mod sources;
pub mod tail;
pub mod ui;
pub mod verify;

mod client;
mod cluster;
mod copies;
mod filters;
mod groups;
mod indexing;
mod knowledge;
mod output;
mod print;
pub mod reader;
mod source;

use std::ffi::OsString;

use self::output::{Listed, Output};

/// kubectl's users also put `-n`, `-A` and `--context` before the subcommand.
pub fn subcommand_first(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut flags = 0;
    while let Some(word) = words.get(flags).and_then(|word| word.to_str()) {
        match word.split('=').next() {
            Some("-n" | "--namespace" | "--context" | "--kubeconfig") => {
                flags += if word.contains('=') { 1 } else { 2 }
            }
            Some("-A" | "--all-namespaces") => flags += 1,
            _ => break,
        }
    }
    if let Some(start) = words.get_mut(..=flags) {
        start.rotate_right(1);
    }
    words
}
