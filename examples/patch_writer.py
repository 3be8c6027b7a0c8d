#!/usr/bin/env python3
"""An optimiser for warmlap: it asks an OpenAI-compatible model for a patch, and has it mend what did not compile.

    optimiser:
      command: python3 patch_writer.py {task} --url https://HOST/v1 --model NAME --file src/kernel.cu

The key, if the endpoint needs one, is taken from OPENAI_API_KEY. The task and those files are sent to the endpoint.
"""

import argparse
import json
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any

MOST_ANSWERS = 3
LONGEST_WAIT_SECONDS = 600

# Models miscount the lines of a diff, so this one names what to replace. warmlap makes the diff from `source/`.
RULES = (
    "You make an inference engine faster without changing its answers. Leave no files yourself. Reply with JSON alone: "
    '{"edits": [{"path": "...", "old": "...", "new": "..."}]}. Each `old` must occur exactly once in its file. '
    "Reply with no edits if you have no further idea."
)


def ask(url: str, model: str, messages: list[dict[str, str]]) -> str:
    body = {"model": model, "messages": messages, "response_format": {"type": "json_object"}}
    request = urllib.request.Request(f"{url.rstrip('/')}/chat/completions", json.dumps(body).encode())
    request.add_header("Content-Type", "application/json")
    if key := os.environ.get("OPENAI_API_KEY"):
        request.add_header("Authorization", f"Bearer {key}")
    with urllib.request.urlopen(request, timeout=LONGEST_WAIT_SECONDS) as answer:
        return str(json.load(answer)["choices"][0]["message"]["content"])


def edited(texts: dict[str, str], answer: str) -> dict[str, str]:
    texts = dict(texts)
    for edit in json.loads(answer)["edits"]:
        if texts.get(edit["path"], "").count(edit["old"]) != 1:
            raise ValueError(f"{edit['path']} is not among the files, or does not hold this once: {edit['old']!r}")
        texts[edit["path"]] = texts[edit["path"]].replace(edit["old"], edit["new"])
    return texts


def request_for(earlier: list[dict[str, Any]]) -> str:
    if not earlier or earlier[-1]["failure_class"] != "build":
        return "Propose one change that you have not tried."
    patch, errors = Path(earlier[-1]["path"]).read_text(), "\n".join(earlier[-1]["log_lines"])
    return f"Your last patch did not compile, and is not in these files. Give it again, mended.\n\n{patch}\n{errors}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--file", action="append", required=True, help="a file of the source that it may change")
    options = parser.parse_args()

    source = options.task / "source"
    texts = {name: (source / name).read_text() for name in options.file}
    earlier = json.loads((options.task / "task.json").read_text())["earlier"]
    files = [f"## {name}\n\n```\n{text}```" for name, text in texts.items()]
    question = "\n\n".join([(options.task / "README.md").read_text(), *files, request_for(earlier)])
    messages = [{"role": "system", "content": RULES}, {"role": "user", "content": question}]
    for _ in range(MOST_ANSWERS):
        answer = ask(options.url, options.model, messages)
        try:
            new_texts = edited(texts, answer)
        except (KeyError, TypeError, ValueError) as error:
            messages.append({"role": "assistant", "content": answer})
            messages.append({"role": "user", "content": f"That cannot be used ({error!r}). Answer again."})
            continue
        for name, text in new_texts.items():
            (source / name).write_text(text)
        return
    sys.exit(f"the model gave no usable edits in {MOST_ANSWERS} answers")


if __name__ == "__main__":
    main()
