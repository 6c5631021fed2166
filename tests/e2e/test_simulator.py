"""A short run of the simulator in tests/sim. `make sim` is the long one."""

from harness import SANITIZED, run


def test_every_promise_holds_through_300_seeds_in_which_every_fault_occurs():
    result = run(SANITIZED / "sim", 300, status=None)
    assert result.returncode == 0, result.stdout + result.stderr
    verdict, *tallies = result.stdout.splitlines()
    assert verdict == "300 seeds passed"
    assert tallies and not [line for line in tallies if line.endswith(" 0")]


def test_a_seed_gives_the_same_life_every_time():
    assert len({run(SANITIZED / "sim", 20, 7).stdout for _ in range(2)}) == 1
