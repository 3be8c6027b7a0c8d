//! How far a launch moves the model's next-token distributions from the baseline's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::passages::PASSAGES;
use crate::base::stats::{mean, standard_deviation};
use crate::measure::workload::{Api, Body};

/// The likeliest tokens that are asked for.
pub const TOP: u32 = 10;
pub const WORKLOAD_PROMPTS: u32 = 4;
const CUTS_PER_PASSAGE: usize = 20;
const FEWEST_PREFIXES: usize = 32;

/// In nats. Other kernels and batch sizes stay well under the first, and a 4-bit KV cache is well over it.
/// Beyond the second, easy questions are no proof that nothing was lost.
const KL_LIMITS: [f64; 2] = [0.01, 0.05];

/// The same for the share of first tokens that change, where there are no logprobs.
const CHANGE_LIMITS: [f64; 2] = [0.045, 0.2];

/// A baseline that differs from itself widens the limits by this many times that difference.
const NOISE_ALLOWANCE: f64 = 1.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NextToken {
    pub token: String,
    /// With their logprobs. Empty where the engine gives none.
    pub top: Vec<(String, f32)>,
}

/// By prefix. `None` where the request failed.
pub type NextTokens = Vec<Option<NextToken>>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Distance {
    pub prefixes: usize,
    /// After how many of them the likeliest token is another.
    pub changed: usize,
    /// The mean Kullback-Leibler divergence in nats, and its standard error.
    pub kl: Option<[f64; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Closeness {
    /// As close as a change of rounding leaves it.
    Close,
    Moved,
    Far,
}

/// Each extends one that came a little earlier, so that a prefix cache does most of the work.
pub fn prefixes(api: Api, workload: &[Body]) -> Vec<Body> {
    let cut = |text: &str, share: f64| {
        let ends: Vec<usize> = text
            .match_indices(' ')
            .map(|(at, _)| at)
            .filter(|&at| text[..at].ends_with(|c: char| !c.is_whitespace()))
            .collect();
        ends.get((ends.len() as f64 * share) as usize).map_or(text, |&end| &text[..end]).to_owned()
    };
    let natural = (1..=CUTS_PER_PASSAGE).flat_map(|step| {
        PASSAGES.map(|passage| Body::of_text(api, cut(passage, 0.1 + 0.89 * step as f64 / CUTS_PER_PASSAGE as f64)))
    });
    let own = [0.7, 0.8, 0.9, 1.0].into_iter().flat_map(|share| {
        workload.iter().filter_map(move |body| match body {
            Body::Prompt(text) => Some(Body::Prompt(cut(text, share))),
            messages => (share == 1.0).then(|| messages.clone()),
        })
    });
    natural.chain(own).collect()
}

impl NextToken {
    /// From an unstreamed completion of one token, in the shape of either API.
    pub fn read(completion: &Value) -> Option<Self> {
        let (choice, message) = (&completion["choices"][0], &completion["choices"][0]["message"]);
        let texts = [&choice["text"], &message["content"], &message["reasoning"], &message["reasoning_content"]];
        let token = choice.is_object().then(|| texts.into_iter().filter_map(Value::as_str).collect())?;
        let by_token = choice["logprobs"]["top_logprobs"][0].as_object().into_iter().flatten();
        let listed = choice["logprobs"]["content"][0]["top_logprobs"].as_array().into_iter().flatten();
        let listed = listed.filter_map(|it| Some((it["token"].as_str()?, &it["logprob"])));
        let all = by_token.map(|(token, logprob)| (token.as_str(), logprob)).chain(listed);
        let mut top: Vec<(String, f32)> =
            all.filter_map(|(token, it)| Some((token.to_owned(), it.as_f64()? as f32))).collect();
        // Some engines fill in zeros, which are no distribution.
        if top.len() < 2 || top.iter().map(|(_, logprob)| logprob.exp()).sum::<f32>() > 1.05 {
            top.clear();
        }
        Some(Self { token, top })
    }

    /// Pieces of characters can print alike, and then count as one token.
    fn chance_of(&self, token: &str) -> Option<f64> {
        self.top
            .iter()
            .filter(|(own, _)| own == token)
            .map(|(_, logprob)| f64::from(*logprob).exp())
            .reduce(|a, b| a + b)
    }

    /// Over this list's tokens and the rest as one more. One that `other` lacks is at most as likely as its last.
    fn kl_to(&self, other: &Self) -> Option<f64> {
        let least = other.top.iter().map(|(_, logprob)| f64::from(*logprob).exp()).reduce(f64::min)?;
        let tokens: std::collections::BTreeSet<&str> = self.top.iter().map(|(token, _)| token.as_str()).collect();
        let both = |token| self.chance_of(token).map(|own| (own, other.chance_of(token).unwrap_or(own.min(least))));
        let listed: Vec<(f64, f64)> = tokens.into_iter().filter_map(both).collect();
        let rest = listed.iter().fold((1.0, 1.0), |rest, (own, theirs)| (rest.0 - own, rest.1 - theirs));
        // Logprobs are rounded, so the rest may come out as nothing.
        let term = |(own, theirs): (f64, f64), floor: f64| own.max(floor) * (own.max(floor) / theirs.max(floor)).ln();
        (!listed.is_empty())
            .then(|| (listed.iter().map(|&it| term(it, 1e-12)).sum::<f64>() + term(rest, 1e-4)).max(0.0))
    }
}

impl Distance {
    /// `None` unless `ours` has every prefix that the baseline has, and those are enough.
    pub fn between(baseline: &NextTokens, ours: &NextTokens) -> Option<Self> {
        let answered = baseline.iter().enumerate().filter_map(|(at, theirs)| Some((at, theirs.as_ref()?)));
        let both: Vec<_> =
            answered.map(|(at, theirs)| Some((theirs, ours.get(at)?.as_ref()?))).collect::<Option<_>>()?;
        let each: Vec<f64> = both.iter().filter_map(|(theirs, ours)| theirs.kl_to(ours)).collect();
        let kl = mean(&each).zip(standard_deviation(&each)).filter(|_| each.len() * 10 >= both.len() * 9);
        let kl = kl.map(|(mean, spread)| [mean, spread / (each.len() as f64).sqrt()]);
        let changed = both.iter().filter(|(theirs, ours)| theirs.token != ours.token).count();
        let has_text = both.iter().filter(|(theirs, _)| !theirs.token.is_empty()).count() * 2 > both.len();
        (both.len() >= FEWEST_PREFIXES && (has_text || kl.is_some())).then_some(Self {
            prefixes: both.len(),
            changed,
            kl,
        })
    }

    /// `noise` is the baseline's distance from itself.
    pub fn closeness(&self, noise: Option<&Self>) -> Closeness {
        let changes = |it: &Self| it.changed as f64 / it.prefixes as f64;
        let by = |value: f64, doubt: f64, noise: Option<f64>, limits: [f64; 2]| match value
            - NOISE_ALLOWANCE * noise.unwrap_or_default()
        {
            excess if excess + doubt <= limits[0] => Closeness::Close,
            excess if excess <= limits[1] => Closeness::Moved,
            _ => Closeness::Far,
        };
        let by_tokens = by(changes(self), 0.0, noise.map(changes), CHANGE_LIMITS);
        match self.kl {
            // Logprobs say nothing of a sampler that does not pick the likeliest token.
            Some([mean, error]) if by_tokens != Closeness::Far => {
                by(mean, 2.0 * error, noise.and_then(|it| Some(it.kl?[0])), KL_LIMITS)
            }
            _ => by_tokens,
        }
    }
}

impl std::fmt::Display for Distance {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { prefixes, changed, kl } = self;
        match kl {
            Some([mean, _]) => write!(formatter, "its next-token divergence is {mean:.4} over {prefixes} prefixes"),
            None => {
                write!(formatter, "its next token differs from the baseline's after {changed} of {prefixes} prefixes")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn next(top: &[(&str, f64)]) -> NextToken {
        let top: Vec<_> = top.iter().map(|(token, chance)| (token.to_string(), chance.ln() as f32)).collect();
        NextToken { token: top[0].0.clone(), top }
    }

    fn distance(theirs: &NextToken, ours: &NextToken) -> Distance {
        Distance::between(&vec![Some(theirs.clone()); 40], &vec![Some(ours.clone()); 40]).unwrap()
    }

    #[test]
    fn the_divergence_is_the_textbook_one_and_sees_tokens_that_left_the_list() {
        let baseline = next(&[("a", 0.5), ("b", 0.3)]);
        let expected = 0.5 * (0.5_f64 / 0.6).ln() + 0.3 * 1.5_f64.ln();
        assert!((distance(&baseline, &next(&[("a", 0.6), ("b", 0.2)])).kl.unwrap()[0] - expected).abs() < 1e-6);
        assert!(distance(&baseline, &next(&[("c", 0.9), ("d", 0.01)])).kl.unwrap()[0] > 1.0);
        let closeness = |a| distance(&baseline, &next(&[("a", a), ("b", 0.8 - a)])).closeness(None);
        assert_eq!([0.52, 0.6, 0.7].map(closeness), [Closeness::Close, Closeness::Moved, Closeness::Far]);
    }

    #[test]
    fn both_shapes_are_read_and_zeros_are_no_logprobs() {
        let read =
            |logprobs| NextToken::read(&json!({"choices": [{"text": "a", "logprobs": logprobs}]})).unwrap().top.len();
        let listed =
            |b| json!({"content": [{"top_logprobs": [{"token": "a", "logprob": -0.1}, {"token": "b", "logprob": b}]}]});
        let shapes = [
            json!({"top_logprobs": [{"a": -0.1, "b": -3.0}]}),
            listed(-3.0),
            listed(0.0),
            json!({"top_logprobs": [{"a": 0.0}]}),
            json!(null),
        ];
        assert_eq!(shapes.map(read), [2, 2, 0, 0, 0]);
    }

    #[test]
    fn missing_answers_prove_nothing() {
        let (all, silent) = (
            vec![Some(next(&[("a", 0.5), ("b", 0.3)])); 40],
            vec![Some(NextToken { token: String::new(), top: vec![] }); 40],
        );
        let most = [&all[1..], &[None]].concat();
        assert_eq!(
            [Distance::between(&all, &most), Distance::between(&silent, &silent), Distance::between(&vec![], &vec![])],
            [None; 3]
        );
    }

    #[test]
    fn every_prefix_is_another_and_ends_with_a_word() {
        let texts = prefixes(Api::Completions, &[])
            .into_iter()
            .map(|body| if let Body::Prompt(text) = body { text } else { panic!() });
        let texts: std::collections::BTreeSet<String> = texts.filter(|text| text.trim_end() == text).collect();
        assert_eq!(texts.len(), 80);
    }
}
