//! The `warmlap` binary.

mod bundle;
mod ci;
mod client;
mod commands;
mod data_files;
mod exit;
mod files;
mod follow;
mod given;
mod http;
mod launch_file;
mod optimiser;
mod options;
mod place;
mod render;
mod signals;
mod submission;
mod telemetry;
mod uploads;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;
use warmlap_core::spec::{Kind, SpecFile, schema_of};

use commands::{
    agent, bench, builds, check, doctor, eval, export, fleet, logs, report, series, serve, sessions, steering, token,
    tune, upkeep,
};

/// Finds a faster command for an LLM inference server, and proves that the gain is real and the answers are still right
#[derive(Parser)]
#[command(name = "warmlap", version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Tune a server on this machine, from a spec, a launch file, or a command after `--`
    Tune(tune::Tune),
    /// Judge one change on this machine: a win, a regression, or neither
    Compare(tune::Tune),
    /// Measure a server across concurrency levels on this machine
    Sweep(tune::Sweep),
    /// Show where a server's GPU time goes, on this machine
    Profile(tune::Tune),
    /// Add one build of the engine to a series, and say whether it has regressed
    Watch(builds::Watch),
    /// Find the first build that is slower, answers wrongly or does not run
    Bisect(builds::Bisect),
    /// Show the builds that `watch` has judged
    Series(series::Series),
    /// See a whole session on a simulated engine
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
    /// Check that this node is fit to run jobs
    Doctor(doctor::Doctor),
    /// Create, list and revoke a server's tokens
    Token(token::Token),
    /// Send a spec to a server
    Submit(sessions::Submit),
    /// Run a spec for a pull request, and report there
    Ci(commands::ci::Ci),
    /// List the sessions of a server, or of this machine
    List(sessions::List),
    /// Show one session, or list the latest
    Status(sessions::Status),
    /// Show what a session's engines printed
    Logs(logs::Logs),
    /// Show a session's report
    Report(report::Report),
    /// Compare two sessions, if they measured the same thing
    Diff(report::Diff),
    /// Write the winner as a patch, a script, a container or a spec
    Export(export::Export),
    /// Stop a session; its report is kept
    Cancel(steering::Steer),
    /// Let a session's running blocks finish, and start no more
    Pause(steering::Steer),
    /// Go on with a paused or finished session, with a larger budget if you like
    Resume(steering::Resume),
    /// Change a session's place in the queue
    Priority(steering::Priority),
    /// Run a session's spec again, as a new session
    Rerun(sessions::Rerun),
    /// Delete a finished session and its files
    Delete(steering::Delete),
    /// List, export and import what finished sessions have taught
    Recipes(commands::recipes::Recipes),
    /// List a server's agents, or drain one
    Agents(fleet::Agents),
    /// Show who did what on a server
    Audit(fleet::Audit),
    /// Copy a server's data to a new folder, while it runs
    Backup(upkeep::Backup),
    /// Fill an empty data folder from a backup
    Restore(upkeep::Backup),
    /// Delete old sessions, and uploads that nothing needs
    Prune(upkeep::Prune),
    /// Print the JSON Schema of a spec
    Schema {
        /// Print the REST API's OpenAPI document in its place
        #[arg(long)]
        openapi: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: std::path::PathBuf },
    /// Serve the simulated engine
    #[command(hide = true)]
    SimEngine(warmlap_sim::engine::Flags),
    /// Own one engine's processes for an agent
    #[command(hide = true)]
    Keeper,
}

/// Workers get the main thread's 8 MiB of stack, since a debug build copies large futures in every frame.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(8 << 20).build()
}

fn main() -> ExitCode {
    let ended = match Cli::parse().command {
        // It must stay small and simple, so it gets no runtime.
        Command::Keeper => warmlap_agent::keeper::main().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        command => runtime().map_err(Into::into).and_then(|runtime| {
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
    telemetry::start_logs(matches!(command, Command::Serve(_) | Command::Agent(_)));
    drop(warmlap_agent::load::tls_provider().install_default());
    match command {
        Command::Tune(command) => return command.run(None).await,
        Command::Compare(command) => return command.run(Some(Kind::Compare)).await,
        Command::Profile(command) => return command.run(Some(Kind::Profile)).await,
        Command::Watch(command) => return command.run().await,
        Command::Bisect(command) => return command.run().await,
        Command::Series(command) => command.run().await,
        Command::Recipes(command) => command.run().await,
        Command::Sweep(command) => return command.run().await,
        Command::Demo(command) => return command.run().await,
        Command::Submit(command) => return command.run().await,
        Command::Status(command) => return command.run().await,
        Command::Bench(command) => return command.run().await,
        Command::Eval(command) => return command.run().await,
        Command::Ci(command) => return command.run().await,
        Command::Doctor(command) => return command.run().await,
        Command::Export(command) => command.run().await,
        Command::Check(command) => command.run().await,
        Command::Serve(command) => command.run().await,
        Command::Agent(command) => command.run().await,
        Command::Token(command) => command.run().await,
        Command::Report(command) => command.run().await,
        Command::List(command) => command.run().await,
        Command::Logs(command) => command.run().await,
        Command::Cancel(command) => command.cancel().await,
        Command::Pause(command) => command.pause().await,
        Command::Resume(command) => command.run().await,
        Command::Priority(command) => command.run().await,
        Command::Rerun(command) => return command.run().await,
        Command::Delete(command) => command.run().await,
        Command::Diff(command) => command.run().await,
        Command::Agents(command) => command.run().await,
        Command::Audit(command) => command.run().await,
        Command::Backup(command) => command.write().await,
        Command::Restore(command) => command.restore().await,
        Command::Prune(command) => command.run().await,
        Command::Schema { openapi: true } => render::print(&format!("{:#}\n", json!(warmlap_server::openapi()))),
        Command::Schema { openapi: false } => render::print(&format!("{:#}\n", schema_of::<SpecFile>().as_value())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "warmlap", &mut script);
            render::print(&String::from_utf8_lossy(&script))
        }
        Command::Man { folder } => Ok(clap_mangen::generate_to(Cli::command(), folder)?),
        Command::SimEngine(flags) => warmlap_sim::engine::run(flags).await,
        Command::Keeper => unreachable!("the keeper runs without a runtime"),
    }
    .map(|()| ExitCode::SUCCESS)
}
