"""What is particular to the ARMv7 agent: 32 bits where times, counts and offsets have 64. The tour, the router and the
32-bit programs run on this board too."""

import base64
import json
import re
import time
from datetime import datetime

import narrow
import pytest
from board import ARMV7_KERNEL
from forwarders import assert_whole_and_named
from harness import ROOT, Source, samples, through
from router import SLOW_ARMV7_CPU

AFTER_2038 = 2**31 + 10**8
WIDE = f"""
mount_cgroup2
start_agent --unwind fp --interval 10s --event cpu-clock,cycles --metric ipc --cgroup-counters
mkdir /sys/fs/cgroup/job
in_cgroup /sys/fs/cgroup/job split 4.6
stop_agent
echo @step plan; perfmote plan --json
printf PFMT >/tmp/large.pfm
truncate -s 4300000000 /tmp/large.pfm
mount -o remount,noatime /
set_time {AFTER_2038} perfmote run --output /tmp/large.pfm --duration 1s --unwind fp 2>/dev/null
set_time {AFTER_2038} perfmote run --collector $COLLECTOR --device $BOARD-late --duration 1s 2>/dev/null
touch /tmp/large.pfm
dd if=/tmp/large.pfm bs=100000 skip=43000 2>/dev/null | base64 -w 0 >/tmp/tail
echo @step tail; cat /tmp/tail
"""


@pytest.fixture(scope="module")
def wide(rack):
    return rack.boot(WIDE, kernel=ARMV7_KERNEL, timeout_s=120)


def test_counts_pass_32_bits(wide):
    counts = {(row["subject"], row.get("event")): row["value"] for row in wide.rows("counters")}
    assert counts["", "cpu-clock"] > 2**33 and counts["", "cycles"] > 2**32
    assert {row["coverage"] for row in wide.rows("counters")} == {1}
    assert counts["/job", "cpu-clock"] == pytest.approx(4.6e9, rel=0.1)


def test_the_core_is_known_by_its_part_number(wide):
    (core,) = json.loads(wide.steps()["plan"])["cores"]
    assert (core["model"], core["pmu"], core["general_counters"]) == ("cortex-a7", "armv7_cortex_a7", 4)


def test_a_file_goes_on_past_4g_and_has_the_boxs_time_past_2038(wide, lab):
    (lab.folder / "tail.pfm").write_bytes(base64.b64decode(wide.steps()["tail"]))
    tail = Source("--file", lab.folder / "tail.pfm")
    (device,) = tail.rows("devices", "--to", 2**32)
    assert datetime.fromisoformat(device["last_seen"]).timestamp() == pytest.approx(AFTER_2038, abs=400)
    assert tail.rows("health", "--to", 2**32)[0]["batches_missing"] == 0
    assert datetime.fromisoformat(wide["late"].rows("devices")[0]["last_seen"]).timestamp() == pytest.approx(time.time(), abs=600)


def test_in_64_mb_the_least_budget_works_over_tls_with_the_filters_on(routers):
    boot = routers.boot("""
        start_agent --memory 2M --unwind fp --frequency 499
        split 3
        echo @step memory; agent_memory
        echo @step filters; for pid in $(pidof perfmote); do grep -c '^Seccomp:.2' /proc/$pid/status || true; done
        stop_agent""", kernel=ARMV7_KERNEL, timeout_s=400)
    heavy, light = (samples(boot.profile("--comm", "split"), through("main", "run_round", leaf)) for leaf in ("heavy", "light"))
    print(heavy, light, boot.steps())
    assert heavy + light > 700 and abs(100 * heavy / (heavy + light) - 75) <= 3
    assert int(boot.steps()["memory"]) <= 2 << 20 and boot.steps()["filters"].count("1") == 3
    assert boot.health()["samples_dropped"] == 0


def test_records_of_odd_sizes_are_read_where_stacks_end_at_the_top_of_memory(routers):
    """There the kernel cuts its copy of a stack to what is left, which need not be a multiple of 8 bytes."""
    boot = routers.boot("""
        echo 0 >/proc/sys/kernel/randomize_va_space
        start_agent
        bare-static 3 top
        stop_agent""", kernel=ARMV7_KERNEL, timeout_s=400, **SLOW_ARMV7_CPU)
    assert "malformed_record" not in boot.health()["dropped"]
    assert_whole_and_named(boot.profile("--lines", "--comm", "top"), 120)


@pytest.mark.skipif(not narrow.EVERYTHING, reason="`make test` runs them under qemu-arm, and `make test-narrow` here")
def test_the_unit_tests_pass(rack):
    tests = {f"/unit/{path.stem}": ROOT / "build/armv7/unit" / path.stem for path in (ROOT / "tests/unit").glob("test_*.c")}
    boot = rack.boot("for test in /unit/*; do CMOCKA_MESSAGE_OUTPUT=tap $test; done", kernel=ARMV7_KERNEL, files=tests, memory_mb=512, timeout_s=900)
    assert len(re.findall(r"(?m)^ok ", boot.output)) > 50 and not re.search(r"(?m)^not ok (?!.*SKIP)", boot.output)
