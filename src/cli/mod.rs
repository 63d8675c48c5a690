//! The `skep` command: its subcommands, and what they all need before they start.

mod generate;

use std::{
    io::{self, IsTerminal},
    num::NonZero,
    process::ExitCode,
};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// SSH and MCP honeypots for Kubernetes.
#[derive(Parser)]
#[command(name = "skep", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    // Reading evidence.

    // Run in the cluster.

    // For Skep's own repository.
    /// Print a generated file
    #[command(hide = true)]
    Generate(generate::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Generate(args) => generate::run(args),
        }
    }
}

/// Runs the command line, and reports a failure on standard error.
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,skep=info")))
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(io::stderr)
        .init();
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the SSH server needs it anyway")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    match block_on(command) {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("skep: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn block_on(command: Command) -> anyhow::Result<()> {
    // A pod without a CPU limit sees every core of its node, and each thread costs memory.
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(4);
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build()?;
    let outcome = runtime.block_on(command.run());
    runtime.shutdown_background();
    outcome
}

/// Whether the reader of standard output has left, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| {
        let kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
        let kind = kind.or_else(|| cause.downcast_ref::<serde_json::Error>()?.io_error_kind());
        kind == Some(io::ErrorKind::BrokenPipe)
    })
}
