//! A token's life, and which of several tokens, servers and folders a command uses.

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::{Run, Scratch, assert_has, eventually};

impl Fleet {
    /// Its `id` and its `token`.
    pub fn named_token(&self, name: &str, options: &[&str]) -> [String; 2] {
        let create = ["token", "create", "--json", "--data-dir", "server", "--name", name];
        let made = self.scratch.warmlap(&create).args(options).run().json(0);
        ["id", "token"].map(|key| made[key].as_str().unwrap().to_owned())
    }

    fn listed_token(&self, id: &str) -> Value {
        let all = self.cli(&["token", "list", "--json", "--data-dir", "server"]).run().json(0);
        all.as_array().unwrap().iter().find(|token| token["id"] == id).unwrap().clone()
    }
}

#[test]
fn retries_and_superseding_belong_to_the_name_and_revoking_lists_what_goes_on() {
    let fleet = Fleet::start(Scratch::new());
    let spec = fleet.scratch.spec(json!({"supersede": "main"})).to_string();
    let submit = |token: &str, key: &str| {
        let answer = fleet.call(token, &format!("POST /api/v1/sessions\nIdempotency-Key: {key}"), &spec);
        answer.body["id"].as_str().unwrap().to_owned()
    };
    let [[old_id, old], [_, new], [_, nameless]] =
        ["ci", "ci", ""].map(|name| fleet.named_token(name, &["--role", "submit"]));
    let (first, others) = (submit(&old, "a"), [submit(&nameless, "a"), submit(&fleet.admin, "a")]);
    assert!(!others.contains(&first) && others[0] != others[1]);

    let revoked = fleet.cli(&["token", "revoke", &old_id, "--data-dir", "server"]).run().stdout;
    assert!(revoked.contains(&first) && !revoked.contains(&others[0]), "{revoked}");
    assert_eq!(submit(&new, "a"), first);
    let second = submit(&new, "b");
    assert_eq!(fleet.await_report(&first)["stop_detail"], format!("it was superseded by {second}"));
    assert_eq!(others.map(|id| fleet.get(&format!("/sessions/{id}"))["status"].clone()), ["queued"; 2]);
    let listed = &fleet.cli(&["list", "--submitted-by", "ci", "--json"]).run().json(0)["items"];
    assert_eq!(json!([listed[0]["id"], listed[1]["id"], listed[2]]), json!([second, first, null]));
}

#[test]
fn a_token_shows_its_last_use_and_expires_for_requests_cookies_and_agents() {
    let fleet = Fleet::start(Scratch::new());
    let [id, token] = fleet.named_token("guest", &["--role", "admin", "--expires-in", "1h"]);
    assert_eq!(fleet.listed_token(&id)["last_used_at"], Value::Null);
    let signed_in = fleet.call(&token, "POST /api/v1/sign-in", "");
    let seconds: u32 = signed_in.head.split_once("Max-Age=").unwrap().1.split(';').next().unwrap().parse().unwrap();
    assert!((3000..=3601).contains(&seconds) && signed_in.body["expires_at"].is_string(), "{}", signed_in.head);
    eventually("its last use", || fleet.listed_token(&id)["last_used_at"].as_str().map(drop));

    let agent = fleet.cli(&["agent", "--token", &token]).start();
    agent.await_line("connected as");
    fleet.sql(&format!(
        "UPDATE tokens SET expires_at = CAST(unixepoch('subsec') * 1000 AS INTEGER) WHERE id = '{id}' RETURNING id"
    ));
    agent.wait().assert_fails(1, "expired");
    fleet.cli(&["list", "--token", &token]).run().assert_fails(2, "expired");
    assert_has(&fleet.cli(&["token", "list", "--data-dir", "server"]).run().stdout, &["(expired)"]);
}

#[test]
fn a_mistyped_folder_is_not_taken_in_silence() {
    let fleet = Fleet::start(Scratch::new());
    let create = |dir| fleet.cli(&["token", "create", "--role", "view", "--data-dir", dir]).run().stderr;
    assert_eq!(create("server"), "");
    assert_has(&create("sevrer"), &["made a new data folder", "sevrer"]);
    for (command, code) in [(&["token", "list"][..], 1), (&["recipes"], 2), (&["list"], 2)] {
        fleet.cli(command).args(["--data-dir", "typo"]).run().assert_fails(code, "typo");
    }
    assert!(!fleet.scratch.path("typo").exists());
}

#[test]
fn a_flag_beats_a_variable() {
    let fleet = Fleet::start(Scratch::new());
    let id = fleet.submit(json!({}));
    fleet.cli(&["token", "create", "--role", "view", "--data-dir", "empty"]).run();
    for command in [&["list"][..], &["status", &id], &["report"], &["report", &id], &["diff", &id, &id]] {
        let has_it = |flags: &[&str]| {
            let finished = fleet.cli(command).args(flags).env("WARMLAP_DATA_DIR", "empty").run();
            finished.code == Some(0) && !finished.stdout.contains("No sessions were found")
        };
        assert!(has_it(&["--server", &fleet.address]) && !has_it(&["--data-dir", "empty"]), "{command:?}");
    }
    let mut recipes = fleet.cli(&["recipes", "--server", &fleet.address]);
    recipes.env("WARMLAP_DATA_DIR", "empty").env("WARMLAP_TOKEN", "wrong").run().assert_fails(2, "bearer token");
    fleet.cli(&["recipes", "--server", &fleet.address, "--data-dir", "empty"]).run().assert_fails(2, "two places");

    fleet.scratch.write("token", &fleet.admin);
    fleet.cli(&["list", "--json", "--token-file", "token"]).env("WARMLAP_TOKEN", "wrong").run().json(0);
    fleet.cli(&["list", "--token", "wrong"]).env("WARMLAP_TOKEN_FILE", "token").run().assert_fails(2, "bearer token");
}
