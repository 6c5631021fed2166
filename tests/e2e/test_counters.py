"""Counting on this machine's kernel, which may have software events alone. The boards have a PMU."""

import contextlib
import os
import re
import signal
import time
from collections import Counter
from pathlib import Path

import pytest
import wire
from harness import AGENT, CPUS, SANITIZED, WORKLOADS, cpu_seconds, eventually, least_memory, memory_of, run, samples, through, totals

TASKS = WORKLOADS / "tasks"
BY_CGROUP = "--event", "cpu-clock", "--cgroup-counters"


def usage_ns(cgroups, path):
    return 1000 * int(re.search(r"usage_usec (\d+)", (cgroups.folder(path) / "cpu.stat").read_text())[1])


def faults_so_far():
    return int(re.search(r"pgfault (\d+)", Path("/proc/vmstat").read_text())[1])


def stolen_ns(cpu):
    """Time that cpu-clock counts and cpu.stat may not: interrupts, and what a hypervisor took."""
    ticks = re.search(rf"cpu{cpu} (.*)", Path("/proc/stat").read_text())[1].split()
    return sum(map(int, ticks[5:8])) * 10**9 // os.sysconf("SC_CLK_TCK")


def test_each_interval_has_raw_values_and_times_for_the_box_and_each_cpu(lab):
    agent = lab.agent("--event", "cpu-clock,page-faults:u", "--event", "faults:k,software/config=2/u", "--interval", "200ms")
    run(TASKS, "faults", 50000)
    eventually(lambda: len(agent.rows("counters", "--event", "cpu-clock")) >= 3)
    agent.stop()
    box, cpus = agent.rows("counters"), agent.rows("counters", "--per-cpu")
    assert {(row["scope"], row["subject"], row["coverage"], row["status"]) for row in box} == {("system", "", 1, "ok")}
    assert len(box) >= 4 * 3 and len(cpus) == len(box) * os.cpu_count() and totals(box) == totals(cpus)
    assert all(row["value"] == row["scaled"] and row["enabled_ns"] == row["running_ns"] for row in box)
    assert 50000 <= totals(box)["page-faults:u"] == pytest.approx(totals(box)["software/config=2/u"], rel=0.01)
    assert totals(box)["faults:k"] < 0.3 * totals(box)["page-faults:u"]
    clocks = agent.rows("counters", "--event", "cpu-clock", "--cpu", CPUS[0])
    assert sum(row["value"] for row in clocks) == pytest.approx(sum(row["span_ns"] for row in clocks), rel=0.02, abs=50e6)
    assert re.search(rf"page-faults:u +{totals(box)['page-faults:u']}[ -]+100.00% +ok", agent.text("counters"))


def test_counts_lie_between_those_of_perf_stat_within_the_run_and_the_kernels_around_it(lab):
    before = faults_so_far()
    agent = lab.agent("--event", "minor-faults")
    theirs = run("perf", "stat", "-a", "-x,", "-e", "minor-faults", TASKS, "faults", 400000).stderr
    agent.stop()
    everything = faults_so_far() - before
    assert 400000 <= int(theirs.split(",")[0]) <= totals(agent.rows("counters"))["minor-faults"] <= everything


def test_what_this_box_cannot_count_is_absent_and_explained(lab):
    agent = lab.agent("--event", "cs,nowhere/config=1/", "--metric", "topdown-smt", "--duration", "100ms")
    assert agent.process.wait(60) == 0
    assert totals(agent.rows("counters")).keys() == {"cs"}
    assert "no PMU called nowhere" in agent.log and "counters" in agent.rows("devices")[0]["limitations"]


def test_a_users_metric_is_worked_out_unless_it_cannot_be_true(lab):
    path = lab.folder / "metrics.ini"
    path.write_text("speed = cpu-clock / cpu_seconds / 1e9 in 0..1\nabsurd = task-clock in 0..1\nendless = cs / emulation-faults\n")
    agent = lab.agent("--metric-file", path, "--metric", "speed,absurd,endless", "--duration", "300ms")
    assert agent.process.wait(60) == 0
    rows = agent.rows("counters")
    assert [(row["metric"], round(row["value"], 1), row["coverage"]) for row in rows if "metric" in row] == [("speed", 1, 1)]
    assert {row["event"] for row in rows if row.get("status") == "implausible"} == {"task-clock"}


@pytest.mark.parametrize("rate", [("--frequency", "997"), ("--period", "100")])
def test_page_faults_get_a_profile_of_their_own(lab, rate):
    agent = lab.agent("--sample-event", "page-faults", *rate)
    run(TASKS, "faults", 300000)
    agent.stop()
    rows = [row for row in agent.profile("--event", "page-faults") if through("main", "act_faults")(row)]
    assert sum(row["weight"] for row in rows) == pytest.approx(300000, rel=0.03)
    assert int(re.search(r"(\d+) +\S+% +\d+ +tasks +act_faults", agent.text("profile"))[1]) == sum(row["weight"] for row in rows)
    assert f"act_faults {sum(row['weight'] for row in rows)}\n" in agent.text("profile", "--format", "folded", "--weight")
    assert rate[0] == "--frequency" or samples(rows) == pytest.approx(3000, rel=0.02)


