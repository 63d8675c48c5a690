//! Tells what a captured file is from its first bytes, whatever it was called.

use goblin::{elf, mach, pe};
use serde::{Deserialize, Serialize};

use super::short::clip;
use crate::event::for_terminal;

/// Enough for any header.
pub(super) const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Program {
    /// Null for a script.
    pub architecture: Option<String>,
    /// Safe on a terminal.
    pub description: String,
}

impl Program {
    /// Only the header is read, since what follows it is often packed, or spoilt on purpose.
    pub fn of(head: &[u8]) -> Option<Self> {
        let binary = |machine: &str, detail: String| {
            let architecture = match machine.to_ascii_lowercase().as_str() {
                "386" | "x86" => "i386".into(),
                "arm64" => "aarch64".into(),
                other => other.to_owned(),
            };
            let description = format!("{detail}, {architecture}");
            Some(Self { architecture: Some(architecture), description })
        };
        match head {
            [b'#', b'!', rest @ ..] => {
                let line = for_terminal(rest.split(|byte| *byte == b'\n').next()?.trim_ascii());
                Some(Self { architecture: None, description: format!("script for {}", clip(&line, 60)) })
            }
            [0x7f, b'E', b'L', b'F', ..] => {
                let header = elf::Elf::parse_header(head).ok()?;
                let bits = if header.container().ok()?.is_big() { 64 } else { 32 };
                let order = if header.endianness().ok()?.is_little() { "little" } else { "big" };
                binary(elf::header::machine_to_str(header.e_machine), format!("ELF {bits}-bit {order}-endian"))
            }
            [b'M', b'Z', ..] => {
                let mut start =
                    pe::header::DosHeader::parse(head).ok()?.pe_pointer as usize + pe::header::SIZEOF_PE_MAGIC;
                let header = pe::header::CoffHeader::parse(head, &mut start).ok()?;
                binary(pe::header::machine_to_str(header.machine), "Windows PE".into())
            }
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, rest @ ..] => {
                let processor = u32::from_le_bytes(*rest.first_chunk()?);
                let machine = match processor {
                    mach::cputype::CPU_TYPE_X86_64 => "x86_64",
                    mach::cputype::CPU_TYPE_ARM64 => "aarch64",
                    _ => "unknown",
                };
                binary(machine, "Mach-O".into())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header(class: u8, order: u8, machine: [u8; 2]) -> Vec<u8> {
        [&b"\x7fELF"[..], &[class, order, 1], &[0; 11], &machine, &[0; 44]].concat()
    }

    #[test]
    fn a_header_alone_gives_the_architecture() {
        let mut windows = [&b"MZ"[..], &[0; 58], &[64, 0, 0, 0], b"PE\0\0\x64\x86"].concat();
        windows.resize(128, 0);
        for (head, said) in [
            (header(1, 2, [0, 8]), "ELF 32-bit big-endian, mips"),
            (header(2, 1, [183, 0]), "ELF 64-bit little-endian, aarch64"),
            (header(1, 1, [3, 0]), "ELF 32-bit little-endian, i386"),
            (windows, "Windows PE, x86_64"),
            (b"\xcf\xfa\xed\xfe\x0c\0\0\x01".into(), "Mach-O, aarch64"),
            (b"#! /bin/sh\x1b\r\necho".into(), "script for /bin/sh\\x1b"),
        ] {
            assert_eq!(Program::of(&head).unwrap().description, said);
        }
        assert_eq!([Program::of(b"MZ is a word"), Program::of(b"\x7fELF")], [None, None]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_bytes_after_a_known_start_give_nothing_or_plain_words(
            start in prop::sample::select(vec![&b"\x7fELF\x01\x01"[..], b"MZ", b"#!", b"\xcf\xfa\xed\xfe"]),
            rest in prop::collection::vec(any::<u8>(), 0..200),
        ) {
            let said = Program::of(&[start, &rest].concat()).map(|it| it.description).unwrap_or_default();
            prop_assert!(said.len() < 80 && !said.contains(char::is_control));
        }
    }
}
