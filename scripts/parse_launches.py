"""Passes launches through an installed engine's own argument parser.

Usage: python parse_launches.py vllm|sglang < launches.jsonl
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.metadata
import io
import json
import sys
from collections.abc import Callable

Parse = Callable[[list[str]], object]


def vllm_parser() -> Parse:
    serve = importlib.import_module("vllm.entrypoints.cli.serve")
    flexible = importlib.import_module("vllm.utils.argparse_utils").FlexibleArgumentParser
    parser = serve.make_arg_parser(flexible())
    return lambda arguments: serve.validate_parsed_serve_args(parser.parse_args(arguments))


def sglang_parser() -> Parse:
    parser = argparse.ArgumentParser()
    importlib.import_module("sglang.srt.server_args").ServerArgs.add_cli_args(parser)

    def parse(arguments: list[str]) -> object:
        # `sglang serve MODEL` names the flag itself before it parses.
        named = [] if arguments[0].startswith("-") else ["--model-path"]
        return parser.parse_args(named + arguments)

    return parse


def rejection(parse: Parse, arguments: list[str]) -> str | None:
    complaints = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):
            parse(arguments)
    except SystemExit:
        return complaints.getvalue().strip().splitlines()[-1]
    except (ValueError, TypeError) as error:
        return str(error)
    return None


def main(engine: str) -> int:
    parse = {"vllm": vllm_parser, "sglang": sglang_parser}[engine]()
    launches = [launch for launch in map(json.loads, sys.stdin) if launch["engine"] == engine]
    if not launches or rejection(parse, [*launches[0]["arguments"], "--no-such-flag"]) is None:
        sys.exit("there are no launches, or the parser rejects nothing, so this would prove nothing")
    rejected = 0
    for launch in launches:
        if reason := rejection(parse, launch["arguments"]):
            rejected += 1
            print(f"{launch['idea'] or 'baseline'}: {launch['arguments']}\n    {reason}")
    print(f"{engine} {importlib.metadata.version(engine)}: {len(launches)} launches, {rejected} rejected")
    return int(rejected > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
