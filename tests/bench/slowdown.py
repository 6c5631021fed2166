"""How much each tool, alone, slows the load down, against runs with no tool just before and just after.

This is where the kernel's share shows: it takes samples and writes sideband in the time of whichever task is running.
A run lasts one interval, a third of it under each load. The order of the loads turns from round to round, so each
meets the tool's batch once. That is why the figure is a mean: a median would leave the batch out.
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Sequence

from figures import say, spread, table
from harness import CPUS, ROOT, Lab, run
from loads import BUILD, forking, packet_senders
from meter import Activity
from programs import Loader
from timing import INTERVAL_S, ROUNDS
from tools import Tool, Toolbox

# Small, so that the last compile of a run does not leave a CPU idle for long.
SOURCE = "tests/workloads/tasks.c"
LEAD_S = INTERVAL_S / 20
TOOLS_BETWEEN_BASELINES = 2

Paces = dict[str, float]  # by load: units of work a second


class Loads:
    def __init__(self, lab: Lab):
        self.lab = lab
        self.senders = packet_senders(lab)
        self.paces: dict[str, Callable[[float], float]] = {"Compiles": self.compiles, "Forks": self.forks, "Packets through XDP": self.packets}

    def compiles(self, seconds: float) -> float:
        def loop(cpu: int) -> float:
            began, count = time.monotonic(), 0
            while time.monotonic() < began + seconds:
                run("gcc", *BUILD.split(), "-D_GNU_SOURCE", "-I.", "-c", SOURCE, "-o", self.lab.folder / f"{cpu}.o", cwd=ROOT)
                count += 1
            return count / (time.monotonic() - began)

        with ThreadPoolExecutor(len(CPUS)) as pool:
            return sum(pool.map(loop, CPUS))

    def forks(self, seconds: float) -> float:
        with forking(self.lab):
            before = Activity.now()
            time.sleep(seconds)
            return Activity.now().fork_rate(before)

    def packets(self, seconds: float) -> float:
        def send(sender: Loader) -> float:
            began = time.monotonic()
            return sender("send", "lan", seconds) / (time.monotonic() - began)

        with ThreadPoolExecutor(len(CPUS)) as pool:
            return sum(pool.map(send, self.senders))

    def stir(self) -> None:
        """The agent takes its meter off a BPF program that has not run for half an interval."""
        for sender in self.senders:
            sender("send", "lan", 0.001)

    def run(self, turn: int) -> Paces:
        names = list(self.paces)
        paces = {}
        self.stir()
        time.sleep(LEAD_S)
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            paces[name] = self.paces[name](INTERVAL_S / len(names))
            self.stir()
        return paces


def run_under(tool: Tool, loads: Loads, turn: int) -> Paces:
    tool.start()
    paces = loads.run(turn)
    assert tool.process.poll() is None, f"{tool.name} has ended"
    tool.kill()
    return paces


def percent_slower(paces: Paces, before: Paces, after: Paces) -> Paces:
    return {name: 100 * ((before[name] + after[name]) / 2 / pace - 1) for name, pace in paces.items()}


def mean_and_range(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):+.1f}% ({min(values):+.1f} to {max(values):+.1f})"


def slowdown(lab: Lab) -> None:
    box = Toolbox(lab)
    loads = Loads(lab)
    with ThreadPoolExecutor(1) as pool:
        warming = pool.submit(loads.run, 0)
        box.uplink.prime(1.1 * INTERVAL_S)
        warming.result()
    baselines = [loads.run(0)]
    slower: dict[Tool, list[Paces]] = {tool: [] for tool in box.all}
    for turn in range(ROUNDS):
        order = box.all[turn:] + box.all[:turn]
        for first in range(0, len(order), TOOLS_BETWEEN_BASELINES):
            runs = {tool: run_under(tool, loads, turn) for tool in order[first : first + TOOLS_BETWEEN_BASELINES]}
            baselines.append(loads.run(turn))
            for tool, paces in runs.items():
                slower[tool].append(percent_slower(paces, *baselines[-2:]))

    noise = [percent_slower(paces, before, after) for before, paces, after in zip(baselines, baselines[1:], baselines[2:])]
    rows = [(tool.name, runs) for tool, runs in slower.items()] + [(f"No tool, {len(noise)} runs", noise)]
    names = list(loads.paces)
    say(f"How much longer the same work takes with each tool alone: the mean of {ROUNDS} runs, and their range.")
    table(("", *names), [
        *((title, *(mean_and_range([each[name] for each in runs]) for name in names)) for title, runs in rows),
        ("Noise: twice the standard error of such a mean",
         *(f"{2 * statistics.stdev(each[name] for each in noise) / ROUNDS**0.5:.1f}%" for name in names)),
        ("A second, with no tool", *(spread([each[name] for each in baselines], 1 if name == "Compiles" else 0) for name in names)),
    ])
