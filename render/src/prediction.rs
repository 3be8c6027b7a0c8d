//! What the arithmetic expects of each launch that `check` found.

use itertools::chain;
use warmlap_core::base::text::abridge;
use warmlap_core::beliefs::Prediction;
use warmlap_core::report::{Preview, PreviewedLaunch};

use super::table::Table;

const MOST_ROWS: usize = 30;

fn row(launch: &PreviewedLaunch, predicted: &Prediction) -> [String; 10] {
    let Prediction { gpus, weights_gib, batch, step_ms, ttft_ms, tpot_ms, output_throughput, .. } = predicted;
    let if_it_fits = |text: String| if predicted.fits { text } else { String::new() };
    [
        abridge(&launch.name, 36),
        format!("{gpus}"),
        format!("{weights_gib:.1}"),
        if_it_fits(predicted.kv_cache_tokens.map(|tokens| format!("{tokens}")).unwrap_or_default()),
        if_it_fits(format!("{batch:.0}")),
        if_it_fits(format!("{step_ms:.1}")),
        if_it_fits(format!("{ttft_ms:.0}")),
        if_it_fits(format!("{tpot_ms:.1}")),
        if_it_fits(format!("{output_throughput:.0}")),
        if predicted.fits { predicted.limit.to_string() } else { "does not fit".to_owned() },
    ]
}

/// The baseline, and each launch of which it expects something else.
pub fn predictions(check: &Preview) -> String {
    if let Some(why) = &check.unpredicted {
        return format!("No speed is predicted, which does not stop a session. The cause: {why}.");
    }
    let differs = |launch: &&PreviewedLaunch| launch.prediction != check.baseline.prediction;
    let launches = chain([&check.baseline], check.variants.iter().filter(differs));
    let rows = Vec::from_iter(launches.filter_map(|launch| Some(row(launch, launch.prediction.as_ref()?))));
    let more =
        rows.len().checked_sub(MOST_ROWS + 1).map(|more| format!("and {} more; --json has them all\n", more + 1));
    let mut table = Table::new([
        "launch",
        "GPUs",
        "GiB a GPU",
        "KV tokens",
        "batch",
        "step ms",
        "TTFT ms",
        "TPOT ms",
        "tok/s",
        "limit",
    ])
    .dropping(&[5, 2, 4]);
    rows.into_iter().take(MOST_ROWS).for_each(|row| table.row(row));
    let heading = "Predicted from the model's config and the GPU's data sheet. A real engine can be far off";
    format!("{heading}:\n{table}{}", more.unwrap_or_default()).trim_end().to_owned()
}
