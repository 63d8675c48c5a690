//! The keys and password hashes that visitors left behind, and what checking them may cost.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use crate::Locked;
use crate::event::source_of;
use crate::evidence::format::Metadata;
use crate::evidence::hash::sha256;
use crate::recorder::indicators::public_keys;
use crate::recorder::observe::SHADOW;
use crate::wire::crypt::{self, PASSWORD_LIMIT, is_affordable};

/// The most credentials kept: in all, and of one source. The oldest go first.
const MOST: usize = 1024;
const MOST_PER_SOURCE: usize = 32;
const LONGEST: usize = 4096;
/// The most hashes that one password is checked against: its source's own first, then the newest.
const TRIED: usize = 4;
/// One hash is computed at a time. A login that would wait longer for its turn is decided by the rules alone.
const TURN_TIMEOUT: Duration = Duration::from_secs(2);
const REMEMBERED: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Credential {
    user: String,
    /// A public key, or a password hash.
    pub secret: String,
    pub session: String,
    source: IpAddr,
}

/// Newest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Planted(VecDeque<Credential>);

/// The credentials in `content`, the file at `path`, that are not in `known`.
pub(super) fn added(planter: &Metadata, path: &str, known: &str, content: &str) -> Vec<Credential> {
    let found: Vec<(&str, String)> = if path == SHADOW {
        let entries = content.lines().filter_map(|line| line.split_once(':'));
        let hashes = entries.filter_map(|(user, rest)| Some((user, rest.split(':').next()?)));
        hashes.filter(|(_, hash)| is_affordable(hash)).map(|(user, hash)| (user, hash.into())).collect()
    } else {
        let user = match path.split('/').collect::<Vec<_>>().as_slice() {
            ["", "root", ..] => "root",
            ["", "home", user, ..] => user,
            _ => &planter.username,
        };
        content.lines().filter(|line| !line.starts_with('#')).flat_map(public_keys).map(|key| (user, key)).collect()
    };
    let source = source_of(planter.origin.src_ip);
    let added =
        found.into_iter().filter(|(user, secret)| user.len() + secret.len() <= LONGEST && !known.contains(secret));
    let credential =
        |(user, secret): (&str, _)| Credential { user: user.into(), secret, session: planter.session.clone(), source };
    added.take(MOST_PER_SOURCE).map(credential).collect()
}

impl Planted {
    /// Keeps what `source` has planted. Says whether any of it was new.
    pub fn keep(&mut self, added: Vec<Credential>, source: IpAddr) -> bool {
        let mut changed = false;
        for new in added {
            let is_same = |kept: &Credential| kept.user == new.user && kept.secret == new.secret;
            if !self.0.iter().any(|kept| is_same(kept) && kept.session == new.session) {
                self.0.retain(|kept| !is_same(kept));
                self.0.push_front(new);
                changed = true;
            }
        }
        let mut theirs = 0;
        self.0.retain(|kept| {
            theirs += usize::from(kept.source == source);
            kept.source != source || theirs <= MOST_PER_SOURCE
        });
        self.0.truncate(MOST);
        changed
    }

    pub fn planter_of_key(&self, user: &str, key: &str) -> Option<String> {
        self.0.iter().find(|kept| kept.user == user && kept.secret == key).map(|kept| kept.session.clone())
    }

    pub fn hashes(&self, address: IpAddr, user: &str) -> Vec<Credential> {
        let mut hashes: Vec<_> = self.0.iter().filter(|kept| kept.user == user && !kept.secret.contains(' ')).collect();
        hashes.sort_by_key(|kept| kept.source != source_of(address));
        hashes.into_iter().take(TRIED).cloned().collect()
    }
}

pub(super) struct Checker {
    turn: Semaphore,
    /// Visitors try the same passwords over and over.
    answers: Mutex<HashMap<String, bool>>,
}

impl Default for Checker {
    fn default() -> Self {
        Self { turn: Semaphore::new(1), answers: Mutex::default() }
    }
}

impl Checker {
    pub async fn verify(&self, password: &[u8], hash: &str) -> bool {
        let question = sha256(&[hash.as_bytes(), b":", password].concat());
        if let Some(answer) = self.answers.locked().get(&question) {
            return *answer;
        }
        if password.len() > PASSWORD_LIMIT {
            return false;
        }
        let Ok(_turn) = tokio::time::timeout(TURN_TIMEOUT, self.turn.acquire()).await else { return false };
        let (password, hash) = (password.to_vec(), hash.to_owned());
        let answer = tokio::task::spawn_blocking(move || crypt::verify(&password, &hash)).await.unwrap_or(false);
        let mut answers = self.answers.locked();
        if answers.len() >= REMEMBERED {
            answers.clear();
        }
        answers.insert(question, answer);
        answer
    }
}
