"""The memory budget holds whatever the box does, and whatever is lost is counted."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import AGENT, CPUS, SANITIZED, WORKLOADS, cpu_seconds, eventually, least_memory, memory_of, run, samples, through
from peers import delivers, reload

TASKS = WORKLOADS / "tasks"


def plan(*flags):
    return json.loads(run(AGENT, "plan", "--json", *flags).stdout)


def small_budget():
    return max(3 << 20, plan()["memory_least_bytes"])


def peak_while(agent, *processes):
    pids = agent.pids()
    peak = memory_of(pids)
    while any(process.poll() is None for process in processes):
        peak = max(peak, memory_of(pids))
        time.sleep(0.05)
    return peak


def test_the_plan_adds_up_to_the_budget():
    assert plan()["memory_budget_bytes"] == (8 << 20) + max(os.cpu_count() - 8, 0) * (256 << 10)
    assert sum(plan("--memory", "64M")["memory_split"].values()) == 64 << 20


@pytest.mark.parametrize("budget", ["least", "3M"])
def test_it_holds_under_a_fork_storm_and_distinct_stacks_at_5000_hz(lab, budget):
    if budget == "least":
        refusal = run(AGENT, "run", "--output", lab.folder / "out", "--memory", "512K", status=2).stderr
        budget = re.search(r"the least that works is --memory (\w+)", refusal)[1]
    else:
        budget = small_budget()
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--memory", budget, "--frequency", "5000", "--interval", "1s")
    peak = peak_while(agent, lab.start(TASKS, "storm", 4), lab.start(TASKS, "maze", 2))
    agent.stop()
    health = collector.health()
    assert max(peak, health["memory_peak_bytes"]) <= health["memory_budget_bytes"]
    assert abs(health["memory_peak_bytes"] - peak) < 0.1 * peak
    assert health["batches"] > 20
    assert samples(collector.profile("--comm", "tasks"), through("main", "act_maze")) > 1000


@pytest.mark.parametrize("flags, first_unused, first_used", [((), "command", None), (("--unwind", "fp"), "unwinding", None),
                                                             (("--unwind", "fp", "--memory", "LEAST"), "focus", None),
                                                             (("--event", "cpu-clock", "--cgroup-counters"), "command", "loader")])
def test_code_that_the_budget_leaves_out_is_never_in_memory(lab, flags, first_unused, first_used):
    url = lab.collector().url
    flags = [least_memory("--unwind", "fp", "--collector", url) if flag == "LEAST" else flag for flag in flags]
    agent = lab.agent("--collector", url, "--interval", "300ms", *flags)
    run(WORKLOADS / "bpf_burn", "burn", 0.3, input="")
    run(TASKS, "storm", 1)
    reload(agent)
    delivers(agent)
    symbols = {line.split()[-1]: int(line.split()[0], 16) for line in run("nm", "--defined-only", f"{AGENT}.debug").stdout.splitlines()}
    page = os.sysconf("SC_PAGE_SIZE")
    for pid in agent.pids():
        mappings = re.findall(r"^([0-9a-f]+)-([0-9a-f]+) .*\n(?:.*\n)*?Rss: +(\d+)", Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
        resident = {(int(start, 16), int(end, 16)): int(rss) for start, end, rss in mappings}
        for kind in "text", "data":
            start, end = symbols.get(f"{first_unused}_{kind}_start") or symbols["appliance_data_start"], symbols[f"{first_used}_{kind}_start" if first_used else f"parts_{kind}_end"]
            start, end = -(-start // page) * page, end // page * page
            assert start >= end or resident[start, end] == 0
    assert plan(*flags)["memory_split"]["code"] < AGENT.stat().st_size - (150 << 10)


def test_everything_at_once_fits_6m(lab):
    if os.cpu_count() > 2:
        pytest.skip("the figure is for 2 CPUs")
    agent = lab.agent("--collector", lab.collector().url, "--memory", "6M", "--interval", "1s", "--event", "cpu-clock,page-faults",
                      "--cgroup-counters", "--bpf-counters", "all", "--bpf-code")
    peak = peak_while(agent, lab.start(TASKS, "storm", 2), lab.start(WORKLOADS / "bpf_burn", "burn", 2, stdin=subprocess.DEVNULL))
    assert "by unwind tables" in agent.log
    assert max(peak, agent.status()["memory_peak_bytes"]) <= 6 << 20


def test_it_holds_with_20000_processes(lab):
    crowd = lab.start(TASKS, "crowd", 20000)
    started = int(crowd.stdout.readline())
    if started < 20000:
        pytest.skip(f"this machine allows only {started} more processes")
    agent = lab.agent("--memory", small_budget(), "--frequency", "997")
    crowd.stdin.close()
    peak = peak_while(agent, crowd)
    agent.stop()
    health = agent.health()
    assert max(peak, health["memory_peak_bytes"]) <= small_budget()
    assert samples(agent.profile("--comm", "[unknown]")) <= health["samples_unattributed"]
    assert health["samples_stored"] > 500


def test_samples_that_the_kernel_lost_are_counted_even_at_the_very_end(lab):
    began = time.monotonic()
    agent = lab.agent("--memory", small_budget(), "--frequency", "2000", "--sample-event", "cpu-clock", "--cpus", CPUS[0])
    work = lab.start("taskset", "-c", CPUS[0], WORKLOADS / "split", 600)
    sampler = agent.pids()[1]
    os.kill(sampler, signal.SIGSTOP)
    eventually(lambda: cpu_seconds(work.pid) > 3, 120)
    os.kill(sampler, signal.SIGTERM)
    os.kill(sampler, signal.SIGCONT)
    assert agent.process.wait(60) == 0
    most = 2000 * (time.monotonic() - began)
    health = agent.health()
    assert health["dropped"].keys() == {"kernel_ring_full"}
    assert 0.8 * 2000 * 3 < health["samples_seen"] < most
    assert f"the kernel lost {health['samples_dropped']} samples" in agent.log
    assert f"{health['samples_dropped']} samples of these devices were dropped" in agent.text("profile")


def test_the_sanitizers_find_nothing_in_a_busy_run(lab, v2):
    collector = lab.collector(program=SANITIZED / "perfmote-collector")
    agent = lab.agent("--collector", collector.url, "--frequency", "1999", "--interval", "300ms", program=SANITIZED / "perfmote")
    storm = lab.start(*v2.entering(v2.make("storm")), TASKS, "storm", 2)
    run(TASKS, "maze", 1)
    storm.communicate()
    assert agent.status()["samples_seen"] > 0
    agent.stop()
    assert "courier has died" not in agent.log
    for kind in "devices", "events", "health":
        assert collector.rows(kind) and collector.text(kind)
    for form in "top", "json", "folded", "pprof":
        assert len(collector.text("profile", "--format", form, text=False)) > 1000
    collector.stop()
