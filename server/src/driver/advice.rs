//! Puts a session's question to the advisor. Every question ends in a stored consultation, so no session waits for ever.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;
use warmlap_core::history::StopReason;
use warmlap_core::plan::advisor::AdvisorQuestion;

use super::turn::{Turn, TurnEnd};
use crate::app::App;

/// The session goes on meanwhile.
pub async fn seek(turn: &Turn<'_>) -> anyhow::Result<TurnEnd> {
    let (app, id) = (turn.app, turn.session.id);
    if turn.session.spec.advisor.is_none() || app.board().sessions.get(&id).is_some_and(|claims| claims.is_consulting) {
        return Ok(TurnEnd::Resting);
    }
    let Some(question) = turn.catch_panic(|session| AdvisorQuestion::of(&session.spec, &session.history)).await? else {
        let stop = StopReason::InternalError
            .because("warmlap could not write its question for the advisor; the server's log has the details");
        return Ok(app.store.stop(&turn.session, &stop).await.map(|()| TurnEnd::Stale)?);
    };
    // An answer may have been stored since this turn read the session, and then the next turn decides.
    let mut board = app.board();
    if let Some(question) = question.filter(|_| !board.own_handle(id).is_woken) {
        board.sessions.entry(id).and_modify(|claims| claims.is_consulting = true);
        tokio::spawn(app.shutdown.clone().run_until_cancelled_owned(consult(app.clone(), id, question)));
    }
    Ok(TurnEnd::Resting)
}

async fn consult(app: Arc<App>, id: Uuid, question: AdvisorQuestion) {
    let answer = match &app.options.advisor {
        None => Err("this server has no advisor; start it with --advisor-url".to_owned()),
        Some(advisor) => match tokio::time::timeout(advisor.timeout, advisor.ask(question.request.clone())).await {
            Ok(answer) => answer.map_err(|error| format!("{error:#}")),
            Err(_) => Err(format!("it did not answer within {:?}; raise --advisor-timeout", advisor.timeout)),
        },
    };
    if let Err(error) = app.store.take_advice(id, &question, answer).await {
        tracing::error!(session = %id, "cannot store the advisor's answer, and will ask again: {error}");
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    let mut board = app.board();
    board.sessions.entry(id).and_modify(|claims| claims.is_consulting = false);
    board.wake(id);
}
