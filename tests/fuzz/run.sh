#!/usr/bin/env bash
# Usage: run.sh short|long [WORD]
# Runs the fuzzers, or those with WORD in their name, and prints "ok" or "not ok" for each. A short run starts from the
# seeds alone, with a fixed random seed. A long one takes 5 minutes, or the N of "Fuzz for N minutes" in the target's
# source, and keeps its corpus for the next. An input that fails is saved in build/fuzz/findings; give it to
# build/fuzz/NAME to see the failure again.
#
# Beside NAME.c there may be seeds/NAME/, a dictionary NAME.dict, and NAME_seeds.py, which writes more seeds into the
# folder that it is given and may import from tests/e2e.
set -uo pipefail

cd "$(dirname "$0")/../.." || exit 1
length=$1 only=${2:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p build/fuzz/findings

fuzz() {
    local name=$1 seeds=$scratch/$1 corpus minutes
    local flags=(-timeout=60 -close_fd_mask=2 -print_final_stats=1 "-artifact_prefix=build/fuzz/findings/$name-")
    mkdir "$seeds"
    [ ! -d "tests/fuzz/seeds/$name" ] || cp "tests/fuzz/seeds/$name"/* "$seeds"
    [ ! -f "tests/fuzz/$name.dict" ] || flags+=("-dict=tests/fuzz/$name.dict")
    if [ -f "tests/fuzz/${name}_seeds.py" ]; then
        PYTHONPATH=tests/e2e /usr/bin/python3 -B "tests/fuzz/${name}_seeds.py" "$seeds" || return
    fi
    if [ "$length" = short ]; then
        corpus=$scratch/$name.corpus
        flags+=(-seed=1 -runs=20000 -max_total_time=1)
    else
        corpus=build/fuzz/corpus/$name
        minutes=$(sed -n 's/.*Fuzz for \([0-9]*\) minutes.*/\1/p' "tests/fuzz/$name.c")
        flags+=("-max_total_time=$((${minutes:-5} * 60))")
    fi
    mkdir -p "$corpus"
    TMPDIR=$scratch "build/fuzz/$name" "${flags[@]}" "$corpus" "$seeds"
}

status=0
for source in tests/fuzz/*"$only"*.c; do
    [ -f "$source" ] || continue
    name=$(basename "$source" .c)
    if fuzz "$name" >"$scratch/log" 2>&1; then
        echo "ok fuzz/$name: $(sed -n 's/^Done //p' "$scratch/log"), $(grep -o 'cov: [0-9]*' "$scratch/log" | tail -n 1)"
    else
        grep -v '^#[0-9]*\s\(NEW\|REDUCE\|pulse\)' "$scratch/log" | tail -n 80
        echo "not ok fuzz/$name"
        status=1
    fi
done
if [ "$length" = long ] && [ ! -f "$scratch/log" ]; then
    echo "No fuzzer has '$only' in its name; they are the C files in tests/fuzz." >&2
    status=2
fi
exit $status
