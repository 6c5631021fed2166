"""Usage: unwind.py [PART]

Unwinding with the default settings, beside `perf record --call-graph dwarf`. PART is one of cost, idle, chain and
real_programs; without it, all of them run.
"""

import re
import signal
import sys
import tempfile
import time

from bench import compiling  # isort: skip (it finds the tests' modules)
from figures import MIB, cpu_ns, show, watch_memory
from harness import Lab, run, samples, through
from perf_reading import Replay
from unwinding import LOADS, equal_stacks, longer_stacks, our_stacks, perf_stacks, program, reaching_entry, record

WARM_S = 12
WINDOW_S = 40


def wakeups(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", status.read())[1])


def cost(lab: Lab) -> None:
    with compiling(lab):
        side_by_side(lab)


def side_by_side(lab: Lab) -> None:
    """Both sample the same time. An earlier run has sent the collector the names."""
    collector = lab.collector("unwind")
    lab.agent("--collector", collector.url, "--device", "first", "--duration", "12s").process.wait()
    agent = lab.agent("--collector", collector.url, "--device", "steady")
    data = lab.folder / "dwarf.data"
    perf = lab.start("perf", "record", "-q", "-N", "-B", "-a", "--call-graph", "dwarf", "-z", "-F", "99", "-o", data)
    groups = [agent.pids(), [perf.pid]]
    early = watch_memory(groups, WARM_S)
    before, began = [cpu_ns(pids) for pids in groups], time.monotonic()
    peaks = [max(pair) / MIB for pair in zip(early, watch_memory(groups, WINDOW_S))]
    ours, theirs = ((cpu_ns(pids) - start) / 1e6 / (time.monotonic() - began) for pids, start in zip(groups, before))
    perf.send_signal(signal.SIGINT)
    perf.wait()
    agent.stop()
    health = collector.health("--device", "steady")
    our_bytes = (health["bytes"] - health["symbol_bytes"]) / health["samples_stored"]
    their_bytes = data.stat().st_size / int(re.search(r"SAMPLE events: +(\d+)", run("perf", "report", "-i", data, "--stats").stdout)[1])
    show("Unwinding: memory (MiB)", f"{peaks[0]:.2f}", f"perf dwarf -z: {peaks[1]:.1f}", "8", peaks[0] <= 8)
    show("Unwinding: CPU (ms/s)", f"{ours:.3f}", f"perf dwarf -z: {theirs:.3f}", f"1; is {ours / theirs:.2f} of it", ours <= theirs)
    show("Unwinding: bytes a sample", f"{our_bytes:.1f}", f"perf dwarf -z: {their_bytes:.0f}", f"1/10; is 1/{their_bytes / our_bytes:.1f}",
         10 * our_bytes <= their_bytes)
    show("Unwinding: samples dropped, truncated", f"{health['samples_dropped']}, {sum(health['stacks_truncated'].values())}",
         f"of {health['samples_seen']}")


def idle(lab: Lab) -> None:
    agent = lab.agent()
    sampler = agent.pids()[1]
    before = wakeups(sampler)
    time.sleep(8)
    show("Unwinding: wake-ups a second, idle box", f"{(wakeups(sampler) - before) / 8:.1f}")
    agent.stop()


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


def main(only: list[str]) -> None:
    parts = {part.__name__: part for part in (cost, idle, chain, real_programs)}
    if not set(only) <= parts.keys():
        sys.exit(__doc__)
    for name in only or parts:
        with tempfile.TemporaryDirectory(prefix="perfmote-bench-") as folder:
            lab = Lab(folder)
            try:
                parts[name](lab)
            finally:
                lab.close()


if __name__ == "__main__":
    main(sys.argv[1:])
