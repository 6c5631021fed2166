"""What the agent costs, with its default --cpu-limit, beside a process that makes all the work for it that it can."""

import shutil
import time
from pathlib import Path

from figures import show
from harness import AGENT, ROOT, WORKLOADS, Lab, cpu_seconds, end_group, run, samples, through
from meter import cpu_ns
from timing import SCALE

LIMIT_MS = 10
SETTLING_S = 25  # past the first batches, the tables that follow them, and the bursts that the limit excuses
SPAN_S = max(20 * SCALE, 4)
BUDGETS = {"2M": ("--memory", "2M", "--unwind", "fp"), "8M": ()}


def large_library(folder: Path) -> Path:
    """With 48M of code and no build id, so that the agent has to read it to know it."""
    (folder / "bulk.s").write_text('.text\n.fill 48 << 20, 1, 1\n.section .note.GNU-stack, ""\n')
    run("gcc", "-shared", "-fPIC", "-Wl,--build-id=none", f"-I{ROOT}", ROOT / "tests/workloads/split.c", folder / "bulk.s", "-o", folder / "large.so")
    return folder / "large.so"


def acts(folder: Path) -> dict[str, tuple]:
    return {
        "5,000 mappings and 50 more a second": ("hoard", 5000, "-"),
        "The same, each of another file": ("hoard", 5000, folder),
        "A storm of mappings": ("map",),
        "A storm of mprotect": ("protect",),
        "A storm of renames": ("rename",),
        "A storm of forks": ("fork",),
        "A storm of execs": ("exec",),
        "A large library that keeps changing": ("load", large_library(folder)),
    }


def measure(lab: Lab, title: str, act: tuple, flags: tuple, program: Path = AGENT) -> None:
    """The bystander's weight is set against the CPU time that the kernel says it has had."""
    bystander = lab.start(shutil.copy(WORKLOADS / "split", lab.folder / "bystander"), 3600)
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
    health, rows = agent.health(), agent.profile("--comm", "bystander")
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
    measure(lab, "Deep stacks, unwound at 997 Hz", ("deep",), ("--frequency", "997", "--unwind", "auto", "--memory", "32M"))
