//! Lets the web pages of `allowOrigins` call the server.

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::exchange::{Response, whole};
use crate::api::pattern::matches_pattern;

/// Empty for a request from any other origin, or from no browser.
pub(super) fn headers(allowed: &[String], request: &Parts) -> HeaderMap {
    let is_allowed = |origin: &&HeaderValue| {
        allowed.iter().any(|pattern| matches_pattern(as_browsers_send_it(pattern).as_bytes(), origin.as_bytes()))
    };
    let Some(origin) = request.headers.get(header::ORIGIN).filter(is_allowed) else { return HeaderMap::new() };
    HeaderMap::from_iter([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("Mcp-Session-Id")),
        (header::VARY, HeaderValue::from_static("Origin")),
    ])
}

/// A browser's origin is in lower case, and has neither a path nor its scheme's own port.
fn as_browsers_send_it(origin: &str) -> String {
    let origin = origin.trim_end_matches('/').to_ascii_lowercase();
    let own_port = if origin.starts_with("https://") {
        ":443"
    } else if origin.starts_with("http://") {
        ":80"
    } else {
        ""
    };
    // Without its port, a pattern that ends in `*` would admit every port.
    origin.strip_suffix(own_port).filter(|rest| !rest.ends_with('*')).unwrap_or(&origin).into()
}

/// The answer to a preflight from an allowed origin, which may send any header.
pub(super) fn preflight(allowed: &[String], request: &Parts) -> Option<Response> {
    (request.method == Method::OPTIONS && !headers(allowed, request).is_empty()).then(|| {
        let mut response = Response::new(whole(Default::default()));
        *response.status_mut() = StatusCode::NO_CONTENT;
        let (asked, answer) = (request.headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS), response.headers_mut());
        answer.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
        answer.extend(asked.map(|asked| (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.clone())));
        response
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(pattern: &str, origin: &str) -> bool {
        let (request, ()) = hyper::Request::builder().header(header::ORIGIN, origin).body(()).unwrap().into_parts();
        !headers(&[pattern.into()], &request).is_empty()
    }

    #[test]
    fn an_origin_may_be_typed_with_capitals_a_slash_or_its_schemes_own_port() {
        assert!(admits("https://App.test:443/", "https://app.test"));
        assert!(admits("http://*.test:80", "http://app.test"));
        assert!(admits("http://app.test:443", "http://app.test:443"));
        assert!(!admits("http://app.test:443", "http://app.test"));
        assert!(!admits("https://app.test:443", "https://app.test:8443"));
        assert!(!admits("https://*:443", "https://app.test:8443"));
    }
}
