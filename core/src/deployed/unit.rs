//! systemd's service units.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::file::{Provenance, REFERENCE};
use super::service::{Listed, Service};
use super::words;
use crate::base::dotenv::{self, EnvFile};
use crate::base::inherited;
use crate::base::shell::{Command, is_variable_name, may_be_unset};
use crate::base::traced::{Glyph, Notation, Opening, Quoting, Remark, SourceFiles, Token, Traced, Writing};
use crate::launch::{Unwrapper, unsetting};

/// These change what the server sees or how fast it runs, and a job has no counterpart.
const REFUSED: &str = "RootDirectory RootImage";
/// Starts of those that a job does without, which is worth telling.
const SKIPPED: &str =
    "AllowedCPUs CPUQuota CPUScheduling ExecCondition ExecStartP Limit MemoryHigh MemoryMax NUMA Nice User";

/// Where the system's manager makes the folders of `CacheDirectory=` and its like.
const FOLDERS: [(&str, &str); 5] = [
    ("Cache", "/var/cache"),
    ("Configuration", "/etc"),
    ("Logs", "/var/log"),
    ("Runtime", "/run"),
    ("State", "/var/lib"),
];

const MISSING_FILE: &str = "an EnvironmentFile that is not here";

struct Directive {
    key: String,
    value: Traced,
    /// With its key and its continuations.
    whole: Traced,
}

/// Those of the `[Service]` section.
fn directives(text: &Traced) -> Vec<Directive> {
    let (mut all, mut is_in_service, mut line) = (Vec::new(), false, Traced::default());
    for piece in text.0.split(|glyph| glyph.c == '\n').chain([&[][..]]) {
        if piece.iter().find(|glyph| !glyph.c.is_whitespace()).is_some_and(|glyph| "#;".contains(glyph.c)) {
            continue;
        }
        line.0.extend_from_slice(piece);
        let backslashes = piece.iter().rev().take_while(|glyph| glyph.c == '\\').count();
        if let Some(last) = line.0.last_mut().filter(|_| backslashes % 2 == 1) {
            last.c = ' ';
            continue;
        }
        let whole = std::mem::take(&mut line).trimmed();
        if whole.0.first().is_some_and(|glyph| glyph.c == '[') {
            is_in_service = whole.to_string() == "[Service]";
        } else if is_in_service && !whole.0.is_empty() {
            let (key, value) = whole.split_once('=').unwrap_or((whole.clone(), Traced::default()));
            all.push(Directive { key: key.trimmed().to_string(), value: value.trimmed(), whole });
        }
    }
    all
}

/// With `%h` and its like filled in.
fn specified(text: &Traced, unit: &str) -> Result<Traced, Remark> {
    let (mut filled, mut glyphs) = (Traced::default(), text.0.iter());
    let name = unit.trim_end_matches(".service");
    while let Some(glyph) = glyphs.next() {
        let Some(letter) = (glyph.c == '%').then(|| glyphs.next()).flatten() else {
            filled.0.push(glyph.within(Quoting::Percents));
            continue;
        };
        let whole = glyph.escaping(letter, '%').within(Quoting::Percents);
        let instance = name.split_once('@').map(|(_, instance)| instance.to_owned()).filter(|it| !it.is_empty());
        let value = match letter.c {
            '%' => Some("%".to_owned()),
            'h' => inherited::placeholder("HOME"),
            'u' => inherited::placeholder("USER"),
            'n' => Some(unit.to_owned()),
            'N' => Some(name.to_owned()),
            'i' | 'I' => instance,
            _ => None,
        };
        let unknown =
            || Remark::at(glyph.used, format!("only systemd knows %{}; write its value, or %% for a %", letter.c));
        filled.0.extend(value.ok_or_else(unknown)?.chars().map(|c| Glyph { c, ..whole.clone() }));
    }
    Ok(filled)
}

