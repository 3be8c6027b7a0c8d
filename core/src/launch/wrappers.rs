//! Takes apart what people wrap around an engine's command: a script, `docker run`, `sh -c`, `srun` and `env`.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::command::Launch;
use super::container::Entrypoint;
use super::docker::ContainerRun;
use super::engine::{Catalog, Engine};
use super::script_files;
use super::unwrapped::{Trace, Unwrapped};
use crate::base::inherited;
use crate::base::shell::{self, Command, Invocation, ServerCommand};
use crate::base::text::base_name;
use crate::base::traced::{Remark, SourceFiles, Token, Traced};

/// They run the command that follows their own options.
const WRAPPERS: [&str; 16] = [
    "apptainer",
    "chrt",
    "conda",
    "ionice",
    "micromamba",
    "nice",
    "nsys",
    "numactl",
    "pixi",
    "poetry",
    "singularity",
    "stdbuf",
    "taskset",
    "timeout",
    "uv",
    "uvx",
];
/// What they start is no child of theirs, so it could not be stopped.
const ELSEWHERE: [&str; 9] =
    ["distrobox", "docker", "docker-compose", "nerdctl", "podman", "screen", "ssh", "tmux", "toolbox"];
const MOST_SHELLS: usize = 4;

pub struct Unwrapper<'a, 'f> {
    pub catalog: &'a Catalog,
    pub files: &'a mut SourceFiles<'f>,
    /// The engine that the spec names, which an unknown image's entrypoint is then taken to start.
    pub engine: Option<&'a Engine>,
}

/// The script of `bash -c SCRIPT`, and what follows it.
fn inline_script<T>(argv: &[T], text: impl Fn(&T) -> &str) -> Option<&[T]> {
    let options = argv.get(1..)?.iter().take_while(|it| text(it).starts_with('-') || text(it) == "pipefail").count();
    let is_inline = argv[1..=options].iter().any(|it| !text(it).starts_with("--") && text(it).contains('c'));
    let is_shell = ["sh", "bash", "dash"].contains(&base_name(text(&argv[0])));
    argv.get(1 + options..).filter(|rest| is_shell && is_inline && !rest.is_empty())
}

impl Catalog {
    /// Whether this command may start an engine, and does not only mention one as `pkill llama-server` does.
    pub fn may_be_started_by(&self, argv: &[String]) -> bool {
        let program = base_name(&argv[0]);
        let words =
            argv.iter().flat_map(|token| token.split_whitespace()).map(|word| word.trim_matches(['"', '\'', ';']));
        let words = words.filter(|word| *word != "\\").map(str::to_owned).collect_vec();
        let place = self.recognise(&words).and_then(|engine| engine.place_in(&words));
        let only_tells = argv.iter().any(|token| ["--help", "--version", "--list-devices"].contains(&token.as_str()));
        let runs_others = WRAPPERS.contains(&program)
            || ["python", "srun", "sudo", "mpirun", "torchrun"].iter().any(|start| program.starts_with(start))
            || ELSEWHERE.contains(&program)
                && argv.iter().any(|verb| ["run", "exec", "new", "new-session", "-dmS"].contains(&verb.as_str()))
            || inline_script(argv, String::as_str).is_some();
        let has_image =
            ContainerRun::opening_of(argv).is_some() && argv.iter().any(|it| self.entrypoint_of(it).is_some());
        !only_tells && (has_image || place.is_some_and(|place| place.start == 0 || runs_others))
    }
}

impl Unwrapper<'_, '_> {
    /// Reads a command or a script that starts one server. `env` is already exported.
    pub fn pasted(text: &str, env: &BTreeMap<String, String>, catalog: &Catalog) -> Result<Unwrapped, String> {
        let (mut files, invocation) =
            (SourceFiles::pasted(text), Invocation { env: Command::given(env), ..Invocation::default() });
        let read = files.traced(0).and_then(|text| {
            let mut unwrapper = Unwrapper { catalog, files: &mut files, engine: None };
            let command = unwrapper.only_command(&text, &invocation)?;
            unwrapper.command(command)
        });
        read.map(|it| it.with_notes_placed(&files)).map_err(|remark| files.refusal(remark))
    }

    /// The same for exact tokens.
    pub fn listed(argv: &[String], env: &BTreeMap<String, String>, catalog: &Catalog) -> Result<Unwrapped, String> {
        let files = &mut SourceFiles::pasted("");
        let read = Command::from_texts(argv, env).and_then(|it| Unwrapper { catalog, files, engine: None }.command(it));
        read.map(|it| it.with_notes_placed(files)).map_err(|remark| remark.message)
    }

    pub fn commands(&mut self, text: &Traced, invocation: &Invocation<'_>) -> Result<Vec<ServerCommand>, Remark> {
        shell::read_script(text, invocation, self.files, &|argv| self.catalog.may_be_started_by(argv))
    }

