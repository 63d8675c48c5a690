//! The released items of `skep::guest`.

use std::process::ExitCode;

use skep::guest;

signatures! {
    guest::main: fn() -> ExitCode;
}
