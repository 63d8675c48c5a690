//! The operator, the listener and the owner's command line, in one binary.

fn main() -> std::process::ExitCode {
    skep::cli::main()
}
