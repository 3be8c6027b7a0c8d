//! Launches under real Podman, in an image made from the warmlap binary and its libraries.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::builds::diff;
use crate::cluster::with;
use crate::launch_files::{apply_patch, quick_win};
use crate::support::{Run, Scratch, WARMLAP, assert_mentions, eventually, variant};

/// The limits are what a sandbox without CAP_SYS_RESOURCE allows.
const PODMAN_SETTINGS: &str =
    "[engine]\nruntime = 'runc'\n[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n";

/// Removed when dropped.
struct Image {
    name: String,
    id: String,
}

fn output(command: &mut Command) -> String {
    let finished = command.run();
    assert_eq!(finished.code, Some(0), "{command:?}: {}", finished.stderr);
    finished.stdout.trim().to_owned()
}

fn podman(arguments: &[&str]) -> String {
    output(Command::new("podman").args(arguments))
}

impl Image {
    fn build(scratch: &Scratch, name: &str, version: &str) -> Self {
        Self::with_entrypoint(scratch, name, version, "/absent")
    }

    fn with_entrypoint(scratch: &Scratch, name: &str, version: &str, entrypoint: &str) -> Self {
        let libraries = output(Command::new("ldd").args([WARMLAP, "/bin/sh", "/bin/ls"]));
        let files = libraries.split_whitespace().filter(|word| word.starts_with('/') && !word.ends_with(':'));
        for (source, target) in
            files.chain(["/bin/sh", "/bin/ls"]).map(|path| (path, path)).chain([(WARMLAP, "/engine")])
        {
            std::fs::copy(source, scratch.write(&format!("root{target}"), "")).unwrap();
        }
        scratch.write("root/version", version);
        output(Command::new("tar").args(["-cf", "root.tar", "-C", "root", "."]).current_dir(scratch.path("")));
        let name = format!("localhost/warmlap-test-{}-{name}", std::process::id());
        podman(&[
            "import",
            "--quiet",
            "--change",
            &format!(r#"ENTRYPOINT ["{entrypoint}"]"#),
            "--change",
            "ENV AITER_BAKED=1",
            scratch.path("root.tar").to_str().unwrap(),
            &name,
        ]);
        Self { id: podman(&["image", "inspect", "--format", "{{.Id}}", &name]), name }
    }

    fn containers(&self) -> usize {
        podman(&[
            "ps",
            "--all",
            "--quiet",
            "--filter",
            &format!("ancestor={}", self.id),
            "--filter",
            "label=warmlap.agent",
        ])
        .lines()
        .count()
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        Command::new("podman").args(["rmi", "--force", &self.id]).run();
    }
}

fn tune(scratch: &Scratch, keys: Value) -> Command {
    let mut tune = scratch.tune(keys);
    tune.env("CONTAINERS_CONF", scratch.write("containers.conf", PODMAN_SETTINGS))
        .env("HOME", std::env::var_os("HOME").unwrap());
    tune.args(["--mount", &format!("{}:/out", scratch.path("").display())]);
    tune
}

#[test]
#[ignore = "needs Podman"]
fn a_pasted_run_line_boots_with_its_environment_mounts_and_files_inside() {
    let scratch = Scratch::new();
    let image = Image::build(&scratch, "pasted", "1");
    scratch.write("models/speed", "0.5");
    scratch.write("kernels", "0.25");
    let command = format!(
        "podman run --rm -it -p 8000:8000 -v {}:/models:ro -e 'A={{\"b\": \"*\"}}' -e HF_TOKEN --entrypoint /engine {} sim-engine --record /out/starts",
        scratch.path("models").display(),
        image.name
    );
    let variants = json!([
        {"name": "mounted", "add": "--tuning-file /models/speed", "expect_log": "loaded tuned config"},
        {"name": "bundled", "add": "--tuning-file {files.k}", "files": {"k": "kernels"}, "expect_log": "loaded tuned config"},
        {"name": "oom", "add": "--fault oom-on-boot"},
        {"name": "typo", "add": "--bogus"},
        {"name": "absent", "image": "localhost/warmlap-test-absent"},
    ]);
    let mut tune = tune(&scratch, json!({"command": command, "variants": variants, "budget": {"boots": 5}}));
    let report = tune.env("HF_TOKEN", "hf_from_node").run().json(0);

    assert_eq!(
        [&variant(&report, "mounted")["outcome"], &variant(&report, "bundled")["outcome"]],
        ["measured", "measured"],
        "{report}"
    );
    assert_eq!(
        ["oom", "typo", "absent"].map(|name| &variant(&report, name)["failure_class"]),
        ["out_of_memory", "argument", "program"]
    );
    assert_mentions(&variant(&report, "absent")["reason"], "pull or load it there first");
    let start = &scratch.starts()[0];
    assert_eq!(
        json!([start["pid"], start["env"]["A"], start["env"]["HF_TOKEN"]]),
        json!([1, r#"{"b": "*"}"#, "hf_from_node"])
    );
    assert_eq!(report["evidence"]["image_digest"], format!("sha256:{}", image.id));
    assert!(
        report["best"]["command"].as_str().unwrap().starts_with("podman run --rm -it -p 8000:8000 -e HF_TOKEN -v ")
    );
    assert_eq!(image.containers(), 0);
}

#[test]
#[ignore = "needs Podman"]
fn a_tag_that_moves_during_a_session_changes_nothing() {
    let scratch = Scratch::new();
    let (image, newer) = (Image::build(&scratch, "moving", "2"), Image::build(&scratch, "newer", "broken"));
    let keys = json!({
        "image": image.name, "command": "/engine sim-engine --record /out/starts --tuning-file /version --boot-ms 3000",
        "expect_log": "loaded tuned config", "variants": [{"name": "later", "add": "--boot-ms 0"}], "budget": {"boots": 2},
    });
    let tune = tune(&scratch, keys).start();
    eventually("the first boot", || scratch.starts().pop());
    podman(&["tag", &newer.id, &image.name]);
    assert_eq!(variant(&tune.wait().json(0), "later")["outcome"], "measured");
}

#[test]
#[ignore = "needs Podman"]
fn no_container_outlives_a_killed_agent_and_labelled_strays_are_reaped() {
    let scratch = Scratch::new();
    let image = Image::build(&scratch, "killed", "3");
    let keys = |flags: &str| json!({"image": image.name, "command": format!("/engine sim-engine --record /out/starts {flags}")});
    let running = tune(&scratch, keys("--fault hang-on-boot --fault ignore-term")).start();
    eventually("the boot", || scratch.starts().pop());
    assert_eq!(image.containers(), 1);
    running.signal(Signal::KILL);
    eventually("the container to go", || (image.containers() == 0).then_some(()));

    let agent = std::fs::read_to_string(scratch.path("data/agent/id")).unwrap();
    for owner in [agent.as_str(), "another agent"] {
        podman(&["create", "--network=none", "--label", &format!("warmlap.agent={owner}"), &image.id]);
    }
    tune(&scratch, keys("")).run().json(0);
    assert_eq!(image.containers(), 1);
}

#[test]
#[ignore = "needs Podman"]
fn a_container_keeps_its_models_its_images_settings_and_its_keys_and_is_exported_by_digest() {
    const ENTRYPOINT: &str = "/opt/nvidia/nvidia_entrypoint.sh";
    let scratch = Scratch::new();
    let prepare =
        "echo x >> /root/.cache/huggingface/boots; ls /root/.cache/flashinfer > /out/kernels; PREPARED=1 exec \"$@\"";
    scratch.script(&format!("root{ENTRYPOINT}"), prepare);
    scratch.write("root/root/.cache/flashinfer/prebuilt", "");
    let image = Image::with_entrypoint(&scratch, "nvidia", "4", ENTRYPOINT);
    let real = output(Command::new("sh").args(["-c", "command -v podman"]));
    scratch.script("bin/podman", &format!("echo \"$@\" >> '{}'; exec {real} \"$@\"", scratch.path("calls").display()));
    let keys = json!({
        "image": image.name, "command": "HF_TOKEN=hf_pasted_key /engine sim-engine --record /out/starts",
        "variants": [{"name": "again", "env": {"AITER_BAKED": "1"}}], "budget": {"boots": 2},
    });
    let path = format!("{}:{}", scratch.path("bin").display(), std::env::var("PATH").unwrap());
    scratch.write("data/agent/models/unused/weights", "weights");
    let report = tune(&scratch, keys).args(["--cache-gib", "0"]).env("PATH", path).run().json(0);

    let env = &scratch.starts()[0]["env"];
    assert_eq!([&env["PREPARED"], &env["HF_TOKEN"]], ["1", "hf_pasted_key"]);
    assert!(scratch.read("calls").contains("--env HF_TOKEN ") && !scratch.read("calls").contains("hf_pasted_key"));
    let models = std::fs::read_dir(scratch.path("data/agent/models")).unwrap().flatten();
    let boots = String::from_iter(models.flat_map(|it| std::fs::read_to_string(it.path().join("HF_HOME/boots"))));
    assert!(boots.lines().count() >= 2 && !scratch.path("data/agent/models/unused").exists());
    assert_eq!(scratch.read("kernels"), "prebuilt\n");
    assert_mentions(&variant(&report, "again")["reason"], "it means the same as baseline");

    let exact = &report["best"]["exact"]["container"];
    let exported = exact["image"].as_str().unwrap();
    assert!(exported.starts_with(&format!("{}@sha256:", image.name)), "{exported}");
    assert_eq!(podman(&["image", "inspect", "--format", "{{.Id}}", exported]), image.id);
    assert_eq!(exact["entrypoint"], json!({"supplies": 0}));
}

#[test]
#[ignore = "needs Podman"]
fn a_container_keeps_the_modules_that_it_compiles_and_reads_its_keys_from_a_file() {
    let scratch = Scratch::new();
    scratch.script("root/bin/python3", "echo /site/aiter");
    scratch.write("root/site/aiter/jit/prebuilt.so", "prebuilt\n");
    let body = r#"cd "$AITER_JIT_DIR"; read -r own < prebuilt.so; echo "$own" *.so >> /out/modules; : > compiled.so
        read -r _ key < "$8"; exec /engine sim-engine --record /out/starts --api-key "$key" "$1" "$2" "$3" "$4" "$5" "$6""#;
    scratch.script("root/bin/serve", body);
    let image = Image::build(&scratch, "modules", "5");
    let description = "recognise: [[serve]], flags: [--config VALUE], config: {flag: --config, takes_any_flag: true}";
    scratch.write("engine.yaml", format!("{{name: mine, extends: sim, {description}}}"));
    let keys = json!({
        "engine": "engine.yaml", "image": image.name, "command": "/bin/serve --model m --api-key never-in-ps", "probe": false,
        "variants": [{"add": "--model n"}, {"env": {"AITER_REBUILD": "1"}}], "budget": {"boots": 3},
    });
    assert_eq!(tune(&scratch, keys).run().json(0)["baseline"]["outcome"], "measured");
    let found = ["prebuilt prebuilt.so", "prebuilt compiled.so prebuilt.so", "prebuilt prebuilt.so"];
    assert_eq!(Vec::from_iter(scratch.read("modules").lines()), found);
    assert!(scratch.read("starts").contains("never-in-ps"));
}

#[test]
#[ignore = "needs Podman and patch"]
fn a_compose_service_and_a_pod_are_tuned_in_their_image_and_patched() {
    let compose = "services:
  chat:
    image: IMAGE
    working_dir: /models
    volumes: [./models:/models:ro]
    command: sim-engine --tuning-file speed --token-ms 20 --max-batch ${BATCH:-1}
";
    let pod = "kind: Pod
spec:
  volumes: [{name: c, configMap: {name: c}}]
  containers:
  - image: IMAGE
    volumeMounts: [{name: c, mountPath: /c}]
    args: [sim-engine, --tuning-file, /c/speed, --token-ms, '20', --max-batch, $(BATCH)]
    env: [{name: BATCH, value: '1'}]
---
{kind: ConfigMap, metadata: {name: c}, data: {speed: '0.5'}}
";
    for (text, [old, new]) in [(compose, [":-1}", ":-8}"]), (pod, ["'1'", "'8'"])] {
        let scratch = Scratch::new();
        let image = Image::with_entrypoint(&scratch, "deployed", "1", "/engine");
        let (text, mut keys) = (text.replace("IMAGE", &image.name), quick_win());
        scratch.write("models/speed", "0.5");
        scratch.write("chat.yaml", &text);
        (keys["command"], keys["from"], keys["expect_log"]) =
            (Value::Null, json!("chat.yaml"), json!("loaded tuned config"));
        let report = tune(&scratch, keys).run().json(0);
        assert_eq!(report["verdict"], "validated_win", "{report}");
        apply_patch(&scratch, "");
        assert_eq!(scratch.read("chat.yaml"), text.replace(old, new));
    }
}

#[test]
#[ignore = "needs Podman"]
fn a_build_runs_in_the_launchs_image_and_its_patch_is_seen_to_load_there() {
    let scratch = Scratch::new();
    let image = Image::build(&scratch, "built", "1\n");
    scratch.write("src/factor", "1\n");
    scratch.script(
        "build.sh",
        r#"read -r factor <factor; read -r version </version; echo $((factor * version)) >"$1/speed""#,
    );
    let keys = json!({
        "image": image.name, "command": "/engine sim-engine --token-ms 40 --tuning-file {build.dir}/speed",
        "build": {"command": "./build.sh {build.dir}", "source": "src"}, "variants": [{"patch": diff("factor", "1", "40")}],
    });
    let report = tune(&scratch, with(quick_win(), keys)).run().json(0);
    assert_eq!((&report["verdict"], image.containers()), (&json!("validated_win"), 0), "{report}");
}
