"""Where the agent's CPU time goes, as a second agent sees it."""

import re
import shutil
from collections import Counter

from figures import say, table
from harness import AGENT, Lab, samples
from loads import compiling
from setups import ROOMY, UNWINDING
from timing import INTERVAL_S, WARM_S, duration_flag
from tools import Perfmote, Uplink

WATCHING_HZ = 20000
WATCHING_S = 12 * INTERVAL_S
# Patterns for a frame's source file, or for its function where it has none. A library's frames rarely lead to its caller.
STAGES = {
    "Waking and sleeping": r"agent/session/session\.c|agent/cli/supervisor|epoll_|sys_poll",
    "Reading and ordering the rings": r"agent/pipeline/(decode/|pipeline)|agent/linux/ring|agent/sources/samples/",
    "Processes, mappings and cgroups": r"agent/pipeline/attribute/|agent/box/",
    "Checking that files are unchanged": r"stat(at)?$",
    "Reading files, in the kernel": r"sys_pread",
    "Unwinding": r"agent/pipeline/unwind/|agent/files/row",
    "Aggregating": r"agent/pipeline/aggregate/",
    "Encoding and compressing": r"agent/pipeline/encode/|^(protobuf_c|ZSTD|HUF|FSE|HIST|BIT|crc32)_",
    "Sending, with TLS": r"agent/courier/|^(mbedtls|chacha20|poly1305)_|sys_send",
}
OTHER = "The rest"


def stage_of(row: dict) -> str:
    """That of the innermost frame that has one."""
    for frame in reversed(row["frames"]):
        for stage, pattern in STAGES.items():
            if re.search(pattern, frame["file"] or frame["function"]):
                return stage
    return OTHER


def in_kernel(row: dict) -> bool:
    return row["kernel_frames"] > 0


def shares(rows: list[dict]) -> list[str]:
    by_stage: Counter[str] = Counter()
    for row in rows:
        by_stage[stage_of(row)] += row["samples"]
    total = samples(rows)
    return [*(f"{by_stage[stage] / total:.0%}" for stage in (*STAGES, OTHER)), f"{samples(rows, in_kernel) / total:.0%}", f"{total:,}"]


def itself(lab: Lab) -> None:
    """The watcher comes once the others are steady. They are told apart by the names of their files."""
    uplink = Uplink(lab)
    agents = [Perfmote(uplink, setup) for setup in (ROOMY, UNWINDING)]
    for agent in agents:
        agent.program = agent.program.rename(agent.folder / agent.setup.unwind)
        agent.start()
    with compiling(lab):
        uplink.prime(WARM_S)
        watcher = lab.agent("--frequency", WATCHING_HZ, "--unwind", "fp", "--memory", "64M", "--duration", duration_flag(WATCHING_S))
        assert watcher.process.wait() == 0, watcher.log
    symbols = lab.folder / "symbols"
    symbols.mkdir()
    shutil.copy(AGENT.with_suffix(".debug"), symbols)
    columns = [shares(watcher.profile("--symbols", symbols, "--lines", "--comm", agent.program.name)) for agent in agents]
    say(f"The agent's CPU time under the compile load, sampled by another at {WATCHING_HZ:,} Hz for {WATCHING_S:g} s.")
    table(("", *(agent.name for agent in agents)), list(zip((*STAGES, OTHER, "Of all this, in the kernel", "Samples"), *columns)))
