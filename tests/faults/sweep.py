"""Usage: sweep.py [WORD]

Fails the Nth system call or allocation of each of the agent's processes, for every N, in a run of start-up, one batch
cycle and the end. Each run has a PID namespace of its own, with a little process churn to sample.
An allocation counts only the first two times that it is made from one place, unless EVERY_ALLOCATION is set, and a system
call the first three.
"""

import itertools
import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from certificates import Authority
from harness import AGENT, CPUS, ROOT, Lab, Source, assert_balanced, end_group

MARKED = ROOT / "build/faults/perfmote"
SET_UPS = "tls", "outage", "file"
HANG_S = 90


@dataclass
class Outcome:
    log: str
    hung: bool
    failed: dict | None = None
    ends: dict = field(default_factory=dict)  # by the process's number
    health: list = field(default_factory=list)

    @property
    def status(self):
        return self.ends[0]["status"]

    @property
    def is_known_leak(self):
        """mbedTLS 3.6.6 keeps one direction's cipher when it cannot allocate the other's, and gives this error."""
        return bool(self.failed and self.failed["allocation"] and "-0x6e00" in self.log)


class Sweep:
    def __init__(self, lab, set_up, program=MARKED):
        self.lab, self.set_up, self.program = lab, set_up, program
        self.processes = ("parent", "probe", "sampler", "courier", "file worker")
        self.numbers = itertools.count()
        self.earlier_output = lab.folder / "earlier.pfm"
        self.flags = "--interval", "150ms", "--duration", "200ms", "--frequency", "997", "--cpu-limit", "off"
        if set_up == "tls":
            self.flags += self.secure_collector() + ("--event", "cpu-clock,page-faults", "--cgroup-counters")
        elif set_up == "outage":
            self.closed_port = socket.socket()
            self.closed_port.bind(("127.0.0.1", 0))
            self.flags += "--collector", f"http://localhost:{self.closed_port.getsockname()[1]}"
        self.run(0, 0)  # this one sends the kernel's symbols, which are thousands of reads that are all alike
        self.clean = [self.run(0, 0) for _ in range(3)]
        for outcome in self.clean:
            assert outcome.status == 0 and len(outcome.ends) == len(self.processes), outcome

    def secure_collector(self):
        folder = self.lab.folder
        authority = Authority(folder)
        (folder / "token").write_text("0123456789abcdef\n")
        (folder / "config").write_text(f"token-file = {folder}/token\nca = {authority.cert}\n[labels]\nsite = lab\n")
        self.collector = self.lab.collector(flags=("--token-file", folder / "token", *authority.issue("127.0.0.1").flags))
        return "--collector", self.collector.url, "--config", folder / "config"

    def trace(self, process, nth, churn, flags):
        """On one CPU, since waking another for each traced call takes most of the time."""
        script = 'cp "$0" "$0.copy"; "$0.copy" 20 & exec "$@"'  # another thread's fork may still hold the original open
        if self.set_up == "outage":  # with no collector to have them, the kernel's symbols would be spooled in every run
            script = "mount --bind /dev/null /proc/kallsyms; " + script
        command = ["taskset", "-c", CPUS[nth % len(CPUS)], "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", script, churn,
                   ROOT / "build/faults/fail_nth", process, nth, self.program, "run", *flags]
        tracer = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, errors="replace", process_group=0)
        try:
            return *tracer.communicate(timeout=HANG_S), False
        except subprocess.TimeoutExpired:
            end_group(tracer)
            return *tracer.communicate(), True

    def run(self, process, nth):
        number = next(self.numbers)
        folder = self.lab.folder / f"run{number}"
        folder.mkdir()
        flags = *self.flags, "--device", folder.name, "--state-dir", folder / "state"
        if self.set_up == "file":
            flags += "--output", shutil.copy(self.earlier_output, folder / "out") if number else self.earlier_output
        report, log, hung = self.trace(process, nth, fresh_churn(folder), flags)
        outcome = Outcome(log, hung)
        for line in map(json.loads, report.splitlines()):
            if "failed" in line:
                outcome.failed = line
            else:
                outcome.ends.setdefault(line["process"], {}).update(line)
        if number and not hung and self.set_up != "outage":
            source = Source("--file", folder / "out") if self.set_up == "file" else Source("--data", self.collector.data)
            outcome.health = source.rows("health", "--device", folder.name)
        shutil.rmtree(folder)
        return outcome

    def leaks(self, outcome):
        """A process that ends over an error may leave the rest to the kernel. One that went on may not."""
        if outcome.hung or len(outcome.ends) < len(self.processes):
            return  # after a fork has failed, the numbers stand for other processes
        for number, end in outcome.ends.items():
            number = number if number < len(self.processes) else self.processes.index("courier")  # started again
            for kind, count in end.get("held", {}).items():
                most = max(clean.ends[number].get("held", {kind: count})[kind] for clean in self.clean)
                most += kind == "allocations" and outcome.is_known_leak
                if outcome.status == 0 and end["status"] == 0 and count > most:
                    yield f"the {self.processes[number]} ends with {count} {kind}, and otherwise with {most}"

    def faults(self, outcome):
        if outcome.hung:
            yield "it hung"
            return
        for number, end in outcome.ends.items():
            if end["status"] < 0 and not (end["status"] == -signal.SIGKILL and number and outcome.status):
                yield f"process {number} ended with {end['status']}"
        if "seccomp refused" in outcome.log:
            yield "the way out of the failure needs a call that the filter refuses"
        if outcome.status and "error: " not in outcome.log:
            yield "it failed without saying why"
        for health in outcome.health:
            assert_balanced(health)
        whole = outcome.health and not any(outcome.health[0][name] for name in ("batches_missing", "runs_live", "runs_unclean"))
        if self.set_up != "outage" and outcome.status == 0 and not whole and not outcome.log.count("warning: ") > self.warnings:
            yield "batches were lost without a word"

    @property
    def warnings(self):
        return min(clean.log.count("warning: ") for clean in self.clean)

    def calls(self, process):
        return max(clean.ends[process]["calls"] for clean in self.clean)

    def try_point(self, point):
        """A name lookup or a program may be in hand just as a run ends, so a leak counts only if it comes back."""
        outcome = self.run(*point)
        leaks = list(self.leaks(outcome))
        if leaks and not all(any(self.leaks(self.run(*point))) for _ in range(2)):
            leaks = []
        return outcome, [*self.faults(outcome), *leaks]

    def check(self, points, workers=4):
        """Runs each (process, N). Returns a description of each fault, and counts of what was tried."""
        faults, counts = [], Counter()
        with ThreadPoolExecutor(workers) as pool:
            for (process, nth), (outcome, found) in zip(points, pool.map(self.try_point, points)):
                if outcome.failed:
                    counts["allocations" if outcome.failed["allocation"] else "system calls"] += 1
                    counts["survived"] += not outcome.hung and outcome.status == 0
                faults += [f"{self.set_up}, call {nth} of the {self.processes[process]}, {outcome.failed}: {fault}\n{outcome.log}" for fault in found]
        return faults, counts


