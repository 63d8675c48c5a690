//! The CA that boxes trust, and the server's side of TLS, with a certificate for whichever name is asked for.

use std::io;
use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use rand::seq::IndexedRandom;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::{Acceptor, NoServerSessionStorage};
use serde::{Deserialize, Serialize};
use tokio_rustls::LazyConfigAcceptor;

use super::call::{Call, Io};
use super::raw::{Overheard, put_back};
use super::tls_loss;
use crate::api::host_and_port;
use crate::event::Body;
use crate::evidence::private;
use crate::wire::description;
use crate::{Locked, tls_provider};

const FILE: &str = "authority.json";
const CACHED: NonZero<usize> = NonZero::new(256).unwrap();
/// A name that every Honeypot shared would give them all away.
const NAME_PARTS: [&[&str]; 4] = [
    &["Atlas", "Meridian", "Northern", "Summit", "Harbor", "Keystone", "Vantage", "Cardinal", "Alpine", "Orbis"],
    &["Trust", "Secure", "Global", "Identity", "Assured", "Public"],
    &["Root CA", "TLS Root", "ECC Root CA", "Root"],
    &["G2", "G3", "R1", "R4", "E1", "E2", "X3"],
];

pub(super) struct Authority {
    public: description::Authority,
    issuer: Issuer<'static, KeyPair>,
    /// All servers have the same key.
    server_key: KeyPair,
    /// By name, each with the day on which it was made.
    servers: Mutex<LruCache<(String, i64), Arc<ServerConfig>>>,
}

/// The CA outlasts the listener, since a visitor who returns may bring a trust store back.
#[derive(Serialize, Deserialize)]
struct Kept {
    public: description::Authority,
    key: String,
}

impl Authority {
    pub fn kept_in(directory: &Path) -> io::Result<Self> {
        let Kept { public, key } = private::keep(&directory.join(FILE), || draw().map_err(io::Error::other))?;
        let (key, server_key) = (KeyPair::from_pem(&key), KeyPair::generate());
        Ok(Self {
            issuer: Issuer::new(root(&public.name), key.map_err(io::Error::other)?),
            server_key: server_key.map_err(io::Error::other)?,
            servers: Mutex::new(LruCache::new(CACHED)),
            public,
        })
    }

    pub fn public(&self) -> description::Authority {
        self.public.clone()
    }

    /// Shakes hands with a client that has sent `start`. The error is the first of what was read.
    pub async fn accept<'a>(
        &self,
        start: Vec<u8>,
        client: Box<dyn Io + 'a>,
        call: &mut Call,
    ) -> Result<Box<dyn Io + 'a>, Vec<u8>> {
        let read = Overheard::default();
        let whole = tls_loss::watch(call.allowance.clone(), read.tap(put_back(start, client)));
        let handshake = async {
            let hello = LazyConfigAcceptor::new(Acceptor::default(), whole).await.ok()?;
            call.server_name = hello.client_hello().server_name().map(str::to_lowercase);
            if let Some(name) = call.server_name.as_ref().filter(|name| **name != call.host) {
                let target = host_and_port(name, call.port).into();
                call.record(Body::NetworkAnswered { kind: "tls".into(), target, count: 1 }).ok()?;
            }
            let name = call.server_name.as_ref().unwrap_or(&call.host);
            let server = call.allowance.take_certificate(name, call.kind()).then(|| self.server(name))??;
            hello.into_stream(server).await.inspect_err(|error| tls_loss::note_fault(&call.allowance, error)).ok()
        };
        let stream = handshake.await.ok_or_else(|| read.take())?;
        call.is_tls = true;
        Ok(Box::new(stream))
    }

    fn server(&self, name: &str) -> Option<Arc<ServerConfig>> {
        let key = (name.to_owned(), Timestamp::now().as_second() / 86_400);
        if let Some(known) = self.servers.locked().get(&key) {
            return Some(known.clone());
        }
        let mut params = CertificateParams::new([name.to_owned()]).ok()?;
        params.distinguished_name = named(name);
        (params.not_before, params.not_after) = (day(-30).into(), day(60).into());
        params.serial_number = Some(rand::random::<u64>().into());
        params.use_authority_key_identifier_extension = true;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = params.signed_by(&self.server_key, &self.issuer).ok()?;
        let private = PrivatePkcs8KeyDer::from(self.server_key.serialize_der());
        let config = ServerConfig::builder_with_provider(tls_provider().into())
            .with_safe_default_protocol_versions()
            .ok()?
            .with_no_client_auth();
        let mut config = config.with_single_cert(vec![certificate.into()], private.into()).ok()?;
        (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        Some(self.servers.locked().get_or_insert(key, || config.into()).clone())
    }
}

fn draw() -> Result<Kept, rcgen::Error> {
    let name = NAME_PARTS.map(|words| words.choose(&mut rand::rng()).copied().unwrap_or_default()).join(" ");
    let (key, mut params, age) = (KeyPair::generate()?, root(&name), rand::random_range(1500..3000));
    (params.not_before, params.not_after) = (day(-age).into(), day(25 * 365 - age).into());
    let pem = params.self_signed(&key)?.pem();
    Ok(Kept { public: description::Authority { name, pem }, key: key.serialize_pem() })
}

fn root(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = named(name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

fn named(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

/// That many days from now.
fn day(offset: i64) -> std::time::SystemTime {
    Timestamp::now().checked_add(SignedDuration::from_hours(24 * offset)).unwrap_or_default().into()
}
