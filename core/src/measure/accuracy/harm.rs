//! Whether a launch's answers are shown to hold, shown to be worse, or neither.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::divergence::{Closeness, Distance};
use super::scored::Mark;
use crate::base::stats::chance_of_losing;

/// About as many as the pairs of one validation can ask.
pub const MOST_FURTHER_QUESTIONS: u32 = 12_000;

/// Of the one test over all boots of a validation.
const LEVEL_OF_HARM: f64 = 0.015;

/// A drop that is this unlikely must be settled by more questions, however close the next tokens are.
const LEVEL_OF_DOUBT: f64 = 0.04;

/// Standard errors. It is more than a single look at 95% would need, since questions are added until the bound holds.
const BOUND_ERRORS: f64 = 2.0;

/// Rounding changes about a tenth of parity's replies of four tokens.
const MOST_DEPARTURE: f64 = 1.0 / 3.0;

/// With fewer right answers there is too little to lose.
const FEWEST_RIGHT: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Harm {
    Harmless,
    NotShown,
    Harmed,
}

crate::base::text::display_as_serialized!(Harm);

/// Two launches' marks over any number of boots. The question is the unit, since boots mostly repeat their answers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    pub questions: usize,
    /// The baseline's right answers, as a mean over its boots.
    pub right: f64,
    pub lost: usize,
    pub gained: usize,
    /// The share of answers that were lost, less those gained, and the most that this could credibly be.
    pub drop: f64,
    pub most_drop: f64,
    /// Whether the questions are warmlap's own. Shares are then of the baseline's right answers.
    pub generated: bool,
}

fn shares_right<'a>(marks: impl Iterator<Item = &'a (String, Mark)>) -> BTreeMap<&'a str, f64> {
    let mut counts = BTreeMap::<&str, [f64; 2]>::new();
    for (id, mark) in marks.filter(|(_, mark)| *mark != Mark::Failed) {
        let [right, asked] = counts.entry(id).or_default();
        (*right, *asked) = (*right + f64::from(*mark == Mark::Right), *asked + 1.0);
    }
    counts.into_iter().map(|(id, [right, asked])| (id, right / asked)).collect()
}

impl Changes {
    /// `None` if no question was answered by both.
    pub fn between<'a>(
        baseline: impl Iterator<Item = &'a (String, Mark)>,
        ours: impl Iterator<Item = &'a (String, Mark)>,
        generated: bool,
    ) -> Option<Self> {
        let (baseline, ours) = (shares_right(baseline), shares_right(ours));
        let both: Vec<(f64, f64)> =
            baseline.iter().filter_map(|(id, theirs)| Some((*theirs, theirs - ours.get(id)?))).collect();
        let (right, drops) = (both.iter().map(|(theirs, _)| theirs).sum::<f64>(), both.iter().map(|(_, drop)| *drop));
        let (net, whole) = (drops.clone().sum::<f64>(), if generated { right.max(1.0) } else { both.len() as f64 });
        // Two more changes than were seen keep the bound honest where there were none.
        let error = (drops.clone().map(|drop| drop * drop).sum::<f64>() + 2.0).sqrt();
        (!both.is_empty()).then(|| Self {
            questions: both.len(),
            right,
            lost: drops.clone().filter(|&drop| drop > 0.0).count(),
            gained: drops.filter(|&drop| drop < 0.0).count(),
            drop: net / whole,
            most_drop: (net + BOUND_ERRORS * error) / whole,
            generated,
        })
    }

    fn is_worse(&self, max_drop: f64, level: f64) -> bool {
        self.drop > max_drop + 1e-9 && chance_of_losing(self.lost, self.gained) < level
    }

    /// Whether so many further questions could still bring the bound under `max_drop`.
    pub fn may_clear(&self, max_drop: f64, further: usize) -> bool {
        let (growth, doubt) = (1.0 + further as f64 / self.questions as f64, self.most_drop - self.drop);
        self.right * growth >= FEWEST_RIGHT && self.drop - doubt / 2.0 + doubt / growth.sqrt() <= max_drop
    }
}

impl std::fmt::Display for Changes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { questions, lost, gained, .. } = self;
        let (kind, most) = (if self.generated { "generated " } else { "" }, 100.0 * self.most_drop.max(0.0));
        write!(
            formatter,
            "of {questions} {kind}questions it lost {lost} right answers and gained {gained}, so it loses at most \
             {most:.1}% of the answers"
        )
    }
}

/// The fields of a report's `accuracy` that say whether the answers hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Assurance {
    /// Absent for the baseline.
    pub finding: Option<Harm>,
    /// What the finding rests on, in a sentence.
    pub grounds: Option<String>,
    /// The mean Kullback-Leibler divergence of its next-token distributions from the baseline's, in nats.
    pub divergence: Option<f64>,
    pub next_tokens: Option<Distance>,
    /// The same for the baseline's second pass against its first.
    pub baseline_next_tokens: Option<Distance>,
    pub closeness: Option<Closeness>,
    pub changes: Option<Changes>,
}

