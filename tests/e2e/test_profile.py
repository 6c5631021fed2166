"""What the agent samples on this machine's kernel, and how the collector shows it."""

import re
import sys
import time
from collections import Counter

import pytest
from harness import CPUS, WORKLOADS, run, samples, through

two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="this machine has one CPU")


def test_a_3_to_1_split_is_measured_and_named_as_perf_report_has_it(lab):
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--frequency", "997", "--memory", "3M", "--unwind", "fp")
    data = lab.folder / "perf.data"
    run("perf", "record", "-N", "-a", "-g", "-F", "1009", "-o", data, "--", WORKLOADS / "split", 5)
    agent.stop()

    rows = collector.profile("--comm", "split")
    heavy = samples(rows, through("main", "run_round", "heavy"))
    light = samples(rows, through("main", "run_round", "light"))
    assert heavy + light > 0.97 * samples(rows) > 3000
    share = 100 * heavy / (heavy + light)
    assert abs(share - 75) <= 3

    report = run("perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--comm", "split", "-F", "sample,sym").stdout
    theirs = {name: int(count) for count, name in re.findall(r"(\d+)\s+\[\.\] (\w+)", report)}
    assert abs(share - 100 * theirs["heavy"] / (theirs["heavy"] + theirs["light"])) <= 3
    health = collector.health()
    assert (health["samples_dropped"], health["batches_missing"], health["runs_unclean"]) == (0, 0, 0)


def test_weight_is_the_cpu_time_that_was_spent(lab):
    agent = lab.agent("--frequency", "499", "--sample-event", "cpu-clock")
    run(WORKLOADS / "split", 1)
    agent.stop()
    rows = agent.profile("--comm", "split", "--event", "cpu-clock")
    assert all(row["weight"] == row["samples"] * (10**9 // 499) for row in rows)
    assert 0.85e9 < sum(row["weight"] for row in rows) < 1.3e9
    assert agent.profile("--event", "cycles") == []


def test_kernel_frames_follow_user_frames_and_are_marked(recording):
    lines = recording.text("profile", "--comm", "dd", "--format", "folded").splitlines()
    assert all(re.fullmatch(r"dd(;[^;]+)+ \d+", line) for line in lines)
    assert any(re.match(r"dd;(.*;)?\w*read;.*vfs_read_\[k\];", line) for line in lines)
    assert not any(re.search(r"_\[k\];[^;]*[^\]][; ]", line) for line in lines)


def test_idle_samples_are_stored_and_shown_only_on_request(recording):
    shown, everything = recording.profile(), recording.profile("--idle")
    assert samples(everything) == recording.health()["samples_stored"]
    hidden = [row for row in everything if row not in shown]
    assert all(row["comm"] == "swapper" and row["context"] == "task" for row in hidden)
    assert not any(through("do_idle")(row) and row["context"] == "task" for row in shown)


def test_go_tool_pprof_agrees_with_the_table(recording, lab):
    path = lab.folder / "profile.pb.gz"
    path.write_bytes(recording.text("profile", "--format", "pprof", text=False))
    top = run("go", "tool", "pprof", "-top", "-symbolize=none", "-nodefraction=0", "-nodecount=100000", path, cwd=lab.folder).stdout
    theirs = {name: (int(own), int(total)) for own, total, name in re.findall(r"(?m)^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+)$", top)}
    table = recording.text("profile", "--limit", "0")
    ours = {name: (int(own), int(total)) for own, total, name in re.findall(r"(?m)^ *\S+% +(\d+) +\S+% +(\d+) +\S+ +(.+)$", table)}
    assert ours["heavy"][0] > 100
    assert ours == theirs


def test_every_format_counts_the_same_samples(recording):
    rows = recording.profile()
    folded = Counter()
    for row in rows:
        user = len(row["stack"]) - row["kernel_frames"]
        frames = row["stack"][:user] + [name + "_[k]" for name in row["stack"][user:]]
        folded[";".join(name.replace(";", "\\x3b") for name in [row["comm"], *frames])] += row["samples"]
    assert sorted(f"{stack} {count}" for stack, count in folded.items()) == sorted(recording.text("profile", "--format", "folded").splitlines())
    assert f"\n{samples(rows)} samples." in recording.text("profile")


@two_cpus
def test_only_the_chosen_cpus_are_sampled_and_sideband_comes_from_all(lab):
    agent = lab.agent("--cpus", CPUS[1], "--frequency", "997")
    # It execs and maps on one CPU, then moves to the other, and is gone before the rings are read.
    script = f"import os\nos.sched_setaffinity(0, [{CPUS[1]}])\nsum(range(10**7))"
    run("taskset", "-c", CPUS[0], sys.executable, "-c", script)
    agent.stop()
    assert {row["cpu"] for row in agent.profile("--idle")} == {CPUS[1]}
    rows = [row for row in agent.profile("--cpu", CPUS[1]) if row["comm"].startswith("python")]
    assert samples(rows, lambda row: row["stack"][-1] != "[unknown]") > 0.9 * samples(rows) > 10
    assert agent.profile("--cpu", CPUS[0]) == []


@two_cpus
def test_packets_that_an_idle_cpu_handles_in_softirq_are_in_the_profile(lab):
    agent = lab.agent("--frequency", "1999")
    flood = """
import socket, time
receiver = socket.socket(type=socket.SOCK_DGRAM)
receiver.bind(("127.0.0.1", 0))
sender = socket.socket(type=socket.SOCK_DGRAM)
sender.connect(receiver.getsockname())
until = time.time() + 3
while time.time() < until:
    sender.send(bytes(60000))  # a hundred fragments, so that each softirq has work to do
"""
    steer = f"mount -t sysfs none /sys && ip link set lo mtu 576 up && echo {1 << CPUS[1]:x} >/sys/class/net/lo/queues/rx-0/rps_cpus"
    run("unshare", "--net", "--mount", "sh", "-c", steer + ' && exec "$@"', "-", "taskset", "-c", CPUS[0], sys.executable, "-c", flood)
    agent.stop()
    if samples(agent.profile("--cpu", CPUS[1], "--comm", "swapper", "--idle")) < 2000:
        pytest.skip("other programs kept the second CPU from being idle")
    rows = agent.profile("--context", "softirq", "--cpu", CPUS[1], "--comm", "swapper")
    assert samples(rows, through("net_rx_action")) > 10
    assert not any(map(through("net_rx_action"), agent.profile("--context", "task")))
    parts = sum(samples(agent.profile("--context", context)) for context in ("task", "softirq", "irq", "unknown"))
    assert parts == samples(agent.profile())


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_a_bpf_program_has_its_name_after_it_is_unloaded(lab, loaded):
    agent = lab.agent("--frequency", "997") if loaded == "after" else None
    program = lab.start(WORKLOADS / "bpf_burn", "burner", 0.3)
    assert program.stdout.readline() == b"loaded\n"
    agent = agent or lab.agent("--frequency", "997")
    program.communicate()
    time.sleep(0.1)
    agent.stop()
    rows = agent.profile("--program", "burner")
    assert samples(rows) > 0.8 * samples(agent.profile("--comm", "bpf_burn")) > 100
    assert all(any(re.fullmatch(r"bpf_prog_[0-9a-f]{16}_burner", name) for name in row["stack"]) for row in rows)
