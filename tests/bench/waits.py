"""What --waits adds to a context switch, beside `perf record`."""

import statistics

from figures import show, spread
from harness import CPUS, WORKLOADS, Lab, memory_of, run


def waits(lab: Lab) -> None:
    """Two threads on one CPU hand a byte back and forth, as fast as they can."""

    def switch_ns(*prefix: object) -> float:
        return float(run(*prefix, "taskset", "-c", CPUS[-1], WORKLOADS / "troubled", "chatter", 2, input="").stdout)

    alone, ours, theirs, sizes = [], [], [], []
    for _ in range(5):
        alone.append(switch_ns())
        agent = lab.agent("--waits", "troubled")
        ours.append(switch_ns() - alone[-1])
        sizes.append(memory_of(agent.pids()))
        agent.stop()
        assert agent.profile("--event", "wait", "--function", "chatter")
        theirs.append(switch_ns("perf", "record", "-e", "context-switches", "-c", 1, "-g", "-o", lab.folder / "perf.data") - alone[-1])
    show(f"Added to each of {1e9 / statistics.median(alone):,.0f} switches a second (ns)", spread(ours, 0), f"perf record: {spread(theirs, 0)}",
         "a third of perf", statistics.median(ours) <= statistics.median(theirs) / 3)
    show("Memory meanwhile", f"{max(sizes) >> 10:,}K", "", "within 8M", max(sizes) <= 8 << 20)
