"""Counters on the ARM64 PMU. With icount it counts instructions exactly, and runs two cycles for each."""

import re

import pytest
from board import ARM64_KERNELS, OLD_KERNEL, X86_KERNEL
from harness import samples, through, totals

LOOP = 1_000_000_000
# Eight spellings of one event, where the PMU has six general counters.
SPELLINGS = "instructions:u r08:u r8:u inst_retired:u cpu/event=0x8/u cpu/inst_retired/u cpu/r8/u cpu/config=8/u".split()


def metrics(rows):
    return {row["metric"] for row in rows if "metric" in row}


@pytest.fixture(scope="module", params=ARM64_KERNELS)
def exact(rack, request):
    return rack.boot(f"""
        mount_cgroup2
        mkdir /sys/fs/cgroup/loop
        name_run whole
        start_agent --event instructions:u --metric ipc,frequency --sample-metric ipc --cgroup-counters --frequency 19
        in_cgroup /sys/fs/cgroup/loop count_loop {LOOP}
        stop_agent

        name_run multiplexed
        start_agent --event {",".join(SPELLINGS)} --frequency 19
        count_loop {LOOP}
        stop_agent
    """, kernel=request.param, cpus=1, icount=True)


def test_a_known_loop_is_counted_within_a_thousandth(exact):
    box = totals(exact["whole"].rows("counters", "--scope", "system"))["instructions:u"]
    own = totals(exact["whole"].rows("counters", "--cgroup", "/loop"))["instructions:u"]
    print(f"box {box / LOOP - 1:+.4%}, its cgroup {own / LOOP - 1:+.4%}")
    assert own == pytest.approx(LOOP, rel=0.001)
    assert 0 < box - own < 0.002 * LOOP, "the box also runs the agent and a shell, which take about a thousandth"


def test_multiplexed_counts_scale_to_within_2_percent(exact):
    rows = exact["multiplexed"].rows("counters")
    scaled = totals(rows, "scaled")
    print(f"{min(scaled.values()) / LOOP - 1:+.2%} to {max(scaled.values()) / LOOP - 1:+.2%}")
    assert scaled == pytest.approx(dict.fromkeys(SPELLINGS, LOOP), rel=0.02)
    assert all(0.4 < row["coverage"] < 0.6 for row in rows)


def test_metrics_are_right_for_a_cgroup_and_by_function(exact):
    values = {row["metric"]: row["value"] for row in exact["whole"].rows("counters", "--cgroup", "/loop") if "metric" in row}
    assert values == pytest.approx({"ipc": 0.5, "frequency": 1}, rel=0.01)
    # The first of its 38 samples also reads the idle cycles before it.
    hottest = exact["whole"].profile("--comm", "count_loop")[0]
    assert hottest["stack"][-1] == "main" and hottest["metrics"]["ipc"] == pytest.approx(0.5, rel=0.06)


def test_the_old_kernel_counts_the_box_and_says_that_it_cannot_count_by_cgroup(rack):
    boot = rack.boot(f"""
        mount_cgroup2
        start_agent --event instructions:u --metric ipc --sample-metric ipc --cgroup-counters --frequency 19
        count_loop {LOOP}
        stop_agent
    """, kernel=OLD_KERNEL, cpus=1, icount=True)
    rows = boot.rows("counters")
    assert LOOP < totals(rows)["instructions:u"] < 1.01 * LOOP, "the shell and the agent run too"
    assert boot.profile("--comm", "count_loop")[0]["metrics"]["ipc"] == pytest.approx(0.5, rel=0.06)
    assert {row["scope"] for row in rows} == {"system"} and "cgroup_counters" in boot.limitations()


@pytest.fixture(scope="module")
def troubled(rack):
    return rack.boot("""
        perfmote plan --json --metric ipc,branch-miss-rate,topdown
        name_run lacking
        start_agent --metric ipc,branch-miss-rate,topdown,mute --metric-file /metrics.ini
        stop_agent

        name_run crowded
        AGENT_PREFIX="hog 4" start_agent --metric ipc,wide --event r8,r08 --metric-file /metrics.ini --interval 1s
        sleep 4
        stop_agent
    """, cpus=1, icount=True, files={"/metrics.ini": "mute = r10 / cycles\nwide = r8 + r08 + r008\n"})


def test_the_plan_knows_the_core_and_its_counters(troubled):
    assert '"model":"cortex-a53","cpus":"0","general_counters":6' in troubled.output


def test_what_the_pmu_lacks_or_does_not_count_gives_a_reason_and_no_metric(troubled):
    rows = troubled["lacking"].rows("counters")
    assert metrics(rows) == {"ipc"}
    assert {row["event"] for row in rows if row.get("status") == "counts_nothing"} == {"r10"}
    assert "r10 has run and counted nothing" in troubled["lacking"].log
    assert re.search(r"branch-miss-rate is left out .*no event br_mis_pred", troubled["lacking"].log)
    assert re.search(r"topdown-retired is left out .*pipeline slots", troubled["lacking"].log)


