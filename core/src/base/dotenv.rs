//! Files of `NAME=value` lines, and Compose's `${NAME:-default}`.

use std::collections::BTreeMap;

use super::shell::{is_variable_name, may_be_unset, names_a_key, secret_placeholder};
use super::traced::{Glyph, Notation, Quoting, Remark, Token, Traced, Writing};

const DEEPEST: usize = 8;
const LONGEST: usize = 1 << 17;

/// Each program reads such a file in its own way.
#[derive(Clone, Copy, PartialEq)]
pub enum EnvFile {
    /// Quotes, comments after a value, and variables.
    Compose,
    /// Quotes and continuations.
    Systemd,
    /// All that follows the `=`, as it is.
    Docker,
}

pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Traced>;

/// `outer` has the variables that come before the file's own.
pub fn read(text: &Traced, kind: EnvFile, outer: Lookup<'_>) -> Result<BTreeMap<String, Token>, Remark> {
    let (mut variables, mut rest, mut size) = (BTreeMap::<String, Token>::new(), &text.0[..], 0);
    while let Some(start) = rest.iter().position(|glyph| !glyph.c.is_whitespace()) {
        rest = &rest[start..];
        let line = &rest[..rest.iter().position(|glyph| glyph.c == '\n').unwrap_or(rest.len())];
        if "#;".contains(line[0].c) {
            rest = &rest[line.len()..];
            continue;
        }
        let name_length = line
            .iter()
            .position(|glyph| glyph.c == '=' || glyph.c == ':' && kind == EnvFile::Compose)
            .unwrap_or(line.len());
        let written = Traced::text_of(&line[..name_length]);
        let name = written.strip_prefix("export ").filter(|_| kind == EnvFile::Compose).unwrap_or(&written).trim();
        if !is_variable_name(name) || name_length == line.len() {
            return Err(Remark::at(line[0].used, "this is not NAME=value; correct it, or start it with a #"));
        }
        let blanks =
            line[name_length + 1..].iter().take_while(|it| kind != EnvFile::Docker && it.c.is_whitespace()).count();
        let at = name_length + 1 + blanks;
        let (mut value, length) = value_of(&rest[at..], kind)?;
        if kind == EnvFile::Compose && rest.get(at).is_none_or(|glyph| glyph.c != '\'') {
            value = interpolate(&value, &|name| outer(name).or_else(|| Some(variables.get(name)?.traced.clone())))?;
        }
        size += value.0.len();
        ensure!(size <= 8 * LONGEST, "its variables expand to over 1 MiB; put large values in files of their own");
        let spot = Traced::spot_of(&rest[at..at + length]).or(rest[at - 1].used.map(|spot| spot.after()));
        let notation = if kind == EnvFile::Docker { Notation::Unquotable } else { Notation::Dotenv };
        let mut token = Token::new(value, Vec::from_iter(spot.map(|spot| Writing::at(spot, notation).alone())));
        token.entries.extend(Traced::spot_of(&rest[..at + length]).map(|spot| Writing::at(spot, notation)));
        variables.insert(name.to_owned(), token);
        rest = &rest[at + length..];
    }
    Ok(variables)
}

/// The value that `text` starts with, and how much of it that takes.
fn value_of(text: &[Glyph], kind: EnvFile) -> Result<(Traced, usize), Remark> {
    let quote = text.first().map(|glyph| glyph.c).filter(|c| kind != EnvFile::Docker && "'\"".contains(*c));
    let (mut value, mut at) = (Traced::default(), usize::from(quote.is_some()));
    while let Some(glyph) = text.get(at) {
        at += 1;
        let next = text.get(at);
        match (glyph.c, quote, next) {
            (c, Some(quote), _) if c == quote => return Ok((value, at)),
            ('\\', None | Some('"'), Some(Glyph { c: '\n', .. })) if kind == EnvFile::Systemd => at += 1,
            ('\\', None | Some('"'), Some(next))
                if quote.is_some() && "\"\\".contains(next.c) || quote.is_none() && kind == EnvFile::Systemd =>
            {
                value.0.push(glyph.escaping(next, next.c).within(Quoting::Backslashes(b'"')));
                at += 1;
            }
            ('\\', Some('"'), Some(next))
                if kind == EnvFile::Compose
                    && let Some(at_escape) = "nrt".find(next.c) =>
            {
                value.0.push(glyph.escaping(next, char::from(b"\n\r\t"[at_escape])));
                at += 1;
            }
            (c, None, _) if c == '\n' || c == ' ' && kind == EnvFile::Compose && next.is_some_and(|it| it.c == '#') => {
                at -= 1;
                break;
            }
            (_, Some('"'), _) => value.0.push(glyph.within(Quoting::Backslashes(b'"'))),
            _ => value.0.push(glyph.clone()),
        }
    }
    if quote.is_some() {
        return Err(Remark::at(text[0].used, "this quote is never closed; add the closing quote"));
    }
    let blanks = value.0.iter().rev().take_while(|glyph| kind != EnvFile::Docker && glyph.c.is_whitespace()).count();
    value.0.truncate(value.0.len() - blanks);
    Ok((value, at - blanks))
}

