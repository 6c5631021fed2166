"""Where a process took the memory that it holds, against its resident size."""

import time
from pathlib import Path

import pytest
from troubles import NAME, figures, start, weight


def retained(source, *filters):
    return source.profile("--event", "retained", *filters)


@pytest.mark.parametrize("way", ["brk", "mmap", "huge"])
def test_the_leak_is_blamed_and_not_what_is_given_back(lab, way):
    if way == "huge" and "[never]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text():
        pytest.skip("this machine has no transparent huge pages")
    agent = lab.agent("--growth", NAME, "--interval", "1s")
    (grown,) = figures(start(lab, way, 5))
    agent.stop()
    rows = retained(agent)
    assert weight(rows, "keep_session") >= 0.9 * weight(rows) and weight(rows) == pytest.approx(grown, rel=0.15)


def test_a_range_has_what_was_held_at_its_end_and_an_exit_leaves_nothing(lab, store):
    agent = lab.agent("--growth", NAME, "--interval", "300ms")
    leaker = start(lab, "mmap", 3)
    (grown,) = figures(leaker)
    time.sleep(0.7)
    held, before = time.time() - 0.35, agent.output.read_bytes()
    leaker.stdin.close()
    leaker.wait()
    agent.stop()
    assert retained(agent) == [] and weight(retained(agent, "--to", held)) == pytest.approx(grown, rel=0.25)
    steps = agent.rows("timeline", "--event", "retained", "--step", "1s", "--to", held)
    assert {step["unit"] for step in steps} == {"bytes"} and steps[0]["load"] < steps[-1]["load"] == weight(retained(agent, "--to", held))
    store.put(before)
    whole = retained(store)
    assert weight(whole) == pytest.approx(grown, rel=0.25)
    assert "bytes" in store.text("profile", "--event", "retained") and "retained" not in store.text("profile", "--format", "folded")