def test_a_group_that_opens_and_never_runs_is_planned_again(troubled):
    device = troubled["crowded"]
    rows = device.rows("counters")
    assert "Planned again with 2 of 6 counters" in device.log
    assert re.search(r"wide is left out .*another program holds 4", device.log)
    assert metrics(rows) == {"ipc"} and {"r8", "r08"} <= totals(rows).keys()
    assert all(row["value"] > 0 for row in rows)


@pytest.mark.parametrize("kernel", [*ARM64_KERNELS, X86_KERNEL])
def test_cgroups_match_cpu_stat_and_tracepoints_count_and_sample(rack, kernel):
    """No controller is enabled, and at first no tracefs is mounted."""
    boot = rack.boot("""
        mount -t cgroup2 cgroup2 /sys/fs/cgroup
        cd /sys/fs/cgroup
        name_run cgroups
        start_agent --event cpu-clock,cycles --cgroup-counters --interval 1s
        mkdir large small
        in_cgroup large split 3 &
        large=$!
        in_cgroup small split 1
        wait $large
        stop_agent
        grep usage_usec large/cpu.stat small/cpu.stat

        mount -t tracefs none /sys/kernel/tracing
        name_run traced
        grep processes /proc/stat
        start_agent --event sched:sched_process_exec --sample-event sched:sched_process_fork --period 1
        for i in $(seq 40); do count_loop 2; done
        stop_agent
        grep processes /proc/stat
        perfmote plan --event sched:sched_swich 2>&1 || echo "status $?"
    """, kernel=kernel)
    device = boot["cgroups"]
    for name, usage in re.findall(r"(\w+)/cpu.stat:usage_usec (\d+)", boot.output):
        counted = totals(device.rows("counters", "--cgroup", name))["cpu-clock"]
        print(f"{name} {counted / int(usage) / 1000 - 1:+.2%}")
        assert counted == pytest.approx(1000 * int(usage), rel=0.02)
    assert boot.output.count("usage_usec") == 2
    assert totals(device.rows("counters", "--scope", "cgroup")) == pytest.approx(totals(device.rows("counters", "--scope", "system")), rel=0.01)
    before, after = map(int, re.findall(r"processes (\d+)", boot.output))
    assert 40 <= totals(boot["traced"].rows("counters"))["sched:sched_process_exec"] <= after - before
    assert 40 <= samples(boot["traced"].profile("--event", "sched:sched_process_fork")) <= after - before
    assert re.search(r"did you mean sched:sched_switch.*\nstatus 2", boot.output)


def test_counting_follows_sparse_cpus_and_hotplug(rack):
    boot = rack.boot("""
        mount_cgroup2
        mkdir /sys/fs/cgroup/late
        seen() { perfmote status | grep samples_delivered; }
        await_batch() {
            before=$(seen)
            while [ "$(seen)" = "$before" ]; do sleep 0.1; done
        }
        set_online 1 0
        start_agent --event cycles,cpu-clock --cgroup-counters --interval 500ms
        await_batch
        set_online 2 0
        set_online 2 1
        set_online 1 1
        await_batch
        await_batch
        in_cgroup /sys/fs/cgroup/late taskset -c 1 split 0.5
        in_cgroup /sys/fs/cgroup/late taskset -c 2 split 0.5
        grep usage_usec /sys/fs/cgroup/late/cpu.stat
        stop_agent
    """, cpus=4)
    rows = boot.rows("counters", "--per-cpu", "--event", "cycles")
    assert {row["cpu"] for row in rows if row["time"] == rows[0]["time"]} == {0, 2, 3}
    assert {row["cpu"] for row in rows if row["time"] == rows[-1]["time"] and row["value"]} == {0, 1, 2, 3}
    assert 0.95e9 < totals(boot.rows("counters", "--cgroup", "/late"))["cpu-clock"] < 1.15 * 1000 * int(boot.output.split()[-1])
    assert "on CPUs 0,2-3," in boot.log


def test_nohz_full_cpus_are_left_alone_unless_they_are_named(rack):
    boot = rack.boot("""
        cat /sys/devices/system/cpu/nohz_full
        ticks() { awk '/arch_timer/ { print $3 }' /proc/interrupts; }
        taskset -c 1 count_loop 1000000000000 &
        name_run spared
        start_agent --metric frequency --interval 500ms
        before=$(ticks)
        sleep 2
        echo "ticks $(($(ticks) - before))"
        stop_agent
        name_run named
        start_agent --cpus 0-1
        sleep 1
        stop_agent
    """, cmdline="nohz_full=1")
    if not boot.output.startswith("1\n"):
        pytest.skip("this kernel is built without CONFIG_NO_HZ_FULL")
    assert int(re.search(r"ticks (\d+)", boot.output)[1]) < 50, "the tick would give 500"
    assert {row["cpu"] for row in boot["spared"].profile("--idle") + boot["spared"].rows("counters", "--per-cpu")} == {0}
    assert samples(boot["named"].profile("--cpu", 1), through("main")) > 20
