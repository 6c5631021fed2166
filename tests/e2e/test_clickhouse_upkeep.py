"""Roll-ups, the cap and backups in ClickHouse. The oracle checks their answers; this checks what they cost, and their races."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import wire
from harness import COLLECTOR, eventually, run, samples
from stored import DAY, NOW, Store, answers, load_event, rich, stamp, table

MIDNIGHT = NOW // DAY * DAY
KINDS = "profile", "health", "events", "devices"


@pytest.fixture
def store(cluster):
    return Store(*cluster.new_store())


def total(cluster, store, sql):
    database = store.flags[1].rsplit("/", 1)[1]
    return sum(int(cluster.sql(sql.replace("#", database), number) or 0) for number in range(len(cluster.ports)))


def disk_bytes(cluster, store):
    return total(cluster, store, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '#' AND table != 'chunks_local'")


def test_clickhouse_keeps_a_tenth_of_the_disk_and_every_answer(cluster, store, recording):
    store.fill(recording.output, 2, 1000, MIDNIGHT - 3 * DAY)
    before, whole_bytes = answers(store, kinds=KINDS), disk_bytes(cluster, store)
    edge = "--from", stamp(MIDNIGHT - 3 * DAY - 5005)
    cut = answers(store, *edge, kinds=KINDS)
    assert re.match(r"6 roll-ups made, 0 left", store.compact().stdout) and store.compact().stdout.startswith("0 roll-ups")
    assert answers(store, kinds=KINDS) == before and answers(store, *edge, kinds=KINDS) == cut
    store.compact("--keep-detail", "0")
    assert answers(store, kinds=KINDS) == before and disk_bytes(cluster, store) < whole_bytes / 10
    assert samples(store.profile(*edge, "--idle")) > samples(cut["profile"])
    assert total(cluster, store, "SELECT count() FROM #.words_local") == 0


def test_clickhouse_counts_late_and_repeated_batches_once_before_and_after_the_detail_goes(store):
    batches = [rich(n, MIDNIGHT - 2 * DAY + 10 * n + 10) for n in range(60)]
    for late in batches[:10] + batches[30:40], batches[10:20]:
        store.put(*late)
        store.compact()
    store.compact("--keep-detail", "0")
    assert (store.health()["samples_stored"], store.health()["batches_missing"]) == (5 * 30, 10)
    assert " 30 batches stored" in store.put(*batches)
    store.compact("--keep-detail", "0")
    assert (samples(store.profile()), store.health()["samples_stored"], store.health()["batches_missing"]) == (300, 300, 0)


def test_clickhouse_loses_and_doubles_nothing_while_keepers_race_each_other_and_a_box(lab, store):
    collector = lab.collector(flags=(*store.flags, "--device-rate", "off", "--settle", "10ms", "--keep-detail", "300ms"))
    batches = [rich(n, MIDNIGHT - 2 * DAY + 60 * n + 60, span=60) for n in range(150)]
    with ThreadPoolExecutor(2) as pool:
        keepers = [pool.submit(store.compact, "--keep-detail", "300ms") for _ in range(8)]
        for batch in batches[::2] + batches[1::2]:
            eventually(lambda: wire.post(collector, batch)[0] == 200)
    assert all(keeper.result() for keeper in keepers)
    collector.stop()
    store.compact("--keep-detail", "0")
    assert (samples(store.profile()), store.health()["samples_stored"], store.health()["batches_missing"]) == (750, 750, 0)


def test_clickhouse_under_a_cap_gives_up_detail_and_then_the_oldest_days(cluster, store, recording):
    for day in 1, 2, 3:
        store.fill(recording.output, 1, 400, MIDNIGHT - day * DAY - 3600, first_device=day)
    store.put(load_event(0, MIDNIGHT - 9 * DAY))
    before, cap = samples(store.profile("--idle")), disk_bytes(cluster, store) * 3 // 4
    assert "deleted;" not in store.compact("--max-size", max(cap, 256 << 10)).stderr
    assert samples(store.profile("--idle")) == before and disk_bytes(cluster, store) <= max(cap, 256 << 10)
    store.put(*(batch for batch in wire.split(recording.output.read_bytes()) if batch.kind == wire.SYMBOLS))
    said = store.compact("--max-size", "256K").stderr
    assert "the oldest 800 batches of measurements and 1 of audit" in said and "for the sake of the newest day" in said
    assert [row["device"] for row in store.rows("health") if row["samples_stored"]] == ["box-1"]


def test_clickhouse_gives_up_no_history_for_todays_detail(store, recording):
    store.put(rich(0, MIDNIGHT - 3 * DAY))
    store.compact("--keep-detail", "0")
    store.fill(recording.output, 400, 2, max(NOW - 30, MIDNIGHT + 30))
    before = store.rows("health")
    assert "for the sake of the newest day" in store.compact("--max-size", "256K", "--settle", "2h").stderr
    assert store.rows("health") == before


def test_clickhouse_is_backed_up_to_a_folder_that_can_be_copied_back(lab, cluster, store):
    store.put(*(rich(n, MIDNIGHT - 3 * DAY + 10 * n + 10) for n in range(20)), table("id", NOW), load_event(0, NOW - 60))
    store.compact("--keep-detail", "0")
    store.put(*(rich(n, NOW - 900 + 10 * n, label="b") for n in range(21, 30)))
    backup, restored = Store("--data", lab.folder / "backup"), Store(*cluster.new_store())
    run(COLLECTOR, "backup", *store.flags, lab.folder / "backup")
    run(COLLECTOR, "copy", *backup.flags, *restored.flags)
    assert answers(store) == answers(backup) == answers(restored) and backup.profile("--cpu", "0")[0]["stack"] == ["named", "named"]
    assert "Give a new folder" in run(COLLECTOR, "backup", *store.flags, lab.folder / "backup", status=1).stderr


@pytest.mark.skipif("CHDB" in os.environ, reason="chdb keeps no count of its queries")
def test_clickhouse_is_asked_as_often_for_the_health_of_400_runs_as_of_4(cluster, recording):
    def asked():
        return int(cluster.sql("SELECT value FROM system.events WHERE event = 'Query'"))

    counts = []
    for devices in 4, 400:
        store = Store(*cluster.new_store())
        store.fill(recording.output, devices, 2)
        before = asked()
        assert len(store.rows("health")) == devices
        counts.append(asked() - before)
    assert counts[0] == counts[1] < 20, counts
