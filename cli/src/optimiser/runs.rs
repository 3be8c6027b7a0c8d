//! The loop: wait until the session has nothing to try, run the optimiser, and add what it leaves.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use warmlap_core::base::document::{Problem, Within};
use warmlap_core::base::inherited;
use warmlap_core::base::text::shorten;
use warmlap_core::base::units::Span;
use warmlap_core::report::{Report, VariantStatus};
use warmlap_core::spec::{OptimiserFile, SpecFile, TextOr};

use super::folder::{Leaving, TaskFolder};
use crate::bundle::Bundle;
use crate::client::{Client, patiently};
use crate::environment::user_dir;
use crate::render::{Offer, OptimiserTask};
use crate::uploads::in_folder;

const TASK: &str = "{task}";
const USUAL_TRIES: u32 = 10;
const MOST_TRIES: u32 = 200;
const USUAL_TIMEOUT: Span = Span::minutes(30);
const MOST_FAILURES_IN_A_ROW: u32 = 2;
const POLL: Duration = Duration::from_millis(300);

pub struct Optimiser {
    argv: Vec<String>,
    env: BTreeMap<String, String>,
    /// The spec's.
    folder: PathBuf,
    source: Option<Bundle>,
    tries: u32,
    timeout: Span,
}

/// Ends all that the optimiser started, since any of it would disturb a timed round.
struct ProcessGroup(Option<Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|leader| kill_process_group(leader, Signal::KILL).unwrap_or_default());
    }
}

impl Optimiser {
    /// Leaves the spec only the fact that it has one. Its command may hold keys, and no server runs it.
    pub fn take(spec: &mut SpecFile, folder: &Path) -> Result<Option<Self>, Problem> {
        let Some(OptimiserFile { command, source, tries, timeout }) = spec.optimiser.as_mut().map(std::mem::take)
        else {
            return Ok(None);
        };
        let (argv, env) = command.as_ref().map_or(Ok(Default::default()), TextOr::words).within("command")?;
        if !argv.iter().chain(env.values()).any(|word| word.contains(TASK)) || argv.is_empty() {
            return Err(Problem::at(
                "command",
                format!(
                    "the command must contain {TASK}, which stands for the optimiser's working folder, like my-agent \
                     --task {TASK}"
                ),
            ));
        }
        let tries = Some(tries.unwrap_or(USUAL_TRIES)).filter(|tries| (1..=MOST_TRIES).contains(tries));
        let tries = tries.ok_or_else(|| Problem::at("tries", format!("out of range; give 1 to {MOST_TRIES}")))?;
        let of_build = spec.build.source.as_ref().and_then(TextOr::written_path);
        let source = source.as_deref().or(of_build).map(|path| in_folder(folder, path));
        let source = source
            .map(|path| Bundle::of_source(&path).map_err(|error| format!("cannot read {}: {error}", path.display())));
        let (source, folder) = (source.transpose().within("source")?, Path::new(".").join(folder));
        Ok(Some(Self { argv, env, folder, source, tries, timeout: timeout.unwrap_or(USUAL_TIMEOUT) }))
    }

    /// Until it leaves nothing, keeps failing, or has had its tries.
    pub async fn work_for(&self, client: &Client, id: &str, note: impl Fn(&str)) -> Result<()> {
        let (mut earlier, mut failures) = (Vec::<Offer>::new(), 0);
        for run in 1..=self.tries {
            let (report, seconds_left) = idle_report(client, id).await?;
            for offer in earlier.iter_mut().filter(|offer| offer.refusal.is_none()) {
                let path = ["sessions", id, "variants", &offer.name];
                offer.status = Some(patiently(|| client.get(&path, &Value::Null)).await?);
            }
            let task = OptimiserTask {
                report: &report,
                run,
                has_source: self.source.is_some(),
                seconds_left,
                earlier: &earlier,
            };
            let path =
                std::path::absolute(user_dir("XDG_STATE_HOME", ".local/state").join(format!("tasks/{id}/try-{run}")))?;
            let folder = tokio::task::block_in_place(|| TaskFolder::create(path, &task, self.source.as_ref()))?;
            note(&format!("     optimiser: try {run} of {}, in {}", self.tries, folder.path.display()));
            match self.run(&folder.path).await {
                Ok(()) => failures = 0,
                Err(error) if failures + 1 >= MOST_FAILURES_IN_A_ROW || run == self.tries => return Err(error),
                Err(error) => {
                    note(&format!("     optimiser: {error}"));
                    failures += 1;
                    continue;
                }
            }
            let leavings = tokio::task::block_in_place(|| folder.leavings())?;
            if leavings.is_empty() {
                note("     optimiser: it proposed nothing, so it is not run again");
                break;
            }
            for leaving in leavings {
                let offer = offer(client, &report, run, leaving, &earlier).await;
                let fate = offer.refusal.as_ref().map_or("is added".to_owned(), |cause| format!("is refused: {cause}"));
                note(&format!("     optimiser: {} {fate}", offer.name));
                earlier.push(offer);
            }
        }
        match earlier.iter().map(|offer| offer.refusal.as_ref()).collect::<Option<Vec<_>>>().as_deref() {
            Some([.., last]) => bail!("everything that it proposed was refused; the last reason: {last}"),
            _ => Ok(()),
        }
    }

