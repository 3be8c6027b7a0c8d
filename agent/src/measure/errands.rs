//! Sends a server on the errands that show what it can do: a tool call, a JSON reply, a long prompt.

use std::time::Duration;

use warmlap_core::measure::abilities::{Abilities, Errand, Errands, Showing, long_prompt};
use warmlap_core::measure::workload::{Api, Body};

use super::eval::Evaluator;
use super::load::{Driver, Length, RequestError};
use super::patience::patiently;
use crate::deployment::Servers;

/// Where a server does not tell its context, the search for it halves from here.
const LONGEST_GUESS: u32 = 1 << 18;
const SHORTEST_CONTEXT: u32 = 256;

/// The rest is for the reply, and for a prompt that comes out a little longer than planned.
const SHARE_OF_CONTEXT: f64 = 0.9;

/// A long prompt is sent up to three times, and each token of it costs more than one of the workload.
const COST_OF_A_LONG_TOKEN: f64 = 6.0;

pub struct Runner<'a> {
    pub deployment: &'a Servers<'a>,
    pub evaluator: Evaluator<'a>,
    pub driver: &'a Driver,
    pub api: Api,
    pub errands: &'a Errands,
}

impl Runner<'_> {
    /// `pace` is in tokens a second. Returns what the user should know about the limits of the check.
    pub async fn run(&self, pace: f64, abilities: &mut Abilities) -> Option<String> {
        abilities.awaits_long_prompt = self.errands.wanted.contains(&Errand::LongPrompt);
        let all = async {
            for &errand in self.errands.wanted.range(..Errand::LongPrompt) {
                self.chat(errand, abilities.shown.entry(errand).or_default()).await;
            }
            self.errands.wanted.get(&Errand::LongPrompt)?;
            let told = self.told_context().await.map(|it| it.min(self.errands.most_context.unwrap_or(u32::MAX)));
            (abilities.awaits_long_prompt, abilities.untried_context) = (false, told);
            match self.errands.context_words {
                Some(words) => self.long_prompts(words, abilities).await.ok().and(None),
                None => self.find_context(pace, abilities).await,
            }
        };
        let caveat = tokio::time::timeout(Duration::from_secs_f64(self.errands.most_seconds), all).await;
        abilities.is_cut_short = caveat.is_err();
        caveat.ok().flatten()
    }

    async fn chat(&self, errand: Errand, showing: &mut Showing) {
        let mut may_reason = false;
        while let Some(request) =
            showing.verdict().is_none().then(|| errand.request(showing.tries(), may_reason)).flatten()
        {
            let answer =
                patiently(|| self.driver.target.chat(request.clone())).await.map_err(|error| error.to_string());
            let message = answer.map(|mut answer| {
                answer.pointer_mut("/choices/0/message").map(serde_json::Value::take).unwrap_or_default()
            });
            let outcome = message.clone().and_then(|message| errand.grade(&message));
            let reasons = message.is_ok_and(|it| {
                ["reasoning", "reasoning_content"]
                    .iter()
                    .any(|key| it[key].as_str().is_some_and(|text| !text.is_empty()))
                    || it["content"].to_string().contains("<think>")
            });
            if outcome.is_err() && reasons && !may_reason {
                may_reason = true;
            } else {
                showing.take(outcome);
            }
        }
    }

    async fn told_context(&self) -> Option<u32> {
        let (path, pointer) = match &self.deployment.site.main.dialect.engine.api.context {
            Some(endpoint) => (endpoint.path.as_str(), format!("/{}", endpoint.field.replace('.', "/"))),
            None => ("/v1/models", "/data/0/max_model_len".to_owned()),
        };
        let (_, answer) = self.deployment.teller().origin.call(path, None, self.driver.target.stall).await.ok()?;
        answer.pointer(&pointer)?.as_u64()?.try_into().ok()
    }

    async fn find_context(&self, pace: f64, abilities: &mut Abilities) -> Option<String> {
        let wanted =
            abilities.untried_context.unwrap_or(LONGEST_GUESS.min(self.errands.most_context.unwrap_or(u32::MAX)));
        let affordable = (pace * self.errands.most_seconds / COST_OF_A_LONG_TOKEN) as u32;
        let mut tokens = wanted.min(affordable);
        while tokens >= SHORTEST_CONTEXT.min(wanted).max(2) {
            let words = self.driver.vocabulary.words_for((f64::from(tokens) * SHARE_OF_CONTEXT) as u32) as u32;
            if self.long_prompts(words, abilities).await.is_ok() {
                break;
            }
            tokens = tokens.next_power_of_two() / 2;
        }
        let is_short_of_time = tokens == affordable && affordable < wanted;
        abilities.untried_context.take_if(|_| !is_short_of_time);
        is_short_of_time.then(|| {
            format!("prompts were checked only up to {tokens} tokens, since that check gets a small share of the budget; raise budget.time, or set drop_in.context if you need no more")
        })
    }

    /// `Err` if a shorter prompt might do: this one was refused, or not read whole.
    async fn long_prompts(&self, words: u32, abilities: &mut Abilities) -> Result<(), ()> {
        let (api, vocabulary, wants_recall) =
            (self.api, &self.driver.vocabulary, self.errands.wanted.contains(&Errand::Recall));
        let [mut served, mut recall] = <[Showing; 2]>::default();
        let mut is_too_long = false;
        abilities.context_words = Some(words);
        abilities.shown.insert(Errand::LongPrompt, served.clone());
        while served.verdict().is_none()
            || wants_recall && served.verdict() == Some(Ok(())) && recall.verdict().is_none() && served.tries() < 3
        {
            let (prompt, word) = long_prompt(vocabulary, words, served.tries());
            let tokens = if api == Api::Chat { 48 } else { 6 };
            let asked = self.evaluator.ask(vec![prompt], move |target, it| {
                target.request(Body::of_text(api, it.clone()), Length::AtMost(tokens), &[])
            });
            let sent = f64::from(words.saturating_sub(64)) * vocabulary.tokens_per_word;
            match asked.await.remove(0) {
                Ok(done) if f64::from(done.timing.input_tokens) < 0.95 * sent => {
                    is_too_long = true;
                    served.take(Err(format!("it read only {} tokens", done.timing.input_tokens)));
                }
                Ok(done) => {
                    served.take(Ok(()));
                    recall.take(
                        done.text()
                            .contains(word)
                            .then_some(())
                            .ok_or_else(|| format!("it said {:?} for {word:?}", done.text())),
                    );
                }
                Err(error) => {
                    is_too_long = matches!(error, RequestError::Refused(..));
                    served.take(Err(error.to_string()));
                }
            }
            abilities.shown.extend([(Errand::LongPrompt, served.clone()), (Errand::Recall, recall.clone())]);
        }
        if is_too_long && served.verdict() != Some(Ok(())) { Err(()) } else { Ok(()) }
    }
}