impl Assurance {
    /// A first token comes from prefill, so a change to decoding alone shows only in the `departure` of whole replies.
    pub fn of(
        distance: Option<Distance>,
        noise: Option<Distance>,
        departure: f64,
        changes: Option<Changes>,
        max_drop: f64,
    ) -> Self {
        let closeness = distance.map(|distance| distance.closeness(noise.as_ref()));
        let decodes_otherwise = closeness == Some(Closeness::Close) && departure > MOST_DEPARTURE;
        let closeness = if decodes_otherwise { Some(Closeness::Moved) } else { closeness };
        let is_worse = |level| changes.is_some_and(|changes| changes.is_worse(max_drop, level));
        // A launch that gave no next tokens where the baseline did could be any distance away.
        let may_be_far = closeness.map_or(noise.is_some(), |closeness| closeness == Closeness::Far);
        let is_cleared = changes
            .is_some_and(|it| it.most_drop <= max_drop && it.right >= FEWEST_RIGHT && !(it.generated && may_be_far));
        let finding = match closeness {
            _ if is_worse(LEVEL_OF_HARM) => Harm::Harmed,
            _ if is_cleared => Harm::Harmless,
            Some(Closeness::Close) if !is_worse(LEVEL_OF_DOUBT) => Harm::Harmless,
            _ => Harm::NotShown,
        };
        let moved = match (distance, closeness) {
            (Some(distance), _) if decodes_otherwise => {
                format!(
                    "{distance}, but {:.0}% of its short replies continue differently from the baseline's",
                    100.0 * departure
                )
            }
            (Some(distance), Some(Closeness::Close)) => format!("{distance}, which is within rounding error"),
            (Some(distance), _) => format!("{distance}, which is more than rounding error"),
            _ => "its next tokens could not be compared with the baseline's".to_owned(),
        };
        Self {
            finding: Some(finding),
            grounds: Some(changes.map_or(moved.clone(), |changes| format!("{moved}; {changes}"))),
            divergence: distance.and_then(|distance| Some(distance.kl?[0])),
            next_tokens: distance,
            baseline_next_tokens: noise,
            closeness,
            changes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOSE: Distance = Distance { prefixes: 96, changed: 1, kl: Some([0.002, 0.0002]) };
    const MOVED: Distance = Distance { kl: Some([0.03, 0.003]), ..CLOSE };
    const FAR: Distance = Distance { kl: Some([0.2, 0.02]), ..CLOSE };

    /// The same answers on each of three boots.
    fn changes(questions: usize, lost: usize, generated: bool) -> Option<Changes> {
        let marks = |lost| {
            Vec::from_iter((0..questions).map(|id| (id.to_string(), if id < lost { Mark::Wrong } else { Mark::Right })))
        };
        let [baseline, ours] = [0, lost].map(marks);
        Changes::between(
            baseline.iter().cycle().take(3 * questions),
            ours.iter().cycle().take(3 * questions),
            generated,
        )
    }

    fn finding(distance: Option<Distance>, changes: Option<Changes>, max_drop: f64) -> Harm {
        Assurance::of(distance, None, 0.1, changes, max_drop).finding.unwrap()
    }

    #[test]
    fn seven_lost_and_none_gained_is_harm_and_three_lost_on_three_boots_is_not_nine() {
        assert_eq!(
            [7, 5, 3].map(|lost| finding(Some(CLOSE), changes(200, lost, false), 0.0)),
            [Harm::Harmed, Harm::NotShown, Harm::Harmless]
        );
    }

    #[test]
    fn a_launch_that_moved_needs_enough_questions_and_a_far_one_needs_the_users_own() {
        assert_eq!([None, Some(MOVED), Some(FAR)].map(|distance| finding(distance, None, 0.01)), [Harm::NotShown; 3]);
        assert_eq!(
            [200, 400].map(|asked| finding(Some(MOVED), changes(asked, 0, true), 0.01)),
            [Harm::NotShown, Harm::Harmless]
        );
        assert_eq!(
            [true, false].map(|generated| finding(Some(FAR), changes(400, 0, generated), 0.01)),
            [Harm::NotShown, Harm::Harmless]
        );
    }

    #[test]
    fn the_same_first_tokens_do_not_clear_a_launch_that_decodes_otherwise() {
        let finding = |changes| Assurance::of(Some(CLOSE), None, 0.5, changes, 0.01).finding.unwrap();
        let findings = [None, changes(400, 0, true), changes(400, 40, true)].map(finding);
        assert_eq!(findings, [Harm::NotShown, Harm::Harmless, Harm::Harmed]);
    }
}
