"""`query outliers`, `diff --base-rest` and the orders of `fleet`, on simulated fleets."""

import random

import pytest
from fleets import send
from simulated import MIX, ask, box, varied


def healthy(dice, count):
    """Boxes differ by 30% in load, and by 10% in each function."""
    return {f"edge-{n}": {name: load * dice.lognormvariate(0, 0.1) for name, load in varied(dice, 0.3).items()} for n in range(count)}


def serve(lab, dice, fleet):
    collector = lab.collector()
    send(collector, [box(dice, name, loads) for name, loads in fleet.items()])
    return collector


def test_the_box_that_does_something_else_comes_first_and_a_busier_one_is_not_listed(lab):
    dice = random.Random(1)
    fleet = healthy(dice, 1000)
    fleet["edge-417"]["work_9"] *= 4
    fleet["edge-5"] = {name: 5 * load for name, load in fleet["edge-5"].items()}
    collector = serve(lab, dice, fleet)
    (odd,) = collector.rows("outliers")
    assert (odd["device"], odd["function"]) == ("edge-417", "work_9")
    assert (odd["load"], odd["typical_load"]) == pytest.approx((fleet["edge-417"]["work_9"], MIX["work_9"]), rel=0.1)
    most = collector.rows("diff", "--device", "edge-417", "--base-rest")[0]
    assert most["function"] == "work_9" and most["base_self"] == pytest.approx(MIX["work_9"], rel=0.05)
    assert [row["device"] for row in collector.rows("fleet", "--sort", "load", "--limit", "1")] == ["edge-5"]


@pytest.mark.parametrize("count", [2, 4, 10, 1000])
def test_a_healthy_fleet_has_none(lab, count):
    dice = random.Random(count)
    assert ask(serve(lab, dice, healthy(dice, count)), "outliers") == []
