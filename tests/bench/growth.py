"""How the agent's cost grows with ten times the rate, the processes, the distinct stacks and the cgroups."""

from dataclasses import dataclass, replace

from figures import say, skip, spread, table
from harness import Cgroups, Lab
from loads import herding
from setups import SETUPS
from tools import FREQUENCY, Perfmote, Uplink
from trial import Cost, side_by_side

HEADER = "CPU (ms/s)", "Memory (MiB)", "Bytes a second", "Bytes a sample", "Samples lost", "Sideband lost", "Unattributed", "Stacks by"


@dataclass(frozen=True)
class Scene:
    """In the base, a call path always runs in the same process, and so in the same cgroup. Ten times of any one number
    therefore leaves the others as they were, and only more paths give more rows."""

    frequency: int = FREQUENCY
    processes: int = 100
    paths: int = 100
    cgroups: int = 10


BASE = Scene()
SCENES = {
    f"{BASE.frequency} Hz, {BASE.processes} processes, {BASE.paths} call paths, {BASE.cgroups} cgroups": BASE,
    "Ten times the rate": replace(BASE, frequency=10 * BASE.frequency),
    "Ten times the processes": replace(BASE, processes=10 * BASE.processes),
    "Ten times the call paths": replace(BASE, paths=10 * BASE.paths),
    "Ten times the cgroups": replace(BASE, cgroups=10 * BASE.cgroups),
}


def cells(agent: Perfmote, cost: Cost) -> tuple[str, ...]:
    health = agent.source.health()
    by_tables = agent.setup.unwind == "auto" and "stack_copies" not in agent.limitations()
    return (spread(cost.cpu_ms, 3), spread(cost.memory_mib, 2), spread(cost.bytes, 0), spread(cost.sample_bytes, 1),
            f"{health['samples_dropped']:,} of {health['samples_seen']:,}", f"{health['sideband_lost']:,}",
            f"{health['samples_unattributed']:,}", "tables" if by_tables else "frame pointers")


def growth(lab: Lab) -> None:
    hierarchy = Cgroups.find("cgroup2", "rw")
    if not hierarchy:
        skip("Growth", "there is no writable cgroup2 hierarchy")
        return
    uplink = Uplink(lab)
    agents = [Perfmote(uplink, setup) for setup in SETUPS]
    rows: dict[Perfmote, list[tuple[str, ...]]] = {agent: [] for agent in agents}
    for title, scene in SCENES.items():
        for agent in agents:
            agent.frequency = scene.frequency
        trial = side_by_side(agents, herding(lab, scene.processes, scene.paths, scene.cgroups, hierarchy), 1, uplink)
        say(f"{title}: {trial.conditions}")
        for agent, cost in trial.costs.items():
            rows[agent].append((title, *cells(agent, cost)))
    for agent in agents:
        table((agent.name, *HEADER), rows[agent])
