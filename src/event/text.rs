//! Bytes that a visitor chose, and the one way in which they may reach a terminal.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Serialized as a string, lossily. It has no `Display`, so that it is never printed unescaped by accident.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Bytes);

impl Text {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn lossy(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    /// The bytes in Base64, if the lossy form would not give them back.
    pub fn exact(&self) -> Option<String> {
        std::str::from_utf8(&self.0).is_err().then(|| BASE64_STANDARD.encode(&self.0))
    }

    /// The bytes of each in Base64, if any one is not UTF-8.
    pub(crate) fn all_exact(texts: &[Self]) -> Option<Vec<String>> {
        let is_needed = texts.iter().any(|text| text.exact().is_some());
        is_needed.then(|| texts.iter().map(|text| BASE64_STANDARD.encode(&text.0)).collect())
    }

    /// Takes the bytes that [`Text::exact`] gave, in place of the lossy ones that were read.
    pub(crate) fn restore(&mut self, exact: Option<&str>) {
        if let Some(bytes) = exact.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()) {
            *self = bytes.into();
        }
    }

    pub(super) fn restore_all(texts: &mut [Self], exact: Option<&[String]>) {
        texts.iter_mut().zip(exact.unwrap_or_default()).for_each(|(text, encoded)| text.restore(Some(encoded)));
    }

    /// At most the first `limit` bytes.
    pub fn clipped(bytes: &[u8], limit: usize) -> Self {
        bytes.get(..limit).unwrap_or(bytes).into()
    }
}

impl From<Bytes> for Text {
    fn from(bytes: Bytes) -> Self {
        Self(bytes)
    }
}

impl From<Vec<u8>> for Text {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes.into())
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(Bytes::copy_from_slice(bytes))
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.lossy())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

impl schemars::JsonSchema for Text {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        String::json_schema(generator)
    }
}

/// Characters that a terminal acts on, or that reorder or hide their neighbours.
pub(super) fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that no terminal acts on: controls and bytes that are not UTF-8 are spelled out, as `\n` or `\x1b`.
pub fn for_terminal(bytes: &[u8]) -> String {
    let mut safe = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            let _ = match character {
                '\n' => safe.write_str("\\n"),
                '\r' => safe.write_str("\\r"),
                '\t' => safe.write_str("\\t"),
                _ if character.is_ascii_control() => write!(safe, "\\x{:02x}", character as u32),
                _ if is_active(character) => write!(safe, "\\u{{{:x}}}", character as u32),
                _ => safe.write_char(character),
            };
        }
        for byte in chunk.invalid() {
            let _ = write!(safe, "\\x{byte:02x}");
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_broken_bytes_are_spelled_out() {
        let safe = for_terminal(b"a\x1b[2J\xc2\x9b\xe2\x80\xae\n\xff\xc3\xa4");
        assert_eq!(safe, "a\\x1b[2J\\u{9b}\\u{202e}\\n\\xff\u{e4}");
    }
}
