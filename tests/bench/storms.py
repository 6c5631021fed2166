"""What the agent costs, with its default --cpu-limit, beside a process that makes all the work for it that it can."""

import time
from pathlib import Path

from figures import show
from harness import AGENT, WORKLOADS, Lab, cpu_seconds, end_group, samples, through
from meter import cpu_ns
from timing import SCALE

LIMIT_MS = 10
SETTLING_S = 13  # past the first batch, and the tables that follow it
SPAN_S = max(20 * SCALE, 4)
BUDGETS = {"2M": ("--memory", "2M", "--unwind", "fp"), "8M": ()}


def acts(folder: Path) -> dict[str, tuple]:
    return {
        "5,000 mappings and 50 more a second": ("hoard", 5000, "-"),
        "The same, each of another file": ("hoard", 5000, folder),
        "A storm of mappings": ("map",),
        "A storm of mprotect": ("protect",),
        "A storm of renames": ("rename",),
        "A storm of forks": ("fork",),
        "A storm of execs": ("exec",),
    }


def measure(lab: Lab, title: str, act: tuple, flags: tuple, program: Path = AGENT) -> None:
    """The bystander's weight is set against the CPU time that the kernel says it has had."""
    bystander = lab.start(WORKLOADS / "split", 3600)
    agent = lab.agent("--cpu-limit", f"{LIMIT_MS / 10}%", "--sample-event", "cpu-clock", *flags, program=program)
    pids, worked_s = agent.pids(), cpu_seconds(bystander.pid)
    storm = lab.start(WORKLOADS / "storms", *act)
    storm.stdout.readline()
    time.sleep(SETTLING_S)
    before_ns, began = cpu_ns(pids), time.monotonic()
    time.sleep(SPAN_S)
    cost_ms = (cpu_ns(pids) - before_ns) / 1e6 / (time.monotonic() - began)
    worked_s = cpu_seconds(bystander.pid) - worked_s
    end_group(bystander)
    agent.stop()
    end_group(storm)
    health, rows = agent.health(), agent.profile("--comm", "split")
    named_s = sum(row["weight"] for row in rows if through("main", "run_round")(row)) / 1e9
    show(title, f"{cost_ms:.1f} ms/s",
         f"{health['samples_dropped']:,} of {health['samples_seen']:,} samples lost; rate divided by {health['rate_divisor']}; "
         f"{named_s / worked_s:.0%} of a bystander's time named, in {samples(rows):,} samples; sideband lost: {health['sideband_lost']:,}",
         f"at most {LIMIT_MS} ms/s, with no sample lost", cost_ms <= LIMIT_MS and not health["samples_dropped"])


def limit(lab: Lab) -> None:
    (lab.folder / "files").mkdir()
    for title, act in acts(lab.folder / "files").items():
        for budget, flags in BUDGETS.items():
            measure(lab, f"{title}, {budget}", act, flags)