    fn only_command(&mut self, text: &Traced, invocation: &Invocation<'_>) -> Result<Command, Remark> {
        let mut commands = self.commands(text, invocation)?;
        match commands.get(1) {
            Some((spot, _)) => {
                Err(Remark::at(*spot, "this starts a second server; keep one, or list them under `parts`"))
            }
            None => commands.swap_remove(0).1,
        }
    }

    /// What `sh -c` would start, if the command is that.
    fn within_shell(&mut self, outer: &Command) -> Option<Result<Command, Remark>> {
        let (script, rest) = inline_script(&outer.argv, |token| &token.text)?.split_first()?;
        let (name, arguments) = rest.split_first().map_or((&outer.argv[0], rest), |(name, rest)| (name, rest));
        let name = Some(name.clone()).filter(|_| !self.files.is_pasted());
        let invocation =
            Invocation { env: outer.env.clone(), script: name, arguments, folder: outer.folder.as_deref() };
        let inner = self.only_command(&script.traced, &invocation).map_err(|remark| remark.or_at(script.spot()));
        Some(inner.map(|inner| Command {
            unset: &outer.unset | &inner.unset,
            folder: inner.folder.or(outer.folder.clone()),
            written: chain(outer.written.clone(), inner.written).collect(),
            skipped: [outer.skipped.clone(), inner.skipped].concat(),
            env_openings: [outer.env_openings.clone(), inner.env_openings].concat(),
            ..inner
        }))
    }

    pub fn command(&mut self, mut command: Command) -> Result<Unwrapped, Remark> {
        for _ in 0..MOST_SHELLS {
            command = without_srun(command)?;
            let argv = Token::texts(&command.argv);
            if let Some(length) = ContainerRun::opening_of(&argv) {
                let run = ContainerRun::read(command, length, self.files)?;
                return self.container(run);
            }
            // A script is kept as it is unless it starts a known engine, whose flags warmlap must be able to edit.
            match self.catalog.may_be_started_by(&argv).then(|| self.within_shell(&command)).flatten() {
                Some(inner) => command = inner?,
                None => break,
            }
        }
        self.bare(command)
    }

    pub fn container(&mut self, run: ContainerRun) -> Result<Unwrapped, Remark> {
        let ContainerRun { mut container, program, mut command, secrets, trace } = run;
        let (image, spot) = (container.image.clone(), trace.image.as_ref().and_then(Token::spot));
        let lacks_program = |argv: &[Token]| argv.first().is_none_or(|first| first.text.starts_with('-'));
        let supplied = program.unwrap_or_else(|| {
            let assumed = self.engine.filter(|engine| engine.recognises(&Token::texts(&command.argv)).is_none());
            let assumed = assumed.filter(|_| lacks_program(&command.argv)).and_then(|it| it.recognise.first());
            let known = self.catalog.entrypoint_of(&image).or(assumed.map(Vec::as_slice)).unwrap_or_default();
            container.entrypoint = Entrypoint::Supplies(known.len());
            known.iter().map(|text| text.as_str().into()).collect()
        });
        command.argv.splice(..0, supplied);
        if lacks_program(&command.argv) {
            let fix = "name the program with --entrypoint, or in a file say which engine it is with --engine";
            return Err(Remark::at(spot, format!("warmlap does not know the entrypoint of {image}; {fix}")));
        }
        let of_the_node =
            |it: &Command| chain(&it.argv, it.env.values()).map(|it| inherited::count(&it.text)).sum::<usize>();
        let mut inner = match self.within_shell(&command) {
            Some(inner) => inner.inspect(|_| container = container.clone().for_another_command())?,
            None => command.clone().without_prefixes()?,
        };
        if of_the_node(&inner) > of_the_node(&command)
            || inner.folder.as_deref().is_some_and(|it| inherited::count(it) > 0)
        {
            let spot =
                chain(&inner.argv, inner.env.values()).find(|it| inherited::count(&it.text) > 0).and_then(Token::spot);
            return Err(Remark::at(
                spot,
                "only the image knows what `~`, $HOME or $PATH is inside it; write the path out",
            ));
        }
        for tokens in [&mut container.wrapper, &mut container.options] {
            tokens.extend(inner.folder.iter().flat_map(|folder| ["--workdir".to_owned(), folder.clone()]));
        }
        (inner.unset, inner.folder) = Default::default();
        let mut read = self.bare(inner)?;
        let Trace { argv, env, env_openings, .. } = read.trace;
        (read.launch.container, read.trace) = (Some(container), Trace { argv, env, env_openings, ..trace });
        Ok(Unwrapped { secrets, ..read })
    }

