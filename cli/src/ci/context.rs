//! The CI job that warmlap runs in, from GitHub Actions' variables and its event file.

use std::io::Write;

use serde_json::Value;

use crate::environment::variable;
use crate::render;

pub struct CiJob {
    pub repository: Option<String>,
    pub pull_request: Option<u64>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// `OWNER:BRANCH` of a pull request whose number the event does not give.
    pub unnumbered_head: Option<String>,
}

impl CiJob {
    pub fn from_env() -> Self {
        let read = |path| serde_json::from_slice(&std::fs::read(path).ok()?).ok();
        let event: Value = variable("GITHUB_EVENT_PATH").and_then(read).unwrap_or_default();
        if event["workflow_run"].is_object() {
            return Self::after_workflow(&event, variable("GITHUB_REPOSITORY"));
        }
        let head = |field: &str| event["pull_request"]["head"][field].as_str().map(str::to_owned);
        let commented = event["issue"]["number"].as_u64().filter(|_| event["issue"]["pull_request"].is_object());
        let in_reference = || variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok();
        Self {
            repository: variable("GITHUB_REPOSITORY"),
            pull_request: event["pull_request"]["number"].as_u64().or(commented).or_else(in_reference),
            branch: head("ref").or_else(|| variable("GITHUB_HEAD_REF")).or_else(|| variable("GITHUB_REF_NAME")),
            // On a pull request, GITHUB_SHA is a merge commit that nobody sees, and after a comment it is the default branch's.
            commit: head("sha").or_else(|| variable("GITHUB_SHA").filter(|_| commented.is_none())),
            unnumbered_head: None,
        }
    }

    /// A job that another workflow's end started. Its own variables describe the default branch.
    fn after_workflow(event: &Value, repository: Option<String>) -> Self {
        let (run, text) = (&event["workflow_run"], |value: &Value| value.as_str().map(str::to_owned));
        let is_of_pull = run["event"].as_str().is_some_and(|cause| cause.starts_with("pull_request"));
        // The list is empty for a fork, and may name pull requests from this branch into other repositories.
        let mut listed = run["pull_requests"].as_array().into_iter().flatten().filter(|_| is_of_pull);
        let pull = listed.find(|pull| pull["base"]["repo"]["id"] == event["repository"]["id"]);
        let branch = text(&run["head_branch"]);
        let head = text(&run["head_repository"]["owner"]["login"]).zip(branch.as_ref());
        let unnumbered_head =
            head.filter(|_| is_of_pull && pull.is_none()).map(|(owner, branch)| format!("{owner}:{branch}"));
        Self {
            repository,
            pull_request: pull.and_then(|pull| pull["number"].as_u64()),
            // A fork's `main` must not supersede this repository's.
            branch: unnumbered_head.clone().or(branch),
            commit: text(&run["head_sha"]),
            unnumbered_head,
        }
    }

    /// The same for every push to one pull request or branch.
    pub fn line_of_work(&self) -> Option<String> {
        let place = self.pull_request.map(|number| format!("pull {number}")).or(self.branch.clone())?;
        Some(format!("{} {place}", self.repository.as_ref()?))
    }

    pub fn labels(&self) -> impl Iterator<Item = (String, String)> {
        let number = self.pull_request.map(|number| number.to_string());
        let names = ["repository", "pull_request", "branch", "commit"];
        let values = [self.repository.clone(), number, self.branch.clone(), self.commit.clone()];
        names.into_iter().zip(values).filter_map(|(name, value)| Some((name.to_owned(), value?)))
    }
}

/// Appends to one of the files that the runner reads after the step, if it names one.
pub fn append_to(file_variable: &str, text: &str) {
    let Some(path) = variable(file_variable) else { return };
    let file = std::fs::File::options().create(true).append(true).open(&path);
    if let Err(error) = file.and_then(|mut file| writeln!(file, "{text}")) {
        render::warn(&format!("cannot write to {file_variable}, {path}: {error}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_after_a_workflow_belongs_to_that_workflows_pull_request_or_branch() {
        let job = |cause: &str, pulls: &[(u64, u64)]| {
            let pulls = pulls.iter().map(|(number, into)| json!({"number": number, "base": {"repo": {"id": into}}}));
            let run = json!({
                "event": cause, "head_sha": "abc", "head_branch": "main", "pull_requests": Vec::from_iter(pulls),
                "head_repository": {"owner": {"login": "ada"}},
            });
            let job = CiJob::after_workflow(&json!({"workflow_run": run, "repository": {"id": 1}}), Some("o/r".into()));
            assert_eq!(job.commit.as_deref(), Some("abc"));
            (job.line_of_work().unwrap(), job.unnumbered_head)
        };
        assert_eq!(job("pull_request", &[(3, 2), (7, 1)]), ("o/r pull 7".into(), None));
        assert_eq!(job("pull_request", &[]), ("o/r ada:main".into(), Some("ada:main".into())));
        assert_eq!(job("push", &[(7, 1)]), ("o/r main".into(), None));
    }
}
