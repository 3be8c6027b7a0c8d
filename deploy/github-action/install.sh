#!/usr/bin/env bash
# Puts warmlap on the PATH of the job's later steps. If there is none, it builds the checkout that this action is in.
set -euo pipefail

if command -v warmlap >/dev/null; then
    exec warmlap --version
fi
if ! command -v cargo >/dev/null; then
    echo "::error::There is neither warmlap nor cargo on the PATH; install one of them in an earlier step"
    exit 2
fi

# The action is part of warmlap's own checkout.
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cargo install --locked --path cli --root "$RUNNER_TEMP/warmlap"
echo "$RUNNER_TEMP/warmlap/bin" >>"$GITHUB_PATH"