    async fn run(&self, task: &Path) -> Result<()> {
        let fill = |word: &String| {
            inherited::fill(word, |name| std::env::var(name).unwrap_or_default()).replace(TASK, &task.to_string_lossy())
        };
        let (log_path, program) = (task.join("optimiser.log"), fill(&self.argv[0]));
        let log = File::create(&log_path)?;
        let path = if program.contains('/') {
            std::path::absolute(self.folder.join(&program))?
        } else {
            program.clone().into()
        };
        let mut command = tokio::process::Command::new(path);
        // With a token it could steer the session.
        let inherited = std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"WARMLAP_"));
        command.env_clear().envs(inherited).envs(self.env.iter().map(|(name, value)| (name, fill(value))));
        command.args(self.argv[1..].iter().map(fill)).current_dir(&self.folder).process_group(0);
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        let mut child =
            child.map_err(|error| anyhow!("cannot run `{program}`: {error}; install it, or give its full path"))?;
        let _group = ProcessGroup(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let ending = match tokio::time::timeout(self.timeout.0, child.wait()).await {
            Ok(Ok(status)) if status.success() => return Ok(()),
            Ok(status) => format!("ended with {}", status?),
            Err(_) => format!("was stopped after its `optimiser.timeout` of {}", self.timeout),
        };
        bail!("`{}` {ending}; see {}", shorten(&program, 100), log_path.display())
    }
}

/// Nothing is timed while the optimiser runs, and it has every result in hand. With the seconds of budget that are left.
async fn idle_report(client: &Client, id: &str) -> Result<(Report, f64)> {
    let mut revision = None;
    loop {
        let session = patiently(|| client.session(id)).await?;
        if revision.replace(session.revision) != Some(session.revision) {
            let report = patiently(|| client.report(id)).await?;
            if report.awaits_variants {
                return Ok((report, session.summary.budget.time.seconds() - session.summary.spent.run_seconds));
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn offer(
    client: &Client,
    report: &Report,
    run: u32,
    Leaving { path, variant }: Leaving,
    earlier: &[Offer],
) -> Offer {
    let wanted = variant.as_ref().ok().and_then(|(variant, _)| variant.name.clone());
    let wanted = wanted.unwrap_or_else(|| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let taken =
        || report.variants.iter().chain([&report.baseline]).map(|it| &it.name).chain(earlier.iter().map(|it| &it.name));
    let mut names = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}-{number}")));
    let name = names.find(|name| taken().all(|other| other != name)).unwrap_or_default();
    let added = async {
        let (mut variant, bundles) = variant?;
        patiently(|| client.upload(&bundles)).await?;
        let best = variant.command.is_none().then(|| report.best.digest.clone());
        (variant.name, variant.parent) = (Some(name.clone()), variant.parent.or(best));
        client.post::<VariantStatus>(&["sessions", &report.id, "variants"], &variant).await
    };
    let (name, refusal) =
        added.await.map_or_else(|error| (name.clone(), Some(format!("{error:#}"))), |it| (it.entry.name, None));
    Offer { run, name, path: path.to_string_lossy().into_owned(), refusal, status: None }
}
