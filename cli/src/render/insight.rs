//! What explains a report's numbers: the profile, the roofline, and where its ideas came from.

use warmlap_core::report::Report;
use warmlap_core::text::{abridge, count, shorten};

use super::Table;

const KERNELS_SHOWN: usize = 12;

pub fn profile(report: &Report) -> String {
    let Some(profile) = &report.profile else { return String::new() };
    let mut table = Table::new(["kernel", "kind", "share", "ms", "calls", "input shapes"]).dropping(&[4, 5]);
    for kernel in profile.kernels.iter().take(KERNELS_SHOWN) {
        table.row([
            shorten(kernel.name.trim_start_matches("void "), 56),
            kernel.kind.to_string(),
            format!("{:.1}%", kernel.share_pct),
            format!("{:.1}", kernel.total_ms),
            kernel.calls.to_string(),
            shorten(kernel.shapes.first().map_or("", String::as_str), 48),
        ]);
    }
    let shares: Vec<String> = profile.kinds.iter().map(ToString::to_string).collect();
    format!(
        "GPU time in {} of job {}: {}\n{table}",
        count(profile.traces.len(), "trace"),
        profile.job,
        shares.join(", ")
    )
}

pub fn roofline(report: &Report) -> String {
    let roofline = &report.roofline;
    let Some((ceiling, bound)) = roofline.ceiling.zip(roofline.bound_by.as_ref()) else {
        let why = roofline.unknown.as_ref().filter(|_| !report.evidence.gpus.is_empty());
        return why.map(|why| format!("Roofline  unknown: {why}")).unwrap_or_default();
    };
    let reached =
        roofline.reached_pct.map(|share| format!("; the best launch reaches {share:.0}% of that")).unwrap_or_default();
    format!("Roofline  {bound} caps decoding at about {ceiling:.0} tok/s{reached}")
}

pub fn origins(report: &Report) -> String {
    let replays = report
        .variants
        .iter()
        .filter_map(|entry| Some(format!("Recipe    {}: {}\n", abridge(&entry.change, 80), entry.replay?)));
    let sum = |of: fn(&warmlap_core::advisor::Consultation) -> usize| report.advisor.iter().map(of).sum::<usize>();
    let advisor = (!report.advisor.is_empty()).then(|| {
        let (added, refused, tokens) =
            (sum(|one| one.accepted.len()), sum(|one| one.refused.len()), sum(|one| one.tokens as usize));
        format!(
            "Advisor   {} added and {refused} refused, from {} and {}",
            count(added, "variant"),
            count(report.advisor.len(), "question"),
            count(tokens, "token")
        )
    });
    replays.chain(advisor).collect()
}
