#!/usr/bin/env bash
# Measures the server under 1,000 agents and with 10,000 stored sessions. It needs an idle machine and 10 GB in TMPDIR.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}/release

cargo build --release --locked --package warmlap --bins --example scale
exec "$target/examples/scale" "$target/warmlap" "$@"