def fresh_churn(folder):
    """With a build id that no collector or file has seen, so that every run has a symbol table to send."""
    image = (AGENT.parent / "workloads/churn").read_bytes()
    at = image.index(b"\x03\0\0\0GNU\0") + 8
    (folder / "churn").write_bytes(image[:at] + folder.name.encode().ljust(20) + image[at + 20 :])
    (folder / "churn").chmod(0o755)
    return folder / "churn"


def sweep_all(set_up):
    with tempfile.TemporaryDirectory(prefix="perfmote-faults-") as folder:
        lab = Lab(folder)
        try:
            sweep = Sweep(lab, set_up)
            points = [(process, nth + 1) for process in range(len(sweep.processes)) for nth in range(sweep.calls(process))]
            print(f"{set_up}: {len(points)} runs", flush=True)
            faults, counts = sweep.check(points)
        finally:
            lab.close()
    print(*faults, f"{set_up}: {dict(counts)}, {len(faults)} faults", sep="\n", flush=True)
    return len(faults)


if __name__ == "__main__":
    chosen = [set_up for set_up in SET_UPS if "".join(sys.argv[1:]) in set_up]
    if not chosen:
        sys.exit(f"the set-ups are {', '.join(SET_UPS)}")
    sys.exit(sum(map(sweep_all, chosen)) > 0)
