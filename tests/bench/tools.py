"""The profilers that are compared, behind one interface: start, read the totals, stop, and say what was put out."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Sequence

from certificates import Authority
from harness import AGENT, ROOT, Lab, Source, end_group, eventually, run
from meter import cpu_ns, descriptors, flash_bytes, wakeups
from setups import SETUPS, Setup
from stored import stamp
from timing import INTERVAL_S, duration_flag

FREQUENCY = 99
FLOOR = ROOT / "build/bench/floor"
C_LIBRARY = "libc.so.6", "libm.so.6"


@dataclass(frozen=True)
class Reading:
    """A tool's totals since it started."""

    at_s: float
    epoch_s: float
    cpu_ns: int
    wakeups: int
    flash_bytes: int
    file_bytes: int


@dataclass(frozen=True)
class Output:
    """What a tool put out between two readings."""

    bytes: int
    samples: float
    table_bytes: int = 0  # symbol tables, which are not in `bytes`


class Uplink:
    """A collector behind TLS, and the flags that lead an agent to it."""

    def __init__(self, lab: Lab):
        root = Authority(lab.folder)
        self.lab = lab
        self.collector = lab.collector(flags=root.issue("127.0.0.1").flags, query_flags=("--ca", root.cert))
        self.devices = 0
        self.flags = "--collector", self.collector.url, "--ca", root.cert

    def new_device(self) -> str:
        self.devices += 1
        return f"box-{self.devices}"

    def source(self, device: str) -> Source:
        return Source(*self.collector.flags, "--device", device)

    def prime(self, seconds: float) -> None:
        """A fleet sends a symbol table once. This has another agent send those of whatever runs meanwhile."""
        self.lab.agent(*self.flags, "--device", "primer", "--frequency", 997, "--unwind", "auto", "--interval",
                       duration_flag(INTERVAL_S / 10), "--duration", duration_flag(seconds)).process.wait()


class Tool:
    """It can be started again once it has ended."""

    def __init__(self, lab: Lab, name: str):
        self.lab = lab
        self.name = name
        self.folder = Path(tempfile.mkdtemp(dir=lab.folder))
        self.file = self.folder / "output"
        self.pids: Sequence[int] = ()

    def own_copy(self, program: Path | str) -> Path:
        """Pss divides a page among all who map it, so tools that shared a file would each look smaller than they are.
        The libraries go beside the program, but for the C library, which any box shares."""
        for library in re.findall(r"=> (/\S+)", run("ldd", program, status=None).stdout):
            if Path(library).name not in C_LIBRARY:
                shutil.copy(library, self.folder)
        return Path(shutil.copy(program, self.folder))

    def launch(self) -> subprocess.Popen:
        """Returns once it samples."""
        raise NotImplementedError

    def start(self) -> None:
        self.process = self.launch()
        self.pids = [self.process.pid]
        self.started_s = time.monotonic()

    def read(self) -> Reading:
        assert self.process.poll() is None, f"{self.name} has ended"
        return Reading(time.monotonic(), time.time(), cpu_ns(self.pids), wakeups(self.pids), flash_bytes(self.pids),
                       self.file.stat().st_size if self.file.exists() else 0)

    def ask_to_stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        self.ran_s = time.monotonic() - self.started_s

    def await_end(self) -> None:
        assert self.process.wait(120) in (0, -signal.SIGTERM), self.name

    def kill(self) -> None:
        end_group(self.process)

    def count_samples(self) -> int:
        """Of the whole run, once it has ended."""
        raise NotImplementedError

    def outputs(self, readings: Sequence[Reading]) -> list[Output]:
        """One for each window, or none from a tool that puts nothing out."""
        rate = self.count_samples() / self.ran_s
        return [Output(after.file_bytes - before.file_bytes, rate * (after.at_s - before.at_s))
                for before, after in pairwise(readings)]


