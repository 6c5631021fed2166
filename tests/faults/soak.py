"""Usage: soak.py MINUTES

Runs the shipped agent, over TLS to a real collector, while processes, cgroups and BPF programs come and go. Memory and
descriptors must stay flat, and every sample and event must be in the books.
"""

import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median_low

from certificates import Authority
from harness import WORKLOADS, Cgroups, Lab, eventually, memory_of

READINGS = 60
BUDGET = 8 << 20
# For their symbols; being identified or sent; and for their unwind tables, at this budget.
HELD_PROGRAMS_MAX = 32 + 2 + 64
# Pages of stack and of the library pool count only once they have been touched.
AGENT_SLACK = 64 << 10
# SQLite's cache for the writer fills as the store grows.
COLLECTOR_SLACK = 40 << 20


def own_memory(pids):
    """Without the pages of files, whose share changes with what else runs."""
    lines = [line.split() for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(line[1]) << 10 for line in lines if line[0] in ("RssAnon:", "RssShmem:"))


def descriptors(pids):
    """Without the programs that the agent holds for their symbols and tables, which have a cap of their own."""
    programs = others = 0
    for path in (path for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir()):
        with contextlib.suppress(OSError):
            if path.is_file() and path.stat().st_size and not os.readlink(path).startswith("anon_inode:"):
                with path.open("rb") as file:
                    if file.read(4) == b"\x7fELF":
                        programs += 1
                        continue
            others += 1
    assert programs <= HELD_PROGRAMS_MAX
    return others


def soak(lab, cgroups, seconds, pause_ms, interval):
    """Prints the figures, and fails an assertion if any is wrong."""
    authority = Authority(lab.folder)
    collector = lab.collector(flags=authority.issue("127.0.0.1").flags, query_flags=("--ca", authority.cert))
    top = cgroups.make("churn")
    agent = lab.agent("--collector", collector.url, "--ca", authority.cert, "--memory", BUDGET, "--interval", interval,
                      "--event", "cpu-clock,page-faults", "--cgroup-counters")
    pids, server = agent.pids(), [collector.process.pid]
    churn = lab.start(WORKLOADS / "churn", pause_ms, cgroups.folder(top))
    readings = []
    for _ in range(READINGS):
        time.sleep(seconds / READINGS)
        readings.append((own_memory(pids), descriptors(pids), own_memory(server), descriptors(server), memory_of(pids)))
    churn.terminate()
    rounds = int(churn.communicate()[0])

    def programs():
        return collector.rows("events", "--program", f"churn_{churn.pid}")

    eventually(lambda: len(programs()) >= 2 * rounds or time.sleep(0.2), 60)  # the kernel frees a program a little later
    assert agent.pids() == pids, agent.log
    agent.stop()

    health = collector.health()
    places = [event for event in collector.rows("events", "--cgroup", top) if event["kind"].startswith("cgroup")]
    events = Counter(event["kind"] for event in programs() + places)
    peak = max(health["memory_peak_bytes"], *(reading[-1] for reading in readings))
    print(f"{rounds} processes; {health['samples_stored']} samples and {health['events_stored']} events stored; the agent's peak was {peak} bytes")

    # The first quarter is for warming up. A file or a connection may be held at any reading, but not at all of them.
    columns = ("agent's memory", median_low, AGENT_SLACK), ("agent's descriptors", min, 2), ("collector's memory", median_low, COLLECTOR_SLACK), ("collector's descriptors", min, 2)
    for (name, level, slack), values in zip(columns, zip(*readings)):
        early, late = level(values[READINGS // 4 : READINGS // 2]), level(values[-READINGS // 4 :])
        print(f"{name}: {early} early, {late} late")
        assert late <= early + slack, (name, values)
    assert peak <= BUDGET

    # Whatever else runs on the machine may fill the table of cgroups, and then removals are counted but not named.
    unnamed = health["events_dropped_by"].get("cgroup_table_full", 0)
    assert events["cgroup_create"] == events["bpf_load"] == events["bpf_unload"] == rounds > 0, (events, health)
    assert rounds - unnamed <= events["cgroup_remove"] <= rounds and health["events_dropped"] == unnamed, (events, health)
    assert f"stopped: {health['samples_seen']} samples seen, {health['samples_stored']} delivered" in agent.log
    assert (health["samples_dropped"], health["batches_missing"], health["runs_unclean"]) == (0, 0, 0), health
    print("the books balance")


def main():
    cgroups = Cgroups.find("cgroup2", "rw")
    if not cgroups:
        sys.exit("the soak needs a writable cgroup v2 hierarchy")
    with tempfile.TemporaryDirectory(prefix="perfmote-soak-") as folder:
        lab = Lab(folder)
        try:
            soak(lab, cgroups, 60 * float(sys.argv[1]), pause_ms=100, interval="10s")
        finally:
            lab.close()
            cgroups.close()


if __name__ == "__main__":
    main()
