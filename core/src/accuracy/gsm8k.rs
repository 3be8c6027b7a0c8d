//! GSM8K and any other question-and-answer file, asked and marked as lm-evaluation-harness does.

use std::io::BufRead;

use serde::{Deserialize, Serialize};

use super::Questions;
use super::scored::{Mark, Score, TaskRun};
use crate::digest::Digest;
use crate::document::{Problem, plain_text};
use crate::workload::records::Records;
use crate::workload::{Api, Uploaded};

/// The test split of GSM8K (Cobbe et al., 2021; MIT licence).
pub const URL: &str =
    "https://raw.githubusercontent.com/openai/grade-school-math/master/grade_school_math/data/test.jsonl";
const DIGEST: &str = "sha256:3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14";

pub const MOST_QUESTIONS: u32 = 100_000;
const MOST_KEPT_BYTES: usize = 128 << 20;

pub const STOPS: [&str; 3] = ["Question:", "</s>", "<|im_end|>"];

/// The room for a reply, and then for one that was cut off while it reasoned.
pub const TOKEN_LADDER: [u32; 3] = [1024, 4096, 16_384];

const MARKER: &str = "#### ";

/// Model-written, so that no second file is needed.
const EXAMPLES: [(&str, &str); 5] = [
    (
        "A baker makes 7 trays of 12 rolls and sells 59 of the rolls. How many rolls are left?",
        "The baker makes 7 * 12 = 84 rolls.\nAfter selling 59, there are 84 - 59 = 25 left.\n#### 25",
    ),
    (
        "A train ticket costs $18 and a bus ticket costs a third of that. What do 2 train tickets and 4 bus tickets cost?",
        "A bus ticket costs 18 / 3 = $6.\nThe train tickets cost 2 * 18 = $36.\nThe bus tickets cost 4 * 6 = $24.\nTogether that is 36 + 24 = $60.\n#### 60",
    ),
    (
        "A tank holds 400 litres and is 35% full. A pump adds 20 litres a minute. How many minutes does it take to fill the tank?",
        "The tank has 400 * 0.35 = 140 litres.\nIt needs 400 - 140 = 260 more.\nThat takes 260 / 20 = 13 minutes.\n#### 13",
    ),
    (
        "A library lends 150 books on Monday, twice as many on Tuesday, and 40 fewer on Wednesday than on Tuesday. How many books does it lend in all?",
        "On Tuesday it lends 2 * 150 = 300 books.\nOn Wednesday it lends 300 - 40 = 260.\nIn all it lends 150 + 300 + 260 = 710.\n#### 710",
    ),
    (
        "A gardener earns $15 an hour and works 6 hours a day, 5 days a week. How much does the gardener earn in 4 weeks?",
        "A week has 6 * 5 = 30 working hours.\nThat earns 30 * 15 = $450.\nFour weeks earn 4 * 450 = $1800.\n#### 1800",
    ),
];

