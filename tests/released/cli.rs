//! The released items of `skep::cli`.

use std::process::ExitCode;

use skep::cli;

signatures! {
    cli::main: fn() -> ExitCode;
}
