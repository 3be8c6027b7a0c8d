//! Reads a traffic file from its top, as far as rounds will need it, and checks it against its settings.

use std::collections::HashMap;
use std::io::Read;

use super::dataset::{Dataset, Shelf, Shelved};
use super::entry::{DatasetEntry, Input, Omission};
use super::keyed::{Keyed, Wanted};
use super::keys::KeyRole;
use super::records::JsonObject;
use super::rows::records;
use super::survey::Survey;
use super::times::{Clock, Moment};
use crate::base::document::{Problem, plain_text};
use crate::measure::workload::description::{Pace, TimeUnit, Traffic, Workload};

/// Rounds take different entries while the file has them, so that not even a cache of outputs helps.
const DISTINCT_ROUNDS: usize = 4;
/// Beyond this, no entries are read for later rounds.
const SPARE_BYTES: u64 = 64 << 20;
const MOST_BYTES: u64 = 1 << 30;

/// Mooncake's.
const USUAL_BLOCK_SIZE: u32 = 512;
/// Few services see more requests a second, and a trace in seconds that is read as milliseconds soon does.
const FASTEST_LIKELY_RATE: f64 = 200.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replaying {
    No,
    /// This many requests, if the file has timestamps.
    IfTimed(usize),
    Yes(usize),
}

/// How much of a file to read, and how.
#[derive(Clone, Copy, Debug)]
pub struct ReadingPlan {
    /// What a round needs, unless it is a replay.
    pub requests: usize,
    pub conversations: usize,
    pub replaying: Replaying,
    pub has_all_turns: bool,
    pub max_isl: Option<u32>,
    pub time_unit: Option<TimeUnit>,
    pub block_size: Option<u32>,
}

impl ReadingPlan {
    pub fn of(workload: &Workload, traffic: &Traffic) -> Self {
        let (requests, &Traffic { max_isl, time_unit, block_size, .. }) = (workload.requests as usize, traffic);
        let replaying =
            if let Some(Pace::Trace(_)) = workload.pace() { Replaying::Yes(requests) } else { Replaying::No };
        let has_all_turns = traffic.turns.is_some();
        Self { requests, conversations: 0, replaying, has_all_turns, max_isl, time_unit, block_size }
    }
}

pub fn read(source: impl Read, reading: ReadingPlan, shelf: Box<dyn Shelf>) -> Result<Dataset, Problem> {
    let mut all = records(source)?.peekable();
    let first = all.peek().and_then(|first| first.as_ref().ok()).map(|first| Keyed::of(&first.fields));
    let is = |key: &str| first.as_ref().is_some_and(|first| first.has(key));
    // BurstGPT counts in seconds. So does Alibaba's Bailian trace, whose blocks are smaller too.
    let unit = if is("requesttokens") || is("chatid") { TimeUnit::S } else { TimeUnit::Ms };
    let block_size = reading.block_size.unwrap_or(if is("chatid") { 16 } else { USUAL_BLOCK_SIZE });
    let (records, conversations, survey) = Default::default();
    let dataset = Dataset { shelf, records, conversations, has_all_turns: reading.has_all_turns, block_size, survey };
    let mut reader = Intake {
        dataset,
        reading,
        clock: Clock::new(reading.time_unit.unwrap_or(unit)),
        shelved_bytes: 0,
        sessions: HashMap::new(),
        turns: Vec::new(),
        untimed: None,
        has_fractions: false,
        blocks: (0, 0, u32::MAX),
    };
    for record in all {
        if reader.has_enough() {
            // It is kept, so that whoever reads the shelf again knows that there was more.
            reader.dataset.survey.has_more = true;
            if let Some(record) =
                record.ok().filter(|it| Keyed::of(&it.fields).entries(Wanted::Every, &mut drop).is_ok())
            {
                reader.shelve(&record)?;
            }
            break;
        }
        let record = record?;
        reader.take(&record).map_err(|cause| record.problem(cause))?;
    }
    reader.finish()
}

struct Intake {
    dataset: Dataset,
    reading: ReadingPlan,
    clock: Clock,
    shelved_bytes: u64,
    /// The number of each one's conversation.
    sessions: HashMap<String, u32>,
    /// By conversation.
    turns: Vec<u32>,
    /// About the first conversation that has no time to start at, and whether it has a timestamp at all.
    untimed: Option<(Problem, bool)>,
    has_fractions: bool,
    /// How many entries have blocks, and the least and the greatest size that would fit them all.
    blocks: (usize, u32, u32),
}

