"""--cpu-limit on the shipped agent."""

import signal

import pytest
from harness import AGENT, WORKLOADS, eventually, run, samples


def test_the_rate_is_lowered_and_raised_again_and_weights_stay_right(lab):
    """Each page fault is a sample, so the test decides what the agent costs."""
    agent = lab.agent("--sample-event", "page-faults:k", "--period", "2", "--cpu-limit", "0.8%", "--interval", "2s")
    storm = lab.start(WORKLOADS / "kernel_faults", 10**10)
    eventually(lambda: "--cpu-limit" in agent.log, 60)  # asking for its status would cost it more
    assert agent.status()["rate_divisor"] > 1
    storm.send_signal(signal.SIGKILL)
    storm.wait()
    counted = lab.folder / "counted"
    counted.symlink_to(WORKLOADS / "kernel_faults")
    run(counted, 30000)
    eventually(lambda: "whole rate again" in agent.log, 60)
    agent.stop()
    rows = agent.profile("--comm", "counted")
    weight = sum(row["weight"] for row in rows)
    assert weight == pytest.approx(30000, rel=0.1) and samples(rows) <= weight / 4
    assert agent.health()["rate_lowered_ns"] > 0


def test_a_clocks_samples_carry_the_longer_period(lab):
    agent = lab.agent("--sample-event", "cpu-clock", "--frequency", "4000", "--cpu-limit", "0.01")
    lab.start(WORKLOADS / "split", 60)
    eventually(lambda: "--cpu-limit" in agent.log, 60)
    run(WORKLOADS / "tasks", "name", "counted", 1)
    agent.stop()
    rows = agent.profile("--comm", "counted")
    assert samples(rows) < 2400 and all(row["weight"] >= 2 * row["samples"] * 250_000 for row in rows)


@pytest.mark.parametrize("value", ["0", "101%", "1 percent", "nan", ""])
def test_a_wrong_limit_is_refused(value):
    assert "or off" in run(AGENT, "plan", "--cpu-limit", value, status=2).stderr
