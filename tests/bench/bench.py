"""Usage: bench.py [PART]

Measures the agent beside perf, in the same run and under the same load, and the collector's ingest.
PART is one of accuracy, steady, storm, switches, bpf, replay, symbols, tls and ingest; without it, all of them run.
"""

import os
import re
import signal
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from figures import MIB, cpu_ns, show, spread, watch_memory  # noqa: E402
from harness import AGENT, CPUS, ROOT, WORKLOADS, Cgroups, Lab, run, samples, through  # noqa: E402
from page_bench import page  # noqa: E402
from programs_bench import bpf  # noqa: E402
from replay import replay  # noqa: E402
from store import store  # noqa: E402
from symbols_bench import symbols  # noqa: E402
from uplink_bench import tls  # noqa: E402

SMALL = "--memory", "3M", "--unwind", "fp"
WINDOW_S = 40
ROUNDS = 3
COMPILE = "while :; do for file in collector/*/*.c; do gcc $1 -D_GNU_SOURCE -I. -Ibuild/generated -c $file -o $0 2>/dev/null; done; done"
# Much of a profiler's work is the sideband of processes that start, so what matters is how long each compile takes.
BUILD = "-O3 -g -fsanitize=address,undefined -fanalyzer"
QUICK_BUILD = "-O2"


@contextmanager
def compiling(lab: Lab, flags: str = BUILD) -> Iterator[None]:
    """One loop of gcc over the collector's sources for each CPU."""
    loops = [lab.start("sh", "-c", COMPILE, lab.folder / f"{cpu}.o", flags, cwd=ROOT) for cpu in CPUS]
    try:
        yield
    finally:
        for loop in loops:
            os.killpg(loop.pid, signal.SIGTERM)
            loop.wait()


def accuracy(lab: Lab) -> None:
    agent = lab.agent(*SMALL)
    data = lab.folder / "split.data"
    run("perf", "record", "-N", "-a", "-g", "-F", "99", "-o", data, "--", WORKLOADS / "split", 30)
    agent.stop()
    rows = agent.profile("--comm", "split")
    ours = 100 * samples(rows, through("main", "run_round", "heavy")) / samples(rows)
    report = run("perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--comm", "split", "-F", "sample,sym")
    counts = {name: int(count) for count, name in re.findall(r"(\d+)\s+\[.\] (\S+)", report.stdout)}
    theirs = 100 * counts["heavy"] / sum(counts.values())
    show("3:1 workload, main;run_round;heavy", f"{ours:.1f}%", f"perf report: {theirs:.1f}%", "75% within 3", abs(ours - 75) <= 3)


def steady_round(lab: Lab, collector, device: str) -> dict[str, float]:
    """The agent and both perfs sample the same time. Their first 15 seconds are left out of the CPU figure."""
    agent = lab.agent(*SMALL, "--collector", collector.url, "--device", device)
    perfs = [
        lab.start("perf", "record", "-q", "-N", "-B", "-a", "-g", "-F", "99", *flags, "-o", lab.folder / f"{name}.data")
        for name, flags in (("plain", ()), ("z", ("-z",)))
    ]
    groups = [agent.pids(), *([perf.pid] for perf in perfs)]
    early = watch_memory(groups, 15)
    before, began = [cpu_ns(pids) for pids in groups], time.monotonic()
    peaks = [max(pair) for pair in zip(early, watch_memory(groups, WINDOW_S))]
    cpu = [(cpu_ns(pids) - start) / 1e6 / (time.monotonic() - began) for pids, start in zip(groups, before)]
    for perf in perfs:
        perf.send_signal(signal.SIGINT)
        perf.wait()
    agent.stop()
    health = collector.health("--device", device)
    stats = run("perf", "report", "-i", lab.folder / "z.data", "--stats").stdout
    return {
        "memory": peaks[0] / MIB, "perf memory": peaks[1] / MIB, "cpu": cpu[0], "perf cpu": cpu[2],
        "bytes": (health["bytes"] - health["symbol_bytes"]) / health["samples_stored"],
        "perf bytes": (lab.folder / "z.data").stat().st_size / int(re.search(r"SAMPLE events: +(\d+)", stats)[1]),
        "plain bytes": (lab.folder / "plain.data").stat().st_size / health["samples_stored"],
        "dropped": health["samples_dropped"],
    }


