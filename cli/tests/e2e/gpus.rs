//! GPU handling, against a written-out sysfs tree for AMD and a stand-in library for NVIDIA.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_mentions, eventually};

fn set_used_gib(scratch: &Scratch, gpu: u32, gib: u64) -> std::path::PathBuf {
    scratch.write(
        &format!("sys/class/drm/renderD{}/device/mem_info_vram_used", 128 + 8 * gpu),
        ((gib << 30) + (280 << 20)).to_string(),
    )
}

/// Eight MI300X, each drawing 500 W.
pub fn amd_node() -> Scratch {
    let scratch = Scratch::new();
    for gpu in 0..8 {
        let (node, minor) = (format!("sys/class/kfd/kfd/topology/nodes/{}", gpu + 2), 128 + 8 * gpu);
        let properties = format!(
            "simd_count 1216\nvendor_id 4098\ndevice_id 29857\ngfx_target_version 90402\ndrm_render_minor {minor}\n"
        );
        scratch.write(&format!("{node}/properties"), properties);
        scratch.write(&format!("{node}/gpu_id"), (1000 + gpu).to_string());
        scratch.write(&format!("{node}/mem_banks/0/properties"), "size_in_bytes 206141652992\n");
        scratch.write(&format!("sys/class/drm/renderD{minor}/device/hwmon/hwmon1/power1_input"), "500000000\n");
        set_used_gib(&scratch, gpu, 0);
    }
    scratch
}

#[test]
fn amd_jobs_get_one_mask_layer_within_the_schedulers_and_report_their_energy() {
    let scratch = amd_node();
    set_used_gib(&scratch, 5, 100);
    let mut tune = scratch.tune(json!({"gpus": 2, "placement": {"gpu": "mi300x"}}));
    let report = tune.env("ROCR_VISIBLE_DEVICES", "4,5,6,7").args(["--gpus", "5-7"]).run().json(0);

    let env = &scratch.starts()[0]["env"];
    assert_eq!(
        json!([env["ROCR_VISIBLE_DEVICES"], env["HIP_VISIBLE_DEVICES"], env["CUDA_VISIBLE_DEVICES"]]),
        json!(["4,5,6,7", "2,3", null])
    );
    assert_eq!(report["evidence"]["jobs"][1]["gpus"], json!([6, 7]));
    let metrics = &report["baseline"]["metrics"];
    assert_eq!(
        metrics["tokens_per_joule"].as_f64(),
        metrics["output_throughput"].as_f64().map(|tokens| tokens / 1000.0)
    );
    assert!(report["spent"]["gpu_seconds"].as_f64().unwrap() > 0.0);

    scratch
        .tune(json!({}))
        .env("ROCR_VISIBLE_DEVICES", "4,5")
        .args(["--gpus", "0"])
        .run()
        .assert_fails(2, "the GPUs visible here are [4, 5]");
}

#[test]
fn a_mask_in_the_pasted_command_picks_the_gpus_and_stays_in_the_result() {
    let scratch = amd_node();
    let report = scratch
        .tune(json!({"gpus": 2, "command": format!("CUDA_VISIBLE_DEVICES=3,1 {}", scratch.sim(""))}))
        .run()
        .json(0);
    let env = &scratch.starts()[0]["env"];
    assert_eq!(json!([env["HIP_VISIBLE_DEVICES"], env["CUDA_VISIBLE_DEVICES"]]), json!(["3,1", null]));
    assert_eq!(report["best"]["env"], json!({"CUDA_VISIBLE_DEVICES": "3,1"}));
}

#[test]
fn instances_split_the_gpus_and_the_load() {
    let scratch = amd_node();
    let variants = [json!({"name": "two", "instances": 2})];
    let report = scratch.tune(json!({"gpus": 8, "variants": variants, "budget": {"boots": 2}})).run().json(0);
    let mut masks: Vec<String> =
        scratch.starts().iter().map(|start| start["env"]["HIP_VISIBLE_DEVICES"].as_str().unwrap().to_owned()).collect();
    masks[1..].sort();
    assert_eq!(masks, ["0,1,2,3,4,5,6,7", "0,1,2,3", "4,5,6,7"]);
    assert_eq!([&report["variants"][0]["instances"], &report["spent"]["boots"]], [2, 2]);

    let records = scratch.json_lines(&format!("data/sessions/{}/job-3.records.jsonl", report["id"].as_str().unwrap()));
    let served = |instance: u32| {
        records.iter().filter(|record| record["stage"] == "timed" && record["instance"] == instance).count()
    };
    assert!(served(0) >= 2 && served(1) >= 2 && served(0) + served(1) == 8);
    assert_eq!(scratch.living_engines(), [0; 0]);
    scratch
        .tune(json!({"command": "vllm serve M -tp 8", "gpus": 8, "instances": 2}))
        .run()
        .assert_fails(2, "2 instances need 16 GPUs");
}

