"""The lengths that the parts about the agent's cost share.

BENCH_SCALE=0.1 makes them a tenth as long, the batch interval included. That tries the benchmark, and judges no target.
"""

import os
import time

SCALE = float(os.environ.get("BENCH_SCALE") or 1)
INTERVAL_S = 10 * SCALE
ROUNDS = 3
# A window opens this long after the start: past the first batch, and clear of the moment at which others are sealed.
WARM_S = 1.25 * INTERVAL_S


def duration_flag(seconds: float) -> str:
    return f"{round(1000 * seconds)}ms"


def sleep_until(deadline: float) -> None:
    time.sleep(max(deadline - time.monotonic(), 0))