class Perfmote(Tool):
    def __init__(self, uplink: Uplink, setup: Setup):
        super().__init__(uplink.lab, setup.name)
        self.uplink = uplink
        self.setup = setup
        self.program = self.own_copy(AGENT)
        self.frequency = FREQUENCY

    def launch(self) -> subprocess.Popen:
        """With a limit that it cannot reach, the agent pays for watching its own cost, and never lowers its rate."""
        device = self.uplink.new_device()
        self.source = self.uplink.source(device)
        self.agent = self.lab.agent(*self.uplink.flags, *self.setup.flags, "--device", device, "--frequency", self.frequency,
                                    "--interval", duration_flag(INTERVAL_S), "--cpu-limit", "100%", program=self.program)
        return self.agent.process

    def start(self) -> None:
        super().start()
        self.pids = self.agent.pids()

    def limitations(self) -> set[str]:
        (device,) = self.source.rows("devices")
        return set(device["limitations"])

    def outputs(self, readings: Sequence[Reading]) -> list[Output]:
        """The batches that were sealed in a window are those that began an interval earlier. A table goes at once."""

        def gains(key: str, lag_s: float) -> list[int]:
            totals = [health_until(reading.epoch_s - lag_s)[key] for reading in readings]
            return [after - before for before, after in pairwise(totals)]

        @cache
        def health_until(epoch_s: float) -> dict:
            return self.source.health("--to", stamp(epoch_s))

        sealed = (gains(key, INTERVAL_S) for key in ("bytes", "symbol_bytes", "samples_stored"))
        return [Output(size - tables, samples, sent) for size, tables, samples, sent in zip(*sealed, gains("symbol_bytes", 0))]


class Perf(Tool):
    def __init__(self, lab: Lab, *flags: str):
        super().__init__(lab, f"perf record -a {' '.join(flags)}")
        self.flags = flags
        self.program = self.own_copy(shutil.which("perf"))

    def launch(self) -> subprocess.Popen:
        self.file.unlink(missing_ok=True)
        self.pings = 0
        self.process = self.lab.start(self.program, "record", "-q", "-N", "-B", "-a", "-F", FREQUENCY, *self.flags, "-o", self.file,
                                      "--control", "fd:0,1", bufsize=0, env={**os.environ, "LD_LIBRARY_PATH": str(self.folder)})
        self.flush()
        return self.process

    def flush(self) -> None:
        """Left alone, perf may not read its rings for half a minute, and a window would get all of that work or none.
        It answers a ping, reads them, and sleeps again."""
        self.process.stdin.write(b"ping\n")
        assert self.process.stdout.read(16).startswith(b"ack"), f"{self.name} has ended"
        self.pings += 1
        eventually(lambda: Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "S")

    def read(self) -> Reading:
        self.flush()
        reading = super().read()
        return replace(reading, wakeups=reading.wakeups - self.pings)

    def count_samples(self) -> int:
        return int(re.search(r"SAMPLE events: +(\d+)", run("perf", "report", "-i", self.file, "--stats").stdout)[1])


class Bpftrace(Tool):
    """It has its cache of user symbols on. By default it reads cc1's afresh for each frame, and never catches up."""

    PROGRAM = f"profile:hz:{FREQUENCY} {{ @[comm, kstack, ustack] = count(); }} " \
              f"interval:ms:{round(1000 * INTERVAL_S)} {{ print(@); clear(@); }}"

    def __init__(self, lab: Lab):
        super().__init__(lab, "bpftrace")

    def launch(self) -> subprocess.Popen:
        """It is ready when it has a ring and a timer on each CPU, and the timer of its interval."""
        log = self.folder / "log"
        with open(self.file, "wb") as output, open(log, "wb") as errors:
            process = self.lab.start("bpftrace", "-e", self.PROGRAM, stdout=output, stderr=errors,
                                     env={**os.environ, "BPFTRACE_CACHE_USER_SYMBOLS": "1"})
        eventually(lambda: process.poll() is not None or len(descriptors(process.pid, "[perf_event]")) > 2 * os.cpu_count())
        assert process.poll() is None, log.read_text()
        return process

    def count_samples(self) -> int:
        return sum(map(int, re.findall(rb"\]: (\d+)\n", self.file.read_bytes())))


class Floor(Tool):
    def __init__(self, lab: Lab):
        super().__init__(lab, "The floor")

    def launch(self) -> subprocess.Popen:
        process = self.lab.start(FLOOR, FREQUENCY)
        assert process.stdout.readline()
        return process

    def outputs(self, readings: Sequence[Reading]) -> list[Output]:
        assert int(self.process.stdout.readline()), "the floor reader got no records"
        return []


class Toolbox:
    """One of each."""

    def __init__(self, lab: Lab):
        self.uplink = Uplink(lab)
        self.small, self.unwinding, self.everything = self.agents = [Perfmote(self.uplink, setup) for setup in SETUPS]
        self.perf, self.perf_z, self.perf_dwarf = Perf(lab, "-g"), Perf(lab, "-g", "-z"), Perf(lab, "--call-graph", "dwarf", "-z")
        self.bpftrace = Bpftrace(lab)
        self.all: list[Tool] = [*self.agents, self.perf, self.perf_z, self.perf_dwarf, self.bpftrace, Floor(lab)]
        os.sync()  # or the copies would be written back during a window
