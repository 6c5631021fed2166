"""What goes wrong on a running box: features that are missing, limits, throttling, and clocks that jump."""

import re
import time
from datetime import datetime

import pytest
from board import X86_KERNEL, add_module
from harness import samples, through

LARGE_PAGES = "aarch64-6.12-16k"


@pytest.fixture(scope="module")
def box(rack):
    late = {}
    add_module(late, "aarch64-6.1", "pktgen")
    return rack.boot("""
        name_run late
        start_agent --frequency 499
        insmod /pktgen.ko
        ip link add type veth
        ip link set veth0 up
        ip link set veth1 up
        echo add_device veth0 >/proc/net/pktgen/kpktgend_0
        echo count 0 >/proc/net/pktgen/veth0
        timeout 1 sh -c 'echo start >/proc/net/pktgen/pgctrl' || true
        stop_agent

        name_run throttled
        start_agent --frequency 1999
        echo 99 >/proc/sys/kernel/perf_cpu_time_max_percent
        echo 100 >/proc/sys/kernel/perf_event_max_sample_rate
        split 1
        stop_agent
        echo 100000 >/proc/sys/kernel/perf_event_max_sample_rate
        echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent

        mkdir -p /etc /var/lib/plain
        echo plain:x:1000:1000::/:/bin/sh >/etc/passwd
        chown plain /var/lib/plain
        echo 0 >/proc/sys/kernel/perf_event_paranoid
        echo 0 >/proc/sys/kernel/perf_event_mlock_kb
        for limit in "-S -l 0" "-l 0" "-S -n 12" "-n 12"; do
            echo "ulimit $limit"
            (ulimit -l unlimited; su plain -c "ulimit $limit; exec perfmote run --output /dev/null --state-dir /var/lib/plain --duration 100ms" 2>&1) |
                grep -E 'error|stopped'
        done

        name_run bare
        mkdir /nothing
        mount --bind /nothing /sys/kernel/btf
        mount --bind /nothing /sys/module
        mount --bind /dev/null /proc/modules
        AGENT_PREFIX=no_bpf start_agent --frequency 499 --event cpu-clock,sched:sched_switch --cgroup-counters --bpf-counters all
        split 0.5
        timeout 0.5 cat /dev/urandom >/dev/null || true
        stop_agent
    """, modules=("veth",), files={"/pktgen.ko": late["pktgen"]})


def test_a_module_that_is_loaded_after_the_start_is_named(box):
    rows = box["late"].profile("--comm", "kpktgend_0")
    assert samples(rows, through("pktgen_thread_worker")) > 0.8 * samples(rows) > 20


def test_throttling_is_counted_and_shown(box):
    assert box["throttled"].health()["throttles"] > 0
    assert "throttl" in box["throttled"].log


def test_a_low_limit_is_raised_if_it_may_be_and_named_if_not(box):
    outcomes = dict(re.findall(r"ulimit (-[\w -]+)\n(.*)", box.output))
    assert "stopped" in outcomes["-S -l 0"] and "stopped" in outcomes["-S -n 12"]
    assert "RLIMIT_MEMLOCK" in outcomes["-l 0"] and "RLIMIT_NOFILE" in outcomes["-n 12"]


def test_without_bpf_btf_tracefs_modules_or_cgroups_the_rest_works(box):
    device = box["bare"]
    assert samples(device.profile(), through("main", "run_round", "heavy")) > 20
    assert samples(device.profile("--comm", "cat"), through("do_el0_svc")) > 0
    assert {(row["scope"], row["event"]) for row in device.rows("counters")} == {("system", "cpu-clock")}
    assert {"bpf_listing", "cgroup_mount", "cgroup_counters", "counters"} <= device.limitations()
    assert "tracepoints need tracefs" in device.log


def test_steps_of_the_clock_and_a_suspend_lose_and_misplace_no_batch(rack):
    """Each cgroup that is made marks a moment. What is not yet in a batch at a suspend is dated after it, and the
    second CPU is sampled again only once the agent has noticed its return. So the script waits for both."""
    began = time.time()
    boot = rack.boot("""
        mount_cgroup2
        mark() {
            mkdir /sys/fs/cgroup/$1
            tasks name $1 0.4
        }
        date -s @1000 >/dev/null
        start_agent --frequency 499 --interval 300ms
        mark unset
        date -s @4000000000 >/dev/null
        mark ahead
        date -s @1700000000 >/dev/null
        mark behind
        until collector_has behind first_act; do sleep 0.2; done
        doze
        until collector_has woken first_act; do taskset -c 1 tasks name woken 0.3; done
        mark resumed
        stop_agent
    """, kernel=X86_KERNEL)
    ended = time.time()
    placed = {event["path"][1:]: datetime.fromisoformat(event["time"]).timestamp() for event in boot.rows("events") if event["kind"] == "cgroup_create"}
    assert list(placed) == ["unset", "ahead", "behind", "resumed"]
    assert all(began < moment < ended for moment in placed.values())
    assert placed["resumed"] - placed["behind"] > 2
    for name in placed:
        assert samples(boot.profile("--comm", name), through("first_act")) > 20
    health = boot.health()
    assert (health["samples_dropped"], health["batches_missing"], health["runs"]) == (0, 0, 1)
    assert samples(boot.profile("--idle", "--from", int(began), "--to", int(ended) + 1)) == health["samples_stored"]


def test_rings_and_the_budget_follow_pages_of_16k(rack):
    boot = rack.boot("""
        grep -m 1 KernelPageSize /proc/self/smaps
        mount_cgroup2
        least=$(perfmote plan --json --event cpu-clock --cgroup-counters | sed -n 's/.*"memory_least_bytes":\\([0-9]*\\).*/\\1/p')
        start_agent --frequency 499 --memory $least --event cpu-clock --cgroup-counters --interval 500ms
        split 1
        stop_agent
    """, kernel=LARGE_PAGES, qemu_flags=("-cpu", "neoverse-n1"))
    assert boot.output.split() == ["KernelPageSize:", "16", "kB"]
    assert samples(boot.profile(), through("main", "run_round", "heavy")) > 20
    assert boot.rows("counters", "--scope", "cgroup")
    health = boot.health()
    assert 0.6 * health["memory_budget_bytes"] < health["memory_peak_bytes"] <= health["memory_budget_bytes"]
