//! Where a command finds sessions: on a server, or in this machine's data folders.

use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::{Itertools, chain};
use uuid::Uuid;
use warmlap_core::api::{Page, Session, only_candidate};
use warmlap_core::report::Report;
use warmlap_server::{DataDir, Filter, Refusal, Store};

use crate::client::{Client, Process};
use crate::exit::{bad_input, refuse};
use crate::options::{Data, Remote};
use crate::render;

/// Who submits the sessions that run on this machine.
pub const LOCAL_USER: &str = "tune";

const ELSEWHERE: &str = "give the same --data-dir as you gave `tune`, or set WARMLAP_TOKEN to ask a server";

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    pub remote: Remote,
    #[command(flatten)]
    pub data: Data,
}

/// A flag decides. Without one, it is the server if a token is set.
pub fn is_server(remote: &Remote, data: &Data) -> Result<bool> {
    match (remote.is_flag(), data.is_flag()) {
        (true, true) => {
            refuse!("--data-dir and --server or --token name two places to look in; give only one")
        }
        (false, false) if remote.has_address() && !remote.has_token() => {
            render::warn(
                "WARMLAP_SERVER is set but WARMLAP_TOKEN is not, so this uses the data folder of this machine",
            );
            Ok(false)
        }
        (false, false) => Ok(remote.has_token()),
        (is_server, _) => Ok(is_server),
    }
}

/// A whole id means one session wherever it is, so that of a `tune` is found although a token is exported.
pub async fn is_on_server(id: Option<&str>, remote: &Remote, data: &Data) -> Result<bool> {
    let is_server = is_server(remote, data)?;
    if is_server && !remote.is_flag() && id.is_some_and(|id| Uuid::try_parse(id).is_ok()) {
        // The folder may be the server's own, and only the server knows what its sessions are doing.
        let folders = Folders::open(data.tune_dirs()).await?;
        return Ok(folders.find(id).await?.is_none_or(|(_, session)| session.submitted_by != LOCAL_USER));
    }
    Ok(is_server)
}

impl Place {
    /// Those of `tune`, and that of a server on this machine.
    pub fn dirs(&self) -> Vec<PathBuf> {
        chain(self.data.tune_dirs(), [self.data.dir()]).unique().collect()
    }

    pub async fn open(&self) -> Result<Sessions> {
        self.open_for(None).await
    }

    /// The session whose id starts like this, or else the latest, and where it is.
    pub async fn find(&self, id: Option<&str>) -> Result<(Sessions, Session)> {
        let sessions = self.open_for(id).await?;
        let session = match (id, &sessions) {
            (Some(id), _) => sessions.session(id).await?,
            (None, Sessions::Folders(folders)) => folders.get(None).await?.1,
            (None, Sessions::Server(client)) => {
                let latest = client.sessions(&Filter::default()).await?.items.into_iter().next();
                latest.ok_or_else(|| bad_input("the server has no sessions yet; start one with `warmlap submit`"))?
            }
        };
        Ok((sessions, session))
    }

    async fn open_for(&self, id: Option<&str>) -> Result<Sessions> {
        if is_on_server(id, &self.remote, &self.data).await? {
            return Client::remote(&self.remote).map(Sessions::Server);
        }
        let folders = Folders::open(self.dirs()).await?;
        if folders.0.is_empty() {
            refuse!("no session is in {}; {ELSEWHERE}", self.data.dir().display());
        }
        Ok(Sessions::Folders(folders))
    }
}

pub enum Sessions {
    Server(Client),
    Folders(Folders),
}

impl Sessions {
    pub async fn list(&self, filter: &Filter) -> Result<Page<Session>> {
        match self {
            Self::Server(client) => client.sessions(filter).await,
            Self::Folders(folders) => folders.list(filter).await,
        }
    }

    pub async fn session(&self, id: &str) -> Result<Session> {
        match self {
            Self::Server(client) => client.session(id).await,
            Self::Folders(folders) => Ok(folders.get(Some(id)).await?.1),
        }
    }

    /// Also that of a `tune` that was killed.
    pub async fn report(&self, session: &Session) -> Result<Report> {
        let report = match self {
            Self::Server(client) => client.report(&session.id).await?,
            Self::Folders(folders) => {
                let json = folders.get(Some(&session.id)).await?.0.store.report_json(session.id.parse()?).await?;
                serde_json::from_str(&json.context("the session is gone")?)?
            }
        };
        Ok(session.complete(report))
    }

