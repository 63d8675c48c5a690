//! Tells a protocol from a client's first bytes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spoken {
    Tls,
    Http,
    Smtp,
    Other,
}

/// The longest name of a method.
const METHOD_LIMIT: usize = 16;

/// `None` while further bytes could decide either way.
pub fn sniff(start: &[u8]) -> Option<Spoken> {
    let method = start.iter().take_while(|byte| byte.is_ascii_uppercase() || **byte == b'-').count();
    let after_method = start.get(method..).filter(|_| (3..=METHOD_LIMIT).contains(&method));
    let requests = [" /", " * ", " http://", " https://"].map(|target| after_method.map(|rest| begins(rest, target)));
    let unfinished_method = (method == start.len() && method <= METHOD_LIMIT).then_some(None);
    let others =
        [("\x16\x03", Spoken::Tls), ("EHLO ", Spoken::Smtp), ("HELO ", Spoken::Smtp), ("CONNECT ", Spoken::Http)];
    let candidates = others.into_iter().map(|(prefix, spoken)| (begins(start, prefix), spoken));
    let requests = requests.into_iter().chain([unfinished_method]).flatten().map(|fits| (fits, Spoken::Http));
    match candidates.chain(requests).find(|(fits, _)| *fits != Some(false)) {
        Some((fits, spoken)) => fits.map(|_| spoken),
        None => Some(Spoken::Other),
    }
}

fn begins(bytes: &[u8], prefix: &str) -> Option<bool> {
    let agrees = bytes.iter().zip(prefix.as_bytes()).all(|(one, other)| one.eq_ignore_ascii_case(other));
    (!agrees || bytes.len() >= prefix.len()).then_some(agrees)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_protocol_is_known_by_its_opening() {
        for (start, spoken) in [
            ("GET / HTTP/1.0", Some(Spoken::Http)),
            ("M-SEARCH * HTTP/1.1", Some(Spoken::Http)),
            ("POST http://a.test/", Some(Spoken::Http)),
            ("CONNECT a.test:443", Some(Spoken::Http)),
            ("ehlo me", Some(Spoken::Smtp)),
            ("\x16\x03\x01", Some(Spoken::Tls)),
            ("NICK bot", Some(Spoken::Other)),
            ("hello\n", Some(Spoken::Other)),
            ("GE", None),
            ("GET ", None),
        ] {
            assert_eq!(sniff(start.as_bytes()), spoken, "{start}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn further_bytes_never_change_a_decision(start in "(GET|EHLO|CONNECT|http:|[ /*A\x16\x03]){0,8}", cut in 0usize..12) {
            let early = sniff(&start.as_bytes()[..cut.min(start.len())]);
            prop_assert!(early.is_none() || early == sniff(start.as_bytes()));
        }
    }
}
