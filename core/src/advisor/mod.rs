//! A language model's part: what it is asked, and what may come of its answer. The server makes the call.

mod guard;
mod names;
mod question;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use guard::Guard;
pub use question::Question;

use crate::engine::Catalog;
use crate::history::History;
use crate::launch::Edit;
use crate::planner::{Obstacle, Situation};
use crate::spec::{Source, Spec, TextOr, VariantFile};
use crate::text::shorten;
use crate::units::Count;

const MOST_PROPOSALS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "AdvisorSettings")]
pub struct Settings {
    /// For the whole session, questions and answers together.
    #[serde(serialize_with = "as_text")]
    pub tokens: Count,
    /// The most for one question with its answer.
    #[serde(serialize_with = "as_text")]
    pub context: Count,
}

/// A count is read from text, and the stored spec is read without a document's leniency.
fn as_text<S: serde::Serializer>(count: &Count, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&count.0)
}

impl Default for Settings {
    fn default() -> Self {
        Self { tokens: Count(100_000), context: Count(24_000) }
    }
}

/// One question to the advisor, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Consultation {
    pub after_trials: usize,
    pub tokens: u32,
    pub error: Option<String>,
    /// The names of the variants that were added.
    pub accepted: Vec<String>,
    /// Each other proposal, with the reason.
    pub refused: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Proposal {
    why: String,
    #[serde(default)]
    add: Vec<Setting>,
    #[serde(default)]
    remove: Vec<String>,
    #[serde(default)]
    env: Vec<Setting>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Setting {
    name: String,
    /// Empty for a switch.
    #[serde(default)]
    value: Value,
}

impl Setting {
    fn text(&self) -> Option<String> {
        Some(crate::document::plain_text(&self.value)).filter(|text| !self.value.is_null() && !text.is_empty())
    }
}

/// The proposals in a chat completion, which may be wrapped in reasoning or a code fence.
fn proposals(completion: &Value) -> Result<Vec<Value>, String> {
    let content = completion["choices"][0]["message"]["content"].as_str().ok_or("its answer is no chat completion")?;
    let content = content.rsplit("</think>").next().unwrap_or_default();
    let json = content
        .find('{')
        .and_then(|start| serde_json::Deserializer::from_str(&content[start..]).into_iter::<Value>().next()?.ok());
    let variants = json.and_then(|mut json| Some(std::mem::take(json.get_mut("variants")?.as_array_mut()?)));
    variants.ok_or_else(|| format!("its answer is not the JSON that was asked for: {:?}", shorten(content.trim(), 80)))
}

impl Question {
    /// Adds to the spec whatever in the answer is within bounds.
    pub fn take(&self, answer: Result<Value, String>, spec: &mut Spec, history: &History) -> Consultation {
        let used = answer
            .as_ref()
            .map_or(Some(0), |answer| answer["usage"]["total_tokens"].as_u64().filter(|&tokens| tokens > 0));
        let tokens = used.map_or(self.most_tokens, |tokens| tokens.try_into().unwrap_or(u32::MAX));
        let mut consultation = Consultation { after_trials: self.after_trials, tokens, ..Consultation::default() };
        match answer.and_then(|answer| proposals(&answer)) {
            Err(error) => consultation.error = Some(shorten(&error, 300)),
            Ok(proposals) => {
                for proposal in proposals.into_iter().take(MOST_PROPOSALS) {
                    match admit(proposal, spec, history) {
                        Ok(name) => consultation.accepted.push(name),
                        Err(why) => consultation.refused.push(shorten(&why, 300)),
                    }
                }
            }
        }
        consultation
    }
}

fn admit(proposal: Value, spec: &mut Spec, history: &History) -> Result<String, String> {
    let proposal: Proposal =
        serde_json::from_value(proposal).map_err(|error| format!("it does not fit the schema: {error}"))?;
    let is_switch = |flag: &Setting| spec.engine.resolve(&flag.name).is_some_and(|(known, _)| known.is_switch());
    let value = |flag: &Setting| flag.text().filter(|text| !is_switch(flag) || text != "true");
    let edit = Edit {
        add: proposal.add.iter().flat_map(|flag| [Some(flag.name.clone()), value(flag)]).flatten().collect(),
        remove: proposal.remove,
        env: proposal.env.iter().map(|variable| (variable.name.clone(), variable.text().unwrap_or_default())).collect(),
        ..Edit::default()
    };
    let summary = shorten(&edit.summary(), 120).replace(char::is_control, " ");
    let refuse = |why: String| format!("{summary}: {why}");
    Guard::for_advisor(&Situation::new(spec, history)).check(&edit).map_err(refuse)?;

    let [add, remove] = [edit.add, edit.remove].map(|tokens| Some(TextOr::Structure(tokens)));
    let variant =
        VariantFile { name: Some(format!("advisor: {summary}")), add, remove, env: edit.env, ..VariantFile::default() };
    let mut amended = spec.clone();
    let name = amended
        .add_variant(&variant, Source::Advisor, history, Catalog::built_in())
        .map_err(|problem| refuse(problem.message))?;
    amended
        .ideas
        .last_mut()
        .into_iter()
        .for_each(|idea| idea.why = Some(shorten(&proposal.why, 300).replace(char::is_control, " ")));
    let situation = Situation::new(&amended, history);
    match situation.ruling(&situation.singles()[amended.ideas.len() - 1]) {
        Some(Obstacle::Fails(failure)) => return Err(refuse(failure.cause)),
        Some(Obstacle::Pointless(why)) => return Err(refuse(why)),
        None => drop(situation),
    }
    *spec = amended;
    Ok(name)
}
