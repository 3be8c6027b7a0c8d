//! Synthetic prompts: random common words, as many as the server's own token counts call for.

use warmlap_core::digest::derive_seed;
use warmlap_core::workload::{Workload, random_words};

use super::{Length, Request, RequestError, Round, Target};

/// Two lengths tell the cost of a word from that of the chat template.
const SAMPLE_WORDS: [usize; 2] = [2, 14];

#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    tokens_per_word: f64,
    overhead: f64,
}

impl Calibration {
    /// The same on every boot of one model, so both arms of a comparison get the same prompts.
    pub async fn measure(target: &Target, workload: &Workload) -> Result<Self, RequestError> {
        let requests =
            SAMPLE_WORDS.map(|words| target.request(workload.api, &random_words(0, words), Length::Exactly(1)));
        let round = Round {
            target: target.clone(),
            requests: requests.into(),
            concurrency: 1,
            on_progress: std::sync::Arc::new(|_, _| ()),
        };
        let replies = round.run().await.replies.into_iter().flatten();
        let counts: Vec<f64> =
            replies.map(|reply| reply.map(|done| f64::from(done.timing.input_tokens))).collect::<Result<_, _>>()?;
        let tokens_per_word = (counts[1] - counts[0]) / (SAMPLE_WORDS[1] - SAMPLE_WORDS[0]) as f64;
        Ok(match tokens_per_word {
            ..=0.0 => Self { tokens_per_word: 1.0, overhead: 0.0 },
            _ => Self { tokens_per_word, overhead: counts[0] - tokens_per_word * SAMPLE_WORDS[0] as f64 },
        })
    }

    /// How many words make a prompt of this many tokens.
    pub fn words(&self, tokens: u32) -> usize {
        ((f64::from(tokens) - self.overhead) / self.tokens_per_word).round().max(1.0) as usize
    }

    /// The requests of one round. Rounds with different seeds share no prompt.
    pub fn requests(&self, target: &Target, workload: &Workload, seed: u64) -> Vec<Request> {
        let prompt = |index: u32| random_words(derive_seed(seed, "request", index.into()), self.words(workload.isl));
        (0..workload.requests)
            .map(|index| target.request(workload.api, &prompt(index), Length::Exactly(workload.osl)))
            .collect()
    }
}
