#!/usr/bin/env bash
# Lints and type-checks the dashboard, and tests it in the chromium on PATH against a real server and agent.
set -euo pipefail

WARMLAP_BINARY=$(realpath "${1:?usage: web/check.sh PATH_TO_WARMLAP}")
export WARMLAP_BINARY
cd "$(dirname "$0")"

npm ci --prefer-offline --ignore-scripts --no-audit --no-fund
npx eslint --max-warnings 0 .
npx tsc
node --test --test-concurrency=1 --test-reporter=spec tests/*.test.js
