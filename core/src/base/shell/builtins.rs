//! One simple command: an assignment, something that the shell does itself, or a program that it starts.

use std::rc::Rc;

use super::assignments::SINGLE_ELEMENTS;
use super::conditions::holds;
use super::cursor::Cursor;
use super::expand::joined;
use super::state::{Field, Flow, Shell, Started, Variable};
use super::syntax::{Redirection, Statement, Word};
use super::variables::{fill_secrets, is_variable_name};
use crate::base::text::{base_name, join_path};
use crate::base::traced::{Remark, Spot, Token, Traced};

const DECLARATIONS: [&str; 5] = ["export", "declare", "typeset", "local", "readonly"];

/// These are taken to succeed. Whether any other program does is not known.
const CHORES: &str = "apt apt-get chmod conda cp ln mkdir module mv pip pip3 rm touch ulimit umask";

impl Shell<'_, '_> {
    pub fn simple(&mut self, words: &[Word], statement: &Statement) -> Result<Flow, Remark> {
        // A command that is pasted with its prompt.
        let words = &words[usize::from(words.len() > 1 && words[0].literal().is_some_and(|it| it == "$"))..];
        let (prefixes, rest) = words.split_at(words.iter().take_while(|word| word.assigned.is_some()).count());
        if let Some(keyword) = rest.first().and_then(Word::literal).filter(|it| DECLARATIONS.contains(&it.as_str())) {
            return self.declare(&keyword, rest, statement.spot).map(|()| Flow::Onward);
        }
        let fields = self.all_fields(rest)?;
        if fields.is_empty() {
            self.bindings.status = Some(true);
            return prefixes.iter().try_for_each(|word| self.take_assignment(word)).map(|()| Flow::Onward);
        }
        let names = prefixes.iter().filter_map(|word| Some(word.assigned.as_ref()?.name.clone()));
        let hidden = Vec::from_iter(names.map(|name| (self.bindings.variables.get(&name).cloned(), name)));
        for (word, (_, name)) in prefixes.iter().zip(&hidden) {
            self.take_assignment(word)?;
            self.export(name, word.writings.clone());
        }
        let flow = self.command(fields, statement)?;
        hidden.into_iter().rev().for_each(|(variable, name)| self.restore(name, variable));
        Ok(flow)
    }

    fn restore(&mut self, name: String, variable: Option<Rc<Variable>>) {
        match variable {
            Some(variable) => self.bindings.variables.insert(name, variable),
            None => self.bindings.variables.remove(&name),
        };
    }

    pub fn test(&mut self, fields: &[Field], has_patterns: bool) -> Result<Option<bool>, Remark> {
        self.spend(64 * fields.len(), None)?;
        // A key that nobody has given is empty here, although the launch may get it from the node.
        let held =
            |name: &str| if self.given.contains_key(name) || self.keys.contains(name) { "key" } else { "" }.to_owned();
        let texts = Vec::from_iter(fields.iter().map(|field| Some(fill_secrets(field.known()?, held))));
        let (words, folder) = (Vec::from_iter(texts.iter().map(Option::as_deref)), self.folder());
        Ok(holds(&words, has_patterns, &mut |path| self.has_settings_at(&join_path(folder.known()?, path))))
    }

    pub fn path(&self, path: &Field) -> Field {
        let folder = self.folder();
        match (folder.known(), path.certain()) {
            (_, Err(remark)) => Field::unknown(remark),
            (None, Ok(path)) if !path.text.starts_with(['/', '{']) => folder,
            (folder, Ok(path)) => join_path(folder.unwrap_or_default(), &path.text).as_str().into(),
        }
    }

    pub fn evaluate(&mut self, text: &Traced) -> Result<Flow, Remark> {
        self.spend(text.0.len(), None)?;
        self.statements(&Cursor::new(&text.0, self.depth / 2).script()?)
    }

    fn call(&mut self, body: &Statement, arguments: &[Field]) -> Result<Flow, Remark> {
        let (outer, since) =
            (std::mem::replace(&mut self.bindings.arguments, arguments.to_vec().into()), self.departures.len());
        self.hidden.push(Vec::new());
        let flow = self.statement(body)?;
        let flow = self.rejoin(flow, Flow::Return, since);
        self.hidden.pop().into_iter().flatten().rev().for_each(|(name, variable)| self.restore(name, variable));
        self.bindings.arguments = outer;
        Ok(flow)
    }