#[test]
fn a_wait_for_a_gpu_that_others_are_using_is_queue_time() {
    let fleet = Fleet::start(amd_node());
    set_used_gib(&fleet.scratch, 0, 100);
    let (_agent, id) = (fleet.agent(), fleet.submit(json!({"gpus": 8})));
    let reason = "GPU 0 is in use by another process (100 GiB)";
    let session = fleet.await_session(&id, |session| session["waiting_reason"].to_string().contains(reason));
    assert_eq!((&session["status"], &session["spent"]["run_seconds"]), (&json!("queued"), &json!(0.0)));
    set_used_gib(&fleet.scratch, 0, 0);
    assert_eq!(fleet.await_report(&id)["baseline"]["outcome"], "measured");
}

#[test]
fn a_block_whose_gpu_is_taken_after_it_was_sent_goes_back_to_the_queue_and_costs_no_boot() {
    let fleet = Fleet::start(amd_node());
    let agent = fleet.cli(&["agent", "--data-dir", "node", "--gpus", "0", "--gpu-release-timeout", "1s"]).start();
    let await_state = |state| eventually(state, || (fleet.get("/agents")["items"][0]["state"] == state).then_some(()));
    await_state("idle");
    // The probe takes no GPU, so it is let through alone.
    agent.signal(Signal::STOP);
    let id = fleet.submit(json!({"gpus": 1, "probe": false}));
    await_state("busy");
    fleet.cli(&["pause", &id]).run();
    agent.signal(Signal::CONT);
    await_state("idle");

    // The baseline is sent before the agent can tell of the stranger.
    agent.signal(Signal::STOP);
    fleet.cli(&["resume", &id]).run();
    await_state("busy");
    set_used_gib(&fleet.scratch, 0, 100);
    agent.signal(Signal::CONT);
    let failure = || fleet.get(&format!("/sessions/{id}/report"))["evidence"]["jobs"][1]["failure_class"].clone();
    eventually("the failure", || (failure() == "gpu_busy").then_some(()));
    set_used_gib(&fleet.scratch, 0, 0);
    let report = fleet.await_report(&id);
    assert_eq!((&report["baseline"]["outcome"], &report["spent"]["boots"]), (&json!("measured"), &json!(1)));
}

/// A session whose baseline leaves 140 GiB in use on GPU 0, and whose one variant boots next.
fn leaky_session(scratch: &Scratch, release_timeout: &str) -> Command {
    let used = set_used_gib(scratch, 0, 0);
    let leaky = scratch
        .script("leaky", &format!("[ -e starts ] || echo {} > '{}'; exec \"$@\"", 140_u64 << 30, used.display()));
    let command = format!("{} {}", leaky.display(), scratch.sim(""));
    let mut tune = scratch.tune(json!({"gpus": 1, "command": command, "probe": false, "variants": [{"add": "--eager"}], "budget": {"boots": 2}}));
    tune.args(["--gpu-release-timeout", release_timeout]);
    tune
}

