//! Mistakes in a launch that would otherwise cost a boot, or silently change what is measured.

use super::args::{self, Arg};
use super::command::{Launch, PORT};
use super::dialect::Dialect;
use super::engine::{Arity, Operands, ValueKind};
use super::json;
use super::meaning::parse_json;
use super::scope::{Facts, Scope};
use crate::base::shell::is_variable_name;
use crate::base::text;

impl Dialect<'_> {
    /// Warnings about a launch, or the reason why it cannot work.
    pub fn lint(&self, launch: &Launch, facts: Facts<'_>) -> Result<Vec<String>, String> {
        if self.engine.roles.port.is_none() && !launch.texts().any(|text| text.contains(PORT)) {
            bail!("warmlap must choose the port; write {PORT} where the command takes it, like --port {PORT}");
        }
        self.lint_flags(launch, facts)
    }

    pub(super) fn lint_flags(&self, launch: &Launch, facts: Facts<'_>) -> Result<Vec<String>, String> {
        let engine = self.engine;
        check_texts(launch)?;
        let args = self.args(launch);
        let flags = || args.iter().filter(|arg| !arg.is_positional());
        let mistakes: Vec<String> = flags().filter_map(|arg| self.mistake(arg)).collect();
        ensure!(mistakes.is_empty(), "{}", mistakes.join("\n"));
        let mut warnings: Vec<String> = flags().filter_map(|arg| self.doubt(arg, &args)).collect();
        let allowed = usize::from(engine.grammar.positional.is_some());
        if let Some(stray) = args.iter().filter(|arg| arg.is_positional() && engine.roles.port.is_some()).nth(allowed) {
            let token = stray.tokens.concat();
            warnings.push(format!("`{token}` belongs to no flag, and {} will probably refuse it", engine.name));
        }
        let names_gpus =
            |it: &String| it.contains("/dev/dri/render") || it.contains("device=") && !it.contains("/dev/");
        if launch.container.iter().flat_map(|container| &container.wrapper).any(names_gpus) {
            let text = "the GPUs named in the wrapper are ignored, since warmlap assigns GPUs to each boot; \
                        choose them with --gpus";
            warnings.push(text.to_owned());
        }
        let meaning = self.meaning(launch);
        let scope = Scope { launch: &meaning, facts };
        warnings.extend(engine.advice.iter().filter(|it| scope.holds(&it.when)).map(|it| it.say.clone()));
        warnings.dedup();
        Ok(warnings)
    }

    /// The settings of this launch that skip work and so fake speed.
    pub fn speed_fakes(&self, launch: &Launch) -> Vec<String> {
        let meaning = self.meaning(launch);
        let scope = Scope { launch: &meaning, facts: Facts::default() };
        self.engine.fakes_speed.iter().filter(|clause| clause.holds(&scope)).map(ToString::to_string).collect()
    }

    fn mistake(&self, arg: &Arg<'_>) -> Option<String> {
        let (engine, spelling) = (self.engine, &arg.spelling);
        let name = &engine.name;
        let value = arg.values.first().map_or("", String::as_str);
        let kind = arg.flag.map_or(ValueKind::Text, |flag| flag.kind);
        let is_config = engine.config_flag().as_ref() == Some(&arg.name);
        let swallows_flag = !arg.is_joined && args::looks_like_flag(value) && engine.resolve(value).is_some();
        let has_unit = value.starts_with(|c: char| c.is_ascii_digit()) && json::parse_number(value).is_none();

        if arg.is_joined && !engine.grammar.equals {
            Some(format!("{name} does not accept {spelling}=…; write `{spelling} {value}`"))
        } else if arg.is_joined && is_config && engine.config.two_tokens {
            Some(format!("{name} silently ignores {spelling}=…; write `{spelling} {value}`"))
        } else if arg.is_joined && arg.arity() == Arity::Exactly(0) && !engine.grammar.dotted_keys {
            Some(format!("{spelling} takes no value; drop `={value}`"))
        } else if swallows_flag {
            Some(format!("{spelling} takes a value, so it would swallow {value}; give it one"))
        } else if matches!(arg.arity(), Arity::Exactly(count) if arg.values.len() < count) {
            Some(format!("{spelling} lacks its value; give it one"))
        } else if engine.grammar.truncates_numbers && kind == ValueKind::Number && has_unit {
            let digits: String = value.chars().take_while(char::is_ascii_digit).collect();
            let meant = json::parse_size(&value.to_uppercase()).map_or("the whole number".into(), |it| it.to_string());
            Some(format!("{name} reads `{spelling} {value}` as {digits}; write {meant}"))
        } else if engine.grammar.dotted_keys && !arg.is_joined && value.starts_with('-') && value.contains('.') {
            Some(format!("{name} takes {value} for a dotted flag; write `{}={value}`", arg.tokens[0]))
        } else if value.starts_with(['{', '[']) && value.contains(['“', '”']) && parse_json(engine, value).is_none()
        {
            Some(format!("the JSON of {spelling} has typographic quotes; replace “ and ” with \""))
        } else {
            None
        }
    }

    fn doubt(&self, arg: &Arg<'_>, all: &[Arg<'_>]) -> Option<String> {
        let (engine, spelling) = (self.engine, &arg.spelling);
        let name = &engine.name;
        let Some(flag) = arg.flag else {
            let longer: Vec<_> = engine.flags.spellings().filter(|known| known.starts_with(spelling)).take(4).collect();
            let is_ambiguous = engine.grammar.abbreviations && longer.len() > 1;
            return match text::closest(spelling, engine.flags.spellings()) {
                _ if engine.flags.iter().next().is_none() => None,
                _ if is_ambiguous => Some(format!("{spelling} could mean {}; spell it out", longer.join(" or "))),
                Some(near) => Some(format!("{spelling} is not a {name} flag that warmlap knows; did you mean {near}?")),
                None => Some(format!("{spelling} is not a {name} flag that warmlap knows")),
            };
        };
        let hides = |other: &Arg<'_>| other.name == arg.name && other.key.is_some() && other.spelling != arg.spelling;
        let is_dotted_too = all.iter().any(|other| other.name == arg.name && other.key.is_some());
        if arg.key.is_none() && is_dotted_too || all.iter().any(hides) {
            let (flag, fix) = (&arg.name, "put all keys in one JSON value");
            let text =
                format!("{name} keeps only the dotted keys of one spelling of {flag}, and drops the rest; {fix}");
            return Some(text);
        }
        let is_broken = |value: &String| value.starts_with(['{', '[']) && parse_json(engine, value).is_none();
        (flag.kind == ValueKind::Json && arg.key.is_none() && arg.values.iter().any(is_broken))
            .then(|| format!("the value of {spelling} is not valid JSON; keys and strings need double quotes"))
    }
}

