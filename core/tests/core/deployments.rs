//! Specs of several parts and nodes: how they are read, wired, placed and exported.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use warmlap_core::base::node::GpuNeed;
use warmlap_core::export::{Attachment, Export, Form};
use warmlap_core::history::History;
use warmlap_core::launch::{Deployment, File, PortSet};
use warmlap_core::report::{Preview, Report};
use warmlap_core::spec::Spec;

use crate::spec;

const SPLIT: &str = "
parts:
  prefill: {command: sglang serve M --tp 8 --disaggregation-mode prefill}
  decode: {command: sglang serve M --tp 16 --disaggregation-mode decode, nodes: 2}
  router: {command: 'smg launch --pd-disaggregation --prefill {prefill.urls} --decode {decode.urls}'}
";

/// The command of each process on nodes of eight GPUs, with ports from 100 in steps of 100.
fn commands(spec: &Spec, deployment: &Deployment) -> Vec<String> {
    let (dialect, mut ports) = (spec.dialect(), (1..).map(|step| step * 100));
    let seating = dialect.seat(deployment, spec.gpus, 8).seating;
    let wire = |part, rank| dialect.of(part).wire(part, rank);
    let wired =
        Vec::from_iter(seating.0.iter().map(|it| wire(deployment.part(&it.process.part).unwrap(), it.process.rank)));
    let sets = wired.iter().map(|launch| {
        let main = ports.next().unwrap();
        PortSet { main, named: launch.port_names().into_iter().zip(main + 1..).collect() }
    });
    let addresses = Vec::from_iter((0..seating.nodes()).map(|node| format!("node{node}")));
    let posts = seating.posts(dialect, deployment, &addresses, sets.collect()).unwrap();
    wired.iter().enumerate().map(|wired| seating.fill(dialect, deployment, wired, &posts).print().command).collect()
}

fn baseline_commands(text: &str) -> Vec<String> {
    let spec = spec(text).unwrap();
    commands(&spec, &spec.baseline)
}

#[test]
fn a_job_replaces_the_users_host_and_port_and_leaves_other_braces_alone() {
    let one = |command: &str| baseline_commands(&format!("command: {command}")).remove(0);
    assert_eq!(one("vllm serve M --port=8000 --host 0.0.0.0"), "vllm serve M --port 100 --host 127.0.0.1");
    assert_eq!(one("serve --listen :{port} --log {rank}.{a.urls}"), "serve --listen :100 --log '{rank}.{a.urls}'");
    assert!(one("python -m atom.entrypoints.openai_server").ends_with("--server-port 100 --port 101"));
}

#[test]
fn tensorrt_llm_spans_nodes_through_ray_and_atom_through_data_parallelism() {
    let [head, worker] = &baseline_commands("{command: trtllm-serve M --tp_size 16, nodes: 2}")[..] else { panic!() };
    for text in ["'orchestrator_type: ray'", "RAY_ADDRESS=node0:101", "--head", "rank-0 node0 101 trtllm-serve M"] {
        assert!(head.contains(text), "{text} is not in {head}");
    }
    assert!(worker.contains("exec ray start --block") && worker.contains("rank-1 node1 node0:101 "), "{worker}");

    for command in ["trtllm-serve M --tp_size 16", "python -m atom.entrypoints.openai_server -tp 8 -dp 2"] {
        let spec = spec(&format!("{{command: {command}, nodes: 2}}")).unwrap();
        assert_eq!(spec.dialect().gpus_of_a_rank(&spec.baseline.front), GpuNeed::Count(8));
    }

    let ranks = baseline_commands("{command: python -m atom.entrypoints.openai_server -tp 8 -dp 2, nodes: 2}");
    for (rank, command) in ranks.iter().enumerate() {
        let flags = format!("--data-parallel-size-local 1 --data-parallel-rank {rank} --data-parallel-master-ip node0");
        assert!(command.contains(&flags) && command.contains("--data-parallel-base-port 101"), "{command}");
    }
}

#[test]
fn a_pasted_command_for_two_nodes_gets_each_ranks_own_flags() {
    let pasted = "command: vllm serve M -tp 16 --nnodes 2 --node-rank 0 --master-addr 10.1.1.1";
    let common = "--master-addr node0 --master-port 101";
    assert_eq!(
        baseline_commands(pasted),
        [
            format!(
                "VLLM_HOST_IP=node0 vllm serve M -tp 16 --nnodes 2 --node-rank 0 {common} --host 127.0.0.1 --port 100"
            ),
            format!(
                "VLLM_HOST_IP=node1 vllm serve M -tp 16 --nnodes 2 --node-rank 1 {common} --headless --host 127.0.0.1 --port 200"
            ),
        ]
    );
    let (pasted, written) = (spec(pasted).unwrap(), spec("{command: vllm serve M -tp 16, nodes: 2}").unwrap());
    assert_eq!(pasted.baseline, written.baseline);
    let with_address = spec("{command: vllm serve M -tp 16 --data-parallel-address 10.1.1.1, nodes: 2}").unwrap();
    assert_eq!(with_address.baseline, written.baseline);
    assert_eq!(pasted.dialect().gpus(&pasted.baseline), GpuNeed::Count(16));
}

