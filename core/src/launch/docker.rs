//! The options of `docker run` and `podman run`.

use std::collections::BTreeMap;

use super::container::{Container, check_mount};
use super::unwrapped::Trace;
use crate::base::dotenv::{self, EnvFile};
use crate::base::shell::{self, Command};
use crate::base::text::{base_name, join_path};
use crate::base::traced::{Opening, Remark, SourceFiles, Token, Traced, Writing};

const SWITCHES: &str = "--env-host --http-proxy --no-hosts --read-only-tmpfs --tls-verify --unsetenv-all \
    --detach --init --interactive --no-healthcheck --oom-kill-disable --privileged --publish-all --quiet --read-only \
    --replace --rm --rmi --sig-proxy --tty --use-api-socket";

/// A job sets these itself: it needs the host's network, its own name and the GPUs that it was given.
const SET_BY_JOB: &str = "--cidfile --detach --expose --gpus --hostname --interactive --ipc --name --net \
    --network --publish --publish-all --pull --replace --restart --rm --rmi --runtime --shm-size --sig-proxy --tty \
    --log-driver";

const SHORT_OPTIONS: [(char, &str); 13] = [
    ('d', "--detach"),
    ('e', "--env"),
    ('h', "--hostname"),
    ('i', "--interactive"),
    ('l', "--label"),
    ('m', "--memory"),
    ('p', "--publish"),
    ('P', "--publish-all"),
    ('q', "--quiet"),
    ('t', "--tty"),
    ('u', "--user"),
    ('v', "--volume"),
    ('w', "--workdir"),
];

fn is_among(option: &str, options: &str) -> bool {
    options.split(' ').any(|other| other == option)
}

/// What a container is started with, whichever file says so.
#[derive(Default)]
pub struct ContainerRun {
    pub container: Container,
    /// In place of the image's entrypoint.
    pub program: Option<Vec<Token>>,
    /// What follows the image, with the container's variables.
    pub command: Command,
    pub secrets: Vec<String>,
    pub trace: Trace,
}

impl ContainerRun {
    pub fn new(image: Token) -> Self {
        let wrapper = ["docker", "run", "--rm"].map(str::to_owned).into();
        let container = Container { image: image.text.clone(), wrapper, ..Container::default() };
        Self { container, trace: Trace { image: Some(image), ..Trace::default() }, ..Self::default() }
    }

    /// Takes an option that is neither a variable nor a mount.
    pub fn add_option(&mut self, name: &str, value: &str, tokens: &[String]) {
        self.container.wrapper.extend_from_slice(tokens);
        let is_gpu = name == "--device"
            && ["/dev/kfd", "/dev/dri", "/dev/nvidia", "nvidia.com/"].iter().any(|gpu| value.starts_with(gpu));
        if !is_among(name, SET_BY_JOB) && !is_gpu {
            self.container.options.extend_from_slice(tokens);
        }
    }

    pub fn set(&mut self, name: &str, value: &str) {
        let tokens = [name, value].into_iter().filter(|token| !token.is_empty()).map(str::to_owned);
        self.add_option(name, value, &Vec::from_iter(tokens));
    }

    pub fn pass_on(&mut self, name: &str) {
        self.container.wrapper.extend(["-e".to_owned(), name.to_owned()]);
        self.secrets.push(name.to_owned());
    }

    /// How many of these tokens say `docker run`, if they do.
    pub(super) fn opening_of(argv: &[String]) -> Option<usize> {
        let names: Vec<&str> = argv.iter().map(|token| base_name(token)).collect();
        let sudo =
            if names[0] == "sudo" { 1 + names[1..].iter().take_while(|name| name.starts_with('-')).count() } else { 0 };
        match names[sudo..] {
            ["docker" | "podman", "run", ..] => Some(sudo + 2),
            ["docker" | "podman", "container", "run", ..] => Some(sudo + 3),
            _ => None,
        }
    }

    /// Reads the options that follow the first `length` tokens.
    pub(super) fn read(outer: Command, length: usize, files: &mut SourceFiles<'_>) -> Result<Self, Remark> {
        let texts = Token::texts(&outer.argv);
        let container = Container { wrapper: texts[..length].to_vec(), ..Container::default() };
        let (mut run, mut at, mut from_files) = (Self { container, ..Self::default() }, length, BTreeMap::new());
        let here = |path: &str| match &outer.folder {
            Some(folder) if path.starts_with('.') => join_path(folder, path),
            _ => path.to_owned(),
        };
        while texts.get(at).is_some_and(|token| token.starts_with('-')) {
            let located = |message: String| Remark::at(outer.argv[at].spot(), message);
            let (option, value, taken) = read_option(&texts[at..]).map_err(located)?;
            match option.as_str() {
                "--env" => run.take_variable(&outer.argv[at..at + taken], &value, &outer.env),
                "--env-file" => {
                    let missing = || {
                        located(
                            "the file of --env-file was not found; put its variables under `env` and `secrets`".into(),
                        )
                    };
                    let text = files
                        .open(&join_path(outer.folder.as_deref().unwrap_or_default(), &value))?
                        .ok_or_else(missing)?;
                    from_files.extend(dotenv::read(&text, EnvFile::Docker, &|_| None)?);
                }
                "--volume" => run.container.mounts.push(check_mount(&value).map(|()| here(&value)).map_err(located)?),
                "--mount" if let Some(mount) = bind_mount(&value) => run.container.mounts.push(here(&mount)),
                "--entrypoint" => {
                    run.program = Some(Vec::from_iter((!value.is_empty()).then(|| value.as_str().into())))
                }
                _ => run.add_option(&option, &value, &texts[at..at + taken]),
            }
            at += taken;
        }
        let no_image = || "the `docker run` line names no image; add it after the options".to_owned();
        let (image, arguments) = outer.argv[at..].split_first().ok_or_else(no_image)?;
        run.container.image.clone_from(&image.text);
        from_files.append(&mut run.command.env);
        run.command =
            Command { argv: arguments.to_vec(), env: from_files, skipped: outer.skipped, ..Command::default() };
        if let Some(Writing { spot, notation, .. }) = image.writings.last() {
            let lead = files.lead(*spot);
            let gap = if lead.trim().is_empty() { format!(" \\\n{lead}") } else { " ".to_owned() };
            let option = |name| Opening::new(spot.before(), *notation, [name, &gap]);
            (run.command.env_openings, run.trace.mount_opening) = (vec![option("-e ")], Some(option("-v ")));
            run.trace.argument_opening = Some(Opening::new(spot.after(), *notation, [" ", ""]));
        }
        run.trace.image = Some(image.clone());
        Ok(run)
    }

