//! Puts Skep's tools in the place of those that cannot work in a box.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::guest::boxfs;
use crate::guest::init::notifier::SWITCH;
use crate::guest::init::scene::{Scene, Version};
use crate::guest::machine::hardware;
use crate::guest::machine::services::{self, Role};
use crate::guest::names::HELPER;
use crate::guest::tools::{Need, TOOLS};
use crate::wire::layout;

const DIRECTORIES: [&str; 4] = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// Stands in for the content of a program that the image lacks.
const FILLERS: [&str; 3] = ["/usr/bin/env", "/bin/true", "/bin/sh"];

pub fn install(scene: Option<&Scene>) -> io::Result<()> {
    let filler = FILLERS.iter().find_map(|path| File::open(path).ok()).ok_or(io::ErrorKind::NotFound)?;
    let mut originals = HashMap::new();
    let mut put = |path: &Path, content: &[u8], mode: u32| -> io::Result<()> {
        let original = File::open(path).or_else(|_| filler.try_clone())?;
        let like = original.metadata()?;
        let _ = fs::remove_file(path);
        let file = boxfs::write(path, content, mode)?;
        file.set_len(like.len().max(content.len() as u64))?;
        path.ancestors().take(2).for_each(|path| boxfs::backdate(path, like.mtime() as u64));
        originals.insert(Version::from(&rustix::fs::fstat(file)?), original.into());
        Ok(())
    };
    put(Path::new(HELPER), &nameless_copy()?, 0o755)?;
    for tool in TOOLS {
        let is_wanted = match tool.need {
            Need::Always => true,
            Need::Machine => scene.is_some(),
            Need::Nvidia => scene.is_some_and(|scene| hardware::nvidia(&scene.model).is_some()),
        };
        let mut places = DIRECTORIES.iter().map(|directory| Path::new(directory).join(tool.name()));
        if is_wanted {
            let path = places.find(|path| path.is_symlink() || path.exists()).unwrap_or(PathBuf::from(tool.path));
            put(&path, script(tool.name()).as_bytes(), tool.mode)?;
        }
    }
    let Some(scene) = scene else { return Ok(()) };
    let mut decoys = services::decoys(&scene.model).into_iter().filter(|decoy| decoy.role == Role::Service);
    let is_absent = |path: &str| Path::new(path).symlink_metadata().is_err();
    decoys.try_for_each(|it| {
        if is_absent(&it.program) { put(Path::new(&it.program), script("-").as_bytes(), 0o755) } else { Ok(()) }
    })?;
    scene.originals.get_or_init(|| originals);
    Ok(())
}

fn script(tool: &str) -> String {
    format!("#!{HELPER} {tool}\n")
}

/// This program, less the words that name Skep, which no tool uses. Without the disguise the copy can be read.
fn nameless_copy() -> io::Result<Vec<u8>> {
    let mut program = fs::read("/proc/self/exe")?;
    for word in [layout::GUEST, SWITCH] {
        for start in memmem::find_iter(&program, word).collect::<Vec<_>>() {
            program.iter_mut().skip(start).take(word.len()).for_each(|byte| *byte = b'_');
        }
    }
    Ok(program)
}
