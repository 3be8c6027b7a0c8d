//! An export, read again, is the launch that was measured.

use std::collections::BTreeMap;
use std::process::Command;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value, json};
use warmlap_core::base::shell;
use warmlap_core::export::{Attachment, Export, Form};
use warmlap_core::history::History;
use warmlap_core::launch::engine::Catalog;
use warmlap_core::launch::{File, Launch, Unwrapper};
use warmlap_core::report::Report;
use warmlap_core::spec::Spec;

use crate::dialect;
use crate::properties::{awkward, check};

const KEYS: [(&str, &str); 3] = [("HF_TOKEN", "hf-key"), ("ENGINE_KEY", "first-key"), ("ENGINE_KEY_2", "second-key")];
const PASTED: &str =
    "docker run -p 127.0.0.1:8000:8000 --user 1000:50 --cap-drop ALL --ulimit memlock=-1 vllm/vllm-openai M";

fn read(spec: Value) -> Spec {
    Spec::from_document(&spec.into(), Catalog::built_in()).unwrap()
}

fn report(mut spec: Value) -> Report {
    spec["kind"] = "compare".into();
    if spec["variants"].is_null() {
        spec["variants"] = json!([{"add": "--seed 1"}]);
    }
    Report::build("id", &read(spec), &History::default(), None)
}

fn write(report: &Report, form: Form) -> String {
    Export::new(report, BTreeMap::new(), 8000, None).write(form).unwrap()
}

fn yaml(report: &Report, form: Form) -> Value {
    File::read_yaml(&write(report, form)).unwrap()
}

/// What a script gives the program that it starts, to which `A` and `HF_TOKEN` are the first arguments.
fn run(script: &str) -> Vec<String> {
    let script = format!(
        "show() {{ printf '%s\\000' \"${{A-}}\" \"$HF_TOKEN\" \"$@\"; }}\n{}",
        script.replace("\nexec ", "\nshow ")
    );
    let output = Command::new("sh").args(["-c", &script]).envs(KEYS).output().unwrap();
    assert!(output.status.success(), "{script}\n{output:?}");
    String::from_utf8(output.stdout).unwrap().split_terminator('\0').map(str::to_owned).collect()
}

fn unwrap(tokens: &[String]) -> Launch {
    let env = [("HF_TOKEN".to_owned(), "hf-key".to_owned())].into();
    Unwrapper::listed(tokens, &env, Catalog::built_in()).unwrap().launch
}

/// As Compose and Kubernetes fill in their variables.
fn interpolated(text: &Value) -> String {
    let fill =
        |text: String, (name, key)| text.replace(&format!("${{{name}:?}}"), key).replace(&format!("$({name})"), key);
    let pieces =
        Vec::from_iter(text.as_str().unwrap().split("$$").map(|it| KEYS.into_iter().fold(it.to_owned(), fill)));
    assert!(pieces.iter().all(|piece| !piece.contains('$')), "{text} has a stray variable");
    pieces.join("$")
}

fn text() -> impl Strategy<Value = String> {
    let traps = [
        "",
        "a***b",
        "***",
        "x\n\"7\": y\n",
        "\r\u{85}\u{2028}\u{1b}",
        "yes",
        "null",
        "1e3",
        "0o7",
        "1:30",
        " a ",
        "<<",
    ];
    let long = "word  ".repeat(30);
    prop_oneof![awkward(), proptest::sample::select(traps.to_vec()).prop_map(str::to_owned), Just(long)]
}

#[test]
fn every_form_gives_back_the_launch_byte_for_byte() {
    check(48, (text(), vec(text(), 1..4)), |(variable, values)| {
        let flags = values.iter().enumerate().flat_map(|(at, value)| match value.starts_with('-') {
            true => vec![format!("--x{at}={value}")],
            false => vec![format!("--x{at}"), value.clone()],
        });
        let keys = ["vllm", "serve", "M", "--api-key", "first-key", "second-key"].map(str::to_owned);
        let argv = Vec::from_iter(keys.into_iter().chain(flags));
        let bare = json!({"command": argv, "env": {"A": variable, "HF_TOKEN": "hf-key"}});
        let mut boxed = bare.clone();
        boxed["image"] = "engine:1".into();
        let (measured, in_image) = (read(boxed.clone()).baseline.launch().clone(), report(boxed));

        assert_eq!(
            run(&write(&report(bare), Form::Script)),
            [&[variable.clone(), "hf-key".into()], &argv[..]].concat()
        );
        let line = write(&in_image, Form::DockerRun).replace("\ndocker run", "\nexec docker run");
        for script in [line, write(&in_image, Form::Script)] {
            let started = unwrap(&run(&script)[2..]);
            assert_eq!((&started.argv, &started.env, started.image()), (&argv, &measured.env, Some("engine:1")));
        }
        let (compose, pod) = (yaml(&in_image, Form::Compose), yaml(&in_image, Form::Kubernetes));
        let (service, container) = (&compose["services"]["engine"], &pod["spec"]["containers"][0]);
        for (program, arguments, value) in [
            (&service["entrypoint"], &service["command"], &service["environment"]["A"]),
            (&container["command"], &container["args"], &container["env"][3]["value"]),
        ] {
            let tokens = [program, arguments].into_iter().flat_map(|list| list.as_array().unwrap()).map(interpolated);
            assert_eq!((&Vec::from_iter(tokens), &interpolated(value)), (&argv, &variable));
        }
        let filled = KEYS
            .iter()
            .fold(write(&in_image, Form::Spec), |it, (name, key)| it.replace(&shell::secret_placeholder(name), key));
        let again = crate::spec(&filled).unwrap();
        let mut launch = again.baseline.launch().clone();
        launch.env.insert(again.secrets[0].clone(), "hf-key".to_owned());
        assert_eq!(launch, measured);
    });
}

