//! The parity probes. They are model-written, and easy enough for a model of 135 million parameters, so that
//! a healthy engine answers them the same way whatever its kernels and batch sizes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measure::workload::random_words;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProbeKind {
    /// A short continuation with one likely answer.
    Recall,
    /// A value to be copied from a context as long as the workload's.
    Copy,
    /// Free text, checked only for being degenerate.
    Prose,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ParityProbe {
    pub id: String,
    pub kind: ProbeKind,
    pub prompt: String,
    pub expected: Option<String>,
    pub max_tokens: u32,
}

pub const RECALL: [(&str, &str); 40] = [
    ("The capital of France is", "Paris"),
    ("The capital of Japan is", "Tokyo"),
    ("The capital of Italy is", "Rome"),
    ("The capital of Germany is", "Berlin"),
    ("The capital of Spain is", "Madrid"),
    ("The capital of Russia is", "Moscow"),
    ("The Eiffel Tower is in Paris,", "France"),
    ("The capital of Greece is", "Athens"),
    ("Monday, Tuesday, Wednesday,", "Thursday"),
    ("Thursday, Friday, Saturday,", "Sunday"),
    ("January, February, March,", "April"),
    ("July, August, September, October,", "November"),
    ("one, two, three, four,", "five"),
    ("five, six, seven, eight,", "nine"),
    ("first, second, third, fourth,", "fifth"),
    ("11, 12, 13, 14, 15,", "16"),
    ("10, 20, 30, 40, 50,", "60"),
    ("2, 4, 6, 8,", "10"),
    ("The four seasons are spring, summer, autumn and", "winter"),
    ("The four directions are north, south, east and", "west"),
    ("The colors of the rainbow are red, orange, yellow,", "green"),
    ("Plants take in carbon", "dioxide"),
    ("Romeo and Juliet was written by William", "Shakespeare"),
    ("The theory of relativity was developed by Albert", "Einstein"),
    ("The laws of motion were discovered by Sir Isaac", "Newton"),
    ("The first president of the United States was George", "Washington"),
    ("The Mona Lisa was painted by Leonardo da", "Vinci"),
    ("On the Origin of Species was written by Charles", "Darwin"),
    ("The Earth revolves around the", "Sun"),
    ("The largest ocean on Earth is the", "Pacific"),
    ("The highest mountain on Earth is Mount", "Everest"),
    ("The opposite of hot is", "cold"),
    ("DNA stands for deoxyribonucleic", "acid"),
    ("CPU stands for central processing", "unit"),
    ("import numpy as np\nimport pandas as", "pd"),
    ("public static void", "main"),
    ("The United States of", "America"),
    ("apple river candle. apple river candle. apple river", "candle"),
    ("The dog is called Rufus. Everyone loves the dog called", "Rufus"),
    ("stone cloud tiger lamp, stone cloud tiger lamp, stone cloud", "tiger"),
];

const PROSE: [&str; 3] = [
    "Once upon a time, in a small village by the sea, there lived",
    "The water cycle is the process by which",
    "To bake a loaf of bread, you first need to",
];

/// A phrase, and the word that follows it once in the context.
const PLANTED: [(&str, &str); 10] = [
    ("Captain Zorba", "Lemon"),
    ("Doctor Quill", "Marble"),
    ("Professor Yuki", "Falcon"),
    ("General Oskar", "Pepper"),
    ("Madame Inez", "Copper"),
    ("Admiral Tess", "Maple"),
    ("Sister Wanda", "Rocket"),
    ("Judge Ravi", "Velvet"),
    ("Mayor Hugo", "Tiger"),
    ("Chef Nadia", "Winter"),
];

/// About what the planted names and the question take.
const PLANTED_TOKENS: u32 = 80;

/// About the longest prompt of [`all`].
pub fn most_tokens(isl: u32) -> u32 {
    isl.max(PLANTED_TOKENS)
}

/// The probes for a workload whose prompts have `isl` tokens.
pub fn all(isl: u32) -> Vec<ParityProbe> {
    let probe = |kind, id: String, prompt: String, expected: Option<&str>, max_tokens| ParityProbe {
        id,
        kind,
        prompt,
        expected: expected.map(str::to_owned),
        max_tokens,
    };
    // A little shorter than the workload's prompts, so that it fits wherever they do.
    let gap = (isl - isl / 16).saturating_sub(PLANTED_TOKENS) as usize / PLANTED.len();
    let context: String = (0..)
        .zip(PLANTED)
        .map(|(seed, (phrase, word))| format!("{phrase} {word}{}.\n", random_words(seed, gap)))
        .collect();

    let recall = RECALL
        .iter()
        .map(|&(prompt, word)| probe(ProbeKind::Recall, prompt.to_owned(), prompt.to_owned(), Some(word), 4));
    let copy = PLANTED.iter().map(|&(phrase, word)| {
        probe(ProbeKind::Copy, format!("… {phrase}"), format!("{context}{phrase}"), Some(word), 4)
    });
    let prose = PROSE.iter().map(|&prompt| probe(ProbeKind::Prose, prompt.to_owned(), prompt.to_owned(), None, 20));
    // The slow ones first, so that the short ones fill the other streams meanwhile.
    prose.chain(copy).chain(recall).collect()
}
