//! What a server is asked after its timed rounds. Nothing here fails a job: what is missing is not shown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use warmlap_core::job::{FurtherQuestions, Procedure, Stage};
use warmlap_core::measure::accuracy::divergence::{self, NextToken, NextTokens};
use warmlap_core::measure::accuracy::questions::Question;
use warmlap_core::measure::accuracy::scored::Mark;
use warmlap_core::measure::accuracy::{AccuracyTask, generated};
use warmlap_core::measure::audit::{self, Audit};
use warmlap_core::measure::workload::{Api, Body, Text, Workload};

use super::errands::Runner;
use super::eval::Evaluator;
use super::load::{Driver, Length, RequestError, Timed};
use super::patience::patiently;
use crate::deployment::Servers;
use crate::recorder::Recorder;

/// As many as there are texts, so that each request finds the one before it in the prefix cache.
const PREFIXES_AT_ONCE: usize = 4;

pub struct Inspector<'a> {
    pub deployment: &'a Servers<'a>,
    pub driver: &'a Driver,
    pub procedure: &'a Procedure,
    /// Of the spec's own file, as far as they may be asked.
    pub questions: &'a [Question],
}

impl Inspector<'_> {
    /// For an audit, `mixed` is an untimed round that let some requests end by themselves.
    pub async fn run(&self, workload: &Workload, timed: &Timed, mixed: &Timed, recorder: &mut Recorder) {
        let (inspection, say) = (&self.procedure.inspection, recorder.enter(Stage::Eval));
        let (api, inspected) = (self.rawest_api().await, &mut recorder.result.inspected);
        if inspection.is_audited {
            say("repeating some timed requests, to check their replies".to_owned());
            inspected.audit = self.audit(workload, timed, mixed, api).await;
        }
        if inspection.next_token_passes > 0 {
            say("comparing next tokens".to_owned());
            let prefixes =
                divergence::prefixes(api, &self.fixed_prompts(&self.procedure.warmup, divergence::WORKLOAD_PROMPTS));
            inspected.next_tokens = self.next_tokens(&prefixes, true).await;
            if inspection.next_token_passes > 1 {
                inspected.next_tokens_again = self.next_tokens(&prefixes, true).await;
            }
        }
        if let Some(further) = &inspection.questions {
            self.ask_further(further, api, &say, &mut inspected.marks).await;
        }
        say("checking features such as tool calls and long prompts".to_owned());
        let pace = timed.measurements.throughput.total_tokens.unwrap_or(f64::MAX);
        let runner = Runner {
            deployment: self.deployment,
            evaluator: self.evaluator(),
            driver: self.driver,
            api,
            errands: &inspection.errands,
        };
        let started = Instant::now();
        let caveat = runner.run(pace, &mut inspected.abilities).await;
        inspected.errand_seconds = started.elapsed().as_secs_f64();
        caveat.into_iter().for_each(|caveat| recorder.warn(caveat));
    }

    /// The same on every boot, and none of a round's.
    fn fixed_prompts(&self, workload: &Workload, count: u32) -> Vec<Body> {
        // In words, since a pair may have other text than the boot that it is compared with.
        let shaper = self.driver.shaper(Workload { text: Text::Words, requests: count, ..workload.clone() }, 0, 0);
        (0..count).filter_map(|at| Some(shaper.request(at)?.body)).collect()
    }

    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator {
            target: &self.driver.target,
            concurrency: self.procedure.warmup.concurrency,
            on_progress: Arc::new(|_, _| ()),
        }
    }

    /// Chat only where the server has nothing else, since its first token is mostly the same whatever is asked.
    async fn rawest_api(&self) -> Api {
        let raw = async || self.driver.target.one_token(Body::Prompt("The".to_owned()), None).await;
        match self.procedure.warmup.api == Api::Chat
            && matches!(raw().await, Err(RequestError::Refused(404 | 405 | 501, _)))
        {
            true => Api::Chat,
            false => Api::Completions,
        }
    }

    async fn next_tokens(&self, prefixes: &[Body], wants_top: bool) -> NextTokens {
        let top = (wants_top && self.deployment.site.main.dialect.engine.api.logprobs).then_some(divergence::TOP);
        let ask = async |body: Body| {
            NextToken::read(&patiently(|| self.driver.target.one_token(body.clone(), top)).await.ok()?)
        };
        let at_once = PREFIXES_AT_ONCE.min(self.procedure.warmup.concurrency as usize);
        let all: NextTokens = stream::iter(prefixes.to_vec()).map(ask).buffered(at_once).collect().await;
        if all.iter().any(Option::is_some) {
            return all;
        }
        // A server that refuses logprobs, or only streams, still tells its first token.
        let streamed = self
            .evaluator()
            .ask(prefixes.to_vec(), |target, body| target.request(body.clone(), Length::AtMost(1), &[]))
            .await;
        streamed
            .into_iter()
            .map(|reply| Some(NextToken { token: reply.ok()?.text().to_owned(), top: Vec::new() }))
            .collect()
    }

    async fn audit(&self, workload: &Workload, timed: &Timed, mixed: &Timed, api: Api) -> Audit {
        let replies =
            || timed.outcome.records.iter().filter_map(|record| Some((record.index, record.reply.as_ref().ok()?)));
        let shaper = self.driver.shaper(workload.clone(), self.driver.seed, timed.number);
        let prompt = |index: u32| Some(shaper.request(index)?.body);
        let kept = || replies().filter(|(_, reply)| !reply.text().is_empty());
        let starts =
            Vec::from_iter(kept().filter_map(|(index, reply)| Some((prompt(index)?, reply.text().to_owned()))));
        let is_synthetic =
            |class: u8| self.driver.datasets[usize::from(class)].as_ref().is_none_or(|it| it.survey.has_blocks);
        let made_up =
            kept().filter(|(_, it)| self.procedure.inspection.looks_for_loops && is_synthetic(it.timing.class));
        let repetition =
            made_up.filter_map(|(index, it)| audit::repetition(&prompt(index)?.text(), it.text())).collect();
        let raw = match (workload.api, api) {
            (Api::Chat, Api::Completions) => {
                self.raw_replies(workload, (0..audit::REPLAYS as u32).filter_map(prompt)).await
            }
            _ => starts.clone(),
        };
        let ends = raw.iter().filter_map(|(prompt, reply)| {
            let (Body::Prompt(prompt), (most, last)) = (prompt, audit::before_last_word(reply)?) else { return None };
            Some((Body::Prompt(format!("{prompt}{most}")), last.to_owned()))
        });
        let done = mixed.outcome.records.iter().filter_map(|it| Some((it.index, &it.reply.as_ref().ok()?.timing)));
        // A reply that ended early saw only a part of the round.
        let whole = done.filter(|(_, timing)| timing.output_tokens * 2 >= workload.osl.min);
        let [load, others] = [true, false].map(|is_load| {
            Vec::from_iter(
                whole.clone().filter(|(at, _)| audit::looks_like_load(*at as usize) == is_load).map(|(_, it)| it),
            )
        });
        let usual = self.fixed_prompts(workload, audit::REPLAYS as u32);
        Audit {
            prompt_bytes: Some(usual.iter().map(|prompt| prompt.text().len() as u32).sum()),
            reply_bytes: replies().take(audit::MOST_LENGTHS).map(|(_, reply)| reply.timing.text_bytes).collect(),
            starts: self.repeats(starts).await,
            ends: self.repeats(ends.collect()).await,
            favour: audit::favour(&load, &others).filter(|_| workload.forces_every_reply()),
            repetition,
        }
    }

    /// No request that all engines take continues a chat reply. So replies as long are drawn without the template.
    async fn raw_replies(&self, workload: &Workload, chats: impl Iterator<Item = Body>) -> Vec<(Body, String)> {
        let prompts = Vec::from_iter(chats.map(|chat| Body::Prompt(chat.text())));
        let length = Length::of_load(workload.osl.min, workload.forces_every_reply());
        let replies = self
            .evaluator()
            .ask(prompts.clone(), move |target, it| target.request(it.clone(), length, &[]).keeping_text(true))
            .await;
        prompts
            .into_iter()
            .zip(replies)
            .filter_map(|(prompt, reply)| Some((prompt, reply.ok()?.text().to_owned())))
            .collect()
    }

    /// For each prefix, whether its next token is how the text beside it starts.
    async fn repeats(&self, cases: Vec<(Body, String)>) -> Vec<bool> {
        let (prefixes, texts): (Vec<Body>, Vec<String>) = cases.into_iter().unzip();
        let is_same = |(next, text): (Option<NextToken>, String)| {
            next.is_some_and(|it| !it.token.is_empty() && text.starts_with(&it.token))
        };
        self.next_tokens(&prefixes, false).await.into_iter().zip(texts).map(is_same).collect()
    }

    /// In batches, for as long as there is time. A batch with a failed request ends it, so that both arms' marks line up.
    async fn ask_further(
        &self,
        further: &FurtherQuestions,
        api: Api,
        say: impl Fn(String),
        marks: &mut Vec<(String, Mark)>,
    ) {
        let (evaluator, started) = (self.evaluator(), Instant::now());
        let (batch, end) = ((4 * evaluator.concurrency).max(64), further.skip + further.count);
        for first in (further.skip..end).step_by(batch as usize) {
            say(format!("{}/{} further questions", marks.len(), further.count));
            let numbers = first..end.min(first + batch);
            let asking = async {
                match &self.procedure.task {
                    Some(AccuracyTask::Questions(settings)) => {
                        let [from, to] = [numbers.start, numbers.end]
                            .map(|at| self.questions.len().min((settings.limit + at) as usize));
                        evaluator
                            .grade(&self.questions[from..to], settings)
                            .await
                            .into_iter()
                            .map(|graded| (graded.id, graded.mark))
                            .collect()
                    }
                    _ => {
                        let (answers, _) = evaluator.probe(&generated::questions(numbers), api).await;
                        Vec::from_iter(answers.into_iter().map(|answer| (answer.id.clone(), answer.mark())))
                    }
                }
            };
            let left = Duration::from_secs_f64(further.most_seconds).saturating_sub(started.elapsed());
            match tokio::time::timeout(left, asking).await {
                Ok(some) if !some.is_empty() && some.iter().all(|(_, mark)| *mark != Mark::Failed) => {
                    marks.extend(some)
                }
                _ => return,
            }
        }
    }
}
