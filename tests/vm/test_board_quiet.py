"""A quiet box sends less often. The board's time follows its instructions, so the load on this machine leaves it idle."""

import pytest
from harness import samples, through

SCRIPT = """
start_agent --unwind fp
sleep 52
split 1
sleep 9
echo @step sent; wget -qO- "$COLLECTOR/api/v1/profile?device=$BOARD&comm=split&format=folded"
stop_agent
"""


@pytest.fixture(scope="module")
def box(rack):
    rack.boot("start_agent --unwind fp --interval 1s; split 0.1; sleep 4; stop_agent", cpus=1)  # sends the symbols
    return rack.boot(SCRIPT, cpus=1, icount=True, pmu=False)


def test_batches_grow_longer_and_work_is_sent_at_the_next_check(box):
    spans = [round(row["device_ns"] / 1e10) * 10 for row in box.rows("timeline", "--step", "1s", "--idle")]
    assert spans[:3] == [10, 20, 30], spans
    assert "heavy" in box.steps()["sent"]


def test_nothing_is_lost_or_blurred(box):
    health = box.health()
    assert (health["samples_dropped"], health["batches_missing"]) == (0, 0) and health["samples_stored"] > 99 * 60
    assert samples(box.profile(), through("main", "run_round")) == pytest.approx(99, rel=0.1)
    assert 1 <= len([step for step in box.rows("timeline", "--step", "1s") if step["load"] > 0.3]) <= 2
