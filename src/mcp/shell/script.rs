//! What is typed to a lasting shell, of any Bourne kind, so that it says where each command starts and ends.
//!
//! All of it is printable and in short lines, so that neither the terminal nor a line editor acts on a command's text.

use std::fmt::Write;

/// With the words around it, within the 1,024 bytes that busybox takes as one line.
const LINE: usize = 600;

/// Makes the prompt a mark, which ends a command whose line the shell gave up on.
pub(super) fn setup(nonce: &str) -> String {
    let prompt = mark(nonce, 'P', "$?", "$PWD");
    format!(
        "[ -n \"$BASH_VERSION\" ] && set +o emacs +o vi +o history +H && history -c; \
         unset HISTFILE PROMPT_COMMAND PS1; __p=$(printf {prompt}); PS1=$__p PS2=\n"
    )
}

/// Runs `command` in the shell itself, with `$?` as the command before left it.
pub(super) fn run(nonce: &str, command: &str, status: u8) -> String {
    let (start, end, text) = (mark(nonce, 'C', "0", ""), mark(nonce, 'P', "%s", "%s"), quoted(command));
    let restore = if status == 0 { String::new() } else { format!("(exit {status}) && :; ") };
    // The empty line resets bash's parser, which an unclosed quote in the command before leaves confused.
    format!(
        "\n{{ __c=$(printf %b {text}); printf {start} >/dev/tty; {restore}}} 2>/dev/null; eval \"$__c\"; \
         {{ printf {end} \"$?\" \"$PWD\" >/dev/tty; PS1=$__p PS2=; }} 2>/dev/null\n"
    )
}

/// A format for `printf`, of a mark as the hook reads it.
fn mark(nonce: &str, kind: char, status: &str, cwd: &str) -> String {
    format!(r"'\033]7;{nonce}{kind}\037{status}\037{cwd}\037{nonce}\007'")
}

/// One word for `printf %b`, over as many lines as it needs.
fn quoted(text: &str) -> String {
    let (mut word, mut line_start) = (String::from("'"), 0);
    for byte in text.bytes().filter(|byte| *byte != 0) {
        if word.len() - line_start > LINE {
            word.push_str("'\\\n'");
            line_start = word.len();
        }
        let _ = match byte {
            b' '..=b'~' if !b"'\\!".contains(&byte) => word.write_char(byte.into()),
            _ => write!(word, "\\0{byte:03o}"),
        };
    }
    word + "'"
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_command_is_typed_as_short_printable_lines(command in "(?s).{0,3000}") {
            let typed = run("0123456789ab", &command, 255);
            prop_assert!(typed.lines().all(|line| line.len() < 1000));
            prop_assert!(typed.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
            prop_assert_eq!(quoted(&command).replace("'\\\n'", "").matches('\'').count(), 2);
        }
    }
}
