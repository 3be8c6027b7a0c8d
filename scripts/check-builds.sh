#!/usr/bin/env bash
# Builds real llama.cpp from source, with a slow-down planted in a kernel in one of eight commits. `bisect` must name
# that commit. Then a scripted optimiser offers three patches, of which only the right one may win.
# It needs git, patch and ccache. The folder that is given as an argument is kept, and must not exist yet.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/llama-cpp.sh
source deploy/llama-cpp.sh

for tool in git patch ccache; do
    has "$tool" || die "$tool is needed; install it and run this again"
done
prepare_llama_cpp
[[ -n ${WARMLAP_BIN:-} ]] || cargo build --release --locked --package warmlap
if (($#)); then
    mkdir "$1"
    work=$(realpath "$1")
else
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
fi

say "Fetching llama.cpp's source"
fetch_source "$work/download"
mv "$work/download/vendor/llama.cpp" "$work/llama.cpp"
rm -rf "$work/download" "$work"/llama.cpp/{.git,docs,models}

# Only the kernels are optimised, which halves the first build. The two fast paths would go round the planted kernel.
echo 'add_compile_options(-O2)' >"$work/kernels.cmake"
cat >"$work/build.sh" <<SCRIPT
#!/bin/sh
set -eu
export PATH="$WARMLAP_CACHE/venv/bin:\$PATH" CCACHE_DIR="$WARMLAP_CACHE/ccache" CCACHE_BASEDIR="\${3%/*}"
git -C "\$2" checkout --quiet "\$1"
[ -e "\$3/build.ninja" ] || cmake -S "\$2" -B "\$3" ${SERVER_ALONE[*]} -DCMAKE_BUILD_TYPE=None \\
    -DCMAKE_PROJECT_ggml_INCLUDE="$work/kernels.cmake" -DGGML_LLAMAFILE=OFF -DGGML_CPU_REPACK=OFF
cmake --build "\$3" --target llama-server --parallel $(nproc)
SCRIPT
chmod +x "$work/build.sh"
python3 scripts/check_builds.py "$(realpath "${WARMLAP_BIN:-target/release/warmlap}")" "$work" "$LLAMA_MODEL"