/// A word that is `$NAME` becomes any number of arguments, and `${NAME}` is filled in where it stands.
fn expanded(word: Token, env: &BTreeMap<String, Token>) -> Result<Vec<Token>, Remark> {
    let value = |name: &str, used| {
        let usual = || {
            inherited::placeholder(name)
                .filter(|_| ["HOME", "PATH", "USER"].contains(&name))
                .map(|it| it.as_str().into())
        };
        env.get(name).map(|token| token.traced.clone()).or_else(usual).unwrap_or_default().brought_by(Some(name), used)
    };
    if let Some(name) = word.text.strip_prefix('$').filter(|name| is_variable_name(name)) {
        let mut tokens = words::split(&value(name, word.traced.spot()), Notation::Unit)?;
        for token in &mut tokens {
            token.writings.pop();
            token.writings.iter_mut().for_each(|writing| writing.notation = Notation::Words);
            token.writings.extend(word.writings.clone());
        }
        return Ok(tokens);
    }
    let (mut filled, mut rest) = (Traced::default(), &word.traced.0[..]);
    while let Some(first) = rest.first() {
        let ahead =
            if first.c == '$' { String::from_iter(rest.iter().take(256).map(|glyph| glyph.c)) } else { String::new() };
        let name = ahead
            .strip_prefix("${")
            .and_then(|it| it.split_once('}'))
            .map(|(name, _)| name)
            .filter(|it| is_variable_name(it));
        let length = name.map_or(1 + usize::from(ahead.starts_with("$$")), |name| name.len() + 3);
        let whole = first.escaping(&rest[length - 1], first.c).within(Quoting::Dollars);
        filled.0.extend(name.map_or(vec![whole.clone()], |name| value(name, whole.used).0));
        ensure!(filled.0.len() < 1 << 17, "an argument expands to over 128 KiB; put it in a file of its own");
        rest = &rest[length..];
    }
    Ok(vec![Token::new(filled, word.writings)])
}

fn variables(
    all: &[Directive],
    from: &Provenance,
    files: &mut SourceFiles<'_>,
) -> Result<BTreeMap<String, Token>, Remark> {
    let (mut own, mut from_files) = (Command::given(&from.env), BTreeMap::new());
    for Directive { key, value, whole } in all {
        let value = || specified(value, &from.file.name);
        match key.as_str() {
            "Environment" if whole.to_string().ends_with('=') && value()?.0.is_empty() => {
                own = Command::given(&from.env)
            }
            "Environment" => {
                let words = words::split(&value()?, Notation::Unit)?;
                for word in &words {
                    let message = "systemd ignores this, since it is not NAME=value; put quotes round a whole assignment that has spaces";
                    let assignment = word.as_assignment().filter(|(name, _)| is_variable_name(name));
                    let (name, mut token) = assignment.ok_or_else(|| Remark::at(word.spot(), message))?;
                    token.writings.iter_mut().for_each(|writing| writing.notation = Notation::Words);
                    let line = whole.spot().filter(|_| words.len() == 1).map(|spot| Writing::at(spot, Notation::Unit));
                    token.entries.splice(..0, line);
                    own.insert(name, token);
                }
            }
            "EnvironmentFile" => {
                let written = value()?.to_string();
                match files.open(written.trim_start_matches('-'))? {
                    Some(text) => from_files.extend(dotenv::read(&text, EnvFile::Systemd, &|_| None)?),
                    None if written.is_empty() => from_files.clear(),
                    None if written.starts_with('-') => {}
                    None => {
                        let fix = "run warmlap where it is, or move its variables to `Environment=`";
                        return Err(Remark::at(whole.spot(), format!("this file is not here; {fix}")));
                    }
                }
            }
            _ => {}
        }
    }
    own.extend(from_files);
    Ok(own)
}

