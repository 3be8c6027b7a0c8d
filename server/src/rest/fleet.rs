//! What an operator looks at: agents, the audit trail and metrics.

use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use warmlap_core::api::{Agent, AgentState, AuditEntry, Page};

use super::error::{Answer, ApiError, Reply};
use super::extract::{Bearer, Shared};
use crate::app::App;
use crate::store::{DrainedNode, Token};

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(100).clamp(1, 1000)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentFilter {
    /// Only the agents in this state.
    state: Option<AgentState>,
    /// The previous page's `next`, to get the page after it.
    after: Option<String>,
    /// The page size. The default is 100, and the most is 1,000.
    limit: Option<u32>,
}

pub async fn agents(State(app): Shared, Query(filter): Query<AgentFilter>) -> Answer<Page<Agent>> {
    let (drained, after) = (app.store.drained_nodes().await?, filter.after.unwrap_or_default());
    let (board, limit) = (app.board(), page_size(filter.limit));
    let is_wanted = |state| filter.state.is_none_or(|wanted| wanted == state);
    let mut items = board.agents(&after, limit as usize + 1, |member| is_wanted(board.state_of(member).0));
    items.extend(board.absent_agents(drained).into_iter().filter(|agent| agent.id > after && is_wanted(agent.state)));
    items.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(Json(Page::of(items, limit, |agent| agent.id.clone())))
}

pub async fn drain(State(app): Shared, Extension(token): Bearer, Path(name): Path<String>) -> Answer<Page<Agent>> {
    set_drained(&app, &name, true, &token).await
}

pub async fn undrain(State(app): Shared, Extension(token): Bearer, Path(name): Path<String>) -> Answer<Page<Agent>> {
    set_drained(&app, &name, false, &token).await
}

/// By the node's name, so that it holds for all of its agents and across their restarts.
async fn set_drained(app: &App, name: &str, is_drained: bool, by: &Token) -> Answer<Page<Agent>> {
    let listed = app.board().agents("", 1, |member| member.node.name == name).pop();
    let known = match listed {
        Some(Agent { id, node, .. }) => Some(DrainedNode { agent: id, node }),
        None => app.store.remembered_node(name).await?,
    };
    let known =
        known.ok_or_else(|| ApiError::not_found(format!("no agent is called {name}; `warmlap agents` lists them")))?;
    app.store.set_drained(&known, is_drained, &by.id).await?;
    let mut board = app.board();
    board.set_drained(name, is_drained);
    let mut items = board.agents("", usize::MAX, |member| member.node.name == name);
    items.extend(board.absent_agents(vec![known]));
    Ok(Json(Page { items, next: None }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuditFilter {
    /// Only what was done to this session, token or node. The first characters of an id are enough.
    target: Option<String>,
    /// The previous page's `next`, to get the page after it.
    after: Option<i64>,
    /// The page size. The default is 100, and the most is 1,000.
    limit: Option<u32>,
}

pub async fn audit(State(app): Shared, Query(filter): Query<AuditFilter>) -> Answer<Page<AuditEntry>> {
    Ok(Json(app.store.audit_trail(filter.target.as_deref(), filter.after, page_size(filter.limit)).await?))
}

pub async fn metrics(State(app): Shared) -> Reply {
    let text = prometheus::TextEncoder::new().encode_to_string(&app.options.registry.gather());
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text.map_err(ApiError::internal)?).into_response())
}
