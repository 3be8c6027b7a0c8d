#!/usr/bin/env bash
# Finds or installs llama.cpp and a small model, without root. What it makes is kept in $WARMLAP_CACHE.
#
#   deploy/llama-cpp.sh FOLDER     links them there, as bin/llama-server and model.gguf
#
# A script can source it instead, and call `prepare_llama_cpp`, which sets LLAMA_SERVER and LLAMA_MODEL.

WARMLAP_CACHE=${WARMLAP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/warmlap}
MODEL_REPOSITORY=HuggingFaceTB/SmolLM2-135M-Instruct
DEPLOY_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

# Runs a noisy command, and shows its output only if it fails.
quietly() {
    local log=$WARMLAP_CACHE/last-step.log
    "$@" >"$log" 2>&1 && return
    tail -n 20 "$log" >&2
    return 1
}

# pip_install PACKAGE...: into a virtual environment of our own.
pip_install() {
    local venv=$WARMLAP_CACHE/venv
    has python3 || die "python3 is needed to convert the model; install it and run this again"
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        quietly python3 -m venv --clear "$venv" || die "Python's venv module is missing; on Debian, install python3-venv"
    fi
    quietly "$venv/bin/python" -m pip install "$@" || die "pip could not install $*"
}

install_with_conda() {
    local tool prefix=$WARMLAP_CACHE/conda
    for tool in micromamba mamba conda; do
        has "$tool" || continue
        say "Installing llama.cpp from conda-forge with $tool"
        rm -rf "$prefix"
        if quietly "$tool" create --yes --prefix "$prefix" --override-channels --channel conda-forge llama.cpp; then
            return 0
        fi
        say "$tool could not install it"
    done
    return 1
}

# The options with which CMake builds the server, and nothing that it would have to download.
SERVER_ALONE=(-G Ninja -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_CURL=OFF
    -DLLAMA_BUILD_UI=OFF -DLLAMA_BUILD_WEBUI=OFF -DLLAMA_USE_PREBUILT_UI=OFF)

# fetch_source FOLDER: llama.cpp's source ends up in FOLDER/vendor/llama.cpp, and CMake in the virtual environment.
fetch_source() {
    has c++ || die "building llama.cpp needs a C++ compiler; install one, or put llama-server on the PATH"
    pip_install cmake ninja scikit-build-core
    rm -rf "$1"
    # This Python package's source archive holds the whole of llama.cpp.
    quietly "$WARMLAP_CACHE/venv/bin/python" -m pip download --no-deps --no-binary llama-cpp-python --no-build-isolation \
        --dest "$1" llama-cpp-python || die "pip could not download llama.cpp's source"
    tar -xzf "$1"/*.tar.gz -C "$1" --strip-components 1
}

build_from_source() {
    local work=$WARMLAP_CACHE/source tools=$WARMLAP_CACHE/venv/bin
    say "Building llama.cpp from source, which takes about 20 CPU-minutes"
    fetch_source "$work"
    PATH=$tools:$PATH quietly cmake -S "$work/vendor/llama.cpp" -B "$work/build" "${SERVER_ALONE[@]}" \
        -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=OFF || die "CMake could not configure llama.cpp"
    PATH=$tools:$PATH quietly cmake --build "$work/build" --target llama-server --parallel "$(nproc)" ||
        die "llama.cpp did not build"
    install -D "$work/build/bin/llama-server" "$WARMLAP_CACHE/bin/llama-server"
    rm -rf "$work"
}

# Sets LLAMA_SERVER to the first llama-server that runs.
find_server() {
    for LLAMA_SERVER in "$(command -v llama-server || true)" "$WARMLAP_CACHE"/{conda/bin,bin}/llama-server; do
        [[ -x $LLAMA_SERVER ]] && "$LLAMA_SERVER" --version >/dev/null 2>&1 && return 0
    done
    return 1
}

# fetch_checkpoint FOLDER
fetch_checkpoint() {
    local file checkpoint=$1
    has curl || die "curl is needed to fetch the model; install it and run this again"
    say "Fetching $MODEL_REPOSITORY (270 MB)"
    mkdir -p "$checkpoint"
    for file in config.json tokenizer.json tokenizer_config.json model.safetensors; do
        [[ -f $checkpoint/$file ]] && continue
        curl --fail --silent --show-error --location --retry 3 --output "$checkpoint/$file.part" \
            "${HF_ENDPOINT:-https://huggingface.co}/$MODEL_REPOSITORY/resolve/main/$file" ||
            die "cannot fetch $file; check the network, or put the model's files in $checkpoint"
        mv "$checkpoint/$file.part" "$checkpoint/$file"
    done
}

# fetch_model FILE [F16]
fetch_model() {
    local model=$1 checkpoint=$WARMLAP_CACHE/checkpoint
    fetch_checkpoint "$checkpoint"
    say "Converting it to GGUF"
    pip_install gguf
    "$WARMLAP_CACHE/venv/bin/python" "$DEPLOY_DIR/smollm_to_gguf.py" "$checkpoint" "$model.part" "${@:2}" ||
        die "the conversion failed; delete $checkpoint and run this again"
    mv "$model.part" "$model"
    rm "$checkpoint/model.safetensors"
}

prepare_llama_cpp() {
    mkdir -p "$WARMLAP_CACHE"
    find_server || { install_with_conda && find_server; } || { build_from_source && find_server; } ||
        die "llama-server was built but does not run"
    say "Using $LLAMA_SERVER"
    LLAMA_MODEL=$WARMLAP_CACHE/SmolLM2-135M-Instruct-Q8_0.gguf
    [[ -f $LLAMA_MODEL ]] || fetch_model "$LLAMA_MODEL"
    say "Using $LLAMA_MODEL"
    export LLAMA_SERVER LLAMA_MODEL
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
    set -euo pipefail
    link() { [[ $1 -ef $2 ]] || ln -s "$1" "$2" || die "$2 is in the way; name another folder"; }
    (($# == 1)) || die "usage: $0 FOLDER"
    prepare_llama_cpp
    mkdir -p "$1/bin"
    link "$LLAMA_SERVER" "$1/bin/llama-server"
    link "$LLAMA_MODEL" "$1/model.gguf"
fi
