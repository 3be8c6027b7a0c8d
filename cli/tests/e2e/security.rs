//! Who gets in, and what never gets out.

use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tonic::{Code, Request};
use warmlap_proto::fleet_client::FleetClient;
use warmlap_proto::{BlobRequest, BlockReport, LogChunk};

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_mentions, eventually};

#[test]
fn every_route_needs_a_token_of_its_role() {
    let fleet = Fleet::start(Scratch::new());
    let id = fleet.submit(json!({}));
    let [view, submit, agent] = ["view", "submit", "agent"].map(|role| fleet.token(role));
    let mut open = Vec::new();
    for (path, methods) in fleet.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys() {
            let request = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{id}", &id).replace("{job}", "1").replace("{name}", "n")
            );
            let too_weak = match (method.as_str(), path.split('/').nth(3).unwrap_or_default()) {
                ("post", "agents") | (_, "audit") => submit.as_str(),
                (_, "blobs") => &view,
                (_, "me") => "",
                ("get", _) | (_, "sign-in" | "sign-out") => &agent,
                _ => &view,
            };
            if ["", "wl_guess", too_weak].map(|token| fleet.call(token, &request, "").status)
                != [401, 401, if too_weak.is_empty() { 401 } else { 403 }]
            {
                open.push(request);
            }
        }
    }
    assert_eq!(open, ["GET /healthz"]);
    fleet.cli(&["agent", "--token", &view]).run().assert_fails(1, "this is a view token");
}

#[test]
fn revoking_a_token_ends_its_streams_and_the_trail_says_who_did_what() {
    let fleet = Fleet::start(Scratch::new());
    let [view, agent] = ["view", "agent"].map(|role| fleet.token(role));
    let (id, running) = (fleet.submit(json!({"gpus": 8})), fleet.cli(&["agent", "--token", &agent]).start());
    running.await_line("connected as");
    let mut stream = std::io::BufReader::new(fleet.connect(&view, &format!("GET /api/v1/sessions/{id}/events"), ""));
    let mut lines = std::io::BufRead::lines(&mut stream).map(Result::unwrap);
    assert!(lines.any(|line| line.contains("submitted")));
    let tokens = fleet.cli(&["token", "list", "--json", "--data-dir", "server"]).run().json(0);
    for token in &tokens.as_array().unwrap()[1..] {
        fleet.cli(&["token", "revoke", token["id"].as_str().unwrap(), "--data-dir", "server"]).run();
    }
    running.wait().assert_fails(1, "revoked");
    assert!(lines.all(|line| !line.contains("\"finished\"")));

    fleet.cli(&["cancel", &id]).run();
    let trail = &fleet.cli(&["audit", &id, "--json"]).run().json(0)["items"];
    assert_eq!(
        json!([trail[0]["action"], trail[1]["action"], trail[0]["token"]]),
        json!(["cancel", "submit", tokens[0]["id"]])
    );
}

