//! A session's task, which takes a turn whenever it is woken.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;
use warmlap_core::api::Summary;
use warmlap_core::fleet::{Duty, Pass};
use warmlap_core::history::StopReason;

use super::leases::Traces;
use super::shelf::{Shelved, shelve};
use super::turn::{Turn, TurnEnd};
use super::{advice, ending, leases, planning};
use crate::app::App;

const RETRY: Duration = Duration::from_secs(2);

/// Has a session's driver look at it again, starting one if it has none.
pub fn wake(app: &Arc<App>, id: Uuid) {
    let mut board = app.board();
    if board.driver(id).is_none() {
        board.own_handle(id);
        tokio::spawn(app.shutdown.clone().run_until_cancelled_owned(drive(app.clone(), id)));
    }
    board.wake(id);
}

async fn drive(app: Arc<App>, id: Uuid) {
    let (signal, mut traces) = (app.board().own_handle(id).signal.clone(), Traces::new());
    let mut shelved = None;
    loop {
        match take_turn(&app, id, &mut traces, &mut shelved).await {
            Ok(TurnEnd::Stale) => {}
            // A grant that was taken up within the turn has left its signal behind.
            Ok(TurnEnd::Resting) => {
                while !app.board().own_handle(id).is_woken {
                    signal.notified().await;
                }
            }
            Ok(TurnEnd::Finished) => {
                let mut board = app.board();
                board.forget(id);
                if !board.own_handle(id).is_woken {
                    return board.remove_driver(id);
                }
            }
            Err(error) => {
                tracing::error!(session = %id, "cannot take the session's next step, and will try again: {error:#}");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn take_turn<'a>(
    app: &'a Arc<App>,
    id: Uuid,
    traces: &mut Traces,
    shelved: &mut Option<Shelved<'a>>,
) -> anyhow::Result<TurnEnd> {
    let _permit = app.passes.acquire().await?;
    app.board().own_handle(id).is_woken = false;
    let settled = shelved.take().map(|shelved| shelved.settled).unwrap_or_default();
    let session = match app.load_after(id, settled).await {
        Ok(Some(session)) if !session.is_finished => session,
        Ok(_) => return Ok(TurnEnd::Finished),
        Err(error @ sqlx::Error::Decode(_)) => {
            let stop = StopReason::InternalError.because(format!("the stored session cannot be read: {error}"));
            tracing::error!(session = %id, "{}", stop.detail);
            return Ok(app.store.give_up(id, &stop).await.map(|()| TurnEnd::Finished)?);
        }
        Err(error) => return Err(error.into()),
    };
    traces.retain(|attempt, _| session.view().open_attempt(attempt).is_some());
    let (mut turn, mut pass) = (Turn { app, session: Arc::new(session) }, Pass::default());
    loop {
        let duty = pass.next(&mut app.board(), &turn.session.view());
        let end = match duty {
            Duty::Lose(loss) => leases::lose(app, id, &loss).await.map(|()| Some(TurnEnd::Stale))?,
            Duty::Send { attempt, agent } => leases::send(&turn, &attempt, &agent, traces).await?,
            Duty::Plan { free_node } => planning::plan(&mut turn, &mut pass, free_node).await?,
            Duty::Lease(grant) => leases::lease(&mut turn, grant).await?,
            Duty::Finish(stop) => ending::finish(&mut turn, stop).await.map(|()| Some(TurnEnd::Finished))?,
            Duty::Rest => Some(rest(&mut turn).await?),
        };
        if let Some(end) = end {
            *shelved = shelve(app, turn.session);
            return Ok(end);
        }
    }
}

/// Judgements, the summary and the advisor's question come last, so that they delay no block.
async fn rest(turn: &mut Turn<'_>) -> anyhow::Result<TurnEnd> {
    turn.save_judgements().await?;
    if turn.session.stop.is_some() {
        return Ok(TurnEnd::Resting);
    }
    let summary = turn.catch_panic(|session| Summary::of(&session.spec, &session.history, None)).await?;
    turn.app.board().own_handle(turn.session.id).summary = summary;
    advice::seek(turn).await
}
