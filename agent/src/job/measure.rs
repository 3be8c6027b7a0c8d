//! One boot, from starting the engine's instances to making sure that they are gone.

use std::time::Duration;

use futures_util::future::{join_all, select_all};
use warmlap_core::failure::{Failure, FailureClass};
use warmlap_core::job::{Measurement, Stage};
use warmlap_core::launch::Launch;
use warmlap_core::units::clock;
use warmlap_core::{shell, text};

use super::environment::Prepared;
use super::explain::{explain_exit, explained, stranger};
use super::{Run, cancelled, node_fault};
use crate::load::Origin;
use crate::process::{Exit, Log, Process, Supervised, port};

/// A dying engine drops its streams a moment before it exits or writes why.
pub(super) const LAST_WORDS: Duration = Duration::from_millis(500);

const SIGNAL_LAG: Duration = Duration::from_secs(1);

/// One server of a launch.
pub(super) struct Instance {
    pub port: u16,
    pub origin: Origin,
    pub api_key: Option<String>,
    pub prepared: Prepared,
    pub keeper: Option<Process>,
}

enum Ending {
    Work(Result<(), Failure>),
    Exit(Exit),
}

async fn first_exit(processes: &mut [Supervised]) -> Exit {
    select_all(processes.iter_mut().map(|process| Box::pin(process.exited()))).await.0
}

