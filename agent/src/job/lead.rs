//! One boot as its leader runs it, from taking the GPUs of all its nodes to making sure that every process is gone.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use warmlap_core::job::{Act, Inquest, Procedure, Stage, Standby, Witness};
use warmlap_core::launch::failure::{Failure, FailureClass, Owner};
use warmlap_core::launch::{LOOPBACK, Post};

use super::hold::Hold;
use crate::deployment::{
    Blueprint, Director, Engines, Gpus, LAST_WORDS, LoadWatch, Servers, Site, await_wave, cancelled, model_facts,
};
use crate::measure::{self, Uploads};
use crate::recorder::Recorder;

/// How an engine's death looks before its exit is seen.
const UNANSWERED: [FailureClass; 2] = [FailureClass::Request, FailureClass::Eval];

enum Ending {
    Done,
    Failed(Failure),
    /// One of its processes ended by itself.
    Exited,
}

pub async fn lead(
    hold: &mut Hold<'_>,
    blueprint: &mut Blueprint<'_>,
    procedure: &Procedure,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    let director = &Director::new(hold.crew, blueprint.main().job.number);
    let measured = match prepare(hold, director, blueprint, procedure, recorder).await {
        Ok(preparation) => Boot { hold, director, blueprint, procedure }.run(preparation, recorder).await,
        Err(failure) => Err(refused(blueprint, hold.own(failure))),
    };
    director.cue(Act::End);
    hold.await_release(recorder).await;
    match (measured, &blueprint.main().traces) {
        (Ok(()), Some(traces)) => measure::sum_up_traces(hold.host, traces.path(), recorder).await,
        (measured, _) => measured,
    }
}

/// For a failure before anything has started.
fn refused(blueprint: &Blueprint<'_>, failure: Failure) -> Failure {
    let inquest = Inquest { deployment: blueprint.deployment(), witnesses: &[], during: Stage::Boot.in_words() };
    inquest.conclude(Some(failure.clone())).unwrap_or(failure)
}

struct Preparation {
    gpus: Gpus,
    /// Those of the nodes that have any of its processes.
    gpus_in_use: u32,
    posts: Vec<Post>,
    uploads: Uploads,
    loading: Option<LoadWatch>,
}

async fn prepare(
    hold: &mut Hold<'_>,
    director: &Director<'_>,
    blueprint: &mut Blueprint<'_>,
    procedure: &Procedure,
    recorder: &mut Recorder,
) -> Result<Preparation, Failure> {
    let loading = hold.build(blueprint.main(), recorder).await?;
    let gpus = hold.take_gpus(blueprint.deployment(), recorder).await?;
    if !hold.crew.is_alone() {
        recorder.enter(Stage::WaitingForGpus)("waiting for the deployment's other nodes".to_owned());
    }
    let others = hold.unless_ended(director.await_all(Act::Prepare)).await??;
    drop(recorder.enter(Stage::Boot));
    blueprint.settle(procedure).await?;
    let in_use = others.iter().take(blueprint.seating.nodes() as usize - 1).map(|other| other.gpus.len());
    let gpus_in_use = (gpus.reserved.len() + in_use.sum::<usize>()) as u32;
    let mut ports = blueprint.pick_ports()?;
    for other in others {
        recorder.result.gpus.extend(other.gpus);
        ports.extend(other.ports);
    }
    let addresses = Vec::from_iter(hold.crew.mates().iter().map(|mate| mate.address.clone()));
    let addresses = if addresses.is_empty() { vec![LOOPBACK.to_owned()] } else { addresses };
    let posts = blueprint.posts(&addresses, ports.into_values().collect())?;
    // Data that cannot be read should cost no boot.
    let uploads = tokio::task::block_in_place(|| Uploads::read(hold.host, blueprint.main().dialect.engine, procedure))?;
    Ok(Preparation { gpus, gpus_in_use, posts, uploads, loading })
}

struct Boot<'a> {
    hold: &'a Hold<'a>,
    director: &'a Director<'a>,
    blueprint: &'a Blueprint<'a>,
    procedure: &'a Procedure,
}