pub fn read(from: &Provenance, unwrapper: &mut Unwrapper<'_, '_>) -> Result<Vec<Listed>, Remark> {
    let (unit, mut all) = (&from.file.name, directives(&unwrapper.files.traced(0)?));
    for drop_in in from.file.drop_ins() {
        all.extend(unwrapper.files.open(&from.file.path_of(drop_in))?.iter().flat_map(directives));
    }
    let mut command = Command { env: variables(&all, from, unwrapper.files)?, ..Command::default() };
    let (mut starts, mut cpus) = (Vec::new(), None::<String>);
    for directive @ Directive { key, value, whole } in &all {
        let text = || specified(value, unit).map(|value| value.to_string());
        match key.as_str() {
            "ExecStart" if value.0.is_empty() => starts.clear(),
            "ExecStart" => starts.push(directive),
            "WorkingDirectory" => {
                command.folder = Some(text()?.trim_start_matches('-').to_owned())
                    .map(|it| if it == "~" { inherited::HOME.to_owned() } else { it })
            }
            "UnsetEnvironment" => {
                for word in text()?.split_whitespace() {
                    let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
                    let is_meant = value.is_none_or(|value| command.env.get(name).is_some_and(|own| own.text == value));
                    command.unset.extend(is_meant.then(|| name.to_owned()));
                }
            }
            _ if let Some((_, root)) = FOLDERS.iter().find(|(kind, _)| *key == format!("{kind}Directory")) => {
                let name = key.replace("Directory", "_DIRECTORY").to_uppercase();
                let paths = text()?.split_whitespace().map(|name| format!("{root}/{name}")).join(":");
                command.env.entry(name).or_insert(paths.as_str().into());
            }
            "CPUAffinity" if value.0.is_empty() => cpus = None,
            "CPUAffinity" => cpus = Some(chain(cpus.as_deref(), text()?.split_whitespace()).join(",")),
            "EnvironmentFile" if unwrapper.files.open(text()?.trim_start_matches('-'))?.is_none() => {
                command.skipped.push(Remark::at(whole.spot(), MISSING_FILE));
            }
            _ if key.starts_with('-') => {
                return Err(Remark::at(
                    whole.spot(),
                    "the command ended before this flag; end the line above with a backslash, and nothing after it",
                ));
            }
            _ if REFUSED.split(' ').any(|refused| refused == key)
                || key.starts_with("Bind") && text()?.contains(":/") =>
            {
                return Err(Remark::at(
                    whole.spot(),
                    format!("warmlap cannot apply this {key} to the engine; use the node's own paths, or a container"),
                ));
            }
            _ if SKIPPED.split(' ').any(|start| key.starts_with(start)) => {
                command.skipped.push(Remark::at(whole.spot(), key))
            }
            _ => {}
        }
    }
    let start = match starts[..] {
        [only] => only,
        [] => bail!(
            "it has no `ExecStart=` under `[Service]`; give a unit that has one, or the engine's command after `--`"
        ),
        [_, second, ..] => {
            return Err(Remark::at(second.whole.spot(), "this is a second command; keep only the server's"));
        }
    };
    command.env.retain(|name, _| !command.unset.contains(name));
    if let Some(missing) = command.skipped.iter().find(|it| it.message == MISSING_FILE) {
        let (line, is_unset) =
            (start.value.to_string(), |name: &str| !command.env.contains_key(name) && !may_be_unset(name));
        if let Some(found) =
            REFERENCE.captures_iter(&line).find(|it| is_unset(&it[1]) && inherited::placeholder(&it[1]).is_none())
        {
            let fix = format!("run warmlap where it is, or give the value with --set env.{}=…", &found[1]);
            return Err(Remark::at(
                missing.spot,
                format!("this file is not here, and nothing else sets {}; {fix}", &found[1]),
            ));
        }
    }
    let prefixes =
        start.value.0.iter().take_while(|glyph| "@-:+!".contains(glyph.c)).map(|glyph| glyph.c).collect::<String>();
    let words = words::split(&specified(&Traced(start.value.0[prefixes.len()..].to_vec()), unit)?, Notation::Unit)?;
    for (index, word) in words.into_iter().enumerate().filter(|(index, _)| *index != 1 || !prefixes.contains('@')) {
        command.argv.extend(if index == 0 || prefixes.contains(':') {
            vec![word]
        } else {
            expanded(word, &command.env)?
        });
        ensure!(
            command.argv.iter().map(|token| token.text.len() + 1).sum::<usize>() < 1 << 17,
            "its command expands to over 128 KiB; shorten it"
        );
    }
    let last_setting = all.iter().rfind(|it| it.key == "Environment").and_then(|it| it.whole.spot());
    command.env_openings.extend(match (last_setting, start.whole.spot()) {
        (Some(last), _) => {
            Some(Opening::new(last.after(), Notation::Words, ["\nEnvironment=", ""]).within(Quoting::Percents))
        }
        (_, spot) => {
            spot.map(|it| Opening::new(it.before(), Notation::Words, ["Environment=", "\n"]).within(Quoting::Percents))
        }
    });
    let mut read = unwrapper.command(command.without_prefixes()?)?;
    if let Some(cpus) = cpus.filter(|_| read.launch.container.is_none()) {
        let pinned = ["taskset", "-c", &cpus];
        let at = unsetting(&read.launch.argv).len();
        read.launch.argv.splice(at..at, pinned.map(str::to_owned));
        read.trace.argv.splice(at..at, pinned.map(Token::from));
    }
    let service = Service {
        name: unit.trim_end_matches(".service").to_owned(),
        spot: start.whole.spot(),
        read,
        ..Service::default()
    };
    Ok(vec![Listed {
        name: service.name.clone(),
        alias: Some(unit.clone()),
        may_serve: true,
        definition: String::new(),
        service: Ok(service),
    }])
}
