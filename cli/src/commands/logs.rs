//! `logs`: what a session's engines printed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use warmlap_core::api::{Session, Status};

use crate::client::Process;
use crate::exit::refuse;
use crate::place::{Place, Sessions};
use crate::render;

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Logs {
    /// A session's id, or its first characters [default: the latest session]
    id: Option<String>,
    /// Show one boot's log, by the job number that starts its progress line [default: the latest, and with --follow
    /// those after it]
    #[arg(long, value_name = "N")]
    job: Option<u32>,
    #[command(flatten)]
    process: Process,
    /// Keep printing until the session has finished, or with --job until that job has
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Default)]
struct Reader {
    /// By job: how much of its log has been printed, or `None` once that is all of it.
    offsets: BTreeMap<u32, Option<usize>>,
    /// The jobs that have ended, by number, with their names.
    ended: BTreeMap<u32, String>,
    revision: Option<u32>,
    first: Option<u32>,
    printing: Option<u32>,
}

impl Logs {
    pub async fn run(self) -> anyhow::Result<()> {
        // The whole id is kept, since a later session may start with the same characters.
        let (sessions, Session { id, .. }) = self.place.find(self.id.as_deref()).await?;
        let (mut reader, mut heard_at) = (Reader { first: self.job, ..Reader::default() }, Instant::now());
        loop {
            match self.read_on(&sessions, &id, &mut reader).await {
                Ok(session) if !self.follow || session.status == Status::Finished => break,
                Ok(_) if self.job.is_some_and(|job| reader.ended.contains_key(&job)) => break,
                Ok(_) => heard_at = Instant::now(),
                Err(error) if reader.revision.is_some() && crate::client::is_passing_outage(&error, heard_at) => {}
                Err(error) => return Err(error),
            }
            tokio::time::sleep(POLL).await;
        }
        match (reader.printing, self.job) {
            (None, Some(job)) => {
                refuse!("there is no job {job} that has started an engine; `warmlap report {id} --json` lists the jobs")
            }
            (None, None) => refuse!("no engine of this session has printed anything"),
            _ => Ok(()),
        }
    }

    async fn read_on(&self, sessions: &Sessions, id: &str, reader: &mut Reader) -> anyhow::Result<Session> {
        let session = sessions.session(id).await?;
        if reader.revision != Some(session.revision) {
            reader.ended =
                sessions.report(&session).await?.evidence.jobs.into_iter().map(|job| (job.number, job.name)).collect();
            reader.revision = Some(session.revision);
        }
        let mut jobs = reader.ended.clone();
        jobs.extend(sessions.jobs_under_way(&session).await?);
        // The first boot of a pair is in neither list while the second runs.
        self.job.iter().for_each(|&job| _ = jobs.entry(job).or_default());
        let latest = session.job.as_ref().map(|job| job.number).or(jobs.keys().last().copied());
        let first = *reader.first.get_or_insert(latest.unwrap_or(1));
        for (&number, name) in jobs.range(first..=self.job.unwrap_or(u32::MAX)) {
            let Some(offset) = *reader.offsets.entry(number).or_insert(Some(0)) else { continue };
            let (has_ended, mut bytes) =
                (reader.ended.contains_key(&number), sessions.log(id, number, &self.process, offset).await?);
            if !has_ended {
                bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
            }
            reader.offsets.insert(number, (!has_ended).then_some(offset + bytes.len()));
            if !bytes.is_empty() {
                if reader.printing.replace(number) != Some(number) {
                    render::say(format_args!("==> job {number}{}{name}", if name.is_empty() { "" } else { ": " }));
                }
                render::print(&String::from_utf8_lossy(&bytes))?;
            }
        }
        Ok(session)
    }
}
