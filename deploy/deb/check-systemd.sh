#!/usr/bin/env bash
# Installs the package on a new Debian under a real systemd, in a container without a network, and does what
# docs/reference/deploy.md says: TLS, tokens, a drain, rootless Podman, --run-as, backup, restore, an upgrade and a purge.
#
#   deploy/deb/check-systemd.sh PACKAGE
#
# It needs root, debootstrap and systemd-container. The root file system is kept in $WARMLAP_CACHE.
set -euo pipefail

deploy=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=deploy/llama-cpp.sh
source "$deploy/llama-cpp.sh"

[[ -f ${1:-} ]] || die "usage: $0 PACKAGE"
((EUID == 0)) || die "booting a container needs root"
for tool in debootstrap systemd-nspawn; do
    has "$tool" || die "$tool is missing; apt-get install debootstrap systemd-container"
done

debian=$WARMLAP_CACHE/bookworm
if [[ ! -d $debian ]]; then
    say "Installing Debian into $debian"
    mkdir -p "$WARMLAP_CACHE"
    rm -rf "$debian.part"
    quietly debootstrap --variant=minbase --include=systemd-sysv,dbus,openssl,sudo,procps,jq bookworm "$debian.part" ||
        die "debootstrap failed"
    # Podman's dependencies are beyond debootstrap.
    DEBIAN_FRONTEND=noninteractive quietly chroot "$debian.part" apt-get install --yes --no-install-recommends \
        podman runc uidmap fuse-overlayfs python3 || die "apt could not install Podman"
    mv "$debian.part" "$debian"
fi

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
cp -a "$debian" "$work/root"
install -D -m 644 "$1" "$work/root/check/warmlap.deb"
install "$deploy/deb/check-systemd-inside.sh" "$work/root/check/run"
cat >"$work/root/etc/systemd/system/check.service" <<'UNIT'
[Unit]
Wants=multi-user.target
After=multi-user.target
SuccessAction=poweroff
FailureAction=poweroff

[Service]
Type=oneshot
WorkingDirectory=/check
ExecStart=/check/run
StandardOutput=file:/check/log
TimeoutStartSec=10min
UNIT

# Without systemd on the host, there is nothing to register with.
options=()
[[ -d /run/systemd/system ]] || options+=(--register=no --keep-unit)
say "Booting it"
# The container's own system call filter is off, so that the units' filters are the only ones.
SYSTEMD_SECCOMP=0 systemd-nspawn --quiet --boot --directory "$work/root" --machine "warmlap-check-$$" "${options[@]}" \
    --private-network --link-journal=no --console=pipe --rlimit "NOFILE=1024:$(ulimit -Hn)" \
    -- --unit=check.service </dev/null
# Where /run is no tmpfs, systemd-nspawn leaves this behind, and says so.
rmdir "/run/systemd/nspawn/propagate/warmlap-check-$$" 2>/dev/null || true
cat "$work/root/check/log" >&2
[[ -e $work/root/check/passed ]] || die "the package failed under systemd"
say "systemd: passed"
