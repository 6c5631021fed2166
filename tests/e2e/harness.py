"""Starts the shipped programs, and reads what they report. The benchmark uses it too."""

import contextlib
import json
import os
import platform
import re
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("CACHE", ROOT / ".cache"))
AGENT = ROOT / "build" / platform.machine() / "perfmote"
COLLECTOR = ROOT / "build/perfmote-collector"
SANITIZED = ROOT / "build/sanitize"
WORKLOADS = ROOT / "build/workloads"
CPUS = sorted(os.sched_getaffinity(0))

# Every server in a test is the test's own, so the machine's proxy must not come between.
for variable in "http_proxy", "https_proxy", "all_proxy", "no_proxy":
    os.environ.pop(variable, None)
    os.environ.pop(variable.upper(), None)
os.environ.pop("DEBUGINFOD_URLS", None)


def run(*command, status=0, text=True, **options):
    result = subprocess.run([str(part) for part in command], capture_output=True, text=text, timeout=300, **options)
    assert status is None or result.returncode == status, (command, result.returncode, result.stderr)
    return result


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def samples(rows, condition=lambda row: True):
    return sum(row["samples"] for row in rows if condition(row))


def through(*names):
    """A condition on a profile's row: its stack has those frames, one after the other."""
    return lambda row: f";{';'.join(names)};" in f";{';'.join(row['stack'])};"


def totals(rows, field="value"):
    """Of counters' lines, by event."""
    sums = {}
    for row in rows:
        if "event" in row:
            sums[row["event"]] = sums.get(row["event"], 0) + row[field]
    return sums


def assert_balanced(health):
    assert health["samples_seen"] == health["samples_stored"] + health["samples_dropped"]
    assert health["samples_dropped"] == sum(health["dropped"].values())
    assert health["events_seen"] == health["events_stored"] + health["events_dropped"]


def memory_of(pids):
    """Pss of the processes, with each ring counted whole."""
    total = 0
    for pid in pids:
        in_ring = False
        for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
            if re.match(r"[0-9a-f]+-", line):
                in_ring = "[perf_event]" in line
            elif line.startswith("Size:" if in_ring else "Pss:"):
                total += int(line.split()[1]) * 1024
    return total


def least_memory(*flags):
    return json.loads(run(AGENT, "plan", "--json", *flags).stdout)["memory_least_bytes"]


