"""All that profiling costs a box, the kernel's share included: a fixed job on an ARM64 board with one core.

The board's time follows its instructions, 2 ns each, so the job's slow-down is exact. Each tool has its turn in one boot.
"""

import re
from dataclasses import dataclass

from board import BOARDS, Rack
from figures import say, show, table
from harness import Lab, samples
from timing import SCALE

PERF = BOARDS / "perf-aarch64"
STEPS_A_SECOND = 10000
WARM_S, MEASURED_S = 25 * SCALE, 60 * SCALE
# Along one call path the job has about 100 distinct stacks. Along 64, nearly every sample of a batch has its own.
JOBS = {1: "one call path", 64: "64 call paths"}
PERF_RECORD = "perf record -q -a -z -F 99 --no-bpf-event --no-buildid -o /tmp/perf.data"
AGENTS = {"fp": "--unwind fp --memory 2M", "defaults": ""}
PEERS = {"fp": "-g", "defaults": "--call-graph dwarf"}
RATIOS_MAX = {"fp": 1, "defaults": 0.25}
PAUSE_MAX_NS = 500000

# A first agent sends the symbol tables, as a fleet's first box does. An idle board's clock would leap past the collector's answers.
SCRIPT = f"""
job="steady $PATHS {int(WARM_S * STEPS_A_SECOND)} {int(MEASURED_S * STEPS_A_SECOND)}"
await_agent() {{ while kill -0 $! 2>/dev/null; do steady 1 4000 1 >/dev/null; done; }}
agent_turn() {{
    turn=$1
    shift
    perfmote run --collector $COLLECTOR --device $BOARD-$turn "$@" 2>/dev/null &
    echo @turn perfmote-$turn $($job)
    kill $!
    await_agent
}}
echo @turn none $($job)
perfmote run --collector $COLLECTOR --device primer --duration 20s --interval 1s --cpu-limit off 2>/dev/null &
await_agent
"""


@dataclass(frozen=True)
class Turn:
    slowdown: float
    pause_ns: int


def measure(rack: Rack, paths: int) -> dict[str, Turn]:
    script = f"PATHS={paths}{SCRIPT}" + "".join(f"agent_turn {name} {flags}\n" for name, flags in AGENTS.items())
    script += "".join(f"echo @turn perf-{name} $({PERF_RECORD} {flags} -- $job)\nrm /tmp/perf.data\n" for name, flags in PEERS.items())
    files = {"/bin/perf": PERF / "perf", **{f"/lib/{library.name}": library for library in (PERF / "lib").iterdir()}}
    boot = rack.boot(script, timeout_s=1800, kernel="aarch64-5.10", cpus=1, memory_mb=512, icount=True, leaps=True, files=files)
    found = {name: (int(took), int(pause)) for name, took, pause in re.findall(r"@turn (\S+) (\d+) (\d+)", boot.output)}
    for name in AGENTS:
        health = boot[name].health()
        assert health["samples_stored"] > 97 * (WARM_S + MEASURED_S) and not health["samples_dropped"] and not health["rate_lowered_ns"], health
        assert samples(boot[name].profile(), lambda row: {"main", "descend"} <= set(row["stack"])) > 0.95 * health["samples_stored"]
    return {name: Turn(took / found["none"][0] - 1, pause) for name, (took, pause) in found.items()}


def report(job: str, turns: dict[str, Turn]) -> None:
    rows = {"No tool": turns["none"]}
    for name in AGENTS:
        rows[f"perfmote {AGENTS[name] or 'with its defaults'}"] = turns[f"perfmote-{name}"]
        rows[f"perf record -a -z {PEERS[name]}"] = turns[f"perf-{name}"]
    table((f"A job with {job}", "It takes longer by", "Its longest pause (ms)"),
          [(what, f"{turn.slowdown:.3%}", f"{turn.pause_ns / 1e6:.2f}") for what, turn in rows.items()])
    for name, most in RATIOS_MAX.items():
        ours, theirs = turns[f"perfmote-{name}"], turns[f"perf-{name}"]
        show(f"The board's slow-down, {name}, {job}", f"{ours.slowdown:.3%} ({ours.slowdown / theirs.slowdown:.2f} times)",
             f"perf: {theirs.slowdown:.3%}", f"{most} times", ours.slowdown <= most * theirs.slowdown)
        show(f"The longest pause, {name}, {job}", f"{ours.pause_ns / 1e6:.2f} ms", f"perf: {theirs.pause_ns / 1e6:.2f} ms", "0.5 ms",
             ours.pause_ns <= PAUSE_MAX_NS)


def icount(lab: Lab) -> None:
    rack = Rack(lab.collector(flags=("--device-rate", "off")))
    say("Emulated: Linux 5.10 on one Cortex-A53, sampled on cycles. The job runs for a minute, once each tool has settled.")
    for paths, job in JOBS.items():
        report(job, measure(rack, paths))