def test_samples_read_a_metrics_events_to_give_it_by_function(lab):
    path = lab.folder / "metrics.ini"
    path.write_text("faults-per-ms = page-faults / cpu-clock * 1e6\n")
    before = faults_so_far()
    agent = lab.agent("--metric-file", path, "--sample-metric", "faults-per-ms", "--sample-event", "cpu-clock", "--frequency", "997")
    run(TASKS, "faults", 300000)
    run(WORKLOADS / "split", 0.3)
    agent.stop()
    # A sample is charged with all since the one before it, so a task that shares its CPU trades a part with the others.
    own, everyones = (sum(row["counters"]["page-faults"] for row in agent.profile(*chosen)) for chosen in (("--comm", "tasks"), ("--idle",)))
    assert 0.5 * 300000 < own and 0.99 * 300000 < everyones <= faults_so_far() - before
    table = agent.text("profile", "--limit", "0")
    assert "faults-per-ms" in table.splitlines()[0]
    assert 3 * float(re.search(r"(\S+) +split +heavy", table)[1]) < float(re.search(r"(\S+) +tasks +act_faults", table)[1])


def test_two_cgroups_running_3_to_1_match_cpu_stat_and_all_sum_to_the_box(lab, v2):
    agent = lab.agent(*BY_CGROUP, "--interval", "500ms")
    large, small = v2.make("large"), v2.make("small")
    stolen = -stolen_ns(CPUS[0])
    work = [lab.start("taskset", "-c", CPUS[0], *v2.entering(path), WORKLOADS / "split", seconds) for path, seconds in ((large, 3), (small, 1))]
    for process in work:
        process.wait()
    stolen += stolen_ns(CPUS[0])
    expected = {path: usage_ns(v2, path) for path in (large, small)}
    v2.folder(small).rmdir()
    agent.stop()
    rows = agent.rows("counters")
    counted = Counter()
    for row in rows:
        counted[row["subject"] if row["scope"] == "cgroup" else "box"] += row["value"]
    for path in large, small:
        assert 0.98 * expected[path] < counted[path] < 1.02 * expected[path] + stolen
    assert counted.total() - counted["box"] == pytest.approx(counted["box"], rel=0.01)
    subtree = agent.rows("counters", "--cgroup", v2.top + "/")
    assert {row["subject"] for row in subtree} == {v2.top} and totals(subtree)["cpu-clock"] == counted[large] + counted[small]


def test_a_task_that_never_yields_is_charged_each_interval(lab, v2):
    path = v2.make("spinner")
    spinner = lab.start("taskset", "-c", CPUS[-1], *v2.entering(path), WORKLOADS / "split", 600)
    eventually(lambda: cpu_seconds(spinner.pid) > 0.1)
    before, began = cpu_seconds(spinner.pid), time.monotonic()
    agent = lab.agent(*BY_CGROUP, "--interval", "200ms", "--duration", "1s")
    assert agent.process.wait(60) == 0
    rows = agent.rows("counters", "--cgroup", path)
    whole = {row["time"] for row in agent.rows("counters", "--scope", "system") if row["span_ns"] > 100e6}
    assert len(whole) >= 3 and whole <= {row["time"] for row in rows if row["value"]}
    assert all(row["value"] < row["span_ns"] + 50e6 for row in rows)
    share = (cpu_seconds(spinner.pid) - before) / (time.monotonic() - began)
    assert sum(row["value"] for row in rows) > 0.5 * share * sum(row["span_ns"] for row in rows)


def perf_descriptors(agent):
    folder = f"/proc/{agent.pids()[1]}/fd"
    count = 0
    for fd in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(f"{folder}/{fd}") == "anon_inode:[perf_event]"
    return count


def visit_all(cgroups, paths):
    """One process runs in each of them in turn."""
    run("sh", "-c", 'for folder; do echo $$ >"$folder/cgroup.procs"; done', "-", *map(cgroups.folder, paths))


def test_500_cgroups_take_as_many_descriptors_as_one(lab, v2):
    agent = lab.agent(*BY_CGROUP)
    visit_all(v2, [v2.make("first")])
    before = perf_descriptors(agent)
    paths = [v2.make(f"job-{i}") for i in range(500)]
    visit_all(v2, paths)
    assert perf_descriptors(agent) == before == 4 * os.cpu_count()
    agent.stop()
    assert set(paths) <= {row["subject"] for row in agent.rows("counters") if row["value"]}


