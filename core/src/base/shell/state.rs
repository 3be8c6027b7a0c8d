//! What is known while a script is followed. Where it branches on something unknown, both ways are taken and merged.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::syntax::Statement;
use super::variables::{names_a_key, secret_placeholder};
use crate::base::inherited;
use crate::base::traced::{Remark, SourceFiles, Spot, Token, Writing};

/// Characters that may be expanded and steps that may be taken. Without a bound, a few lines could fill any memory.
const MOST_WORK: usize = 1 << 20;

/// Set by the shell or by what starts it.
const AMBIENT: [&str; 12] =
    ["BASH", "EUID", "HOSTNAME", "LINENO", "OLDPWD", "OMPI_", "OSTYPE", "PMI_", "PPID", "RANDOM", "SLURM", "UID"];

/// Why a value is not known.
#[derive(Clone, Debug)]
pub struct Gap {
    pub remark: Remark,
    /// It is a variable that nothing has set, which a condition takes for empty.
    pub is_unset: bool,
}

/// What a word expands to.
#[derive(Clone, Debug, Default)]
pub struct Field {
    pub token: Token,
    pub gap: Option<Gap>,
}

impl Field {
    pub fn unknown(remark: Remark) -> Self {
        Self { token: Token::default(), gap: Some(Gap { remark, is_unset: false }) }
    }

    /// As a condition sees it.
    pub fn known(&self) -> Option<&str> {
        self.gap.as_ref().is_none_or(|gap| gap.is_unset).then_some(&self.token.text)
    }

    /// As the server needs it.
    pub fn certain(&self) -> Result<&Token, Remark> {
        self.gap.as_ref().map_or(Ok(&self.token), |gap| Err(gap.remark.clone()))
    }

    pub fn chained<'a>(fields: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut whole = Self::default();
        fields.into_iter().for_each(|field| whole.append(field));
        whole
    }

    fn append(&mut self, other: &Self) {
        self.token.text += &other.token.text;
        self.token.traced.0.extend_from_slice(&other.token.traced.0);
        self.add_gap(other.gap.as_ref());
    }

    /// The worse of the two gaps counts.
    pub fn add_gap(&mut self, gap: Option<&Gap>) {
        if self.gap.is_none() || gap.is_some_and(|gap| !gap.is_unset) && self.known().is_some() {
            self.gap = gap.cloned();
        }
    }
}

impl From<Token> for Field {
    fn from(token: Token) -> Self {
        Self { token, gap: None }
    }
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Token::from(text).into()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    /// One, unless it is an array.
    pub values: Vec<Field>,
    /// If it is exported: what to delete to end that.
    pub export: Option<Vec<Writing>>,
}

#[derive(Clone, Default)]
pub struct Bindings {
    pub variables: BTreeMap<String, Rc<Variable>>,
    pub arguments: Rc<Vec<Field>>,
    /// Once it has been changed.
    pub folder: Option<Field>,
    /// Those that `pushd` has left.
    pub pushed: Vec<Option<Field>>,
    /// What a command must not inherit.
    pub withheld: BTreeSet<String>,
    pub exports_all: bool,
    /// Of the last command, if that is known.
    pub status: Option<bool>,
}

fn are_alike(one: &[Field], other: &[Field]) -> bool {
    let is_alike = |(a, b): (&Field, &Field)| a.token.text == b.token.text && a.gap.is_some() == b.gap.is_some();
    one.len() == other.len() && one.iter().zip(other).all(is_alike)
}

impl Bindings {
    /// What holds whichever of the two ways the script went at `fork`.
    pub fn merge(&mut self, other: &Self, fork: Option<Spot>, given: &BTreeMap<String, Token>) {
        let depends = |what: &str, fix: &str| {
            Field::unknown(Remark::at(fork, format!("{what} depends on this, which only a running shell knows; {fix}")))
        };
        for name in BTreeSet::from_iter(self.variables.keys().chain(other.variables.keys()).cloned()) {
            let [ours, theirs] = [&*self, other].map(|it| it.variables.get(&name).cloned().unwrap_or_default());
            let is_alike = are_alike(&ours.values, &theirs.values) && ours.export.is_some() == theirs.export.is_some();
            if !Rc::ptr_eq(&ours, &theirs) && !is_alike {
                let fix = format!("give its value with --set env.{name}=…");
                let value = given.get(&name).map_or_else(|| depends(&name, &fix), |it| it.clone().into());
                let export = ours.export.clone().or(theirs.export.clone());
                self.variables.insert(name, Variable { values: vec![value], export }.into());
            }
        }
        if !are_alike(self.folder.as_slice(), other.folder.as_slice()) {
            self.folder = Some(depends("the folder", "`cd` to it outside the condition"));
        }
        if self.pushed.len() != other.pushed.len() {
            self.pushed.clear();
        }
        if !are_alike(&self.arguments, &other.arguments) {
            self.arguments = vec![depends("an argument", "write its value")].into();
        }
        self.status = self.status.filter(|_| self.status == other.status);
    }
}

/// How a statement ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Onward,
    Continue,
    Break,
    Return,
    Exit,
}

/// A program that the script would start.
pub struct Started {
    pub spot: Option<Spot>,
    pub fields: Vec<Field>,
    pub bindings: Bindings,
    /// The condition that it depends on, if that is not known.
    pub fork: Option<Spot>,
    /// What is wrong with it as a server.
    pub fault: Option<Remark>,
    /// How many files had been written by then.
    pub files_written: usize,
}

