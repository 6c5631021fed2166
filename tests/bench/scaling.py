"""What every kind of query costs with ten times the devices, the runs, the builds and the stacks, on SQLite.

The batches are made up. Kinds and formats are read from `query --help`, so a new one is measured without a change
here, unless it needs flags. A cost is that of the command, less what the same takes on a store with one small run.
"""

import os
import re
import subprocess
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import large_batches as made
from figures import MIB, say, show, table
from harness import COLLECTOR, Lab, run
from made_batches import NOON
from timing import SCALE

QUERY_BYTES_MAX = 512 * MIB
# Sorting, and falling out of the CPU's caches, cost more than ten times. What is quadratic costs a hundred times.
TENFOLD_MAX = 20
FLAT_MAX = 2
# Less than this is noise, and SQLite's cache of pages alone may take that much memory.
CPU_FLOOR_S = 0.005
MEMORY_FLOOR_BYTES = 8 * MIB
PATIENCE_S = 30
TRIES = 3

BASE = "--base-device", "base"
FLAGS = {"diff": BASE, "verdict": BASE, "annotate": ("--function", "function_1")}
ANSWERED = 0, 3, 4  # the last two are verdicts
SHARED_FORMATS = "top", "json", "folded", "flame", "pprof", "html", "svg"
# Their answers come from no sample.
WITHOUT_SAMPLES = {"devices", "labels", "events"}


@dataclass(frozen=True)
class Fleet:
    devices: int = 2
    runs: int = 1  # of each device
    builds: int = 1  # with more than one, each has a batch in every run
    stacks: int = 10  # of each build
    functions: int = 100
    dated: bool = True  # if not, all runs overlap in 1970


@dataclass(frozen=True)
class Scene:
    title: str
    base: Fleet
    grown: str  # the field that becomes ten times as large
    filters: tuple[str, ...] = ()

    def fleet(self, times: int) -> Fleet:
        return replace(self.base, **{self.grown: times * max(round(getattr(self.base, self.grown) * SCALE), 2)})

    def growth_max(self, kind: str) -> int:
        reads_no_more = self.filters or (kind in WITHOUT_SAMPLES and self.grown in ("builds", "stacks"))
        return FLAT_MAX if reads_no_more else TENFOLD_MAX


SCENES = (
    Scene("devices", Fleet(devices=1000), "devices"),
    Scene("devices, asking about one", Fleet(devices=1000), "devices", ("--device", "box-0")),
    Scene("runs", Fleet(runs=500), "runs"),
    Scene("runs, all from 1970", Fleet(runs=500, dated=False), "runs"),
    Scene("builds", Fleet(builds=12, functions=100000), "builds"),
    Scene("stacks", Fleet(stacks=10000, functions=5000), "stacks"),
)


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    memory_bytes: int
    fault: str = ""


