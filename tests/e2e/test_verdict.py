"""`query verdict`: on simulated fleets whose truth is known, and on the manual's recipe with a real program."""

import json
import os
import random
import re

import pytest
from fleets import send
from harness import AGENT, COLLECTOR, ROOT, WORKLOADS, run
from simulated import MIX, ask, box, seeded, varied

FEW = dict(list(MIX.items())[:5])


def serve(lab, batches):
    collector = lab.collector(flags=("--device-rate", "off"))
    send(collector, batches)
    return collector


def judge(collector, seed, threshold):
    return ask(collector, "verdict", device=f"new{seed}", base_device=f"old{seed}", threshold=threshold)


def test_equal_fleets_are_seldom_a_regression_and_the_intervals_hold_the_truth(lab):
    collector = serve(lab, [box(dice, f"{side}{seed}", varied(dice, 0.3, FEW)) for seed, dice in seeded(range(1000))
                            for side in ("old", "new") for _ in range(dice.randint(3, 12))])
    answers = [judge(collector, seed, 0) for seed in range(1000)]
    regressions = sum(verdict["verdict"] == "regression" for verdict, *_ in answers)
    covered = sum(verdict["low"] <= 0 <= verdict["high"] for verdict, *_ in answers)
    blamed = sum(any(line["significant"] for line in lines) for _, *lines in answers)
    print(f"{regressions} regressions, {covered} covered, {blamed} with a function blamed")
    assert regressions <= 50 and 930 <= covered <= 985 and blamed <= 50


def test_a_function_that_adds_five_percent_is_named_alone(lab):
    worse = {**MIX, "work_7": MIX["work_7"] + 0.05 * sum(MIX.values())}
    collector = serve(lab, [box(dice, f"{side}{seed}", varied(dice, 0.03, mix)) for seed, dice in seeded(range(100))
                            for side, mix in (("old", MIX), ("new", worse)) for _ in range(30)])
    answers = [judge(collector, seed, 3) for seed in range(100)]
    right = sum(verdict["verdict"] == "regression" and [line["function"] for line in lines if line["significant"]] == ["work_7"] for verdict, *lines in answers)
    print(f"{right} of 100")
    assert right >= 90
    assert sum(lines[1]["change"] for lines in answers) / 100 == pytest.approx(0.05, abs=0.002)


def test_each_verdict_has_its_status_and_diff_has_the_same_intervals(lab):
    dice = random.Random(1)
    sides = {"old": (1, 0.01), "same": (1, 0.01), "worse": (1.2, 0.01), "noisy": (1.04, 0.3)}
    collector = serve(lab, [box(dice, name, varied(dice, spread, {key: load * factor for key, load in MIX.items()}))
                            for name, (factor, spread) in sides.items() for _ in range(6)])
    said = {name: collector.text("verdict", "--device", name, "--base-device", "old", status=status) for name, status in (("same", 0), ("worse", 3), ("noisy", 4))}
    assert [text.split(":")[0] for text in said.values()] == ["pass", "regression", "undecided"]
    assert re.search(r"\d+ devices a side would decide it", said["noisy"])
    intervals = [{line["function"]: (line["low"], line["high"]) for line in ask(collector, kind, device="worse", base_device="old") if "function" in line}
                 for kind in ("verdict", "diff")]
    assert intervals[0] == intervals[1] and "That may be noise" in collector.text("diff", "--device", "same", "--base-device", "old")
    assert "not sampled" in run(COLLECTOR, "query", "verdict", *collector.flags, "--device", "old", "--base-device", "gone", status=1).stderr


@pytest.mark.parametrize("kind", ["diff", "verdict"])
def test_a_box_is_not_compared_with_itself(lab, kind):
    collector = serve(lab, [box(random.Random(1), "a", MIX, firmware="4.2")])
    assert "the same data" in run(COLLECTOR, "query", kind, *collector.flags, "--device", "a", "--base-label", "firmware=4.2", status=1).stderr


@pytest.mark.parametrize("work, statuses", [(1, (0, 4)), (1.18, (3,))])
def test_the_manuals_recipe_gates_a_real_program_beside_a_noisy_neighbour(lab, work, statuses):
    (recipe,) = [block for block in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/gating.md").read_text()) if "seq 10" in block]
    for side, instructions in ("old", 5 * 10**8), ("new", round(5e8 * work)):
        (lab.folder / side).mkdir()
        (lab.folder / side / "bench").write_text(f"#!/bin/sh\nexec {WORKLOADS / 'count_loop'} {instructions}\n")
        (lab.folder / side / "bench").chmod(0o755)
    lab.start("sh", "-c", f"while :; do {WORKLOADS / 'split'} 0.3; sleep 0.2; done")
    result = run("sh", "-ec", recipe, cwd=lab.folder, env={"PATH": f"{AGENT.parent}:{COLLECTOR.parent}:{os.defpath}"}, status=None)
    assert result.returncode in statuses, result.stdout + result.stderr
    verdict = json.loads(run(COLLECTOR, "query", "verdict", "--file", "new.pfm", "--base-file", "old.pfm", "--per", "run", "--json", cwd=lab.folder, status=None).stdout.split("\n")[0])
    assert (verdict["measured"], verdict["base_measured"]) == (10, 10) and verdict["change"] == pytest.approx(work - 1, abs=0.07)
    assert (lab.folder / "change.html").stat().st_size > 10000
