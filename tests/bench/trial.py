"""Runs tools side by side under one load, and works out what each cost in each of three windows."""

import time
from dataclasses import dataclass
from itertools import pairwise
from typing import Sequence

from figures import MIB
from loads import Load
from meter import Activity, footprint
from timing import INTERVAL_S, ROUNDS, WARM_S, sleep_until
from tools import Reading, Tool, Uplink


@dataclass(frozen=True)
class Cost:
    """A value for each window. Those from `cpu_ms` on are for a second."""

    memory_mib: list[float]
    sample_bytes: list[float]
    table_bytes: list[int]
    cpu_ms: list[float]
    wakeups: list[float]
    flash_bytes: list[float]
    bytes: list[float]
    samples: list[float]


@dataclass(frozen=True)
class Trial:
    costs: dict[Tool, Cost]
    window_s: float
    fork_rate: float
    busy_share: float

    @property
    def conditions(self) -> str:
        """The primer cannot see a program that first runs later, and to send its table costs an agent CPU time."""
        tables = sum(sum(cost.table_bytes) for cost in self.costs.values())
        return (f"{ROUNDS} windows of {self.window_s:g} s, in which the CPUs were {self.busy_share:.1%} busy, "
                f"{self.fork_rate:,.1f} processes started a second, and {tables:,} bytes of symbol tables were sent.")


def cost_of(tool: Tool, readings: Sequence[Reading], footprints: Sequence[int], window_s: float) -> Cost:
    def rates(total: str) -> list[float]:
        return [(getattr(after, total) - getattr(before, total)) / (after.at_s - before.at_s)
                for before, after in pairwise(readings)]

    outputs = tool.outputs(readings)
    return Cost(memory_mib=[size / MIB for size in footprints],
                sample_bytes=[output.bytes / output.samples for output in outputs if output.samples],
                table_bytes=[output.table_bytes for output in outputs],
                cpu_ms=[rate / 1e6 for rate in rates("cpu_ns")], wakeups=rates("wakeups"), flash_bytes=rates("flash_bytes"),
                bytes=[output.bytes / window_s for output in outputs], samples=[output.samples / window_s for output in outputs])


def first_window(started: float) -> float:
    """Once the warm-up is over, and not close to the end of an interval, where the tools do most of their work."""
    now = time.monotonic()
    late = (now - started - WARM_S) % INTERVAL_S
    return now if now > started + WARM_S and late < INTERVAL_S / 2 else max(now - late + INTERVAL_S, started + WARM_S)


def side_by_side(tools: Sequence[Tool], load: Load, intervals: int, primer: Uplink | None, quiet: bool = False) -> Trial:
    """A window is that many intervals, and the benchmark sleeps through it. Reading memory takes long enough to show
    in the profile of an idle box, so with `quiet` that is done only after the last window."""
    window_s = intervals * INTERVAL_S
    for tool in reversed(tools):  # the agents come first in a table, and are the quickest to start
        tool.start()
    started = time.monotonic()
    with load:
        if primer:
            primer.prime(1.05 * INTERVAL_S)  # it sees the other tools put out their first interval
        opening = first_window(started)
        sleep_until(opening)
        before = Activity.now()
        readings = {tool: [tool.read()] for tool in tools}
        footprints: dict[Tool, list[int]] = {tool: [] for tool in tools}
        for number in range(1, ROUNDS + 1):
            sleep_until(opening + number * window_s)
            after = Activity.now()
            for tool in tools:
                readings[tool].append(tool.read())
            for tool in tools if number == ROUNDS or not quiet else ():
                footprints[tool].append(footprint(tool.pids))
        for tool in tools:
            tool.ask_to_stop()
    for tool in tools:
        tool.await_end()
    costs = {tool: cost_of(tool, readings[tool], footprints[tool], window_s) for tool in tools}
    return Trial(costs, window_s, after.fork_rate(before), after.busy_share(before))
