//! GSM8K, or any other questions with answers.

use warmlap_core::accuracy::Questions;
use warmlap_core::accuracy::gsm8k::{Graded, Question, Reply, STOPS, TOKEN_LADDER};
use warmlap_core::accuracy::scored::Mark;
use warmlap_core::workload::{Api, Body};

use super::Evaluator;
use crate::load::{Completed, Length, RequestError};

impl Evaluator<'_> {
    pub async fn gsm8k(&self, questions: &[Question], settings: &Questions) -> Vec<Graded> {
        let api = settings.api;
        // In chat, a stop string would also cut off reasoning that quotes the question.
        let stops: &[&str] = if api == Api::Completions { &STOPS } else { &[] };
        let ladder = settings.max_tokens.map_or(TOKEN_LADDER.to_vec(), |tokens| vec![tokens]);
        let mut graded: Vec<Graded> = Vec::new();
        let mut open: Vec<usize> = (0..questions.len()).collect();
        for tokens in ladder {
            let asked = open.iter().map(|&id| questions[id].clone()).collect();
            let replies = self
                .ask(asked, move |target, question| {
                    target.request(Body::of_text(api, question.prompt()), Length::AtMost(tokens), stops)
                })
                .await;
            for (id, reply) in std::mem::take(&mut open).into_iter().zip(replies) {
                // A chat template may open the reasoning itself, and then nothing in the reply shows it.
                let is_reasoning = reply
                    .as_ref()
                    .is_ok_and(|done| api == Api::Chat || done.has_reasoning || done.text.contains("<think>"));
                // If the context has no more room, the reply stays what it was: truncated.
                if id < graded.len() && matches!(reply, Err(RequestError::Refused(400..500, _))) {
                    continue;
                }
                let read = |done: Completed| Reply {
                    is_cut_off: done.is_cut_off || done.timing.output_tokens >= tokens,
                    text: done.text,
                };
                let grade = questions[id].grade(id, reply.map(read).map_err(|error| error.to_string()), settings);
                open.extend((grade.mark == Mark::Truncated && is_reasoning).then_some(id));
                match graded.get_mut(id) {
                    Some(earlier) => *earlier = grade,
                    None => graded.push(grade),
                }
            }
            if open.is_empty() {
                break;
            }
        }
        graded
    }
}
