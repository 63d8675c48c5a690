//! Address ranges and probe targets.

use std::{borrow::Cow, fmt, net::IpAddr, ops::Deref};

use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::ValueError;

/// Address ranges. A bare address stands for itself alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Cidrs(pub Vec<IpNet>);

impl Cidrs {
    const EXPECTED: &str = "must be an address or a CIDR, such as 192.0.2.7 or 10.0.0.0/8";

    /// An IPv4 address also matches in the mapped form that a dual-stack socket reports.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&address.to_canonical()))
    }
}

impl Deref for Cidrs {
    type Target = [IpNet];

    fn deref(&self) -> &[IpNet] {
        &self.0
    }
}

impl TryFrom<Vec<String>> for Cidrs {
    type Error = ValueError;

    fn try_from(texts: Vec<String>) -> Result<Self, ValueError> {
        let parse = |text: &String| {
            let range = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
            range.map(|range| range.trunc()).map_err(|_| ValueError::new(text, Self::EXPECTED))
        };
        texts.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }
}

impl JsonSchema for Cidrs {
    fn schema_name() -> Cow<'static, str> {
        "Cidrs".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "array",
            "maxItems": 256,
            "items": {
                "type": "string",
                "maxLength": 64,
                "x-kubernetes-validations": [{"rule": "isCIDR(self) || isIP(self)", "message": Self::EXPECTED}],
            },
        })
    }
}

/// A `host:port` that sandboxes must not reach. The host is an address, without brackets, or a name to resolve.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ProbeTarget {
    pub host: String,
    pub port: u16,
}

impl ProbeTarget {
    const EXPECTED: &str = "must be host:port, such as 192.0.2.7:443 or [2001:db8::7]:443";
}

impl TryFrom<String> for ProbeTarget {
    type Error = ValueError;

    fn try_from(text: String) -> Result<Self, ValueError> {
        let parsed = text.rsplit_once(':').and_then(|(host, port)| {
            let host = match host.strip_prefix('[') {
                Some(bracketed) => bracketed.strip_suffix(']').filter(|host| host.parse::<IpAddr>().is_ok())?,
                None => Some(host).filter(|host| !host.is_empty() && !host.contains(':'))?,
            };
            Some(Self { host: host.to_owned(), port: port.parse().ok().filter(|port| *port > 0)? })
        });
        parsed.ok_or_else(|| ValueError::new(&text, Self::EXPECTED))
    }
}

impl fmt::Display for ProbeTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&host_and_port(&self.host, self.port))
    }
}

/// Joins the two, with brackets around an IPv6 address.
pub fn host_and_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

impl From<ProbeTarget> for String {
    fn from(target: ProbeTarget) -> Self {
        target.to_string()
    }
}

impl JsonSchema for ProbeTarget {
    fn schema_name() -> Cow<'static, str> {
        "ProbeTarget".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let rule = "self.matches('^([a-zA-Z0-9.-]+|[[][0-9a-fA-F:.]+[]]):[1-9][0-9]{0,4}$') \
                    && int(self.substring(self.lastIndexOf(':') + 1)) <= 65535";
        json_schema!({
            "type": "string",
            "maxLength": 260,
            "x-kubernetes-validations": [{"rule": rule, "message": Self::EXPECTED}],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_take_bare_addresses_and_match_mapped_ones() {
        let ranges: Cidrs = serde_json::from_str(r#"["192.0.2.7", "10.1.2.3/8", "2001:db8::/32"]"#).unwrap();
        for (address, inside) in
            [("192.0.2.7", true), ("192.0.2.8", false), ("::ffff:10.9.9.9", true), ("2001:db8::1", true)]
        {
            assert_eq!(ranges.contains(address.parse().unwrap()), inside, "{address}");
        }
    }

    #[test]
    fn a_target_needs_a_host_and_a_port() {
        for text in ["192.0.2.7:443", "[2001:db8::7]:443", "db.example:5432"] {
            assert_eq!(ProbeTarget::try_from(text.to_owned()).unwrap().to_string(), text);
        }
        for text in ["192.0.2.7", "2001:db8::7", ":80", "db:0", "db:65536"] {
            assert!(ProbeTarget::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
