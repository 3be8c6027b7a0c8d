//! Sessions and their events as the API shows them. None of it reads a spec or a result, so it is quick at any size.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::types::Json;
use sqlx::{QueryBuilder, Row, SqliteConnection};
use uuid::Uuid;
use warmlap_core::api::{Event, Lifecycle, MOST_CANDIDATES, Page, Session, Status, Summary, id_prefix};
use warmlap_core::history::{Stop, StopReason, Verdict};

use super::database::{Store, parse_word, rfc3339};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only the sessions with this status.
    pub status: Option<StatusFilter>,
    /// Only finished sessions with this verdict.
    pub verdict: Option<Verdict>,
    /// Only the sessions with this label, given as `KEY=VALUE`.
    pub label: Option<String>,
    /// Only the sessions that were submitted with this token: its name, or its id if it has none.
    pub submitted_by: Option<String>,
    /// Only the sessions whose name or id contains this text.
    pub q: Option<String>,
    /// The previous page's `next`, to get the page after it.
    pub after: Option<Uuid>,
    /// The page size. The default is 20, and the most is 100.
    pub limit: Option<u32>,
}

impl Filter {
    pub fn page_size(&self) -> u32 {
        self.limit.unwrap_or(20).clamp(1, 100)
    }
}

/// `failed` and `cancelled` are kinds of `finished`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatusFilter {
    Queued,
    Running,
    Paused,
    Finished,
    Failed,
    Cancelled,
}

impl StatusFilter {
    /// With the stop reasons that it asks for, if it asks for any.
    fn parts(self) -> (Status, Option<&'static [StopReason]>) {
        match self {
            Self::Queued => (Status::Queued, None),
            Self::Running => (Status::Running, None),
            Self::Paused => (Status::Paused, None),
            Self::Finished => (Status::Finished, None),
            Self::Failed => (Status::Finished, Some(&StopReason::FAILURES)),
            Self::Cancelled => (Status::Finished, Some(&[StopReason::Cancelled])),
        }
    }
}

const FEW: u32 = 200;

const SELECT: &str = "SELECT sessions.* FROM sessions";

pub(super) fn lifecycle(row: &SqliteRow) -> sqlx::Result<Lifecycle> {
    let stop = row.try_get::<Option<Json<Stop>>, _>("stop")?.map(|stop| stop.reason);
    let is_cancelled = row.try_get::<Option<&str>, _>("cancellation")?.is_some();
    let is_finished = row.try_get::<Option<i64>, _>("finished_at")?.is_some();
    Ok(Lifecycle::of(row.try_get("is_paused")?, is_cancelled, stop, is_finished))
}

pub(super) fn view(row: &SqliteRow) -> sqlx::Result<Session> {
    let time = |column| row.try_get::<Option<i64>, _>(column).map(|millis| millis.map(rfc3339));
    let status = parse_word(row.try_get("status")?)?;
    let stop = row.try_get::<Option<Json<Stop>>, _>("stop")?.filter(|_| status == Status::Finished);
    let Json(mut summary): Json<Summary> = row.try_get("summary")?;
    summary.spent.queued_seconds = row.try_get("queued_seconds")?;
    summary.spent.run_seconds = row.try_get("run_seconds")?;
    Ok(Session {
        id: row.try_get("id")?,
        status,
        actions: lifecycle(row)?.actions(summary.kind),
        summary,
        waiting_reason: None,
        job: None,
        jobs: Vec::new(),
        submitted_by: row.try_get("owner")?,
        created_at: rfc3339(row.try_get("created_at")?),
        started_at: time("started_at")?,
        finished_at: time("finished_at")?,
        last_progress_at: rfc3339(row.try_get("last_progress_at")?),
        stop_reason: stop.as_ref().map(|stop| stop.reason),
        stop_detail: stop.map(|stop| stop.0.detail),
        revision: row.try_get("revision")?,
    })
}

