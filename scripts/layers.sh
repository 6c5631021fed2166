#!/bin/sh
# Checks that a file includes only its own folder and those after it in its program's list, so that there is no loop
# between folders, and nothing of one program in the other. docs/architecture.md describes the layers.
set -eu
cd "$(dirname "$0")/.."

agent='cli run top replay session sources/orders sources/focus sources/vitals sources/network sources/processes sources/bpf sources/samples sources/counters sources box
    pipeline/encode pipeline pipeline/aggregate pipeline/attribute pipeline/unwind pipeline/decode
    files files/rows files/symbols arch confine config courier linux/bpf/programs linux/bpf linux'
collector='cli web query orders export symbolise debuginfo salvage ingest sqlite clickhouse rollup store access decode model base'

# check PROGRAM FOLDERS
check() {
    grep -r --include='*.[ch]' --exclude-dir=node_modules -n '^#include "' "$1" common | awk -v program="$1" -v list="$2" '
        function folder(path) { sub(/\/[^\/]*$/, "", path); return path }
        BEGIN {
            count = split(list, names)
            for (i = 1; i <= count; i++) rank[program "/" names[i]] = i
            rank["common/elf"] = ++count; rank["common"] = ++count; rank["proto"] = ++count
        }
        {
            split($0, parts, /[:"]/)
            from = folder(parts[1]); to = folder(parts[4])
            if (!(from in rank)) fault = from " is not in the list of scripts/layers.sh"
            else if (!(to in rank) || rank[to] < rank[from]) fault = from " may not include " parts[4]
            else next
            print parts[1] ":" parts[2] ": " fault; failed = 1
        }
        END { exit failed }'
}

check agent "$agent"
check collector "$collector"
