"""Stands in for the kubelet: starts a rendered chart's containers on the nodes of namespaces.sh.

It honours commands, variables, volumes, users, capabilities and the readiness probe, but no limits or scheduling.
"""

from __future__ import annotations

import base64
import http.client
import json
import os
import re
import shlex
import shutil
import signal
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from testbed import PATIENCE_SECONDS, Json, eventually, make_up_gpus, require, write

CONTAINERFILE = Path(__file__).resolve().parents[1] / "deploy/container/Containerfile"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# What containerd grants unless a pod says otherwise.
CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE"),
    *("NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}


@dataclass
class Image:
    """This machine's /usr, with `programs` as its /usr/local/bin."""

    programs: Path
    env: dict[str, str]
    entrypoint: list[str]


def own_image(folder: Path, binary: Path) -> Image:
    folder.mkdir()
    Path(shutil.copy(binary, folder / "warmlap")).chmod(0o755)
    # The chart relies on the image for the server's address and data folder.
    text = CONTAINERFILE.read_text()
    settings = shlex.split(" ".join(re.findall(r"^ENV (.*)", text, re.MULTILINE)))
    entrypoint = json.loads(re.findall(r"^ENTRYPOINT (.*)", text, re.MULTILINE)[-1])
    return Image(folder, {"HOME": "/", **dict(setting.split("=", 1) for setting in settings)}, entrypoint)


def engine_image(folder: Path) -> Image:
    """It lacks warmlap, which the chart must bring."""
    folder.mkdir()
    return Image(folder, {"HOME": "/root", "LD_LIBRARY_PATH": "/opt/gpus/lib"}, [])


def expand(text: str, env: dict[str, str]) -> str:
    """As Kubernetes does: `$$` is a dollar, and an unknown `$(NAME)` stays."""
    return re.sub(r"\$\$|\$\(([^)]*)\)", lambda it: "$" if it[0] == "$$" else env.get(it[1], it[0]), text)


def confinement(context: Json, group: int | None) -> list[str]:
    changes = context.get("capabilities", {})
    dropped = set(changes.get("drop", []))
    kept = (set() if "ALL" in dropped else CAPABILITIES - dropped) | set(changes.get("add", []))
    return [
        "setpriv",
        f"--reuid={context.get('runAsUser', 0)}",
        f"--regid={context.get('runAsGroup', 0)}",
        "--clear-groups" if group is None else f"--groups={group}",
        "--bounding-set=" + ",".join(["-all", *(f"+{name.lower()}" for name in sorted(kept))]),
        *([] if context.get("allowPrivilegeEscalation", True) else ["--no-new-privs"]),
    ]


class Release:
    def __init__(self, folder: Path, binary: Path, namespace: str, objects: list[Json]) -> None:
        self.folder = folder
        self.namespace = namespace
        self.objects = objects
        self.own_image = own_image(folder / "own-image", binary)
        self.engine_image = engine_image(folder / "engine-image")
        self.hosts = ["127.0.0.1 localhost"]
        self.processes: list[subprocess.Popen[bytes]] = []
        make_up_gpus(folder / "gpus")

    def end(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()

    def the(self, kind: str) -> Json:
        (found,) = (it for it in self.objects if it["kind"] == kind)
        return found

    def secret(self, name: str) -> dict[str, str]:
        found = [it for it in self.objects if it["kind"] == "Secret" and it["metadata"]["name"] == name]
        require(found, f"the chart makes no Secret named {name}")
        return {key: base64.b64decode(value).decode() for key, value in found[0]["data"].items()}

    def publish(self, pod: Pod) -> None:
        """Gives the Service's name to the pod. With no proxy between, their ports must be the same."""
        service = self.the("Service")
        (port,) = service["spec"]["ports"]
        require(service["spec"]["selector"].items() <= pod.labels.items(), "the Service does not select the server")
        require(port["port"] == pod.port(port["targetPort"]), "the Service's port is not the server's")
        self.hosts.append(f"{pod.address} {service['metadata']['name']}.{self.namespace}.svc")


class Pod:
    def __init__(self, release: Release, kind: str, node: int) -> None:
        owner = release.the(kind)
        self.release = release
        self.name = f"{owner['metadata']['name']}-{node}"
        self.node = f"node-{node}"
        self.address = f"10.77.0.{node + 1}"
        self.folder = release.folder / self.name
        self.log = release.folder / f"{self.name}.log"
        self.on_network = ["nsenter", f"--net=/run/netns/{self.node}"]
        self.labels = owner["spec"]["template"]["metadata"]["labels"]
        self.spec = owner["spec"]["template"]["spec"]
        self.group = self.spec.get("securityContext", {}).get("fsGroup")
        self.volumes = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}
        for container in self.spec.get("initContainers", []):
            require(self.start(container).wait(PATIENCE_SECONDS) == 0, f"{container['name']} failed in {self.name}")
        (self.container,) = self.spec["containers"]
        self.process = self.start(self.container)

    def make_volume(self, volume: Json) -> Path:
        folder = Path(self.folder, "volumes", volume["name"])
        folder.mkdir(parents=True)
        if source := volume.get("secret"):
            data = self.release.secret(source["secretName"])
            for item in source.get("items", [{"key": key, "path": key} for key in data]):
                write(folder / item["path"], data[item["key"]]).chmod(source.get("defaultMode", 0o644))
        elif "emptyDir" in volume:
            folder.chmod(0o777)
        else:
            claim = self.release.the("PersistentVolumeClaim")["metadata"]["name"]
            require(volume.get("persistentVolumeClaim") == {"claimName": claim}, f"cannot provide {volume}")
        if self.group is not None:
            for path in (folder, *folder.iterdir()):
                os.chown(path, -1, self.group)
                path.chmod(path.stat().st_mode | (0o2070 if path.is_dir() else 0o040))
        return folder

    def variables(self, container: Json) -> dict[str, str]:
        require("envFrom" not in container, "cannot provide envFrom")
        fields = {"status.podIP": self.address, "spec.nodeName": self.node, "metadata.name": self.name}
        env: dict[str, str] = {}
        for variable in container.get("env", []):
            source = variable.get("valueFrom")
            if source is None:
                env[variable["name"]] = expand(variable.get("value", ""), env)
            elif reference := source.get("secretKeyRef"):
                env[variable["name"]] = self.release.secret(reference["name"])[reference["key"]]
            else:
                field = source.get("fieldRef", {}).get("fieldPath")
                require(field in fields, f"cannot provide {source}")
                env[variable["name"]] = fields[field]
        return env

    def lay_out(self, root: Path, container: Json, image: Image) -> list[list[str]]:
        """Makes the container's files. Returns the commands that mount the rest, for its own mount namespace."""
        write(root / "etc/hosts", "\n".join([*self.release.hosts, f"{self.address} {self.name}\n"]))
        write(root / "etc/passwd", "root:x:0:0::/root:/bin/sh\n")
        for name in ("bin", "sbin", "lib", "lib64"):
            (root / name).symlink_to(f"usr/{name}")
        for name in ("proc", "root", "tmp"):
            (root / name).mkdir()
        (root / "tmp").chmod(0o1777)
        binds = [(Path("/usr"), "/usr", True), (image.programs, "/usr/local/bin", True)]
        binds += [(Path("/dev", name), f"/dev/{name}", False) for name in ("null", "zero", "random", "urandom")]
        if "amd.com/gpu" in container.get("resources", {}).get("limits", {}):
            gpus = self.release.folder / "gpus"
            binds += [(gpus / "sys", "/sys", True), (gpus / "lib", "/opt/gpus/lib", True)]
        binds += [
            (self.volumes[it["name"]], it["mountPath"], it.get("readOnly", False)) for it in container["volumeMounts"]
        ]

        steps = [["mount", "--bind", str(root), str(root)], ["mount", "-t", "proc", "proc", f"{root}/proc"]]
        for source, path, is_read_only in binds:
            target = Path(f"{root}{path}")
            if source.is_dir():
                target.mkdir(parents=True, exist_ok=True)
            else:
                write(target, "")
            steps.append(["mount", "-o", "bind,ro" if is_read_only else "bind", str(source), str(target)])
        if container.get("securityContext", {}).get("readOnlyRootFilesystem"):
            steps.append(["mount", "-o", "remount,bind,ro", str(root)])
        return steps

    def start(self, container: Json) -> subprocess.Popen[bytes]:
        image = self.release.engine_image if container["image"] == "engine" else self.release.own_image
        given = self.variables(container)
        env = {"PATH": PATH, "HOSTNAME": self.name, **image.env, **given}
        line = [expand(word, given) for word in container.get("command", image.entrypoint) + container.get("args", [])]
        root = self.folder / container["name"]
        confined = confinement(container.get("securityContext", {}), self.group)
        steps = [
            ["hostname", self.name],
            *self.lay_out(root, container, image),
            ["exec", "chroot", str(root), *confined, "env", "-i", *map("=".join, env.items()), *line],
        ]
        isolated = ["unshare", "--mount", "--uts", "--ipc", "--pid", "--kill-child"]
        with open(self.log, "ab") as log:
            process = subprocess.Popen(
                [*self.on_network, *isolated, "sh", "-ec", "\n".join(map(shlex.join, steps))],
                env={"PATH": PATH},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.release.processes.append(process)
        return process

    def port(self, name: str) -> int:
        return int({port["name"]: port["containerPort"] for port in self.container["ports"]}[name])

    def require_running(self) -> None:
        require(self.process.poll() is None, f"{self.name} exited with {self.process.returncode}")

    def is_ready(self) -> bool:
        self.require_running()
        probe = self.container["readinessProbe"]["httpGet"]
        require(probe["scheme"] == "HTTPS", "the probe does not use TLS")
        # The kubelet verifies no certificate either.
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(self.address, self.port(probe["port"]), timeout=5, context=context)
        try:
            connection.request("GET", probe["path"])
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def first_process(self) -> int:
        self.require_running()
        return int(Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text())

    def is_alone(self) -> bool:
        """Zombies count, since a container has no init to reap them."""
        return [it.name for it in Path(f"/proc/{self.first_process()}/root/proc").glob("[0-9]*")] == ["1"]

    def stop(self) -> None:
        os.kill(self.first_process(), signal.SIGTERM)
        eventually(f"{self.name} to stop", lambda: self.process.poll() is not None)
        require(self.process.returncode == 0, f"{self.name} stopped with {self.process.returncode}")
