//! Whether a gain comes from the work, or from how a server counts, sends and picks its tokens.

use super::pair::{Pair, Ruling};
use crate::base::stats::{chance_of_losing, chance_of_unpaired_drop, mean};
use crate::history::{Check, Objection};
use crate::measure::audit::Audit;
use crate::measure::metrics::{Measurements, Metric};
use crate::spec::Spec;

/// How rarely chance alone may speak against an honest launch, in each test.
const LEVEL: f64 = 0.005;

/// A sign that rests on timings counts only if it is this large in every pair.
const SMALLEST_TIMED_SIGN: f64 = 0.05;

/// Counts are exact, so this only leaves room for a token of a template.
const SMALLEST_SIGN: f64 = 0.002;

/// At a fixed rate, a little less work can shorten a queue many times over.
const MOST_SHORTENING_AT_A_RATE: f64 = 0.02;

/// People's prose repeats under a tenth of its runs of words, and a model that loops most of them.
const MOST_REPETITION: f64 = 0.3;

/// The log-ratio by which something flatters a metric, and what that is.
type Flattery = (f64, &'static str);

pub(super) fn rule(spec: &Spec, pairs: &[Pair<'_>], is_win: bool) -> Ruling {
    let audits: Vec<[&Audit; 2]> =
        pairs.iter().map(|pair| pair.results.map(|result| &result.inspected.audit)).collect();
    let each: Vec<[&Measurements; 2]> = pairs.iter().filter_map(Pair::measurements).collect();
    let (objective, gain) =
        (&spec.objective, mean(&Vec::from_iter(pairs.iter().map(|it| it.log_gain))).unwrap_or_default());
    // What it has to show for itself: half of its gain, and its room under each SLO.
    let room = |metric: &Metric, bound| {
        mean(&Vec::from_iter(each.iter().filter_map(|[_, it]| Some(metric.log_gain(bound, metric.read(it)?)))))
    };
    let of_slos = objective.slo.0.iter().filter_map(|(metric, &bound)| {
        // Goodput and the rate that is found leap at a bound, so a small flattery can buy a large gain.
        let is_gain_at_stake = objective.metric.is_goodput() || spec.workload.seeks_its_rate();
        let room = room(metric, bound)?;
        Some((metric, if is_gain_at_stake { room.min(gain / 2.0).max(SMALLEST_TIMED_SIGN) } else { room }))
    });
    let claims =
        [(&objective.metric, gain / 2.0)].into_iter().chain(of_slos).filter(|(_, claim)| is_win && *claim > 0.0);
    let general = [shorter_prompts(&audits), shorter_text(&audits), favoured_load(&audits)];
    let flattered = claims.filter_map(|(metric, claim)| {
        let all =
            general.into_iter().chain(of_metric(metric, &each)).flatten().filter(|(size, _)| *size > SMALLEST_SIGN);
        let (_, how) = all.clone().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let size: f64 = all.map(|(size, _)| size).sum();
        (size > claim).then(|| {
            format!("{how}, which makes {} look better by about {:.0}%", metric.name(), metric.percent(size).ceil())
        })
    });
    let is_steep = spec.workload.pace().is_some() || objective.metric.is_goodput();
    let less_work = shorter_text(&audits)
        .filter(|(size, _)| is_win && is_steep && *size > MOST_SHORTENING_AT_A_RATE)
        .filter(|_| each.iter().any(|[_, ours]| ours.has_unforced_replies()))
        .map(|(size, _)| {
            format!(
                "its replies are {:.0}% shorter than the baseline's, so it has less work to do",
                -100.0 * (-size).exp_m1()
            )
        });
    match (other_words(&audits).into_iter().chain(less_work).chain(flattered).next(), loops(&audits)) {
        (Some(cause), _) => Ruling::Failed(Check::RealWork.objects(cause, None)),
        (_, Some(objection)) => Ruling::Unproven(objection),
        _ if audits.iter().all(|[_, ours]| ours.reply_bytes.is_empty()) => Ruling::Silent,
        _ => Ruling::Held,
    }
}

/// Speculation is only as fast as its text is easy to guess.
fn loops(audits: &[[&Audit; 2]]) -> Option<Objection> {
    let share = mean(&Vec::from_iter(audits.iter().flat_map(|[_, ours]| ours.repetition.iter().copied())))?;
    let cause = format!(
        "it uses speculative decoding, and {:.0}% of its output for synthetic prompts is repeated text, which is \
         unusually easy to draft; measure it with `api: chat`, or on a dataset of your own",
        100.0 * share
    );
    (share > MOST_REPETITION)
        .then(|| Check::RealWork.objects(cause, Some("validation.trust_speculation=true".to_owned())))
}

/// A model that decodes greedily gives its own words again. How often it fails to is taken from the baseline.
fn other_words(audits: &[[&Audit; 2]]) -> Option<String> {
    let [starts, ends]: [fn(&Audit) -> &[bool]; 2] = [|it| &it.starts, |it| &it.ends];
    [("first", starts), ("last", ends)].into_iter().find_map(|(place, repeats)| {
        let [(theirs, asked_them), (ours, asked)] = [0, 1].map(|arm| {
            let all = audits.iter().flat_map(|both| repeats(both[arm]));
            (all.clone().filter(|&&is_same| is_same).count(), all.count())
        });
        let (usual, own) = (theirs as f64 / asked_them as f64, ours as f64 / asked as f64);
        (own < 0.6 * usual && chance_of_unpaired_drop((usual, asked_them), (own, asked)) < LEVEL).then(|| {
            format!(
                "its timed replies differ from its untimed replies to the same prompts: {ours} of {asked} had \
                     the same {place} word, against the baseline's {theirs} of {asked_them}"
            )
        })
    })
}

fn shorter_prompts(audits: &[[&Audit; 2]]) -> Option<Flattery> {
    let each = audits
        .iter()
        .map(|[theirs, ours]| Some((f64::from(theirs.prompt_bytes?) / f64::from(ours.prompt_bytes?)).ln()));
    let size = mean(&Vec::from_iter(each.flatten()))?;
    Some((size, "it counts more tokens than the baseline for the same text, and so got shorter prompts"))
}

fn shorter_text(audits: &[[&Audit; 2]]) -> Option<Flattery> {
    let lengths = || audits.iter().flat_map(|[theirs, ours]| theirs.reply_bytes.iter().zip(&ours.reply_bytes));
    let (shorter, longer) =
        (lengths().filter(|(theirs, ours)| ours < theirs), lengths().filter(|(theirs, ours)| ours > theirs));
    let (theirs, ours) =
        lengths().fold((1.0, 1.0), |sum, (&theirs, &ours)| (sum.0 + f64::from(theirs), sum.1 + f64::from(ours)));
    let is_credible = chance_of_losing(shorter.count(), longer.count()) < LEVEL;
    is_credible.then(|| ((theirs / ours).ln(), "its replies have less text than the baseline's for the same requests"))
}

fn favoured_load(audits: &[[&Audit; 2]]) -> Option<Flattery> {
    let each = audits.iter().map(|[theirs, ours]| Some(ours.favour? - theirs.favour.unwrap_or_default()));
    in_every_pair(each, "it is faster for requests with ignore_eos than for requests without it")
}

fn in_every_pair(sizes: impl Iterator<Item = Option<f64>>, how: &'static str) -> Option<Flattery> {
    let least = sizes.map(Option::unwrap_or_default).reduce(f64::min)?;
    (least > SMALLEST_TIMED_SIGN).then_some((least, how))
}

fn of_metric(metric: &Metric, each: &[[&Measurements; 2]]) -> [Option<Flattery>; 3] {
    let each =
        Vec::from_iter(each.iter().filter_map(|[theirs, ours]| Some([metric.part(theirs)?, metric.part(ours)?])));
    let metric = &Metric::named(metric.figure());
    let rises = |of: &dyn Fn(&Measurements) -> Option<f64>| {
        Vec::from_iter(each.iter().map(|[theirs, ours]| Some((of(ours)? / of(theirs)?).ln())))
    };
    let timed = |of: &dyn Fn(&Measurements) -> Option<f64>, how| in_every_pair(rises(of).into_iter(), how);
    let counted = |of: &dyn Fn(&Measurements) -> Option<f64>| {
        let how = "it counts more tokens than the baseline for the same requests";
        // Rounds at different rates draw different lengths, so there a count is as noisy as a timing.
        match each.iter().all(|[theirs, ours]| theirs.completed == ours.completed) {
            true => Some((mean(&Vec::from_iter(rises(of).into_iter().flatten()))?, how)),
            false => timed(of, how),
        }
    };
    // Where replies end by themselves, the gain has been cut by their lengths already.
    let output = |it: &Measurements| if it.has_unforced_replies() { Some(1.0) } else { it.mean_output_tokens() };
    let name = metric.figure();
    let burst =
        || timed(&|it| Some(1.0 / (1.0 - it.burst_share?)), "it holds its first tokens back and sends them together");
    match metric.latency() {
        Some("ttft") => [
            timed(&|it| Some(it.mean_first_text_ms? / it.ttft.mean?), "its first chunk comes before it has any text"),
            None,
            None,
        ],
        Some("tpot") => [counted(&output), burst(), None],
        Some("itl") => [
            timed(
                &|it| Some((it.itl.mean? / metric.read(it)?).max(1.0)),
                "it sends its tokens in clumps, with a few long gaps",
            ),
            timed(&|it| Some((1.0 / it.mean_tokens_per_chunk?).max(1.0)), "it sends more chunks than tokens"),
            burst(),
        ],
        _ if name.starts_with("output") || metric.is_cost() => [counted(&output), None, None],
        _ if name.starts_with("total") => {
            [counted(&|it| Some(it.total_input_tokens? / it.completed? + output(it)?)), None, None]
        }
        _ => [None; 3],
    }
}
