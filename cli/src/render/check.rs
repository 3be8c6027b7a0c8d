//! What `check` found.

use console::style;
use warmlap_core::report::Check;
use warmlap_core::spec::Source;
use warmlap_core::text;

pub fn check(check: &Check) -> String {
    let gpus = check.baseline.gpus.map_or("whatever GPUs the node has".to_owned(), |count| text::count(count, "GPU"));
    let mut lines = vec![format!("{}: {} on {gpus}; {}", style(&check.name).bold(), check.engine, check.workload)];
    for launch in [&check.baseline].into_iter().chain(&check.variants) {
        let origin = if launch.source == Some(Source::Playbook) { " (playbook)" } else { "" };
        let image = launch.launch.image.as_ref().map(|image| format!(" in {image}")).unwrap_or_default();
        lines.push(format!("\n{}{origin}{image}\n  {}", style(&launch.name).bold(), launch.launch.command));
        lines.extend(launch.cause.iter().map(|cause| format!("  {} {cause}", style("would not boot:").red())));
    }
    if check.playbook && !check.probed {
        lines.push("\nThe playbook has more ideas that depend on the node and the model; --probe shows those for this machine.".to_owned());
    }
    lines.push(String::new());
    lines.extend(check.warnings.iter().map(|warning| format!("{} {warning}", style("warning:").yellow())));
    lines.join("\n")
}
