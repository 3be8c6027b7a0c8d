#!/usr/bin/env bash
# Puts harmless and harmful llama.cpp flags through the parity gate, in five sessions (or as many as the first argument).
# It fails unless every harmless launch passes and every harmful one is rejected.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/llama-cpp.sh
source deploy/llama-cpp.sh

prepare_llama_cpp
[[ -n ${WARMLAP_BIN:-} ]] || cargo build --release --locked --package warmlap
data=$(mktemp -d)
trap 'rm -rf "$data"' EXIT

status=0
for seed in $(seq "${1:-5}"); do
    # Five boots are one per launch, and leave none for validation.
    "${WARMLAP_BIN:-target/release/warmlap}" tune --json --data-dir "$data" \
        --isl 128 --osl 2 --concurrency 4 --requests 4 --set gpus=0 --set budget.boots=5 --set "seed=$seed" \
        --set sweep=false --variant "-fa off" --variant "-b 64 -ub 32" --variant "-ctk q8_0" \
        --variant "--rope-freq-base 10" -- "$LLAMA_SERVER" -m "$LLAMA_MODEL" -fa on 2>/dev/null |
        python3 -c '
import json, sys
variants = json.load(sys.stdin)["variants"]
for variant in variants:
    print(variant["name"].ljust(20), variant["outcome"].ljust(18), (variant["accuracy"] or variant)["reason"])
sys.exit([variant["outcome"] for variant in variants] != ["measured"] * 3 + ["accuracy_rejected"])
' || status=1
    echo
done
exit $status
