"""--also-sample: a second profile, with a ledger and a rate of its own."""

import json
import os
import re
import signal

import pytest
import wire
from harness import AGENT, CACHE, CPUS, WORKLOADS, Source, eventually, run, samples

RELEASED_COLLECTOR = CACHE / "release-a376283/perfmote-collector"
FAULTS = 60000


def planned(*flags):
    return json.loads(run(AGENT, "plan", "--json", *flags).stdout)["cores"][0]


def weight(rows):
    return sum(row["weight"] for row in rows)


def assert_streams_add_up(health):
    for field in "samples_seen", "samples_stored", "samples_dropped":
        assert sum(stream[field] for stream in health["streams"].values()) == health[field]


@pytest.fixture(scope="module")
def two_events(shared_lab):
    agent = shared_lab.agent("--interval", "300ms", "--sample-event", "cpu-clock", "--also-sample", "page-faults/period=50/", "--unwind", "fp")
    run("taskset", "-c", CPUS[0], WORKLOADS / "kernel_faults", FAULTS)
    run(WORKLOADS / "split", 1)
    agent.stop()
    return agent


def test_each_event_has_its_true_weight_in_either_store_and_after_a_roll_up(two_events, store):
    assert "page-faults with a period of 50" in two_events.log
    store.put(two_events.output.read_bytes())
    for _ in range(2):
        assert weight(store.profile("--event", "page-faults", "--comm", "kernel_faults")) == pytest.approx(FAULTS, rel=0.01)
        assert weight(store.profile("--event", "cpu-clock", "--comm", "split")) == pytest.approx(1e9, rel=0.1)
        health = store.health()
        assert_streams_add_up(health)
        assert {event: stream["samples_stored"] for event, stream in health["streams"].items()} == {
            event: samples(store.profile("--event", event, "--idle")) for event in ("cpu-clock", "page-faults")}
        (count,) = store.rows("series")
        assert (count["series"], count["unit"], count["rule"]) == ("page-faults", "events", "add")
        assert count["value"] == pytest.approx(weight(store.profile("--event", "page-faults", "--idle")), abs=50 * os.cpu_count())
        assert "This is cpu-clock alone. Also sampled: page-faults" in store.text("profile")
        if "--data" in store.flags:
            store.compact("--keep-detail", "0")


def test_a_ring_that_overflows_costs_only_its_own_event(lab):
    agent = lab.agent("--unwind", "fp", "--sample-event", "cpu-clock", "--also-sample", "page-faults/period=1/")
    sampler = agent.pids()[1]
    os.kill(sampler, signal.SIGSTOP)
    run("taskset", "-c", CPUS[0], WORKLOADS / "kernel_faults", FAULTS)
    os.kill(sampler, signal.SIGCONT)
    agent.status()
    run("taskset", "-c", CPUS[0], WORKLOADS / "kernel_faults", 10)  # the kernel reports a loss with the next sample
    lost = {stream["event"]: stream["samples_lost"] for stream in agent.status()["streams"]}
    agent.stop()
    health = agent.health()
    assert_streams_add_up(health)
    assert lost["cpu-clock"] == health["streams"]["cpu-clock"]["samples_dropped"] == 0
    assert health["streams"]["page-faults"]["dropped"]["kernel_ring_full"] >= lost["page-faults"] > 0.9 * FAULTS
    assert health["streams"]["page-faults"]["samples_seen"] == pytest.approx(agent.rows("series")[0]["value"], abs=os.cpu_count())
    assert "were dropped" not in agent.text("profile") and "were dropped" in agent.text("profile", "--event", "page-faults")


