"""Roll-ups, the cap and backups, of a store in a folder."""

import contextlib
import fcntl
import json
import os
import random
import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import wire
from harness import COLLECTOR, SANITIZED, Source, eventually, run, samples
from made_batches import NOON, chunk, padded
from stored import DAY, FLEET, NOW, SECOND, Store, answers, clock, load_event, rich, stamp, table

START = NOON // SECOND


@pytest.fixture
def store(lab):
    return Store("--data", lab.folder / "data")


def look(store, sql):
    with contextlib.closing(sqlite3.connect(store.flags[1] / "perfmote.db")) as database:
        return [row[0] for row in database.execute(sql)]


def size_of(store):
    return (store.flags[1] / "perfmote.db").stat().st_size


def between(start, end):
    return "--from", stamp(start), "--to", stamp(end)


def test_rolling_up_changes_no_answer_and_old_data_keeps_its_hours(store, recording):
    store.put(recording.output.read_bytes())
    store.fill(recording.output, 1, 2700, START + 3600)
    ranges = [(), between(START - 23000, START + 1234), between(START - 301, START + 1), between(START - 17, START - 16)]
    before = [answers(store, *each, kinds=("profile", "health")) for each in ranges]
    (full,) = look(store, "SELECT sum(length(bytes)) FROM bodies")
    hour = answers(store, *between(START - 3600, START - 10), kinds=("profile",))
    store.compact()
    assert look(store, "SELECT DISTINCT level FROM nodes ORDER BY 1") == [0, 1, 2, 3, 4]
    assert [answers(store, *each, kinds=("profile", "health")) for each in ranges] == before
    store.compact("--keep-detail", "0")
    assert look(store, "SELECT sum(length(bytes)) FROM bodies")[0] < full / 2
    assert answers(store, kinds=("profile", "health")) == before[0]
    for each in between(START - 3600, START), between(START - 1000, START - 999):
        assert answers(store, *each, kinds=("profile",)) == hour
        assert store.health(*each)["samples_stored"] == samples(hour["profile"])


def test_a_roll_up_keeps_counters_branches_and_reads_and_takes_names_later(store):
    store.put(*(rich(sequence, count=2**32 - 1) for sequence in range(6)))
    before = answers(store), store.text("counters"), store.text("profile")
    assert "1 roll-ups made, 1 left without their detail" in run(SANITIZED / "perfmote-collector", "compact", *store.flags, "--keep-detail", "0").stdout
    assert (answers(store), store.text("counters"), store.text("profile")) == before
    assert store.rows("branches")[0]["count"] == 6 * (2**32 - 1)
    assert [(row["value"], row["span_ns"]) for row in store.rows("counters", "--scope", "system")] == [(57, 60 * SECOND)]
    store.put(chunk("late", 32))
    assert store.profile("--cpu", "0")[0]["stack"] == ["late", "late"]


def test_late_and_repeated_batches_count_once_beside_roll_ups(store):
    batches = [rich(sequence) for sequence in range(8)]
    store.put(*batches[:3], *batches[5:])
    store.compact("--keep-detail", "0")
    assert (store.health()["batches_missing"], store.health()["dropped"]["batch_missing"]) == (2, 10)
    assert "2 batches stored, 6 already there" in store.put(*batches)
    store.compact("--keep-detail", "0")
    assert look(store, "SELECT count(*) FROM nodes") == [1]
    assert " 0 batches stored" in store.put(*batches)
    health = store.health()
    assert (samples(store.profile()), health["batches"], health["dropped"]) == (40, 8, {"kernel_ring_full": 8})


def test_a_sum_too_large_for_one_batch_is_kept_whole(store):
    def wide(sequence):
        stacks, each = 20000, 200000
        total = stacks * each * (sequence + 1)
        return wire.compose(clock(START + 10 * sequence) + f"""device {{}} health {{ samples_seen: {total} }} profile {{ period: 1
            modules {{ kind: USER name: "app" }} tasks {{ comm: "app" }} stack_shared: {[0] * stacks} stack_fresh: {[1] * stacks}
            frame_module: {[0] * stacks} frame_offset_delta: {[1] * stacks} row_user_stack_delta: {[1] * stacks}
            row_kernel_stack: {[0] * stacks} row_task: {[0] * stacks} row_cpu: {[0] * stacks} row_samples: {[each] * stacks} }}""",
            sequence=sequence, items=stacks * each, items_total=total)

    store.put(*map(wide, range(4)))
    assert "1 roll-ups made" in store.compact("--keep-detail", "0").stdout
    assert sorted(store.text("profile", "--format", "folded").splitlines()) == sorted(f"app;app+{offset + 1:#x} 800000" for offset in range(20000))
    assert store.health()["samples_stored"] == 16 * 10**9


