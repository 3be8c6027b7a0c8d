//! What is read from Compose files, manifests and units.

use serde_json::{Value, json};
use warmlap_core::base::document::Problem;
use warmlap_core::history::History;
use warmlap_core::report::Preview;
use warmlap_core::spec::Spec;

use crate::spec;

pub fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/core/launch-files/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn from(name: &str, text: &str, more: Value) -> Result<Spec, Problem> {
    let beside = json!({".env": "TAG=v0.11.0\nTP=2 # per node\n", "chat.env": "OMP_NUM_THREADS='8'\n"});
    let mut file =
        json!({"from": {"name": name, "text": text, "folder": "/srv/My App", "started_in": "/srv", "beside": beside}});
    file.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec(&file.to_string())
}

fn read(name: &str) -> (Spec, Preview) {
    let spec = from(name, &sample(name), json!({"playbook": false})).unwrap();
    let preview = Preview::build(&spec, &History::default(), Default::default());
    (spec, preview)
}

fn assert_reads(name: &str, argv: &str, env: Value) -> (Spec, Preview) {
    let (spec, preview) = read(name);
    assert_eq!(json!([preview.baseline.launch.argv.join(" "), preview.baseline.launch.env]), json!([argv, env]));
    (spec, preview)
}

#[test]
fn a_compose_service_keeps_its_variables_anchors_volumes_and_limits() {
    let argv = "vllm serve /models/qwen --tensor-parallel-size 2 --max-num-seqs 64 --enforce-eager";
    let (spec, preview) = assert_reads("compose.yaml", argv, json!({"NCCL_DEBUG": "WARN", "OMP_NUM_THREADS": "8"}));
    let container = spec.baseline.launch().container.as_ref().unwrap();
    assert_eq!(container.mounts, ["/srv/My App/models:/models:ro", "myapp_cache:/root/.cache"]);
    assert_eq!(
        json!([container.image, container.options]),
        json!(["vllm/vllm-openai:v0.11.0", ["--ulimit", "memlock=-1"]])
    );
    assert!(preview.baseline.launch.command.starts_with("docker run --rm --ulimit memlock=-1 --gpus 2 -v "));

    let argv =
        "python3 -m sglang.launch_server --model-path=Qwen/Qwen3-8B --tp=2 --disable-cuda-graph --schedule-policy fcfs";
    assert_eq!(assert_reads("listed.yaml", argv, json!({"SGLANG_MODE": "a b"})).0.secrets, ["HF_TOKEN"]);
    let (_, preview) = assert_reads("inline.yaml", "vllm serve M -tp 2 --enforce-eager", json!({"TP": "2"}));
    assert!(preview.warnings[0].ends_with("skips these in inline.yaml: pip (line 9)"), "{:?}", preview.warnings);
}

#[test]
fn a_manifest_fills_its_references_and_brings_its_config_maps() {
    let (spec, preview) = read("deployment.yaml");
    let launch = preview.baseline.launch;
    assert_eq!(launch.argv[..7].join(" "), "vllm serve M --tensor-parallel-size 2 --max-num-seqs=64 --enforce-eager");
    let (name, text) = launch.written_files.first_key_value().unwrap();
    assert_eq!([&launch.argv[7], text], [&format!("--chat-template={name}"), "{{ messages }}"]);
    assert_eq!(
        json!([launch.env, launch.mounts, spec.secrets]),
        json!([{"SEQS": "64", "TP": "2"}, ["/mnt/models:/models:ro"], ["HF_TOKEN"]])
    );
    assert!(spec.blobs().is_empty() && spec.baseline.is_plain() && spec.baseline.front.replicas == 1);

    let (spec, _) = assert_reads(
        "group.yaml",
        "python3 -m sglang.launch_server --model-path M --tp 16 --disable-cuda-graph",
        json!({}),
    );
    assert_eq!(spec.baseline.front.nodes, 2);
}

