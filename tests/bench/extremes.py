"""The targets that need no other tool: the agent's size, its highest rate, and its start on a crowded box."""

import os
import re
import subprocess
import time
from statistics import median

from figures import MIB, show, spread
from harness import AGENT, WORKLOADS, Lab, end_group
from loads import compiling, forking
from setups import SETUPS, Setup
from timing import INTERVAL_S, ROUNDS, duration_flag
from tools import Uplink

FAST_HZ = 10000
CROWD = 1000
# The kernel takes its perf hooks out of the scheduler a second after the last event closes. A real start puts them in.
UNHOOKING_S = 1.2


def size(lab: Lab) -> None:
    for arch in "x86_64", "aarch64":
        found = (AGENT.parents[1] / arch / "perfmote").stat().st_size
        show(f"Stripped agent, {arch}", f"{found / 1000:.0f} kB", "", "at most 1 MiB", found <= 1 << 20)


def fast_run(uplink: Uplink) -> dict:
    """One interval from a cold start, with the default budget and no CPU limit."""
    device = uplink.new_device()
    agent = uplink.lab.agent(*uplink.flags, "--device", device, "--frequency", FAST_HZ, "--unwind", "auto", "--cpu-limit", "off",
                             "--duration", duration_flag(INTERVAL_S))
    assert agent.process.wait() == 0, agent.log
    return uplink.source(device).health()


def show_fast(what: str, runs: list[dict], target: str = "") -> None:
    """A kernel that throttles loses nothing on paper, so the rate that really came counts too."""
    seen, dropped, sideband, throttles = (sum(health[key] for health in runs)
                                          for key in ("samples_seen", "samples_dropped", "sideband_lost", "throttles"))
    rates = [health["samples_seen"] / INTERVAL_S / os.cpu_count() for health in runs]
    show(f"{FAST_HZ:,} Hz on each CPU, {what}", f"{dropped:,} of {seen:,} lost",
         f"at {spread(rates, 0)} Hz; sideband lost: {sideband:,}; throttled {throttles:,} times",
         target, not (dropped or sideband or throttles) and min(rates) >= 0.95 * FAST_HZ)
    show("  Memory (MiB)", spread([health["memory_peak_bytes"] / MIB for health in runs], 2))
    show("  CPU, start-up included (ms/s)", spread([health["cpu_ns"] / 1e6 / INTERVAL_S for health in runs], 1))


def fast(lab: Lab) -> None:
    uplink = Uplink(lab)
    with compiling(lab):
        uplink.prime(INTERVAL_S / 5)
        show_fast("compiling", [fast_run(uplink) for _ in range(ROUNDS)], "nothing lost, at 95% of the rate or more")
    with forking(lab):
        show_fast("in a fork storm", [fast_run(uplink)])


def start_ms(uplink: Uplink, setup: Setup) -> float:
    """From before the fork to the line in the log."""
    device = uplink.new_device()
    command = AGENT, "run", *uplink.flags, *setup.flags, "--device", device, "--state-dir", uplink.lab.folder / device
    time.sleep(UNHOOKING_S)
    began = time.monotonic()
    agent = uplink.lab.start(*command, stderr=subprocess.PIPE)
    ready = any(re.search(rb"\bready\b", line) for line in agent.stderr)
    elapsed = time.monotonic() - began
    assert ready, command
    end_group(agent)
    return 1000 * elapsed


def start(lab: Lab) -> None:
    uplink = Uplink(lab)
    crowd = lab.start(WORKLOADS / "tasks", "crowd", CROWD)
    assert int(crowd.stdout.readline()) == CROWD
    for setup in SETUPS:
        times = [start_ms(uplink, setup) for _ in range(ROUNDS)]
        show(f"Start to ready, {CROWD:,} processes, {setup.title}", f"{spread(times, 1)} ms", "", "under 100 ms", median(times) < 100)
