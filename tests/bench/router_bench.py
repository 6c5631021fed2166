"""What it costs to unwind from machine code: the router runs the same programs without unwind tables, and with them.

Its time follows instructions, so the host's speed plays no part. Each minute has the same load, and one batch. In the
first, the agent meets every file and function for the first time. The target is for the last, and for their sum.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from figures import MIB, say, show
from forwarders import TARGET_SHARE, is_whole_and_named
from harness import Lab, samples, through
from router import APPLETS, BUDGET_BYTES, SLOW_CPU, Routers
from timing import SCALE, duration_flag

RATIO_MAX = 1.25
MINUTES = 3
JUDGED = "dnsmasq", *APPLETS, "+forwarder"
SCRIPT = f"""
    start_services
    prepare_scripts
    start_agent --interval {duration_flag(60 * SCALE)}
    agent_pids=$(pidof perfmote)
    spent() {{ echo spent $(for pid in $agent_pids; do cut -d ' ' -f 1 /proc/$pid/schedstat; done); }}
    spent
    for minute in $(seq {MINUTES}); do
        dns_load {30 * SCALE:g}
        run_scripts {6 * SCALE:g}
        $KIND-dynamic {5 * SCALE:g} +forwarder
        spent
    done
    echo memory $(agent_memory)
    stop_agent
"""


@dataclass(frozen=True)
class Outcome:
    millions: list[float]  # of instructions that the agent ran in each minute
    whole_share: float
    judged: int
    memory_bytes: int
    lost: int


def send_kernel_symbols(routers: Routers) -> None:
    """As the first box of a fleet does. It costs more than the three minutes, and would fall to whichever kind ran first."""
    boot = routers.boot("start_agent --interval 1s; sleep 20; stop_agent", **SLOW_CPU)
    assert samples(boot.profile(), through("do_idle")), "the collector does not have the kernel's symbols"


def measure(routers: Routers, kind: str) -> Outcome:
    boot = routers.boot(f"KIND={kind}\n{SCRIPT}", kind=kind, timeout_s=3000, **SLOW_CPU)
    spent_ns = [sum(map(int, line.split())) for line in re.findall(r"spent (.*)\n", boot.output)]
    rows = [row for row in boot.profile() if row["comm"] in JUDGED]
    return Outcome(millions=[(after - before) / SLOW_CPU["instruction_ns"] / 1e6 for before, after in pairwise(spent_ns)],
                   whole_share=samples(rows, is_whole_and_named) / samples(rows), judged=samples(rows),
                   memory_bytes=int(re.search(r"memory (\d+)", boot.output)[1]), lost=boot.health()["samples_dropped"])


def router(lab: Lab) -> None:
    routers = Routers(lab)
    send_kernel_symbols(routers)
    bare, tables = measure(routers, "bare"), measure(routers, "tables")
    met = {
        "cpu in all": sum(bare.millions) <= RATIO_MAX * sum(tables.millions),
        "cpu": bare.millions[-1] <= RATIO_MAX * tables.millions[-1],
        "stacks": bare.whole_share >= TARGET_SHARE,
        "memory": bare.memory_bytes <= BUDGET_BYTES,
        "loss": bare.lost == 0,
    }
    say("Emulated, on Linux 5.10, with router.conf over TLS and one CPU busy. The programs have no unwind tables; "
        "beside them, their twins have.")
    for minute, (ours, twins) in enumerate(zip(bare.millions, tables.millions), 1):
        show(f"The agent's instructions in minute {minute} (millions)", f"{ours:.0f} ({ours / twins:.2f} times)", f"{twins:.0f}",
             f"at most {RATIO_MAX} times" if minute == MINUTES else "", met["cpu"])
    show(f"The same in all {MINUTES} minutes", f"{sum(bare.millions):.0f} ({sum(bare.millions) / sum(tables.millions):.2f} times)",
         f"{sum(tables.millions):.0f}", f"at most {RATIO_MAX} times", met["cpu in all"])
    show("The router's samples, whole from main and named", f"{bare.whole_share:.1%} of {bare.judged:,}",
         f"{tables.whole_share:.1%} of {tables.judged:,}", f"{TARGET_SHARE:.0%}", met["stacks"])
    show("The agent's memory on the router (MiB)", f"{bare.memory_bytes / MIB:.2f}", f"{tables.memory_bytes / MIB:.2f}",
         f"at most {BUDGET_BYTES // MIB}", met["memory"])
    show("Samples lost on the router", str(bare.lost), str(tables.lost), "none", met["loss"])
    assert all(met.values()), f"the router missed its targets for: {', '.join(name for name in met if not met[name])}"
