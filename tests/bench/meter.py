"""What processes have cost, as the kernel tells it. No reading here wakes them."""

import contextlib
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Sequence

from harness import memory_of


def field(path: Path, name: str) -> int:
    return int(re.search(rf"^{name}:\s+(\d+)", path.read_text(), re.MULTILINE)[1])


def cpu_ns(pids: Iterable[int]) -> int:
    """From the clock that clock_getcpuclockid names, which counts threads that have ended too."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)


def wakeups(pids: Iterable[int]) -> int:
    """Each time that a thread has slept."""
    return sum(field(status, "voluntary_ctxt_switches") for pid in pids for status in Path(f"/proc/{pid}/task").glob("*/status"))


def flash_bytes(pids: Iterable[int]) -> int:
    """What they have made dirty on a disk, whether or not it has been written back."""
    return sum(field(Path(f"/proc/{pid}/io"), "write_bytes") for pid in pids)


def descriptors(pid: int, kind: str) -> list[str]:
    """The numbers of those that are anonymous inodes of that kind."""
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if str(link.readlink()) == f"anon_inode:{kind}":
                found.append(link.name)
    return found


def map_bytes(pids: Iterable[int]) -> int:
    """Of the BPF maps that they hold open, each once."""
    sizes = {}
    for pid in pids:
        for number in descriptors(pid, "bpf-map"):
            info = Path(f"/proc/{pid}/fdinfo/{number}")
            with contextlib.suppress(FileNotFoundError):
                sizes[field(info, "map_id")] = field(info, "memlock")
    return sum(sizes.values())


def footprint(pids: Sequence[int]) -> int:
    """Pss, rings and BPF maps."""
    return memory_of(pids) + map_bytes(pids)


def watch_memory(groups: list[Sequence[int]], seconds: float) -> list[int]:
    peaks = [0] * len(groups)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        peaks = [max(peak, footprint(pids)) for peak, pids in zip(peaks, groups)]
        time.sleep(min(1, max(until - time.monotonic(), 0)))
    return peaks


@dataclass(frozen=True)
class Activity:
    """The whole machine's totals since it booted."""

    at_s: float
    forks: int
    ticks: int
    idle_ticks: int

    @classmethod
    def now(cls) -> "Activity":
        text = Path("/proc/stat").read_text()
        ticks = [int(word) for word in text.split()[1:9]]
        return cls(time.monotonic(), int(re.search(r"\nprocesses (\d+)", text)[1]), sum(ticks), ticks[3] + ticks[4])

    def fork_rate(self, before: "Activity") -> float:
        return (self.forks - before.forks) / (self.at_s - before.at_s)

    def busy_share(self, before: "Activity") -> float:
        return 1 - (self.idle_ticks - before.idle_ticks) / (self.ticks - before.ticks)
