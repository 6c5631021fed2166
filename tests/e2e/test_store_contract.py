"""What every kind of store must do, and what a cluster must do besides."""

import json
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import wire
from clickhouse import Cluster, free_ports
from fleets import interval
from harness import COLLECTOR, SANITIZED, Source, eventually, run, samples
from made_batches import NOON, chunk, measurements
from stored import DAY, FLEET, NOW, SECOND, Store, answers, load_event, rich, stamp, table

START = NOON // SECOND
PROGRAM = COLLECTOR if "CHDB" in os.environ else SANITIZED / "perfmote-collector"
needs_shards = pytest.mark.skipif("CHDB" in os.environ, reason="chdb is one server, with no users")


def serve(lab, store, name="data", flags=(), program=PROGRAM):
    return lab.collector(name, program=program, flags=(*(store.flags if "--clickhouse" in store.flags else ()), *flags))


def test_a_real_run_counts_once_in_any_order(store, recording):
    batches = wire.split(recording.output.read_bytes())
    sent = batches * 2
    random.Random(1).shuffle(sent)
    assert f"{len(batches)} batches stored, {len(batches)} already there" in store.put(*sent)
    assert " 0 batches stored" in store.put(*batches)
    assert answers(store) == answers(recording)
    assert samples(store.profile("--idle")) == sum(batch.items for batch in batches if batch.kind == wire.MEASUREMENTS)


def test_gaps_ranges_and_a_step_of_the_clock(store):
    store.put(rich(0), rich(1), rich(3), rich(4, seconds=START - 5 * DAY), rich(5), rich(6))
    health = store.health()
    assert (health["batches"], health["batches_missing"], health["dropped"]) == (6, 1, {"batch_missing": 5, "kernel_ring_full": 7})
    later = "--from", stamp(START + 25), "--to", stamp(START + 45)
    health = store.health(*later)
    assert (health["batches"], health["batches_missing"], health["cpu_ns"]) == (2, 0, 1000)
    hole = store.health("--from", stamp(START + 12), "--to", stamp(START + 18))
    assert (hole["batches"], hole["batches_missing"], hole["cpu_ns"]) == (0, 1, 2000)
    rows = store.profile(*later)
    assert (samples(rows), sum(row["weight"] for row in rows)) == (10, 1008)
    assert [row["value"] for row in store.rows("counters", *later, "--scope", "system")] == [10, 12]
    assert [(row["count"], row["counters"]) for row in store.rows("branches", *later)] == [(6, {"misses": 4})]
    store.put(rich(2))
    assert store.health()["batches_missing"] == 0


