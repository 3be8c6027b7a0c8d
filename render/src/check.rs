//! What `check` found.

use console::style;
use itertools::{Itertools, chain};
use warmlap_core::base::text;
use warmlap_core::plan::{Assumed, Forecast};
use warmlap_core::report::Preview;
use warmlap_core::spec::Source;

use super::changes::commands;
use super::prediction::predictions;
use super::words::{or_blank, warning};

pub fn check(check: &Preview) -> String {
    let gpus = check.baseline.gpus.map_or("whatever GPUs the node has".to_owned(), |count| text::count(count, "GPU"));
    let mut lines = vec![format!("{}: {} on {gpus}; {}", style(&check.name).bold(), check.engine, check.workload)];
    lines.extend(check.goal.iter().map(|goal| format!("The goal is to {goal}.")));
    let (values, launches): (Vec<_>, Vec<_>) =
        check.variants.iter().partition(|launch| launch.source == Some(Source::Space) && launch.cause.is_none());
    for launch in chain([&check.baseline], launches) {
        let origin = if launch.source == Some(Source::Playbook) { " (playbook)" } else { "" };
        let image = launch
            .launch
            .image
            .as_ref()
            .filter(|_| launch.launch.parts.is_empty())
            .map(|image| format!(" in {image}"))
            .unwrap_or_default();
        let copies = or_blank(launch.launch.instances.map(|count| format!(", {count} replicas of")));
        lines.push(format!("\n{}{origin}{image}{copies}\n{}", style(&launch.name).bold(), commands(&launch.launch)));
        lines.extend(launch.cause.iter().map(|cause| format!("  {} {cause}", style("would not boot:").red())));
    }
    if let Some(size) = check.space_size {
        let size = if size < 1e9 { size.to_string() } else { format!("{size:.1e}") };
        let changes = values.iter().map(|value| &value.change).join("; ");
        lines.push(format!("\n{}: {size} launches before constraints, from\n  {changes}", style("space").bold()));
    }
    if check.playbook && !check.probed {
        lines.push("\nThe playbook has more variants that depend on the node and the model; --probe shows those for this machine.".to_owned());
    }
    if check.recipes {
        lines.push(
            "\nUp to two winners of earlier sessions of this model are tried too; --set recipes=false leaves them out."
                .to_owned(),
        );
    }
    lines.push(format!("\n{}", predictions(check)));
    lines.push(format!("\n{}\n", forecast(&check.forecast)));
    lines.extend(check.warnings.iter().map(warning));
    lines.join("\n")
}

fn forecast(forecast: &Forecast) -> String {
    let parts = [
        (forecast.search_boots, "for the search"),
        (forecast.validation_boots, "at most for validation"),
        (forecast.sweep_boots, "for the sweep"),
        (forecast.capacity_boots, "for capacity"),
    ];
    let parts = parts.iter().filter(|(boots, _)| *boots > 0).map(|(boots, why)| format!("{boots} {why}")).join(", ");
    let advice = match (forecast.validation_boots, forecast.sweep_boots) {
        (0, 0) => " At that pace there would be no verdict.",
        _ if !forecast.fits_capacity => " There would be no room to measure capacity.",
        (4, _) => " Two pairs prove only a very large gain.",
        _ if !forecast.fits_sweep => " The sweep would lose its highest levels.",
        _ => "",
    };
    let (Assumed { boot, round }, time) = (&forecast.assumed, forecast.time);
    let boots = text::count(forecast.boots, "boot") + if parts.is_empty() { "" } else { ": " } + &parts;
    let rounds = or_blank(
        (forecast.rounds_per_boot > 1).then(|| format!(" Each has about {} timed rounds.", forecast.rounds_per_boot)),
    );
    format!(
        "Nothing was timed. This assumes {boot} a boot and {round} a round; give your own with --boot-time and --round-time.\n\
         With {time} to run, the budget buys at most {boots}.{rounds}{advice}"
    )
}
