//! The small language in which descriptions say when something applies.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::plain_text;
use crate::launch::{Meaning, number};
use crate::node::{ModelFacts, Node};
use crate::workload::Workload;

/// What is known about where and how a launch runs. What is `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facts<'a> {
    pub node: Option<&'a Node>,
    pub model: Option<&'a ModelFacts>,
    pub workload: Option<&'a Workload>,
    pub gpus: Option<u32>,
}

/// What operands are looked up in.
pub struct Scope<'a> {
    pub launch: &'a Meaning<'a>,
    pub facts: Facts<'a>,
}

impl Scope<'_> {
    pub fn holds(&self, clauses: &[Clause]) -> bool {
        clauses.iter().all(|clause| clause.holds(self))
    }

    pub(crate) fn operand(&self, word: &str) -> Option<Value> {
        let Facts { node, model, workload, gpus } = self.facts;
        if let Ok(literal) = word.parse() {
            return Some(number(literal));
        }
        if let Some(inner) = word.strip_prefix("count(").and_then(|rest| rest.strip_suffix(')')) {
            let items = plain_text(&self.operand(inner)?).split(',').filter(|item| !item.is_empty()).count();
            return Some(items.into());
        }
        match word {
            "vendor" => Some(
                node?
                    .gpus
                    .first()
                    .filter(|_| gpus != Some(0))
                    .map_or("none".to_owned(), |gpu| gpu.vendor.to_string())
                    .into(),
            ),
            "arch" => Some(node?.gpus.first()?.arch.clone().into()),
            "cores" => Some(node?.cores.into()),
            "gpus" => Some(gpus?.into()),
            "moe" => Some(model?.moe.into()),
            "mla" => Some(model?.mla.into()),
            "mtp" => Some(model?.mtp.into()),
            "quantized" => Some(model?.quantized.into()),
            "family" => Some(model?.family.clone()?.into()),
            "params_b" => Some(number(model?.params_b?)),
            "isl" => Some(workload?.isl.mean().into()),
            "osl" => Some(workload?.osl.mean().into()),
            "concurrency" => Some(workload?.concurrency.into()),
            _ if word.starts_with('-') => self.launch.flag(word).cloned(),
            _ => match (word.strip_prefix('$'), word.strip_prefix("config.")) {
                (Some(name), _) => self.launch.variable(name).map(Value::from),
                (_, Some(path)) => self.launch.config_key(path).cloned(),
                _ => Some(word.into()),
            },
        }
    }
}

fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

/// Operands joined by `+`, `*`, `/`, `min`, `max` and `??`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression(Vec<String>);

impl Expression {
    const OPERATORS: [&str; 6] = ["+", "*", "/", "min", "max", "??"];