#[test]
fn a_config_keeps_its_text_and_loses_its_key() {
    check(48, text(), |text| {
        let config = json!({"note": text, "sizes": {"7": 1, "007": 2}, "api-key": "first-key"});
        let report = report(json!({"command": "vllm serve M", "variants": [{"config": config}]}));
        let attachments = Export::new(&report, BTreeMap::new(), 8000, None).attachments(Form::Spec);
        let Some(Attachment::Text(file)) = attachments.values().next() else { panic!("{attachments:?}") };
        assert_eq!(File::read_yaml(file), None);
        assert_eq!(File::read_yaml(&file.replace("api-key: ***", "api-key: first-key")), Some(config));
    });
}

#[test]
fn a_spec_with_keys_left_out_is_refused_until_they_are_back() {
    let variants = [json!({"add": "--api-key second-key"})];
    let exported =
        write(&report(json!({"command": "vllm serve M --api-key first-key", "variants": variants})), Form::Spec);
    assert!(exported.contains("in place of {secrets.ENGINE_KEY_2}."), "{exported}");
    assert!(crate::spec(&exported).unwrap_err().message.contains("{secrets.ENGINE_KEY} stands for a secret"));
}

#[test]
fn a_key_that_one_arm_had_goes_to_that_arm_alone() {
    for (command, variant, keys) in [
        ("vllm serve M", json!({"env": {"HF_TOKEN": "hf-key"}}), [None, Some("hf-key")]),
        ("HF_TOKEN=hf-key vllm serve M", json!({"unset": ["HF_TOKEN"]}), [Some("hf-key"), None]),
    ] {
        let exported = write(&report(json!({"command": command, "variants": [variant]})), Form::Spec);
        let again = crate::spec(&exported.replace("***", "hf-key").replace("{secrets.HF_TOKEN}", "hf-key")).unwrap();
        let candidate = dialect("vllm").edited(again.ideas[0].edits(), &again.baseline).unwrap();
        assert_eq!([&again.baseline, &candidate].map(|it| it.launch().env.get("HF_TOKEN").map(String::as_str)), keys);
        assert_eq!(again.secrets, [""; 0]);
    }
}

#[test]
fn a_pasted_line_keeps_its_ports_its_user_and_its_capabilities() {
    let report = report(json!({"command": PASTED}));
    let kept =
        "--publish=127.0.0.1:8000:8000 --ipc=host --user 1000:50 --cap-drop ALL --ulimit memlock=-1 vllm/vllm-openai M";
    assert!(write(&report, Form::DockerRun).ends_with(&format!("\ndocker run --rm {kept}\n")));
    let service = json!({
        "image": "vllm/vllm-openai", "command": ["M"], "ipc": "host", "ports": ["127.0.0.1:8000:8000"],
        "user": "1000:50", "cap_drop": ["ALL"], "ulimits": {"memlock": {"soft": -1, "hard": -1}},
    });
    assert_eq!(yaml(&report, Form::Compose)["services"]["engine"], service);
    let context = json!({"runAsUser": 1000, "runAsGroup": 50, "capabilities": {"drop": ["ALL"]}});
    assert_eq!(yaml(&report, Form::Kubernetes)["spec"]["containers"][0]["securityContext"], context);
    let pod = write(&report, Form::Kubernetes);
    assert!(pod.contains("NetworkPolicy") && pod.contains("left out: --ulimit memlock=-1\n"), "{pod}");

    let again = crate::spec(&write(&report, Form::Spec)).unwrap();
    assert_eq!(again.baseline.launch(), &crate::launch(PASTED));
    let variant = dialect("vllm").edited(again.ideas[0].edits(), &again.baseline).unwrap();
    assert_eq!(variant.launch(), &crate::launch(&format!("{PASTED} --seed 1")));

    let named = self::report(json!({"command": PASTED.replace("1000:50", "app")}));
    assert!(
        Export::new(&named, BTreeMap::new(), 8000, None).write(Form::Kubernetes).unwrap_err().contains("--user app")
    );
}

#[test]
fn every_instance_starts_on_a_port_of_its_own() {
    let twice = |command: &str| report(json!({"command": command, "instances": 2}));
    for (command, ports) in [
        ("vllm serve M --port 9000", ["--port 9000", "--port 9001"]),
        ("serve :{port}", [":8000", ":8001"]),
        (
            "python -m atom.entrypoints.openai_server --model M",
            ["--server-port 8000 --port 8002", "--server-port 8001 --port 8003"],
        ),
        (PASTED, ["127.0.0.1:8000:8000", "127.0.0.1:8001:8000"]),
    ] {
        let started = run(&write(&twice(command), Form::Script)).join(" ");
        assert!(ports.iter().all(|port| started.matches(port).count() == 1), "{started}");
    }
    assert_eq!(yaml(&twice(PASTED), Form::Compose)["services"]["engine-2"]["ports"], json!(["127.0.0.1:8001:8000"]));
    assert_eq!(yaml(&twice(PASTED), Form::Kubernetes)["spec"]["replicas"], 2);
}
