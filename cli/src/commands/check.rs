//! `check`: what a spec would boot.

use warmlap_agent::Agent;
use warmlap_core::history::{Attempt, History, State};
use warmlap_core::node::GpuNeed;
use warmlap_core::planner::{Assumed, Situation};
use warmlap_core::report;
use warmlap_core::spec::Source;
use warmlap_core::units::Span;

use crate::exit::bad_input;
use crate::render::{self, Output};
use crate::submission::{SpecSource, Submission};
use crate::{options, signals};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: SpecSource,
    /// Also read the help and config files of the engine that is installed here
    #[arg(long)]
    probe: bool,
    /// How long a boot is assumed to take, for saying what the budget buys
    #[arg(long, default_value_t = Assumed::default().boot, value_name = "TIME")]
    boot_time: Span,
    /// The same for one round of the workload
    #[arg(long, default_value_t = Assumed::default().round, value_name = "TIME")]
    round_time: Span,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    node: options::Node,
}

impl Check {
    pub async fn run(self) -> anyhow::Result<()> {
        let submission = self.source.load()?;
        let history = if self.probe { self.probe(&submission).await? } else { History::default() };
        let check =
            report::Check::build(&submission.spec, &history, Assumed { boot: self.boot_time, round: self.round_time });
        self.output.print(&check, render::check)?;
        // A playbook idea that this version lacks is simply left out of a session.
        let own = [&check.baseline]
            .into_iter()
            .chain(&check.variants)
            .filter(|launch| launch.source != Some(Source::Playbook));
        let causes: Vec<String> =
            own.filter_map(|launch| Some(format!("{}: {}", launch.name, launch.cause.as_ref()?))).collect();
        if causes.is_empty() { Ok(()) } else { Err(bad_input(causes.join("\n"))) }
    }

    /// The probes that a session would start with.
    async fn probe(&self, submission: &Submission) -> anyhow::Result<History> {
        let (spec, interrupted) = (&submission.spec, signals::interruption()?);
        let dir = tempfile::tempdir()?;
        let agent = Agent::start(self.node.agent(dir.path().to_owned())).await.map_err(bad_input)?;
        for bundle in &submission.bundles {
            std::fs::copy(&bundle.archive, agent.blob(&bundle.digest))?;
        }
        let mut history = History::default();
        while let Some(mut block) = Situation::new(spec, &history).next_probe() {
            // Flags can be checked on a machine without the GPUs that they ask for.
            block.gpus = GpuNeed::All;
            let results = agent.run_alone(&spec.assignment(&block), &interrupted).await?;
            anyhow::ensure!(!interrupted.is_cancelled(), "interrupted");
            history.attempts.push(Attempt {
                node: Some(agent.node().clone()),
                state: State::Reported(results),
                ..Attempt::queued(block)
            });
        }
        Ok(history)
    }
}