def test_a_damaged_batch_is_reported_and_the_rest_is_rolled_up(store):
    store.put(*(rich(sequence, device=device) for device in (b"a", b"b") for sequence in range(3)))
    with contextlib.closing(sqlite3.connect(store.flags[1] / "perfmote.db")) as database, database:
        database.execute("UPDATE bodies SET bytes = zeroblob(200) WHERE id = 2")
    result = store.compact("--keep-detail", "0")
    assert "3 batches are left as they are" in result.stderr and "1 roll-ups made" in result.stdout
    assert "the store is damaged" in run(COLLECTOR, "query", "profile", *store.flags, status=1).stderr


def test_a_table_stays_while_a_sample_or_an_event_refers_to_it(store):
    then = NOW - 9 * DAY
    store.put(rich(0, seconds=then), load_event(0, then), table("id", then), table("prog", then, 1), table("half", then, 2, flags=0))
    for flags, kept in (((), [b"half", b"id", b"prog"]), (("--keep-detail", "0"), [b"id", b"prog"]), (("--retention", "30d"), [b"id", b"prog"]),
                        (("--retention", "3d"), [b"prog"]), (("--retention", "3d", "--audit-retention", "5d"), [])):
        store.compact(*flags)
        assert look(store, "SELECT build_id FROM tables ORDER BY 1") == kept
    assert look(store, " UNION ALL ".join(f"SELECT count(*) FROM {name}" for name in ("runs", "nodes", "bodies", "chunks", "uses"))) == [0] * 5


def test_the_cap_takes_the_oldest_samples_and_leaves_events(store):
    def heavy(day):
        filler = "".join(f'tasks {{ cgroup: "{random.randbytes(2000).hex()}" }}' for _ in range(30))
        return wire.compose(clock(START + day * DAY) + f"device {{}} health {{}} profile {{ {filler} }}", sequence=day)

    store.put(load_event(0, START - 9 * DAY), table("prog", START - 9 * DAY), *map(heavy, range(16)))
    warning = store.compact("--max-size", "768K").stderr
    evicted = int(re.search(r"the oldest (\d+) batches of measurements and 0 of audit", warning)[1])
    assert (640 << 10) < size_of(store) <= (768 << 10)
    assert len(store.rows("events")) == 1 and look(store, "SELECT build_id FROM tables") == [b"prog"]
    assert look(store, "SELECT sequence FROM nodes WHERE class = 0 AND first >= 0") == list(range(evicted, 16))
    assert store.health()["batches_missing"] == 0


def day_with_its_own_build(day):
    """A table of 60K, and a batch that refers to it."""
    noise = random.Random(day)
    header = {"run": bytes([day + 1]) * 16}
    names = "".join(noise.randbytes(200).hex() + "\\000" for _ in range(300))
    symbols = f'symbols {{ build_id: "build{day}" source: DYNSYM offset_delta: {[16] * 300} size: {[16] * 300} names: "{names}" }}'
    first = wire.compose(clock(START + day * DAY) + f"""device {{}} health {{ samples_seen: 1 }} profile {{ event: "cycles" period: 1
        modules {{ kind: USER name: "app" build_id: "build{day}" }} tasks {{ comm: "app" }} stack_shared: 0 stack_fresh: 1 frame_module: 0
        frame_offset_delta: 20 row_user_stack_delta: 1 row_kernel_stack: 0 row_task: 0 row_cpu: 0 row_samples: 1 }}""", items=1, items_total=1, **header)
    return wire.compose(clock(START + day * DAY) + symbols, kind=wire.SYMBOLS, flags=wire.TABLE_END, items=300, items_total=300, **header), first


def test_what_a_deleted_day_alone_needed_goes_before_the_next_day(store):
    store.put(*(batch for day in range(60) for batch in day_with_its_own_build(day)))
    store.compact("--max-size", f"{size_of(store) * 2 // 3 >> 10}K")
    days = [row["time"][:10] for row in store.rows("timeline", "--step", "1d")]
    assert 37 <= len(days) <= 41 and days[-1] == stamp(START + 59 * DAY - 10)[:10]
    assert not store.rows("modules"), "every day that is left has its names"


@pytest.mark.parametrize("command", ["compact", "serve"])
def test_a_store_that_has_filled_its_disk_can_be_cut(lab, command):
    disk, inside = lab.small_disk("6M")
    collector = lab.collector("disk", prefix=inside, flags=("--device-rate", "off"))
    days = (day_with_its_own_build(day) for day in range(200))
    refused = next(batches for batches in days if wire.post(collector, *batches)[0] == 503)
    collector.stop()
    run(*inside, "sh", "-c", 'cat /dev/zero >>"$0/filler"', disk, status=1)
    if command == "compact":
        run(*inside, COLLECTOR, "compact", "--data", disk, "--max-size", "1M")
    collector = lab.collector("disk", prefix=inside, flags=("--max-size", "1M") * (command == "serve"))
    eventually(lambda: int(run(*inside, "stat", "-c", "%s", disk / "perfmote.db").stdout) <= 1 << 20)
    assert wire.post(collector, *refused)[0] == 200 and len(collector.rows("timeline", "--step", "1d")) > 5