/// The dataset when none is named.
pub fn official() -> Uploaded {
    Uploaded { digest: Digest::try_from(DIGEST.to_owned()).expect("it is a digest"), path: "GSM8K test".to_owned() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    /// The first number after `#### `.
    StrictMatch,
    /// The last number.
    FlexibleExtract,
}

crate::text::display_as_serialized!(Filter);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Question {
    pub question: String,
    /// The final answer alone.
    pub answer: String,
}

/// The first `limit` questions of a file.
pub fn read(source: impl BufRead, limit: u32) -> Result<Vec<Question>, Problem> {
    let (mut questions, mut kept_bytes) = (Vec::new(), 0);
    for record in Records::new(source).take(limit as usize) {
        let record = record?;
        let field = |keys: &[&str]| {
            let text = record.get(keys).filter(|value| !value.is_array() && !value.is_object()).map(plain_text);
            text.filter(|text| !text.trim().is_empty())
                .ok_or_else(|| record.lacks(&format!("`{}` with text or a number", keys[0])))
        };
        let (question, answer) =
            (field(&["question", "problem", "prompt", "input"])?, field(&["answer", "target", "output"])?);
        kept_bytes += question.len();
        if kept_bytes > MOST_KEPT_BYTES {
            return Err(record
                .problem(format!("the questions may take at most {} MiB; set a lower limit", MOST_KEPT_BYTES >> 20)));
        }
        questions.push(Question { question, answer: final_answer(&answer) });
    }
    if questions.is_empty() {
        Err(Problem::new("it has no questions; give JSON objects with `question` and `answer`"))
    } else {
        Ok(questions)
    }
}

/// Spreadsheets and data frames write the number 18 as `18.0`.
fn final_answer(written: &str) -> String {
    let answer = written.rsplit(MARKER.trim_end()).next().unwrap_or_default().trim();
    answer.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(answer).to_owned()
}

/// What came back for one question.
pub struct Reply {
    pub text: String,
    /// Judged by the count of tokens, since one engine says `stop` even then.
    pub is_cut_off: bool,
}

/// One question's outcome, as `--records` keeps it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Graded {
    pub id: String,
    pub mark: Mark,
    pub scores: ByFilter,
    pub extracted: Option<String>,
    pub expected: String,
    /// The text, or why the request failed.
    pub reply: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ByFilter {
    strict_match: bool,
    flexible_extract: bool,
}

impl ByFilter {
    fn get(self, filter: Filter) -> bool {
        if filter == Filter::StrictMatch { self.strict_match } else { self.flexible_extract }
    }
}

impl Question {
    pub fn prompt(&self) -> String {
        let examples: String =
            EXAMPLES.iter().map(|(question, answer)| format!("Question: {question}\nAnswer: {answer}\n\n")).collect();
        format!("{examples}Question: {}\nAnswer:", self.question)
    }

    pub fn grade(&self, id: usize, reply: Result<Reply, String>, settings: &Questions) -> Graded {
        let mut graded = Graded {
            id: id.to_string(),
            mark: Mark::Failed,
            scores: ByFilter::default(),
            extracted: None,
            expected: self.answer.clone(),
            reply: String::new(),
        };
        let reply = match reply {
            Ok(reply) => reply,
            Err(error) => return Graded { reply: error, ..graded },
        };
        let expected = normalise(&self.answer);
        let is_numeric = expected.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
        let (answer, has_ended) = own_answer(&reply.text, settings.api, is_numeric);
        let is_unfinished = reply.is_cut_off && !has_ended;
        let marked = if is_numeric {
            marked_number(answer)
        } else {
            answer.split(MARKER).nth(1).and_then(|rest| rest.lines().next())
        };
        let last = match () {
            // The last number of an unfinished reply is a step on the way.
            () if is_unfinished => marked,
            () if is_numeric => last_number(answer),
            () => marked.or(answer.lines().rfind(|line| !line.trim().is_empty())),
        };
        let is_expected = |found: &str| normalise(found) == expected;
        // Case matters for a single letter, or every "a" would be the choice A.
        let concludes = |line: &str| {
            let line = line.trim_end_matches(['.', '*', '!', ')', ' ']);
            let before = if expected.len() == 1 {
                line.strip_suffix(&self.answer).map(str::to_owned)
            } else {
                normalise(line).strip_suffix(&expected).map(str::to_owned)
            };
            !is_numeric && marked.is_none() && before.is_some_and(|before| before.ends_with([' ', '*', '(']))
        };
        graded.scores = ByFilter {
            strict_match: marked.is_some_and(is_expected),
            flexible_extract: last.is_some_and(|found| is_expected(found) || concludes(found)),
        };
        graded.extracted = if settings.filter == Filter::StrictMatch { marked } else { last }.map(str::to_owned);
        graded.mark = match graded.extracted {
            Some(_) if graded.scores.get(settings.filter) => Mark::Right,
            Some(_) => Mark::Wrong,
            None if is_unfinished => Mark::Truncated,
            None => Mark::Unparsed,
        };
        Graded { reply: reply.text, ..graded }
    }
}

/// A reply without its reasoning or any question that it went on to invent, and whether it got that far.
fn own_answer(reply: &str, api: Api, is_numeric: bool) -> (&str, bool) {
    let answer = reply.rsplit("</think>").next().unwrap_or(reply);
    let answer = answer.split("<think>").next().unwrap_or(answer);
    // A chat model may start by repeating the question that it was asked.
    let stops = STOPS.iter().flat_map(|stop| answer.match_indices(stop)).map(|(at, _)| at);
    let end = stops
        .filter(|&at| {
            api == Api::Completions
                || answer[..at].contains(if is_numeric { char::is_numeric } else { char::is_alphanumeric })
        })
        .min();
    (&answer[..end.unwrap_or(answer.len())], end.is_some())
}

/// The number that `text` starts with, made of an optional minus and these characters.
fn leading<'a>(text: &'a str, symbols: &str) -> Option<&'a str> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || symbols.contains(c));
    (rest.len() < unsigned.len()).then(|| &text[..text.len() - rest.len()])
}

fn marked_number(answer: &str) -> Option<&str> {
    answer.match_indices(MARKER).find_map(|(at, _)| leading(&answer[at + MARKER.len()..], ".,"))
}

fn last_number(mut answer: &str) -> Option<&str> {
    let mut last = None;
    while let Some(first) = answer.chars().next() {
        let found = leading(answer, "$.,");
        // Punctuation alone, such as an ellipsis, is no number.
        last = found.filter(|number| number.contains(|c: char| c.is_ascii_digit())).or(last);
        answer = &answer[found.map_or(first.len_utf8(), str::len)..];
    }
    last
}

