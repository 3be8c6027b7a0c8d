//! Reads and start-up as a store grows. One real session of 50 jobs is copied, row for row.

use std::path::Path;
use std::time::{Duration, Instant};

use sqlx::sqlite::{SqliteConnectOptions, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};

use crate::fleet::{self, Books};
use crate::{percentile, serve};

/// With the probe, the baseline and the controls, these make 50 jobs.
const VARIANTS: usize = 43;
const REPEATS: usize = 200;
const STARTS: usize = 9;

async fn copy(data: &Path, original: &str, numbers: std::ops::Range<u32>) -> anyhow::Result<i64> {
    let mut database = SqliteConnectOptions::new()
        .filename(data.join("warmlap.db"))
        .synchronous(SqliteSynchronous::Off)
        .connect()
        .await?;
    for table in ["sessions", "specs", "reports", "labels", "events", "attempts"] {
        let columns: Vec<String> =
            sqlx::query_scalar("SELECT name FROM pragma_table_info(?)").bind(table).fetch_all(&mut database).await?;
        let owner = if table == "sessions" { "id" } else { "session_id" };
        let values = columns.iter().map(|column| match column.as_str() {
            column if column == owner => "printf('00000000-0000-7000-8000-%012d', n)",
            "id" => "n || id",
            column => column,
        });
        let sql = format!(
            "WITH RECURSIVE copies(n) AS (SELECT ?1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < ?2)
             INSERT INTO {table} ({}) SELECT {} FROM copies CROSS JOIN {table} WHERE {owner} = ?3",
            columns.join(", "),
            values.collect::<Vec<_>>().join(", ")
        );
        for first in numbers.clone().step_by(100) {
            let query = sqlx::query(AssertSqlSafe(sql.clone())).bind(first).bind(numbers.end.min(first + 100));
            query.bind(original).execute(&mut database).await?;
        }
    }
    let jobs = sqlx::query_scalar("SELECT count(*) FROM attempts").fetch_one(&mut database).await?;
    database.close().await?;
    rustix::fs::sync();
    Ok(jobs)
}

pub async fn measure(warmlap: &Path, data: &Path, token: &str, most: u32) -> anyhow::Result<()> {
    let (server, api) = serve(warmlap, data, token)?;

    let (agent, original) = (
        tokio::spawn(fleet::agent(api.clone(), 0, Books::slow_from(u32::MAX))),
        fleet::submit(&api, 0, VARIANTS).await?,
    );
    while api.get(&format!("/sessions/{original}")).await?["status"] != "finished" {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    agent.abort();
    drop(server);

    let lists = ["", "?status=running", "?label=team=a", "?verdict=validated_win", "?q=absent", "?q=serve"]
        .map(|query| format!("/sessions{query}"));
    let reads: Vec<String> =
        lists.into_iter().chain(["", "/report", "/events"].map(|part| format!("/sessions/ID{part}"))).collect();
    println!("\n| Median ms | Start-up | {} |", reads.join(" | "));
    for numbers in [1..most / 10, most / 10..most] {
        let (jobs, mut starts) = (copy(data, &original, numbers.clone()).await?, Vec::new());
        for _ in 0..STARTS {
            let (started, (_server, api)) = (Instant::now(), serve(warmlap, data, token)?);
            api.time("/sessions").await?;
            starts.push(started.elapsed().as_secs_f64() * 1e3);
        }
        print!("| {} sessions, {jobs} jobs | {:.1} |", numbers.end, percentile(&mut starts, 0.5));
        let (_server, api) = serve(warmlap, data, token)?;
        for read in &reads {
            let mut times = Vec::new();
            for _ in 0..REPEATS {
                times.push(
                    api.time(
                        &read.replace(
                            "ID",
                            &format!("00000000-0000-7000-8000-{:012}", rand::random_range(1..numbers.end)),
                        ),
                    )
                    .await?,
                );
            }
            print!(" {:.2} |", percentile(&mut times, 0.5));
        }
        println!();
    }
    Ok(())
}
