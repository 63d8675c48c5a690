//! The answer for a URL that no site has: small, harmless, and valid for its ending, so that a script goes on.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;

const PAGE: &[u8] = b"<!DOCTYPE html>\n<html><head><title>Welcome</title></head><body></body></html>\n";
/// Runs, and does nothing. Most files without a known ending are programs.
const SCRIPT: &[u8] = b"#!/bin/sh\n";
const EMPTY_TAR: &[u8] = &[0; 1024];
const EMPTY_ZIP: &[u8] = b"PK\x05\x06\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const PIXEL_GIF: &[u8] = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
const EMPTY_TAR_XZ: &[u8] = b"\
    \xfd7zXZ\0\0\x01i\x22\xde6\x02\0\x21\x01\x16\0\0\0t\x2f\xe5\xa3\xe0\x03\xff\0\
    \x0b\x5d\0\0o\xfd\xff\xff\xa3\xb7\x7fF2\0\0\0\x2e\xaf\xb5\xef\0\x01\x23\x80\x08\0\0\0\
    8\x3b\x3f6\x3e0\x0d\x8b\x02\0\0\0\0\x01YZ";
const EMPTY_TAR_BZ2: &[u8] = b"\
    BZh91AY\x26SYt\xf5\xad\xf7\0\0\x04\x40\0\xc0\0\0\x08\x20\x000\x80\x2a\
    iE\xac8\xbb\x92\x29\xc2\x84\x83\xa7\xado\xb8";
const PIXEL_PNG: &[u8] = b"\
    \x89PNG\x0d\x0a\x1a\x0a\0\0\0\x0dIHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\
    \0\x3a\x7e\x9bU\0\0\0\x0aIDATx\x9cc\xf8\x0f\0\x01\x01\x01\0\xb18\xf6\x14\0\
    \0\0\0IEND\xaeB\x60\x82";

/// Its content type and its body.
pub(super) fn for_url(url: &str) -> (&'static str, Bytes) {
    let name = url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default().to_ascii_lowercase();
    let (content_type, body) = match name.rsplit_once('.').map_or("", |(_, ending)| ending) {
        _ if name.is_empty() => ("text/html", PAGE),
        "html" | "htm" | "php" | "asp" | "aspx" | "jsp" => ("text/html", PAGE),
        "sh" | "bash" => ("application/x-sh", SCRIPT),
        "py" => ("text/x-python", &b"#!/usr/bin/env python3\n"[..]),
        "pl" => ("text/x-perl", &b"#!/usr/bin/perl\n"[..]),
        "json" => ("application/json", &b"{}\n"[..]),
        "xml" => ("text/xml", &b"<?xml version=\"1.0\"?>\n<response/>\n"[..]),
        "js" => ("text/javascript", &b"\n"[..]),
        "css" => ("text/css", &b"\n"[..]),
        "txt" | "conf" | "cfg" | "ini" | "yml" | "yaml" | "csv" | "log" | "pub" => ("text/plain", &b"\n"[..]),
        "tar" => ("application/x-tar", EMPTY_TAR),
        "gz" | "tgz" => return ("application/gzip", gzip(EMPTY_TAR)),
        "xz" | "txz" => ("application/x-xz", EMPTY_TAR_XZ),
        "bz2" | "tbz2" => ("application/x-bzip2", EMPTY_TAR_BZ2),
        "zip" => ("application/zip", EMPTY_ZIP),
        "gif" => ("image/gif", PIXEL_GIF),
        "png" | "ico" => ("image/png", PIXEL_PNG),
        _ => ("application/octet-stream", SCRIPT),
    };
    (content_type, Bytes::from_static(body))
}

fn gzip(content: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(content).and_then(|()| encoder.finish()).unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_binary_answer_is_of_the_type_that_it_claims() {
        for name in ["a.tar.gz", "a.XZ", "a.bz2?x=.sh", "a.zip", "a.gif", "a.png"] {
            let (claimed, body) = for_url(&format!("http://files.test/{name}"));
            assert_eq!(infer::get(&body).map(|found| found.mime_type()), Some(claimed), "{name}");
        }
        assert_eq!([for_url("http://a.sh/").1, for_url("http://files.test/x86").1], [PAGE, SCRIPT]);
    }
}
