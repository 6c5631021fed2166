"""BPF programs: how many brief ones get their details, a storm of loads, and the cost of counting."""

import re
import select
import signal
import time

from figures import MIB, show
from harness import Lab, run
from meter import watch_memory
from programs import FILTER, Loader, annotate, counts, events


def brief(lab: Lab) -> None:
    """Each watches alone: whichever opened a program would keep it alive for the other."""
    agent = lab.agent()
    loader = Loader(lab)
    loader("storm", "brief", 1000, 0)
    agent.stop()
    loads = events(agent, "load", pid=loader.process.pid)
    detailed = sum("details" not in load["missing"] for load in loads if (load["name"] or "").startswith("brief_"))
    data = lab.folder / "brief.data"
    perf = lab.start("perf", "record", "-q", "-N", "-a", "-F", "99", "-o", data)
    time.sleep(2)
    loader("storm", "brief", 1000, 0)
    perf.send_signal(signal.SIGINT)
    perf.wait()
    theirs = len(re.findall(r"bpf_prog_info \d+: bpf_prog_\w+_brief_", run("perf", "report", "-i", data, "--header-only", "-I").stdout))
    show("Of 1,000 brief programs, with details", str(detailed), f"perf record: {theirs}")


def load_storm(lab: Lab) -> None:
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--cpu-limit", "1")
    loader = Loader(lab)
    print("storm many 10000 2500", file=loader.process.stdin, flush=True)
    began, pids, peak = time.monotonic(), agent.pids(), 0
    while not select.select([loader.process.stdout], [], [], 0)[0]:
        peak = max(peak, *watch_memory([pids], 0.5))
    seconds = time.monotonic() - began
    peak = max(peak, *watch_memory([pids], 3))  # while it reads the last of them
    agent.stop()
    stored = sum((row.get("name") or "").startswith("many_") for row in collector.rows("events"))
    show(f"10,000 loads in {seconds:.0f} s", f"{peak / MIB:.2f} MiB", f"{stored} of 20000 events", "8 MiB, all", peak <= 8 * MIB and stored == 20000)


def split(lab: Lab) -> None:
    agent = lab.agent("--frequency", "997", "--bpf-counters", FILTER)
    loader = Loader(lab)
    loader("load", FILTER)
    loader("burn", 5)
    agent.stop()
    heavy, light = (sum(line["samples"] for line in annotate(agent, FILTER) if line["function"] == name) for name in ("heavy", "light"))
    share = 100 * heavy / (heavy + light)
    show("XDP program split 3:1, at 997 Hz", f"{share:.1f}%", "", "75% within 5", abs(share - 75) <= 5)
    counted = counts(agent, FILTER)["run-time"]
    show("Its run, and the overhead taken off (ns)", f"{counted['per_run']:.0f}, {counted['overhead']:.0f}")


def bpf(lab: Lab) -> None:
    for part in brief, load_storm, split:
        part(lab)
