//! What `bench` and `eval` share: a server that is already running, and a file of records.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use warmlap_agent::SIMULATED_OWNER;
use warmlap_agent::load::{OnProgress, Origin, Target};
use warmlap_core::base::units::Span;
use warmlap_core::launch::engine::Catalog;

use crate::exit::{bad_input, refuse};
use crate::files::cannot;

#[derive(clap::Args)]
pub struct Endpoint {
    /// The address of any OpenAI-compatible engine, like http://127.0.0.1:8000. Repeat it to spread requests over
    /// several
    #[arg(long, required = true)]
    url: Vec<String>,
    /// The model name to send in requests [default: the first that the engine lists]
    #[arg(long)]
    model: Option<String>,
    /// The engine's API key, if it needs one
    #[arg(long, env = "OPENAI_API_KEY", hide_env_values = true, value_name = "KEY")]
    api_key: Option<String>,
    /// Fail the open requests if none of them has received a token for this long
    #[arg(long, visible_alias = "timeout", default_value = "60s", value_name = "TIME")]
    stall: Span,
    /// Write one line of JSON per request to this file
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
}

impl Endpoint {
    /// The target, and whether it is the simulated engine.
    pub async fn connect(&self) -> anyhow::Result<(Target, bool)> {
        let with_scheme = |url: &String| if url.contains("://") { url.clone() } else { format!("http://{url}") };
        let origins = self.url.iter().map(|url| Origin::new(&with_scheme(url), self.api_key.as_deref()));
        let origins: Vec<Origin> = origins.collect::<Result<_, _>>().map_err(bad_input)?;
        // A long run must not end by finding that it cannot keep its records.
        if let Some(path) = &self.records {
            std::fs::File::options().create(true).append(true).open(path).map_err(cannot("write", path))?;
        }

        let url = origins[0].url();
        let listed = origins[0].call("/v1/models", None, Duration::from_secs(30)).await;
        let (status, models) =
            listed.with_context(|| format!("cannot reach {url}; check that the engine is running there"))?;
        let model = match (self.model.as_deref().or(models["data"][0]["id"].as_str()), status) {
            (Some(model), _) => model.to_owned(),
            (None, 401 | 403) => refuse!("{url} wants an API key (HTTP {status}); set OPENAI_API_KEY or --api-key"),
            (None, 503) => bail!("{url} is not ready yet (HTTP 503); wait until it has loaded its model"),
            (None, _) => refuse!("{url}/v1/models lists no model (HTTP {status}); check the URL, or give --model"),
        };
        let failed_finish_reasons =
            Catalog::built_in().iter().flat_map(|engine| engine.api.failed_finish_reasons.clone()).collect();
        let is_simulated = models["data"][0]["owned_by"] == SIMULATED_OWNER;
        Ok((Target { origins, model, failed_finish_reasons, stall: self.stall.0, is_private: false }, is_simulated))
    }

    pub fn write_records(&self, records: impl IntoIterator<Item = impl Serialize>) -> anyhow::Result<()> {
        let Some(path) = &self.records else { return Ok(()) };
        let write = || {
            let mut file = std::io::BufWriter::new(std::fs::File::create(path)?);
            records.into_iter().try_for_each(|record| writeln!(file, "{}", serde_json::json!(record)))?;
            file.flush()
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A bar on a terminal, which goes when the last handle does.
pub fn progress_bar(label: String) -> OnProgress {
    let layout = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} {elapsed}").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(layout).with_message(label);
    Arc::new(move |done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    })
}