    /// A command that runs where it is started. Variables behind a wrapper move out, where variants and masks can reach them.
    fn bare(&self, mut command: Command) -> Result<Unwrapped, Remark> {
        let reach = if WRAPPERS.contains(&base_name(&command.argv[0].text)) { command.argv.len() } else { 1 };
        for token in &command.argv[..reach] {
            let message = match base_name(&token.text) {
                "sudo" => "warmlap cannot stop what sudo starts; drop sudo, or run the agent as that user".to_owned(),
                program if ELSEWHERE.contains(&program) => {
                    let fix = "paste a `docker run …` line with nothing before it, or set `image`";
                    format!("warmlap could not stop a server behind `{program}` here; {fix}")
                }
                _ => continue,
            };
            return Err(Remark::at(token.spot(), message));
        }
        if let Some(at) =
            command.argv[..reach].windows(2).position(|pair| pair[0].text == "env" && pair[1].text.contains('='))
        {
            let inner = Command { argv: command.argv.split_off(at), env: command.env, ..Command::default() }
                .without_prefixes()?;
            command.argv.extend(inner.argv);
            command.env = inner.env;
        }
        let (argv, env) = command.texts();
        let Command { argv: mut tokens, env: values, unset, folder, written, skipped, env_openings } = command;
        // One that only the node knows is where it starts anyway.
        let folder = folder.filter(|folder| Some(folder) != inherited::placeholder("PWD").as_ref());
        let mut launch = Launch { argv, env, folder, ..Launch::default() };
        script_files::carry(&mut launch, &tokens, &written, self.catalog)?;
        let length = launch.argv.len();
        launch.withhold(&unset);
        tokens.splice(..0, launch.argv[..launch.argv.len() - length].iter().map(|text| text.as_str().into()));
        let trace = Trace { argv: tokens, env: values, env_openings, ..Trace::default() };
        Ok(Unwrapped { launch, skipped, trace, ..Unwrapped::default() })
    }
}

/// The agent is on its node already, so the command runs without Slurm's launcher.
fn without_srun(mut command: Command) -> Result<Command, Remark> {
    const SWITCHES: [&str; 9] =
        ["--exact", "--exclusive", "--kill-on-bad-exit", "--label", "--overlap", "--pty", "--unbuffered", "-l", "-u"];
    if base_name(&command.argv[0].text) != "srun" {
        return Ok(command);
    }
    let mut at = 1;
    while let Some(option) = command.argv.get(at).filter(|token| token.text.starts_with('-')) {
        if option.text.starts_with("--container") {
            let fix = "give the command that runs inside it, with `image` and `mounts` in a spec";
            return Err(Remark::at(option.spot(), format!("warmlap does not start Slurm's containers; {fix}")));
        }
        let has_value = option.text.contains('=') || !option.text.starts_with("--") && option.text.len() > 2;
        at += if has_value || SWITCHES.contains(&option.text.as_str()) { 1 } else { 2 };
    }
    command.skipped.push(Remark::at(command.argv[0].spot(), "srun"));
    command.argv.drain(..at.min(command.argv.len()));
    command.without_prefixes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwrap(line: &str) -> Result<Unwrapped, String> {
        Unwrapper::pasted(line, &BTreeMap::new(), Catalog::built_in())
    }

    #[test]
    fn the_usual_vllm_line_becomes_image_env_and_mounts() {
        let Unwrapped { launch, secrets, .. } = unwrap(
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
    fn variables_and_engines_behind_wrappers_come_out() {
        let launch = unwrap("bash -lec 'numactl -N 0 env A=1 vllm serve M'").unwrap().launch;
        assert_eq!(launch.print().command, "A=1 numactl -N 0 vllm serve M");
        assert_eq!(unwrap("sh -c 'exec ./serve {port}'").unwrap().launch.argv.len(), 3);
    }

    #[test]
    fn another_repository_has_another_entrypoint() {
        let mut launch = unwrap("docker run -v /a:/m vllm/vllm-openai:v1 M").unwrap().launch;
        let mut with_image = |image| {
            let container = launch.container.as_mut().unwrap();
            container.set_image(image);
            container.add_mounts(&["/b:/m".to_owned()]);
            launch.print().command
        };
        assert_eq!(with_image("vllm/vllm-openai:v2"), "docker run -v /b:/m vllm/vllm-openai:v2 M");
        assert_eq!(with_image("rocm/vllm"), "docker run -v /b:/m --entrypoint vllm rocm/vllm serve M");
    }

    #[test]
    fn refuses_wrappers_that_it_cannot_follow() {
        for (line, fix) in [
            ("docker run mystery --model M", "--entrypoint"),
            ("docker run --env-file .env img serve", "`env` and `secrets`"),
            ("docker run --rm", "names no image"),
            ("docker exec c vllm serve M", "paste a `docker run"),
            ("sudo vllm serve M", "drop sudo"),
            ("timeout 600 podman run img serve", "with nothing before it"),
            ("ssh box vllm serve M", "behind `ssh`"),
            ("docker run img sh -c 'vllm serve ~/m'", "write the path out"),
        ] {
            assert!(unwrap(line).unwrap_err().contains(fix), "{line}");
        }
    }
}