impl Run<'_> {
    pub(super) async fn measure(&mut self, measurement: &Measurement) -> Result<(), Failure> {
        drop(self.stages.enter(Stage::Boot));
        if self.dialect.config_path(&self.job.launch).is_some() {
            let configs = self.configs_on_host(&self.fill(&self.job.launch).await?);
            configs.values().for_each(|config| self.secrets.collect_config(config));
        }
        let log = self.open_log(&self.job.launch.expect_log)?;
        // Data that cannot be read should cost no boot.
        let data = self.load_data(measurement).await?;
        let mut instances = self.plan_instances(&log).await?;
        let mut processes = Vec::new();
        let mut ending = match self.start(&mut instances, &mut processes, &log).await {
            Err(failure) => Ending::Work(Err(failure)),
            Ok(()) => {
                let cancel = self.block.cancel;
                tokio::select! {
                    worked = self.work(&instances, &log, measurement, data) => Ending::Work(worked),
                    exit = first_exit(&mut processes) => Ending::Exit(exit),
                    failure = overrun(measurement.most_seconds) => Ending::Work(Err(failure)),
                    () = cancel.cancelled() => Ending::Work(Err(cancelled())),
                }
            }
        };
        let during = self.stages.current().unwrap_or(Stage::Boot);
        match &mut ending {
            Ending::Work(Err(failure)) if failure.class == FailureClass::Cancelled => {
                failure.cause += &format!(" during {}", during.in_words())
            }
            Ending::Work(Err(failure)) if [FailureClass::Request, FailureClass::Eval].contains(&failure.class) => {
                ending =
                    tokio::time::timeout(LAST_WORDS, first_exit(&mut processes)).await.map_or(ending, Ending::Exit);
            }
            _ => {}
        }
        let before_teardown = log.summary();

        drop(self.stages.enter(Stage::Teardown));
        let survivors = join_all(processes.into_iter().chain(self.helper.take()).map(Supervised::stop)).await.concat();
        if !survivors.is_empty() {
            self.warn(format!(
                "processes {survivors:?} on {} outlive SIGKILL; the node may need a reset",
                self.block.agent.node.name
            ));
        }
        self.result.model = self.model_facts(&instances[0].prepared.launch);
        // This holds even where the owner of a socket cannot be looked up.
        let still_open =
            instances.iter().map(|instance| instance.port).find(|&port| survivors.is_empty() && port::is_open(port));
        // A scheduler that ends an allocation signals the engine too, and perhaps first. That is no fault of the launch.
        if matches!(ending, Ending::Exit(_)) && log.summary().clues.is_empty() {
            drop(tokio::time::timeout(SIGNAL_LAG, self.block.agent.stopping.cancelled()).await);
        }
        match ending {
            Ending::Exit(_) | Ending::Work(Err(Failure { class: FailureClass::Request | FailureClass::Eval, .. }))
                if self.block.agent.stopping.is_cancelled() =>
            {
                Err(cancelled())
            }
            Ending::Work(Ok(())) => still_open.map_or(Ok(()), |port| Err(stranger(port))),
            Ending::Work(Err(failure)) => Err(explained(failure, before_teardown)),
            // The pipe is drained now, so an engine's last lines are in the summary.
            Ending::Exit(exit) => Err(explain_exit(exit, during, log.summary())),
        }
    }

    /// Gives each instance its ports and its share of the GPUs.
    async fn plan_instances(&mut self, log: &Log) -> Result<Vec<Instance>, Failure> {
        let (roles, count) = (&self.dialect.engine.roles, self.job.launch.instances.unwrap_or(1) as usize);
        let (visible, reserved) = (self.visible.clone(), self.result.gpus.len());
        if (1..count).contains(&reserved) {
            return Err(Failure::new(
                FailureClass::Device,
                format!("{count} instances cannot share {}", text::count(reserved, "GPU")),
            ));
        }
        let mut taken = Vec::new();
        let mut instances = Vec::new();
        for index in 0..count {
            let mut pick = |offsets: &[u16]| port::pick(offsets, &mut taken).map_err(node_fault("pick a port"));
            let port = pick(&roles.port_offsets)?;
            let internal = roles.internal_ports.iter().map(|_| pick(&[])).collect::<Result<Vec<_>, _>>()?;
            let share =
                if reserved == 0 { &visible[..] } else { &visible[index * (reserved / count)..][..reserved / count] };
            let prepared = self.prepare(&self.dialect.bind(&self.job.launch, port, &internal), share).await?;
            let shown = self.secrets.mask_launch(&prepared.launch);
            log.note(&shell::command_line(&shown.env, &shown.argv));
            let (origin, api_key) = self.origin(&prepared.launch, port)?;
            instances.push(Instance { port, origin, api_key, prepared, keeper: None });
        }
        Ok(instances)
    }

    async fn start(
        &mut self,
        instances: &mut [Instance],
        processes: &mut Vec<Supervised>,
        log: &Log,
    ) -> Result<(), Failure> {
        for instance in instances {
            let process = self.spawn(&instance.prepared.exec, log.clone()).await?;
            (instance.keeper, self.result.booted) = (process.keeper(), true);
            processes.push(process);
        }
        Ok(())
    }

    fn origin(&self, launch: &Launch, port: u16) -> Result<(Origin, Option<String>), Failure> {
        let mut launch = launch.clone();
        launch.env.extend(self.secret_variables());
        let configs = self.configs_on_host(&launch);
        let dialect = warmlap_core::launch::Dialect { configs: &configs, ..self.dialect };
        let (meaning, roles) = (dialect.meaning(&launch), &dialect.engine.roles);
        let value = |flag: &Option<String>| meaning.text(flag.as_ref()?);
        // llama.cpp takes several keys, separated by commas.
        let key = value(&roles.api_key).map(|keys| keys.split(',').next().unwrap_or_default().to_owned());
        let url = format!("http://127.0.0.1:{port}{}", value(&roles.path_prefix).unwrap_or_default());
        let origin = Origin::new(&url, key.as_deref())
            .map_err(|error| Failure::new(FailureClass::Argument, error.to_string()))?;
        Ok((origin, key))
    }
}

async fn overrun(most_seconds: Option<f64>) -> Failure {
    let Some(seconds) = most_seconds else { return std::future::pending().await };
    tokio::time::sleep(Duration::from_secs_f64(seconds.max(0.0))).await;
    Failure::new(
        FailureClass::Hang,
        format!("it was stopped after {}, which is all the time that the budget can give it", clock(seconds)),
    )
}
