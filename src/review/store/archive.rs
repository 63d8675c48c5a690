//! Packs evidence into a tar file that is a store itself, and unpacks one.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

use super::events::Head;
use crate::event::{Body, Capture, Event};
use crate::evidence::format::{EVENTS, EXEMPT, FILES, FORMAT_FILE, LABELS, MARKS, SEAL, SEALED, Seal};
use crate::evidence::hash::is_sha256;
use crate::evidence::marks;
use crate::evidence::read::{Place, Volume, is_evidence};
use crate::review::Result;
use crate::review::feed::Pick;
use crate::review::filter::Filter;

const BLOCK: u64 = 512;

/// The sessions that meet the filter, their captures and marks, and the journal's lines about them or their period.
pub fn write(volume: &Volume, picks: &[Pick], filter: &Filter, out: &mut dyn Write) -> Result<()> {
    let number = |hex: &str| hex.get(..32).or(Some(hex)).and_then(|hex| u128::from_str_radix(hex, 16).ok());
    let (mut packed, mut connections) = (HashSet::new(), HashSet::new());
    // Chosen sessions are for sharing, and nobody else should learn which addresses go unrecorded.
    let exempt = (!filter.picks_sessions()).then_some(EXEMPT);
    [FORMAT_FILE, LABELS].into_iter().chain(exempt).try_for_each(|name| copy(volume, name, out))?;
    for place in picks.iter().map(Pick::place) {
        // A seal must not join files that were copied before it was made.
        let seal = volume.has_seal(&place)?.then_some(SEAL);
        SEALED.into_iter().chain(seal).try_for_each(|name| copy(volume, &place.file(name), out))?;
        let captures = references(volume, &place, filter.picks_sessions(), &mut |id| connections.extend(number(id)))?;
        for sha256 in captures.iter().filter(|sha256| is_sha256(sha256) && packed.insert(number(sha256))) {
            copy(volume, &format!("{FILES}/{sha256}"), out)?;
        }
    }

    let ids: HashSet<_> = picks.iter().map(|pick| u128::from(pick.1)).collect();
    let mut marked = volume.file(MARKS)?.map(BufReader::new).map(marks::read).transpose()?.unwrap_or_default();
    marked.retain(|id, _| number(id).is_some_and(|id| ids.contains(&id)));
    append_bytes(MARKS, &marks::to_lines(marked.values())?, out)?;

    let wanted = |head: &Head| match head.session.as_deref().and_then(number) {
        Some(session) => ids.contains(&session),
        None if filter.picks_sessions() => number(&head.connection).is_some_and(|id| connections.contains(&id)),
        None => filter.covers(head.time),
    };
    for (_, path) in volume.journals()? {
        match *filter == Filter::default() {
            true => copy(volume, &path, out)?,
            false => copy_lines(volume, &path, &wanted, out)?,
        }
    }
    Ok(out.write_all(&[0; 2 * BLOCK as usize])?)
}

/// The hashes of a session's captures. Its events are read if it has no seal, or if `connection` is to get their ids.
fn references(volume: &Volume, place: &Place, all: bool, connection: &mut dyn FnMut(&str)) -> Result<Vec<String>> {
    let seal = volume.document::<Seal>(&place.file(SEAL))?;
    let lines = if all || seal.is_none() { volume.lines(&place.file(EVENTS), 0)? } else { None };
    let mut captures = seal.map(|seal| seal.captures).unwrap_or_default();
    if let Some(mut lines) = lines {
        while let Some(event) = lines.parsed::<Event>()? {
            connection(&event.origin.connection);
            captures.extend(match event.body {
                Body::FileCaptured(Capture { sha256, .. }) | Body::FileOriginal { sha256, .. } => Some(sha256),
                Body::HttpRequested(request) => request.response_sha256,
                _ => None,
            });
        }
    }
    Ok(captures.into_iter().collect())
}

fn copy(volume: &Volume, path: &str, out: &mut dyn Write) -> Result<()> {
    let Some(file) = volume.file(path)? else { return Ok(()) };
    let size = file.metadata()?.len();
    append_entry(path, (size, written(&file)?), out, |out| Ok(io::copy(&mut (&file).take(size), out)?))
}

/// A tar header needs the size first, so the file is read twice.
fn copy_lines(volume: &Volume, path: &str, wanted: &dyn Fn(&Head) -> bool, out: &mut dyn Write) -> Result<()> {
    let pass = |limit: u64, out: &mut dyn Write| -> Result<u64> {
        let (Some(mut lines), mut size) = (volume.lines(path, 0)?, 0) else { return Ok(0) };
        while size < limit
            && let Some(line) = lines.line()?
        {
            if serde_json::from_slice(line).is_ok_and(|head| wanted(&head)) {
                out.write_all(line)?;
                size += line.len() as u64;
            }
        }
        Ok(size)
    };
    match (pass(u64::MAX, &mut io::sink())?, volume.file(path)?) {
        (size @ 1.., Some(file)) => append_entry(path, (size, written(&file)?), out, |out| pass(size, out)),
        _ => Ok(()),
    }
}

/// In seconds since 1970.
fn written(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.modified()?.duration_since(std::time::UNIX_EPOCH).map_or(0, |time| time.as_secs()))
}

pub(in crate::review) fn append_entry(
    path: &str,
    (size, time): (u64, u64),
    out: &mut dyn Write,
    content: impl FnOnce(&mut dyn Write) -> Result<u64>,
) -> Result<()> {
    let mut header = tar::Header::new_ustar();
    // A journal's name holds a pod's, and may be too long for one field of the header.
    header.set_path(path).or_else(|_| header.set_path(shortened(path)))?;
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(time);
    header.set_cksum();
    out.write_all(header.as_bytes())?;
    if content(out)? != size {
        return Err(io::Error::other(format!("{path} shrank while it was read: try again")).into());
    }
    Ok(out.write_all(&vec![0; (size.next_multiple_of(BLOCK) - size) as usize])?)
}

/// Nothing, for a file that would be empty.
pub(in crate::review) fn append_bytes(path: &str, mut bytes: &[u8], out: &mut dyn Write) -> Result<()> {
    let facts = (bytes.len() as u64, jiff::Timestamp::now().as_second() as u64);
    if bytes.is_empty() { Ok(()) } else { append_entry(path, facts, out, |out| Ok(io::copy(&mut bytes, out)?)) }
}

fn shortened(journal: &str) -> String {
    let start: String = journal.chars().take(80).collect();
    let digest: String = crate::evidence::hash::sha256(journal.as_bytes()).chars().take(12).collect();
    format!("{start}-{digest}.jsonl")
}

/// Unpacks the format's own files from a tar file, gzipped or not, and passes over all else.
pub fn unpack(archive: impl Read, root: &Path) -> io::Result<()> {
    let mut archive = BufReader::new(archive);
    let archive: Box<dyn Read> = match archive.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        true => Box::new(MultiGzDecoder::new(archive)),
        false => Box::new(archive),
    };
    let mut archive = tar::Archive::new(archive);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
        if entry.header().entry_type().is_file() && is_evidence(&path) {
            let path = root.join(path);
            path.parent().map(fs::create_dir_all).transpose()?;
            io::copy(&mut entry, &mut File::create(path)?)?;
        }
    }
    // Only at its very end does gzip notice damage.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}
