//! Follows each how-to as a reader would: it saves the files, and types the commands into one shell.
//!
//! The pages show what llama.cpp gave. Here the simulated engine answers to its name, so the figures differ, and the
//! rest must not: every command succeeds, and prints the headings and the verdict that the page shows.

use std::net::TcpListener;
use std::process::Command;

use itertools::Itertools;

use super::{Page, root};
use crate::support::{Run, Scratch, WARMLAP};

/// Each gain is so large that a busy machine cannot hide it.
const LLAMA_SERVER: &str = r#"
cost=16 flags=
case $0 in *b9222*) cost=4 ;; esac
while [ $# -gt 0 ]; do
    case "$1 $2" in
        --help*) exit 1 ;;
        "-fa on" | "-t 2" | "--threads 2" | "-np 4") cost=$((cost / 4)) ;;
        "-np 1") cost=4 flags="$flags --max-batch 1" ;;
        "-ctk q4_0") flags="$flags --kv-dtype int2" ;;
        --port*) flags="$flags --port $2" ;;
    esac
    shift
done
exec warmlap sim-engine --token-ms $cost --prefill-us $((cost * 40)) --max-context 1024 $flags"#;

const SGLANG_ROUTER: &str = r#"
flags=
while [ $# -gt 0 ]; do
    case $1 in
        --help) exit 1 ;;
        --worker-urls) flags="$flags --workers" ;;
        http://*) flags="$flags $1" ;;
        --port | --policy) flags="$flags $1 $2" ;;
    esac
    shift
done
exec warmlap sim-engine $flags"#;

/// What the page must get right of a line of output, if anything.
fn claim(line: &str) -> Option<String> {
    let words = line.replace(", simulated", "").replace(" (simulated)", "").split_whitespace().join(" ");
    match words.split(' ').next()? {
        "Verdict" | "Result" | "patching" => Some(words),
        // The headings of `list`, `agents` and `series`, and a diff's files.
        "id" | "node" | "build" | "---" | "+++" => Some(words),
        // The stand-in's harm is so plain that it is rejected before a gain is measured.
        "Gain" | "Baseline" => Some("a figure".into()),
        label @ ("Change" | "Capacity" | "Evidence" | "Accuracy" | "SLOs" | "Details") => Some(label.into()),
        _ => (words.ends_with('?') || words == "Run this:").then_some(words),
    }
}

/// As a reader does, it waits until a command in the background has logged what the page shows.
fn as_typed(command: &str, shown: &str, out: &str) -> String {
    if !command.ends_with('&') {
        return format!("{{ {command}\n}} >{out} 2>&1");
    }
    let word = shown.split_whitespace().skip_while(|word| *word != "INFO").nth(1).expect("the page shows a log line");
    let wait =
        format!("for _ in $(seq 1200); do grep -qs {word} {out} && break; sleep 0.1; done; grep -q {word} {out}");
    format!("{{ {command} }} >{out} 2>&1\nstarted=\"$! $started\"\n{wait}")
}

/// It stops at the first failure, and ends what it has started.
fn shell(scratch: &Scratch, script: &str) -> Command {
    let script = format!("trap 'for id in $started; do kill $id || :; wait $id || :; done' EXIT\n{script}");
    // No other test listens on this loopback address, so the port stays free.
    let server = TcpListener::bind("127.0.0.77:0").unwrap().local_addr().unwrap().to_string();
    let mut shell = Command::new("bash");
    shell.args(["-e", "-o", "pipefail", "-c", &script]).current_dir(scratch.path("")).env_clear();
    shell.envs(scratch.warmlap(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap()));
    if script.contains("warmlap serve") {
        shell.env("WARMLAP_LISTEN", &server).env("WARMLAP_SERVER", &server);
    }
    shell
}

fn follow(how_tos: &[&str]) {
    let scratch = Scratch::new();
    for program in ["bin/llama-server", "builds/b6999/bin/llama-server", "builds/b9222/bin/llama-server"] {
        scratch.script(program, LLAMA_SERVER);
    }
    scratch.script("bin/sglang-router", SGLANG_ROUTER);
    std::os::unix::fs::symlink(WARMLAP, scratch.path("bin/warmlap")).unwrap();
    scratch.write("model.gguf", "");

    let pages = how_tos.iter().map(|name| Page::read(root().join(format!("docs/how-to/{name}.md")))).collect_vec();
    for block in pages.iter().flat_map(|page| &page.blocks) {
        block.file.as_ref().map(|file| scratch.write(file, &block.text));
    }
    let typed = pages.iter().flat_map(|page| page.blocks("console")).map(|block| &block.text).join("");
    let typed = format!("\n{typed}");
    let steps = typed.split("\n$ ").skip(1).map(|step| step.split_once('\n').unwrap_or((step, ""))).collect_vec();
    let script = steps.iter().enumerate().map(|(at, (command, shown))| as_typed(command, shown, &format!("out.{at}")));
    let run = shell(&scratch, &script.format("\n").to_string()).run();
    let printed = (0..steps.len()).map_while(|at| std::fs::read_to_string(scratch.path(&format!("out.{at}"))).ok());
    let printed = printed.collect_vec();
    assert_eq!((run.code, printed.len()), (Some(0), steps.len()), "{}{:#?}", run.stderr, printed.last());

    let mut claims = 0;
    for ((command, shown), printed) in steps.iter().zip(&printed) {
        // `check` measures nothing, but what its playbook proposes depends on the machine.
        if command.starts_with("warmlap check") && !command.contains("--probe") {
            assert!(printed.starts_with(shown.trim_end().trim_end_matches('…')), "`{command}` printed:\n{printed}");
        }
        let mut true_claims = printed.lines().filter_map(claim);
        for claimed in shown.lines().filter_map(claim) {
            assert!(true_claims.contains(&claimed), "`{command}` did not print {claimed:?} in its place:\n{printed}");
            claims += 1;
        }
    }
    assert!(claims > 0, "{how_tos:?} shows no result");
}

/// A test for each run of pages that build on each other, and one that no page is left out.
macro_rules! how_tos {
    ($($test:ident: $($page:literal),+;)+) => {
        $(#[test]
        fn $test() {
            follow(&[$($page),+]);
        })+

        #[test]
        fn every_how_to_is_followed() {
            let pages = Page::all_in(&["docs/how-to"]);
            let names = pages.iter().map(|page| page.path.file_stem().unwrap().to_str().unwrap());
            itertools::assert_equal(names.sorted(), [$($($page),+),+].into_iter().sorted());
        }
    };
}

how_tos! {
    a_first_tuning_and_its_report: "first-tuning", "read-a-report";
    judging_one_change: "judge-one-change";
    tuning_for_an_slo: "tune-for-an-slo";
    your_own_traffic: "your-own-traffic";
    sizing_a_fleet: "size-a-fleet";
    several_parts: "several-parts";
    patching_a_launch_file: "patch-your-launch-file";
    watching_builds: "watch-builds";
    a_shared_server: "shared-server";
}