    /// `tokens` are those of one `--env`, and `exported` the variables around `docker run`.
    fn take_variable(&mut self, tokens: &[Token], text: &str, exported: &BTreeMap<String, Token>) {
        let last = &tokens[tokens.len() - 1];
        let whole = tokens[0]
            .writings
            .iter()
            .rev()
            .zip(last.writings.iter().rev())
            .filter_map(|(first, last)| Some(Writing { spot: first.spot.through(last.spot)?, ..first.clone() }));
        let entries = Vec::from_iter(whole).into_iter().rev().collect();
        let glyphs = &last.traced.0[last.traced.0.len() - text.chars().count()..];
        let writings = if tokens.len() > 1 { last.writings.clone() } else { Vec::new() };
        let given = Token { entries, ..Token::new(Traced(glyphs.to_vec()), writings) };
        let outer = || Some((text.to_owned(), Token { entries: given.entries.clone(), ..exported.get(text)?.clone() }));
        match given.as_assignment().or_else(outer) {
            Some((name, value)) if value.text == shell::secret_placeholder(&name) => self.pass_on(&name),
            Some((name, value)) => drop(self.command.env.insert(name, value)),
            None => self.pass_on(text),
        }
    }
}

/// The first option's long name, its value, and how many tokens it takes.
fn read_option(tokens: &[String]) -> Result<(String, String, usize), String> {
    let token = &tokens[0];
    let (name, attached) = if token.starts_with("--") {
        token.split_once('=').map_or((token.as_str(), None), |(name, value)| (name, Some(value)))
    } else {
        // Short options run together, as in `-itp8000:8000`; the first that takes a value ends the run.
        let mut last = ("", None);
        for (at, letter) in token.char_indices().skip(1) {
            let known = SHORT_OPTIONS.iter().find(|(short, _)| *short == letter);
            let (_, long) = known
                .ok_or_else(|| format!("`{token}` is not a docker option that warmlap knows; use its long form"))?;
            let value = token[at + 1..].strip_prefix('=').unwrap_or(&token[at + 1..]);
            last = (*long, Some(value).filter(|value| !value.is_empty()));
            if !is_among(long, SWITCHES) {
                break;
            }
        }
        last
    };
    match (attached, tokens.get(1)) {
        (Some(value), _) => Ok((name.to_owned(), value.to_owned(), 1)),
        _ if is_among(name, SWITCHES) => Ok((name.to_owned(), String::new(), 1)),
        (None, Some(value)) => Ok((name.to_owned(), value.clone(), 2)),
        (None, None) => Err(format!("the docker option {token} lacks its value; give it one")),
    }
}

/// One option of a container's runtime.
pub struct RuntimeOption<'a> {
    /// Its long name.
    pub name: String,
    /// Empty for a switch.
    pub value: String,
    pub tokens: &'a [String],
}

impl<'a> RuntimeOption<'a> {
    /// Those of a [`Container`]'s `wrapper` or `options`.
    pub fn all(tokens: &'a [String]) -> Vec<Self> {
        let after_run = tokens.iter().position(|token| token == "run").filter(|_| !tokens[0].starts_with('-'));
        let mut rest = &tokens[after_run.map_or(0, |run| run + 1)..];
        let mut options = Vec::new();
        while let Some((name, value, taken)) = rest.first().and_then(|_| read_option(rest).ok()) {
            options.push(Self { name, value, tokens: &rest[..taken] });
            rest = &rest[taken..];
        }
        options
    }
}

/// `--mount type=bind,…` in the short form.
fn bind_mount(description: &str) -> Option<String> {
    let fields: BTreeMap<&str, &str> =
        description.split(',').map(|field| field.split_once('=').unwrap_or((field, "true"))).collect();
    let field = |names: &[&str]| names.iter().find_map(|name| fields.get(name).copied());
    let mode = if field(&["readonly", "ro"]).is_some_and(|value| value == "true" || value == "1") { ":ro" } else { "" };
    let (source, target) = (field(&["source", "src"])?, field(&["target", "dst", "destination"])?);
    (field(&["type"]) == Some("bind")).then(|| format!("{source}:{target}{mode}"))
}
