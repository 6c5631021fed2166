"""Answers that were once wrong, on batches that are built by hand. tests/oracle asks the same of random fleets."""

import gzip
import json
import re
from dataclasses import replace

import wire
from fleets import SECOND, counted, interval, send
from harness import COLLECTOR, run
from made_batches import NOON
from stored import NOW, stamp

START = NOON // SECOND
TEN_YEARS = 3652 * 86400


def between(start, end):
    return "--from", stamp(START + start), "--to", stamp(START + end)


def test_two_events_are_never_added_together(store):
    store.put(*(interval("a", n, {"spin": 100}) for n in range(2)), interval("b", 0, {"fault": 900}, period=1, event="page-faults"))
    table = store.text("profile")
    assert "spin" in table and "fault\n" not in table and "200 samples" in table and "Also sampled: page-faults" in table
    folded = run(COLLECTOR, "query", "profile", *store.flags, "--format", "folded")
    assert re.fullmatch(r"app;main\S*;spin\S* 200\n", folded.stdout) and "Also sampled: page-faults" in folded.stderr
    assert {row["event"] for row in store.profile()} == {"cpu-clock", "page-faults"}
    assert "Also sampled" not in store.text("profile", "--event", "page-faults")
    assert b"page-faults" in gzip.decompress(store.text("profile", "--format", "pprof", text=False))


def test_a_hole_shows_in_the_range_where_it_happened(store):
    store.put(*(interval("a", n, {"spin": 10}) for n in [*range(10), *range(40, 50)]))
    found = {edges: store.rows("losses", *between(*edges))[0] for edges in ((1, 95), (200, 300), (405, 500))}
    assert [(row["batches_missing"], row["samples_dropped"]) for row in found.values()] == [(0, 0), (30, 300), (0, 0)]
    assert (found[200, 300]["covers_from"][11:19], found[200, 300]["covers_to"][11:19]) == ("12:01:40", "12:06:39")


def test_a_counters_step_leaves_out_its_gap(store):
    store.put(*(counted("a", n) for n in [*range(6), *range(24, 29)]))
    (row,) = store.rows("counters", "--step", "5m", "--event", "cycles")
    assert (row["scaled"] * SECOND / row["span_ns"], row["gap_ns"]) == (1000, 180 * SECOND)


def test_one_batch_from_ten_years_ahead_decides_nothing(lab, store):
    collector = lab.collector(flags=store.flags if "--clickhouse" in store.flags else ())
    start_ns = (NOW - 3600) * SECOND
    batches = [interval("a", n, {"spin": 10}, start_ns=start_ns + TEN_YEARS * SECOND * (n == 7), firmware=n == 7) for n in (*range(0, 20), 359)]
    send(collector, batches)
    (device,) = collector.rows("devices")
    assert (device["labels"], device["time_uncertain"], device["last_seen"][:19]) == ({"firmware": "False"}, False, stamp(NOW)[:19])
    assert len(collector.rows("timeline", "--from", stamp(NOW - 3700))) == 20
    assert [row["time_uncertain"] for row in collector.rows("timeline")] == [False] * 20 + [True]
    metrics = wire.request(collector, "GET", "/metrics")[1].decode()
    assert float(re.search(r'last_seen_timestamp_seconds\{device="a"\} (\S+)', metrics)[1]) == NOW


def test_a_widened_range_is_named_and_no_batch_is_on_both_sides(lab):
    collector = lab.collector(flags=("--keep-detail", "3650d"))
    send(collector, [interval("a", n, {"spin": 10}) for n in range(12)])
    assert "covers 2026" not in collector.text("profile")
    assert re.search(r"The answer covers \S+T12:00:10\S+ to \S+T12:00:30", collector.text("profile", *between(15, 25)))
    assert "The answer covers" in run(COLLECTOR, "query", "profile", *collector.flags, *between(15, 25), "--json").stderr

    def sides():
        flame = json.loads(collector.text("diff", *between(54, 120), "--base-from", stamp(START), "--base-to", stamp(START + 54), "--format", "flame"))
        return [side["samples"] for side in flame["sides"]]

    assert sides() == [70, 50]
    run(COLLECTOR, "compact", "--data", collector.data, "--keep-detail", "0")
    assert sides() == [120, 0]
    assert re.search(r"covers \S+T12:00:00\S+ to \S+T12:02:00", collector.text("profile", *between(15, 25)))


def test_boxes_with_one_name_do_not_share_an_allowance(lab):
    collector = lab.collector(flags=("--device-rate", "1K"))
    batch = interval("OpenWrt", 0, {"spin": 1})

    def post(boot, number):
        return wire.post(collector, replace(batch, run=number.to_bytes(16, "little")), headers={"Perfmote-Clock": f"{boot:032x} 1000 1000"})[0]

    assert {post(number + 1, number) for number in range(60)} == {200}
    assert {post(1, 100 + number) for number in range(60)} == {200, 429}