impl Intake {
    fn has_enough(&self) -> bool {
        let (ReadingPlan { requests, conversations, replaying, .. }, survey) = (self.reading, &self.dataset.survey);
        let rounds = if self.shelved_bytes > SPARE_BYTES { 1 } else { DISTINCT_ROUNDS };
        match replaying {
            Replaying::Yes(requests) | Replaying::IfTimed(requests) if survey.is_replay => survey.requests >= requests,
            _ => survey.requests >= requests * rounds && self.turns.len() >= conversations * rounds,
        }
    }

    /// Returns where it starts, and its length.
    fn shelve(&mut self, record: &JsonObject) -> Result<(u64, u32), String> {
        let mut json = serde_json::to_vec(&record.fields).expect("JSON serialises");
        json.push(b'\n');
        let start = self.shelved_bytes;
        self.shelved_bytes += json.len() as u64;
        let read = self.dataset.survey.requests;
        ensure!(
            self.shelved_bytes <= MOST_BYTES,
            "the requests of one round come to more than 1 GiB; set requests to {read} or fewer"
        );
        self.dataset.shelf.write_all(&json).map_err(cannot_keep)?;
        Ok((start, json.len() as u32))
    }

    fn take(&mut self, record: &JsonObject) -> Result<(), String> {
        let (keyed, ReadingPlan { has_all_turns, max_isl, .. }) = (Keyed::of(&record.fields), self.reading);
        let id = keyed.get(KeyRole::Session).map(plain_text);
        let wanted = Wanted::of(has_all_turns, id.as_ref().is_none_or(|id| !self.sessions.contains_key(id)));
        let entries = keyed.entries(wanted, &mut |omission| self.dataset.survey.omit(omission))?;
        let (start, bytes) = self.shelve(record)?;
        if entries.iter().flat_map(DatasetEntry::input_tokens).max() > Some(max_isl.unwrap_or(u32::MAX)) {
            self.dataset.survey.omit(Omission::TooLong);
            return Ok(());
        }
        let Some(first) = entries.first() else { return Ok(()) };
        let fresh = self.turns.len() as u32;
        let session = id.map(|id| *self.sessions.entry(id).or_insert(fresh));
        self.dataset.survey.asks_for_completions |= keyed.get(KeyRole::Url).is_some_and(|url| url == "/v1/completions");
        if !has_all_turns && session.is_some_and(|known| known != fresh) {
            self.dataset.survey.omit(Omission::OtherTurns);
        }
        let conversation = session.filter(|_| has_all_turns).unwrap_or(fresh);
        let seconds = self.seconds(record, &keyed, first, conversation == fresh)?;
        self.dataset.records.push(Shelved { start, bytes, conversation, seconds });
        self.turns.extend((conversation == fresh).then_some(0));
        for entry in &entries {
            self.check_blocks(entry)?;
            self.turns[conversation as usize] += entry.cuts.len() as u32;
            self.dataset.survey.take(entry);
        }
        Ok(())
    }

    fn seconds(
        &mut self,
        record: &JsonObject,
        keyed: &Keyed<'_>,
        entry: &DatasetEntry,
        opens: bool,
    ) -> Result<f64, String> {
        if self.reading.replaying == Replaying::No {
            return Ok(f64::NAN);
        }
        // A log of prompts often has dates, and is seldom meant to be replayed in its own time.
        let takes_dates =
            matches!(self.reading.replaying, Replaying::Yes(_)) || matches!(entry.input, Input::Blocks { .. });
        let stamp = keyed.timestamp();
        let is_number = stamp.is_some_and(|stamp| plain_text(stamp).trim().parse::<f64>().is_ok());
        let cause = match stamp.map(|stamp| self.clock.read(stamp)) {
            Some(Ok(Moment::Date(_))) if !takes_dates => "this entry has a date where others have a number".to_owned(),
            Some(Ok(Moment::Number(seconds) | Moment::Date(seconds))) => {
                self.has_fractions |=
                    stamp.and_then(|stamp| stamp.as_f64()).is_some_and(|number| number.fract() != 0.0);
                self.dataset.survey.is_replay = true;
                return Ok(seconds);
            }
            Some(Err(cause)) if takes_dates || is_number => return Err(cause),
            Some(Err(cause)) => cause,
            None if !opens => return Ok(f64::NAN),
            None if keyed.get(KeyRole::Delay).is_some() => {
                "this entry has a `delay`, which needs `turns: all`".to_owned()
            }
            None => "this entry has no `timestamp`, and a replay needs one on every entry".to_owned(),
        };
        let fix = "correct it, or give a rate or a concurrency to ignore the timestamps";
        self.untimed.get_or_insert_with(|| (record.problem(format!("{cause}; {fix}")), stamp.is_some()));
        Ok(f64::NAN)
    }

