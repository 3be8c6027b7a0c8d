//! Takes from the advisor's answer whatever is within bounds.

use serde::Deserialize;
use serde_json::Value;

use super::question::{AdvisorQuestion, MOST_PROPOSALS, guard};
use crate::base::text::shorten;
use crate::beliefs::{Ideas, Obstacle};
use crate::evidence::Evidence;
use crate::history::{Consultation, History};
use crate::launch::Edit;
use crate::plan::amend::new_variant;
use crate::spec::{Additions, Amendment, Source, Spec, TextOr, VariantFile};

/// A chat completion, or why there is none.
type AdvisorAnswer = Result<Value, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advised {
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
        Some(crate::base::document::plain_text(&self.value)).filter(|text| !self.value.is_null() && !text.is_empty())
    }
}

/// The proposals in a chat completion, which may be wrapped in reasoning or a code fence.
fn proposals(completion: &Value) -> Result<Vec<Value>, String> {
    let content = completion["choices"][0]["message"]["content"]
        .as_str()
        .ok_or("its answer is not a chat completion; check that --advisor-url is an OpenAI-compatible endpoint")?;
    let content = content.rsplit("</think>").next().unwrap_or_default();
    let first_value = |text| serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok();
    let json = content.find('{').and_then(|start| first_value(&content[start..]));
    let variants = json.and_then(|mut json| Some(std::mem::take(json.get_mut("variants")?.as_array_mut()?)));
    variants.ok_or_else(|| match completion["choices"][0]["finish_reason"].as_str() {
        Some("length") => {
            "its answer was cut off at the token limit; raise advisor.context and advisor.tokens".to_owned()
        }
        _ => format!("its answer is not the JSON that was asked for: {:?}", shorten(content.trim(), 80)),
    })
}

impl AdvisorQuestion {
    /// With the variants to add.
    pub fn take(&self, answer: AdvisorAnswer, spec: &Spec, history: &History) -> (Consultation, Vec<Amendment>) {
        let (mut spec, mut amendments) = (spec.clone(), Vec::new());
        let usage = |answer: &Value| answer["usage"]["total_tokens"].as_u64().filter(|&tokens| tokens > 0);
        let used = answer.as_ref().map_or(Some(0), usage);
        let tokens = used.map_or(self.most_tokens, |tokens| tokens.try_into().unwrap_or(u32::MAX));
        let proposals = answer.and_then(|answer| proposals(&answer));
        let error = proposals.as_ref().err().map(|error| shorten(error, 300));
        let mut consultation = Consultation { after_trials: self.after_trials, tokens, error, ..Default::default() };
        for proposal in proposals.unwrap_or_default().into_iter().take(MOST_PROPOSALS) {
            match admit(proposal, &mut spec, history) {
                Ok(added) => {
                    consultation.accepted.extend(added.ideas.iter().map(|idea| idea.name.clone()));
                    amendments.push(Amendment::Variant(added));
                }
                Err(why) => consultation.refused.push(shorten(&why, 300)),
            }
        }
        (consultation, amendments)
    }
}

fn admit(proposal: Value, spec: &mut Spec, history: &History) -> Result<Additions, String> {
    let proposal = Advised::deserialize(proposal).map_err(|error| format!("it does not fit the schema: {error}"))?;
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
    guard(&Evidence::of(spec, history)).check(&edit).map_err(refuse)?;

    let [add, remove] = [edit.add, edit.remove].map(|tokens| Some(TextOr::Structure(tokens)));
    let variant = VariantFile {
        name: Some(format!("advisor: {summary}")),
        add,
        remove,
        env: Some(TextOr::Structure(edit.env)),
        ..VariantFile::default()
    };
    let mut added = new_variant(spec, history, &variant, Source::Advisor).map_err(|problem| refuse(problem.message))?;
    added.ideas[0].why = Some(shorten(&proposal.why, 300).replace(char::is_control, " "));
    let evidence = Evidence::of(spec, history);
    let ideas = Ideas::of(&evidence);
    match ideas.ruling(&ideas.propose(&[&added.ideas[0]])) {
        Some(Obstacle::Fails(failure)) => return Err(refuse(failure.cause)),
        Some(Obstacle::Pointless(why) | Obstacle::MoreGpus(why)) => return Err(refuse(why)),
        None => spec.amend(Amendment::Variant(added.clone())),
    }
    Ok(added)
}
