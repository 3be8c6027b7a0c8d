#!/usr/bin/env bash
# The part of check-systemd.sh that runs in its container. It changes the whole system.
set -euo pipefail

die() {
    echo "error: $*" >&2
    exit 1
}

[[ $0 == /check/run ]] || die "run check-systemd.sh, which gives this a machine of its own"
trap '(($? == 0)) || journalctl --no-pager --lines 40 --unit "warmlap-*"' EXIT

# await WHAT COMMAND...
await() {
    local deadline=$((SECONDS + 60))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "gave up waiting until $1"
        sleep 0.2
    done
}

server() { sudo -u warmlap warmlap "$@" --data-dir /var/lib/warmlap; }
main_process() { systemctl show --value --property MainPID "$1"; }
has_restarted() { [[ $(main_process "$1") != "$2" ]] && systemctl is-active "$1"; }
is_between_starts() { [[ $(systemctl show --value --property SubState warmlap-agent) == auto-restart ]]; }
has_agent() { warmlap agents | grep -E 'idle|busy'; }
has_engine() { pgrep --full '^[^ ]*warmlap sim-engine.* --port'; }
has_no_container() { (cd / && left=$(sudo -u warmlap-agent podman ps --all --quiet) && [[ -z $left ]]); }
report() { warmlap report "$session" --json | jq --exit-status "$1"; }

# submit [OPTION...] -- COMMAND...: a comparison of two pairs of boots.
submit() {
    session=$(warmlap submit --json --set kind=compare --set validation.replicas=2 --set accuracy.task=none \
        --isl 32 --osl 8 --concurrency 4 --requests 8 --variant=--fused-kernels "$@" 2>/dev/null | jq --raw-output .id)
}

expect_completed() {
    await "the session finishes" report '.status == "finished"'
    report '.stop_reason == "completed" and all(.variants[]; .outcome == "measured")' >/dev/null ||
        die "the session failed: $(warmlap report "$session")"
}

expect_no_engine() { ! has_engine || die "an engine is left"; }

hostname node
echo "127.0.0.1 localhost node warmlap.example.org" >/etc/hosts

echo "Installing"
dpkg --install warmlap.deb >/dev/null 2>&1
! systemctl is-enabled --quiet warmlap-server warmlap-agent || die "a unit is enabled without being asked"

echo "TLS and tokens"
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -subj "/CN=warmlap authority" \
    -keyout ca-key.pem -out ca.pem 2>/dev/null
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 -subj /CN=warmlap \
    -CA ca.pem -CAkey ca-key.pem -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth \
    -addext subjectAltName=DNS:warmlap.example.org,DNS:localhost -keyout key.pem -out cert.pem 2>/dev/null
install -m 640 -g warmlap cert.pem key.pem /etc/warmlap/tls/
install -m 644 ca.pem /etc/warmlap/
sed -i 's/^#WARMLAP_TLS/WARMLAP_TLS/; s/^WARMLAP_LISTEN=.*/WARMLAP_LISTEN=0.0.0.0:7070/' /etc/warmlap/server.env
export WARMLAP_SERVER=https://warmlap.example.org:7070 WARMLAP_CA_CERT=/etc/warmlap/ca.pem WARMLAP_TOKEN
sed -i "s/^#WARMLAP_CA/WARMLAP_CA/; s|^WARMLAP_SERVER=.*|WARMLAP_SERVER=$WARMLAP_SERVER|" /etc/warmlap/agent.env
server token create --role agent --name node >/etc/warmlap/agent.token
WARMLAP_TOKEN=$(server token create --role admin)
systemctl enable --quiet --now warmlap-server warmlap-agent
await "the agent connects" has_agent

# An engine that first tries what real ones need, and what the sandbox must refuse.
cat >/usr/local/bin/engine <<'ENGINE'
#!/bin/sh -ex
python3 -c 'import mmap; mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)'
for folder in "$HOME" /tmp /dev/shm; do cp /bin/true "$folder/compiled"; "$folder/compiled"; rm "$folder/compiled"; done
id -Gn | grep -w render
if test -r /var/lib/warmlap/warmlap.db || test -w /opt; then exit 1; fi
if test "$(id -un)" = warmlap-job && test -r /etc/warmlap/agent.token; then exit 1; fi
exec warmlap sim-engine "$@"
ENGINE
chmod 755 /usr/local/bin/engine
chmod 777 /opt
engine=(--engine custom -- engine --boot-ms 1000 --port '{port}')