#[test]
fn the_next_job_waits_for_memory_to_return() {
    let scratch = amd_node();
    let tune = leaky_session(&scratch, "2m").start();
    eventually("the first engine to go", || {
        (scratch.starts().len() == 1 && scratch.living_engines().is_empty()).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert_eq!(scratch.starts().len(), 1);
    set_used_gib(&scratch, 0, 0);
    assert_eq!(tune.wait().json(0)["evidence"]["jobs"][2]["gpus"], json!([0]));
}

#[test]
fn a_gpu_whose_memory_does_not_return_is_quarantined() {
    let scratch = amd_node();
    // With this limit the GPU would pass for free, so only the quarantine keeps the next job off it.
    let report = leaky_session(&scratch, "1s").args(["--gpu-idle-mib", "999999"]).run().json(0);
    assert_eq!(report["evidence"]["jobs"][2]["gpus"], json!([1]));
    assert_mentions(&report["warnings"], "memory was not freed on GPU 0");
}

/// For a command with the folder as its `LD_LIBRARY_PATH`.
fn nvidia_node() -> Scratch {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/nvml.rs");
    let built = Command::new("rustc")
        .args(["--edition=2024", "--crate-type=cdylib", source, "-o"])
        .arg(scratch.path("libnvidia-ml.so.1"))
        .run();
    assert_eq!(built.code, Some(0), "{}", built.stderr);
    scratch
}

#[test]
fn nvidia_gpus_are_found_masked_and_sampled_through_nvml() {
    let scratch = nvidia_node();
    let mut tune = scratch.tune(json!({"gpus": 2}));
    let report = tune.env("LD_LIBRARY_PATH", scratch.path("")).env("CUDA_VISIBLE_DEVICES", "0,GPU-3f,1").run().json(0);
    let env = &scratch.starts()[0]["env"];
    assert_eq!([&env["CUDA_VISIBLE_DEVICES"], &env["CUDA_DEVICE_ORDER"]], ["3,1", "PCI_BUS_ID"]);
    let gpu = json!({
        "index": 3, "vendor": "nvidia", "model": "NVIDIA H100 80GB HBM3", "arch": "90", "uuid": "GPU-3f0e",
        "pci": "00000000:4b:00.0", "memory_mib": 81_559,
    });
    assert_eq!((&report["evidence"]["gpus"][0], &report["evidence"]["node"]["driver"]), (&gpu, &json!("580.65.06")));
    assert_eq!(
        [&report["baseline"]["metrics"]["mean_gpu_power_w"], &report["baseline"]["metrics"]["peak_gpu_memory_mib"]],
        [1300, 470]
    );
    assert_mentions(&report["warnings"], "held back by heat or their power limit");
}

#[test]
fn a_gh200s_page_cache_is_no_stranger_and_a_gpu_in_mig_mode_is_left_out() {
    let scratch = nvidia_node();
    ["grace", "mig"].iter().for_each(|file| drop(scratch.write(file, "")));
    let tune = |options: &[&str]| {
        let mut tune = scratch.tune(json!({"gpus": 2, "budget": {"queue": "20s"}}));
        tune.env("LD_LIBRARY_PATH", scratch.path("")).env_remove("CUDA_VISIBLE_DEVICES").args(options).run()
    };
    let finished = tune(&[]);
    finished.assert_fails(0, "GPU 1 is in MIG mode");
    assert_eq!(finished.json(0)["baseline"]["outcome"], "measured");
    assert_eq!(scratch.starts()[0]["env"]["CUDA_VISIBLE_DEVICES"], "GPU-2f0e,GPU-3f0e");
    tune(&["--gpus", "1-2"]).assert_fails(2, "leave it out of --gpus");
}

/// What the first timed round says of strangers, on GPU 1, when this script runs before the first engine.
fn stranger_after(scratch: &Scratch, script: &str) -> Value {
    scratch.write("starts", "");
    let folder = scratch.path("");
    let wrapper =
        scratch.script("wrapper", &format!("cd '{}'; [ -s starts ] || {{ {script}; }}; exec \"$@\"", folder.display()));
    let command = format!("{} {}", wrapper.display(), scratch.sim(""));
    let mut tune = scratch.tune(json!({"gpus": 1, "command": command, "probe": false}));
    let report = tune.env("LD_LIBRARY_PATH", folder).env("CUDA_VISIBLE_DEVICES", "1").run().json(0);
    let jobs = report["evidence"]["jobs"].as_array().unwrap();
    jobs.iter().find_map(|job| job["telemetry"].get(0)).unwrap()["stranger"].clone()
}

#[test]
fn a_stranger_on_an_nvidia_gpu_is_named_and_the_engine_is_none() {
    let (scratch, stranger) = (nvidia_node(), std::process::id());
    assert_mentions(
        &json!([stranger_after(&scratch, &format!("echo $$ {stranger} > tenants-1"))]),
        &format!("process {stranger} (e2e"),
    );
    let with_worker = format!("sleep 100 & echo $$ $! > tenants-1; echo $$ {stranger} > tenants-2");
    assert_eq!(stranger_after(&scratch, &with_worker), Value::Null);
}

#[test]
fn a_stranger_on_an_amd_gpu_is_named_and_one_on_another_is_none() {
    let stranger = std::process::id();
    for (gpu, is_found) in [(1001, true), (1002, false)] {
        let scratch = amd_node();
        scratch.write("used", (1_u64 << 30).to_string());
        // Through the engine's own entry in /proc, so that the files go when it does.
        let add = |pid: &str, gpu| {
            let folder = format!("sys/class/kfd/kfd/proc/{pid}");
            format!("mkdir -p {folder}; ln -s /proc/$$/cwd/used {folder}/vram_{gpu}")
        };
        let found = stranger_after(&scratch, &format!("{}; {}", add("$$", 1001), add(&stranger.to_string(), gpu)));
        let says = |text: &str| text.starts_with(&format!("process {stranger} ")) && text.ends_with("used GPU 1");
        assert_eq!(found.as_str().map(says), is_found.then_some(true), "{found}");
    }
}

#[test]
fn a_second_tune_leaves_alone_the_gpus_on_which_the_first_is_still_booting() {
    let scratch = amd_node();
    let gate = scratch.path("gate");
    let script = format!("touch '{0}.reached'; until [ -e '{0}' ]; do sleep 0.05; done; exec \"$@\"", gate.display());
    let command = format!("{} {}", scratch.script("slow", &script).display(), scratch.sim(""));
    let first = scratch.tune(json!({"gpus": 7, "command": command, "probe": false})).start();
    eventually("the first boot", || scratch.path("gate.reached").exists().then_some(()));
    let another = |gpus: u32| {
        scratch.spec(json!({"gpus": gpus}));
        scratch.warmlap(&["tune", "spec.json", "--json", "--data-dir", "other"])
    };
    assert_eq!(another(1).run().json(0)["evidence"]["gpus"][0]["index"], 7);

    let second = another(2).start();
    second.await_line("GPU 0 is taken by another warmlap");
    scratch.write("gate", "");
    assert_eq!([first, second].map(|tune| tune.wait().json(0)["baseline"]["outcome"].clone()), ["measured"; 2]);
}
