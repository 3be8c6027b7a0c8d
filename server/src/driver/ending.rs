//! Writes the final report of a session that has stopped.

use std::sync::Arc;

use opentelemetry::KeyValue;
use warmlap_core::api::Summary;
use warmlap_core::beliefs::recipe_of;
use warmlap_core::history::{History, Stop};
use warmlap_core::report::Report;

use super::turn::Turn;
use crate::store::{Findings, now, rfc3339};

pub async fn finish(turn: &mut Turn<'_>, stop: Stop) -> anyhow::Result<()> {
    let (app, id) = (turn.app, turn.session.id);
    turn.save_judgements().await?;
    let finished_at = now();
    let conclude = |is_bare: bool| {
        let stop = stop.clone();
        turn.catch_panic(move |session| {
            let bare = History::default();
            let history = if is_bare { &bare } else { &session.history };
            let mut report = Report::build(&id.to_string(), &session.spec, history, Some(&stop));
            (report.created_at, report.finished_at) = (Some(rfc3339(session.created_at)), Some(rfc3339(finished_at)));
            let trouble = "warmlap could not read this session's results; they are still in the database";
            report.warnings.extend(is_bare.then(|| trouble.to_owned()));
            let recipe = recipe_of(&id.to_string(), rfc3339(finished_at), &session.spec, history);
            report.watch.iter_mut().for_each(|build| build.finished_at = Some(rfc3339(finished_at)));
            let summary = Summary::of(&session.spec, history, Some(&stop));
            (serde_json::to_string_pretty(&report), Findings { summary, recipe, watched: report.watch })
        })
    };
    let concluded = match conclude(false).await? {
        None => conclude(true).await?,
        concluded => concluded,
    };
    let Some((json, findings)) = concluded else { return Ok(app.store.give_up(id, &stop).await?) };
    let (json, data) = (Arc::new(json?), app.data.clone());
    let shared = json.clone();
    let saved = tokio::task::spawn_blocking(move || data.save_final_report(id, &shared));
    if let Err(error) = saved.await? {
        tracing::warn!(session = %id, "cannot save final.json, so the report is only in the database: {error:#}");
    }
    app.store.finish(&turn.session, finished_at, &findings, &json).await?;
    app.metrics.finished.add(1, &[KeyValue::new("stop_reason", stop.reason.to_string())]);
    tracing::info!(session = %id, stop_reason = %stop.reason, verdict = findings.summary.verdict.map(tracing::field::display), "finished");
    Ok(())
}