#[test]
fn a_cookie_changes_nothing_without_the_dashboards_header() {
    let fleet = Fleet::start(Scratch::new());
    let (id, head) = (fleet.submit(json!({})), fleet.call(&fleet.admin, "POST /api/v1/sign-in", "").head);
    let cookie = head.lines().find_map(|line| line.strip_prefix("set-cookie: ")).unwrap();
    assert!(cookie.contains("HttpOnly; SameSite=Strict"), "{cookie}");
    let cookie = format!("Cookie: {}", cookie.split(';').next().unwrap());
    let pause = |more| fleet.call("", &format!("POST /api/v1/sessions/{id}/pause\n{cookie}{more}"), "").status;
    let statuses = ["", "\r\nX-Warmlap-Csrf: 1\r\nSec-Fetch-Site: same-site", "\r\nX-Warmlap-Csrf: 1"].map(pause);
    assert_eq!(statuses, [403, 403, 200]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agents_token_touches_only_its_own_work() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.agent();
    let digest = fleet.call(&fleet.admin, "POST /api/v1/blobs", "private").body["digest"].as_str().unwrap().to_owned();
    let id = fleet.submit_gated();
    let spooled = std::fs::read_dir(fleet.scratch.path("node/agent/spool")).unwrap().flatten();
    let attempt = spooled.map(|entry| entry.file_name().into_string().unwrap()).max().unwrap();
    let (agent_id, other) =
        (std::fs::read_to_string(fleet.scratch.path("node/agent/id")).unwrap(), fleet.token("agent"));
    fn signed<T>(message: T, token: &str, agent: &str) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
        request.metadata_mut().insert("warmlap-agent", agent.parse().unwrap());
        request
    }
    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", fleet.address)).unwrap();
    let mut client = FleetClient::new(channel.connect().await.unwrap());

    let report = BlockReport::abandoned(&attempt, 1);
    assert_eq!(client.report(report.clone()).await.unwrap_err().code(), Code::Unauthenticated);
    client.report(signed(report, &other, &agent_id)).await.unwrap();
    let chunk = LogChunk {
        attempt: attempt.clone(),
        job: 2,
        offset: 1 << 20,
        data: b"forged".to_vec(),
        file: "log".to_owned(),
    };
    client.append_log(signed(chunk, &other, &agent_id)).await.unwrap();
    for (token, digest, code) in [
        (&other, &*digest, Code::PermissionDenied),
        (&fleet.admin, &digest, Code::PermissionDenied),
        (&fleet.admin, "../warmlap.db", Code::InvalidArgument),
    ] {
        let request = BlobRequest { attempt: attempt.clone(), digest: digest.to_owned() };
        assert_eq!(client.fetch_blob(signed(request, token, &agent_id)).await.unwrap_err().code(), code);
    }
    fleet.scratch.write("go", "");
    assert_eq!(fleet.await_report(&id)["spent"]["boots"], 1);
    assert!(!fleet.get(&format!("/sessions/{id}/jobs/2/log")).to_string().contains("forged"));
}

fn files_with(text: &str, folder: &Path) -> Vec<std::path::PathBuf> {
    let holds =
        |path: &Path| std::fs::read(path).unwrap_or_default().windows(text.len()).any(|part| part == text.as_bytes());
    let paths = std::fs::read_dir(folder).unwrap().flatten().map(|entry| entry.path());
    paths
        .flat_map(|path| {
            if path.is_dir() { files_with(text, &path) } else { holds(&path).then_some(path).into_iter().collect() }
        })
        .collect()
}

#[test]
fn a_pasted_key_works_across_a_restart_and_is_in_no_file_log_or_answer() {
    const KEY: &str = "sk-never-shown";
    let mut fleet = Fleet::start(Scratch::new());
    let variants = [json!({"add": format!("--api-key {KEY}-2 --fault oom-on-boot")})];
    let id = fleet.submit(json!({"command": fleet.scratch.sim(&format!("--api-key {KEY}")), "variants": variants}));
    fleet.restart_server();
    let agent = fleet.agent();
    assert_eq!(fleet.await_report(&id)["baseline"]["outcome"], "measured");
    assert_mentions(&fleet.scratch.starts()[0]["argv"], KEY);

    let routes =
        ["", "/report", "/events", "/jobs/2", "/jobs/3", "/jobs/3/log"].map(|route| format!("/sessions/{id}{route}"));
    let answers =
        routes.iter().map(String::as_str).chain(["/audit", "/sessions"]).map(|route| fleet.get(route).to_string());
    for shown in answers.chain([agent.stderr(), fleet.server.as_ref().unwrap().stderr()]) {
        assert!(!shown.contains(KEY), "{shown}");
    }
    assert!(!files_with("out_of_memory", &fleet.scratch.path("server")).is_empty());
    for secret in [KEY, &fleet.admin] {
        assert_eq!(files_with(secret, &fleet.scratch.path("server")), [""; 0].map(Path::new));
    }
}

