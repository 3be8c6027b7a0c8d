#!/usr/bin/env bash
# Installs other people's tools for the on-demand scripts. Source it. vLLM and SGLang take about 9 GB each.

PEERS=${WARMLAP_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/warmlap/peers}

# They run without a GPU, send no usage statistics, and stay on loopback.
export VLLM_TARGET_DEVICE=cpu VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1

# peer NAME REQUIREMENT...: prints the bin folder of a virtual environment that has them.
peer() {
    local venv=$PEERS/venv-$1
    shift
    if [[ ! -f $venv/installed ]]; then
        echo "==> Installing $* into $venv" >&2
        python3 -m venv "$venv" && "$venv/bin/pip" install --quiet "$@" >&2 && touch "$venv/installed" || return
    fi
    echo "$venv/bin"
}
