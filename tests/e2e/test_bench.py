"""The benchmark's verdicts, on parts that measure nothing."""

import os
import sys

from harness import ROOT, run


def bench(*rows, status, **variables):
    program = f"import parts, figures; parts.run_parts({{'part': lambda lab: [figures.show(*row) for row in {rows!r}]}}, {{}}, [])"
    return run(sys.executable, "-B", "-c", program, cwd=ROOT / "tests/bench", env=os.environ | {"BENCH_SCALE": ""} | variables, status=status)


def test_the_benchmark_fails_on_a_miss_and_names_it():
    met, missed = ("Speed", "3", "", "2", True), ("Size", "3", "", "2", False)
    assert "2 (met)" in bench(met, status=0).stdout
    assert bench(missed, met, status=1).stderr == "This target was missed: Size\n"
    assert "has a target and no verdict" in bench(met[:4], status=1).stderr


def test_the_benchmark_judges_no_target_under_other_conditions_than_its_own():
    for said in bench(("Day", "3", "", "9", True, "it is for 100 devices"), status=0), bench(("Day", "3", "", "9", True), status=0, BENCH_SCALE="0.1"):
        assert "(met)" not in said.stdout and "did not judge: 1" in said.stdout
