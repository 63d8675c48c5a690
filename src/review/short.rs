//! Short forms of a text of any length: its start, and a number that stands for it.

/// What a list keeps of a name.
pub(super) const NAME_BYTES: usize = 200;
/// What a summary keeps of a name, password or client version.
pub(super) const FIELD_BYTES: usize = 256;

/// The same in every release and on every machine.
pub(super) fn fingerprint(parts: &[&[u8]]) -> i64 {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    i64::from_le_bytes(digest.finish().as_ref().first_chunk().copied().unwrap_or_default())
}

pub(super) fn clip(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}