def steady(lab: Lab) -> None:
    collector = lab.collector("steady")
    with compiling(lab):
        first = lab.agent(*SMALL, "--collector", collector.url, "--device", "first", "--duration", "15s")
        first.process.wait()
        rounds = [steady_round(lab, collector, f"round-{i}") for i in range(ROUNDS)]
    with compiling(lab, QUICK_BUILD):
        quick = steady_round(lab, collector, "quick")
    of = {key: [result[key] for result in rounds] for key in rounds[0]}
    ratio = statistics.median(of["perf bytes"]) / statistics.median(of["bytes"])
    show("Memory, Pss and rings (MiB)", spread(of["memory"], 2), f"perf record: {spread(of['perf memory'], 1)}", "3", max(of["memory"]) <= 3)
    show("Samples dropped", str(sum(of["dropped"])), "", "0", not any(of["dropped"]))
    show("CPU in steady state (ms/s)", spread(of["cpu"], 3), f"perf record -z: {spread(of['perf cpu'], 3)}", "0.5", statistics.median(of["cpu"]) <= 0.5)
    show("Bytes a sample, once names are known", spread(of["bytes"], 1), f"perf record -z: {spread(of['perf bytes'], 1)}", f"1/4; is 1/{ratio:.1f}", ratio >= 4)
    show("The load: plain perf record's bytes a sample", "", spread(of["plain bytes"], 0))
    show("Quicker compiles: CPU (ms/s)", f"{quick['cpu']:.3f}", f"perf record -z: {quick['perf cpu']:.3f}", "0.5", quick["cpu"] <= 0.5)
    show("Quicker compiles: bytes a sample", f"{quick['bytes']:.1f}", f"perf record: {quick['plain bytes']:.0f}, -z: {quick['perf bytes']:.0f}")
    health = collector.health("--device", "first")
    show("Symbol tables, once for the fleet", f"{health['symbol_bytes'] / MIB:.2f} MiB")


def storm(lab: Lab) -> None:
    collector = lab.collector("storm")
    for name, frequency in ("Fork storm", 99), ("5,000 Hz, compiling", 5000), ("Fork storm at 5,000 Hz", 5000):
        agent = lab.agent(*SMALL, "--collector", collector.url, "--device", name, "--frequency", frequency)
        if "storm" in name:
            storms = [lab.start(WORKLOADS / "tasks", "storm", 20) for _ in CPUS]
            (peak,) = watch_memory([agent.pids()], 20)
            name_shown = f"{name} ({sum(int(each.communicate()[0]) for each in storms) // 20} forks/s)"
        else:
            with compiling(lab):
                (peak,) = watch_memory([agent.pids()], 20)
            name_shown = name
        agent.stop()
        health = collector.health("--device", name)
        losses = f"lost {health['samples_dropped']}/{health['samples_seen']}, sideband {health['sideband_lost']}"
        show(name_shown, f"{peak / MIB:.2f} MiB", losses, "3 MiB", peak <= 3 * MIB)


def switches(lab: Lab) -> None:
    """Two processes on one CPU hand a byte back and forth, while three events are counted for 50 cgroups."""
    events = "cpu-clock,context-switches,page-faults"
    cgroups = Cgroups.find("cgroup2", "rw")
    if not cgroups:
        print("Context switches are not measured: there is no writable cgroup2 hierarchy")
        return
    paths = [cgroups.make(f"job-{i}") for i in range(50)]
    pairs = {"between cgroups": paths[:2], "within a cgroup": paths[:1] * 2}

    def times(*prefix: object) -> list[float]:
        return [float(run(*prefix, "taskset", "-c", CPUS[-1], WORKLOADS / "ping_pong", *map(cgroups.folder, pair)).stdout)
                for pair in pairs.values()]

    rounds = []
    try:
        for _ in range(5):
            alone = times()
            agent = lab.agent("--event", events, "--cgroup-counters")
            ours = times()
            agent.stop()
            theirs = times("perf", "stat", "-a", "-e", events, "--for-each-cgroup", ",".join(path[1:] for path in paths))
            rounds.append((alone, ours, theirs))
    finally:
        lab.close()
        cgroups.close()
    for i, name in enumerate(pairs):
        ours, theirs = ([result[tool][i] - result[0][i] for result in rounds] for tool in (1, 2))
        show(f"Added to a switch {name} (ns)", spread(ours, 0), f"perf stat: {spread(theirs, 0)}",
             "below perf" if i == 0 else "", statistics.median(ours) < statistics.median(theirs))


def main(only: list[str]) -> None:
    parts: dict[str, Callable[[Lab], None]] = {part.__name__: part for part in (accuracy, steady, storm, switches, bpf, replay, symbols, tls, store, page)}
    if not set(only) <= parts.keys():
        sys.exit(__doc__)
    print(f"{len(CPUS)} CPUs, Linux {os.uname().release}, {run('perf', '--version').stdout.strip()}; the agent has {' '.join(SMALL)}")
    show("At 99 Hz unless stated; median (range)", "perfmote", "Beside it")
    for arch in "x86_64", "aarch64":
        size = (AGENT.parents[1] / arch / "perfmote").stat().st_size
        show(f"Stripped agent, {arch}", f"{size / 1000:.0f} kB", "", "1 MB", size <= 10**6)
    for name in only or parts:
        with tempfile.TemporaryDirectory(prefix="perfmote-bench-") as folder:
            lab = Lab(folder)
            try:
                parts[name](lab)
            finally:
                lab.close()


if __name__ == "__main__":
    main(sys.argv[1:])
