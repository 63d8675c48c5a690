//! The `skep` command: its subcommands, and what they all need before they start.

mod call;
mod completions;
mod doctor;
mod fetcher;
mod generate;
mod kubeconfig;
mod listener;
mod operator;
mod read;
mod signals;
mod socket;
mod trial;

use std::{
    io::{self, IsTerminal},
    num::NonZero,
    process::ExitCode,
    time::Duration,
};

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;

use crate::outputs::lines::STDERR;

/// How long a listener that ends waits for its last diagnostics to be read.
const STDERR_TIMEOUT: Duration = Duration::from_secs(1);
/// tokio gives work to its idle threads in turn, so with its 10 s a trickle keeps all that a burst has made, at a
/// quarter of a MiB each.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(250);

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
    /// List sessions, newest or most interesting first
    Sessions(read::sessions::Args),
    /// List what was first seen in a period: sources, credentials, clients, scripts, files and URLs
    New(read::new::Args),
    /// List the addresses that connected, also those that never got in
    Sources(read::sources::Args),
    /// List the credentials that were tried, refused ones included
    Logins(read::logins::Args),
    /// Show one session: logins, commands with their output, files and attempts
    Show(read::show::Args),
    /// Play a session as the visitor saw it
    Replay(read::replay::Args),
    /// List captured files, and fetch them
    Files(read::files::Args),
    /// Print a captured file safely, as text or as hex and strings
    Cat(read::cat::Args),
    /// Mark a session as reviewed, add a note, or keep it from retention
    Mark(read::mark::Args),
    /// Print events as they happen
    Tail(read::tail::Args),
    /// Write evidence in another tool's format
    Export(read::export::Args),
    /// Check the seals, and name what was altered or is missing
    Verify(read::verify::Args),
    /// Serve the web page on this machine
    Ui(read::ui::Args),
    /// Have a Honeypot post a test message to each of its destinations
    AlertTest(read::alert_test::Args),
    /// Tell whether a cluster can run a Honeypot, and what to change if not
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),

    // Run in the cluster.
    /// Serve one Honeypot's visitors
    #[command(hide = true)]
    Listener(listener::Args),
    /// Fetch files for one Honeypot's listener
    #[command(hide = true)]
    Fetcher(fetcher::Args),
    /// Show that a listener could start in this pod
    #[command(hide = true)]
    Trial,
    /// Serve a volume that has no listener
    #[command(hide = true)]
    Reader,
    /// Run the operator (the chart does this)
    Operator(operator::Args),

    // For Skep's own repository.
    /// Print a generated file
    #[command(hide = true)]
    Generate(generate::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Sessions(args) => read::sessions::run(args).await,
            Self::New(args) => read::new::run(args).await,
            Self::Sources(args) => read::sources::run(args).await,
            Self::Logins(args) => read::logins::run(args).await,
            Self::Cat(args) => read::cat::run(args).await,
            Self::Mark(args) => read::mark::run(args).await,
            Self::Show(args) => read::show::run(args).await,
            Self::Replay(args) => read::replay::run(args).await,
            Self::Files(args) => read::files::run(args).await,
            Self::Tail(args) => read::tail::run(args).await,
            Self::Export(args) => read::export::run(args).await,
            Self::Verify(args) => read::verify::run(args).await,
            Self::Ui(args) => read::ui::run(args).await,
            Self::AlertTest(args) => read::alert_test::run(args).await,
            Self::Completions(args) => completions::run(args, Cli::command()),
            Self::Listener(args) => listener::run(args).await,
            Self::Fetcher(args) => fetcher::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Trial => trial::run().await,
            Self::Reader => read::reader::run().await,
            Self::Operator(args) => operator::run(args).await,
            Self::Generate(args) => generate::run(args),
        }
    }
}

/// Runs the command line, and reports a failure on standard error.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os();
    let program = std::path::PathBuf::from(words.next().unwrap_or_default());
    let program = match program.file_stem().and_then(|stem| stem.to_str()) {
        Some("kubectl_complete-skep") => {
            let words: Vec<_> = words.map(|word| word.to_string_lossy().into()).collect();
            completions::for_kubectl(Cli::command(), &words).iter().for_each(|choice| println!("{choice}"));
            return ExitCode::SUCCESS;
        }
        Some("kubectl-skep") => "kubectl skep",
        _ => "skep",
    };
    let Cli { command } = Cli::parse_from([program.into()].into_iter().chain(read::subcommand_first(words.collect())));
    // A listener's standard error goes the way of its output, and must stall no visit either.
    let queue = matches!(command, Command::Listener(_)).then(|| STDERR.clone());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,skep=info")))
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_writer(queue.clone().map_or_else(|| BoxMakeWriter::new(io::stderr), BoxMakeWriter::new))
        .init();
    // This fails only if a provider is installed already.
    let _ = crate::tls_provider().install_default();

    let outcome = block_on(command);
    queue.map(|queue| queue.drain(STDERR_TIMEOUT));
    match outcome {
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
    // Each pump that waits for its session's lane takes a thread, and one must be left to take over its worker.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .max_blocking_threads(4096)
        .thread_keep_alive(SPARE_THREAD_LIFE)
        .enable_all()
        .build()?;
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
