//! The program inside a sandbox pod.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
fn main() -> ExitCode {
    skep::guest::main()
}

#[cfg(not(target_os = "linux"))]
fn main() -> ExitCode {
    eprintln!("skep-guest runs only inside a sandbox pod, on Linux");
    ExitCode::FAILURE
}
