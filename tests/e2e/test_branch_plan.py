"""The groups that would ask a PMU for branch stacks and branch counters, held to the kernel's rules."""

import itertools
import json

import pytest
from harness import AGENT, WORKLOADS, run, samples

USER, KERNEL, HYPERVISOR, ANY, CALLS, RETURNS, _, _, _, _, CONDITIONAL, CALL_STACK = (1 << bit for bit in range(12))
COUNTERS = 1 << 19
MODES = USER | KERNEL | HYPERVISOR


def core(*flags, model="sierra-forest"):
    return json.loads(run(AGENT, "plan", "--json", "--pmu", model, *flags).stdout)["cores"][0]


def left_out(planned):
    return {item["name"]: item["reason"] for item in planned["branches"]["left_out"]}


def slots(planned):
    return [member["event"] for member in planned["branches"]["group"] if "slot" in member]


def assert_the_kernel_would_open(group):
    """The checks of perf_copy_attr and intel_pmu_hw_config in Linux 6.12, with four counters that log."""
    logging = [member for member in group if member["branch_sample_type"] & COUNTERS]
    assert group[0]["branch_stack"] and group[0]["branch_sample_type"] & ~(MODES | COUNTERS)
    assert [member.get("slot") for member in logging] == list(range(len(logging))) and len(logging) <= 4
    assert all(member["config"] & ~0xFFFF == 0 and member["type"] != 1 for member in logging)
    for member in group:
        assert not member["branch_sample_type"] & CALL_STACK
        assert member["branch_stack"] == bool(member["branch_sample_type"] & ~MODES)
    assert all(member["branch_sample_type"] in (0, COUNTERS) for member in group[1:])


@pytest.mark.parametrize("model", ["sierra-forest", "granite-rapids"])
def test_every_mix_of_events_gives_a_group_that_the_kernel_would_open(model):
    events = "cycles", "branch-misses", "r01c2", "cs", "r010000c0", "ref-cycles", "instructions", "r20d1"
    for size in 1, 3, 8:
        for chosen in itertools.islice(itertools.combinations(events, size), 12):
            planned = core("--branch-counters", ",".join(chosen), "--sample-metric", "ipc", model=model)
            assert_the_kernel_would_open(planned["branches"]["group"])
            assert sorted([*slots(planned), *left_out(planned)]) == sorted(chosen)


def test_slots_follow_the_group_and_what_cannot_log_has_its_reason():
    planned = core("--branch-counters", "branch-misses,cs,r010000c0,cycles,ref-cycles,r01c2,instructions,r20d1", "--sample-metric", "ipc")
    assert slots(planned) == ["cycles", "branch-misses", "r01c2", "instructions"] and planned["branches"]["counter_width"] == 2
    assert len(planned["branches"]["group"]) == 4  # the metric reads two of those that log
    reasons = left_out(planned)
    assert "cmask" in reasons["r010000c0"] and "slot" in reasons["r20d1"]
    assert "a counter that logs" in reasons["cs"] and "a counter that logs" in reasons["ref-cycles"]


def test_metrics_are_planned_around_the_counters_that_log():
    """These two can use only the first four counters, which are the ones that log."""
    flags = "--event", "r01d1,r02d1"
    groups = [core(*flags, "--branch-counters", events, model="granite-rapids")["groups"] for events in ("rc4", "rc4,rc5,rc0")]
    assert [len(each) for each in groups] == [1, 2]
    assert len(core(*flags, "--branch-counters", "rc4,rc5,rc0,rc2", model="granite-rapids")["left_out"]) == 2


@pytest.mark.parametrize("words, bits", [("any", ANY), ("user", ANY | USER), ("Calls, returns,kernel", CALLS | RETURNS | KERNEL),
                                         ("conditional", CONDITIONAL)])
def test_the_filter(words, bits):
    assert [member["branch_sample_type"] for member in core("--branch-filter", words)["branches"]["group"]] == [bits]


def test_a_wrong_word_is_refused_with_the_right_one():
    assert "returns" in run(AGENT, "plan", "--branch-filter", "retruns", status=2).stderr
    assert "branch-misses" in run(AGENT, "plan", "--pmu", "intel", "--branch-counters", "branch-mises", status=2).stderr


def test_a_core_may_lack_the_counters_or_the_stacks_too():
    planned = core("--branch-counters", "branch-misses", model="skylake")
    assert planned["branches"]["stacks"] and "logs no events" in left_out(planned)["branch-misses"]
    assert "records none" in left_out(core("--branches", model="cortex-a53"))["branch stacks"]


def test_without_them_the_agent_says_so_once_and_samples(lab):
    agent = lab.agent("--branches", "--branch-counters", "branch-misses", "--sample-event", "cpu-clock", "--interval", "100ms")
    run(WORKLOADS / "split", 0.4)
    agent.stop()
    assert agent.log.count("branch") == 1 and "branch stacks are left out" in agent.log
    assert {"branches", "branch_counters"} <= set(agent.rows("devices")[0]["limitations"])
    assert samples(agent.profile("--comm", "split")) > 10
