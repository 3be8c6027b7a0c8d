//! The container that a launch runs in, and the `docker run …` lines that people paste.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Launch;
use crate::engine::Catalog;
use crate::shell::{self, Command};
use crate::text::base_name;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Container {
    pub image: String,
    /// `SOURCE:TARGET[:OPTIONS]`
    pub mounts: Vec<String>,
    pub entrypoint: Entrypoint,
    /// The pasted options that a job keeps, such as `--ulimit`.
    pub options: Vec<String>,
    /// The pasted wrapper without its image, variables and mounts, to print the command as it came.
    pub wrapper: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entrypoint {
    /// The launch's program runs in place of the image's entrypoint.
    #[default]
    Replaced,
    /// The image's entrypoint runs, and stands for this many of the launch's first tokens.
    Supplies(usize),
}

impl Container {
    /// The runtime's arguments from `--entrypoint` or the image to the end.
    pub fn invocation(&self, image: &str, argv: &[String]) -> Vec<String> {
        let (option, skipped) = match self.entrypoint {
            Entrypoint::Replaced => (vec!["--entrypoint".to_owned(), argv[0].clone()], 1),
            Entrypoint::Supplies(count) => (Vec::new(), count),
        };
        option.into_iter().chain([image.to_owned()]).chain(argv.iter().skip(skipped).cloned()).collect()
    }

    /// The container for a command that the image's entrypoint knows nothing of.
    pub fn for_another_command(self) -> Self {
        let entrypoint =
            if self.entrypoint == Entrypoint::Supplies(0) { self.entrypoint } else { Entrypoint::Replaced };
        Self { entrypoint, ..self }
    }

    pub(super) fn meaning(&self) -> Value {
        let mut mounts = self.mounts.clone();
        mounts.sort();
        json!([self.image, mounts, self.entrypoint, self.options])
    }
}

pub fn check_mount(mount: &str) -> Result<(), String> {
    match mount.split(':').collect::<Vec<_>>()[..] {
        [source, target] | [source, target, _] if !source.is_empty() && target.starts_with('/') => Ok(()),
        _ => Err(format!("`{mount}` is not a mount; write SOURCE:TARGET or SOURCE:TARGET:ro, with an absolute target")),
    }
}

/// A pasted command as a launch, with the variables that its wrapper passes on by name.
#[derive(Debug)]
pub struct Unwrapped {
    pub launch: Launch,
    pub secrets: Vec<String>,
}

const SWITCHES: [&str; 15] = [
    "--detach",
    "--init",
    "--interactive",
    "--no-healthcheck",
    "--oom-kill-disable",
    "--privileged",
    "--publish-all",
    "--quiet",
    "--read-only",
    "--replace",
    "--rm",
    "--rmi",
    "--sig-proxy",
    "--tty",
    "--use-api-socket",
];

/// A job sets these itself: it needs the host's network, its own name and the GPUs that it was given.
const SET_BY_JOB: [&str; 21] = [
    "--detach",
    "--expose",
    "--gpus",
    "--hostname",
    "--interactive",
    "--ipc",
    "--name",
    "--net",
    "--network",
    "--publish",
    "--publish-all",
    "--pull",
    "--replace",
    "--restart",
    "--rm",
    "--rmi",
    "--runtime",
    "--shm-size",
    "--sig-proxy",
    "--tty",
    "--log-driver",
];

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

/// Turns a command into a launch, taking a `docker run` or `podman run` wrapper apart.
pub fn unwrap_container(command: Command, catalog: &Catalog) -> Result<Unwrapped, String> {
    let names: Vec<&str> = command.argv.iter().take(4).map(|token| base_name(token)).collect();
    let sudo = usize::from(names.first() == Some(&"sudo"));
    let length = match names[sudo..] {
        ["docker" | "podman", "run", ..] => sudo + 2,
        ["docker" | "podman", "container", "run", ..] => sudo + 3,
        ["docker" | "podman" | "docker-compose", ..] => {
            return Err(
                "warmlap must start the container itself; paste a `docker run …` line, or set `image`".to_owned()
            );
        }
        _ if sudo == 1 => {
            return Err("warmlap cannot stop what sudo starts; drop it, or run the agent as that user".to_owned());
        }
        _ => {
            return Ok(Unwrapped {
                launch: Launch { argv: command.argv, env: command.env, ..Launch::default() },
                secrets: Vec::new(),
            });
        }
    };

    let mut container = Container { wrapper: command.argv[..length].to_vec(), ..Container::default() };
    let (mut env, mut secrets, mut program) = (BTreeMap::new(), Vec::new(), None);
    let mut rest = &command.argv[length..];
    while rest.first().is_some_and(|token| token.starts_with('-')) {
        let (option, value, taken) = read_option(rest)?;
        let tokens = &rest[..taken];
        rest = &rest[taken..];
        match (option.as_str(), value.split_once('=')) {
            ("--env", Some((name, value))) => drop(env.insert(name.to_owned(), value.to_owned())),
            ("--env", None) => match command.env.get(&value) {
                Some(outer) => drop(env.insert(value, outer.clone())),
                None => {
                    container.wrapper.extend_from_slice(tokens);
                    secrets.push(value);
                }
            },
            ("--env-file", _) => {
                return Err("--env-file is not read; put its variables under `env` and `secrets`".to_owned());
            }
            ("--volume", _) => container.mounts.push(check_mount(&value).map(|()| value)?),
            ("--mount", _) if let Some(mount) = bind_mount(&value) => container.mounts.push(mount),
            ("--entrypoint", _) => program = Some(value),
            (option, _) => {
                container.wrapper.extend_from_slice(tokens);
                let is_gpu = option == "--device"
                    && ["/dev/kfd", "/dev/dri", "/dev/nvidia", "nvidia.com/"].iter().any(|gpu| value.starts_with(gpu));
                if !SET_BY_JOB.contains(&option) && !is_gpu {
                    container.options.extend_from_slice(tokens);
                }
            }
        }
    }
    let (image, arguments) =
        rest.split_first().ok_or("the `docker run` line names no image; add it after the options")?;
    container.image.clone_from(image);

    let supplied = match program {
        Some(program) => Vec::from_iter(Some(program).filter(|program| !program.is_empty())),
        None => {
            let known = catalog.entrypoint_of(image).unwrap_or_default();
            container.entrypoint = Entrypoint::Supplies(known.len());
            known.to_vec()
        }
    };
    let argv = [supplied.as_slice(), arguments].concat();
    let inner = match argv.as_slice() {
        [first, ..] if first.starts_with('-') => {
            return Err(format!("warmlap does not know the entrypoint of {image}; name the program with --entrypoint"));
        }
        [program, option, script]
            if ["sh", "bash"].contains(&base_name(program)) && ["-c", "-lc"].contains(&option.as_str()) =>
        {
            container = container.for_another_command();
            shell::parse_command(script, &env)?
        }
        _ => Command::from_tokens(argv, env)?,
    };
    Ok(Unwrapped {
        launch: Launch { argv: inner.argv, env: inner.env, container: Some(container), ..Launch::default() },
        secrets,
    })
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
            let (_, long) =
                known.ok_or_else(|| format!("`{token}` is no docker option that warmlap knows; use its long form"))?;
            let value = token[at + 1..].strip_prefix('=').unwrap_or(&token[at + 1..]);
            last = (*long, Some(value).filter(|value| !value.is_empty()));
            if !SWITCHES.contains(long) {
                break;
            }
        }
        last
    };
    match (attached, tokens.get(1)) {
        (Some(value), _) => Ok((name.to_owned(), value.to_owned(), 1)),
        _ if SWITCHES.contains(&name) => Ok((name.to_owned(), String::new(), 1)),
        (None, Some(value)) => Ok((name.to_owned(), value.clone(), 2)),
        (None, None) => Err(format!("the docker option {token} lacks its value; give it one")),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn unwrap(line: &str) -> Result<Unwrapped, String> {
        unwrap_container(shell::parse_command(line, &BTreeMap::new())?, Catalog::built_in())
    }

    #[test]
    fn the_usual_vllm_line_becomes_image_env_and_mounts() {
        let Unwrapped { launch, secrets } = unwrap(
            "OUTER=1 LOST=2 sudo docker run -it --rm --gpus all -p8000:8000 --ipc=host --ulimit memlock=-1 \
             -v ~/.cache/huggingface:/root/.cache/huggingface --mount type=bind,src=/m,dst=/m,readonly \
             -e HF_TOKEN -e OUTER --env 'A=b c' vllm/vllm-openai:latest --model M -tp 8",
        )
        .unwrap();
        assert_eq!(launch.argv, ["vllm", "serve", "--model", "M", "-tp", "8"]);
        assert_eq!(launch.env, BTreeMap::from([("A".into(), "b c".into()), ("OUTER".into(), "1".into())]));
        assert_eq!(secrets, ["HF_TOKEN"]);
        let container = launch.container.unwrap();
        assert_eq!(container.mounts, ["{home}/.cache/huggingface:/root/.cache/huggingface", "/m:/m:ro"]);
        assert_eq!(container.options, ["--ulimit", "memlock=-1"]);
        assert_eq!(container.invocation("id", &launch.argv), ["id", "--model", "M", "-tp", "8"]);
    }

    #[test]
    fn a_shell_inside_the_container_is_read_and_not_run() {
        let launch =
            unwrap("podman run -e TP=2 --entrypoint bash img -c 'X=1 sglang serve M --tp $TP'").unwrap().launch;
        assert_eq!(launch.env.len(), 2);
        let invocation = launch.container.unwrap().invocation("img", &launch.argv);
        assert_eq!(invocation, ["--entrypoint", "sglang", "img", "serve", "M", "--tp", "2"]);
    }

    #[test]
    fn refuses_wrappers_that_it_cannot_follow() {
        for (line, fix) in [
            ("docker run mystery --model M", "--entrypoint"),
            ("docker run --env-file .env img serve", "`env` and `secrets`"),
            ("docker run --rm", "names no image"),
            ("docker exec c vllm serve M", "paste a `docker run"),
            ("sudo vllm serve M", "drop it"),
        ] {
            assert!(unwrap(line).unwrap_err().contains(fix), "{line}");
        }
    }
}
