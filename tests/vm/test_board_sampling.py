"""Sampling on each kernel, with and without a PMU. Each board boots once, for all the tests that read it."""

import time
from datetime import datetime

import pytest
from board import ARM64_KERNELS, ARMV7_KERNEL, OLD_KERNEL, X86_KERNEL, Rack
from harness import samples, through

WITH_PMU = {kernel: {"kernel": kernel} for kernel in (OLD_KERNEL, *ARM64_KERNELS, ARMV7_KERNEL)}
BOARDS = {**WITH_PMU, "aarch64-no-pmu": {"pmu": False}, X86_KERNEL: {"kernel": X86_KERNEL}}
# The old kernel's JIT is off until it is turned on, and so is the ARMv7 one's.
OLD_LIMITATIONS = {"ksymbol_records", "cgroup_samples", "bpf_jit", "bpf_kallsyms", "drop_tracing"}
SYSTEM_CALL_ENTRIES = {"do_syscall_64", "do_el0_svc", "el0_svc_naked", "ret_fast_syscall"}

TOUR = """
uname -r
date -s @1000 >/dev/null
mount_cgroup2
mkdir /sys/fs/cgroup/old
start_agent --frequency 997 --interval 1s
mkdir /sys/fs/cgroup/job
in_cgroup /sys/fs/cgroup/job split 3
rmdir /sys/fs/cgroup/job
in_cgroup /sys/fs/cgroup/old timeout 0.5 cat /dev/urandom >/dev/null || true
stop_agent
date +%Y
"""


@pytest.fixture(scope="module", params=BOARDS)
def tour(rack, request):
    started = time.time()
    boot = rack.boot(TOUR, **BOARDS[request.param])
    boot.host_times = started, time.time()
    boot.has_pmu = request.param in WITH_PMU
    boot.kernel = BOARDS[request.param].get("kernel", "aarch64-6.1")
    return boot


def cgroup_events(boot):
    return [event for event in boot.rows("events") if "path" in event]


def test_the_device_reports_its_architecture_and_kernel(tour):
    (device,) = tour.rows("devices")
    assert device["kernel"] == tour.output.split()[0]
    assert f"{device['arch'].removesuffix('l')}-{device['kernel']}".startswith(tour.kernel + ".")


def test_cycles_drive_sampling_and_without_a_pmu_cpu_clock_does_and_says_so(tour):
    event = "cycles" if tour.has_pmu else "cpu-clock"
    assert {row["event"] for row in tour.profile("--idle")} == {event}
    assert f"ready: sampling {event} " in tour.log
    by_age = {OLD_KERNEL: OLD_LIMITATIONS, ARMV7_KERNEL: {"bpf_jit", "bpf_kallsyms"}}.get(tour.kernel, set())
    assert tour.limitations() == by_age | (set() if tour.has_pmu else {"pmu"})
    assert tour.log.count("doing without sampling on hardware cycles") == (0 if tour.has_pmu else 1)


def test_a_3_to_1_split_is_within_3_points_with_its_whole_chain_named(tour):
    rows = tour.profile("--comm", "split")
    heavy = samples(rows, through("main", "run_round", "heavy"))
    light = samples(rows, through("main", "run_round", "light"))
    assert heavy + light > 0.9 * samples(rows) > 1000
    assert abs(100 * heavy / (heavy + light) - 75) <= 3


def test_kernel_frames_are_named(tour):
    rows = [row for row in tour.profile("--comm", "cat") if row["kernel_frames"]]
    assert samples(rows, lambda row: SYSTEM_CALL_ENTRIES & set(row["stack"])) > 0.5 * samples(rows) > 20
    # The ARMv7 kernel's own unwinder gives a false caller for a sample in a prologue.
    judged = slice(-1 if tour.kernel == ARMV7_KERNEL else 0, None)
    assert [name for row in rows for name in row["stack"][judged] if name.startswith("[kernel]")] == []


def test_v2_cgroups_have_paths_and_events(tour):
    assert {row["cgroup"] for row in tour.profile() if through("run_round")(row)} == {"/job"}
    assert {row["cgroup"] for row in tour.profile("--comm", "cat")} == {"/old"}
    assert [(event["kind"], event["path"]) for event in cgroup_events(tour)] == [("cgroup_create", "/job"), ("cgroup_remove", "/job")]


def test_the_books_balance(tour):
    """These boards are as fast as this machine's load allows, so a ring may overflow during the agent's pass over
    kallsyms. On the router none may."""
    health = tour.health()
    assert f"stopped: {health['samples_seen']} samples seen, {health['samples_stored']} delivered" in tour.log
    assert samples(tour.profile("--idle")) == health["samples_stored"]
    assert health["samples_dropped"] == health["dropped"].get("kernel_ring_full", 0) < health["samples_seen"] / 4
    assert (health["batches_missing"], health["runs_unclean"], health["sideband_lost"]) == (0, 0, 0)


def test_a_clock_in_1970_is_placed_at_the_collectors_time(tour):
    assert tour.output.split()[-1] == "1970"
    started, ended = tour.host_times
    created, removed = (datetime.fromisoformat(event["time"]).timestamp() for event in cgroup_events(tour))
    assert started < created < removed - 1 < ended - 1
    assert not any(row["time_uncertain"] for row in tour.rows("events") + tour.rows("devices"))
    assert tour.profile("--from", int(started), "--to", int(ended) + 1) == tour.profile()


def test_the_default_configuration_runs_on_a_64_mb_board(lab):
    rack = Rack(lab.collector())  # a new store, so that this board has to send its kernel's symbols too
    boot = rack.boot("mount_cgroup2; start_agent; split 2; stop_agent; grep oom_kill /proc/vmstat", memory_mb=64)
    health = boot.health()
    assert "oom_kill 0\n" in boot.output
    rows = boot.profile("--comm", "split")  # how many there are depends on how much of the time the host gave the board
    assert samples(rows, through("main", "run_round", "heavy")) > 0.4 * samples(rows) > 8
    assert samples(boot.profile("--idle"), through("do_idle")) > 0
    assert health["samples_dropped"] == 0 and health["memory_peak_bytes"] <= health["memory_budget_bytes"] == 8 << 20
