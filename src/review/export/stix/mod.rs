//! Sessions as a STIX 2.1 bundle: what each was seen to involve, and indicators with sightings for what it really did.

mod copies;
mod findings;

use std::collections::HashSet;
use std::io::Write;
use std::net::IpAddr;

use json_patch::merge;
use serde_json::{Value, json};
use uuid::Uuid;

use self::findings::Findings;
use crate::event::{Time, inert};
use crate::evidence::format::{Indicators, Metadata};
use crate::review::Result;
use crate::review::client::Client;
use crate::review::filter::Filter;
use crate::review::request::Request;

/// From the specification: every producer gives the same observable the same id.
const OBSERVABLES: Uuid = uuid::uuid!("00abedb4-aa42-466c-9c01-fed23315a9b7");
/// A Honeypot's identity is the same in every export, so no session can date it.
const IDENTITY_CREATED: &str = "2026-01-01T00:00:00.000Z";

/// What a thing had to do with a visit.
struct Role {
    label: &'static str,
    description: &'static str,
    indicator_type: &'static str,
    confidence: u8,
}

const SOURCE: Role = Role {
    label: "source",
    description: "It connected to a honeypot, and began a session there.",
    indicator_type: "malicious-activity",
    confidence: 85,
};
const DROPPED: Role = Role {
    label: "dropped",
    description: "A visitor of a honeypot brought or wrote this file.",
    indicator_type: "anomalous-activity",
    confidence: 50,
};
const CONTACTED: Role = Role {
    label: "contacted",
    description: "A visitor of a honeypot tried to reach it. The visitor chose it, so it may be innocent.",
    indicator_type: "anomalous-activity",
    confidence: 30,
};

struct Bundle<'a> {
    out: &'a mut dyn Write,
    written: HashSet<String>,
}

pub fn write(client: &Client, filter: Filter, out: &mut dyn Write) -> Result<()> {
    let sessions = client.each::<Metadata>(Request::Metadata { filter })?;
    write!(out, "{{\"type\":\"bundle\",\"id\":\"bundle--{}\"", Uuid::new_v4())?;
    let mut bundle = Bundle { out, written: HashSet::new() };
    for session in sessions {
        let session = session?;
        bundle.session(&session, &findings::load(client, &session)?)?;
    }
    // An empty list is not allowed.
    let end = if bundle.written.is_empty() { "}" } else { "\n]}" };
    Ok(writeln!(bundle.out, "{end}")?)
}

/// Each thing once, in its weightiest role. What was only mentioned has none.
fn involved(source: IpAddr, findings: &Findings) -> Vec<(Thing, Option<&'static Role>)> {
    let named = |found: &Indicators, role| {
        let addresses = found.addresses.iter().filter_map(|text| text.parse().ok()).map(address);
        let domains = found.domains.iter().map(|domain| Thing::valued("domain-name", domain));
        let urls = found.urls.iter().map(|url| Thing::valued("url", &uri(url)));
        addresses.chain(domains).chain(urls).map(|thing| (thing, role)).collect::<Vec<_>>()
    };
    let file = |sha256: &String| Thing {
        kind: "file",
        property: "hashes.'SHA-256'",
        value: sha256.clone(),
        fields: json!({"hashes": {"SHA-256": sha256}}),
    };
    let mut things = vec![(address(source), Some(&SOURCE))];
    things.extend(findings.dropped.iter().map(|sha256| (file(sha256), Some(&DROPPED))));
    things.extend(named(&findings.contacted, Some(&CONTACTED)).into_iter().chain(named(&findings.mentioned, None)));
    let mut seen = HashSet::new();
    things.retain(|(thing, _)| seen.insert(thing.value.clone()));
    things
}

