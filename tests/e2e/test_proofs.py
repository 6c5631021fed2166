"""Short forms of `make faults` and `make soak`."""

import sys

import pytest
from harness import AGENT, ROOT

sys.path.append(str(ROOT / "tests/faults"))

from soak import soak  # noqa: E402
from sweep import MARKED, Sweep  # noqa: E402


@pytest.mark.parametrize("set_up, program", [("tls", MARKED), ("file", AGENT)], ids=["tls", "file"])
def test_a_failed_system_call_or_allocation_brings_no_crash_hang_or_leak(lab, set_up, program):
    sweep = Sweep(lab, set_up, program)
    points = [(process, 1 + sweep.calls(process) * step // 5) for process in (0, 2, 3) for step in range(1, 5)]
    faults, counts = sweep.check(points)
    assert faults == []
    assert counts["system calls"] + counts["allocations"] >= len(points) // 2 and counts["survived"]


def test_churn_leaves_descriptors_flat_and_every_event_in_the_books(lab, v2):
    soak(lab, v2, 5, pause_ms=20, interval="200ms")
