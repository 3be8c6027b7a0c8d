//! Reads the results of an accuracy command: lm-evaluation-harness's files, or a plain `{"accuracy": 0.9}`.

use serde_json::Value;

use super::scored::{Mark, Score, TaskRun};
use crate::document::plain_text;

/// Stand for the booted server and for the folder in which results are looked for.
pub const URL: &str = "{url}";
pub const MODEL: &str = "{model}";
pub const OUTPUT: &str = "{output}";
pub const CONCURRENCY: &str = "{concurrency}";

/// The scores in one JSON document, if it has any. `protocol` says what was run.
pub fn scores(results: &Value, protocol: &str) -> Vec<Score> {
    let count = |value: &Value| value.as_u64().map(|count| count as usize);
    let share = |value: &Value| value.as_f64().filter(|score| (0.0..=1.0).contains(score));
    let Some(tasks) = results["results"].as_object() else {
        let questions = ["questions", "total", "n"].iter().find_map(|key| count(&results[key]));
        return ["accuracy", "score"]
            .iter()
            .filter_map(|&key| Some(Score::new(key, share(&results[key])?, questions, protocol)))
            .collect();
    };
    let mut scores = Vec::new();
    for (task, figures) in tasks {
        let questions = count(&results["n-samples"][task]["effective"]).or(count(&figures["sample_len"]));
        let shots = results["n-shot"][task].as_u64().map(|shots| format!("{shots}-shot; ")).unwrap_or_default();
        for (key, value) in figures
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !key.contains("_stderr") && !key.starts_with("sample"))
        {
            let metric = key.split(',').next().unwrap_or(key);
            let is_higher_better = results["higher_is_better"][task][metric] != false;
            scores.extend(
                share(value)
                    .filter(|_| is_higher_better)
                    .map(|score| Score::new(format!("{task} {key}"), score, questions, format!("{shots}{protocol}"))),
            );
        }
    }
    scores
}

/// The scores of all result files. Where there are several, a plain score is named after its file.
pub fn merge(by_file: Vec<(String, Vec<Score>)>) -> Option<Vec<Score>> {
    let are_several = by_file.len() > 1;
    let named = by_file.into_iter().flat_map(|(file, scores)| {
        let name = move |score: Score| {
            if are_several && !score.name.contains(' ') {
                Score { name: format!("{file} {}", score.name), ..score }
            } else {
                score
            }
        };
        scores.into_iter().map(name)
    });
    Some(named.collect::<Vec<_>>()).filter(|scores| !scores.is_empty())
}

/// Puts the wanted score first. `samples` gives the rows of a task's `--log_samples` file.
pub fn task_run(mut scores: Vec<Score>, wanted: Option<&str>, samples: impl FnOnce(&str) -> Vec<Value>) -> TaskRun {
    let Some(position) = scores.iter().position(|score| wanted.is_none_or(|wanted| score.name.contains(wanted))) else {
        let names: Vec<&str> = scores.iter().map(|score| score.name.as_str()).collect();
        return TaskRun::failed(format!(
            "none of its scores is {}; set accuracy.metric to one of {names:?}",
            wanted.unwrap_or_default()
        ));
    };
    scores[..=position].rotate_right(1);
    let (task, key) = scores[0].name.split_once(' ').unwrap_or_default();
    let (metric, filter) = key.split_once(',').unwrap_or((key, "none"));
    let mark = |row: &Value| {
        let mark = match row[metric].as_f64().or(row[metric].as_bool().map(f64::from))? {
            1.0 => Mark::Right,
            0.0 if row["filtered_resps"][0] == "[invalid]" => Mark::Unparsed,
            0.0 => Mark::Wrong,
            _ => return None,
        };
        Some((plain_text(row.get("doc_id")?), mark))
    };
    let rows = samples(task);
    // A metric with partial credit cannot be paired as right or wrong.
    let marks = rows
        .iter()
        .filter(|row| row["filter"].as_str().is_none_or(|own| own == filter))
        .map(mark)
        .collect::<Option<_>>();
    TaskRun { marks: marks.unwrap_or_default(), scores, error: None }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_lm_evals_results_and_the_samples_of_the_chosen_filter() {
        let results = json!({
            "results": {"qa": {"alias": "qa", "sample_len": 1, "exact_match,strict": 0.5, "exact_match_stderr,strict": 0.1, "exact_match,flexible": 1.0}},
            "n-samples": {"qa": {"effective": 2}}, "n-shot": {"qa": 5},
        });
        let row = |id, filter, score| json!({"doc_id": id, "filter": filter, "exact_match": score});
        let rows = |task: &str| {
            if task == "qa" {
                vec![row(0, "strict", 0.0), row(0, "flexible", 1.0), row(1, "flexible", 1.0)]
            } else {
                vec![]
            }
        };
        let run = task_run(scores(&results, "lm_eval"), Some("flexible"), rows);
        assert_eq!(
            Vec::from_iter(run.scores.iter().map(|score| score.name.as_str())),
            ["qa exact_match,flexible", "qa exact_match,strict"]
        );
        assert_eq!(
            (run.scores[0].questions, run.scores[0].protocol.as_str(), run.counts().unwrap().right),
            (Some(2), "5-shot; lm_eval", 2)
        );
        assert!(task_run(scores(&results, ""), Some("bleu"), rows).error.unwrap().contains("qa exact_match,strict"));
    }

    #[test]
    fn every_result_file_counts() {
        let file = |name: &str| (name.to_owned(), scores(&json!({"accuracy": 0.9}), ""));
        let names = |files| Vec::from_iter(merge(files).unwrap().into_iter().map(|score| score.name));
        assert_eq!(
            (names(vec![file("a"), file("b")]), names(vec![file("a")])),
            (vec!["a accuracy".into(), "b accuracy".into()], vec!["accuracy".into()])
        );
    }

    #[test]
    fn a_plain_score_must_be_a_share() {
        assert_eq!(scores(&json!({"accuracy": 0.9, "questions": 50}), "")[0].questions, Some(50));
        assert_eq!(scores(&json!({"accuracy": 90}), ""), []);
    }
}
