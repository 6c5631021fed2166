"""Waits, growth and a spike on each kind of kernel. A board is also the only box here that is surely quiet."""

import pytest
from board import ARMV7_KERNEL, OLD_KERNEL
from troubles import seconds_of, weight

SCRIPT = """
name_run looked
start_agent --waits troubled --growth troubled
echo "@step lock"; troubled lock 5 </dev/null
echo "@step leak"; sleep 30 | troubled brk 6 >/tmp/grown &
until [ -s /tmp/grown ]; do sleep 0.2; done; cat /tmp/grown
stop_agent
name_run spiked
# The spike starts in the middle of a second. A sliver of one would be lost in the load of the agent's own start.
date -s @1700000000 >/dev/null
sleep 7.5 &
calm=$!
start_agent --interval 60s
wait $calm
troubled spike 2 </dev/null >/dev/null
sleep 2.5
stop_agent
"""


@pytest.fixture(scope="module", params=[OLD_KERNEL, "aarch64-6.12", ARMV7_KERNEL])
def box(request, rack):
    """Its time follows its instructions, so the load on this machine does not hold the agent up."""
    return rack.boot(SCRIPT, kernel=request.param, cpus=1, icount=True, instruction_ns=8)


def test_the_lock_has_its_time(box):
    rows = box["looked"].profile("--event", "wait")
    assert weight(rows, "take_lock") / 1e9 == pytest.approx(float(box.steps()["lock"].split()[0]), rel=0.05)


def test_the_leak_has_its_bytes(box):
    rows = box["looked"].profile("--event", "retained")
    assert weight(rows, "keep_session") >= 0.9 * weight(rows) and weight(rows) == pytest.approx(int(box.steps()["leak"]), rel=0.15)


def test_a_spike_has_its_own_seconds_and_its_own_flame_graph(box):
    spiked = box["spiked"]
    (incident,) = [event for event in spiked.rows("events") if event["kind"] == "incident"]
    rows = [row for row in spiked.profile("--from", incident["from"], "--to", incident["to"]) if row["comm"] != "perfmote"]
    assert incident["cause"] == "cpu" and weight(rows, "compute") >= 0.9 * weight(rows)
    assert weight(rows, "compute") >= 0.9 * weight(spiked.profile(), "compute")
    busy = [step for step in spiked.rows("timeline", "--step", "1s")[2:] if step["load"] > 0.9]
    assert 1 <= len(busy) <= 2 and seconds_of(incident["from"]) - 1 < seconds_of(busy[0]["time"]) < seconds_of(incident["to"])
    assert spiked.health()["samples_dropped"] == 0