pub(super) async fn view_in(connection: &mut SqliteConnection, id: Uuid) -> sqlx::Result<Option<Session>> {
    let mut query = QueryBuilder::new(SELECT);
    query.push(" WHERE sessions.id = ").push_bind(id.to_string());
    query.build().fetch_optional(connection).await?.as_ref().map(view).transpose()
}

impl Store {
    pub async fn view(&self, id: Uuid) -> sqlx::Result<Option<Session>> {
        view_in(&mut *self.readers.acquire().await?, id).await
    }

    /// Those whose ids start with this text, up to one more than a refusal lists.
    pub async fn candidates(&self, text: &str) -> sqlx::Result<Vec<Session>> {
        let Some(prefix) = id_prefix(text) else { return Ok(Vec::new()) };
        let query = sqlx::query("SELECT * FROM sessions WHERE id >= ?1 AND id < ?1 || '~' ORDER BY id DESC LIMIT ?2");
        query.bind(prefix).bind(MOST_CANDIDATES as u32 + 1).fetch_all(&self.readers).await?.iter().map(view).collect()
    }

    /// The sessions that have `part` in their name or id, if they are few. If they are many, a plain walk soon fills a page.
    async fn few_with(&self, part: &str) -> sqlx::Result<Option<Vec<String>>> {
        if part.chars().count() < 3 || part.contains('\0') {
            return Ok(None);
        }
        let query = sqlx::query_scalar("SELECT id FROM session_search WHERE words MATCH ? LIMIT ?");
        let ids = query.bind(format!("\"{}\"", part.replace('"', "\"\""))).bind(FEW).fetch_all(&self.readers).await?;
        Ok((ids.len() < FEW as usize).then_some(ids))
    }

    /// The newest first.
    pub async fn list(&self, filter: &Filter) -> sqlx::Result<Page<Session>> {
        let (limit, mut query) = (filter.page_size(), QueryBuilder::new(SELECT));
        // Ordered by the column of whichever index is walked, so that a page never needs a sort.
        let id = if filter.label.is_some() { "session_id" } else { "sessions.id" };
        if let Some(label) = &filter.label {
            query.push(" JOIN labels ON session_id = sessions.id AND label = ").push_bind(label);
        }
        query.push(format_args!(" WHERE {id} < ")).push_bind(filter.after.unwrap_or(Uuid::max()).to_string());
        if let Some((status, reasons)) = filter.status.map(StatusFilter::parts) {
            query.push(" AND status = ").push_bind(status.to_string());
            if let Some(reasons) = reasons {
                query
                    .push(" AND stop ->> 'reason' IN (SELECT value FROM json_each(")
                    .push_bind(Json(reasons))
                    .push("))");
            }
        }
        if let Some(owner) = &filter.submitted_by {
            query.push(" AND owner = ").push_bind(owner);
        }
        if let Some(verdict) = filter.verdict {
            query.push(" AND verdict = ").push_bind(verdict.to_string());
        }
        if let Some(part) = &filter.q {
            query.push(" AND instr(lower(sessions.name) || ' ' || sessions.id, lower(").push_bind(part).push("))");
            if let Some(ids) = self.few_with(part).await? {
                query.push(" AND sessions.id IN (SELECT value FROM json_each(").push_bind(Json(ids)).push("))");
            }
        }
        query.push(format_args!(" ORDER BY {id} DESC LIMIT ")).push_bind(limit + 1);
        let items = query.build().fetch_all(&self.readers).await?.iter().map(view).collect::<sqlx::Result<_>>()?;
        Ok(Page::of(items, limit, |session| session.id.clone()))
    }

    pub(crate) async fn events(&self, session: Uuid, after: u32) -> sqlx::Result<Vec<Event>> {
        let query = sqlx::query_as(
            "SELECT revision, at, kind, text FROM events WHERE session_id = ? AND revision > ? ORDER BY revision",
        );
        let rows = query.bind(session.to_string()).bind(after).fetch_all(&self.readers).await?;
        let event =
            |(id, at, kind, text): (_, _, String, _)| Ok(Event { id, at: rfc3339(at), kind: parse_word(&kind)?, text });
        rows.into_iter().map(event).collect()
    }
}
