"""How the agent's cost grows with the CPUs, on an emulated ARM64 board.

Its time follows instructions, 2 ns each, so the host's speed plays no part. All its CPUs then share one thread. With a
thread each, sixteen on a small host spend their time spinning for one another.
"""

import re
from itertools import pairwise

from board import Rack
from figures import MIB, say, size_flag, spread, table
from harness import Lab
from timing import INTERVAL_S, ROUNDS, WARM_S, duration_flag

MANY_CPUS = "-machine", "gic-version=3"
# What any CPU runs moves the clock of all, so each works for only 1% of the time. The first agent sends the symbol tables.
SCRIPT = f"""
    herd 32 96 100 >/dev/null &
    perfmote run --collector $COLLECTOR --device primer --state-dir /tmp/primer --unwind fp --duration 1s 2>/dev/null
    least=$(perfmote plan --json --unwind fp --collector $COLLECTOR | sed 's/.*"memory_least_bytes":\\([0-9]*\\).*/\\1/')
    start_agent --unwind fp --memory $least --interval {duration_flag(INTERVAL_S)}
    clocks=$(for pid in $(pidof perfmote); do echo /proc/$pid/schedstat; done)
    for seconds in {WARM_S} {f'{INTERVAL_S} ' * ROUNDS}; do
        sleep $seconds
        echo spent $(cut -d ' ' -f 1 /proc/uptime $clocks)
    done
    stop_agent
"""


def row(rack: Rack, cpus: int) -> tuple[str, ...]:
    boot = rack.boot(SCRIPT, cpus=cpus, pmu=False, icount=True, qemu_flags=MANY_CPUS, timeout_s=60 + 10 * INTERVAL_S)
    lines = [[float(word) for word in line.split()] for line in re.findall(r"spent (.*)\n", boot.output)]
    cpu_ms = [(sum(after[1:]) - sum(before[1:])) / 1e6 / (after[0] - before[0]) for before, after in pairwise(lines)]
    health = boot.health()
    return (f"{cpus} CPUs", size_flag(health["memory_budget_bytes"]), f"{health['memory_peak_bytes'] / MIB:.2f}", spread(cpu_ms, 2),
            f"{(health['bytes'] - health['symbol_bytes']) / health['samples_stored']:.1f}",
            f"{health['samples_dropped']:,} of {health['samples_seen']:,}", f"{health['sideband_lost']:,}")


def board(lab: Lab) -> None:
    rack = Rack(lab.collector())
    rows = [row(rack, cpus) for cpus in (2, 16)]
    say("Emulated, at 2 ns an instruction, with each CPU about 1% busy. "
        "The agent samples cpu-clock with --unwind fp, and reads its memory itself.")
    table(("On a board", "The least --memory", "Memory (MiB)", "CPU (ms/s, emulated)", "Bytes a sample", "Samples lost", "Sideband lost"), rows)
