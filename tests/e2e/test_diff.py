"""The queries that divide by device time: diff, timeline and fleet. Exact figures come from hand-built batches."""

import json

import pytest
import wire
from fleets import COMM, SECOND, copies, counted, header, interval, opening, send
from harness import COLLECTOR, SANITIZED, Source, run, samples
from made_batches import NOON
from pytest import approx

FIRMWARES = "--label", "firmware=4.2", "--base-label", "firmware=4.1"


@pytest.fixture(scope="module")
def fleet(shared_lab):
    """Three boxes on 4.1 use 20% of a core in parse and 10% in hash. One on 4.2, for half as long and at half the
    rate of samples, uses 50% and 4%. Another on 4.2 samples cycles."""
    collector = shared_lab.collector("loads", program=SANITIZED / "perfmote-collector")
    old = [interval("old", n, {"parse": 200, "hash": 100}, firmware="4.1") for n in range(4)]
    send(collector, [copy for batch in old for copy in copies(batch, ["old-1", "old-2", "old-3"])])
    send(collector, [interval("new", n, {"parse": 250, "hash": 20}, period=2 * 10**7, firmware="4.2") for n in range(2)])
    send(collector, [interval("pmu", 0, {"parse": 100}, event="cycles", firmware="4.2") ,interval("other-pmu", 0, {"parse": 100}, event="cycles")])
    yield collector
    collector.stop()


def changes(source, *flags):
    return {row["function"]: row for row in source.rows("diff", *flags)}


def test_diff_divides_weights_by_device_time(fleet):
    rows = changes(fleet, *FIRMWARES)
    assert list(rows) == ["parse", "main", "hash"]
    assert [rows["parse"][key] for key in ("base_self", "self", "self_change")] == approx([0.2, 0.5, 0.3])
    assert rows["hash"]["self_change"] == approx(-0.06)
    assert (rows["main"]["self_change"], rows["main"]["total_change"]) == approx((0, 0.24))
    assert (rows["parse"]["base_samples"], rows["parse"]["samples"], rows["parse"]["unit"]) == (2400, 500, "cores")
    assert changes(fleet, "--device", "new", "--base-device", "old-2")["parse"]["self_change"] == approx(0.3)


def test_diff_is_the_same_in_the_terminal_and_the_api(fleet):
    table = fleet.text("diff", *FIRMWARES, "--limit", "2")
    assert [line.split()[0] for line in table.splitlines()[1:3]] == ["+30.00%", "-6.00%"]
    assert "Base:      100.00M, from 100 samples" in fleet.text("diff", "--device", "pmu", "--base-device", "other-pmu")
    assert "30.00%, from 3600 samples in 120.0s of 3 devices" in table and "Also sampled: cycles" in table
    assert Source("--data", fleet.data).text("diff", *FIRMWARES, "--limit", "2") == table
    assert fleet.text("diff", *FIRMWARES, "--format", "folded").splitlines() == [
        f"app;main;parse {4 * SECOND} {10 * SECOND}", f"app;main;hash {2 * SECOND} {8 * SECOND // 10}"]