impl Boot<'_> {
    async fn run(&self, preparation: Preparation, recorder: &mut Recorder) -> Result<(), Failure> {
        let Preparation { gpus, gpus_in_use, posts, uploads, loading } = preparation;
        let refused = |failure| refused(self.blueprint, self.hold.own(failure));
        let site = self.blueprint.prepare(&posts, gpus, recorder).await.map_err(refused)?;
        let servers =
            Servers::find(self.blueprint, &site, self.director, &posts, gpus_in_use).await.map_err(refused)?;
        self.director.announce(posts);
        let mut engines = Engines::default();
        let ending = self.boot_and_measure(&servers, &mut engines, uploads, recorder).await.err();
        self.tear_down(&site, engines, ending.unwrap_or(Ending::Done), recorder).await?;
        let is_loaded = loading.is_none_or(LoadWatch::has_seen_any) || recorder.is_patch_loaded_elsewhere;
        let unloaded = self
            .blueprint
            .deployment()
            .launch()
            .patches()
            .last()
            .filter(|_| !is_loaded && !recorder.result.rounds.is_empty());
        unloaded.map_or(Ok(()), |patch| {
            Err(Failure::unloaded(patch.name(), "the engine opened no file that the patch changes"))
        })
    }

    async fn boot_and_measure(
        &self,
        servers: &Servers<'_>,
        engines: &mut Engines,
        uploads: Uploads,
        recorder: &mut Recorder,
    ) -> Result<(), Ending> {
        for (wave, parts) in self.blueprint.waves().iter().enumerate() {
            self.director.cue(Act::Start(wave));
            let started = engines.start(servers.site, wave).await;
            recorder.result.booted |= !engines.is_empty();
            started.map_err(Ending::Failed)?;
            self.watch(servers.began_at, engines, await_wave(servers, parts, recorder)).await?;
        }
        self.watch(servers.began_at, engines, measure::run(servers, self.procedure, uploads, recorder)).await
    }

    /// Runs `work` for as long as every process lives, and the job has time.
    async fn watch(
        &self,
        began_at: Instant,
        engines: &mut Engines,
        work: impl Future<Output = Result<(), Failure>>,
    ) -> Result<(), Ending> {
        let overrun = async {
            let Some(seconds) = self.procedure.most_seconds else { return std::future::pending().await };
            tokio::time::sleep_until(began_at + Duration::from_secs_f64(seconds.max(0.0))).await;
            Failure::out_of_time(seconds)
        };
        tokio::select! {
            done = self.hold.unless_ended(work) => done.flatten().map_err(Ending::Failed),
            ending = self.trouble(engines) => Err(ending),
            failure = overrun => Err(Ending::Failed(failure)),
        }
    }

    async fn trouble(&self, engines: &mut Engines) -> Ending {
        tokio::select! {
            () = engines.first_exit() => Ending::Exited,
            failure = self.director.trouble() => failure.map_or(Ending::Exited, Ending::Failed),
        }
    }

    async fn tear_down(
        &self,
        site: &Site<'_>,
        mut engines: Engines,
        mut ending: Ending,
        recorder: &mut Recorder,
    ) -> Result<(), Failure> {
        let (Self { hold, director, .. }, during) = (self, recorder.stage().unwrap_or(Stage::Boot).in_words());
        let is_unanswered = matches!(&ending, Ending::Failed(failure) if UNANSWERED.contains(&failure.class));
        // An inspection takes failed requests for answers, so it can end well on an engine that is dying.
        let is_inspected = matches!(ending, Ending::Done) && recorder.result.inspected.abilities.has_ended_badly();
        if is_unanswered || is_inspected {
            ending = timeout(LAST_WORDS, self.trouble(&mut engines)).await.unwrap_or(ending);
        }
        drop(recorder.enter(Stage::Teardown));
        director.cue(Act::Look);
        drop(hold.unless_ended(director.gather(Act::Look)).await);
        engines.look(site);
        director.cue(Act::End);
        let (mut witnesses, own_failure) = engines.stop(site, recorder).await;
        recorder.result.model =
            site.first().and_then(|it| model_facts(hold.host, it.launcher.dialect, &it.prepared.launch));
        // A node that has gone takes its ranks with it, and then the others' logs tell only of that.
        let others = tokio::select! {
            biased;
            others = director.gather(Act::End) => others,
            failure = hold.crew.lost() => return Err(failure),
        };
        let others_failure = take_in(others, &mut witnesses, recorder);
        let is_stopped = |failure: &Failure| failure.class == FailureClass::Cancelled;
        let stopped = [&own_failure, &others_failure].into_iter().flatten().find(|it| is_stopped(it)).cloned();
        let seen = match ending {
            Ending::Failed(failure) if is_stopped(&failure) => {
                Some(Failure { cause: format!("{} during {during}", failure.cause), ..failure })
            }
            _ if is_unanswered && hold.host.stopping.is_cancelled() => Some(cancelled()),
            Ending::Failed(failure) => stopped.or(Some(failure)),
            Ending::Done | Ending::Exited => stopped.or(own_failure).or(others_failure),
        };
        let inquest = Inquest { deployment: self.blueprint.deployment(), witnesses: &witnesses, during };
        let failure = inquest.conclude(seen.map(|failure| hold.own(failure)));
        match failure {
            Some(failure) if !recorder.is_inspecting || failure.owner != Owner::Launch => return Err(failure),
            failure => recorder.result.inspected.failure = failure,
        }
        let unengaged = inquest.unengaged().filter(|_| !recorder.result.rounds.is_empty());
        unengaged.map_or(Ok(()), |failure| Err(inquest.conclude(Some(failure.clone())).unwrap_or(failure)))
    }
}

/// Adds what the other nodes saw to the job's own, and returns the first of their failures.
fn take_in(others: Vec<Standby>, witnesses: &mut Vec<Witness>, recorder: &mut Recorder) -> Option<Failure> {
    let mut first = None;
    for Standby { witnesses: theirs, warnings, stranger, failure, has_loaded_patch, .. } in others {
        recorder.is_patch_loaded_elsewhere |= has_loaded_patch;
        witnesses.extend(theirs);
        recorder.result.warnings.extend(warnings);
        for round in recorder.result.rounds.iter_mut().filter(|_| stranger.is_some()) {
            round.telemetry.get_or_insert_default().stranger.clone_from(&stranger);
        }
        first = first.or(failure);
    }
    first
}
