//! `check`: what a spec would boot.

use itertools::{Itertools, chain};
use warmlap_agent::Agent;
use warmlap_core::base::node::GpuNeed;
use warmlap_core::base::units::Span;
use warmlap_core::history::{Attempt, AttemptState, History};
use warmlap_core::plan::{Assumed, next_probe};
use warmlap_core::report;
use warmlap_core::spec::Source;

use crate::exit::bad_input;
use crate::render::{self, Output};
use crate::spec_source::SpecSource;
use crate::submission::Submission;
use crate::{options, signals};

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: SpecSource,
    /// Also check the flags against the engine that is installed here, by reading its --help and config files
    #[arg(long)]
    probe: bool,
    /// How long one boot of the engine takes, for estimating how many variants fit in the budget
    #[arg(long, default_value_t = Assumed::default().boot, value_name = "TIME")]
    boot_time: Span,
    /// How long one round of the workload takes, for the same estimate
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
        let assumed = Assumed { boot: self.boot_time, round: self.round_time };
        let (spec, launch) = (&submission.spec, submission.spec.baseline.launch());
        let model = warmlap_agent::model_on_this_machine(spec.dialect(), launch);
        let check = report::Preview::of_model(spec, &history, assumed, model.as_ref());
        self.output.print(&check, render::check)?;
        // A playbook idea that this version lacks is simply left out of a session.
        let own = chain([&check.baseline], &check.variants).filter(|launch| launch.source != Some(Source::Playbook));
        let causes = own.filter_map(|launch| Some(format!("{}: {}", launch.name, launch.cause.as_ref()?))).join("\n");
        if causes.is_empty() { Ok(()) } else { Err(bad_input(causes)) }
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
        while let Some(mut block) = next_probe(spec, &history) {
            // Flags can be checked on a machine without the GPUs that they ask for.
            block.gpus = GpuNeed::All;
            let results = agent.run_alone(&block.assignment(spec), &interrupted).await?;
            anyhow::ensure!(!interrupted.is_cancelled(), "interrupted");
            let (nodes, state) = (vec![agent.node().clone()], AttemptState::Reported(results));
            history.attempts.push(Attempt { nodes, state, ..Attempt::queued(block) });
        }
        Ok(history)
    }
}
