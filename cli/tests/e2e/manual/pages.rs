//! What holds for every page.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use itertools::Itertools;

use super::{Page, root};
use crate::support::{Run, Scratch};

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = Page::all();
    let is_dead = |page: &Page, link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        let Ok(target) = target.canonicalize() else { return true };
        let is_target = |other: &&Page| other.path.canonicalize().unwrap() == target;
        !anchor.is_empty() && !pages.iter().find(is_target).is_some_and(|it| it.anchors.iter().any(|own| own == anchor))
    };
    let links = pages.iter().flat_map(|page| page.links.iter().map(move |link| (page, link)));
    let dead = links.filter(|(page, link)| !link.contains("://") && is_dead(page, link));
    assert_eq!(dead.map(|(page, link)| format!("{}: {link}\n", page.path.display())).join(""), "");
}

#[test]
fn the_index_lists_every_page() {
    let index = Page::read(root().join("docs/README.md"));
    let listed = BTreeSet::from_iter(index.links.iter().map(|link| index.path.with_file_name(link)));
    let pages = Page::all_in(&["docs", "docs/how-to", "docs/reference"]).into_iter().map(|page| page.path);
    assert_eq!(pages.filter(|path| !listed.contains(path)).collect_vec(), [index.path]);
}

/// A block with a file's name is a spec only if it starts an engine. One without may be a part of a spec.
#[test]
fn every_spec_passes_check() {
    let scratch = Scratch::new();
    let request = r#"{"messages": [{"role": "user", "content": "What is a KV cache?"}]}"#;
    for dataset in ["agents.jsonl", "batch.jsonl", "rag.jsonl"] {
        scratch.write(dataset, format!("{request}\n").repeat(64));
    }
    scratch.write("checks.jsonl", r#"{"prompt": "2 + 2 =", "answer": "4"}"#);
    for folder in ["bundle", "grader", "llama.cpp", "tuning"] {
        scratch.write(&format!("{folder}/file"), "old\n");
    }
    for (patch, file) in [("fused-rope.diff", "file"), ("sampler.diff", "vllm/v1/sample/sampler.py")] {
        scratch.write(patch, format!("--- a/{file}\n+++ b/{file}\n@@ -1 +1 @@\n-old\n+new\n"));
    }
    let mut checked = 0;
    for page in Page::all() {
        for block in &page.blocks {
            let starts_engine = |line: &str| ["command:", "parts:", "from:"].iter().any(|key| line.starts_with(key));
            let is_whole = block.text.lines().any(starts_engine);
            // A page may add to a file in several blocks. The first stands alone.
            if let Some(file) = block.file.as_ref().filter(|file| !scratch.path(file).exists()) {
                scratch.write(file, &block.text);
            }
            if block.language == "yaml" && (is_whole || block.file.is_none()) {
                let command = if is_whole { "" } else { "command: vllm serve Qwen/Qwen3-32B\n" };
                scratch.write("checked.yaml", format!("{}{command}", block.text));
                let build = if block.text.contains("{build}") { &["--build", "v1"][..] } else { &[] };
                let run = scratch.warmlap(&["check", "checked.yaml"]).args(build).run();
                assert_eq!(run.code, Some(0), "{}:\n{}\n{}", page.path.display(), block.text, run.stderr);
                checked += 1;
            }
        }
    }
    assert!(checked > 30, "only {checked} specs were found");
}

/// These need GPUs or other machines, so they are only parsed: `--help` comes last, after any unknown option.
#[test]
fn every_command_has_only_options_that_exist() {
    let (scratch, mut checked) = (Scratch::new(), 0);
    for page in Page::all() {
        for text in page.blocks("sh").map(|block| block.text.replace("\\\n", " ")) {
            for line in text.lines().filter_map(|line| line.strip_prefix("warmlap ")) {
                let words = shlex::split(line).unwrap_or_else(|| panic!("{line}"));
                let own = words.iter().take_while(|word| !["--", "|", "&", "&&", ">", ">>"].contains(&word.as_str()));
                // `--advertise` takes only an address of this machine.
                let own = own.map(|word| if word.parse::<Ipv4Addr>().is_ok() { "127.0.0.1" } else { word });
                let run = scratch.warmlap(&[]).args(own).arg("--help").run();
                assert_eq!(run.code, Some(0), "{}: warmlap {line}\n{}", page.path.display(), run.stderr);
                checked += 1;
            }
        }
    }
    assert!(checked > 30, "only {checked} commands were found");
    assert_eq!(scratch.warmlap(&["tune", "--no-such-option", "--help"]).run().code, Some(2));
}
