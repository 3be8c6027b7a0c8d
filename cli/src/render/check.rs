//! What `check` found.

use console::style;
use warmlap_core::planner::Forecast;
use warmlap_core::report::Check;
use warmlap_core::spec::Source;
use warmlap_core::text;

pub fn check(check: &Check) -> String {
    let gpus = check.baseline.gpus.map_or("whatever GPUs the node has".to_owned(), |count| text::count(count, "GPU"));
    let mut lines = vec![format!("{}: {} on {gpus}; {}", style(&check.name).bold(), check.engine, check.workload)];
    let (values, launches): (Vec<_>, Vec<_>) =
        check.variants.iter().partition(|launch| launch.source == Some(Source::Space) && launch.cause.is_none());
    for launch in [&check.baseline].into_iter().chain(launches) {
        let origin = if launch.source == Some(Source::Playbook) { " (playbook)" } else { "" };
        let image = launch.launch.image.as_ref().map(|image| format!(" in {image}")).unwrap_or_default();
        lines.push(format!("\n{}{origin}{image}\n  {}", style(&launch.name).bold(), launch.launch.command));
        lines.extend(launch.cause.iter().map(|cause| format!("  {} {cause}", style("would not boot:").red())));
    }
    if let Some(size) = check.space_size {
        let size = if size < 1e9 { size.to_string() } else { format!("{size:.1e}") };
        let changes: Vec<&str> = values.iter().map(|value| value.change.as_str()).collect();
        lines.push(format!(
            "\n{}: {size} launches before constraints, from\n  {}",
            style("space").bold(),
            changes.join("; ")
        ));
    }
    if check.playbook && !check.probed {
        lines.push("\nThe playbook has more ideas that depend on the node and the model; --probe shows those for this machine.".to_owned());
    }
    lines.push(format!("\n{}\n", forecast(&check.forecast)));
    lines.extend(check.warnings.iter().map(|warning| format!("{} {warning}", style("warning:").yellow())));
    lines.join("\n")
}

fn forecast(forecast: &Forecast) -> String {
    let parts = [
        (forecast.search_boots, "for the search"),
        (forecast.validation_boots, "at most for validation"),
        (forecast.sweep_boots, "for the sweep"),
    ];
    let parts: Vec<String> =
        parts.iter().filter(|(boots, _)| *boots > 0).map(|(boots, purpose)| format!("{boots} {purpose}")).collect();
    let advice = match (forecast.validation_boots, forecast.sweep_boots) {
        (0, 0) => " At that pace there would be no verdict.",
        (4, _) => " Two pairs prove only a very large gain.",
        _ if !forecast.fits_sweep => " The sweep would lose its highest levels.",
        _ => "",
    };
    format!(
        "If a boot takes {} and a round {} (--boot-time, --round-time), the budget buys {}{}{}.{advice}",
        forecast.assumed.boot,
        forecast.assumed.round,
        text::count(forecast.boots, "boot"),
        if parts.is_empty() { "" } else { ": " },
        parts.join(", ")
    )
}