echo "Stopping the agent drains it"
submit "${engine[@]}"
await "an engine starts" has_engine
systemctl stop warmlap-agent
expect_no_engine
[[ $(systemctl show --value --property Result warmlap-agent) == success ]] || die "the agent did not stop cleanly"
report '.spent.boots == 2 and .status != "finished"' >/dev/null || die "the running pair did not finish, or another began"
systemctl start warmlap-agent
expect_completed

echo "A drain that runs out of time, and a killed agent, leave no engine"
mkdir -p /etc/systemd/system/warmlap-agent.service.d
printf '[Service]\nEnvironment=DRAIN_TIMEOUT=2s\n' >/etc/systemd/system/warmlap-agent.service.d/drain.conf
systemctl daemon-reload
systemctl restart warmlap-agent
submit -- warmlap sim-engine --boot-ms 600000
await "an engine starts" has_engine
systemctl stop warmlap-agent
expect_no_engine
systemctl start warmlap-agent
await "an engine starts" has_engine
agent=$(main_process warmlap-agent)
kill -KILL "$agent"
await "the unit waits to restart" is_between_starts
expect_no_engine
warmlap cancel "$session" >/dev/null
await "the agent restarts" has_restarted warmlap-agent "$agent"

echo "Rootless Podman"
# The kernel lets a user namespace mount /proc only if a whole one is in view, and this container's is partly covered.
mount --mkdir -t proc proc /run/whole-proc
usermod --add-subuids 200000-265535 --add-subgids 200000-265535 warmlap-agent
ldd /usr/bin/warmlap | grep -o '/[^ ]*' | xargs tar --dereference -cf /opt/image.tar /usr/bin/warmlap 2>/dev/null
(cd / && sudo -u warmlap-agent podman import --quiet /opt/image.tar localhost/engine >/dev/null)
systemctl restart warmlap-agent
submit --set image=localhost/engine -- /usr/bin/warmlap sim-engine
expect_completed
submit --set image=localhost/engine -- /usr/bin/warmlap sim-engine --boot-ms 600000
await "a container starts" has_engine
kill -KILL "$(main_process warmlap-agent)"
await "the unit waits to restart" is_between_starts
expect_no_engine
warmlap cancel "$session" >/dev/null
systemctl restart warmlap-agent
await "no container is left" has_no_container

echo "Jobs as another user"
install -D -m 644 -t /etc/systemd/system/warmlap-agent.service.d /usr/share/warmlap/run-as.conf
systemctl daemon-reload
systemctl restart warmlap-agent
submit "${engine[@]}"
await "an engine starts" has_engine
pgrep --uid warmlap-job >/dev/null || die "the engine does not run as warmlap-job"
expect_completed

echo "Backup, restore and retention"
server backup /var/backups/warmlap/first >/dev/null
systemctl stop warmlap-server
mv /var/lib/warmlap /var/lib/warmlap.old
systemd-tmpfiles --create warmlap.conf
server restore /var/backups/warmlap/first >/dev/null
systemctl start warmlap-server
expect_completed
server prune --older-than 90d >/dev/null

echo "An upgrade in the middle of a session"
submit "${engine[@]}"
await "an engine starts" has_engine
agent=$(main_process warmlap-agent) earlier=$(main_process warmlap-server)
dpkg --install warmlap.deb >/dev/null
await "the server restarts" has_restarted warmlap-server "$earlier"
await "the agent restarts" has_restarted warmlap-agent "$agent"
expect_completed

echo "Purging"
dpkg --purge warmlap >/dev/null 2>&1
! pgrep --exact warmlap || die "a service outlived the package"
[[ ! -e /etc/warmlap/agent.token && -e /var/lib/warmlap/warmlap.db ]] || die "a purge takes the token and leaves the data"
touch passed
