#!/usr/bin/env bash
# Profiles this machine for a few seconds with the static agent, as two boxes in turn, through a collector on
# loopback, and reads the result back over HTTP. On a terminal it then serves the web page.
# Everything that it makes is removed.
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

# start_agent DEVICE FIRMWARE
start_agent() {
    "$agent" run --collector "$url" --interval 1s --device "$1" --label "firmware=$2" \
        --event context-switches,page-faults --state-dir "$scratch/$1" 2>"$scratch/$1.log" &
    agent_pid=$!
    pids+=("$agent_pid")
    await_ready "$scratch/$1.log" "$agent_pid"
}

# stop_agent DEVICE
stop_agent() {
    kill "$agent_pid"
    wait "$agent_pid"
    tail -n 1 "$scratch/$1.log"
}

chores() {
    for _ in 1 2 3; do
        gcc -O2 -D_GNU_SOURCE -I. -c common/flags.c -o "$scratch/flags.o"
        seq 300000 | sort -R >/dev/null
        dd if=/dev/urandom of=/dev/null bs=64k count=1500 status=none
    done
}

start_agent box-a 4.1
echo "As a box with firmware 4.1: running gcc, sort and dd..."
chores
stop_agent box-a

start_agent box-b 4.2
echo "As a box with firmware 4.2: the same, and a program that splits its time 3:1 between two functions..."
build/workloads/split 5 &
pids+=($!)
chores
wait $!
echo "Running an XDP program on made-up packets, and unloading it..."
"build/$(uname -m)/bpf_lab" load "$program" burn 2 close </dev/null >/dev/null || program=
stop_agent box-b

query devices
query health
query profile --limit 12
for comm in dd split; do
    query profile --comm "$comm" --format folded >"$scratch/folded"
    head -n 2 "$scratch/folded"
    tail -n +3 "$scratch/folded" | awk '{ print $NF, $0 }' | sort -rn | awk 'NR <= 2 { print substr($0, length($1) + 2) }'
done
query diff --label firmware=4.2 --base-label firmware=4.1 --limit 5
if [ -n "$program" ]; then
    query events --program "$program"
    query profile --program "$program" --limit 3
    query annotate --program "$program" --limit 1
else
    echo "This machine does not load BPF programs, so there are no lines to show."
fi

pids=("${pids[0]}") # the rest have ended, and their numbers may come to be others'
if [ -t 1 ]; then
    printf '\nThe web page is at %s/ until you press Ctrl-C.\n' "$url"
    wait "${pids[0]}"
else
    printf '\nThe web page was at %s/; on a terminal, the demo goes on serving it.\n' "$url"
fi
