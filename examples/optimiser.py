#!/usr/bin/env python3
"""Offers a bundle to a running warmlap session, on top of its best launch, and prints the verdict.

Usage: optimiser.py SESSION FOLDER FLAG...

In the flags, {files.bundle} stands for the folder. WARMLAP_SERVER and WARMLAP_TOKEN must be set.
"""

import io
import json
import os
import sys
import tarfile
import time
import urllib.error
import urllib.request
from typing import Any


def call(path: str, body: bytes | None = None) -> Any:
    request = urllib.request.Request(f"{os.environ['WARMLAP_SERVER']}/api/v1{path}", data=body)
    request.add_header("Authorization", f"Bearer {os.environ['WARMLAP_TOKEN']}")
    try:
        with urllib.request.urlopen(request) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as error:
        sys.exit(json.load(error)["detail"])


def main(session: str, folder: str, *flags: str) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(folder, arcname="bundle")
    digest = call("/blobs", archive.getvalue())["digest"]

    parent = call(f"/sessions/{session}/report")["best"]["digest"]
    name = f"bundle-{digest[-8:]}"
    variant = {"name": name, "parent": parent, "files": {"bundle": digest}, "add": flags}
    status = call(f"/sessions/{session}/variants", json.dumps(variant).encode())
    while not status["settled"]:
        time.sleep(1)
        status = call(f"/sessions/{session}/variants/{name}")
    print(json.dumps(status, indent=2))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
