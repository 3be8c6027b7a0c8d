//! Follows a session to its end.

use std::time::{Duration, Instant};

use warmlap_core::api::Status;
use warmlap_core::report::Report;

use crate::client::{Client, is_passing_outage, patiently};
use crate::optimiser::Optimiser;
use crate::render::Progress;

/// The optimiser is stopped if the session ends first, as when its budget does.
pub async fn with_optimiser(
    client: &Client,
    id: &str,
    optimiser: Option<&Optimiser>,
    progress: &mut Progress,
) -> anyhow::Result<Report> {
    let notes = progress.notes();
    let optimising = async {
        if let Some(optimiser) = optimiser {
            let trouble = optimiser
                .work_for(client, id, notes)
                .await
                .err()
                .map(|error| format!("the optimiser stopped: {error:#}"));
            patiently(|| client.close(id, trouble.clone())).await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        report = until_finished(client, id, progress) => report,
        failure = optimising => failure,
    }
}

pub async fn until_finished(client: &Client, id: &str, progress: &mut Progress) -> anyhow::Result<Report> {
    let started = Instant::now();
    let (mut revision, mut heard_at) = (None, started);
    loop {
        let look = async {
            let session = client.session(id).await?;
            let report = if revision == Some(session.revision) { None } else { Some(client.report(id).await?) };
            anyhow::Ok((session, report))
        };
        match look.await {
            Ok((session, report)) => {
                (revision, heard_at) = (Some(session.revision), Instant::now());
                progress.update(&session, report.as_ref());
                if let Some(report) = report.filter(|report| report.status == Status::Finished) {
                    return Ok(report);
                }
            }
            Err(error) if is_passing_outage(&error, heard_at) => progress.wait("the server does not answer"),
            Err(error) => return Err(error),
        }
        // Rarely, once under way, because on one machine the watcher shares its cores with the engine.
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
    }
}