#[test]
fn a_unit_keeps_its_environment_and_its_folder() {
    let argv = "/opt/venv/bin/vllm serve M --tensor-parallel-size 2 --max-num-seqs 64 --enforce-eager --seed 1";
    let env = json!({"FLAGS": "--enforce-eager --seed 1", "GREETING": "100% sure", "OMP_NUM_THREADS": "8", "TP": "2"});
    let (_, preview) = assert_reads("chat.service", argv, env);
    assert!(preview.baseline.launch.command.starts_with(r#"cd "$HOME"/chat && FLAGS="#));

    let unit = "[Service]\nEnvironment=\"A=1 2\"\nExecStart=-llama-server -m x -a ${A} -a a$A -a $$A -a '\\'\\s' $NONE";
    let argv = from("a.service", unit, json!({})).unwrap().baseline.launch().argv.clone();
    assert_eq!(argv[3..], ["-a", "1 2", "-a", "a$A", "-a", "$A", "-a", "' "]);
}

#[test]
fn a_units_folders_processors_and_unset_variables_count() {
    let settings = "CacheDirectory=m\nCPUAffinity=0-1\nCPUAffinity=2 3\nEnvironment=A=1 B=1\nUnsetEnvironment=A=1 B=2";
    let unit = format!("[Service]\n{settings}\nExecStart=llama-server -m ${{CACHE_DIRECTORY}}");
    let script = from("a.service", &unit, json!({})).unwrap().baseline.launch().script();
    assert_eq!(script, "B=1 CACHE_DIRECTORY=/var/cache/m env -u A taskset -c 0-1,2,3 llama-server -m /var/cache/m");
}

#[test]
fn a_pod_gets_its_own_namespaces_config_map_with_its_items_and_sub_paths() {
    let text = "
{kind: ConfigMap, metadata: {name: c, namespace: dev}, data: {a: wrong, t.jinja: wrong}}
---
{kind: ConfigMap, metadata: {name: c, namespace: prod}, data: {a: right, t.jinja: wrong}}
---
kind: Pod
metadata: {name: p, namespace: prod}
spec:
  volumes: [{name: m, hostPath: {path: /models}}, {name: c, configMap: {name: c, items: [{key: a, path: t.jinja}]}}]
  containers:
  - {name: e, image: vllm/vllm-openai, args: [/m, --chat-template, /c/t.jinja], env: [{name: N, value: q}],
     volumeMounts: [{name: m, mountPath: /m, subPathExpr: $(N)}, {name: c, mountPath: /c}]}";
    let launch = from("p.yaml", text, json!({})).unwrap().baseline.launch().print();
    assert_eq!(
        json!([launch.mounts, Vec::from_iter(launch.written_files.values())]),
        json!([["/models/q:/m"], ["right"]])
    );
}

#[test]
fn what_compose_would_merge_in_is_read_or_refused() {
    let text = "services: {a: {image: vllm/vllm-openai, command: M, env_file: [a.env, b.env], environment: {D: True}}}";
    let with = |text: &str, name: &str, content: &str| {
        let beside = json!({"a.env": "A=1", "b.env": "B=${A:-2}\nC: ${Z:-0}", name: content});
        spec(&json!({"from": {"name": "compose.yaml", "text": text, "beside": beside}}).to_string())
    };
    assert_eq!(
        json!(with(text, ".env", "Z=3").unwrap().baseline.launch().env),
        json!({"A": "1", "B": "1", "C": "3", "D": "true"})
    );
    let twice = format!("{text}\n---\n{text}");
    for (text, name, content) in
        [(text, "compose.override.yml", ""), (text, ".env", "COMPOSE_FILE=compose.yaml:b.yml"), (&twice, "c", "")]
    {
        assert!(with(text, name, content).unwrap_err().message.contains("docker compose config"), "{name}");
    }
}

#[test]
fn no_refusal_shows_a_key_of_a_list() {
    let pod = "kind: Pod\nspec: {containers: [{image: vllm/vllm-openai, env: [{name: HF_TOKEN, value: hidden1}], args: [$(M)]}]}";
    let compose = r#"services: {a: {image: vllm/vllm-openai, command: ["--api-key","hidden1","${M}"]}}"#;
    for text in [pod, compose] {
        let message = from("a.yaml", text, json!({})).unwrap_err().message;
        assert!(message.contains("*******") && !message.contains("hidden1"), "{message}");
    }
}

#[test]
fn a_reservation_counts_where_the_flags_do_not_say() {
    let text = sample("bare.yaml") + "    command: -m x.gguf\n    gpus: [{device_ids: ['2', '3']}]\n";
    assert_eq!(from("compose.yaml", &text, json!({})).unwrap().baseline.front.gpus, Some(2));
}

#[test]
fn a_router_and_its_workers_become_parts_and_others_are_chosen_by_name() {
    let workers = "services:\n  a: {image: vllm/vllm-openai, command: M}\n  b: {image: vllm/vllm-openai, command: N}\n";
    assert!(from("c.yaml", workers, json!({})).unwrap_err().message.ends_with("choose one of a, b with --service"));
    assert_eq!(from("c.yaml", workers, json!({"service": "b"})).unwrap().baseline.launch().argv[2], "N");
    let routed =
        format!("{workers}  front: {{image: r, command: 'vllm-router --worker-urls http://a:8000 http://b:8000'}}");
    let front = from("c.yaml", &routed, json!({})).unwrap().baseline.front.clone();
    assert_eq!(front.launch.argv.join(" "), "vllm-router --worker-urls {a.urls} {b.urls}");
}

#[test]
fn a_key_that_the_file_does_not_hold_is_never_needed_to_measure() {
    let text = "services: {a: {image: vllm/vllm-openai, command: 'M --api-key ${API_KEY}', environment: ['HUB_TOKEN=${HF_TOKEN}']}}";
    let spec = from("c.yaml", text, json!({})).unwrap();
    assert_eq!(json!([spec.baseline.launch().argv[4], spec.secrets]), json!(["warmlap-stand-in-key", ["HUB_TOKEN"]]));
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    for name in ["compose.yaml", "inline.yaml", "deployment.yaml", "group.yaml", "chat.service", "serve.sh"] {
        let saved = format!("\u{FEFF}{}", sample(name).replace('\n', "\r\n"));
        assert_eq!(from(name, &saved, json!({})).unwrap().baseline, read(name).0.baseline, "{name}");
    }
}

#[test]
fn what_cannot_be_carried_is_refused_with_its_line() {
    let compose = |rest: &str| ("c.yaml", format!("services:\n  a:\n    image: vllm/vllm-openai\n    {rest}"));
    let pod = |rest: &str| {
        ("p.yaml", format!("kind: Pod\nspec:\n  containers:\n  - {{name: a, image: vllm/vllm-openai, {rest}}}"))
    };
    let unit = |rest: &str| ("a.service", format!("[Service]\nExecStart=vllm serve ${{MODEL}}\n\n{rest}"));
    for ((name, text), cause) in [
        (compose("command: ${MODEL}"), "MODEL is not set"),
        (compose("env_file: other.env"), "env_file is not here"),
        (compose("command: M && echo"), "would stop at this `&`"),
        (compose("extends: {service: b}"), "docker compose config"),
        (compose("command: M: N: O"), "not valid YAML"),
        (pod("args: [M, -tp, $(TP)]"), "names no variable"),
        (pod("envFrom: [{configMapRef: {name: b}}]"), "ConfigMap is not in the file"),
        (pod("args: [{{ .Values.model }}]"), "render it first"),
        (unit("EnvironmentFile=/etc/none"), "is not here"),
        (unit("EnvironmentFile=-/etc/none"), "nothing else sets MODEL"),
        (unit("Environment=FLAGS=--a --b"), "systemd ignores this"),
        (unit("  --seed 1"), "end the line above with a backslash"),
    ] {
        let message = from(name, &text, json!({})).unwrap_err().message;
        assert!(message.contains(cause) && message.contains("(line 4, "), "{text}: {message}");
    }
    let unknown = "services: {a: {image: mine, command: --model M}}";
    assert!(from("c.yaml", unknown, json!({})).unwrap_err().message.contains("--engine"));
    assert_eq!(
        from("c.yaml", unknown, json!({"engine": "vllm"})).unwrap().baseline.launch().argv[..2],
        ["vllm", "serve"]
    );
    let bomb = (1..30)
        .fold("services: &a0 [x]".to_owned(), |text, at| format!("{text}\nb{at}: &a{at} [*a{0}, *a{0}]", at - 1));
    assert!(from("c.yaml", &bomb, json!({})).unwrap_err().message.contains("aliases expand"));
}

#[test]
fn a_units_drop_ins_apply_in_the_order_of_their_names() {
    let beside = json!({
        "llm-a.service.d/20-start.conf": "[Service]\nExecStart=\nExecStart=vllm serve N --seed $B\nEnvironment=B=2",
        "llm-.service.d/10-env.conf": "[Service]\nEnvironment=A=1 B=1",
        "service.d/10-env.conf": "[Service]\nEnvironment=HIDDEN=1",
        "llm-a.service.d/30-env.conf.bak": "[Service]\nEnvironment=A=0",
    });
    let from = json!({"name": "llm-a.service", "text": "[Service]\nExecStart=vllm serve M", "beside": beside});
    let spec = spec(&json!({"from": from}).to_string()).unwrap();
    assert_eq!(spec.baseline.launch().argv.join(" "), "vllm serve N --seed 2");
    assert_eq!(json!(spec.baseline.launch().env), json!({"A": "1", "B": "2"}));
}

#[test]
fn compose_reads_a_bare_number_as_a_number() {
    let written = "{A: 1_000, B: 0x10, C: 010, D: 0.90, E: '1_000', F: 1.2.3, G: 1e3, H: 0, I: inf}";
    let text = format!("services: {{a: {{image: vllm/vllm-openai, command: M, environment: {written}}}}}");
    let spec = from("compose.yaml", &text, json!({})).unwrap();
    let values = Vec::from_iter(spec.baseline.launch().env.values());
    assert_eq!(values, ["1000", "16", "8", "0.9", "1_000", "1.2.3", "1000", "0", "inf"]);
}