fn check_texts(launch: &Launch) -> Result<(), String> {
    if let Some(name) = launch.env.keys().find(|name| !is_variable_name(name)) {
        bail!("`{name}` is not a variable name; use letters, digits and `_`, and start a flag with a dash");
    }
    if let Some(token) = launch.argv.iter().find(|token| token.starts_with(['–', '—', '−'])) {
        bail!("`{token}` starts with a typographic dash; replace it with -- or -");
    }
    ensure!(!launch.texts().any(|text| text.contains('\0')), "a command cannot contain a NUL character; remove it");
    launch.check_file_names()
}

#[cfg(test)]
mod tests {
    use crate::testing::{dialect, launch, recognised};

    fn lint(line: &str) -> Result<Vec<String>, String> {
        recognised(line).lint(&launch(line), Default::default())
    }

    #[test]
    fn refuses_what_the_engine_would_reject_or_misread() {
        for (line, fix) in [
            ("llama-server --parallel=2", "write `--parallel 2`"),
            ("llama-server -c 32k", "as 32; write 32768"),
            ("llama-server -fa --port 1", "would swallow --port"),
            ("vllm serve M --config=a.yaml", "silently ignores"),
            ("vllm serve M --seed -0.5", "write `--seed=-0.5`"),
            ("vllm serve M -tp", "lacks its value"),
            ("vllm serve M -cc '{“a”: 1}'", "typographic quotes"),
            ("vllm serve {files.model}", "add `model` under `files`"),
        ] {
            assert!(lint(line).unwrap_err().contains(fix), "{line}: {:?}", lint(line));
        }
        assert!(dialect("custom").lint(&launch("serve --port 80"), Default::default()).unwrap_err().contains("{port}"));
    }

    #[test]
    fn warns_of_what_may_not_be_meant() {
        for (line, warning) in [
            (r#"vllm serve M -cc '{"a": 1}' -cc.b 2"#, "drops the rest"),
            ("vllm serve M -cc '{a: 1}'", "not valid JSON"),
            ("sglang serve M --tp_size 2", "did you mean --tp-size?"),
            ("python -m atom.entrypoints.openai_server --model M --port 8000", "--server-port"),
        ] {
            assert!(lint(line).unwrap().concat().contains(warning), "{line}: {:?}", lint(line));
        }
        assert_eq!(lint(r#"vllm serve M -tp 8 --max-model-len -1 -cc '{"a": 80m}'"#), Ok(vec![]));
    }

    #[test]
    fn finds_speed_fakes_in_any_spelling() {
        for line in [
            "vllm serve M --load_format=dummy",
            "trtllm-serve M --set load_format=dummy",
            "SGLANG_SIMULATE_ACC_LEN=3 sglang serve M",
        ] {
            assert_eq!(recognised(line).speed_fakes(&launch(line)).len(), 1, "{line}");
        }
        assert!(dialect("vllm").speed_fakes(&launch("vllm serve M --load-format auto")).is_empty());
    }
}
