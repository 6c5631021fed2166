# shellcheck shell=dash
# What test_systemd.py does in its guest. The harness sets BOARD and COLLECTOR.

step() {
    echo "@step $1"
}

# logged UNIT WORD: waits for it in the log of the unit's present run
logged() {
    until journalctl "_SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID "$1")" | grep -qw "$2"; do
        systemctl --quiet is-active "$1" || { journalctl -u "$1"; return 1; }
        sleep 0.3
    done
}

# configure URL DEVICE
configure() {
    printf '%s\n' "collector = $1" "device = $BOARD-$2" 'token-file = /etc/perfmote/token' 'cpu-limit = off' \
        'interval = 1s' 'event = context-switches' cgroup-counters 'bpf-counters = known' >/etc/perfmote.conf
}

# A program that only its own service can see, and a BPF program.
load() {
    printf '%s\n' '[Service]' Type=oneshot DynamicUser=yes 'ExecStart=cp /usr/local/bin/split /var/tmp' \
        'ExecStart=sh -c "/var/tmp/split 2"' >/etc/systemd/system/work.service
    systemctl start work
    bpf_lab make known 4000 100 text sleep 3 run 500 sleep 1.5 >/dev/null
}

echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
step installed
dpkg --install /debs/*.deb >/dev/null
systemctl is-enabled perfmote perfmote-collector || systemctl is-active perfmote perfmote-collector || true

step unconfigured
systemctl start perfmote || true
until systemctl --quiet is-failed perfmote; do sleep 0.3; done
systemctl show perfmote -p ExecMainStatus -p NRestarts -p SubState

# From here on, a call that a unit's filter refuses is fatal.
for unit in perfmote perfmote-collector; do
    mkdir "/etc/systemd/system/$unit.service.d"
    printf '[Service]\nSystemCallErrorNumber=\n' >"/etc/systemd/system/$unit.service.d/fatal.conf"
done
systemctl daemon-reload
(umask 077 && echo 0123456789abcdef0123 >/etc/perfmote/token)

step unconfined
configure "$COLLECTOR" unconfined
perfmote run --config /etc/perfmote.conf --state-dir /root/state --duration 1 2>&1

step confined
configure "$COLLECTOR" confined
systemctl --quiet enable --now perfmote
logged perfmote ready
load
stat -c 'courier %U' "/proc/$(perfmote status | awk '$1 == "courier_pid" { print $2 }')"
echo 'label = site=north' >>/etc/perfmote.conf
systemctl reload perfmote
logged perfmote reloaded
systemctl stop perfmote

# The collector is down at first, so the first run is delivered from the spool by the second.
step spooled
configure http://127.0.0.1:7650 local
systemctl start perfmote
logged perfmote ready
split 1
systemctl stop perfmote
stat -c %U /var/lib/perfmote/spool/*-samples.* | sort -u

step served
mkdir /srv/symbols
cp /usr/local/bin/split /srv/symbols
echo 'FLAGS="--data /var/lib/perfmote-collector --symbols /srv/symbols"' >>/etc/default/perfmote-collector
systemctl start perfmote-collector
logged perfmote-collector ready
systemctl start perfmote
for _ in $(seq 30); do
    perfmote-collector query profile --url http://127.0.0.1:7650 --comm split --lines --format folded | grep split.c: && break
    sleep 1
done
systemctl reload perfmote-collector

step upgraded
systemctl show --value -p MainPID perfmote
dpkg --install /debs/perfmote_*.deb >/dev/null
logged perfmote ready
systemctl show --value -p MainPID perfmote

step log
systemctl stop perfmote
systemctl show perfmote perfmote-collector -p NRestarts -p Result
journalctl --output=cat -u perfmote -u perfmote-collector

step purged
rm /etc/perfmote/token
dpkg --purge perfmote perfmote-collector >/dev/null
systemctl is-active perfmote-collector || true
find /var/lib /etc/systemd/system/multi-user.target.wants -maxdepth 1 -name 'perfmote*'
