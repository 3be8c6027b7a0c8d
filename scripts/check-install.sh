#!/usr/bin/env bash
# Installs warmlap in each way that a user can, and has each binary tune llama.cpp and serve the dashboard,
# outside the checkout. Every way starts from the last commit, not from the working tree.
#
#   scripts/check-install.sh [git] [crates] [deb]     by default all three
#   scripts/check-install.sh --binary FILE            tries that binary, and a package made of it, and builds nothing
#
# The builds share CARGO_TARGET_DIR, by default a folder in $WARMLAP_CACHE.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=deploy/llama-cpp.sh
source "$root/deploy/llama-cpp.sh"

install_git() {
    # Cargo names its copy after the URL's last part, which is this run's alone.
    local name=warmlap-check-$$
    ln -s source "$work/$name"
    # Cargo takes a git source to be unchanging, and would install an earlier build without compiling anything.
    (cd "$work/source" && cargo clean --release --workspace)
    cargo install --locked --git "file://$work/$name" --root "$work/git" warmlap
    rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$name"-*
}

# As a registry would give them: each crate has only its own files, and finds the others by version.
install_crates() {
    local crate name patches=() unpacked=$work/unpacked
    rm -f "$CARGO_TARGET_DIR"/package/*.crate
    (cd "$work/source" && cargo package --workspace --locked --no-verify)
    mkdir "$unpacked"
    for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
        name=$(basename "$crate" | sed -E 's/-[0-9]+\.[0-9]+\.[0-9]+.*//')
        mkdir "$unpacked/$name"
        # With today's times, or Cargo would take an earlier run's build for this one's.
        tar -xzf "$crate" --touch --strip-components 1 -C "$unpacked/$name"
        [[ $name == warmlap ]] || patches+=(--config "patch.crates-io.$name.path='$unpacked/$name'")
    done
    # The patches change where warmlap's own crates come from, which --locked would refuse. The rest stay as locked.
    (cd "$unpacked/warmlap" && cargo build --release "${patches[@]}")
    install -D "$CARGO_TARGET_DIR/release/warmlap" "$work/crates/bin/warmlap"
    rm -rf "$unpacked"
}

# unpack_deb CHECKOUT [BINARY]
unpack_deb() {
    local package
    package=$(DEB_DIR=$work "$1/deploy/deb/build.sh" "${@:2}")
    dpkg-deb --extract "$package" "$work/package"
    ln -s package/usr "$work/deb"
}

install_deb() { unpack_deb "$work/source"; }

# try WAY: in an empty folder and an empty environment.
try() {
    local home=$work/home-$1 url='' path deadline
    local warmlap=(env -i "HOME=$home" PATH=/usr/bin:/bin "$work/$1/bin/warmlap")
    mkdir "$home"
    cd "$home"

    say "$1: tuning llama.cpp as the README's quickstart does. Keep the machine idle"
    cp "$root/examples/quickstart.yaml" .
    "${warmlap[@]}" tune quickstart.yaml --json -- "$LLAMA_SERVER" -m "$LLAMA_MODEL" -fa off -t 1 \
        >report.json 2>tune.log || die "tune failed: $(tail tune.log)"
    python3 - <<'PYTHON' || die "the session did not win, or did not reject the broken variant: $(tail tune.log)"
import json

report = json.load(open("report.json"))
outcomes = {variant["name"]: variant["outcome"] for variant in report["variants"]}
assert report["verdict"] == "validated_win" and outcomes["broken-rope"] == "accuracy_rejected"
before, after = (report[launch]["metrics"]["output_throughput"] for launch in ("baseline", "best"))
print(f"{before:.1f} to {after:.1f} tok/s, in {report['spent']['run_seconds']:.0f} s")
PYTHON

    say "$1: serving the dashboard"
    "${warmlap[@]}" serve --listen 127.0.0.1:0 2>serve.log &
    server=$! deadline=$((SECONDS + 30))
    until url=$(grep -o -m 1 'http://127.0.0.1:[0-9]*' serve.log); do
        ((SECONDS < deadline)) || die "the server did not start: $(tail serve.log)"
        sleep 0.2
    done
    for path in "/ text/html" "/assets/style.css text/css"; do
        [[ $(curl --silent --noproxy '*' --output body --write-out '%{http_code} %{content_type}' "$url${path% *}") == \
            "200 ${path#* }"* && -s body ]] || die "$url${path% *} is not served as ${path#* }"
    done
    stop_server
}

stop_server() {
    [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
    server=''
}

for tool in curl python3; do
    has "$tool" || die "$tool is needed; install it and run this again"
done
server='' work=$(mktemp -d)
trap 'stop_server; rm -rf "$work"' EXIT

if [[ ${1:-} == --binary ]]; then
    [[ -f ${2:-} && $# == 2 ]] || die "usage: $0 --binary FILE"
    install -D "$2" "$work/binary/bin/warmlap"
    unpack_deb "$root" "$2"
    set -- binary deb
else
    (($#)) || set -- git crates deb
    for way; do
        [[ $way =~ ^(git|crates|deb)$ ]] || die "there is no way named $way; there are git, crates and deb"
    done
    CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$WARMLAP_CACHE/install-target}")
    export CARGO_TARGET_DIR
    git clone --quiet "$root" "$work/source"
    cd "$work"
    for way; do
        say "Installing: $way"
        "install_$way"
    done
    # So that no binary can lean on the source that it was built from.
    rm -rf "$work/source"
fi

prepare_llama_cpp
for way; do
    try "$way"
done
say "Passed: $*"
