//! Puts the simulated internet's CA where TLS libraries look.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::guest::boxfs;
use crate::wire::description::Authority;

const DIRECTORY: &str = "/etc/ssl/certs";
/// The bundles of Debian and Alpine, of Red Hat and of SUSE. The first is made if the image has none.
const BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// Returns the paths that it has changed.
pub fn install(Authority { name, pem }: &Authority) -> io::Result<Vec<PathBuf>> {
    let mut written: Vec<_> = BUNDLES.iter().filter_map(|path| Path::new(path).canonicalize().ok()).collect();
    written.sort();
    written.dedup();
    if written.is_empty() {
        written.push(BUNDLES[0].into());
    }
    // `update-ca-certificates` keeps what it finds here.
    let stem = name.replace(' ', "_");
    let own = PathBuf::from(format!("/usr/local/share/ca-certificates/{stem}.crt"));
    written.push(own.clone());
    written.iter().try_for_each(|path| boxfs::append(path, pem, 0o644))?;
    std::fs::create_dir_all(DIRECTORY)?;
    for link in [format!("{stem}.pem"), format!("{:08x}.0", subject_hash(name))] {
        let link = Path::new(DIRECTORY).join(link);
        symlink(&own, &link)?;
        written.push(link);
    }
    Ok(written)
}

/// OpenSSL finds a CA in a directory by this digest of its subject, in lower case and without the outer sequence.
fn subject_hash(common_name: &str) -> u32 {
    let length = common_name.len() as u8;
    let header = [0x31, length + 9, 0x30, length + 7, 0x06, 0x03, 0x55, 0x04, 0x03, 0x0c, length];
    let subject = [&header, common_name.to_ascii_lowercase().as_bytes()].concat();
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, &subject);
    digest.as_ref().first_chunk().copied().map_or(0, u32::from_le_bytes)
}

#[cfg(test)]
mod tests {
    /// From `openssl x509 -subject_hash`.
    #[test]
    fn a_subject_has_the_hash_that_openssl_gives_it() {
        assert_eq!(super::subject_hash("Example Root CA 2"), 0x2228_1b92);
    }
}
