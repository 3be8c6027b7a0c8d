//! Asks a server the questions of the accuracy tasks. Jobs and `warmlap eval` both use it.

mod gsm8k;
mod parity;

use crate::load::{Completed, OnProgress, Request, RequestError, Round, Target};

pub struct Evaluator<'a> {
    pub target: &'a Target,
    pub concurrency: u32,
    pub on_progress: OnProgress,
}

impl Evaluator<'_> {
    /// One reply per item, in order.
    async fn ask<T: Send + 'static>(
        &self,
        items: Vec<T>,
        build: impl Fn(&Target, &T) -> Request + Send + 'static,
    ) -> Vec<Result<Completed, RequestError>> {
        let round =
            Round::new(self.target, items.len(), self.concurrency, move |target, index| build(target, &items[index]));
        Round { on_progress: self.on_progress.clone(), ..round }
            .run()
            .await
            .records
            .into_iter()
            .map(|record| record.reply)
            .collect()
    }
}
