"""Usage: unwind.py [PART...]

How whole the stacks are with the default settings, beside `perf record --call-graph dwarf`. A PART is chain or
real_programs; without any, both run. What unwinding costs is in the part `compile` of bench.py.
"""

import sys

from parts import by_name, run_parts  # isort: skip (it finds the tests' modules)
from figures import show
from harness import Lab, run, samples, through
from perf_reading import Replay
from unwinding import LOADS, equal_stacks, longer_stacks, our_stacks, perf_stacks, program, reaching_entry, record


def chain(lab: Lab) -> None:
    agent = lab.agent()
    run(program("split-gcc-pie"), 5)
    agent.stop()
    rows = agent.profile("--comm", "split-gcc-pie")
    share = 100 * samples(rows, through("main")) / samples(rows)
    show("3:1 workload without frame pointers", f"{share:.1f}% from main", "", "99%", share >= 99)


def real_programs(lab: Lab) -> None:
    """The agent samples the run that perf records, and then replays perf's capture."""
    for comm in LOADS:
        agent = lab.agent()
        data = record(lab, comm, 8, 99)
        agent.stop()
        theirs, paths = perf_stacks(data, comm)
        live = our_stacks(agent.output, comm)
        replayed = our_stacks(Replay(data, lab.folder / f"{comm}.pfm").output, comm)
        ours, same, perfs = (100 * reaching_entry(stacks, paths) / stacks.total() for stacks in (live, replayed, theirs))
        show(f"{comm}: stacks that reach the entry", f"{ours:.1f}%, replay {same:.1f}%", f"perf: {perfs:.1f}%", "as many", same >= perfs)
        equal, longer = (100 * count(replayed, theirs) / theirs.total() for count in (equal_stacks, longer_stacks))
        show(f"{comm}: replayed stacks equal to perf's", f"{equal:.1f}%", f"perf has fewer frames in {longer:.1f}%", "99% together", equal + longer >= 99)


PARTS = by_name(chain, real_programs)

if __name__ == "__main__":
    run_parts(PARTS, {}, sys.argv[1:])
