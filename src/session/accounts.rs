//! What a first command would otherwise wait for each time: its user's home, and the hash of their password.

use std::num::NonZero;
use std::sync::Mutex;

use lru::LruCache;

use crate::event::Text;
use crate::wire::{Raw, crypt};
use crate::{Locked, off_worker};

/// Of each kind. Bots bring few users, and mostly the same passwords.
const REMEMBERED: NonZero<usize> = NonZero::new(512).unwrap();

/// A user in a fresh box of one image.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Newcomer {
    pub image_digest: String,
    pub user: String,
}

pub(super) struct Accounts {
    /// The machine's, from which each salt follows.
    seed: u64,
    homes: Mutex<LruCache<Newcomer, Text>>,
    hashes: Mutex<LruCache<(String, Raw), String>>,
}

impl Accounts {
    pub fn new(seed: u64) -> Self {
        Self { seed, homes: LruCache::new(REMEMBERED).into(), hashes: LruCache::new(REMEMBERED).into() }
    }

    pub fn home(&self, newcomer: &Newcomer) -> Option<Text> {
        self.homes.locked().get(newcomer).cloned()
    }

    /// For what a box has said before any visitor ran in it.
    pub fn note_home(&self, newcomer: Newcomer, home: Text) {
        self.homes.locked().put(newcomer, home);
    }

    pub fn hash(&self, user: &str, password: &Raw) -> String {
        // All that are too long have one hash.
        let key =
            (user.to_owned(), Raw::copy_from_slice(&password.slice(..password.len().min(crypt::PASSWORD_LIMIT + 1))));
        let known = self.hashes.locked().get(&key).cloned();
        known.unwrap_or_else(|| {
            let hash = off_worker(|| crypt::hash(&key.1, (self.seed, user)));
            self.hashes.locked().put(key, hash.clone());
            hash
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_user_and_password_have_their_own_hash() {
        let accounts = Accounts::new(1);
        let hashes =
            [("a", "x"), ("a", "y"), ("b", "x"), ("a", "x")].map(|(user, word)| accounts.hash(user, &word.into()));
        assert_eq!(hashes.each_ref().map(|hash| crypt::verify(b"x", hash)), [true, false, true, true]);
        assert!(hashes[0] != hashes[2] && hashes[0] == hashes[3] && hashes[0] == crypt::hash(b"x", (1u64, "a")));
    }
}