#[test]
fn a_router_gets_each_prefill_workers_bootstrap_port_and_only_workers_leave_loopback() {
    let all = baseline_commands(&SPLIT.replace("prefill}", "prefill, replicas: 2}"));
    assert!(all[1].ends_with("--disaggregation-bootstrap-port 201 --host node1 --port 200"), "{}", all[1]);
    assert!(all[3].ends_with("--node-rank 1 --dist-init-addr node2:301 --host 127.0.0.1 --port 400"), "{}", all[3]);
    assert_eq!(
        all[4],
        "smg launch --pd-disaggregation --prefill http://node0:100 101 --prefill http://node1:200 201 \
         --decode http://node2:300 --prometheus-host 127.0.0.1 --prometheus-port 501 --host 127.0.0.1 --port 500"
    );
}

#[test]
fn on_one_node_everything_stays_on_loopback_and_a_list_is_one_token_for_each() {
    let all = baseline_commands(
        "parts:\n  w: {command: 'serve {host}:{port}', replicas: 2}\n  \
         r: {command: 'route {port} --to={w.urls} {w.addresses}', env: {ALL: '{w.urls}', N: '{w.replicas}'}}",
    );
    let urls = "http://127.0.0.1:100,http://127.0.0.1:200";
    let arguments = "--to=http://127.0.0.1:100 --to=http://127.0.0.1:200 127.0.0.1:100 127.0.0.1:200";
    assert_eq!(all, ["serve 127.0.0.1:100", "serve 127.0.0.1:200", &format!("ALL={urls} N=2 route 300 {arguments}")]);
}

#[test]
fn replicas_fill_one_node_before_the_next() {
    let spec = spec("{command: vllm serve M -tp 4, instances: 3}").unwrap();
    let footprint = spec.dialect().seat(&spec.baseline, None, 8);
    assert_eq!((footprint.nodes, footprint.gpus), (2, GpuNeed::Count(8)));
    assert_eq!([0, 1].map(|node| footprint.seating.shares(node, 8).unwrap().len()), [2, 1]);
    let hosts = Vec::from_iter(commands(&spec, &spec.baseline).iter().map(|it| it.contains("--host node1")));
    assert_eq!(hosts, [false, false, true]);
}

#[test]
fn what_cannot_work_is_refused_with_its_fix() {
    let worker = "w: {command: vllm serve M}";
    for (text, message) in [
        ("command: vllm serve M --nnodes 2 --node-rank 1", "give the command with --node-rank 0"),
        ("command: vllm serve M -dp 16 --data-parallel-size-local 8", "`nodes: 2`"),
        ("{command: vllm serve M -tp 8 --nnodes 2, nodes: 4}", "the command's own flag says 2"),
        ("{command: vllm serve M -tp 8, nodes: 3}", "3 nodes cannot share the 8 GPUs"),
        ("{command: python -m atom.entrypoints.openai_server -tp 16, nodes: 2}", "set -dp to the number of nodes"),
        ("command: python -m atom.entrypoints.openai_server -dp 2 --data-parallel-size-local 1", "`nodes: 2`"),
        ("{command: trtllm-serve M --tp_size 3, nodes: 2}", "a multiple of `nodes`"),
        ("{command: mpirun trtllm-llmapi-launch trtllm-serve M --tp_size 2, nodes: 2}", "remove MPI's launcher"),
        ("{command: 'serve {port}', nodes: 2}", "write {rank}, {nodes} and {leader}"),
        (&format!("{{command: a, parts: {{{worker}}}}}"), "with `parts`, this is set for each part"),
        (&format!("parts: {{{worker}, r: {{command: 'r {{port}} {{ww.urls}}'}}}}\nfront: r"), "no part `ww`"),
        (&format!("parts: {{{worker}, r: {{command: 'r {{port}} {{w.port.kv}}'}}}}"), "w has no port `kv`"),
        (&format!("parts: {{{worker}, r: {{command: 'r {{port}}'}}}}"), "say which of w, r takes the requests"),
        (&format!("parts: {{{worker}, r: {{command: 'r {{port}} {{ww.urls}}'}}}}"), "parts.r: there is no part `ww`"),
        (&format!("parts: {{{worker}, r: {{command: 'r {{port}} {{w.url}}'}}}}"), "{w.url} is not a placeholder"),
        (
            &format!("parts: {{{worker}, r: {{command: vllm-router --worker-urls http://a:1}}}}\nfront: r"),
            "write {w.urls}",
        ),
        (
            &format!("parts: {{{worker}, r: {{command: 'vllm-router --worker-urls {{w.urls}}'}}}}\nfront: w"),
            "r is a router",
        ),
        (&SPLIT.replace("--pd-disaggregation", ""), "without --pd-disaggregation"),
        ("parts: {w: {command: vllm serve M -tp 4, gpus: 2}}", "need 4 GPUs, and its `gpus` is 2"),
        ("parts: {leader: {command: vllm serve M}}", "choose another name"),
        (
            "parts: {a: {command: 'a {port} {b.urls}'}, b: {command: 'b {port} {a.urls}'}, r: {command: 'r {port} {a.urls}'}}",
            "wait for each other",
        ),
        (&format!("{SPLIT}gpus: 16"), "it needs 24 GPUs, and `gpus` is 16"),
        (&format!("{SPLIT}variants: [{{part: decod, replicas: 2}}]"), "did you mean `decode`"),
        (&format!("{SPLIT}variants: [{{command: sglang serve N}}]"), "say which of prefill, decode"),
        (&format!("{SPLIT}variants: [{{add: --disaggregation-transfer-backend fake}}]"), "fakes speed"),
        (&format!("{SPLIT}space: {{'decode:replicas': [0.5]}}"), "whole numbers"),
        (&format!("{SPLIT}constraints: ['decoder:replicas > 1']"), "no part `decoder`"),
    ] {
        let problem = spec(text).map(drop).expect_err(text).to_string();
        assert!(problem.contains(message), "{text}: {problem}");
    }
}

