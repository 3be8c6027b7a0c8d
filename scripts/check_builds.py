"""The steps of check-builds.sh. With one argument, a task's folder, it is the scripted optimiser."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from testbed import Json, require, say

KERNEL = "ggml/src/ggml-cpu/ggml-cpu.c"
CALL = "ggml_compute_forward_mul_mat_one_chunk(params,"
SLOW_CALL = f"for (volatile int again = 0; again < 2; again++) {CALL}"
COMMITS, PLANTED = 8, 5

# One for each try: what it replaces in the kernel, and what must become of it.
OFFERS = [
    ({SLOW_CALL: f"no_such_function(); int broken = ; {CALL}"}, "failed", "build"),
    ({SLOW_CALL: CALL, "  vec_dot(ne00, &tmp[(ir0": "  vec_dot(ne00 / 64 * 32, &tmp[(ir0"}, "accuracy_rejected", None),
    ({SLOW_CALL: CALL}, "measured", None),
]


def replace(path: Path, changes: dict[str, str]) -> None:
    text = path.read_text()
    for old, new in changes.items():
        require(text.count(old) == 1, f"{path} has changed upstream, and no longer has one `{old}`")
        text = text.replace(old, new)
    path.write_text(text)


def optimise(task: Path) -> None:
    number = json.loads((task / "task.json").read_text())["try"]
    if number <= len(OFFERS):
        replace(task / "source" / KERNEL, OFFERS[number - 1][0])


def git(source: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=check-builds", "-c", "user.email=check-builds@localhost"]
    return subprocess.check_output(["git", "-C", source, *identity, *arguments], text=True).strip()


def make_history(source: Path) -> list[str]:
    git(source, "init", "--quiet")
    for number in range(COMMITS):
        (source / "NUMBER").write_text(f"{number}\n")
        if number == PLANTED:
            replace(source / KERNEL, {CALL: SLOW_CALL})
        git(source, "add", "--all", "--force")
        git(source, "commit", "--quiet", "--message", f"Commit {number}")
    return git(source, "rev-list", "--reverse", "HEAD").split()


def main(binary: str, work: Path, model: str) -> None:
    def warmlap(*arguments: str) -> str:
        env = {**os.environ, "XDG_STATE_HOME": str(work / "state")}
        return subprocess.check_output([binary, *arguments, "--data-dir", "data"], cwd=work, env=env, text=True)

    source = work / "llama.cpp"
    commits = make_history(source)
    spec: Json = {
        "command": ["{build.dir}/bin/llama-server", "-m", model, "-t", "1", "-c", "2048"],
        "build": {"command": "./build.sh {build} {build.source} {build.dir}", "source": "llama.cpp"},
        "gpus": 0,
        "workload": {"isl": 64, "osl": 16, "concurrency": 4, "requests": 4},
        "drop_in": False,
        "sweep": False,
    }
    (work / "spec.json").write_text(json.dumps(spec))

    say(f"Bisecting {COMMITS} commits, of which {commits[PLANTED]} is the first slow one")
    started = time.monotonic()
    found = json.loads(warmlap("bisect", "spec.json", "--builds", f"{commits[0]}..HEAD", "--json"))
    seconds = time.monotonic() - started
    print(f"{found['detail']}: {found['gain_pct'] or 0:+.1f}%, {found['spent']['boots']} boots, {seconds:.0f} s")
    require([found["last_good"], found["first_bad"]] == commits[PLANTED - 1 : PLANTED + 1], "bisect did not name it")

    say("Letting a scripted optimiser patch the last commit")
    command = json.dumps([sys.executable, str(Path(__file__).resolve()), "{task}"])
    options = ["--build", commits[-1], "--set", f"optimiser.command={command}", "--json"]
    report = json.loads(warmlap("tune", "spec.json", *options))
    print(warmlap("report", report["id"]))
    fates = [(it["outcome"], it["failure_class"]) for it in report["variants"] if it["source"] == "optimiser"]
    require(fates == [(outcome, kind) for _, outcome, kind in OFFERS], f"the three patches ended as {fates}")
    require("error" in report["variants"][0]["log_lines"][0], "the compiler's lines are missing")
    is_last_best = report["best"]["name"] == report["variants"][2]["name"]
    require(report["verdict"] == "validated_win" and is_last_best, "the last patch did not win")
    builds = [f"{job['seconds']['build']:.0f} s" for job in report["evidence"]["jobs"] if job["phase"] == "probe"]
    print(f"The baseline and the three patches were ready in {', '.join(builds)}")

    say("Applying the exported patch")
    require(not git(source, "status", "--porcelain"), "the source tree was changed")
    patch = warmlap("export", report["id"], "--format", "patch")
    subprocess.run(["patch", "-p1"], input=patch, text=True, cwd=source, check=True)
    require(not git(source, "diff", commits[0], "--", KERNEL), "the patch does not restore the kernel")
    say("Passed")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        optimise(Path(sys.argv[1]))
    else:
        main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