    fn command(&mut self, fields: Vec<Field>, statement: &Statement) -> Result<Flow, Remark> {
        let (spot, arguments) = (statement.spot, &fields[1..]);
        let program = fields[0].certain().map_or("", |token| &token.text);
        let words = Vec::from_iter(arguments.iter().map(|field| field.token.text.as_str()));
        if let Some(body) = self.functions.get(program).cloned() {
            return self.call(&body, arguments);
        }
        let status = self.bindings.status.replace(true);
        match (program, &words[..]) {
            ("shopt", _) if words.contains(&"nocasematch") => {
                return Err(Remark::at(spot, "warmlap does not follow `nocasematch`; compare in lower case instead"));
            }
            ("break" | "continue", [levels]) if *levels != "1" => {
                return Err(Remark::at(
                    spot,
                    "warmlap does not follow a jump out of several loops; use a function and `return`",
                ));
            }
            (":" | "true" | "trap" | "wait" | "shopt" | "disown" | "sleep", _) | ("exec", []) => {}
            ("false", _) => self.bindings.status = Some(false),
            ("[", [.., "]"]) | ("test", _) => {
                // An unquoted variable that is empty leaves no word.
                let is_void =
                    |field: &&Field| field.gap.as_ref().is_some_and(|gap| gap.is_unset) && !self.is_quoted(field);
                let operands = arguments[..arguments.len() - usize::from(program == "[")].iter();
                let operands = Vec::from_iter(operands.filter(|field| !is_void(field)).cloned());
                self.bindings.status = self.test(&operands, false)?;
            }
            ("break", _) => return Ok(Flow::Break),
            ("continue", _) => return Ok(Flow::Continue),
            ("exit" | "return", _) => {
                self.bindings.status = arguments.first().map_or(status, |code| Some(code.known()? == "0"));
                self.exit = if program == "exit" { spot } else { self.exit };
                return Ok(if program == "exit" { Flow::Exit } else { Flow::Return });
            }
            ("cd" | "pushd", _) => {
                let home = joined(&self.lookup("HOME", spot).unwrap_or_default());
                let target = arguments.iter().find(|it| !["--", "-P"].contains(&it.token.text.as_str()));
                let left = self.bindings.folder.replace(self.path(target.unwrap_or(&home)));
                self.bindings.pushed.extend((program == "pushd").then_some(left));
                if words == ["-"] {
                    self.lose_the_folder(spot);
                }
            }
            ("popd", []) if let Some(left) = self.bindings.pushed.pop() => self.bindings.folder = left,
            ("popd", _) => self.lose_the_folder(spot),
            ("source" | ".", [""]) => self.take_unknown_settings(&arguments[0], spot, false)?,
            ("source" | ".", [_, ..]) => return self.source(&arguments[0], &arguments[1..], spot),
            ("eval", _) if let Ok(token) = joined(arguments).certain() => return self.evaluate(&token.traced),
            ("eval", _) => self.take_unknown_settings(&joined(arguments), spot, false)?,
            ("unset", _) => {
                for (array, _) in words.iter().filter_map(|word| word.split_once('[')) {
                    self.assign(array, vec![Field::unknown(Remark::at(spot, SINGLE_ELEMENTS))]);
                }
                for name in words.into_iter().filter(|name| is_variable_name(name)) {
                    self.bindings.variables.remove(name);
                    self.bindings.withheld.insert(name.to_owned());
                }
            }
            ("shift", _) => {
                let count = words.first().and_then(|count| count.parse().ok()).unwrap_or(1);
                self.bindings.arguments = Vec::from_iter(self.bindings.arguments.iter().skip(count).cloned()).into();
            }
            ("set", ["--", ..]) => self.bindings.arguments = arguments[1..].to_vec().into(),
            ("set", [first, ..]) if !first.starts_with(['-', '+']) => {
                self.bindings.arguments = arguments.to_vec().into()
            }
            ("set", _) => {
                let is_about_exports = |(at, word): &(usize, &&str)| {
                    word.starts_with(['-', '+']) && (word.contains('a') || words.get(at + 1) == Some(&"allexport"))
                };
                if let Some((_, word)) = words.iter().enumerate().rfind(is_about_exports) {
                    self.bindings.exports_all = word.starts_with('-');
                }
            }
            ("read", ["-ra" | "-a", name] | ["-r", "-a", name]) if let Some(line) = self.input_of(statement)? => {
                let values = self.split(&line);
                self.assign(name, values);
            }
            ("read", ["-r", "-d", "", name] | ["-rd", "", name]) if let Some(text) = self.input_of(statement)? => {
                self.assign(name, vec![Field { token: Token::new(text.token.traced.trimmed(), Vec::new()), ..text }]);
                self.bindings.status = Some(false);
            }
            ("getopts", _) if self.bindings.arguments.is_empty() => self.bindings.status = Some(false),
            ("read" | "mapfile" | "readarray" | "getopts" | "let", _) | ("printf", ["-v", ..]) => {
                let unknown = Field::unknown(Remark::at(
                    spot,
                    "only a running shell knows what this reads; assign the value instead",
                ));
                let names = words.iter().flat_map(|word| word.split(['=', '+'])).chain(["OPTARG"]);
                names.filter(|name| is_variable_name(name)).for_each(|name| self.assign(name, vec![unknown.clone()]));
                self.bindings.status = None;
            }
            _ => match self.printed_by(program, arguments, statement)? {
                Some(printed) => self.print(&printed),
                None => return self.start(fields, statement),
            },
        }
        Ok(Flow::Onward)
    }

    fn is_quoted(&self, field: &Field) -> bool {
        field.token.spot().is_none_or(|spot| self.files.rest(spot.before()).starts_with('"'))
    }

    fn lose_the_folder(&mut self, spot: Option<Spot>) {
        let message = "warmlap cannot tell which folder this returns to; `cd` to the folder by its name";
        self.bindings.folder = Some(Field::unknown(Remark::at(spot, message)));
    }

    fn start(&mut self, fields: Vec<Field>, statement: &Statement) -> Result<Flow, Remark> {
        let (spot, mut fault) = (statement.spot, None);
        for redirection in &statement.redirections {
            if let Redirection::Reads(source) | Redirection::HereDocument(source) = redirection
                && self.whole(&source.segments)?.token.text != "/dev/null"
            {
                let message = "the engine gets no standard input; replace a `<placeholder>` with its value, \
                               quote a `<` that belongs to a value, or drop the redirection";
                fault = Some(Remark::at(source.spot, message));
            }
        }
        self.spend(self.bindings.variables.len(), spot)?;
        let program = base_name(&fields[0].token.text);
        let flow = if program == "exec" { Flow::Exit } else { Flow::Onward };
        self.bindings.status = CHORES.split(' ').any(|chore| chore == program).then_some(true);
        self.print_unknown(spot);
        let (bindings, files_written) = (self.bindings.clone(), self.written.len());
        self.started.push(Started { spot, fields, bindings, fork: self.fork, fault, files_written });
        Ok(flow)
    }
}