#[test]
fn no_event_or_recipe_shows_a_generated_key_that_an_engine_dies_with() {
    const MARK: &str = "Zq7x";
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut key = || {
        let middle =
            (0..12).map(|_| *['"', '\'', '\\', '\n', ' ', '$', 'é', '`', '%', '=', 'k'].choose(&mut rng).unwrap());
        format!("{MARK}ab{}{}cd{MARK}", String::from_iter(middle), "long".repeat(rng.random_range(0..80)))
    };
    let fleet = Fleet::start(Scratch::new());
    let agent = fleet.agent();
    let body =
        r#"case "$HF_TOKEN$*" in *Zq7x*) printf 'CUDA out of memory: %s\n' "$HF_TOKEN $*"; exit 1; esac; exec "$@""#;
    let command = format!("{} {}", fleet.scratch.script("talker", body).display(), fleet.scratch.sim(""));
    let mut variants = || {
        let nested = json!({"password": key()}).to_string();
        [
            json!({"env": {"HF_TOKEN": key()}}),
            json!({"add": ["--api-key", key().replace('\n', " ")]}),
            json!({"add": ["--overrides", nested]}),
        ]
    };
    let id = fleet.submit(json!({"command": command, "probe": false, "variants": ([variants(), variants()].concat())}));
    let report = fleet.await_report(&id);
    assert_eq!(report["variants"].to_string().matches(r#""failure_class":"out_of_memory""#).count(), 6, "{report}");

    let routes = [format!("/sessions/{id}/events"), format!("/sessions/{id}/report"), "/recipes".to_owned()];
    let answers = routes.map(|route| fleet.get(&route).to_string());
    answers.iter().for_each(|answer| assert!(answer.contains("***"), "{answer}"));
    for shown in answers.into_iter().chain([agent.stderr(), fleet.server.as_ref().unwrap().stderr()]) {
        assert!(!shown.contains(MARK), "{shown}");
    }
}

#[test]
fn a_view_token_and_a_comment_get_no_key_and_no_private_text() {
    let fleet = Fleet::start(Scratch::new());
    let _agent = fleet.cli(&["agent", "--data-dir", "node"]).env("PEM", "hidden-one\n\"hidden-two\"\n").start();
    let question = json!({"prompt": "Who is it?", "answer": "private-answer"}).to_string();
    let digest = &fleet.call(&fleet.admin, "POST /api/v1/blobs", &question).body["digest"];
    let talker = fleet
        .scratch
        .script("talker", r#"printf 'has %s {"pem": "hidden-one\\n\\"hidden-two\\""}\n' "$PEM"; exec "$@""#);
    let command = format!("LOGIN=our-own-login {} {}", talker.display(), fleet.scratch.sim(""));
    let (accuracy, variants) =
        (json!({"task": "custom", "dataset": digest}), [json!({"env": {"LOGIN": "other-login"}})]);
    let keys = json!({
        "command": command, "secrets": ["PEM"], "accuracy": accuracy, "variants": variants, "probe": false, "budget": {"boots": 1},
    });
    let (id, view) = (fleet.submit(keys), fleet.token("view"));
    let job = format!("/sessions/{id}/jobs/{}", fleet.await_report(&id)["baseline"]["job"]);

    let whole = |file: &str, part| {
        eventually(file, || Some(fleet.get(&format!("{job}/{file}")).to_string()).filter(|it| it.contains(part)))
    };
    let log = whole("log", "has ***");
    assert!(!log.contains("hidden"), "{log}");
    whole("records", "private-answer");
    let [log, records] = ["log", "records"].map(|file| fleet.call(&view, &format!("GET /api/v1{job}/{file}"), ""));
    let records = records.body.as_str().unwrap();
    assert!(
        log.status == 403
            && records.contains("\"mark\"")
            && !records.contains("private-")
            && !records.contains("reply")
    );

    let [own, markdown, junit] =
        ["json", "markdown", "junit"].map(|it| fleet.cli(&["report", &id, "--format", it]).run().stdout);
    assert!(own.contains("other-login") && markdown.contains("LOGIN=") && junit.contains("LOGIN="));
    assert!(!markdown.contains("-login") && !junit.contains("-login"), "{markdown}{junit}");
}

#[test]
fn what_is_over_a_limit_is_refused() {
    let fleet = Fleet::start(Scratch::new());
    let aliases: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 8].join(",")))
        .collect();
    let knobs: Vec<String> = (0..65).map(|knob| format!("K{knob}: [1]")).collect();
    for (rest, status, cause) in [
        ("#".repeat((1 << 20) - 20), 413, "1 MiB"),
        (format!("engine: {}{}", "[".repeat(40), "]".repeat(40)), 422, "depth"),
        (format!("a0: &a0 [x]\n{aliases}"), 422, "alias"),
        (format!("variants: [{}]", ["{add: --a}"; 1001].join(",")), 422, "1000 variants"),
        (format!("space: {{{}}}", knobs.join(",")), 422, "64 settings"),
        ("space: {--n: {min: 1, max: 1000000000, step: 1}}".to_owned(), 422, "256"),
    ] {
        let answer = fleet.call(&fleet.admin, "POST /api/v1/sessions", &format!("command: vllm serve M\n{rest}"));
        assert!(
            answer.status == status && answer.body.to_string().to_lowercase().contains(&cause.to_lowercase()),
            "{cause}: {}",
            answer.body
        );
    }
}

