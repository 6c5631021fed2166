"""Whether the agent and perf find a workload's known split."""

import re

from figures import show
from harness import WORKLOADS, Lab, run, samples, through


def accuracy(lab: Lab) -> None:
    agent = lab.agent("--memory", "3M", "--unwind", "fp")
    data = lab.folder / "split.data"
    run("perf", "record", "-N", "-a", "-g", "-F", "99", "-o", data, "--", WORKLOADS / "split", 30)
    agent.stop()
    rows = agent.profile("--comm", "split")
    ours = 100 * samples(rows, through("main", "run_round", "heavy")) / samples(rows)
    report = run("perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "--comm", "split", "-F", "sample,sym")
    counts = {name: int(count) for count, name in re.findall(r"(\d+)\s+\[.\] (\S+)", report.stdout)}
    theirs = 100 * counts["heavy"] / sum(counts.values())
    show("3:1 workload, main;run_round;heavy", f"{ours:.1f}%", f"perf report: {theirs:.1f}%", "75% within 3", abs(ours - 75) <= 3)
