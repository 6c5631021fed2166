"""Usage: bench.py [PART...]

Measures the agent beside other profilers, in the same run and under the same load, and then the collector. The word
`agent` stands for the parts about the agent's footprint, and `unwind` for those of unwind.py. Without a PART, all run.
It exits with 1 if a part fails or a target is missed.
"""

import sys

from parts import by_name, run_parts  # isort: skip (it finds the tests' modules)
import unwind
from accuracy import accuracy
from appliance import appliance
from board_bench import board
from comparison import compile_, idle, quick, storm, xdp
from extremes import fast, size, start
from growth import growth
from icount import icount
from itself import itself
from page_bench import page
from programs_bench import bpf
from replay import replay
from router_bench import router
from scaling import scaling
from slowdown import slowdown
from store import store
from storms import limit
from switches import switches
from symbols_bench import symbols
from traffic import traffic
from uplink_bench import tls
from waits import waits

FOOTPRINT = by_name(icount, size, start, idle, compile_, itself, fast, quick, storm, xdp, growth, limit, board, slowdown)
OTHERS = by_name(accuracy, appliance, switches, waits, bpf, replay, symbols, tls, traffic, router, store, scaling, page)

if __name__ == "__main__":
    run_parts(FOOTPRINT | OTHERS | unwind.PARTS, {"agent": list(FOOTPRINT), "unwind": list(unwind.PARTS)}, sys.argv[1:])
