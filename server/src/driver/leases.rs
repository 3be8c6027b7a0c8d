//! Leases a block to an agent, sends it there, or gives it up.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::trace::{TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use uuid::Uuid;
use warmlap_core::base::units::Span;
use warmlap_core::fleet::{Grant, Loss, crew_patience};
use warmlap_core::job::Assignment;
use warmlap_proto::Assign;
use warmlap_proto::server_message::Kind;

use super::turn::{Turn, TurnEnd};
use crate::app::App;
use crate::store::Running;

/// By attempt. A block's span ends when it is removed.
pub type Traces = HashMap<String, Context>;

pub async fn lease(turn: &mut Turn<'_>, grant: Grant) -> sqlx::Result<Option<TurnEnd>> {
    let session = Arc::make_mut(&mut turn.session);
    session.history.clocks = grant.clocks;
    // Whatever else has woken this driver has changed the revision too, or will be seen by the next tick.
    turn.app.board().own_handle(session.id).is_woken = false;
    let is_stored = turn.app.store.lease(session, grant).await?;
    Ok((!is_stored).then_some(TurnEnd::Stale))
}

/// Sends a running attempt to its agent, as the start of a trace.
pub async fn send(turn: &Turn<'_>, id: &str, agent: &str, traces: &mut Traces) -> sqlx::Result<Option<TurnEnd>> {
    let Turn { app, session } = turn;
    // The agent may lack it because it has just reported it.
    let Some(Running { block, agents, .. }) = app.store.running_attempt(id, agent).await? else {
        return Ok(Some(TurnEnd::Stale));
    };
    let (attempt, place) =
        (session.view().open_attempt(id).map(|open| open.attempt), agents.iter().position(|it| it == agent));
    let crew = attempt.zip(place).and_then(|(it, place)| it.crew(place, Span(crew_patience(app.options.lease))));
    let node =
        attempt.zip(place).and_then(|(it, place)| it.nodes.get(place)).map(|it| it.name.clone()).unwrap_or_default();
    let reason = session.mask(&block.reason);
    tracing::info!(session = %session.id, attempt = id, node, "{reason}");
    let trace = match traces.get(id).filter(|_| crew.is_some()) {
        Some(begun) => begun.clone(),
        None => Context::new().with_span(opentelemetry::global::tracer("warmlap").start("block")),
    };
    trace.span().set_attributes([
        KeyValue::new("warmlap.session", session.id.to_string()),
        KeyValue::new("warmlap.phase", block.purpose.phase().to_string()),
        KeyValue::new("warmlap.reason", reason),
        KeyValue::new("warmlap.node", node),
    ]);
    let assign = Assign::new(id, &Assignment { crew, ..block.assignment(&session.spec) }, &trace);
    traces.insert(id.to_owned(), trace);

    let mut board = app.board();
    if board.hand_over(agent, id) {
        board.send(agent, Kind::Assign(assign));
    }
    Ok(None)
}

pub async fn lose(app: &App, session: Uuid, loss: &Loss) -> sqlx::Result<()> {
    let is_stored = match &loss.blame {
        None => app.store.lose(loss).await?,
        Some(results) => match app.store.running_attempt(&loss.attempt, &loss.agent).await? {
            Some(Running { block, .. }) => app.store.report(&loss.attempt, &loss.agent, &block, results).await?,
            None => false,
        },
    };
    if is_stored {
        tracing::warn!(%session, agent = loss.agent, "work on a node is lost, because {}", loss.why());
        app.metrics.losses.add(1, &[]);
        app.board().note_loss(loss);
    }
    Ok(())
}
