#!/usr/bin/env bash
# Usage: run.sh [WORD]
# Runs the unit tests in each build, each fuzzer briefly, the oracle, the end-to-end tests and the boards, or only those with WORD
# in their name. `make test` builds what it needs. The last line counts them all.
set -uo pipefail

cd "$(dirname "$0")/.." || exit 1
only=${1:-}
passed=0 failed=0 skipped=0 unsteady=
logs=$(mktemp -d)
log=$logs/latest
trap 'rm -rf "$logs"' EXIT
python=/usr/bin/python3
"$python" -c 'import pytest' 2>/dev/null || python=python3

# run_pytest SUITE [FLAG...]
run_pytest() {
    "$python" -B -m pytest -o cache_dir="$logs/$1.cache" -rsfE --tb=short --durations=5 -k "$only" "tests/$1" "${@:2}" 2>&1
    echo $? >"$logs/$1.status"
}

# count LOG WORD
count() {
    tail -n 1 "$1" | grep -oE "[0-9]+ $2" | awk '{ sum += $1 } END { print sum + 0 }'
}

# add_pytest SUITE
add_pytest() {
    local bad status no_test_matched=5
    bad=$(count "$logs/$1" '(failed|error)') status=$(cat "$logs/$1.status")
    [ "$status" = 0 ] || [ "$status" = $no_test_matched ] || bad=$((bad > 0 ? bad : 1))
    passed=$((passed + $(count "$logs/$1" passed))) failed=$((failed + bad)) skipped=$((skipped + $(count "$logs/$1" skipped)))
}

# try_again SUITE: a test that samples a real machine can miss by chance or by load. If only a few have failed, and
# nothing has crashed, they run once more with the machine to themselves, and that result counts.
try_again() {
    local bad most=4 some_failed=1
    bad=$(count "$logs/$1" '(failed|error)')
    [ "$(cat "$logs/$1.status")" = $some_failed ] && [ "$bad" -le $most ] || return
    ! grep -qE 'Sanitizer|runtime error:|seccomp refused|Segmentation fault|Kernel panic|assert -(4|6|7|8|11|31) ' "$logs/$1" || return
    unsteady+=$(grep -E '^(FAILED|ERROR) ' "$logs/$1" | sed -E 's/^[A-Z]+ /Tried twice: /; s/ - .*//')$'\n'
    run_pytest "$1" --last-failed | tee "$logs/$1"
    failed=$((failed - bad))
    add_pytest "$1"
}

# A board keeps to its own guest and the oracle to its own stores, so they run beside the rest.
(
    run_pytest vm >"$logs/vm"
    run_pytest oracle >"$logs/oracle"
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

run_pytest e2e | tee "$logs/e2e"
wait
cat "$logs/vm" "$logs/oracle"
for suite in e2e vm oracle; do
    add_pytest $suite
done
try_again e2e
try_again vm

printf %s "$unsteady"
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" = 0 ] && [ "$passed" != 0 ]
