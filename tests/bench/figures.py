"""What the parts of the benchmark measure with, and how they print."""

import statistics
import time
from pathlib import Path
from typing import Iterable

from harness import memory_of

MIB = 1 << 20


def show(what: str, ours: str, peer: str = "", target: str = "", met: bool = True) -> None:
    verdict = f"{target} ({'met' if met else 'MISSED'})" if target else ""
    print(f"{what:<44} {ours:<22} {peer:<34} {verdict}".rstrip(), flush=True)


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def cpu_ns(pids: Iterable[int]) -> int:
    return sum(int(task.read_text().split()[0]) for pid in pids for task in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def watch_memory(groups: list[Iterable[int]], seconds: float) -> list[int]:
    peaks = [0] * len(groups)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        peaks = [max(peak, memory_of(pids)) for peak, pids in zip(peaks, groups)]
        time.sleep(min(1, max(until - time.monotonic(), 0)))
    return peaks