fn normalise(answer: &str) -> String {
    let plain = answer.trim().replace([',', '$'], "").to_lowercase();
    plain.strip_suffix('.').map_or(plain.clone(), str::to_owned)
}

/// The scores under both filters, the gate's first. A failed request scores as no answer, and marks the run incomplete.
pub fn summarise(graded: &[Graded], settings: &Questions) -> TaskRun {
    let room = settings.max_tokens.map_or_else(
        || format!("{} tokens, or up to {} while reasoning", TOKEN_LADDER[0], TOKEN_LADDER[2]),
        |most| format!("{most} tokens"),
    );
    let (questions, name) = (graded.len(), crate::text::base_name(&settings.dataset.path));
    let protocol = format!(
        "first {questions} of {name}; {} built-in examples; {} API; greedy; {room}",
        EXAMPLES.len(),
        settings.api
    );
    let mut filters = [Filter::StrictMatch, Filter::FlexibleExtract];
    filters.sort_by_key(|&filter| filter != settings.filter);
    let score = |filter| {
        let right = graded.iter().filter(|graded| graded.scores.get(filter)).count();
        Score::new(format!("gsm8k {filter}"), right as f64 / questions as f64, Some(questions), &protocol)
    };
    let failed: Vec<&Graded> = graded.iter().filter(|graded| graded.mark == Mark::Failed).collect();
    TaskRun {
        scores: filters.map(score).into(),
        marks: graded.iter().map(|graded| (graded.id.clone(), graded.mark)).collect(),
        error: failed
            .first()
            .map(|first| format!("{} of {questions} requests failed, the first with {}", failed.len(), first.reply)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grade(answer: &str, text: &str, api: Api, is_cut_off: bool) -> (Mark, bool) {
        let settings = Questions { dataset: official(), limit: 1, api, filter: Filter::StrictMatch, max_tokens: None };
        let question =
            read(serde_json::json!({"question": "?", "answer": answer}).to_string().as_bytes(), 1).unwrap().remove(0);
        let graded = question.grade(0, Ok(Reply { text: text.to_owned(), is_cut_off }), &settings);
        (graded.mark, graded.scores.flexible_extract)
    }

    #[test]
    fn marks_strictly_and_flexibly() {
        for (text, expected) in [
            ("so\n#### 1,200.", (Mark::Right, true)),
            ("#### 1200 is the total of 3 days", (Mark::Right, false)),
            ("#### 7\n#### 1200", (Mark::Wrong, true)),
            ("#### 1200.0", (Mark::Wrong, false)),
            ("#### -1200", (Mark::Wrong, false)),
            ("#### $1200", (Mark::Unparsed, true)),
            ("It costs $1,200, then... well,, yes.", (Mark::Unparsed, true)),
            ("It is 1200.\n\nQuestion: And 5 more?\nAnswer: #### 5", (Mark::Unparsed, true)),
            ("<think>#### 7, or 8? Question: hm</think>\n#### 1200", (Mark::Right, true)),
            ("", (Mark::Unparsed, false)),
        ] {
            assert_eq!(grade("2 * 600\n#### 1,200", text, Api::Completions, false), expected, "{text}");
        }
    }

    #[test]
    fn a_reply_that_was_cut_off_is_not_a_wrong_one() {
        for (text, expected) in [
            ("first take 12", (Mark::Truncated, false)),
            ("<think>maybe #### 12", (Mark::Truncated, false)),
            ("#### 12\nand I could go on about 5", (Mark::Right, true)),
        ] {
            assert_eq!(grade("12", text, Api::Completions, true), expected, "{text}");
        }
    }

    #[test]
    fn a_chat_reply_may_repeat_the_question_and_an_answer_may_be_words() {
        assert_eq!(grade("12", "Question: 3 times 4?\nAnswer: #### 12", Api::Chat, false), (Mark::Right, true));
        assert_eq!(grade("New York", "#### new york.", Api::Completions, false), (Mark::Right, true));
        assert_eq!(grade("New York", "I think it is New York.", Api::Completions, false), (Mark::Unparsed, true));
        assert_eq!(grade("Paris", "Paris\n\nQuestion: Italy?\nAnswer: Rome", Api::Chat, false), (Mark::Unparsed, true));
        assert_eq!(grade("so\n####18.0", "#### 18", Api::Chat, false), (Mark::Right, true));
        for (answer, reply) in
            [("A", "It is a bit unclear, a"), ("no", "I have no idea, but yes"), ("1/2", "#### -1/2")]
        {
            assert!(!grade(answer, reply, Api::Chat, false).1, "{reply}");
        }
        assert_eq!(grade("York", "#### Yorkshire", Api::Completions, false), (Mark::Wrong, false));
    }
}
