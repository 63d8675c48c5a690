//! The URL that a request was meant for.

use std::net::{Ipv4Addr, Ipv6Addr};

use hyper::Uri;
use hyper::http::uri::Authority;

use crate::wire::dns::is_made_up;

/// What is known of the connection.
pub struct Dialled<'a> {
    pub host: &'a str,
    pub port: u16,
    pub is_tls: bool,
}

/// The host is the one that the request names, and the port the one that was dialled.
pub fn meant(target: &Uri, host_header: Option<&[u8]>, Dialled { host, port, is_tls }: Dialled) -> String {
    let path = target.path_and_query().map(|it| it.as_str()).filter(|path| path.starts_with('/')).unwrap_or("/");
    // To a proxy, a request names all of its URL.
    if let Some(authority) = target.authority() {
        let scheme = target.scheme_str().unwrap_or("https").to_ascii_lowercase();
        return join(&scheme, authority.host(), authority.port_u16(), path);
    }
    // Through `ssh -L`, a client names its own end of the tunnel. One that looked a name up may give its made-up address.
    let says_nothing = |host: &str| match host.parse::<Ipv4Addr>() {
        Ok(address) => address.is_loopback() || is_made_up(address),
        Err(_) => ["", "localhost", "[::1]"].contains(&host),
    };
    let named = host_header.and_then(|value| Authority::try_from(value).ok());
    let named = named.as_ref().map(Authority::host).filter(|host| !says_nothing(host));
    let dialled = match host.parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]"),
        Err(_) => host.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"-._".contains(letter), "_"),
    };
    join(if is_tls { "https" } else { "http" }, named.unwrap_or(&dialled), Some(port), path)
}

fn join(scheme: &str, host: &str, port: Option<u16>, path: &str) -> String {
    let port = port.filter(|port| !matches!((scheme, port), ("http", 80) | ("https", 443)));
    format!("{scheme}://{}{}{path}", host.to_ascii_lowercase(), port.map(|port| format!(":{port}")).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_the_named_host_and_the_dialled_port_unless_that_is_the_schemes() {
        for (target, header, (host, port, is_tls), url) in [
            ("/a?b", Some("Files.Test"), ("x", 80, false), "http://files.test/a?b"),
            ("/", Some("files.test:443"), ("x", 443, true), "https://files.test/"),
            ("/", Some("files.test"), ("x", 443, false), "http://files.test:443/"),
            ("/", None, ("2001:db8::1", 81, false), "http://[2001:db8::1]:81/"),
            ("/", Some("127.0.0.1:18080"), ("web.test", 80, false), "http://web.test/"),
            ("/", Some("198.18.0.7"), ("files.test", 80, false), "http://files.test/"),
            ("/", Some("127.test"), ("x", 80, false), "http://127.test/"),
            ("/", Some("a b/c"), ("a/b@c", 80, false), "http://a_b_c/"),
            ("*", Some("u:p@files.test"), ("x", 80, false), "http://files.test/"),
            ("http://u:p@far.test:81/a", Some("other.test"), ("proxy.test", 3128, false), "http://far.test:81/a"),
            ("far.test:443", None, ("proxy.test", 3128, false), "https://far.test/"),
        ] {
            assert_eq!(meant(&target.parse().unwrap(), header.map(str::as_bytes), Dialled { host, port, is_tls }), url);
        }
    }
}