def test_load_is_by_step_device_and_event_before_and_after_tidying(store):
    store.put(*(interval(device, sequence, {"parse": count}) for device, count in (("a", 100), ("b", 300)) for sequence in (0, 1, 3)),
              interval("c", 0, {"parse": 100}, event="cycles"))
    for _ in range(2):
        assert {row["device"]: row["load"] for row in store.rows("fleet")} == pytest.approx({"a": 0.1, "b": 0.3, "c": 1e8})
        for step, device_seconds in ("10s", [20, 20, 20]), ("1h", [60]):
            steps = [row for row in store.rows("timeline", "--event", "cpu-clock", "--step", step) if row["device_ns"]]
            assert [row["device_ns"] // SECOND for row in steps] == device_seconds
            assert [row["load"] for row in steps] == pytest.approx([0.2] * len(steps))
        store.compact()


def test_a_request_with_a_conflict_stores_nothing(lab, store):
    collector = serve(lab, store)
    assert wire.post(collector, measurements(0))[0] == 200
    status, text = wire.post(collector, measurements(1), measurements(0, firmware="2"))
    assert status == 400 and b"a different batch" in text
    assert collector.health()["batches"] == 1
    assert wire.post(collector, measurements(1), measurements(1))[0] == 200
    assert samples(collector.profile()) == 10
    collector.stop()


def test_names_come_from_the_richest_whole_table(store):
    def leaves():
        return [row["stack"][-1] for row in store.profile()]

    store.put(measurements(), chunk("late", 32, index=1))
    assert leaves() == ["app+0x20"]
    store.put(chunk("early", 0, flags=0))
    assert leaves() == ["late"]
    store.put(chunk("richer", 32, source="SYMTAB", run=b"s" * 16), chunk("poorer", 32, run=b"t" * 16))
    assert leaves() == ["richer"]


def test_any_text_selects_only_its_own(store):
    names = ["it's", "back\\slash?i@#", "é') OR 1 --"]
    store.put(*(rich(0, device=name.encode(), label=name.replace("\\", "\\\\")) for name in names))
    assert [row["device"] for row in store.rows("devices")] == sorted(names)
    for name in names:
        assert samples(store.profile("--device", name)) == samples(store.profile("--label", f"site={name}")) == 5
        assert store.health("--label", f"site={name}")["device"] == name
    assert store.profile("--label", "site=it") == store.rows("devices", "--device", "it") == []


def test_retention_keeps_events_longest_and_the_books_balanced(store):
    old = [rich(sequence, seconds=NOW - 9 * DAY + 10 * sequence) for sequence in range(3)]
    store.put(*old, rich(3, seconds=NOW - 60), load_event(0, NOW - 40 * DAY), load_event(1, NOW - 9 * DAY), table("id", NOW - 9 * DAY))
    assert "4 batches and 0 tables deleted" in store.compact("--retention", "3d").stdout
    assert " 0 batches stored" in store.put(*old)
    assert [row["id"] for row in store.rows("events")] == [2]
    assert samples(store.profile()) == 5 and store.profile("--cpu", "0")[0]["stack"] == ["named", "named"]
    health = store.health()
    assert (health["samples_seen"], health["batches_missing"], health["dropped"]) == (6, 0, {"kernel_ring_full": 1})


def test_one_old_date_takes_only_its_own_batch(store):
    store.put(*(rich(n, NOW - 5000 + 10 * n - 60 * DAY * (n == 100)) for n in range(110)))
    store.compact("--retention", "30d")
    health = store.health()
    assert (health["samples_stored"], health["batches_missing"]) == (5 * 109, 0)
    assert store.put(rich(100, NOW - 4000 - 60 * DAY)).startswith("-: 0 batches")


@needs_shards
def test_clickhouse_drops_a_partition_that_is_past_its_limit_for_drops(lab):
    cluster = Cluster(lab, settings="<max_partition_size_to_drop>1</max_partition_size_to_drop>")
    store = Store(*cluster.new_store())
    store.put(rich(0, NOW - 60 * DAY), rich(1, NOW))
    assert "is emptying it" in store.compact("--retention", "30d").stderr
    assert store.health()["samples_stored"] == 5


def test_a_box_that_does_not_know_the_time_is_kept_from_its_arrival(store):
    store.put(rich(0, seconds=50))
    store.compact("--retention", "1d")
    assert samples(store.profile("--to", "1971-01-01")) == 5


def test_moving_from_sqlite_to_clickhouse_changes_no_answer(lab, cluster, recording):
    old, new = Store("--data", lab.folder / "old"), Store(*cluster.new_store())
    rolled = [rich(sequence, seconds=NOW - 2 * DAY + 10 * sequence) for sequence in range(1, 5)]
    old.put(recording.output.read_bytes(), rich(0, seconds=NOW - 9 * DAY), *rolled, load_event(0, NOW - DAY), chunk("late", 32, index=1))
    old.fill(recording.output, 2, 40, NOW - DAY)
    old.compact("--keep-detail", "0", "--retention", "5d", "--audit-retention", "3650d")
    old.put(chunk("late", 32, index=1, run=b"s" * 16))
    for _ in range(2):
        run(COLLECTOR, "copy", *old.flags, *new.flags)
    assert " 0 batches stored" in new.put(*rolled)
    for each in old, new:
        each.put(chunk("early", 0, flags=0, run=b"s" * 16))
    assert answers(new) == answers(old) and any("late" in row["stack"] for row in new.profile())


def test_clickhouse_counts_a_batch_once_that_two_collectors_take_at_once(lab, cluster):
    store = Store(*cluster.new_store())
    collectors = [serve(lab, store, name, program=COLLECTOR) for name in "ab"]
    batches = [replace(rich(0), device=b"box-%d" % number) for number in range(6)]
    with ThreadPoolExecutor(2) as pool:
        assert [status for status, _ in pool.map(lambda collector: wire.post(collector, *batches), collectors)] == [200, 200]
    # Whether or not they raced, each row is now there again.
    local = f"{store.flags[1].rsplit('/', 1)[1]}.batches_local"
    for number in range(len(cluster.ports)):
        cluster.sql(f"INSERT INTO {local} SELECT * FROM {local}", number)
    assert samples(collectors[0].profile()) == 30
    assert [(row["batches"], row["samples_stored"]) for row in collectors[1].rows("health")] == [(1, 5)] * 6


@needs_shards
def test_clickhouse_shards_lose_nothing_when_a_collector_is_killed_in_mid_stream(lab, cluster, recording):
    store = Store(*cluster.new_store())
    database = store.flags[1].rsplit("/", 1)[1]
    victim = serve(lab, store, "victim", program=COLLECTOR)
    survivor = serve(lab, Store("--clickhouse", cluster.urls(database, reverse=True)), "survivor", program=COLLECTOR)
    # While the survivor is stopped the stream cannot end, and what the victim has taken does get stored.
    survivor.process.send_signal(signal.SIGSTOP)
    fleet = lab.start(FLEET, recording.output, f"{victim.port},{survivor.port}", 0, 8, 80, START, stderr=subprocess.PIPE)
    eventually(lambda: int(cluster.sql(f"SELECT count() FROM {database}.batches")))
    victim.stop(-signal.SIGKILL, signal.SIGKILL)
    survivor.process.send_signal(signal.SIGCONT)
    sent = json.loads(fleet.communicate(timeout=200)[1])
    assert fleet.returncode == 0 and sent["retried"] and sent["batches"] == 640
    assert samples(survivor.profile("--idle")) == sent["samples"]
    assert [(row["batches"], row["batches_missing"], row["dropped"]) for row in survivor.rows("health")] == [(80, 0, {})] * 8
    assert all(int(cluster.sql(f"SELECT count() FROM {database}.batches_local", number)) for number in range(2))


@needs_shards
def test_clickhouse_with_a_shard_down_refuses_and_then_recovers(lab, cluster):
    collector = serve(lab, Store(*cluster.new_store()))
    batches = [replace(rich(0), device=b"box-%d" % number) for number in range(6)]
    assert wire.post(collector, *batches[:3])[0] == 200
    cluster.servers[0].kill()
    cluster.servers[0].wait()
    try:
        assert wire.post(collector, *batches)[0] == 503
        assert wire.request(collector, "GET", "/api/v1/profile")[0] == 500
    finally:
        cluster.servers[0] = cluster.launch(0)
        cluster.await_ready(0)
    eventually(lambda: wire.post(collector, *batches)[0] == 200)
    assert samples(collector.profile()) == 30
    collector.stop()


@needs_shards
def test_clickhouse_mistakes_are_named_and_a_password_is_not(cluster):
    def refusal(*arguments):
        return run(COLLECTOR, *arguments, status=1).stderr

    one = f"127.0.0.1:{cluster.ports[0]}"
    store = Store(*cluster.new_store())
    assert "has no store" in refusal("query", "devices", *store.flags)
    assert "the URL of every one" in refusal("import", "--clickhouse", f"http://{one}", "-")
    assert "no http://" in refusal("query", "devices", "--clickhouse", one)
    assert "not a database's name" in refusal("query", "devices", "--clickhouse", f"http://{one}/a;b")
    for address, cause in (one, "answered 401"), (f"127.0.0.1:{free_ports(1)[0]}", "cannot reach"):
        text = refusal("query", "devices", "--clickhouse", f"http://collector:hunter2@{address}")
        assert cause in text and "hunter2" not in text
    store.put(rich(0))
    assert samples(Source("--clickhouse", store.flags[1].replace("//", "//collector:open-sesame@")).profile()) == 5
    cluster.sql(f"INSERT INTO {store.flags[1].rsplit('/', 1)[1]}.format VALUES (99)")
    assert "version 99" in refusal("query", "devices", *store.flags)
