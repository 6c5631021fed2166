"""What perf itself reads in a capture, and the same figures from a replay of it."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from harness import AGENT, ROOT, Source, run

CAPTURES = Path(os.environ.get("PERFMOTE_CAPTURES", ROOT.parent / "shared/captures"))
SAMPLE = re.compile(r"\s*(.*?)\s+(\d+)\s+(\S+?):\s+[0-9a-f]+ \((.*)\)")
KERNEL_MAPPING = re.compile(r"PERF_RECORD_MMAP2? -1/\d+: \[\S+ @ (\w+).*\[kernel.kallsyms\]")


class Replay(Source):
    """A replay that has ended, to a file."""

    def __init__(self, capture, output, *flags, program=AGENT, **options):
        self.output = Path(output)
        if program != AGENT and "--memory" not in flags:  # a sanitizer's code takes most of the default
            flags = *flags, "--memory", "10M"
        self.log = run(program, "replay", capture, "--output", output, *flags, **options).stderr
        super().__init__("--file", output)


@dataclass
class Reading:
    samples: Counter = field(default_factory=Counter)  # by event, command and module
    periods: Counter = field(default_factory=Counter)
    lost: int = 0

    def add(self, key, samples, period):
        self.samples[key] += samples
        self.periods[key] += period


def perf(*arguments):
    return run("perf", *arguments, "--force", errors="replace").stdout


def module_name(path):
    """perfmote's name for what perf calls by this path."""
    name = os.path.basename(path.removesuffix(" (deleted)"))
    if name.startswith(("[kernel.kallsyms]", "vmlinux")):
        return "[kernel]"
    if re.fullmatch(r"perf-\d+\.map", name):
        return "[jit]"
    if name.startswith(("bpf_prog_", "bpf_trampoline_", "bpf_dispatcher_")):
        return "[bpf]"
    if name.startswith("[") and name not in ("[unknown]", "[vdso]", "[vsyscall]", "[vectors]", "[sigpage]"):
        return name.strip("[]")
    return re.sub(r"\.ko(\.\w+)?$", "", name).replace("-", "_") if ".ko" in name else name


def lost_by_perf(capture):
    """The kernel's own counts, or perf's totals at the end, which repeat them and may go further."""
    text = perf("script", "-i", capture, "--show-lost-events", "-F", "comm", "--hide-call-graph")
    in_rings = sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", text)))
    report = perf("report", "-i", capture, "--stdio", "--sort", "comm", "-g", "none", "--no-branch-stack", "--no-children")
    return max([in_rings, *map(int, re.findall(r"Total Lost Samples: (\d+)", report))])


def perf_reading(capture, *filters):
    reading = Reading(lost=lost_by_perf(capture))
    for line in perf("script", "-i", capture, "-F", "comm,period,event,ip,dso", "--hide-call-graph", *filters).splitlines():
        comm, period, event, path = SAMPLE.fullmatch(line).groups()
        reading.add((event, comm, module_name(path)), 1, int(period))
    return reading


def our_reading(source, *filters):
    """Kernel code that lies in no module is the bare frame [kernel] here, and [unknown] to perf."""
    reading = Reading(lost=source.health()["samples_dropped"])
    for row in source.profile("--idle", *filters):
        module = "[unknown]" if row["stack"][-1] == "[kernel]" else row["module"]
        reading.add((row["event"], row["comm"].strip(), module), row["samples"], row["weight"])
    return reading


def edge_sums():
    """By the two ends: the count, the mispredictions and the cycles."""
    return defaultdict(Counter)


def perf_edges(capture):
    """perf gives the kernel's own code by address. Old captures map the kernel from 0, so there it also takes for the
    kernel's what lies in no mapping."""
    mappings = perf("script", "-i", capture, "--show-mmap-events", "-F", "comm")
    text_start = max((int(address, 0) for address in KERNEL_MAPPING.findall(mappings)), default=0)

    def end(path, address):
        module, offset = module_name(path), int(address.split()[1], 16)
        offset -= text_start if module == "[kernel]" else 0
        return ("[unknown]", 0) if module == "[unknown]" or offset < 0 else (module, offset)

    edges = edge_sums()
    columns = "sample,dso_from,addr_from,dso_to,addr_to,mispredict,cycles"
    report = perf("report", "-i", capture, "--stdio", "-b", "-g", "none", "--no-children", "-F", columns, "-t", "|",
                  "-w", "9,99,30,99,30,9,9", "--symfs", ROOT / "docs")  # a folder without programs, so that perf prints no names
    for line in re.findall(r"^ *\d.*", report, re.M):
        count, *ends, mispredicted, cycles = (cell.strip() for cell in line.split("|"))
        each = {"count": 1, "mispredicted": mispredicted == "Y", "cycles": 0 if cycles == "-" else int(cycles) % 65536}
        edges[end(*ends[:2]), end(*ends[2:])].update({key: value * int(count) for key, value in each.items()})
    return edges


def our_edges(source):
    edges = edge_sums()
    for row in source.rows("branches"):
        edge = tuple(("[unknown]" if row[end] == "[kernel]" else row[f"{end}_module"], row[f"{end}_offset"]) for end in ("from", "to"))
        edges[edge].update({key: row[key] for key in ("count", "mispredicted", "cycles")})
    return edges