    pub fn evaluate(&self, scope: &Scope<'_>) -> Option<Value> {
        let mut terms = vec![("", scope.operand(&self.0[0]))];
        for [operator, operand] in self.0[1..].as_chunks::<2>().0 {
            match terms.last_mut() {
                Some((_, value)) if operator == "??" => *value = value.take().or_else(|| scope.operand(operand)),
                _ => terms.push((operator, scope.operand(operand))),
            }
        }
        let first = terms.remove(0).1?;
        terms.into_iter().try_fold(first, |left, (operator, right)| {
            let (left, right) = (as_number(&left)?, as_number(&right?)?);
            let result = match operator {
                "+" => left + right,
                "*" => left * right,
                "/" => (left / right).floor(),
                "min" => left.min(right),
                _ => left.max(right),
            };
            result.is_finite().then(|| number(result))
        })
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let words: Vec<String> = text.split_whitespace().map(str::to_owned).collect();
        let alternates = words.iter().enumerate().all(|(index, word)| {
            let is_operator = index % 2 == 1 && Self::OPERATORS.contains(&word.as_str());
            is_operator || index % 2 == 0 && !word.contains(['<', '>', '=', '*', '?', '!'])
        });
        if words.len() % 2 == 1 && alternates {
            Ok(Self(words))
        } else {
            let operators = Self::OPERATORS.join(" ");
            Err(format!("`{text}` is not an expression; join operands with one of {operators}, with spaces around it"))
        }
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.0.join(" ")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Clause {
    Holds(Expression),
    Fails(Expression),
    Compares(Expression, String, Expression),
}

impl Clause {
    pub(crate) fn operands(&self) -> impl Iterator<Item = &str> {
        let (left, right) = match self {
            Self::Holds(only) | Self::Fails(only) => (only, None),
            Self::Compares(left, _, right) => (left, Some(right)),
        };
        [left].into_iter().chain(right).flat_map(|side| side.0.iter().step_by(2)).map(String::as_str)
    }

    /// Whether it orders two values of which one is not set.
    pub(crate) fn lacks_a_bound(&self, scope: &Scope<'_>) -> bool {
        matches!(self, Self::Compares(left, operator, right)
            if operator.starts_with(['<', '>']) && left.evaluate(scope).and(right.evaluate(scope)).is_none())
    }

    pub fn holds(&self, scope: &Scope<'_>) -> bool {
        let is_on = |expression: &Expression| {
            expression.evaluate(scope).is_some_and(|value| {
                !value.is_null() && !["false", "0", ""].contains(&plain_text(&value).to_lowercase().as_str())
            })
        };
        match self {
            Self::Holds(expression) => is_on(expression),
            Self::Fails(expression) => !is_on(expression),
            Self::Compares(left, operator, right) => {
                let order = left.evaluate(scope).zip(right.evaluate(scope)).and_then(|(left, right)| {
                    match (as_number(&left), as_number(&right)) {
                        (Some(left), Some(right)) => left.partial_cmp(&right),
                        _ => plain_text(&left)
                            .eq_ignore_ascii_case(&plain_text(&right))
                            .then_some(std::cmp::Ordering::Equal),
                    }
                });
                match operator.as_str() {
                    "!=" => order.is_none_or(|order| order.is_ne()),
                    "==" => order.is_some_and(|order| order.is_eq()),
                    "<" => order.is_some_and(|order| order.is_lt()),
                    "<=" => order.is_some_and(|order| order.is_le()),
                    ">" => order.is_some_and(|order| order.is_gt()),
                    _ => order.is_some_and(|order| order.is_ge()),
                }
            }
        }
    }
}

impl TryFrom<String> for Clause {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let expression = |text: &str| Expression::try_from(text.to_owned());
        for operator in ["==", "!=", "<=", ">=", "<", ">"] {
            if let Some((left, right)) = text.split_once(&format!(" {operator} ")) {
                return Ok(Self::Compares(expression(left)?, operator.to_owned(), expression(right)?));
            }
        }
        match text.strip_prefix('!') {
            Some(rest) => expression(rest).map(Self::Fails),
            None => expression(&text).map(Self::Holds),
        }
    }
}

impl From<Clause> for String {
    fn from(clause: Clause) -> Self {
        match clause {
            Clause::Holds(expression) => expression.into(),
            Clause::Fails(expression) => format!("!{}", Self::from(expression)),
            Clause::Compares(left, operator, right) => format!("{} {operator} {}", Self::from(left), Self::from(right)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{dialect, launch};

    #[test]
    fn clauses_read_the_launch_and_the_facts() {
        let launch = launch(r#"A=0 B=1,2 vllm serve M -tp 4 --no-enable-prefix-caching -cc '{"mode": 3}'"#);
        let meaning = dialect("vllm").meaning(&launch);
        let scope = Scope { launch: &meaning, facts: Facts { gpus: Some(4), ..Facts::default() } };
        for (text, expected) in [
            ("--tensor-parallel-size == gpus", true),
            ("-tp * -pp ?? 2 + 1 min 100 == 9", true),
            ("-tp / 3 == 1", true),
            ("-cc.mode >= 3", true),
            ("--enable-prefix-caching == false", true),
            ("--enable-prefix-caching", false),
            ("!--enforce-eager", true),
            ("$A", false),
            ("count($B) == 2", true),
            ("--max-num-seqs < 5", false),
            ("--max-num-seqs != 5", true),
            ("vendor == none", false),
            ("--model == M", true),
        ] {
            assert_eq!(Clause::try_from(text.to_owned()).unwrap().holds(&scope), expected, "{text}");
        }
    }

    #[test]
    fn a_clause_that_could_be_misread_is_refused() {
        for text in ["gpus>1", "gpus > ", "gpus - 1", "isl*2", ""] {
            assert!(Clause::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
