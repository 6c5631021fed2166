"""All that profiling costs a box, the kernel's share included: a fixed job on an ARM64 board with one core.

The board's time follows its instructions, 2 ns each, so the job's slow-down is exact. Each tool has its turn in one boot.
"""

import re
from dataclasses import dataclass

from board import BOARDS, Boot, Rack
from figures import say, show, table
from harness import Lab, samples
from timing import SCALE

PERF = BOARDS / "perf-aarch64"
STEPS_A_SECOND = 10000
JOB = f"steady {int(35 * SCALE * STEPS_A_SECOND)} {int(60 * SCALE * STEPS_A_SECOND)}"
PERF_RECORD = "perf record -q -a -z -F 99 --no-bpf-event --no-buildid -o /tmp/perf.data"
AGENTS = {"fp": "--unwind fp --memory 2M", "defaults": ""}
PEERS = {"fp": "-g", "defaults": "--call-graph dwarf"}
PAUSE_MAX_NS = 500000

# A first agent sends the symbol tables, as a fleet's first box does. The job keeps the clock from leaping meanwhile.
SCRIPT = f"""
agent_turn() {{
    name_run $1
    shift
    perfmote run --collector $COLLECTOR --device $device "$@" 2>/tmp/log &
    echo @turn perfmote-${{device#*-}} $({JOB})
    kill $!
    while kill -0 $! 2>/dev/null; do steady 4000 1 >/dev/null; done
}}
echo @turn none $({JOB})
agent_turn primer
"""


@dataclass(frozen=True)
class Turn:
    slowdown: float
    pause_ns: int


def measure(rack: Rack, agents: dict[str, str], peers: dict[str, str]) -> tuple[Boot, dict[str, Turn]]:
    script = SCRIPT + "".join(f"agent_turn {name} {flags}\n" for name, flags in agents.items())
    script += "".join(f"echo @turn perf-{name} $({PERF_RECORD} {flags} -- {JOB})\nrm /tmp/perf.data\n" for name, flags in peers.items())
    files = {"/bin/perf": PERF / "perf", **{f"/lib/{library.name}": library for library in (PERF / "lib").iterdir()}} if peers else {}
    boot = rack.boot(script, timeout_s=1800, kernel="aarch64-5.10", cpus=1, memory_mb=512, icount=True, leaps=True, files=files)
    found = {name: (int(took), int(pause)) for name, took, pause in re.findall(r"@turn (\S+) (\d+) (\d+)", boot.output)}
    for name in agents:
        health = boot[name].health()
        assert health["samples_stored"] > 90 * 95 * SCALE and not health["samples_dropped"] and not health["rate_lowered_ns"], health
        assert samples(boot[name].profile(), lambda row: "main" in row["stack"] and "descend" in row["stack"]) > 0.95 * health["samples_stored"]
    return boot, {name: Turn(took / found["none"][0] - 1, pause) for name, (took, pause) in found.items()}


def icount(lab: Lab) -> None:
    _, turns = measure(Rack(lab.collector(flags=("--device-rate", "off"))), AGENTS, PEERS)
    say("Emulated: Linux 5.10 on one Cortex-A53, sampled on cycles. The job runs for a minute, once each tool has settled.")
    rows = {"No tool": turns["none"]}
    for name in AGENTS:
        rows[f"perfmote {AGENTS[name] or 'with its defaults'}"] = turns[f"perfmote-{name}"]
        rows[f"perf record -a -z {PEERS[name]}"] = turns[f"perf-{name}"]
    table(("", "The job takes longer by", "Its longest pause (ms)"),
          [(what, f"{turn.slowdown:.3%}", f"{turn.pause_ns / 1e6:.2f}") for what, turn in rows.items()])
    for name, most in ("fp", 1), ("defaults", 0.25):
        ours, theirs = turns[f"perfmote-{name}"], turns[f"perf-{name}"]
        show(f"The board's slow-down, {name}", f"{ours.slowdown:.3%} ({ours.slowdown / theirs.slowdown:.2f} times)",
             f"perf: {theirs.slowdown:.3%}", f"{most} times", ours.slowdown <= most * theirs.slowdown)
        show(f"The longest pause there, {name}", f"{ours.pause_ns / 1e6:.2f} ms", f"perf: {theirs.pause_ns / 1e6:.2f} ms", "0.5 ms",
             ours.pause_ns <= PAUSE_MAX_NS)
