//! The owner's answers, and which URLs each is for.

use bytes::Bytes;

use crate::api::internet::Site;
use crate::api::pattern::matches_pattern;

pub(crate) struct Sites(Vec<(String, Page)>);

pub(super) struct Page {
    pub status: u16,
    pub content_type: Option<String>,
    pub body: Bytes,
}

impl Sites {
    pub fn new(sites: &[Site]) -> Self {
        let page = |Site { url, status, content_type, body }| {
            (pattern(&url), Page { status, content_type, body: body.into() })
        };
        Self(sites.iter().cloned().map(page).collect())
    }

    pub(super) fn find(&self, url: &str) -> Option<&Page> {
        let forms = [url, url.split('?').next().unwrap_or(url)];
        let without_scheme = forms.map(|url| url.split_once("://").map_or(url, |(_, rest)| rest));
        let fits = |pattern: &str| {
            let forms = if has_scheme(pattern) { forms } else { without_scheme };
            let forms = forms
                .into_iter()
                .flat_map(|url| [url, url.strip_suffix('/').filter(|_| !pattern.contains('/')).unwrap_or(url)]);
            forms.into_iter().any(|url| matches_pattern(pattern.as_bytes(), url.as_bytes()))
        };
        self.0.iter().find_map(|(pattern, page)| fits(pattern).then_some(page))
    }
}

fn has_scheme(pattern: &str) -> bool {
    pattern.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']))
}

/// Spells an owner's URL as a request's is spelled.
fn pattern(url: &str) -> String {
    let url = url.split('#').next().unwrap_or(url);
    let (scheme, rest) = url.split_at(url.find("://").filter(|_| has_scheme(url)).map_or(0, |at| at + 3));
    let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let (scheme, host) = (scheme.to_ascii_lowercase(), host.rsplit('@').next().unwrap_or(host).to_ascii_lowercase());
    let own_ports = [("http://", ":80"), ("https://", ":443")].into_iter();
    let mut own_ports = own_ports.filter(|(of, _)| of.starts_with(&scheme));
    let host = own_ports.find_map(|(_, port)| host.strip_suffix(port)).unwrap_or(&host);
    let is_open_ended = path.is_empty() && (host.ends_with('*') || host.starts_with('*') && scheme.is_empty());
    let slash = if path.starts_with('/') || is_open_ended { "" } else { "/" };
    format!("{scheme}{host}{slash}{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fits(pattern: &str, url: &str) -> bool {
        let site = Site { url: pattern.into(), status: 200, content_type: None, body: String::new() };
        Sites::new(&[site]).find(url).is_some()
    }

    #[test]
    fn a_url_means_what_its_owner_meant_however_it_is_typed() {
        for (pattern, url) in [
            ("http://files.test/a.sh", "http://files.test/a.sh?id=1"),
            ("HTTP://Files.Test:80", "http://files.test/"),
            ("files.test/*.sh#top", "https://files.test/bins/x.sh"),
            ("files.test:443/a", "https://files.test/a"),
            ("*://*.test/a?id=*", "https://b.test/a?id=7"),
            ("files.test/go?to=http://a.test/", "http://files.test/go?to=http://a.test/"),
            ("http://files.test*", "http://files.test:81/a"),
            ("*.sh", "http://files.test/a.sh"),
            ("*.test", "http://files.test/"),
            ("*", "http://files.test/a"),
        ] {
            assert!(fits(pattern, url), "{pattern} {url}");
        }
        for (pattern, url) in [
            ("http://files.test/a", "https://files.test/a"),
            ("files.test/a", "http://files.test:81/a"),
            ("files.test/a", "http://files.test/A"),
            ("files.test/a", "http://other.test/?to=http://files.test/a"),
            ("files.test/a?id=1", "http://files.test/a"),
            ("files.test", "http://files.test/a"),
        ] {
            assert!(!fits(pattern, url), "{pattern} {url}");
        }
    }
}