pub fn interpolate(text: &Traced, lookup: Lookup<'_>) -> Result<Traced, Remark> {
    interpolate_within(&text.0, lookup, 0)
}

fn interpolate_within(mut rest: &[Glyph], lookup: Lookup<'_>, depth: usize) -> Result<Traced, Remark> {
    let mut filled = Traced::default();
    while let Some(first) = rest.first() {
        let is_braced = rest.get(1).is_some_and(|glyph| glyph.c == '{');
        let start = 1 + usize::from(is_braced);
        let of_name = rest
            .iter()
            .skip(start)
            .take_while(|glyph| first.c == '$' && (glyph.c.is_ascii_alphanumeric() || glyph.c == '_'));
        let name = String::from_iter(of_name.map(|glyph| glyph.c));
        if first.c != '$' || !is_braced && !is_variable_name(&name) {
            let length = 1 + usize::from(first.c == '$' && rest.get(1).is_some_and(|glyph| glyph.c == '$'));
            filled.0.push(first.escaping(&rest[length - 1], first.c).within(Quoting::Dollars));
            rest = &rest[length..];
            continue;
        }
        let malformed =
            || Remark::at(first.used, "Compose cannot read this as a variable; write ${NAME:-default}, or $$ for a $");
        let mut open = 0;
        let closes = |glyph: &Glyph| {
            open += i32::from(glyph.c == '{') - i32::from(glyph.c == '}');
            open == 0
        };
        let length =
            if is_braced { 2 + rest[1..].iter().position(closes).ok_or_else(malformed)? } else { 1 + name.len() };
        let modifier = if is_braced { &rest[start + name.len()..length - 1] } else { &[] };
        let used = first.escaping(&rest[length - 1], '$').within(Quoting::Dollars).used;
        let skips_empty = modifier.first().is_some_and(|glyph| glyph.c == ':');
        let (operator, operand) = modifier[usize::from(skips_empty)..]
            .split_first()
            .map_or((None, modifier), |(it, rest)| (Some(it.c), rest));
        if !is_variable_name(&name) || depth > DEEPEST || operator.is_some_and(|it| !"-+?".contains(it)) {
            return Err(malformed());
        }
        let value = match (lookup(&name).filter(|value| !skips_empty || !value.0.is_empty()), operator) {
            (Some(_), Some('+')) | (None, Some('-')) => {
                interpolate_within(operand, lookup, depth + 1)?.brought_by(None, used)
            }
            (Some(value), _) => value.brought_by(Some(&name), used),
            (None, Some('+')) => Traced::default(),
            (None, _) if names_a_key(&name) => Traced::from(secret_placeholder(&name).as_str()).brought_by(None, used),
            (None, None) if may_be_unset(&name) => Traced::default(),
            (None, _) => {
                let fix = format!("put it in .env beside the file, export it, or give it with --set env.{name}=…");
                return Err(Remark::at(first.used, format!("the variable {name} is not set; {fix}")));
            }
        };
        filled.0.extend(value.0);
        ensure!(filled.0.len() <= LONGEST, "a value expands to over 128 KiB; put it in a file of its own");
        rest = &rest[length..];
    }
    Ok(filled)
}
