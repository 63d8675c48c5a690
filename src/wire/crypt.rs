//! The password hashes of `/etc/shadow`, as the listener and the guest both read them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use yescrypt::PasswordVerifier;

/// The longest password that is hashed; the SHA schemes take time by its square.
pub(crate) const PASSWORD_LIMIT: usize = 256;

/// Whether it is a hash that is known, at no more than the cost that distributions give it.
pub(crate) fn is_affordable(hash: &str) -> bool {
    let within = |number: &str, limit: u32| number.parse().is_ok_and(|number: u32| number <= limit);
    match hash.split('$').collect::<Vec<_>>().as_slice() {
        // In yescrypt's alphabet, `9` is N = 4,096 and `T` is r = 32: 16 MiB.
        ["", "y", cost, _, _] => matches!(cost.as_bytes(), [b'j', b'.'..=b'9', b'.'..=b'T']),
        ["", "1" | "5" | "6", salt, _] => !salt.starts_with("rounds="),
        ["", "5" | "6", rounds, _, _] => rounds.strip_prefix("rounds=").is_some_and(|rounds| within(rounds, 10_000)),
        ["", "2a" | "2b" | "2y", cost, _] => within(cost, 10),
        [des] => des.len() == 13 && des.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./".contains(&byte)),
        _ => false,
    }
}

pub(crate) fn verify(password: &[u8], hash: &str) -> bool {
    match hash {
        _ if password.len() > PASSWORD_LIMIT || !is_affordable(hash) => false,
        _ if hash.starts_with("$y$") => yescrypt::Yescrypt::default().verify_password(password, hash).is_ok(),
        _ => pwhash::unix::verify(password, hash),
    }
}

/// A SHA-512 hash, whose salt follows from `key`. Debian's own scheme would take 16 MiB, and delay the first command.
pub(crate) fn hash(password: &[u8], key: impl Hash) -> String {
    let setting = format!("$6${}", letters(key, 16));
    let hashed = (password.len() <= PASSWORD_LIMIT).then(|| pwhash::unix::crypt(password, &setting).ok());
    hashed.flatten().unwrap_or_else(|| unknown(setting))
}

/// What looks like such a hash, of a password that nobody knows.
pub(crate) fn unknown(key: impl Hash) -> String {
    format!("$6${}${}.", letters(&key, 16), letters((&key, "hash"), 85))
}

fn letters(key: impl Hash, count: usize) -> String {
    const ALPHABET: &[u8] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    let rolls = (0..count).map(|index| BuildHasherDefault::<DefaultHasher>::new().hash_one((&key, index)));
    rolls.filter_map(|roll| ALPHABET.get(roll as usize % 64)).map(|letter| char::from(*letter)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_takes_its_own_password_and_no_other() {
        let hashed = hash(b"p\xe4ss", 1);
        assert!(verify(b"p\xe4ss", &hashed) && !verify(b"pass", &hashed) && !verify(b"", &unknown(1)));
        assert_eq!(unknown(1).len(), hashed.len());
    }

    #[test]
    fn a_hash_that_would_cost_more_than_a_distributions_own_is_not_kept() {
        for hash in ["$y$j9T$salt$hash", "$6$salt$hash", "$6$rounds=10000$salt$hash", "$2b$10$hash", "abcdefghijklm"] {
            assert!(is_affordable(hash), "{hash}");
        }
        for hash in ["$y$jFT$salt$hash", "$y$j9T..$salt$hash", "$6$rounds=999999999$salt", "$2b$31$hash", "*", "!", ""]
        {
            assert!(!is_affordable(hash), "{hash}");
        }
    }
}