    fn check_blocks(&mut self, entry: &DatasetEntry) -> Result<(), String> {
        let Input::Blocks { tokens, ids } = &entry.input else { return Ok(()) };
        let (count @ 1.., size) = (ids.len() as u32, self.dataset.block_size) else { return Ok(()) };
        // Some traces name a last block that is not full, and some do not.
        let (least, greatest) = (tokens / (count + 1) + 1, (tokens - 1).checked_div(count - 1).unwrap_or(u32::MAX));
        let likely = least.next_power_of_two().min(greatest).max(1);
        ensure!(
            size <= greatest,
            "its {count} hash_ids are too many for {tokens} tokens in blocks of {size}; set block_size, perhaps to {likely}"
        );
        self.blocks = (self.blocks.0 + usize::from(count > 1), self.blocks.1.max(least), self.blocks.2.min(greatest));
        Ok(())
    }

    /// Where the file as a whole says otherwise than the settings.
    fn check_settings(&mut self) -> Result<(), Problem> {
        let (Survey { conversations, seconds, requests, .. }, size) =
            (self.dataset.survey.clone(), self.dataset.block_size);
        // A trace may name only the blocks that are shared, so a few short lists prove nothing.
        let (listed, least, greatest) = self.blocks;
        let (likely, is_telling) =
            (least.next_power_of_two(), listed >= if self.reading.block_size.is_some() { 1 } else { 8 });
        ensure!(
            !(is_telling && size < least && likely <= greatest),
            "its hash_ids fit blocks of {likely} tokens, and are being read as blocks of {size}; set block_size to {likely}"
        );
        let (rate, remarks) = ((conversations - 1) as f64 / seconds, &mut self.dataset.survey.remarks);
        if self.reading.time_unit.is_none()
            && self.clock.unit == TimeUnit::Ms
            && seconds > 0.0
            && rate > FASTEST_LIKELY_RATE
        {
            let doubt = format!(
                "as milliseconds its timestamps give {rate:.0} requests a second, so they may be seconds; set time_unit to s or ms"
            );
            ensure!(!self.has_fractions || conversations > 10_000, "{doubt}");
            remarks.push(doubt);
        }
        if self.reading.has_all_turns && requests == conversations {
            remarks.push("none of its entries has a second turn, so `turns` changes nothing".to_owned());
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Dataset, Problem> {
        let Dataset { shelf, records, conversations, survey, .. } = &mut self.dataset;
        shelf.flush().map_err(cannot_keep)?;
        if records.is_empty() {
            let notes = survey.notes().into_iter().map(|note| format!("{note}; "));
            bail!(
                "it has no usable entry; {}give entries with `prompt`, `messages`, `conversations` or `input_length`",
                String::from_iter(notes)
            );
        }
        match self.untimed.take() {
            Some((problem, _)) if survey.is_replay || matches!(self.reading.replaying, Replaying::Yes(_)) => {
                return Err(problem);
            }
            Some((_, true)) => {
                survey.remarks.push("its timestamps are not followed; set `rate: trace` to replay it".to_owned())
            }
            _ => {}
        }
        let mut starts = vec![0.0; self.turns.len()];
        for record in records.iter().rev().filter(|_| survey.is_replay) {
            starts[record.conversation as usize] = record.seconds;
        }
        let start = |record: &Shelved| starts[record.conversation as usize];
        records.sort_unstable_by(|a, b| {
            start(a).total_cmp(&start(b)).then((a.conversation, a.start).cmp(&(b.conversation, b.start)))
        });
        let mut first = 0;
        conversations.reserve_exact(self.turns.len());
        for own in records.chunk_by(|a, b| a.conversation == b.conversation) {
            conversations.push((first, self.turns[own[0].conversation as usize]));
            first += own.len() as u32;
        }
        survey.conversations = conversations.len();
        survey.seconds = records.iter().map(|record| record.seconds - records[0].seconds).fold(0.0, f64::max);
        self.check_settings()?;
        Ok(self.dataset)
    }
}

fn cannot_keep(error: std::io::Error) -> String {
    format!("cannot write a temporary file: {error}")
}
