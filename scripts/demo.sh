#!/usr/bin/env bash
# Profiles this machine for a few seconds with the static agent, through a collector on loopback, and reads the
# result back over HTTP. Everything that it makes is removed.
set -euo pipefail

cd "$(dirname "$0")/.."
agent=build/$(uname -m)/perfmote
collector=build/perfmote-collector
program=drop_unwanted_packets
scratch=$(mktemp -d)
pids=()

clean_up() {
    kill "${pids[@]}" 2>/dev/null || true
    wait
    rm -rf "$scratch"
}
trap clean_up EXIT

# await_ready LOG PID
await_ready() {
    until grep -qs ready "$1"; do
        kill -0 "$2" 2>/dev/null || { cat "$1" >&2 && exit 1; }
        sleep 0.1
    done
    cat "$1"
}

query() {
    printf '\n$ perfmote-collector query %s --url %s\n' "$*" "$url"
    "$collector" query "$@" --url "$url"
}

"$collector" serve --listen 127.0.0.1:0 --data "$scratch/data" 2>"$scratch/collector.log" &
pids+=($!)
await_ready "$scratch/collector.log" $!
url=$(grep -o 'http://.*' "$scratch/collector.log")

"$agent" run --collector "$url" --interval 2s --label demo=yes \
    --state-dir "$scratch/state" 2>"$scratch/agent.log" &
agent_pid=$!
pids+=("$agent_pid")
await_ready "$scratch/agent.log" "$agent_pid"

echo "Running gcc, sort, dd, and a program that splits its time 3:1 between two functions..."
build/workloads/split 6 &
pids+=($!)
for _ in 1 2 3; do
    gcc -O2 -D_GNU_SOURCE -I. -c common/flags.c -o "$scratch/flags.o"
    seq 300000 | sort -R >/dev/null
    dd if=/dev/urandom of=/dev/null bs=64k count=1500 status=none
done
wait $!
echo "Running an XDP program on made-up packets, and unloading it..."
"build/$(uname -m)/bpf_lab" load "$program" burn 2 close </dev/null >/dev/null || program=
kill "$agent_pid"
wait "$agent_pid"
tail -n 1 "$scratch/agent.log"

query devices
query health
query profile --limit 12
for comm in dd split; do
    query profile --comm "$comm" --format folded >"$scratch/folded"
    head -n 2 "$scratch/folded"
    tail -n +3 "$scratch/folded" | awk '{ print $NF, $0 }' | sort -rn | awk 'NR <= 2 { print substr($0, length($1) + 2) }'
done
[ -n "$program" ] || { echo "This machine does not load BPF programs, so there are no lines to show." && exit; }
query events --program "$program"
query profile --program "$program" --limit 3
query annotate --program "$program" --limit 1
