#!/usr/bin/env bash
# Checks that `warmlap eval` marks the same replies as real lm_eval does, and that lm_eval can be a session's gate.
# Usage: check-lm-eval.sh GSM8K_TEST_JSONL. WARMLAP_BIN names a warmlap that is already built.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/peers.sh
source "$root/scripts/peers.sh"

if [[ $# -ne 1 || ! -f $1 ]]; then
    echo "usage: $0 GSM8K_TEST_JSONL" >&2
    exit 2
fi

target=${CARGO_TARGET_DIR:-$root/target}
[[ -n ${WARMLAP_BIN:-} ]] ||
    cargo build --locked --manifest-path "$root/Cargo.toml" --target-dir "$target" --package warmlap

bin=$(peer lm-eval 'lm_eval[api]')
exec "$bin/python" "$root/scripts/check_lm_eval.py" "${WARMLAP_BIN:-$target/debug/warmlap}" "$1"
