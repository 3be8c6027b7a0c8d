//! One boot on a node that does not lead it: it starts and stops its own processes as the leader says.

use warmlap_core::job::{Act, Cue, Procedure, Stage, Standby};
use warmlap_core::launch::failure::Failure;
use warmlap_core::measure::privacy;
use warmlap_proto::JobFile;

use super::hold::Hold;
use crate::deployment::{Blueprint, CrewLink, Engines, Gpus, LoadWatch, Site};
use crate::node::gpu::Sampler;
use crate::node::node_fault;
use crate::recorder::Recorder;

pub async fn follow(
    hold: &mut Hold<'_>,
    blueprint: &mut Blueprint<'_>,
    procedure: &Procedure,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    let mut standby = Standby { job: recorder.job, ..Standby::default() };
    let ended = take_part(hold, blueprint, procedure, &mut standby, recorder).await.map_err(|it| hold.own(it));
    hold.await_release(recorder).await;
    let (failure, warnings) = (ended.clone().err(), recorder.result.warnings.clone());
    hold.crew.say(&blueprint.main().secrets.mask_all(Standby { act: Act::End, failure, warnings, ..standby }));
    ended
}

/// Waits until the leader has come further than `done`. Once it has gone on to another job, this one is at its end.
async fn next_cue(crew: &CrewLink, job: u32, done: Act) -> Cue {
    let cue = crew.cue(|cue| cue.job > job || cue.job == job && cue.act > done).await;
    if cue.job == job { cue } else { Cue { job, act: Act::End, posts: Vec::new() } }
}

async fn take_part(
    hold: &mut Hold<'_>,
    blueprint: &mut Blueprint<'_>,
    procedure: &Procedure,
    standby: &mut Standby,
    recorder: &mut Recorder,
) -> Result<(), Failure> {
    let (crew, job) = (hold.crew, standby.job);
    // If the agent is restarted, its files tell how many boots the block may have had.
    std::fs::write(recorder.path(JobFile::Records), "").map_err(node_fault("write to its data folder"))?;
    let loading = hold.build(blueprint.main(), recorder).await?;
    let gpus: Gpus = tokio::select! {
        gpus = hold.take_gpus(blueprint.deployment(), recorder) => gpus?,
        _ = next_cue(crew, job, Act::Prepare) => return Ok(()),
    };
    blueprint.settle(procedure).await?;
    (standby.gpus, standby.ports) = (gpus.reserved.clone(), blueprint.pick_ports()?);
    crew.say(standby);
    let Cue { act: Act::Start(_), posts, .. } = hold.unless_ended(next_cue(crew, job, Act::Prepare)).await? else {
        return Ok(());
    };
    drop(recorder.enter(Stage::Boot));
    let (site, mut engines) = (blueprint.prepare(&posts, gpus, recorder).await?, Engines::default());
    let is_private = privacy::has_private_text(&procedure.warmup, procedure.task.as_ref());
    let served = hold.unless_ended(serve(crew, &site, &mut engines, is_private, standby)).await.flatten();
    drop(recorder.enter(Stage::Teardown));
    let failure;
    (standby.witnesses, failure) = engines.stop(&site, recorder).await;
    standby.has_loaded_patch = loading.is_some_and(LoadWatch::has_seen_any);
    served.and(failure.map_or(Ok(()), Err))
}

async fn serve(
    crew: &CrewLink,
    site: &Site<'_>,
    engines: &mut Engines,
    is_private: bool,
    standby: &mut Standby,
) -> Result<(), Failure> {
    let mut sampler = None;
    loop {
        let act = tokio::select! {
            cue = next_cue(crew, standby.job, standby.act) => cue.act,
            () = engines.first_exit(), if !standby.has_exit => {
                standby.has_exit = true;
                crew.say(standby);
                continue;
            }
        };
        match act {
            Act::Prepare => {}
            Act::Start(wave) => engines.start(site, wave).await?,
            Act::Serve => {
                site.begin_serving(is_private);
                sampler = Some(Sampler::start(site.host().gpus.clone(), site.reserved.clone(), site.trees().await));
            }
            Act::Look => {
                engines.look(site);
                if let Some(sampler) = sampler.take() {
                    let stranger = sampler.finish().await.and_then(|telemetry| telemetry.stranger);
                    standby.stranger = stranger.map(|sign| format!("on {}, {sign}", site.host().node.name));
                    site.check_owners().await?;
                }
            }
            Act::End => return Ok(()),
        }
        standby.act = act;
        crew.say(standby);
    }
}
