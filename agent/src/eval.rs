//! Asks a server the parity probes.

use std::sync::Arc;

use warmlap_core::accuracy::parity::{Answer, ParityRun};
use warmlap_core::accuracy::probes::{self, Probe};
use warmlap_core::workload::{Api, Workload};

use crate::load::{Calibration, Length, RequestError, Round, Target};

/// A chat model restates the question before it answers.
const CHAT_TOKENS: u32 = 48;

pub struct Parity<'a> {
    pub target: &'a Target,
    pub workload: &'a Workload,
    pub calibration: Calibration,
    pub on_progress: Arc<dyn Fn(usize, usize) + Send + Sync>,
}

impl Parity<'_> {
    pub async fn run(&self, passes: u8) -> ParityRun {
        let mut probes = probes::all(self.calibration.words(self.workload.isl) as u32);
        // Raw continuations are the confident ones, so chat is used only where the server has nothing else.
        let (api, answers) = match self.ask(&probes, Api::Completions).await {
            (_, true) if self.workload.api == Api::Chat => (Api::Chat, self.ask(&probes, Api::Chat).await.0),
            (answers, _) => (Api::Completions, answers),
        };
        // Another order makes other batches, which is where a healthy engine's answers vary.
        probes.reverse();
        let again = if passes > 1 { self.ask(&probes, api).await.0 } else { Vec::new() };
        ParityRun { answers, again }
    }

    /// The answers, and whether the server lacks this API.
    async fn ask(&self, probes: &[Probe], api: Api) -> (Vec<Answer>, bool) {
        let request = |probe: &Probe| match api {
            Api::Completions => self.target.request(api, &probe.prompt, Length::AtMost(probe.max_tokens)),
            Api::Chat => self.target.request(
                api,
                &format!("Continue this text:\n\n{}", probe.prompt),
                Length::AtMost(CHAT_TOKENS),
            ),
        };
        let round = Round {
            target: self.target.clone(),
            requests: probes.iter().map(request).collect(),
            concurrency: self.workload.concurrency,
            on_progress: self.on_progress.clone(),
        };
        let replies = round.run().await.replies;
        let lacks_api =
            replies.iter().all(|reply| matches!(reply, Some(Err(RequestError::Refused(404 | 405 | 501, _)))));
        let answers = probes.iter().zip(replies).map(|(probe, reply)| Answer {
            id: probe.id.clone(),
            kind: probe.kind,
            expected: probe.expected.clone(),
            reply: reply.map_or(Err("the server had stalled".to_owned()), |reply| {
                reply.map(|done| done.text).map_err(|e| e.to_string())
            }),
        });
        (answers.collect(), lacks_api)
    }
}