#[test]
fn what_will_hardly_work_or_is_no_fair_comparison_gets_a_warning() {
    for (text, message) in [
        ("command: vllm serve M -tp 8 -pp 2", "write `nodes: 2`"),
        ("command: sglang serve M --disaggregation-mode prefill", "only through a router"),
        ("{parts: {w: {command: vllm serve M}, r: {command: 'r {port}'}}, front: r}", "write {w.urls}"),
        ("{command: vllm serve M, variants: [{add: -tp 2}], objective: {metric: p99_ttft_ms}}", "more GPUs"),
    ] {
        let warnings = spec(text).unwrap().warnings;
        assert!(warnings.iter().any(|warning| warning.text.contains(message)), "{text}: {warnings:?}");
    }
}

#[test]
fn an_edit_changes_every_worker_unless_it_names_a_part() {
    let variants =
        "[{add: --kv-cache-dtype fp8_e4m3}, {parts: {prefill: {replicas: 2}, router: {add: --policy random}}}]";
    let spec = spec(&format!("{SPLIT}variants: {variants}")).unwrap();
    let edited =
        Vec::from_iter(spec.ideas.iter().map(|idea| spec.dialect().edited(idea.edits(), &spec.baseline).unwrap()));
    let has =
        |at: usize, token: &str| Vec::from_iter(edited[at].launches().map(|it| it.argv.iter().any(|it| it == token)));
    assert_eq!([has(0, "fp8_e4m3"), has(1, "random")], [[true, true, false], [false, false, true]]);
    assert_eq!(spec.ideas[1].name, "prefill: 2 replicas; router: --policy random");
    assert_eq!(edited[1].outline(), "2 × prefill, decode on 2 nodes, router");
}

#[test]
fn launches_of_different_sizes_are_compared_per_gpu() {
    for (more, metric, target) in [
        ("variants: [{add: -tp 4, instances: 2}]", "output_throughput", None),
        ("variants: [{add: -tp 4}], objective: {target: 800}", "output_throughput_per_gpu", Some(100.0)),
        (
            "space: {replicas: [1, 2]}, objective: {metric: request_goodput, slo: {p99_ttft_ms: 9}}",
            "request_goodput_per_gpu",
            None,
        ),
        ("gpus: 16", "output_throughput_per_gpu", None),
        ("gpus: 16, playbook: false", "output_throughput", None),
        ("variants: [{add: -tp 4}], objective: {metric: median_e2el_ms}", "median_e2el_ms", None),
    ] {
        let objective = &spec(&format!("{{command: vllm serve M -tp 8, {more}}}")).unwrap().terms.objective;
        assert_eq!((objective.metric.name(), objective.target), (metric, target), "{more}");
    }
}

