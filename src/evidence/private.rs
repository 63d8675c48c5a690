//! What a listener keeps for its successor beside the evidence, as JSON.

use std::io;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::store::replace;

/// `None` if the file is absent or damaged.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let json = std::fs::read(path).ok()?;
    serde_json::from_slice(&json).inspect_err(|error| tracing::warn!(%error, "forgetting {}", path.display())).ok()
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    replace(path, &serde_json::to_vec(value)?)
}

/// Keeps a file in step with a value. There is none while the value has only ever been its default.
pub(crate) fn mirror<T: Default + PartialEq + Serialize + DeserializeOwned>(path: &Path, value: &T) -> io::Result<()> {
    if load::<T>(path).unwrap_or_default() == *value { Ok(()) } else { save(path, value) }
}

/// What was drawn for this volume before, or else what `draw` gives now.
pub(crate) fn keep<T: Serialize + DeserializeOwned>(
    path: &Path,
    draw: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    load(path).map_or_else(|| draw().and_then(|drawn| save(path, &drawn).map(|()| drawn)), Ok)
}