@pytest.mark.skipif(not RELEASED_COLLECTOR.exists(), reason="this checkout does not have the commit a376283 to build")
def test_a_box_keeps_what_its_collector_is_too_old_for_and_says_why(lab):
    old = lab.collector(program=RELEASED_COLLECTOR)
    flags = "--collector", old.url, "--interval", "300ms", "--state-dir", lab.folder / "state"
    agent = lab.agent(*flags, "--also-sample", "page-faults")
    agent.state = lab.folder / "state"
    eventually(lambda: "is too old for batches with several profiles; upgrade it" in agent.status().get("trouble", ""))
    agent.stop()
    seen = int(re.search(r"(\d+) samples seen, 0 delivered, 0 dropped", agent.log)[1])

    plain = lab.agent(*flags, "--device", "plain")
    eventually(lambda: samples(old.profile("--idle", "--device", "plain")))
    plain.stop()
    old.stop()

    new = lab.collector(port=old.port)
    lab.agent(*flags, "--device", "plain")
    eventually(lambda: [row for row in new.rows("health") if row["streams"] and row["samples_stored"] == seen])


def test_a_collector_gives_no_verdict_on_a_format_that_it_does_not_know(lab, two_events):
    batch = wire.split(two_events.output.read_bytes())[0]
    batch.version = 3
    connection = wire.connect(lab.collector())
    connection.request("POST", "/v1/batches", bytes(batch))
    answer = connection.getresponse()
    assert answer.status == 400 and b"upgrade" in answer.read() and "Perfmote-Refused" not in answer.headers
    connection.close()


@pytest.mark.parametrize("spelling, expected", [
    ("page-faults", {"event": "page-faults", "period": 101}),
    ("page-faults/freq=49/", {"event": "page-faults", "frequency": 49}),
    ("page-faults/period=100/u", {"event": "page-faults:u", "period": 100}),
    ("cortex-a53/event=0x03,period=5000/", {"event": "cortex-a53/event=0x03/", "period": 5000}),
    ("cortex-a53/period=5000,event=0x03/", {"event": "cortex-a53/event=0x03/", "period": 5000}),
])
def test_the_rate_is_written_as_for_perf(spelling, expected):
    assert planned("--pmu", "cortex-a53", "--also-sample", spelling)["also_sampled"] == [expected]


@pytest.mark.parametrize("events, cause", [("page-fautls", "page-faults"), ("faults/period=0/", "period="), ("faults,faults/freq=9/", "twice"),
                                           ("faults/period=5,freq=5/", "give one"), ("faults,cs,migrations,minor-faults,major-faults", "at most 4")])
def test_a_wrong_request_is_refused_with_its_cause(events, cause):
    assert re.search(f"--also-sample: .*{cause}", run(AGENT, "plan", "--also-sample", events, status=2).stderr)


def test_an_event_takes_a_counter_of_its_own_or_is_left_out():
    core = planned("--pmu", "cortex-a53", "--counters", 2, "--also-sample", "cache-misses,branch-misses,instructions,cycles", "--event", "branches")
    assert [also["event"] for also in core["also_sampled"]] == ["cache-misses", "branch-misses"]
    assert {item["name"] for item in core["left_out"]} == {"instructions", "cycles", "branches"}


def test_other_events_cost_the_main_one_none_of_its_stack_and_a_burst_is_weighed_where_it_happened(lab):
    flags = "--also-sample", "page-faults,faults,context-switches/period=11/"
    alone, beside = (json.loads(run(AGENT, "plan", "--json", *more).stdout) for more in ((), flags))
    assert beside["capacity"]["stack_copy_bytes"] == alone["capacity"]["stack_copy_bytes"] > 0
    assert beside["cores"][0]["also_sampled"] == [{"event": "page-faults", "period": 101}, {"event": "context-switches", "period": 11}]
    agent = lab.agent(*flags, "--unwind", "auto")
    run("taskset", "-c", CPUS[0], WORKLOADS / "kernel_faults", 4000)
    agent.stop()
    assert weight(agent.profile("--event", "page-faults", "--comm", "kernel_faults")) == pytest.approx(4000, rel=0.06)


def test_the_rows_of_health_add_up_where_one_run_sampled_a_single_event(lab, two_events):
    plain = lab.agent()
    run(WORKLOADS / "split", 0.2)
    plain.stop()
    table = Source("--file", plain.output, "--file", two_events.output).text("health")
    (device, *parts) = [int(seen) for seen in re.findall(r"(?m)^ *\S+(?: \S+)*  +(\d+) ", table)]
    assert len(parts) == 3 and sum(parts) == device and parts[-1] == plain.health()["samples_seen"]