#[test]
fn each_engines_playbook_lays_a_command_out_over_the_gpus_that_it_is_given() {
    for (command, router) in [
        ("/opt/venv/bin/vllm serve M -tp 4", "/opt/venv/bin/vllm-router --vllm-pd-disaggregation --prefill http"),
        ("sglang serve M --tp 4", "sglang-router launch --pd-disaggregation --prefill http://127.0.0.1:100 101 --"),
        (
            "python -m atom.entrypoints.openai_server --model M -tp 4",
            "atomesh launch --pd-disaggregation --prefill http",
        ),
        ("trtllm-serve M --tp_size 4", "'  num_instances: 1' '  urls:' '  - 127.0.0.1:100'"),
    ] {
        let spec = spec(&format!("{{command: {command}, gpus: 8}}")).unwrap();
        let layouts = spec.dialect().layouts(&spec.baseline, 8, |size| (2..=8).contains(&size));
        let keys = Vec::from_iter(layouts.iter().map(|play| play.key.as_str())).join(" ");
        assert_eq!(keys, "4x-tp2 2x-tp4 1x-tp8 2p2d-tp2 1p3d-tp2 3p1d-tp2 1p1d-tp4");
        for play in &layouts {
            let deployment = spec.dialect().edited([&play.edit], &spec.baseline).unwrap();
            assert_eq!(spec.dialect().gpus(&deployment), GpuNeed::Count(8), "{}", play.key);
            assert_eq!(spec.dialect().lint_whole(&deployment, spec.workload.facts()), Ok(Vec::new()), "{}", play.key);
            let all = commands(&spec, &deployment);
            assert!(all.iter().all(|command| !command.contains("{port") && !command.contains("{host")), "{all:?}");
            assert!(play.key != "1p1d-tp4" || all[2].contains(router), "{}", all[2]);
        }
        let preview = Preview::build(&spec, &History::default(), Default::default());
        assert!(
            preview
                .variants
                .iter()
                .any(|launch| launch.name == "1p3d-tp2" && launch.launch.parts["decode"].replicas == 3)
        );
    }
}

fn report(text: &str) -> Report {
    let text = format!("{text}kind: compare\nvariants: [{{part: decode, replicas: 2}}]");
    Report::build("id", &spec(&text).unwrap(), &History::default(), None)
}

#[test]
fn kubernetes_gets_a_leader_worker_set_for_each_part() {
    let report = report(SPLIT);
    let text = Export::new(&report, BTreeMap::new(), 8000, Some("sglang")).write(Form::Kubernetes).unwrap();
    let documents: Vec<Value> = text.split("---\n").map(|text| File::read_yaml(text).unwrap()).collect();
    let kinds = Vec::from_iter(documents.iter().map(|it| json!([it["kind"], it["metadata"]["name"]])));
    let sets = ["prefill", "decode", "router"].map(|name| json!(["LeaderWorkerSet", name]));
    assert_eq!(kinds, [&sets[..], &[json!(["Service", "router-front"])]].concat());
    let pod = |part: usize, template: &str| {
        documents[part]["spec"]["leaderWorkerTemplate"][template]["spec"]["containers"][0].to_string()
    };
    assert_eq!(documents[1]["spec"]["leaderWorkerTemplate"]["size"], 2);
    assert!(pod(1, "leaderTemplate").contains(r#""--node-rank","0","--dist-init-addr","$(LWS_LEADER_ADDRESS):8"#));
    assert!(pod(1, "workerTemplate").contains(r#""--node-rank","$(LWS_WORKER_INDEX)""#));
    assert!(pod(1, "workerTemplate").contains("status.podIP") && !text.contains("secretKeyRef"));
    assert!(pod(2, "workerTemplate").contains(r#""readinessProbe":{"httpGet":{"path":"/health","port":8000}}"#));
    assert!(pod(2, "workerTemplate").contains(r#""--decode","http://decode-0.decode:8000""#));
}

#[test]
fn compose_has_a_service_for_each_process_and_a_config_gets_its_addresses() {
    let parts = "
parts:
  prefill: {command: trtllm-serve M, image: trt}
  decode: {command: trtllm-serve M, image: trt}
  front:
    command: trtllm-serve disaggregated
    image: trt
    config: {context_servers.urls: ['{prefill.addresses}'], generation_servers.urls: ['{decode.addresses}']}
";
    let report = report(parts);
    let export = Export::new(&report, BTreeMap::new(), 9000, None);
    let services = File::read_yaml(&export.write(Form::Compose).unwrap()).unwrap()["services"].take();
    assert_eq!(Vec::from_iter(services.as_object().unwrap().keys()), ["prefill", "decode", "front"]);
    assert_eq!(json!([services["front"]["network_mode"], services["front"]["restart"]]), json!(["host", "on-failure"]));
    let (path, Attachment::Text(config)) = export.attachments(Form::Compose).pop_first().unwrap() else { panic!() };
    assert!(services["front"]["command"].to_string().contains(&path), "{services}");
    let config = File::read_yaml(&config).unwrap();
    assert_eq!(json!([config["port"], config["generation_servers"]["urls"]]), json!([9000, ["127.0.0.1:9002"]]));

    let again = spec(&export.write(Form::Spec).unwrap()).unwrap();
    assert_eq!(again.dialect().id(&again.baseline).0.to_string(), report.baseline.digest);
}