#[test]
fn beyond_loopback_needs_tls_and_both_clients_check_the_certificate() {
    let scratch = Scratch::new();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        scratch.write(&format!("{name}.pem"), made.cert.pem());
        scratch.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    }
    scratch.warmlap(&["serve", "--listen", "0.0.0.0:0"]).run().assert_fails(2, "--allow-plaintext");
    scratch
        .warmlap(&["serve", "--tls-cert", "own.pem", "--tls-key", "other.key"])
        .run()
        .assert_fails(2, "do not belong together");
    let mut fleet = Fleet::start_with(scratch, &["--tls-cert", "own.pem", "--tls-key", "own.key"]);
    assert_ne!(fleet.cli(&["list"]).run().code, Some(0));
    fleet.address = format!("https://{}", fleet.address);
    fleet.cli(&["list", "--ca-cert", "other.pem"]).run().assert_fails(1, "certificate");
    fleet.cli(&["agent", "--ca-cert", "other.pem", "--data-dir", "fooled"]).start().await_line("certificate");

    let _agent = fleet.cli(&["agent", "--ca-cert", "own.pem"]).start();
    fleet.scratch.spec(json!({}));
    let report = fleet.cli(&["submit", "spec.json", "--wait", "--json", "--ca-cert", "own.pem"]).run().json(0);
    assert_eq!(report["baseline"]["outcome"], "measured");
}

#[test]
#[ignore = "needs root"]
fn a_job_of_another_user_cannot_read_the_agents_token_or_files() {
    let fleet = Fleet::start(Scratch::new());
    std::fs::copy(crate::support::WARMLAP, fleet.scratch.path("warmlap")).unwrap();
    let agent = fleet.cli(&["agent", "--run-as", "nobody", "--data-dir", "node"]).start();
    let looks = format!("id -un; cat /proc/{}/environ; ls node/agent/spool; exec \"$@\"", agent.id());
    let command = format!("{} ./warmlap sim-engine", fleet.scratch.script("spy", &looks).display());
    let id = fleet.submit(json!({"command": command, "probe": false}));
    assert_eq!(fleet.await_report(&id)["baseline"]["outcome"], "measured");
    let log = fleet.get(&format!("/sessions/{id}/jobs/2/log")).as_str().unwrap().to_owned();
    assert!(log.contains("\nnobody\n") && log.matches("Permission denied").count() == 2, "{log}");

    let id = fleet.submit(json!({"image": "any"}));
    eventually("the reason", || {
        (fleet.get(&format!("/sessions/{id}"))["waiting_reason"] == "no suitable agent offers containers").then_some(())
    });
}
