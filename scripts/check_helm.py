"""Tunes on the rendered Helm chart, whose pods kubelet.py starts."""

from __future__ import annotations

import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from kubelet import PATH, Pod, Release
from testbed import LONG_ROUNDS, PATIENCE_SECONDS, Json, eventually, require, say, spec, write


class Client:
    """Connects as the chart's notes say: at localhost, with the admin's token and the chart's authority."""

    def __init__(self, release: Release, server: Pod) -> None:
        name = release.the("Service")["metadata"]["name"]
        self.line = [*server.on_network, str(release.own_image.programs / "warmlap")]
        self.env = {
            "PATH": PATH,
            "HOME": str(release.folder),
            "WARMLAP_SERVER": f"https://localhost:{server.port('api')}",
            "WARMLAP_TOKEN": release.secret(f"{name}-tokens")["admin"],
            "WARMLAP_CA_CERT": str(write(release.folder / "ca.pem", release.secret(f"{name}-own-tls")["ca.crt"])),
        }

    def ask(self, *arguments: str) -> Json:
        line = [*self.line, *arguments, "--json"]
        finished = subprocess.run(line, env=self.env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        require(finished.returncode == 0, f"warmlap {shlex.join(arguments)} failed: {finished.stderr}")
        return json.loads(finished.stdout)


def span_nodes(release: Release) -> None:
    say("Starting the server's pod")
    server = Pod(release, "Deployment", 0)
    eventually("the server to be ready", server.is_ready)
    release.publish(server)
    client = Client(release, server)

    say("Starting an agent's pod on each of two nodes")
    agents = [Pod(release, "DaemonSet", node) for node in (1, 2)]
    nodes = [agent.node for agent in agents]

    def have_connected() -> bool:
        for agent in agents:
            agent.require_running()
        return len(client.ask("agents")["items"]) == len(agents)

    eventually("both agents to connect", have_connected)
    # Without addresses the session would only wait, which says less.
    advertised = {it["node"]["name"]: it["node"].get("address") for it in client.ask("agents")["items"]}
    require(
        advertised == {it.node: it.address for it in agents}, f"the agents do not advertise their pods: {advertised}"
    )

    say("Tuning a replica that spans them")
    document = spec(
        "spanning",
        command="/opt/warmlap/warmlap sim-engine --token-ms 30",
        nodes=2,
        gpus=4,
        placement={"labels": {"pool": "mi300x"}},
        workload=LONG_ROUNDS,
        variants=[{"add": "--token-ms 1"}],
    )
    id = client.ask("submit", str(write(release.folder / "spec.json", json.dumps(document))))["id"]
    eventually("the session to finish", lambda: client.ask("status", id)["status"] == "finished")
    report = client.ask("report", id)
    require(report["verdict"] == "validated_win", f"the verdict is {report['verdict']}: {report['stop_detail']}")
    # The probe boots nothing.
    jobs = [job for job in report["evidence"]["jobs"] if job["phase"] != "probe"]
    for job in jobs:
        used = sorted(process["node"] for process in job.get("processes", []))
        require(used == nodes, f"a job ran on {used}")
    print(f"{report['verdict']}: each of {len(jobs)} jobs ran on {' and '.join(nodes)}")

    say("Stopping the pods, in which no other process may be left")
    for pod in (*agents, server):
        eventually(f"the other processes in {pod.name} to end", pod.is_alone)
        pod.stop()


def main(binary: Path, namespace: str) -> None:
    require(os.getpid() == 1 and "WARMLAP_NAMESPACES" in os.environ, "run this through scripts/check-helm.sh")
    # The first process of a namespace gets no signal that it does not handle.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        release = Release(Path(folder), binary, namespace, json.load(sys.stdin))
        try:
            span_nodes(release)
        except BaseException:
            for log in sorted(Path(folder).glob("*.log")):
                print(f"--- {log.name}", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
            raise
        finally:
            release.end()
    say("Helm: passed")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