def box_stolen_ns():
    with open("/proc/stat") as stat:
        return int(stat.readline().split()[8]) * 10**7


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_bytes().rsplit(b")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Source:
    """Somewhere to query."""

    def __init__(self, *flags):
        self.flags = flags

    def text(self, kind, *filters, **options):
        return run(COLLECTOR, "query", kind, *self.flags, *filters, **options).stdout

    def rows(self, kind, *filters):
        return [json.loads(line) for line in self.text(kind, *filters, "--format", "json").split("\n") if line]

    def profile(self, *filters):
        return self.rows("profile", *filters)

    def health(self, *filters):
        (health,) = self.rows("health", *filters)
        assert_balanced(health)
        return health


class Daemon:
    def __init__(self, command, log_path, **options):
        self.log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen([str(part) for part in command], stderr=log, process_group=0, **options)

    @property
    def log(self):
        return self.log_path.read_text()

    def await_ready(self):
        eventually(lambda: re.search(r"\bready\b.*\n", self.log) or self.process.poll() is not None)
        assert re.search(r"\bready\b", self.log), self.log

    def stop(self, status=0, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.process.wait(60) == status, self.log


class Collector(Daemon, Source):
    def __init__(self, data, port=0, program=COLLECTOR, prefix=(), host="127.0.0.1", flags=(), query_flags=()):
        store = () if "--clickhouse" in flags else ("--data", data)
        command = [*prefix, program, "serve", "--listen", f"{host}:{port}", *store, *flags]
        Daemon.__init__(self, command, Path(f"{data}.log"))
        self.data = data
        self.query_flags = query_flags

    def await_ready(self):
        super().await_ready()
        self.url, port = re.search(r"ready on (https?://\S+:(\d+))", self.log).groups()
        self.port = int(port)
        self.flags = ("--url", self.url, *self.query_flags)


class Agent(Daemon, Source):
    """Writes to a file, which can then be queried, unless the flags say where batches go."""

    def __init__(self, folder, *flags, program=AGENT, prefix=()):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        self.state = folder / "state"
        self.output = folder / "batches.pfm"
        if "--collector" not in flags and "--output" not in flags:
            flags += ("--output", self.output)
        if "--cpu-limit" not in flags and "--config" not in flags:  # or the rate of samples would depend on the load
            flags += ("--cpu-limit", "off")
        if program != AGENT and "--memory" not in flags and Path(program).parent == SANITIZED:  # its code alone is over 8M
            flags += ("--memory", "16M")
        if {"--frequency", "--period"} & set(flags) and "--unwind" not in flags:
            flags += ("--unwind", "fp")  # at a high rate, stack copies fill a ring while a busy machine keeps the agent waiting
        Source.__init__(self, "--file", self.output)
        Daemon.__init__(self, [*prefix, program, "run", "--state-dir", self.state, *flags], folder / "log")

    def status(self):
        return json.loads(run(AGENT, "status", "--json", "--state-dir", self.state).stdout)

    def await_reading(self):
        """Returns once the agent has read its rings again, and so has seen all that happened before the call."""
        seen = self.status()["samples_seen"]
        eventually(lambda: self.status()["samples_seen"] > seen)

    def pids(self):
        eventually(lambda: self.status()["courier_pid"])
        status = self.status()
        return status["pid"], status["sampler_pid"], status["courier_pid"], status["worker_pid"]


class Cgroups:
    """Makes cgroups below one of its own in a mounted hierarchy, and removes them."""

    def __init__(self, mount):
        self.mount = Path(mount)
        self.top = f"/perfmote-test-{os.getpid()}"

    @classmethod
    def find(cls, kind, option):
        for line in Path("/proc/mounts").read_text().splitlines():
            _, mount, found, options = line.split()[:4]
            if found == kind and option in options.split(","):
                return cls(mount)
        return None

    def make(self, name):
        """Returns its path in the hierarchy."""
        self.folder(f"{self.top}/{name}").mkdir(parents=True)
        return f"{self.top}/{name}"

    def folder(self, path):
        return self.mount / path.lstrip("/")

    def entering(self, path):
        """What to put before a command, to run it in that cgroup."""
        return "sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.folder(path)

    def close(self):
        for folder, _, _ in os.walk(self.folder(self.top), topdown=False):
            os.rmdir(folder)


def group_runs(group):
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(path.name)) == group and (path / "stat").read_bytes().rsplit(b")", 1)[1].split()[0] != b"Z":
                return True
    return False


def end_group(process):
    """Kills a process that leads a group, with its descendants, so that none of them runs into the next test."""
    if process.returncode is not None and Path(f"/proc/{process.pid}").exists():
        return  # its group has ended, and the number is now another's
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.killpg(process.pid, 0)
        eventually(lambda: not group_runs(process.pid))
    process.kill()
    process.wait()


class Lab:
    """Whatever it starts, it ends."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.processes = []

    def _ready(self, daemon):
        self.processes.append(daemon.process)
        daemon.await_ready()
        return daemon

    def agent(self, *flags, **options):
        return self._ready(Agent(self.folder / f"agent{len(self.processes)}", *flags, **options))

    def collector(self, name="data", **options):
        return self._ready(Collector(self.folder / name, **options))

    def start(self, *command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "process_group": 0, **options}
        self.processes.append(subprocess.Popen([str(part) for part in command], **options))
        return self.processes[-1]

    def small_disk(self, size):
        """Returns the folder `disk`, and the prefix of a command for which that is a tmpfs of this size."""
        disk = self.folder / "disk"
        disk.mkdir()
        holder = self.start("unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size={size} none "$0" && echo && exec cat', disk)
        assert holder.stdout.readline()
        return disk, ("nsenter", "--mount", "--target", holder.pid)

    def close(self):
        for process in self.processes:
            end_group(process)
        for process in self.processes:
            if process.stdin:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.close()
        for log in self.folder.glob("agent*/log"):
            assert b"seccomp refused" not in log.read_bytes(), log.read_bytes()