def test_cgroups_past_the_maps_room_go_to_a_remainder_and_slots_come_free(lab, v2):
    paths = [v2.make(f"job-{i}") for i in range(400)]
    agent = lab.agent(*BY_CGROUP, "--memory", "3M", "--interval", "500ms")
    pids = agent.pids()
    os.kill(pids[1], signal.SIGSTOP)  # so that all the visits fall in one interval, however long they take
    visit_all(v2, paths)
    os.kill(pids[1], signal.SIGCONT)
    peak = memory_of(pids)
    eventually(lambda: "[other]" in {row["subject"] for row in agent.rows("counters")})
    agent.await_reading()
    visit_all(v2, paths[-1:])
    agent.stop()
    rows = agent.rows("counters", "--scope", "cgroup")
    crowded, last = ([row["time"] for row in rows if row["subject"] == subject] for subject in ("[other]", paths[-1]))
    assert max(crowded) < min(last)
    box = totals(agent.rows("counters", "--scope", "system"))["cpu-clock"]
    assert totals(agent.rows("counters", "--cgroup", "/"))["cpu-clock"] == pytest.approx(box, rel=0.01)
    assert peak < agent.health()["memory_peak_bytes"] <= 3 << 20


def test_the_least_budget_holds_with_the_program_and_its_maps(lab):
    flags = *BY_CGROUP, "--event", "cs,faults", "--metric", "ipc,topdown"
    collector = lab.collector()
    least = least_memory(*flags, "--collector", collector.url)
    agent = lab.agent(*flags, "--collector", collector.url, "--memory", least, "--interval", "300ms")
    run(TASKS, "storm", 2)
    agent.status()
    agent.stop()
    assert collector.rows("counters", "--scope", "cgroup")
    assert 0.7 * least < collector.health()["memory_peak_bytes"] <= least


def test_a_program_that_the_verifier_refuses_is_shown_with_its_source_and_the_run_goes_on(lab):
    program = lab.folder / "perfmote"
    program.write_bytes(AGENT.read_bytes().replace(b"Dual BSD/GPL", b"Proprietary!"))
    program.chmod(0o755)
    agent = lab.agent(*BY_CGROUP, "--duration", "100ms", program=program)
    assert agent.process.wait(60) == 0
    assert re.search(r"verifier: ; .*bpf_perf_event_read_value.*(\n.*)*GPL", agent.log)
    assert {row["scope"] for row in agent.rows("counters")} == {"system"}
    assert "cgroup_counters" in agent.rows("devices")[0]["limitations"]


def test_the_sanitizers_find_nothing_while_counting(lab, v2):
    collector = lab.collector(program=SANITIZED / "perfmote-collector")
    path = lab.folder / "metrics.ini"
    path.write_text("rate = cs / cpu-clock\n")
    agent = lab.agent(*BY_CGROUP, "--collector", collector.url, "--metric-file", path, "--metric", "rate", "--sample-metric", "rate",
                      "--interval", "200ms", program=SANITIZED / "perfmote")
    run(*v2.entering(v2.make("busy")), WORKLOADS / "split", 0.5)
    agent.stop()
    for query in ["counters"], ["counters", "--json"], ["counters", "--cgroup", "/"], ["profile"], ["profile", "--json"]:
        assert "rate" in collector.text(*query)
    collector.stop()


def test_each_cpu_is_scaled_by_its_own_coverage_and_what_never_ran_is_absent(lab):
    """From a hand-built batch."""
    collector = lab.collector()
    text = """clock { boot_id: "bbbbbbbbbbbbbbbb" } device {} health {}
        counter_groups { events { name: "a" } events { name: "b" } metrics { name: "ratio" formula: "$0/$1" operands: [1, 0] } }
        counter_groups { events { name: "a" repeated: true } events { name: "mute" silent: true }
                         metrics { name: "muted" formula: "$0/$1" operands: [1, 0] } }
        counter_groups { events { name: "starved" } }
        readings { cpu: 0 enabled_ns: 100 running_ns: 50 values: [10, 30] }
        readings { cpu: 1 enabled_ns: 100 running_ns: 25 values: [20, 10] }
        readings { group: 1 enabled_ns: 100 running_ns: 50 values: [9, 0] }
        readings { group: 2 enabled_ns: 100 values: [0] }"""
    assert wire.post(collector, wire.compose(text))[0] == 200
    shown = [(row.get("event") or row["metric"], row["value"], row.get("scaled"), row["coverage"], row.get("status")) for row in collector.rows("counters")]
    assert shown == [("a", 30, 100, 0.375, "ok"), ("b", 40, 100, 0.375, "ok"), ("mute", 0, 0, 0.5, "counts_nothing"), ("ratio", 1, None, 0.375, None)]
    for wrong in text.replace("operands: [1, 0]", "operands: [2, 0]"), text.replace("[10, 30]", "[10]"), text.replace("group: 2", "group: 3"):
        assert wire.post(collector, wire.compose(wrong, device=b"other"))[0] == 400