    /// By number and name. A data folder tells them by their logs.
    pub async fn jobs_under_way(&self, session: &Session) -> Result<Vec<(u32, String)>> {
        let (Folder { data, store }, id) = match self {
            Self::Server(_) => return Ok(session.jobs.iter().map(|job| (job.number, job.name.clone())).collect()),
            Self::Folders(folders) => (folders.get(Some(&session.id)).await?.0, session.id.parse()?),
        };
        Ok(store.open_jobs(id).await?.into_iter().filter(|(job, _)| data.log(id, *job, 0).exists()).collect())
    }

    /// From byte `offset` on. It is empty if the job has written none.
    pub async fn log(&self, id: &str, job: u32, process: &Process, offset: usize) -> Result<Vec<u8>> {
        let (Folder { data, store }, id) = match self {
            Self::Server(client) => return client.log(id, job, process, offset).await,
            Self::Folders(folders) => (folders.get(Some(id)).await?.0, id.parse()?),
        };
        let [replica, rank] = [process.replica, process.rank].map(Option::unwrap_or_default);
        let number = store
            .process_number(id, job, process.part.as_deref(), replica, rank)
            .await?
            .transpose()
            .map_err(bad_input)?;
        match number.map(|number| std::fs::read(data.log(id, job, number))) {
            Some(Err(error)) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            log => Ok(log.and_then(Result::ok).unwrap_or_default().get(offset..).unwrap_or_default().to_vec()),
        }
    }

    /// Only a server knows what a session is doing at this moment.
    pub fn is_live(&self) -> bool {
        matches!(self, Self::Server(_))
    }
}

pub struct Folder {
    pub data: DataDir,
    pub store: Store,
}

pub struct Folders(Vec<Folder>);

impl Folders {
    /// Those of them that hold a database.
    pub async fn open(dirs: Vec<PathBuf>) -> Result<Self> {
        let mut folders = Vec::new();
        for data in dirs.iter().map(|dir| DataDir::at(dir)).filter(|data| data.database().exists()) {
            folders.push(Folder { store: Store::open(&data).await?, data });
        }
        Ok(Self(folders))
    }

    /// That which `watch` keeps its series in.
    pub fn first(&self) -> &Store {
        &self.0[0].store
    }

    async fn list(&self, filter: &Filter) -> Result<Page<Session>> {
        let (mut items, mut has_more) = (Vec::new(), false);
        for folder in &self.0 {
            let page = folder.store.list(filter).await?;
            has_more |= page.next.is_some();
            items.extend(page.items);
        }
        // Ids sort by time.
        items.sort_by(|a, b| b.id.cmp(&a.id));
        let page = Page::of(items, filter.page_size(), |session| session.id.clone());
        let last = page.items.last().filter(|_| has_more).map(|session| session.id.clone());
        Ok(Page { next: page.next.or(last), items: page.items })
    }

    /// The session whose id starts like this, or else the latest.
    pub async fn find(&self, id: Option<&str>) -> Result<Option<(&Folder, Session)>> {
        let mut found = Vec::new();
        for folder in &self.0 {
            let sessions = match id {
                Some(id) => folder.store.candidates(id).await?,
                None => folder.store.list(&Filter::default()).await?.items,
            };
            found.extend(sessions.into_iter().map(|session| (folder, session)));
        }
        found.sort_by(|a, b| b.1.id.cmp(&a.1.id));
        found.truncate(if id.is_some() { usize::MAX } else { 1 });
        only_candidate(found, |(_, session)| session.id_and_name()).map_err(bad_input)
    }

    pub async fn get(&self, id: Option<&str>) -> Result<(&Folder, Session)> {
        self.find(id).await?.ok_or_else(|| bad_input(format!("no such session is in the data folder; {ELSEWHERE}")))
    }
}

/// As the same refusal from a server would be.
pub fn refused(refusal: Refusal) -> anyhow::Error {
    if matches!(refusal, Refusal::Store(_) | Refusal::Disk(_)) { refusal.into() } else { bad_input(refusal) }
}
