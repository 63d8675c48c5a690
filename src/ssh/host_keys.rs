//! The host keys: the owner's, from a Secret, or else made once and kept on the volume.

use std::path::{Path, PathBuf};
use std::{fs, io};

use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::RsaKeypair;
use russh::keys::{Algorithm, EcdsaCurve, PrivateKey, decode_secret_key};

use crate::evidence::store::replace;

/// What `ssh-keygen` makes by default.
const RSA_BITS: usize = 3072;

#[derive(Debug, thiserror::Error)]
pub enum HostKeyError {
    #[error("cannot read or write the host key {path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("{path} is no private key without a passphrase, as `ssh-keygen -N ''` makes: {source}")]
    Unreadable { path: PathBuf, source: russh::keys::Error },
    #[error("the Secret that ssh.hostKeySecret names holds no private key")]
    EmptySecret,
    #[error("cannot make a host key: {0}")]
    Generate(#[from] russh::keys::ssh_key::Error),
}

/// `secret` is where the owner's Secret is mounted, if there is one; `private` is the listener's own directory.
pub fn host_keys(secret: Option<&Path>, private: &Path) -> Result<Vec<PrivateKey>, HostKeyError> {
    match secret {
        Some(directory) => from_secret(directory),
        None => ["rsa", "ecdsa", "ed25519"].into_iter().map(|kind| lasting(private, kind)).collect(),
    }
}

fn from_secret(directory: &Path) -> Result<Vec<PrivateKey>, HostKeyError> {
    let listing = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.map_err(|source| HostKeyError::Io { path: directory.into(), source })?;
    paths.retain(|path| path.is_file() && path.extension().is_none_or(|ending| ending != "pub"));
    paths.sort();
    let keys = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() { Err(HostKeyError::EmptySecret) } else { Ok(keys) }
}

fn read(path: &Path) -> Result<PrivateKey, HostKeyError> {
    let text = fs::read_to_string(path).map_err(|source| HostKeyError::Io { path: path.into(), source })?;
    decode_secret_key(&text, None).map_err(|source| HostKeyError::Unreadable { path: path.into(), source })
}

fn lasting(private: &Path, kind: &str) -> Result<PrivateKey, HostKeyError> {
    let path = private.join(format!("ssh_host_{kind}_key"));
    if path.exists() {
        return read(&path);
    }
    let key = match kind {
        "rsa" => RsaKeypair::random(&mut rand::rng(), RSA_BITS)?.into(),
        "ecdsa" => PrivateKey::random(&mut rand::rng(), Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 })?,
        _ => PrivateKey::random(&mut rand::rng(), Algorithm::Ed25519)?,
    };
    replace(&path, key.to_openssh(LineEnding::LF)?.as_bytes())
        .and_then(|()| fs::File::open(&path)?.sync_all())
        .map_err(|source| HostKeyError::Io { path, source })?;
    Ok(key)
}
