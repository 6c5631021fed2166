"""What keeps the machine busy while tools are measured. Each load runs for the length of a `with`."""

import os
import signal
import subprocess
from contextlib import AbstractContextManager, contextmanager
from typing import Iterator, Sequence

from harness import CPUS, ROOT, WORKLOADS, Cgroups, Lab, end_group
from programs import FILTER, Loader, veth_pair

Load = AbstractContextManager[None]

COMPILE = "while :; do for file in collector/*/*.c; do gcc $1 -D_GNU_SOURCE -I. -Ibuild/generated -c $file -o $0 2>/dev/null; done; done"
# Much of a profiler's work is the sideband of processes that start, so what matters is how long each compile takes.
BUILD = "-O3 -g -fsanitize=address,undefined -fanalyzer"
QUICK_BUILD = "-O2"
FOR_EVER_S = 10**6


@contextmanager
def ending(processes: Sequence[subprocess.Popen]) -> Iterator[None]:
    """SIGTERM comes first, so that gcc removes its temporary files."""
    try:
        yield
        assert all(process.poll() is None for process in processes), "a load ended early"
    finally:
        for process in processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()
            end_group(process)


@contextmanager
def compiling(lab: Lab, flags: str = BUILD) -> Iterator[None]:
    """One loop of gcc over the collector's sources for each CPU."""
    with ending([lab.start("sh", "-c", COMPILE, lab.folder / f"{cpu}.o", flags, cwd=ROOT) for cpu in CPUS]):
        yield


@contextmanager
def forking(lab: Lab) -> Iterator[None]:
    """For each CPU, a process that forks as fast as it can. Every second child execs."""
    with ending([lab.start(WORKLOADS / "tasks", "storm", FOR_EVER_S) for _ in CPUS]):
        yield


def packet_senders(lab: Lab) -> list[Loader]:
    """For each CPU, a namespace with a veth pair. What is sent into `lan` meets an XDP program on `wan`."""
    senders = [Loader(lab, (*veth_pair(lab), "taskset", "-c", cpu)) for cpu in CPUS]
    for sender in senders:
        sender("load", FILTER)
        sender("attach", "xdp", "wan")
    return senders


@contextmanager
def sending(lab: Lab) -> Iterator[None]:
    senders = packet_senders(lab)
    for sender in senders:
        print("send", "lan", FOR_EVER_S, file=sender.process.stdin, flush=True)
    with ending([sender.process for sender in senders]):
        yield


@contextmanager
def herding(lab: Lab, processes: int, paths: int, cgroups: int, hierarchy: Cgroups) -> Iterator[None]:
    """Busy CPUs, with that many processes, call paths and cgroups."""
    try:
        folders = [hierarchy.folder(hierarchy.make(f"herd-{number}")) for number in range(cgroups)]
        herd = lab.start(WORKLOADS / "herd", processes, paths, 0, *folders)
        with ending([herd]):
            assert herd.stdout.readline()
            yield
    finally:
        hierarchy.close()
