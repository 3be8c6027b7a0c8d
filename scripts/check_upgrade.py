"""Follows "Upgrade" in docs/reference/deploy.md during a validation, from an older protocol to a newer one."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from testbed import LONG_ROUNDS, NODE, Json, Testbed, eventually, require, say, spec

PAIRS = 3
# The baseline, the variant and the first pair.
STARTS_BEFORE_THE_UPGRADE = 4


def winning(session: str, pairs: int) -> Json:
    return spec(session, workload=LONG_ROUNDS, variants=[{"add": "--token-ms 1"}], validation={"replicas": pairs})


def require_refusal(bed: Testbed, agent: subprocess.Popen[bytes], log: str, advice: str) -> None:
    eventually(f"an agent to exit with {advice!r}", lambda: agent.poll() is not None)
    printed = (bed.folder / log).read_text()
    require(agent.returncode != 0 and advice in printed, f"the agent exited with {agent.returncode}:\n{printed}")
    print(printed.splitlines()[-1])


def upgrade_during_a_session(bed: Testbed, old: Path, new: Path) -> None:
    say("Starting a session on the old server and the old agent")
    server, agent = bed.start_server(old), bed.start_agent(old)
    hold = bed.hold("upgraded", STARTS_BEFORE_THE_UPGRADE)
    id = bed.submit(winning("upgraded", PAIRS))
    hold.await_engine()

    say("A new agent is refused by the old server")
    early = bed.start(new, "early.log", "agent", "--data-dir", "early", "--name", "early", role="agent")
    require_refusal(bed, early, "early.log", "upgrade the server")

    say("Upgrading the server, while the old agent runs the first pair")
    server.terminate()
    server.wait()
    bed.start_server(new)
    eventually("the old agent to come back", lambda: bed.get("/agents")["items"])
    hold.release()

    say("The old agent delivers that pair, and gets no other")
    require_refusal(bed, agent, "agent.log", "upgrade the agent")
    view = bed.await_session(
        id, "the session to ask for an upgrade", lambda view: "upgrade" in str(view["waiting_reason"])
    )
    print(view["waiting_reason"])
    require(NODE in view["waiting_reason"], "the session does not name the node that it waits for")
    require(len(bed.get(f"/sessions/{id}/report")["evidence"]["pairs"]) == 1, "the old agent's pair does not count")
    require(bed.starts("upgraded") == STARTS_BEFORE_THE_UPGRADE, "the old agent got a new block")

    say("Upgrading the agent")
    bed.start_agent(new)
    report = bed.await_report(id)
    require(report["verdict"] == "validated_win", f"the verdict is {report['verdict']}: {report['stop_detail']}")
    starts, boots, needed = bed.starts("upgraded"), report["spent"]["boots"], 2 + 2 * PAIRS
    print(f"{report['verdict']}: {starts} engines were started, the report has {boots} boots, and it needed {needed}")
    require(starts == boots == needed, "a boot was repeated or is not accounted for")


def upgrade_the_client(bed: Testbed, new: Path) -> None:
    say("The old client cannot read a report, and says that the versions differ")
    refusal = bed.run("report", bed.get("/sessions")["items"][0]["id"])
    require(refusal.returncode != 0 and "this version of warmlap" in refusal.stderr, f"it said: {refusal.stderr}")

    say("The new client submits, waits and reports, with the same token")
    bed.client = new
    bed.write("spec.json", json.dumps(winning("new-client", 1)))
    report = json.loads(bed.cli("submit", "spec.json", "--wait", "--json"))
    require(report["verdict"] == "validated_win", f"the verdict is {report['verdict']}: {report['stop_detail']}")
    for session in bed.get("/sessions")["items"]:
        id = session["id"]
        require(
            json.loads(bed.cli("report", id, "--json"))["gain_pct"] == session["gain_pct"], f"{id} has another gain"
        )
        for arguments in (["report", id], ["status", id], ["list"]):
            require(session["name"] in bed.cli(*arguments), f"`{arguments[0]}` does not show {session['name']}")


def main(old: Path, new: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, Testbed(Path(folder), old) as bed:
        upgrade_during_a_session(bed, old, new)
        upgrade_the_client(bed, new)
    say("The upgrade lost nothing")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
