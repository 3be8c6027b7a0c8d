#!/usr/bin/env bash
# Builds warmlap and tunes a real llama.cpp server on a small model. Arguments go to `warmlap tune`.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=deploy/llama-cpp.sh
source "$root/deploy/llama-cpp.sh"

[[ $(uname -s) == Linux ]] || die "warmlap runs on Linux"
has cargo || die "Rust is needed to build warmlap; install it from https://rustup.rs and run this again"

say "Building warmlap, which takes a few minutes the first time"
target=${CARGO_TARGET_DIR:-$root/target}
cargo build --manifest-path "$root/Cargo.toml" --target-dir "$target" --release --locked --package warmlap

prepare_llama_cpp

say "Tuning a command that is poor on purpose: flash attention off, one thread"
say "It takes a few minutes. Keep the machine idle: a busy one makes noisy numbers"
exec "$target/release/warmlap" tune "$root/examples/quickstart.yaml" "$@" -- "$LLAMA_SERVER" -m "$LLAMA_MODEL" -fa off -t 1
