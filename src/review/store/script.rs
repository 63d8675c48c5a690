//! Names the script that a session ran: a digest of its commands in order, and of its uploads, blind to what a bot or a
//! tool varies from visit to visit.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use regex::Regex;
use ring::digest::{Context, SHA256};

const UPLOADS: usize = 256;

/// A ZIP file in Base64, as Ansible wraps its modules.
static PACKED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new("UEsDB[A-Za-z0-9+/]{64,}=*").ok());

#[derive(Default)]
pub struct Script {
    digest: Option<Context>,
    uploads: BTreeSet<String>,
}

impl Script {
    /// Of one text by itself.
    pub fn of(text: &str) -> Option<String> {
        let mut script = Self::default();
        script.add(text);
        script.id()
    }

    pub fn add(&mut self, text: &str) {
        let unpacked =
            PACKED.as_ref().map(|packed| packed.replace_all(text, |zip: &regex::Captures| checksums(&zip[0])));
        for word in unpacked.as_deref().unwrap_or(text).split_whitespace() {
            let digest = self.digest.get_or_insert_with(|| Context::new(&SHA256));
            for run in word.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
                digest.update(if varies(run) { b"0" } else { run });
            }
            digest.update(b" ");
        }
    }

    /// `name` is the file's hash or, for a text that [`has_zip`], its id as a script.
    pub fn upload(&mut self, name: &str) {
        self.uploads.insert(name.into());
        if self.uploads.len() > UPLOADS {
            self.uploads.pop_last();
        }
    }

    pub fn id(mut self) -> Option<String> {
        for upload in &self.uploads {
            self.digest.get_or_insert_with(|| Context::new(&SHA256)).update(upload.as_bytes());
        }
        Some(hex::encode(self.digest?.finish().as_ref().get(..8)?))
    }
}

/// Whether a text's hash says little of it, since it changes with the times in a ZIP.
pub fn has_zip(text: &str) -> bool {
    PACKED.as_ref().is_some_and(|packed| packed.is_match(text))
}

/// A long token made of the CRCs of a ZIP's files, which leaves out their times. They stand at its end, so the start of
/// a long input gives none, and only its capture tells.
fn checksums(base64: &str) -> String {
    let zip = BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).unwrap_or_default();
    let sums = memchr::memmem::find_iter(&zip, b"PK\x01\x02").filter_map(|entry| zip.get(entry + 16..entry + 20));
    let sums: Vec<_> = BTreeSet::from_iter(sums).into_iter().flatten().copied().collect();
    crate::evidence::hash::sha256(&sums)
}

/// A number, or a token that is no word: it keeps changing between digits, capitals and small letters, or has just the
/// length of a nonce. A longer one is a payload.
fn varies(run: &[u8]) -> bool {
    const NONCE: usize = 32;
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    run.iter().all(u8::is_ascii_digit)
        || run.len() == NONCE && run.iter().all(u8::is_ascii_alphanumeric)
        || run.len() < NONCE && run.chunk_by(|a, b| class(a) == class(b)).count() >= 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_the_same_but_for_numbers_and_random_names() {
        let id = Script::of;
        assert_eq!(id("wget 192.0.2.1/a -O /tmp/x7Kq2mZp"), id("wget  198.51.100.77/a -O /tmp/Pw9bb3Lo\n"));
        assert_eq!(id(&format!("echo BECOME-{}", "ab".repeat(16))), id(&format!("echo BECOME-{}", "zq".repeat(16))));
        assert_ne!(id("sha256sum a"), id("md5sum a"));
        assert_ne!(id(&format!("echo {}", "aB3".repeat(20))), id(&format!("echo {}", "cD4".repeat(20))));
        assert_eq!(id(" "), None);
    }

    #[test]
    fn a_zip_in_a_script_counts_by_its_files_and_not_by_their_times() {
        let id = |time: u8, sum: u8| {
            let zip = [&b"PK\x03\x04\x14"[..], &[time; 40], b"PK\x01\x02", &[time; 12], &[sum; 4], &[0; 26]].concat();
            Script::of(&format!("data = '{}'", base64::prelude::BASE64_STANDARD.encode(zip)))
        };
        assert_eq!(id(1, 7), id(2, 7));
        assert_ne!(id(1, 7), id(1, 8));
    }
}