def test_a_server_rolls_up_and_is_backed_up_while_batches_pour_in(lab, store, recording):
    collector = lab.collector(program=SANITIZED / "perfmote-collector", flags=("--settle", "10ms", "--keep-detail", "0", "--device-rate", "off"))
    fleet = lab.start(FLEET, recording.output, collector.port, 0, 5, 200, START, stderr=subprocess.PIPE)
    eventually(lambda: collector.rows("devices"))
    run(COLLECTOR, "backup", *store.flags, lab.folder / "copy")
    sent = json.loads(fleet.communicate(timeout=200)[1])
    assert fleet.returncode == 0
    eventually(lambda: look(store, "SELECT count(due_ns) + (SELECT count(detail_ns) FROM nodes) FROM runs") == [0], 120)
    assert look(store, "SELECT count(DISTINCT run) FROM nodes WHERE level > 0") == [5]
    assert samples(collector.profile("--idle")) == sent["samples"]
    assert [(row["batches"], row["batches_missing"]) for row in collector.rows("health")] == [(200, 0)] * 5
    collector.stop()
    copy = lab.collector("copy")
    assert 0 < samples(copy.profile("--idle")) == sum(row["samples_stored"] for row in copy.rows("health"))
    assert wire.post(copy, rich(0))[0] == 200
    assert "already holds a store" in run(COLLECTOR, "backup", *store.flags, lab.folder / "copy", status=1).stderr


def test_a_query_under_way_does_not_hold_ingest_up(lab, store):
    collector = lab.collector()
    with contextlib.closing(sqlite3.connect(collector.data / "perfmote.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM nodes").fetchall() == [(0,)]
        assert wire.post(collector, rich(0))[0] == 200
        assert reader.execute("SELECT count(*) FROM nodes").fetchall() == [(0,)]
    assert samples(Source(*store.flags).profile()) == 5


def test_writers_and_checkpoints_take_turns_across_processes(lab, store):
    """SQLite before 3.51.3 may lose a write that starts its log anew while another connection starts a checkpoint."""
    collector = lab.collector()  # which stays open, so that no other checkpoints as it closes
    (lab.folder / "in").write_bytes(b"".join(bytes(replace(rich(0), run=b"%16d" % number)) for number in range(3)))
    large = padded(rich(0), 1008)  # 36 of them take the log to a checkpoint
    (lab.folder / "large").write_bytes(b"".join(bytes(replace(large, run=b"%16d" % -number)) for number in range(1, 37)))
    folder = os.open(collector.data, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(wire.post, collector, rich(0)), pool.submit(store.compact),
                   pool.submit(run, COLLECTOR, "import", *store.flags, lab.folder / "in")]
        waiting = re.compile(rf"OFDLCK .*:{os.fstat(folder).st_ino} ")
        eventually(lambda: len(waiting.findall(Path("/proc/locks").read_text())) >= 3)
        assert store.profile() == [] and not any(writer.done() for writer in writers)
        os.close(folder)
        assert [writer.result() for writer in writers][0][0] == 200
    for command, checkpoints in (("import", lab.folder / "large"), True), (("compact", "--max-size", "1M"), False):
        trace = run("strace", "-y", "-s0", "-e", "trace=flock,pwrite64,ftruncate", COLLECTOR, *command, *store.flags).stderr
        in_turn = re.compile(r"LOCK_EX\|LOCK_NB\) += 0$.*?LOCK_UN", re.S | re.M)
        assert "perfmote.db-wal>" in trace and (not checkpoints or "perfmote.db>" in trace)
        assert not re.search(r"perfmote\.db(-wal)?>", in_turn.sub("", trace))


@pytest.mark.parametrize("arguments, text", [
    ("serve --data d --retention 0", "no time at all"),
    ("serve --data d --max-size 100", "no room for data"),
    ("serve --data d --retention 7d --audit-retention 1d", "kept longest"),
    ("serve --data d --clickhouse http://127.0.0.1:1", "two stores"),
    ("backup --data d", "--data DIR NEW_DIR"),
    ("copy --data d", "give both stores"),
])
def test_a_wrong_call_is_named(lab, arguments, text):
    assert text in run(COLLECTOR, *arguments.split(), status=2, cwd=lab.folder).stderr
