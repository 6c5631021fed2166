#!/usr/bin/env bash
# Usage: run.sh [WORD]
# Runs the unit tests in each build, each fuzzer briefly, the oracle, the end-to-end tests and the boards, or only those with WORD
# in their name. `make test` builds what it needs. The last line counts them all.
set -uo pipefail

cd "$(dirname "$0")/.." || exit 1
only=${1:-}
passed=0 failed=0 skipped=0
logs=$(mktemp -d)
log=$logs/latest
trap 'rm -rf "$logs"' EXIT
python=/usr/bin/python3
"$python" -c 'import pytest' 2>/dev/null || python=python3

run_pytest() {
    "$python" -B -m pytest -p no:cacheprovider -rsf --tb=short --durations=5 -k "$only" "$@" 2>&1
}

# count LOG WORD
count() {
    tail -n 1 "$1" | grep -oE "[0-9]+ $2" | awk '{ sum += $1 } END { print sum + 0 }'
}

# add_pytest LOG STATUS
add_pytest() {
    local bad no_test_matched=5
    bad=$(count "$1" '(failed|error)')
    [ "$2" = 0 ] || [ "$2" = $no_test_matched ] || bad=$((bad > 0 ? bad : 1))
    passed=$((passed + $(count "$1" passed))) failed=$((failed + bad)) skipped=$((skipped + $(count "$1" skipped)))
}

# A board keeps to its own guest and the oracle to its own stores, so they run beside the rest.
(
    run_pytest tests/vm >"$logs/vm"
    echo $? >"$logs/vm.status"
    run_pytest tests/oracle >"$logs/oracle"
    echo $? >"$logs/oracle.status"
) &

# run_unit PROGRAM [EMULATOR]
run_unit() {
    CMOCKA_MESSAGE_OUTPUT=TAP timeout 120 "${@:2}" "$1" >"$log" 2>&1
    local status=$? good bad skips
    good=$(grep -c '^ok ' "$log")
    skips=$(grep -c '^not ok .*# SKIP' "$log")
    bad=$(($(grep -c '^not ok ' "$log") - skips))
    if [ "$status" != 0 ] || [ $((good + skips)) = 0 ]; then
        bad=$((bad > 0 ? bad : 1))
    fi
    [ $((bad + skips)) = 0 ] || cat "$log"
    printf '%-45s %3d ok, %d not ok, %d skipped\n' "$1" "$good" "$bad" "$skips"
    passed=$((passed + good)) failed=$((failed + bad)) skipped=$((skipped + skips))
}

for source in tests/unit/test_*.c tests/unit/collector/test_*.c; do
    name=$(basename "$source" .c)
    [[ $name == *"$only"* ]] || continue
    run_unit "build/sanitize/unit/$name"
    [[ $source == */collector/* ]] && continue
    for arch in x86_64 aarch64 armv7; do
        if [ "$arch" = "$(uname -m)" ]; then
            run_unit "build/$arch/unit/$name"
        else
            run_unit "build/$arch/unit/$name" "qemu-${arch%v7}"
        fi
    done
done

[[ fuzz == "$only" ]] && fuzzer= || fuzzer=$only
tests/fuzz/run.sh short "$fuzzer" | tee "$log"
passed=$((passed + $(grep -c '^ok fuzz/' "$log"))) failed=$((failed + $(grep -c '^not ok fuzz/' "$log")))

run_pytest tests/e2e | tee "$log"
add_pytest "$log" "${PIPESTATUS[0]}"
wait
for name in vm oracle; do
    add_pytest "$logs/$name" "$(cat "$logs/$name.status")"
    cat "$logs/$name"
done

echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ] && [ "$passed" != 0 ]