impl Bundle<'_> {
    fn session(&mut self, session: &Metadata, findings: &Findings) -> Result<()> {
        let (origin, id) = (&session.origin, &session.session);
        let last = session.ended.or(findings.latest).unwrap_or(session.started).max(session.started);
        let (first, last) = (stamp(session.started), stamp(last));
        let sensor = origin.sensor();
        let name = json!({"name": format!("Skep honeypot {sensor}"), "identity_class": "system"});
        let identity = self.record("identity", &format!("{sensor} {IDENTITY_CREATED}"), [IDENTITY_CREATED; 2], name)?;

        let things = involved(origin.src_ip, findings);
        let (mut seen, mut mentioned) = (Vec::new(), Vec::new());
        for (thing, role) in &things {
            let observable = self.observable(thing.kind, &thing.fields)?;
            if role.is_some() { &mut seen } else { &mut mentioned }.push(observable);
        }
        if !session.username.is_empty() {
            seen.push(self.observable("user-account", &json!({"account_login": session.username}))?);
        }
        let mut observe = |name: &str, objects: Vec<String>, label: Option<&'static str>| {
            let labels: Vec<_> = label.into_iter().chain(session.ended.is_none().then_some("session-open")).collect();
            let observation = json!({
                "created_by_ref": identity, "first_observed": first, "last_observed": last, "number_observed": 1,
                "object_refs": objects, "labels": Some(labels).filter(|labels| !labels.is_empty()),
                "external_references": [{"source_name": "skep", "external_id": id}],
            });
            self.record("observed-data", name, [&first, &last], observation)
        };
        let observation = observe(id, seen, None)?;
        if !mentioned.is_empty() {
            observe(&format!("{id} text"), mentioned, Some("mentioned"))?;
        }

        // One indicator serves a day's sessions, since its `created` must not depend on which of them are exported.
        let day = format!("{}T00:00:00.000Z", session.started.date());
        for (Thing { kind, property, value, .. }, role) in things {
            let Some(role) = role else { continue };
            let pattern = format!("[{kind}:{property} = '{}']", value.replace('\\', r"\\").replace('\'', r"\'"));
            let indicator = json!({
                "created_by_ref": identity, "name": value, "description": role.description, "labels": [role.label],
                "indicator_types": [role.indicator_type], "confidence": role.confidence,
                "pattern": pattern, "pattern_type": "stix", "valid_from": day,
            });
            let name = format!("{sensor} {day} {} {pattern}", role.label);
            let indicator = self.record("indicator", &name, [&day; 2], indicator)?;
            let sighting = json!({
                "created_by_ref": identity, "sighting_of_ref": indicator, "first_seen": first, "last_seen": last,
                "count": 1, "observed_data_refs": [observation], "where_sighted_refs": [identity],
            });
            self.record("sighting", &format!("{observation} {indicator}"), [&first, &last], sighting)?;
        }
        Ok(())
    }

    fn observable(&mut self, kind: &str, fields: &Value) -> Result<String> {
        self.object(kind, Uuid::new_v5(&OBSERVABLES, fields.to_string().as_bytes()), fields)
    }

    /// Its id follows from `name`, so that importing two exports doubles nothing. STIX asks for the form of version 4.
    fn record(&mut self, kind: &str, name: &str, [created, modified]: [&str; 2], mut fields: Value) -> Result<String> {
        let digest = Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("skep.dev/{kind}/{name}").as_bytes());
        merge(&mut fields, &json!({"created": created, "modified": modified}));
        self.object(kind, uuid::Builder::from_random_bytes(digest.into_bytes()).into_uuid(), &fields)
    }

    /// Leaves out the fields that are null.
    fn object(&mut self, kind: &str, id: Uuid, fields: &Value) -> Result<String> {
        let id = format!("{kind}--{id}");
        let start = if self.written.is_empty() { ",\"objects\":[" } else { "," };
        if self.written.insert(id.clone()) {
            let mut object = json!({"type": kind, "spec_version": "2.1", "id": id});
            merge(&mut object, fields);
            write!(self.out, "{start}\n{}", inert(object.to_string()))?;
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

fn stamp(time: Time) -> String {
    format!("{:.3}", time.0)
}
