//! Options that several commands share.

use std::path::{Path, PathBuf};

use clap::ValueHint;
use clap::builder::{PathBufValueParser, StringValueParser};
use clap::parser::ValueSource;
use warmlap_agent::{ContainerOptions, EnvOptions, GpuOptions, Runtime, Selection, Server};
use warmlap_core::base::units::Span;
use warmlap_core::launch::check_mount;
use warmlap_server::{DataDir, Store};

use crate::environment::user_dir;
use crate::exit::{bad_input, refuse};
use crate::files::{cannot, read_secret};
use crate::given::{Given, WithSource};
use crate::{help, http, render};

/// Room for the results of the blocks that are running.
pub const USUAL_MIN_FREE_MIB: u32 = 128;

#[derive(clap::Args)]
pub struct Data {
    /// The folder for sessions, reports and logs [default: ~/.local/state/warmlap]
    #[arg(long, env = "WARMLAP_DATA_DIR", global = true, value_name = "DIR")]
    #[arg(value_parser = WithSource(PathBufValueParser::new()), value_hint = ValueHint::DirPath)]
    data_dir: Option<Given<PathBuf>>,
}

impl Data {
    pub fn dir(&self) -> PathBuf {
        self.data_dir.as_ref().map_or_else(|| user_dir("XDG_STATE_HOME", ".local/state"), |dir| dir.value.clone())
    }

    pub fn at(dir: PathBuf) -> Self {
        Self { data_dir: Some(Given { value: dir, source: ValueSource::CommandLine }) }
    }

    pub fn is_flag(&self) -> bool {
        self.data_dir.as_ref().is_some_and(Given::is_flag)
    }

    /// By default `tune` keeps apart from a server on the same machine, and from another `tune`.
    pub fn tune_dirs(&self) -> Vec<PathBuf> {
        match &self.data_dir {
            Some(dir) => vec![dir.value.clone()],
            None => (1..=16).map(|slot| self.dir().join(format!("tune-{slot}"))).collect(),
        }
    }
}

/// Says so if it is a new one, since its path may be mistyped.
pub async fn open_or_create(dir: &Path) -> anyhow::Result<Store> {
    let is_new = !DataDir::at(dir).database().exists();
    let store = Store::open(&DataDir::create(dir)?).await?;
    if is_new {
        let dir = std::path::absolute(dir)?;
        render::warn(&format!(
            "made a new data folder, {}; if you meant an existing server's folder, name it with --data-dir",
            dir.display()
        ));
    }
    Ok(store)
}

#[derive(clap::Args)]
pub struct Webhooks {
    /// POST to this URL when a session ends, and when `watch` finds a build slower, faster or broken; repeatable
    #[arg(long, env = "WARMLAP_WEBHOOK", hide_env_values = true, value_name = "URL", requires = "webhook_secret_file")]
    #[arg(help_heading = help::WEBHOOKS)]
    webhook: Vec<String>,
    /// A file with the secret that signs webhooks: whsec_ followed by base64
    #[arg(long, env = "WARMLAP_WEBHOOK_SECRET_FILE", value_name = "FILE", help_heading = help::WEBHOOKS)]
    webhook_secret_file: Option<PathBuf>,
}

impl Webhooks {
    pub fn all(&self) -> anyhow::Result<Vec<warmlap_server::Webhook>> {
        let secret = self.webhook_secret_file.as_deref().map(read_secret).transpose()?.unwrap_or_default();
        // A redirect would turn the POST into a GET, which would pass for a delivery.
        let webhook = |url: &String| {
            warmlap_server::Webhook::new(
                url,
                crate::http::builder(url)?.redirect(reqwest::redirect::Policy::none()).build()?,
                &secret,
            )
        };
        self.webhook.iter().map(webhook).collect::<Result<_, _>>().map_err(bad_input)
    }
}

#[derive(clap::Args)]
pub struct Remote {
    /// The warmlap server's address. Without a scheme, https is used (http for a loopback address)
    #[arg(long, env = "WARMLAP_SERVER", global = true, default_value = "http://127.0.0.1:7070", value_name = "URL")]
    #[arg(value_parser = WithSource(StringValueParser::new()), help_heading = help::SERVER)]
    server: Given<String>,
    /// An access token from `warmlap token create`. Prefer the variable, since other users can see a command line
    #[arg(long, env = "WARMLAP_TOKEN", global = true, hide_env_values = true)]
    #[arg(value_parser = WithSource(StringValueParser::new()), help_heading = help::SERVER)]
    token: Option<Given<String>>,
    /// A file that holds the token
    #[arg(long, env = "WARMLAP_TOKEN_FILE", global = true, value_name = "FILE")]
    #[arg(value_parser = WithSource(PathBufValueParser::new()), value_hint = ValueHint::FilePath)]
    #[arg(help_heading = help::SERVER)]
    token_file: Option<Given<PathBuf>>,
    /// A PEM certificate to trust for the server [default: the system's certificates]
    #[arg(long, env = "WARMLAP_CA_CERT", global = true, value_name = "FILE", help_heading = help::SERVER)]
    ca_cert: Option<PathBuf>,
}

impl Remote {
    pub fn server(&self) -> anyhow::Result<Server> {
        let (url, token) = (self.url(), self.token()?);
        let certificate = self.ca_cert.as_ref().map(|path| std::fs::read(path).map_err(cannot("read", path)));
        Ok(Server { url, token, ca_certificate: certificate.transpose()? })
    }

    pub fn has_token(&self) -> bool {
        self.written_token().is_some() || self.token_file.is_some()
    }

    /// Whether the command line asks for a server.
    pub fn is_flag(&self) -> bool {
        let has_flag_for_token = self.token.as_ref().is_some_and(Given::is_flag);
        self.server.is_flag() || has_flag_for_token || self.token_file.as_ref().is_some_and(Given::is_flag)
    }