pub struct Shell<'a, 'f> {
    pub files: &'a mut SourceFiles<'f>,
    /// The environment that it starts with.
    pub given: &'a BTreeMap<String, Token>,
    /// `$0`, and the folder that it starts in.
    pub script: Field,
    pub first_folder: String,
    /// The file that `source` is reading.
    pub sourced: Option<Field>,
    /// The keys that the script gets by itself.
    pub keys: BTreeSet<String>,
    pub bindings: Bindings,
    pub functions: BTreeMap<String, Rc<Statement>>,
    /// For each function that is running: the variables that its own hide.
    pub hidden: Vec<Vec<(String, Option<Rc<Variable>>)>>,
    /// Ways that may have left a loop or a function early.
    pub departures: Vec<(Flow, Option<Spot>, Bindings)>,
    pub fork: Option<Spot>,
    /// The variables that are set on a way which was not taken, and so are meant to be empty.
    pub passed_over: BTreeSet<String>,
    /// What a substitution or a redirection has collected so far.
    pub output: Option<Field>,
    /// What a pipe brings.
    pub input: Option<Field>,
    pub started: Vec<Started>,
    /// Each file's path and content.
    pub written: Vec<(String, Field)>,
    /// The statements that change a shell in ways that are not followed, by name.
    pub skipped: Vec<(Option<Spot>, String)>,
    pub exit: Option<Spot>,
    pub depth: usize,
    work: usize,
}

impl<'a, 'f> Shell<'a, 'f> {
    pub fn new(files: &'a mut SourceFiles<'f>, given: &'a BTreeMap<String, Token>) -> Self {
        let exported =
            |token: &Token| Variable { values: vec![token.clone().into()], export: Some(token.entries.clone()) };
        let variables = given.iter().map(|(name, token)| (name.clone(), exported(token).into())).collect();
        Self {
            files,
            given,
            script: Field::unknown(Remark::at(None, "a pasted command has no `$0`; write the path itself")),
            first_folder: inherited::placeholder("PWD").unwrap_or_default(),
            bindings: Bindings { variables, status: Some(true), ..Bindings::default() },
            sourced: None,
            keys: BTreeSet::new(),
            functions: BTreeMap::new(),
            hidden: Vec::new(),
            departures: Vec::new(),
            fork: None,
            passed_over: BTreeSet::new(),
            output: None,
            input: None,
            started: Vec::new(),
            written: Vec::new(),
            skipped: Vec::new(),
            exit: None,
            depth: 0,
            work: 0,
        }
    }

    pub fn spend(&mut self, work: usize, spot: Option<Spot>) -> Result<(), Remark> {
        self.work += work;
        let message =
            "the command expands to over 1 MiB; put large values in files of their own, and shorten its loops";
        if self.work > MOST_WORK { Err(Remark::at(spot, message)) } else { Ok(()) }
    }

    pub fn folder(&self) -> Field {
        self.bindings.folder.clone().unwrap_or_else(|| self.first_folder.as_str().into())
    }

    /// `None` if it is not set.
    pub fn lookup(&self, name: &str, spot: Option<Spot>) -> Option<Vec<Field>> {
        let arguments = &self.bindings.arguments;
        let unknown =
            |fix: &str| Field::unknown(Remark::at(spot, format!("only a running shell knows this value; {fix}")));
        Some(vec![match name {
            "@" | "*" => return Some(arguments.to_vec()),
            "#" => arguments.len().to_string().as_str().into(),
            "BASH_SOURCE" if let Some(sourced) = &self.sourced => sourced.clone(),
            "0" | "BASH_SOURCE" => self.script.clone(),
            "PWD" => self.folder(),
            "?" if self.bindings.status == Some(true) => "0".into(),
            "?" | "$" | "!" | "-" => unknown("write the value itself"),
            _ if let Ok(number) = name.parse::<usize>() => arguments.get(number.checked_sub(1)?)?.clone(),
            _ if let Some(variable) = self.bindings.variables.get(name) => {
                return Some(variable.values.clone()).filter(|values| !values.is_empty());
            }
            _ if self.bindings.withheld.contains(name) => return None,
            _ if let Some(placeholder) = inherited::placeholder(name) => placeholder.as_str().into(),
            _ if AMBIENT.iter().any(|start| name.starts_with(start)) => {
                unknown(&format!("give it with --set env.{name}=…"))
            }
            _ => return None,
        }])
    }

    /// What the spec gives stands in for what cannot be known. So does the node's own secret for a key.
    pub fn assign(&mut self, name: &str, mut values: Vec<Field>) {
        if values.iter().any(|value| value.known().is_none()) {
            match self.given.get(name) {
                Some(given) => values = vec![given.clone().into()],
                None if names_a_key(name) => {
                    self.keys.insert(name.to_owned());
                    values = vec![secret_placeholder(name).as_str().into()];
                }
                None => {}
            }
        }
        let export = self.bindings.variables.get(name).and_then(|variable| variable.export.clone());
        let export = export.or_else(|| (self.bindings.exports_all || self.is_inherited(name)).then(Vec::new));
        self.bindings.withheld.remove(name);
        self.bindings.variables.insert(name.to_owned(), Variable { values, export }.into());
    }

    /// Those that every process has are exported already.
    fn is_inherited(&self, name: &str) -> bool {
        ["HOME", "PATH"].contains(&name) && !self.bindings.withheld.contains(name)
    }

    pub fn export(&mut self, name: &str, entries: Vec<Writing>) {
        let values = self.bindings.variables.get(name).map(|variable| variable.values.clone()).unwrap_or_default();
        self.bindings.variables.insert(name.to_owned(), Variable { values, export: Some(entries) }.into());
    }

    pub fn print(&mut self, printed: &Field) {
        self.output.iter_mut().for_each(|output| output.append(printed));
    }
}
