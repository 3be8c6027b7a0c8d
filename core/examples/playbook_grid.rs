//! Prints every distinct launch that the playbooks propose over a grid of commands, nodes, models and workloads,
//! one line of JSON each. `scripts/check-playbooks.sh` passes them through the engines' own parsers.

#[path = "../tests/core/grid.rs"]
mod grid;

fn main() {
    let mut seen = std::collections::BTreeSet::new();
    for case in grid::cases() {
        let engine = case.dialect.engine;
        for (idea, launch) in case.proposals {
            let arguments = &launch.argv[engine.head(&launch.argv).len()..];
            if seen.insert((engine.name.as_str(), arguments.to_vec())) {
                println!("{}", serde_json::json!({"engine": engine.name, "idea": idea, "arguments": arguments}));
            }
        }
    }
}
