//! The `warmlap` binary.

mod bundle;
mod client;
mod commands;
mod data_files;
mod exit;
mod options;
mod render;
mod signals;
mod submission;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;
use warmlap_core::spec::Kind;

use commands::{agent, bench, check, eval, serve, sessions, token, tune};

/// Finds a faster command for an LLM inference server, and proves that the gain is real and the answers are still right
#[derive(Parser)]
#[command(name = "warmlap", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Tune a server on this machine, from a spec or from a command after `--`
    Tune(tune::Tune),
    /// Judge one change on this machine: a win, a regression, or neither
    Compare(tune::Tune),
    /// Measure a server across concurrency levels on this machine
    Sweep(tune::Sweep),
    /// Watch a whole session on a simulated engine
    Demo(tune::Demo),
    /// Show what a spec would boot, and what is wrong with it
    Check(check::Check),
    /// Measure a running server under load
    Bench(bench::Bench),
    /// Score a running server's answers
    Eval(eval::Eval),
    /// Run the central server
    Serve(serve::Serve),
    /// Run jobs on this node for a server
    Agent(agent::Agent),
    /// Create, list and revoke a server's tokens
    Token(token::Token),
    /// Send a spec to a server
    Submit(sessions::Submit),
    /// Show one session, or list the latest
    Status(sessions::Status),
    /// Show a session's report
    Report(sessions::Report),
    /// Stop a session; its report is kept
    Cancel(sessions::Cancel),
    /// Serve the simulated engine
    #[command(hide = true)]
    SimEngine(warmlap_sim::engine::Flags),
    /// Own one engine's processes for an agent
    #[command(hide = true)]
    Keeper,
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let ended = match command {
        // It must stay small and simple, so it gets no runtime.
        Command::Keeper => warmlap_agent::keeper::main().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        command => tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
            let ended = runtime.block_on(run(command));
            runtime.shutdown_background();
            ended
        }),
    };
    ended.unwrap_or_else(|error| {
        render::say(format_args!("{} {error:#}", console::style("error:").red().bold().for_stderr()));
        exit::for_error(&error)
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let level = if matches!(command, Command::Serve(_) | Command::Agent(_)) { "warn,warmlap=info" } else { "warn" };
    let filter = EnvFilter::try_from_env("WARMLAP_LOG").unwrap_or_else(|_| format!("{level},sqlx=error").into());
    let is_coloured = console::colors_enabled_stderr();
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(is_coloured)
        .with_target(false)
        .log_internal_errors(false)
        .init();
    drop(warmlap_agent::load::tls_provider().install_default());
    match command {
        Command::Tune(command) => return command.run(None).await,
        Command::Compare(command) => return command.run(Some(Kind::Compare)).await,
        Command::Sweep(command) => return command.run().await,
        Command::Demo(command) => return command.run().await,
        Command::Submit(command) => return command.run().await,
        Command::Status(command) => return command.run().await,
        Command::Bench(command) => return command.run().await,
        Command::Eval(command) => return command.run().await,
        Command::Check(command) => command.run().await,
        Command::Serve(command) => command.run().await,
        Command::Agent(command) => command.run().await,
        Command::Token(command) => command.run().await,
        Command::Report(command) => command.run().await,
        Command::Cancel(command) => command.run().await,
        Command::SimEngine(flags) => warmlap_sim::engine::run(flags).await,
        Command::Keeper => unreachable!("the keeper runs without a runtime"),
    }
    .map(|()| ExitCode::SUCCESS)
}
