//! Asks the planner, and stores its answer.

use std::sync::Arc;
use std::time::Instant;

use warmlap_core::beliefs::recipes_due;
use warmlap_core::evidence::Evidence;
use warmlap_core::fleet::Pass;
use warmlap_core::history::StopReason;
use warmlap_core::plan::{self, Step};

use super::turn::{Turn, TurnEnd};

pub async fn plan(turn: &mut Turn<'_>, pass: &mut Pass, free_node: Option<String>) -> anyhow::Result<Option<TurnEnd>> {
    let app = turn.app;
    if turn.session.spec.awaits_recipes()
        && let Some(Some(key)) =
            turn.catch_panic(|session| recipes_due(&Evidence::of(&session.spec, &session.history))).await?
    {
        return Ok(app.store.give_recipes(turn.session.id, &key).await.map(|()| Some(TurnEnd::Stale))?);
    }
    let started = Instant::now();
    let step =
        turn.catch_panic(move |session| plan::plan(&session.spec, &session.history, free_node.as_deref())).await?;
    app.metrics.planning.record(started.elapsed().as_secs_f64(), &[]);
    let failure = || {
        Step::Stop(
            StopReason::InternalError
                .because("the planner failed, which is a bug in warmlap; the server's log has the details"),
        )
    };
    let step = pass.decide(&app.board(), &turn.session.view(), step.unwrap_or_else(failure));
    let is_current = match step {
        Step::Wait => true,
        Step::Start(block) => app.store.enqueue(Arc::make_mut(&mut turn.session), block).await?,
        Step::Stop(stop) => app.store.stop(&turn.session, &stop).await.map(|()| false)?,
    };
    Ok((!is_current).then_some(TurnEnd::Stale))
}
