//! Sessions as a STIX 2.1 bundle: what each was seen to involve, and an indicator with sightings for each such thing.

use std::collections::HashSet;
use std::io::{self, Write};
use std::net::IpAddr;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::event::{Time, inert};
use crate::evidence::format::Metadata;
use crate::review::Result;

/// From the specification: every producer gives the same observable the same id.
const OBSERVABLES: Uuid = uuid::uuid!("00abedb4-aa42-466c-9c01-fed23315a9b7");

struct Bundle<'a> {
    out: &'a mut dyn Write,
    written: HashSet<String>,
}

pub fn write(sessions: impl Iterator<Item = io::Result<Metadata>>, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{\"type\":\"bundle\",\"id\":\"bundle--{}\"", Uuid::new_v4())?;
    let mut bundle = Bundle { out, written: HashSet::new() };
    for session in sessions {
        bundle.session(&session?)?;
    }
    // An empty list is not allowed.
    let end = if bundle.written.is_empty() { "}" } else { "\n]}" };
    Ok(writeln!(bundle.out, "{end}")?)
}

impl Bundle<'_> {
    fn session(&mut self, session: &Metadata) -> Result<()> {
        let (origin, found) = (&session.origin, &session.indicators);
        let (first, last) =
            (stamp(session.started), stamp(session.ended.unwrap_or(session.started).max(session.started)));
        let sensor = format!("{}/{}", origin.namespace, origin.honeypot);
        let name = json!({"name": format!("Skep honeypot {sensor}"), "identity_class": "system"});
        let identity = self.record("identity", &sensor, &first, name)?;

        let mut things = vec![address(origin.src_ip)];
        things.extend(found.addresses.iter().filter_map(|text| text.parse().ok()).map(address));
        things.extend(found.domains.iter().map(|domain| Thing::valued("domain-name", domain)));
        things.extend(found.urls.iter().map(|url| Thing::valued("url", &uri(url))));
        things.extend(found.hashes.iter().map(|sha256| Thing {
            kind: "file",
            property: "hashes.'SHA-256'",
            value: sha256.clone(),
            fields: json!({"hashes": {"SHA-256": sha256}}),
        }));
        let mut named = HashSet::new();
        things.retain(|thing| named.insert(thing.value.clone()));

        let mut seen =
            things.iter().map(|thing| self.observable(thing.kind, &thing.fields)).collect::<Result<Vec<_>>>()?;
        if !session.username.is_empty() {
            seen.push(self.observable("user-account", &json!({"account_login": session.username}))?);
        }
        let observation = json!({
            "created_by_ref": identity, "first_observed": first, "last_observed": last, "number_observed": 1,
            "object_refs": seen, "external_references": [{"source_name": "skep", "external_id": session.session}],
        });
        let observation = self.record("observed-data", &session.session, &first, observation)?;

        for Thing { kind, property, value, .. } in things {
            let pattern = format!("[{kind}:{property} = '{}']", value.replace('\\', r"\\").replace('\'', r"\'"));
            let indicator = json!({
                "created_by_ref": identity, "name": value, "description": "Seen in a visit to a honeypot.",
                "indicator_types": ["anomalous-activity"], "pattern": pattern, "pattern_type": "stix", "valid_from": first,
            });
            let indicator = self.record("indicator", &format!("{sensor} {pattern}"), &first, indicator)?;
            let sighting = json!({
                "created_by_ref": identity, "sighting_of_ref": indicator, "first_seen": first, "last_seen": last,
                "count": 1, "observed_data_refs": [observation], "where_sighted_refs": [identity],
            });
            self.record("sighting", &format!("{observation} {indicator}"), &first, sighting)?;
        }
        Ok(())
    }

    fn observable(&mut self, kind: &str, fields: &Value) -> Result<String> {
        self.object(kind, Uuid::new_v5(&OBSERVABLES, fields.to_string().as_bytes()), fields.clone())
    }

    /// Its id follows from `name`, so that importing two exports doubles nothing. STIX asks for the form of version 4.
    fn record(&mut self, kind: &str, name: &str, time: &str, mut fields: Value) -> Result<String> {
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("skep.dev/{kind}/{name}").as_bytes());
        set(&mut fields, [("created", time), ("modified", time)]);
        self.object(kind, uuid::Builder::from_random_bytes(digest.into_bytes()).into_uuid(), fields)
    }

    fn object(&mut self, kind: &str, id: Uuid, mut fields: Value) -> Result<String> {
        let id = format!("{kind}--{id}");
        let start = if self.written.is_empty() { ",\"objects\":[" } else { "," };
        if self.written.insert(id.clone()) {
            set(&mut fields, [("type", kind), ("spec_version", "2.1"), ("id", &id)]);
            write!(self.out, "{start}\n{}", inert(fields.to_string()))?;
        }
        Ok(id)
    }
}

struct Thing {
    kind: &'static str,
    property: &'static str,
    value: String,
    fields: Value,
}

impl Thing {
    fn valued(kind: &'static str, value: &str) -> Self {
        Self { kind, property: "value", value: value.into(), fields: json!({"value": value}) }
    }
}

fn address(address: IpAddr) -> Thing {
    Thing::valued(if address.is_ipv4() { "ipv4-addr" } else { "ipv6-addr" }, &address.to_string())
}

/// STIX takes only URLs that RFC 3986 allows, and a shell script's need not be such.
fn uri(url: &str) -> String {
    let has_ipv6_host = url.split_once("://").is_some_and(|(_, host)| host.starts_with('['));
    let (start, rest) = url.split_at(url.find(']').filter(|_| has_ipv6_host).map_or(0, |end| end + 1));
    let (mut uri, mut fragment) = (start.to_owned(), false);
    for (index, byte) in rest.bytes().enumerate() {
        let allowed = match byte {
            b'%' => rest.as_bytes().get(index + 1..index + 3).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)),
            b'#' => !std::mem::replace(&mut fragment, true),
            _ => byte.is_ascii_alphanumeric() || b"-._~:/?@!$&'()*+,;=".contains(&byte),
        };
        match allowed {
            true => uri.push(byte.into()),
            false => uri.push_str(percent_encoding::percent_encode_byte(byte)),
        }
    }
    uri
}

fn set<const N: usize>(object: &mut Value, fields: [(&str, &str); N]) {
    if let Some(object) = object.as_object_mut() {
        object.extend(fields.map(|(name, value)| (name.into(), value.into())));
    }
}

fn stamp(time: Time) -> String {
    format!("{:.3}", time.0)
}
