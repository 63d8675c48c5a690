//! Builds a seccomp program from a rule for each system call.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::syscalls::{ARCHITECTURES, Syscall};

/// Numbers from here on are x32's, which would get past the tables.
const X32: u32 = 0x4000_0000;
/// Offsets in `seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

pub type Code = Vec<sock_filter>;

/// A call with an empty rule is allowed. Every call of an architecture that has no table fails.
pub fn program(rule: impl Fn(Syscall) -> Code) -> Code {
    let mut program = Vec::new();
    for architecture in ARCHITECTURES {
        let rules = architecture.calls.iter().map(|&(number, call)| (number, rule(call)));
        let rules = rules.filter(|(_, rule)| !rule.is_empty()).flat_map(|(number, rule)| if_equal(number, rule));
        let block = [vec![load(NUMBER)], guarded(BPF_JGE, X32, fail(libc::ENOSYS)), rules.collect(), allow()];
        program.push(load(ARCH));
        program.extend(if_equal(architecture.audit, block.concat()));
    }
    [program, fail(libc::ENOSYS)].concat()
}

/// Loads an argument's lower 32 bits, for the tests that follow.
pub fn argument(index: u32) -> Code {
    vec![load(ARGUMENTS + 8 * index)]
}

pub fn mask(k: u32) -> Code {
    vec![sock_filter { code: (BPF_ALU | BPF_AND) as u16, jt: 0, jf: 0, k }]
}

/// `then` must end in a verdict, as must each rule.
pub fn if_equal(value: u32, then: Code) -> Code {
    guarded(BPF_JEQ, value, then)
}

pub fn if_among(values: &[u32], then: &Code) -> Code {
    values.iter().flat_map(|value| if_equal(*value, then.clone())).collect()
}

pub fn if_any_set(bits: u32, then: Code) -> Code {
    guarded(BPF_JSET, bits, then)
}

pub fn allow() -> Code {
    verdict(libc::SECCOMP_RET_ALLOW)
}

pub fn hold() -> Code {
    verdict(libc::SECCOMP_RET_USER_NOTIF)
}

pub fn fail(errno: i32) -> Code {
    verdict(libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn verdict(k: u32) -> Code {
    vec![sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k }]
}

fn load(k: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k }
}

/// A jump skips at most 255 instructions, which the tests of each program see to.
fn guarded(test: u32, k: u32, then: Code) -> Code {
    [vec![sock_filter { code: (BPF_JMP | test) as u16, jt: 0, jf: then.len() as u8, k }], then].concat()
}

/// Runs a program as the kernel would.
#[cfg(test)]
pub fn run(program: &Code, arch: u32, number: u32, arguments: &[u64]) -> u32 {
    assert!(program.len() < 256 * ARCHITECTURES.len());
    let (mut at, mut value) = (0, 0);
    loop {
        let sock_filter { code, jt, jf, k } = program[at];
        let holds = match u32::from(code) {
            BPF_RET => return k,
            code if code == BPF_JMP | BPF_JEQ => value == k,
            code if code == BPF_JMP | BPF_JGE => value >= k,
            code if code == BPF_JMP | BPF_JSET => value & k != 0,
            code => {
                value = match k {
                    _ if code == BPF_ALU | BPF_AND => value & k,
                    NUMBER => number,
                    ARCH => arch,
                    _ => arguments.get((k - ARGUMENTS) as usize / 8).map_or(0, |argument| *argument as u32),
                };
                true
            }
        };
        at += 1 + usize::from(if holds { jt } else { jf });
    }
}
