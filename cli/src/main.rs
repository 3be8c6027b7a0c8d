//! The `warmlap` binary.

mod bundle;
mod ci;
mod client;
mod commands;
mod data_files;
mod data_uploads;
mod engine_files;
mod environment;
mod exit;
mod files;
mod follow;
mod given;
mod help;
mod http;
mod launch_file;
mod optimiser;
mod options;
mod place;
mod render;
mod signals;
mod spec_source;
mod submission;
mod telemetry;
mod uploads;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;
use warmlap_core::spec::{Kind, SpecFile, schema_of};

use commands::{
    again, agent, bench, builds, check, doctor, eval, export, fleet, logs, report, series, serve, sessions, steering,
    token, tune, upkeep,
};

/// Finds a faster command for an LLM inference server, and proves that the gain is real and the answers are still right
#[derive(Parser)]
#[command(name = "warmlap", version, max_term_width = 120, after_help = help::START)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find a faster command for your engine, on this machine
    #[command(after_help = help::TUNE)]
    Tune(tune::Tune),
    /// Test one change against your command: a win, a regression, or neither
    #[command(after_help = help::COMPARE, mut_arg("variant", |it| it.help(help::ONE_VARIANT)))]
    Compare(tune::Tune),
    /// Show a session's results
    #[command(after_help = help::REPORT)]
    Report(report::Report),
    /// Try warmlap on a simulated engine, in half a minute and without a GPU
    Demo(tune::Demo),
    /// Write the winner as a script, a patch, a container or a spec
    #[command(after_help = help::EXPORT)]
    Export(export::Export),
    /// Show what a session would try, and find mistakes before anything boots
    #[command(after_help = help::CHECK)]
    Check(check::Check),
    /// Measure throughput and latency at several concurrency levels
    #[command(after_help = help::SWEEP)]
    Sweep(tune::Sweep),
    /// Show where the engine's GPU time goes
    Profile(tune::Tune),
    /// Measure the speed of an engine that is already running
    #[command(after_help = help::BENCH)]
    Bench(bench::Bench),
    /// Score the answers of an engine that is already running
    #[command(after_help = help::EVAL)]
    Eval(eval::Eval),
    /// Test a new build of the engine for a regression, such as every night
    #[command(after_help = help::WATCH)]
    Watch(builds::Watch),
    /// Find the first build that is slower, answers wrongly or does not run
    #[command(after_help = help::BISECT)]
    Bisect(builds::Bisect),
    /// Show the builds that `watch` has tested
    Series(series::Series),
    /// List the sessions of this machine, or of a warmlap server
    List(sessions::List),
    /// Show how far a session has come, or list the latest sessions
    Status(sessions::Status),
    /// Show what the engine printed during a session
    Logs(logs::Logs),
    /// Compare two sessions' results, if they measured the same thing
    Diff(report::Diff),
    /// Run a session's spec again, as a new session
    Rerun(again::Again),
    /// Delete a finished session and its files
    Delete(steering::Delete),
    /// Show what past sessions learned, which new ones try first; export or import it
    Recipes(commands::recipes::Recipes),
    /// Run a warmlap server, which queues sessions for a fleet of nodes
    #[command(after_help = help::SERVE)]
    Serve(serve::Serve),
    /// Run a warmlap server's sessions on this node's GPUs
    #[command(after_help = help::AGENT)]
    Agent(agent::Agent),
    /// Check this node's GPUs, engines, disk and connection to the server
    Doctor(doctor::Doctor),
    /// Create, list and revoke a server's access tokens
    Token(token::Token),
    /// Start a session on a warmlap server
    #[command(after_help = help::SUBMIT)]
    Submit(sessions::Submit),
    /// Run a session from a CI job, and post the result on the pull request
    Ci(commands::ci::Ci),
    /// Stop a session on a server, and keep its report
    Cancel(steering::Steer),
    /// Pause a session on a server, once its running boots have finished
    Pause(steering::Steer),
    /// Continue a session that is paused, interrupted or out of budget
    Resume(again::Resume),
    /// Change a session's place in the queue
    Priority(steering::Priority),
    /// List a server's nodes, or drain or resume one
    Agents(fleet::Agents),
    /// Show who did what on a server
    Audit(fleet::Audit),
    /// Copy a server's data to a new folder, even while it runs
    Backup(upkeep::Backup),
    /// Restore a backup into an empty data folder
    Restore(upkeep::Backup),
    /// Delete old sessions, and uploaded files that no session needs
    Prune(upkeep::Prune),
    /// Print the JSON Schema of a spec
    Schema {
        /// Print the REST API's OpenAPI document instead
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
        Command::Priority(command) => command.run().await,
        Command::Rerun(command) => return command.rerun().await,
        Command::Resume(command) => return command.run().await,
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
