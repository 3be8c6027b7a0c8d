//! An engine's own ideas, fitted to one launch.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::condition::{Clause, Expression, Operands};
use super::kernel::KernelKind;
use super::signals::Limit;
use crate::base::document::plain_text;
use crate::launch::edit::Edit;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlaybookIdea {
    pub why: String,
    pub when: Vec<Clause>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub helps: Vec<KernelKind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub relieves: Vec<Limit>,
    pub add: Vec<Template>,
    pub remove: Vec<String>,
    pub env: BTreeMap<String, Template>,
    pub unset: Vec<String>,
    pub config: IndexMap<String, Value>,
}

impl PlaybookIdea {
    /// The idea's edit, if it applies and every value that it needs is known.
    pub fn edit(&self, scope: &impl Operands) -> Option<Edit> {
        if !scope.holds(&self.when) {
            return None;
        }
        let text = |template: &Template| template.fill(scope).as_ref().map(plain_text);
        let config = self.config.iter().map(|(key, value)| Some((key.clone(), fill(value, scope)?)));
        Some(Edit {
            add: self.add.iter().map(text).collect::<Option<_>>()?,
            remove: self.remove.clone(),
            env: self.env.iter().map(|(name, value)| Some((name.clone(), text(value)?))).collect::<Option<_>>()?,
            unset: self.unset.clone(),
            config: config.collect::<Option<_>>()?,
            ..Edit::default()
        })
    }
}

fn fill(value: &Value, scope: &impl Operands) -> Option<Value> {
    match value {
        Value::String(text) => Template::try_from(text.clone()).ok()?.fill(scope),
        Value::Array(items) => items.iter().map(|item| fill(item, scope)).collect(),
        Value::Object(entries) => entries.iter().map(|(key, item)| Some((key.clone(), fill(item, scope)?))).collect(),
        other => Some(other.clone()),
    }
}

/// Text with `<expression>` holes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    text: String,
    /// Each hole, with the text before it.
    holes: Vec<(String, Expression)>,
    tail: String,
}

impl Template {
    /// A template that is one hole gives that hole's value, so a number stays a number.
    fn fill(&self, scope: &impl Operands) -> Option<Value> {
        if let ([(before, expression)], "") = (self.holes.as_slice(), self.tail.as_str())
            && before.is_empty()
        {
            return expression.evaluate(scope);
        }
        let pieces = self.holes.iter().map(|(before, hole)| Some(before.clone() + &plain_text(&hole.evaluate(scope)?)));
        Some((pieces.collect::<Option<String>>()? + &self.tail).into())
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut holes = Vec::new();
        let mut rest = text.as_str();
        while let Some((before, opened)) = rest.split_once('<') {
            let (expression, after) =
                opened.split_once('>').ok_or_else(|| format!("`{text}` has a `<` without a `>`; add the `>`"))?;
            holes.push((before.to_owned(), expression.to_owned().try_into()?));
            rest = after;
        }
        Ok(Self { holes, tail: rest.to_owned(), text })
    }
}

written_as!(Template, |template| template.text);
