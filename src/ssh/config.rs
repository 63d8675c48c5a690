//! What the server offers: Debian 12's OpenSSH, in its order, and after that what old clients need.

use std::borrow::Cow;
use std::time::Duration;

use russh::keys::{Algorithm, EcdsaCurve, HashAlg, PrivateKey};
use russh::server::Config;
use russh::{MethodKind, MethodSet, Preferred, SshId, cipher, compression, kex, mac};

use crate::api::SshSpec;
use crate::event::Offer;

/// Refused logins on one connection. OpenSSH allows 6; each further guess is evidence.
pub(super) const MAX_ATTEMPTS: usize = 20;

const KEX: &[kex::Name] = &[
    kex::SNTRUP761X25519_SHA512,
    kex::SNTRUP761X25519_SHA512_OPENSSH,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_GEX_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_G18_SHA512,
    kex::DH_G14_SHA256,
    kex::DH_G14_SHA1,
    kex::DH_GEX_SHA1,
    kex::DH_G1_SHA1,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_SERVER,
];
const HOST_KEYS: &[Algorithm] = &[
    Algorithm::Rsa { hash: Some(HashAlg::Sha512) },
    Algorithm::Rsa { hash: Some(HashAlg::Sha256) },
    Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 },
    Algorithm::Ecdsa { curve: EcdsaCurve::NistP384 },
    Algorithm::Ecdsa { curve: EcdsaCurve::NistP521 },
    Algorithm::Ed25519,
    Algorithm::Rsa { hash: None },
];
const CIPHERS: &[cipher::Name] = &[
    cipher::CHACHA20_POLY1305,
    cipher::AES_128_CTR,
    cipher::AES_192_CTR,
    cipher::AES_256_CTR,
    cipher::AES_128_GCM,
    cipher::AES_256_GCM,
    cipher::AES_128_CBC,
    cipher::AES_192_CBC,
    cipher::AES_256_CBC,
    cipher::TRIPLE_DES_CBC,
];
const MACS: &[mac::Name] = &[
    mac::HMAC_SHA256_ETM,
    mac::HMAC_SHA512_ETM,
    mac::HMAC_SHA1_ETM,
    mac::HMAC_SHA256,
    mac::HMAC_SHA512,
    mac::HMAC_SHA1,
];
const COMPRESSION: &[compression::Name] = &[compression::NONE, compression::ZLIB_LEGACY];

const METHODS: &[MethodKind] = &[MethodKind::PublicKey, MethodKind::Password, MethodKind::KeyboardInteractive];
const DEBIANS_METHODS: &[MethodKind] = &[MethodKind::PublicKey, MethodKind::Password];
/// Clients that try keyboard-interactive whether or not it is offered, and scanners, which never log in.
const HEEDLESS: [&str; 5] = ["paramiko", "Nmap", "ZGrab", "ssh-audit", "masscan"];

/// Debian's sshd lacks keyboard-interactive. It is offered all the same to clients that would otherwise not try it.
pub(super) fn methods(client_version: &str) -> MethodSet {
    if HEEDLESS.iter().any(|name| client_version.contains(name)) { DEBIANS_METHODS } else { METHODS }.into()
}

/// Whether the algorithms that a client's offer leads to are slow ones: any but elliptic curves.
pub(super) fn is_costly(config: &Config, offer: &Offer) -> bool {
    let ours = &config.preferred;
    let kex = offer.kex_algorithms.iter().find(|name| ours.kex.iter().any(|own| own.as_ref() == *name));
    let key = offer.host_key_algorithms.iter().find(|name| ours.key.iter().any(|own| own.as_str() == *name));
    kex.is_some_and(|kex| !kex.starts_with("curve25519") && !kex.starts_with("ecdh"))
        || key.is_some_and(|key| key.contains("rsa"))
}

pub(super) fn server(spec: &SshSpec, keys: Vec<PrivateKey>) -> Config {
    let held = |algorithm: &&Algorithm| {
        keys.iter()
            .any(|key| key.algorithm() == **algorithm || key.algorithm().is_rsa() && (*algorithm).clone().is_rsa())
    };
    Config {
        server_id: SshId::Standard(spec.server_version.clone().into()),
        methods: METHODS.into(),
        auth_rejection_time: Duration::ZERO,
        auth_rejection_time_initial: Some(Duration::ZERO),
        preferred: Preferred {
            kex: Cow::Borrowed(KEX),
            key: HOST_KEYS.iter().filter(held).cloned().collect(),
            host_key_certificates: Cow::Borrowed(&[]),
            cipher: Cow::Borrowed(CIPHERS),
            mac: Cow::Borrowed(MACS),
            compression: Cow::Borrowed(COMPRESSION),
        },
        keys,
        // russh counts a client's first question, which methods there are, as a refusal.
        max_auth_attempts: MAX_ATTEMPTS + 1,
        // Keepalives reset russh's timer, so the session keeps its own.
        inactivity_timeout: None,
        channel_buffer_size: 4,
        ..Config::default()
    }
}
