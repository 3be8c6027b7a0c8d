#!/usr/bin/env bash
# Passes every launch that the vLLM and SGLang playbooks can propose through those engines' own parsers.
# That proves spelling and choices, not that a launch boots.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/peers.sh
source scripts/peers.sh

launches=$(cargo run --quiet --locked --package warmlap-core --example playbook_grid)
status=0
for engine in vllm sglang; do
    bin=$(peer "$engine" "$engine")
    "$bin/python" scripts/parse_launches.py "$engine" <<<"$launches" || status=1
done
exit $status
