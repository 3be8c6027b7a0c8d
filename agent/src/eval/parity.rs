//! The parity probes.

use warmlap_core::accuracy::parity::{Answer, ParityRun};
use warmlap_core::accuracy::probes::{self, Probe};
use warmlap_core::workload::{Api, Body};

use super::Evaluator;
use crate::load::{Length, RequestError};

/// A chat model restates the question before it answers.
const CHAT_TOKENS: u32 = 48;

impl Evaluator<'_> {
    /// `context_words` is the length of the workload's prompts.
    pub async fn parity(&self, context_words: u32, api: Api, passes: u8) -> ParityRun {
        let mut probes = probes::all(context_words);
        // Raw continuations are the confident ones, so chat is used only where the server has nothing else.
        let (api, answers) = match self.probe(&probes, Api::Completions).await {
            (_, true) if api == Api::Chat => (Api::Chat, self.probe(&probes, Api::Chat).await.0),
            (answers, _) => (Api::Completions, answers),
        };
        // Another order makes other batches, which is where a healthy engine's answers vary.
        probes.reverse();
        let again = if passes > 1 { self.probe(&probes, api).await.0 } else { Vec::new() };
        ParityRun { answers, again }
    }

    /// The answers, and whether the server lacks this API.
    async fn probe(&self, probes: &[Probe], api: Api) -> (Vec<Answer>, bool) {
        let asked = self.ask(probes.to_vec(), move |target, probe| {
            let (text, tokens) = match api {
                Api::Completions => (probe.prompt.clone(), probe.max_tokens),
                Api::Chat => (format!("Continue this text:\n\n{}", probe.prompt), CHAT_TOKENS),
            };
            target.request(Body::of_text(api, text), Length::AtMost(tokens), &[])
        });
        let replies = asked.await;
        let lacks_api = replies.iter().all(|reply| matches!(reply, Err(RequestError::Refused(404 | 405 | 501, _))));
        let answers = probes.iter().zip(replies).map(|(probe, reply)| Answer {
            id: probe.id.clone(),
            kind: probe.kind,
            expected: probe.expected.clone(),
            reply: reply.map(|done| done.text).map_err(|error| error.to_string()),
        });
        (answers.collect(), lacks_api)
    }
}
