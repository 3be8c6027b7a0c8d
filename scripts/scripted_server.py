"""A completions server that gives each GSM8K question a fixed reply, so that two scorers can mark the same text.

Usage: python scripted_server.py GSM8K_JSONL --port PORT [--spoil-half]
"""

from __future__ import annotations

import argparse
import json
import random
import re
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

MODEL = "scripted"
WORDS = ("river", "stone", "lamp", "cloud", "tiger", "maple", "copper", "window", "garden", "letter", "bridge", "salt")

PLAIN_SHAPES = {
    "right": " 3 + 4 = 7, and so on.\n#### {right}",
    "wrong": " 3 + 4 = 7, and so on.\n#### {wrong}",
    "the dataset's own solution": " {solution}",
    "commas": " In all:\n#### {right:,}",
    "comma after": " #### {right}, I think",
    "dollar before": " That costs ${right}.\n#### ${right}",
    "dollar after": " #### {right}$",
    "trailing dot": " #### {right}.",
    "two trailing dots": " #### {right}..",
    "negated": " #### {negated}",
    "plus sign": " #### +{right}",
    "leading zero": " #### 0{right}",
    "decimal zero": " #### {right}.0",
    "decimal half": " #### {right}.5",
    "fraction": " #### {right}/2",
    "percent": " #### {right}%",
    "bold": " #### **{right}**",
    "full-width digits": " #### １２",
    "no marker": " The answer is {right}",
    "no marker, dollars": " She pays ${right:,}.",
    "no marker, ellipsis after": " It is {right}, or so...",
    "boxed": " The answer is $\\boxed{{{right}}}$.",
    "two markers, right first": " #### {right}\n#### {wrong}",
    "two markers, right last": " #### {wrong}\n#### {right}",
    "marker as a heading": " #### Solution\nAdd 3 and 4.\n#### {right}",
    "marker before a lone dot": " #### .\n#### {right}",
    "marker without a space": " ####{right}",
    "marker with two spaces": " ####  {right}",
    "marker before a line break": " ####\n{right}",
    "five hashes": " ##### {right}",
    "three hashes": " ### {right}",
    "words after": " #### {right} apples",
    "number after": " #### {right}\nThat took 2 steps.",
    "CRLF": " So:\r\n#### {right}\r\n",
    "multibyte text": " 3 × 4 → 12 € 🙂\n#### {right}",
    "follow-on question": " #### {right}\n\nQuestion: And 1 more?\nAnswer: #### {wrong}",
    "marker only in a follow-on question": " Hard to say.\n\nQuestion: And now?\nAnswer: #### {right}",
    "end-of-turn token": " It is {wrong}<|im_end|>#### {right}",
    "reasoning without a marker": " <think>Perhaps {wrong}?</think>\n#### {right}",
    "no number": " I do not know.",
    "empty": "",
}
# lm_eval reads a model's reasoning as its answer, and warmlap does not.
DELIBERATE_SHAPES = {
    "wrong marker in reasoning": " <think>#### {wrong}? No.</think>\n#### {right}",
    "right marker in reasoning": " <think>#### {right}? No.</think>\n#### {wrong}",
    "marker in unfinished reasoning": " <think>Perhaps #### {right}",
}


@dataclass(frozen=True)
class Scripted:
    question: str
    shape: str
    reply: str


def script(dataset: Path, spoil_half: bool = False) -> list[Scripted]:
    """A reply for each question, in the file's order. The shapes are dealt evenly, and the same way every time."""
    rows = [json.loads(line) for line in dataset.read_text(encoding="utf-8").splitlines() if line.strip()]
    templates = PLAIN_SHAPES | DELIBERATE_SHAPES
    shapes = random.Random(1).sample(list(templates), len(templates))
    replies = []
    for index, row in enumerate(rows):
        shape = "wrong" if spoil_half and index % 2 else shapes[index % len(shapes)]
        right = int(row["answer"].rpartition("#### ")[2].replace(",", ""))
        reply = templates[shape].format(right=right, wrong=right + 1, negated=-right, solution=row["answer"])
        replies.append(Scripted(row["question"].strip(), shape, reply))
    return replies


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int, replies: list[Scripted]) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.replies = {scripted.question: scripted.reply for scripted in replies}

    def complete(self, request: dict[str, Any]) -> tuple[list[str], str]:
        """The reply's tokens, and why it ended."""
        prompt = request["prompt"]
        last_question = prompt.rpartition("Question:")[2].rpartition("\nAnswer:")[0].strip()
        if last_question not in self.replies:
            return [f" {word}" for word in random.Random(prompt).choices(WORDS, k=request["max_tokens"])], "length"
        text, stops = self.replies[last_question], request.get("stop") or []
        for stop in [stops] if isinstance(stops, str) else stops:
            text = text.partition(stop)[0]
        # Pieces this short split markers and numbers between chunks.
        return re.findall(r".{1,4}", text, re.DOTALL) or [""], "stop"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        pages = {"/health": "{}", "/v1/models": json.dumps({"object": "list", "data": [{"id": MODEL}]})}
        self.send(200 if self.path in pages else 404, pages.get(self.path, "{}"))

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path != "/v1/completions":
            return self.send(404, "{}")
        tokens, finish_reason = self.server.complete(request)
        usage = {"prompt_tokens": len(request["prompt"].split()), "completion_tokens": len(tokens)}

        def completion(text: str, finish_reason: str | None) -> dict[str, object]:
            return {"model": MODEL, "choices": [{"index": 0, "text": text, "finish_reason": finish_reason}]}

        if not request.get("stream"):
            return self.send(200, json.dumps({**completion("".join(tokens), finish_reason), "usage": usage}))
        events = [completion(token, None) for token in tokens[:-1]]
        events += [completion(tokens[-1], finish_reason), {"choices": [], "usage": usage}]
        body = "".join(f"data: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events)
        self.send(200, body + "data: [DONE]\n\n", "text/event-stream")

    def send(self, status: int, body: str, content_type: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Thousands of requests would bury the errors."""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--spoil-half", action="store_true", help="answer every other question wrongly")
    options = parser.parse_args()
    Server(options.port, script(options.dataset, options.spoil_half)).serve_forever()