@cache
def contents(build: int, stacks: int, functions: int) -> list[tuple[bytes, int]]:
    """The bodies of a build's batches, each with its number of samples. No two stacks are the same."""
    paths = [(0, 1, 2 + n // functions, n * 7 % functions, n % functions) for n in range(stacks)]
    parts = [paths[first : first + 5000] for first in range(0, stacks, 5000)]
    return [*((made.profile(made.module(build), part), len(part)) for part in parts),
            (made.branches(made.module(build), min(stacks, functions - 1)), 0)]


def make_store(folder: Path, fleet: Fleet) -> Path:
    """Beside the fleet there is one device for `diff` to compare it with."""
    runs = [("base", 0), *((f"box-{device}", number) for device in range(fleet.devices) for number in range(fleet.runs))]
    batches = folder.with_suffix(".pfm")
    with open(batches, "wb") as out:
        for build in range(fleet.builds):
            out.writelines(map(bytes, made.table(build, fleet.functions, 40 * (fleet.builds > 1))))
        for device, number in runs:
            sender = made.Run(device, number, NOON + number * made.SPAN_NS if fleet.dated else 4 * made.SPAN_NS, site=device)
            for build in range(fleet.builds):
                out.writelines(bytes(sender.measurements(*content)) for content in contents(build, fleet.stacks, fleet.functions))
            out.writelines([bytes(sender.measurements(made.COUNTERS)), bytes(sender.event())])
    run(COLLECTOR, "import", "--data", folder, batches)
    batches.unlink()
    return folder


def command_for(store: Path, kind: str, form: str) -> tuple[str, ...]:
    return str(COLLECTOR), "query", kind, "--data", str(store), "--format", form, *FLAGS.get(kind, ())


def every_query(store: Path) -> list[tuple[str, str]]:
    """Each kind, with each format that it does not call wrong."""
    queries = []
    for kind in re.findall(r"^  ([a-z]+) ", run(COLLECTOR, "query", "--help").stdout, re.MULTILINE):
        forms = [form for form in SHARED_FORMATS if run(*command_for(store, kind, form), status=None, text=False).returncode != 2]
        assert forms, f"`query {kind}` needs flags; add them to FLAGS"
        queries += [(kind, form) for form in forms]
    return queries


def cost_of(*command: str) -> Cost:
    """A child of Python would start with Python's own peak of memory, so GNU time stands between."""
    process = subprocess.Popen(["/usr/bin/time", "--quiet", "--format=%M", "prlimit", f"--cpu={PATIENCE_S}", *command],
                               stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    with process.stderr:
        *said, peak_kib = process.stderr.read().splitlines()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    fault = (said[-1] if said else f"stopped after {PATIENCE_S} s") if process.returncode not in ANSWERED else ""
    return Cost(usage.ru_utime + usage.ru_stime, int(peak_kib) << 10, fault)


def least_cost(*command: str) -> Cost:
    """Noise only adds. A slow command has little of it, and is run once."""
    costs = [cost_of(*command)]
    while len(costs) < TRIES * SCALE and costs[0].cpu_s < 1:
        costs.append(cost_of(*command))
    return min(costs, key=lambda cost: cost.cpu_s)


def growth(idle: Cost, small: Cost, large: Cost) -> tuple[float, float]:
    """Of the CPU time and of the memory."""
    def ratio(measure: str, floor: float) -> float:
        before, after = (max(getattr(cost, measure) - getattr(idle, measure), floor) for cost in (small, large))
        return after / before

    return ratio("cpu_s", CPU_FLOOR_S), ratio("memory_bytes", MEMORY_FLOOR_BYTES)


def measure(scene: Scene, stores: list[Path], idle: dict[tuple[str, str], Cost]) -> None:
    rows, too_fast, peak = [], [], 0
    for (kind, form), idle_cost in idle.items():
        small, large = (least_cost(*command_for(store, kind, form), *scene.filters) for store in stores)
        cpu, memory = growth(idle_cost, small, large)
        fault = small.fault or large.fault
        peak = max(peak, large.memory_bytes)
        if fault or max(cpu, memory) > scene.growth_max(kind):
            too_fast.append(f"{kind} as {form}")
        rows.append((f"{kind} as {form}", f"{1000 * small.cpu_s:,.0f} to {1000 * large.cpu_s:,.0f}",
                     f"{small.memory_bytes / MIB:.0f} to {large.memory_bytes / MIB:.0f}",
                     fault or f"{cpu:.1f}, {memory:.1f}", str(scene.growth_max(kind))))
    before, after = (getattr(scene.fleet(times), scene.grown) for times in (1, 10))
    table((f"From {before:,} to {after:,} {scene.title}", "CPU (ms)", "Peak memory (MiB)", "Their growth", "At most"), rows)
    show(f"Ten times the {scene.title}", f"{len(rows) - len(too_fast)} of {len(rows)} queries in bounds", ", ".join(too_fast),
         "all", not too_fast)
    show(f"Ten times the {scene.title}: the most memory", f"{peak / MIB:.0f} MiB", "", "512", peak <= QUERY_BYTES_MAX)


def scaling(lab: Lab) -> None:
    @cache
    def store_of(fleet: Fleet) -> Path:
        return make_store(lab.folder / f"store-{len(list(lab.folder.iterdir()))}", fleet)

    smallest = store_of(Fleet())
    idle = {query: least_cost(*command_for(smallest, *query)) for query in every_query(smallest)}
    say(f"Growth is of the cost beyond that on a tiny store, which counts as at least {1000 * CPU_FLOOR_S:g} ms "
        f"and {MEMORY_FLOOR_BYTES // MIB} MiB.")
    for scene in SCENES:
        measure(scene, [store_of(scene.fleet(times)) for times in (1, 10)], idle)
