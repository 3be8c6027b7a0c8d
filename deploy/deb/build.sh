#!/usr/bin/env bash
# Builds the Debian package, and prints its path.
#
#   deploy/deb/build.sh [BINARY]     without a binary, it builds a release
#
# DEB_DIR is where the package goes (default: target/deb). DEBFULLNAME and DEBEMAIL name its maintainer.
# DEB_COMPRESSION is one of dpkg-deb's (default: xz).
set -euo pipefail
umask 022

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=deploy/llama-cpp.sh
source "$root/deploy/llama-cpp.sh"
here=$root/deploy/deb units=$root/deploy/systemd target=${CARGO_TARGET_DIR:-$root/target}

(($# <= 1)) || die "usage: $0 [BINARY]"
for tool in dpkg-deb dpkg-shlibdeps strip; do
    has "$tool" || die "$tool is needed to build the package; install dpkg-dev"
done
binary=${1:-$target/release/warmlap}
if (($# == 0)); then
    cargo build --manifest-path "$root/Cargo.toml" --target-dir "$target" --release --locked --package warmlap
fi
[[ -f $binary && -x $binary ]] || die "$binary is not a program; name a warmlap binary, or none to build one"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tree=$work/debian/warmlap
docs=$tree/usr/share/doc/warmlap
warmlap=$tree/usr/bin/warmlap

install -D -m 755 "$binary" "$warmlap"
strip --remove-section=.comment --remove-section=.note "$warmlap"
read -r name version < <("$warmlap" --version) || true
[[ $name == warmlap ]] || die "$binary is not warmlap"
# To dpkg, 1.0.0~rc.1 comes before 1.0.0.
version=${version//-/\~}
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-The warmlap authors} <${DEBEMAIL:-packages@warmlap.invalid}>"
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git -C "$root" log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

install -D -m 644 -t "$tree/lib/systemd/system" "$units"/*.service
install -D -m 600 -t "$tree/etc/warmlap" "$units"/*.env
install -D -m 644 "$units/warmlap.sysusers" "$tree/usr/lib/sysusers.d/warmlap.conf"
install -D -m 644 "$units/warmlap.tmpfiles" "$tree/usr/lib/tmpfiles.d/warmlap.conf"
install -D -m 644 -t "$tree/usr/share/warmlap" "$units/run-as.conf" "$root/deploy/slurm/agent.sbatch"
chmod 755 "$tree/usr/share/warmlap/agent.sbatch"
install -D -m 644 "$here/lintian-overrides" "$tree/usr/share/lintian/overrides/warmlap"
install -D -m 644 -t "$docs" "$here/copyright" "$root/README.md"
for folder in docs docs/how-to docs/reference; do
    install -D -m 644 -t "$docs/$folder" "$root/$folder"/*.md
done
install -D -m 644 -t "$docs/examples" "$root"/examples/*.yaml
printf 'warmlap (%s) unstable; urgency=medium\n\n  * Package warmlap %s.\n\n -- %s  %s\n' \
    "$version" "$version" "$maintainer" "$(date -u -R -d "@$SOURCE_DATE_EPOCH")" | gzip -9n >"$docs/changelog.gz"

completions() {
    mkdir -p "$(dirname "$tree/usr/share/$2")"
    "$warmlap" completions "$1" >"$tree/usr/share/$2"
}
completions bash bash-completion/completions/warmlap
completions zsh zsh/vendor-completions/_warmlap
completions fish fish/vendor_completions.d/warmlap.fish
mkdir -p "$tree/usr/share/man/man1"
"$warmlap" man "$tree/usr/share/man/man1" >&2
gzip -9n "$tree"/usr/share/man/man1/*.1

install -D -m 755 -t "$tree/DEBIAN" "$here"/{postinst,prerm,postrm}
# dpkg-shlibdeps insists on being in a source package.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$warmlap")
cat >"$tree/DEBIAN/control" <<CONTROL
Package: warmlap
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk --apparent-size --exclude DEBIAN "$tree" | cut -f1)
Depends: ${libraries#shlibs:Depends=}, systemd | systemd-standalone-sysusers, systemd | systemd-standalone-tmpfiles
Recommends: ca-certificates
Suggests: podman | docker.io
Section: science
Priority: optional
Description: finds a faster command for an LLM inference server
 Given the command that starts a server such as vLLM, SGLang or llama.cpp, and
 a budget, warmlap searches for a faster command, and proves that the gain is
 real and the answers are still right.
 .
 This package has the command line, and systemd units for the central server
 and for the agent that runs on each node. Neither unit is enabled.
CONTROL
(cd "$tree" && find etc -type f -printf '/%p\n' | sort) >"$tree/DEBIAN/conffiles"
(cd "$tree" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum) >"$tree/DEBIAN/md5sums"

package=${DEB_DIR:-$target/deb}/warmlap_${version}_$architecture.deb
mkdir -p "$(dirname "$package")"
dpkg-deb --root-owner-group "-Z${DEB_COMPRESSION:-xz}" --build "$tree" "$package" >/dev/null
realpath "$package"