    pub fn has_address(&self) -> bool {
        self.server.source != ValueSource::DefaultValue
    }

    /// An empty one counts as unset.
    fn written_token(&self) -> Option<&Given<String>> {
        self.token.as_ref().filter(|token| !token.value.trim().is_empty())
    }

    fn token(&self) -> anyhow::Result<String> {
        let fix =
            "run `warmlap token create --role ROLE` where the server keeps its data, and export it as WARMLAP_TOKEN";
        match (self.written_token(), &self.token_file) {
            (Some(token), Some(file)) if token.is_flag() && file.is_flag() => {
                refuse!("give --token or --token-file, not both")
            }
            (Some(token), file) if !file.as_ref().is_some_and(Given::is_flag) => Ok(token.value.trim().to_owned()),
            (_, Some(file)) => read_secret(&file.value),
            _ => refuse!("no token is set; {fix}"),
        }
    }

    fn url(&self) -> String {
        http::with_scheme(self.server.value.trim().trim_end_matches('/'))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Advisor (an LLM that suggests variants, for specs with `advisor`)")]
pub struct Advisor {
    /// The advisor's OpenAI-compatible API, like https://host/v1. warmlap sends it commands, results and log lines,
    /// with keys masked
    #[arg(long, env = "WARMLAP_ADVISOR_URL", hide_env_values = true, value_name = "URL")]
    pub advisor_url: Option<String>,
    /// The model to ask [default: the first that the API lists]
    #[arg(long, env = "WARMLAP_ADVISOR_MODEL", value_name = "NAME")]
    advisor_model: Option<String>,
    /// A file with the advisor's API key
    #[arg(long, env = "WARMLAP_ADVISOR_KEY_FILE", value_name = "FILE")]
    advisor_key_file: Option<PathBuf>,
    /// How long to wait for one answer, like 90s or 3m
    #[arg(long, default_value = "3m", value_name = "TIME")]
    advisor_timeout: Span,
}

impl Advisor {
    pub fn endpoint(&self) -> anyhow::Result<Option<warmlap_server::Advisor>> {
        let Some(url) = &self.advisor_url else { return Ok(None) };
        let (http, url) = (http::client(url)?, url.trim_end_matches('/').trim_end_matches("/chat/completions"));
        let has_path = url.matches('/').count() > 2;
        Ok(Some(warmlap_server::Advisor {
            http,
            url: format!("{url}{}", if has_path { "" } else { "/v1" }),
            model: self.advisor_model.clone(),
            key: self.advisor_key_file.as_deref().map(read_secret).transpose()?,
            timeout: self.advisor_timeout.0,
        }))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "This node")]
pub struct Node {
    /// The GPUs to use, like 4-7 or 0,2 or none [default: all that are visible]
    #[arg(long, value_name = "LIST")]
    gpus: Option<Selection>,
    /// Treat a GPU as busy if more than this many MiB of its memory are in use [default: 5% or 1 GiB, whichever is
    /// more]
    #[arg(long, value_name = "MIB")]
    gpu_idle_mib: Option<u64>,
    /// After the engine stops, how long to wait for a GPU's memory use to fall. A GPU that takes longer is not used
    /// until its memory is free
    #[arg(long, default_value = "60s", value_name = "TIME")]
    gpu_release_timeout: Span,
    /// Pass this environment variable to the engine, even if it is a secret or the engine is in a container. A trailing
    /// * matches any ending, like NCCL_*; repeatable
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<String>,
    /// What runs containers: docker, podman or apptainer [default: whichever has the image]
    #[arg(long, value_name = "NAME", help_heading = help::CONTAINERS)]
    container_runtime: Option<Runtime>,
    /// Mount this in every container, like /models:/models:ro; repeatable
    #[arg(long, value_name = "SOURCE:TARGET[:ro]", help_heading = help::CONTAINERS)]
    #[arg(value_parser = |text: &str| check_mount(text).map(|()| text.to_owned()))]
    mount: Vec<String>,
    /// An extra argument for the runtime's `run`, like --container-arg=--ulimit=memlock=-1; repeatable
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = help::CONTAINERS)]
    container_arg: Vec<String>,
    /// The size limit in GiB of each cache: compiled kernels, uploaded files, and models that containers download. The
    /// oldest entries are deleted first
    #[arg(long, default_value_t = 50, value_name = "GIB", hide_short_help = true)]
    cache_gib: u32,
    /// Start no new work while less than this many MiB of disk are free
    #[arg(long, default_value_t = USUAL_MIN_FREE_MIB, value_name = "MIB", hide_short_help = true)]
    min_free_mib: u32,
    /// The folder that holds this node's sys/ and dev/, for finding AMD GPUs
    #[arg(long, env = "WARMLAP_HOST_ROOT", default_value = "/", value_name = "DIR", hide_short_help = true)]
    host_root: PathBuf,
}

impl Node {
    pub fn agent(&self, data_dir: PathBuf) -> warmlap_agent::Options {
        warmlap_agent::Options {
            data_dir,
            name: None,
            address: None,
            run_as: None,
            min_free_bytes: u64::from(self.min_free_mib) << 20,
            labels: Default::default(),
            most_cache_bytes: u64::from(self.cache_gib) << 30,
            env: EnvOptions { is_whole: true, passed: self.pass_env.clone() },
            gpus: GpuOptions {
                selection: self.gpus.clone(),
                idle_mib: self.gpu_idle_mib,
                release_timeout: self.gpu_release_timeout.0,
                root: self.host_root.clone(),
            },
            containers: ContainerOptions {
                runtime: self.container_runtime,
                mounts: self.mount.clone(),
                arguments: self.container_arg.clone(),
            },
        }
    }
}
