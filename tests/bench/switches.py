"""What counting by cgroup adds to a context switch, beside `perf stat`."""

import statistics

from figures import show, skip, spread
from harness import CPUS, WORKLOADS, Cgroups, Lab, run


def switches(lab: Lab) -> None:
    """Two processes on one CPU hand a byte back and forth, while three events are counted for 50 cgroups."""
    events = "cpu-clock,context-switches,page-faults"
    cgroups = Cgroups.find("cgroup2", "rw")
    if not cgroups:
        skip("Context switches", "there is no writable cgroup2 hierarchy")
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
