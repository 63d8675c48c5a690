//! The patterns of login rules and sites.

/// `*` stands for any run of bytes.
pub(crate) fn matches_pattern(pattern: &[u8], text: &[u8]) -> bool {
    let mut parts = pattern.split(|byte| *byte == b'*');
    let Some(rest) = text.strip_prefix(parts.next().unwrap_or_default()) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    let after = |rest: &'_ [u8], part: &[u8]| memchr::memmem::find(rest, part).map(|start| start + part.len());
    parts.try_fold(rest, |rest, part| rest.get(after(rest, part)?..)).is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_pattern_matches_as_its_regular_expression_does(pattern in "[ab*]{0,5}", text in "[ab]{0,6}") {
            let expression = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(matches_pattern(pattern.as_bytes(), text.as_bytes()), expression.is_match(&text));
        }
    }
}