def test_two_ranges_compare_and_idle_time_counts(lab):
    collector = lab.collector()
    send(collector, [interval("box", n, {"parse": 100} if n != 1 else {}) for n in range(4)])
    at = [str(NOON // SECOND + offset) for offset in (1, 19, 21, 39)]
    row = changes(collector, "--base-from", at[0], "--base-to", at[1], "--from", at[2], "--to", at[3])["parse"]
    assert (row["base_self"], row["self"]) == approx((0.05, 0.1))


@pytest.mark.parametrize("flags, status, words", [
    (("diff",), 2, "needs a base"),
    (("profile", "--base-device", "a"), 2, "for diff and verdict only"),
    (("diff", "--base-from", "1h", "--base-to", "2h"), 2, "swap base-from and base-to"),
    (("diff", "--base-label", "firmware=3"), 1, "the base was not sampled"),
    (("diff", "--device", "pmu", "--base-device", "new"), 1, "the base was not sampled on cycles"),
    (("timeline", "--step", "1ms"), 2, "1s or more"),
    (("health", "--step", "1m"), 2, "timeline, counters, series, drops and vitals only"),
])
def test_what_cannot_be_answered_says_why(fleet, flags, status, words):
    assert words in run(COLLECTOR, "query", *flags, *fleet.flags, status=status).stderr


def test_the_timeline_and_the_fleet_give_the_load_of_one_device(fleet):
    steps = fleet.rows("timeline")
    assert [step["load"] for step in steps] == approx([0.36, 0.36, 0.3, 0.3])
    assert (steps[0]["time"][:19], steps[0]["span_ns"], steps[0]["device_ns"]) == ("2026-03-01T12:00:00", 10 * SECOND, 40 * SECOND)
    assert [step["user"] for step in fleet.rows("timeline", "--step", "1h", "--label", "firmware=4.1")] == approx([0.3])
    assert [(step["load"], step["unit"]) for step in fleet.rows("timeline", "--event", "cycles")] == [(1e8, "per_second")]
    assert {row["device"]: row["load"] for row in fleet.rows("fleet")} == approx({"new": 0.54, "old-1": 0.3, "old-2": 0.3, "old-3": 0.3, "pmu": 1e8, "other-pmu": 1e8})
    assert [(row["value"], row["devices"]) for row in fleet.rows("labels")] == [("4.1", 3), ("4.2", 2)]


def test_losses_are_summed_over_devices(lab):
    collector = lab.collector()
    send(collector, [copy for n in (0, 2) for copy in copies(interval("a", n, {"parse": 10}), "ab")] + [interval("c", 0, {"parse": 10})])
    (losses,) = collector.rows("losses")
    assert (losses["devices"], losses["samples_seen"], losses["batches_missing"], losses["dropped"]) == (3, 70, 2, {"batch_missing": 20})
    assert [row["load"] for row in collector.rows("fleet")] == approx([0.01] * 3)


def test_counters_are_summed_by_step(lab):
    collector = lab.collector()
    send(collector, [counted("box", n, running=0.5, start_ns=NOON - SECOND) for n in range(4)])
    rows = collector.rows("counters", "--event", "cycles", "--step", "20s")
    assert [(row["value"], row["scaled"], row["coverage"], row["span_ns"]) for row in rows] == [(10000, 20000, 0.5, 20 * SECOND)] * 2


def test_a_flame_graph_of_any_width_has_a_bounded_size_and_exact_totals(lab):
    count = 30000
    profile = f"""profile {{ event: "cpu-clock" period: 1 modules {{ kind: USER name: "app" }} tasks {{ comm: "app" }}
        stack_shared: {[0] * count} stack_fresh: {[1] * count} frame_module: {[0] * count} frame_offset_delta: {[1] * count}
        row_user_stack_delta: {[1] * count} row_kernel_stack: {[0] * count} row_task: {[0] * count} row_cpu: {[0] * count}
        row_samples: {[2] * 100 + [1] * (count - 100)} }} health {{ samples_seen: {count + 100} }}"""
    collector = lab.collector()
    send(collector, [wire.compose(opening(0, NOON, {}) + profile, **header("box", 0, items=count + 100, items_total=count + 100))])
    flame = json.loads(collector.text("profile", "--format", "flame"))
    assert (len(flame["nodes"]), flame["nodes_omitted"]) == (101, count - 100)
    assert flame["nodes"][0] == [-1, 0, count + 100] and {(parent, weight) for parent, _, weight in flame["nodes"][1:]} == {(0, 2)}


def test_the_real_agents_firmwares_differ_by_the_function_that_was_added(firmwares):
    rows = firmwares.rows("diff", *FIRMWARES, "--comm", COMM)
    assert rows[0]["function"] == "heavy" and rows[0]["base_self"] == 0 and rows[-1]["self_change"] < 0


def test_the_flame_graph_and_the_timeline_hold_every_sample_of_the_real_agent(firmwares):
    flame = json.loads(firmwares.text("profile", "--comm", "bpf_lab", "--format", "flame"))
    rows = firmwares.profile("--comm", "bpf_lab")
    weight = sum(row["weight"] for row in rows)
    assert (flame["sides"][0]["samples"], sum(node[2] for node in flame["nodes"] if node[0] < 0)) == (samples(rows), weight)
    assert {frame["kind"] for frame in flame["frames"]} == {"process", "user", "kernel", "bpf"}
    steps = firmwares.rows("timeline", "--comm", "bpf_lab")
    assert samples(steps) == samples(rows) and sum(step["device_ns"] for step in steps) == flame["sides"][0]["device_ns"]
