"""The collector, given real batches and hand-built ones."""

import http.client
import os
import random
import re
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

import pytest
import wire
from harness import COLLECTOR, ROOT, SANITIZED, Source, assert_balanced, run, samples
from made_batches import CLOCK, NOON, chunk, measurements


def wanted(collector, batch):
    status, answer = wire.post(collector, batch)
    assert status == 200
    return b'wanted: "id"' in wire.protoc("decode", "Acknowledgement", answer)


def dump(collector):
    with sqlite3.connect(collector.data / "perfmote.db") as database:
        return list(database.iterdump())


@pytest.fixture
def collector(lab):
    collector = lab.collector(program=SANITIZED / "perfmote-collector")
    yield collector
    collector.stop()


@pytest.fixture(scope="module")
def batches(recording):
    return wire.split(recording.output.read_bytes())


def test_protoc_decodes_a_real_batch_as_the_manual_shows(recording, lab, batches):
    manual = (ROOT / "docs/wire-format.md").read_text()
    script = re.search(r"## Decoding a batch.*?```sh\n(.*?)```", manual, re.S)[1]
    (lab.folder / "proto").symlink_to(ROOT / "proto")
    (lab.folder / "box.pfm").symlink_to(recording.output)
    text = run("sh", "-ec", script, cwd=lab.folder).stdout
    assert text == batches[0].decode()
    first = next(batch for batch in batches if batch.kind == wire.MEASUREMENTS)
    text = first.decode()
    assert 'key: "firmware"' in text and 'comm: "split"' in text
    assert sum(map(int, re.findall(r"row_samples: (\d+)", text))) == first.items > 0
    assert not re.search(r"(?m)^ *\d+[: ]", text), "a field that the schema lacks"


def test_a_file_a_folder_and_a_url_give_the_same_answers(recording, lab, batches):
    assert f"{len(batches)} batches stored" in run(COLLECTOR, "import", "--data", lab.folder / "a/b", recording.output).stdout
    assert "0 batches stored" in run(COLLECTOR, "import", "--data", lab.folder / "a/b", recording.output).stdout
    collector = lab.collector()
    shuffled = random.Random(1).sample(batches * 2, 2 * len(batches))
    with ThreadPoolExecutor(8) as pool:
        assert {status for status, _ in pool.map(lambda batch: wire.post(collector, batch), shuffled)} == {200}
    for query in ["devices"], ["health", "--json"], ["events"], ["profile"], ["profile", "--format", "folded", "--comm", "dd"]:
        assert recording.text(*query) == Source("--data", lab.folder / "a/b").text(*query) == collector.text(*query)


def test_what_was_acknowledged_survives_a_kill(lab, batches):
    collector = lab.collector()
    for batch in batches:
        assert wire.post(collector, batch)[0] == 200
    collector.stop(-signal.SIGKILL, signal.SIGKILL)
    assert lab.collector().health()["batches"] == len(batches)


def test_the_log_is_synced_before_the_acknowledgement_is_sent(lab):
    collector = lab.collector()
    trace = lab.folder / "trace"
    tracer = lab.start("strace", "-f", "-y", "-o", trace, "-p", collector.process.pid, stderr=-1)
    assert b"attached" in tracer.stderr.readline()
    assert wire.post(collector, measurements())[0] == 200
    collector.stop()
    tracer.wait(10)
    before = trace.read_text().split("HTTP/1.1 200")[0]
    assert re.findall(r"(pwrite64|f(?:data)?sync)\(\d+<[^>]*-wal>", before)[-1].endswith("sync")


def test_a_store_that_cannot_be_written_answers_503_and_recovers(lab, batches):
    collector = lab.collector(prefix=("prlimit", "--fsize=600000:unlimited"))
    statuses = [wire.post(collector, batch)[0] for batch in batches]
    assert set(statuses) == {200, 503}
    assert collector.health()["batches"] == statuses.count(200)
    run("prlimit", "--fsize=unlimited", "--pid", collector.process.pid)
    assert wire.post(collector, *batches)[0] == 200
    assert collector.health()["batches"] == len(batches)


def test_a_bad_batch_is_refused_with_its_cause_and_changes_nothing(collector):
    good, other = measurements(), measurements(device=b"other")
    assert wire.post(collector, good)[0] == 200
    before = dump(collector)
    bomb = good.holding(bytes(64 << 20))
    for body, status, cause in [
        (b"", 400, "empty"),
        (b"GIF89a" * 50, 400, "not a perfmote batch"),
        (bytes(other)[:30], 400, "truncated"),
        (bytes(other)[:-1], 400, "truncated"),
        (bytes(other)[:-1] + b"?", 400, "checksum"),
        (bytes(other) + b"junk", 400, f"at byte {len(bytes(other))}"),
        (replace(other, version=3), 400, "version 3"),
        (replace(other, kind=9), 400, "class"),
        (replace(other, device=b""), 400, "device"),
        (replace(other, body=b"plain"), 400, "not zstd"),
        (other.holding(b"\xff\xff"), 400, "not a perfmote.v1.Batch"),
        (other.holding(b""), 400, "clock"),
        (replace(other, items=4), 400, "do not add up"),
        (replace(other, items_total=6), 400, "do not balance"),
        (measurements(task=1), 400, "not listed"),
        (bytes(other) + bytes(measurements(firmware="2")), 400, "a different batch"),
        (replace(other, body=bytes(2 << 20)), 413, "too large"),
        (bytes(other) * 4097, 413, "4096 batches"),
        (bomb, 413, "inflates"),
        (replace(bomb, inflated_bytes=1000), 413, "inflates"),
        (bytes(other.holding(other.inflate() + b"\xfa\x7f\x80\x80\x80\x02" + bytes(4 << 20))) * 20, 413, "together"),
    ]:
        answer = wire.post(collector, body)
        assert answer[0] == status and cause in answer[1].decode(), answer
    assert dump(collector) == before


def test_an_over_large_request_is_refused_before_its_body_is_sent(collector):
    connection = http.client.HTTPConnection("127.0.0.1", collector.port, timeout=10)
    connection.request("POST", "/v1/batches", headers={"Content-Length": str(1 << 40)})
    assert connection.getresponse().status == 413
    assert wire.request(collector, "POST", "/v1/batches", iter([bytes(1 << 20)] * 17))[0] == 413


def test_mangled_real_batches_harm_neither_ingest_nor_queries(collector, batches):
    generator = random.Random(2)
    statuses = set()
    for kind in wire.MEASUREMENTS, wire.SYMBOLS:
        original = min((batch for batch in batches if batch.kind == kind and batch.items), key=lambda batch: len(batch.body))
        plain = original.inflate()
        for _ in range(300):
            mangled = bytearray(plain)
            for _ in range(generator.randint(1, 3)):
                mangled[generator.randrange(len(plain))] = generator.choice([0, 1, 0x7F, 0xFF, generator.randrange(256)])
            statuses.add(wire.post(collector, replace(original.holding(bytes(mangled)), run=generator.randbytes(16)))[0])
    assert statuses == {200, 400}
    for form in "top", "folded", "pprof":
        assert collector.text("profile", "--format", form, text=False)
    # A mangled serial number can make another box of the same name.
    books = collector.rows("health")
    for health in books:
        assert_balanced(health)
    assert samples(collector.profile("--idle")) == sum(health["samples_stored"] for health in books)


def test_a_small_batch_that_names_too_much_fails_its_query_and_not_the_collector(lab):
    collector = lab.collector()
    frames = 2 << 20
    text = CLOCK.format(NOON) + f"""device {{}} health {{}} profile {{ modules {{ kind: USER name: "{'n' * 255}" }}
        stack_shared: {[0] * (frames >> 10)} stack_fresh: {[1024] * (frames >> 10)}
        frame_module: {[0] * frames} frame_offset_delta: {[1] * frames} tasks {{}} period: 1
        row_user_stack_delta: {[1] * 2048} row_kernel_stack: {[0] * 2048} row_task: {[0] * 2048} row_cpu: {[0] * 2048}
        row_samples: {[0] * 2048} }}"""
    assert wire.post(collector, wire.compose(text))[0] == 200
    assert wire.request(collector, "GET", "/api/v1/profile")[0] == 422
    assert wire.post(collector, measurements(device=b"other"))[0] == 200


def test_fields_from_a_newer_agent_are_skipped(collector):
    batch = measurements()
    assert wire.post(collector, replace(batch.holding(batch.inflate() + b"\xf8\x7f\x01"), flags=0x100))[0] == 200
    assert samples(collector.profile()) == 5


def test_frames_gain_names_when_a_table_is_whole_and_a_richer_one_wins(collector):
    def stack():
        return collector.profile("--device", "made-by-hand")[0]["stack"]

    assert wanted(collector, measurements())
    assert not wanted(collector, measurements(device=b"second")), "one box is asked at a time"
    assert wanted(collector, measurements()), "the answer may have been lost"
    wire.post(collector, chunk("callee", 32, index=1))
    assert stack() == ["app+0x20", "app+0x20"]
    wire.post(collector, chunk("caller", 16, flags=0))
    assert stack() == ["caller", "callee"], "a return address belongs to the byte before it"
    assert not wanted(collector, measurements(device=b"third"))
    assert wanted(collector, measurements(device=b"fourth", offer="SYMTAB"))
    wire.post(collector, chunk("richer", 20, "SYMTAB", device=b"fourth"))
    assert stack() == ["richer", "richer"]


def test_filters_choose_by_device_label_and_time_and_health_shows_a_gap(collector):
    wire.post(collector, *(measurements(i, NOON + 10**10 * i) for i in (0, 1, 3, 4)))
    wire.post(collector, measurements(0, NOON + 10**12, firmware="2", run=b"u" * 16), measurements(device=b"other"))
    box = "--device", "made-by-hand"
    assert [(row["device"], row["labels"]) for row in collector.rows("devices")] == [("made-by-hand", {"firmware": "2"}), ("other", {"firmware": "1"})]
    assert [(row["samples"], row["weight"]) for row in collector.profile()] == [(30, 210)]
    assert samples(collector.profile(*box, "--label", "firmware=1")) == 20
    assert samples(collector.profile("--label", "firmware=1", "--label", "site=x")) == 0
    assert samples(collector.profile("--from", "2026-03-01T12:00:05Z", "--to", "2026-03-01T13:00:25+01:00")) == 10

    def books(*filters):
        health = collector.health(*box, *filters)
        return health["samples_seen"], health["dropped"], health["batches"], health["batches_missing"]

    assert books() == (30, {"batch_missing": 5}, 5, 1)
    assert books("--to", "2026-03-01T12:00:09Z") == (10, {}, 2, 0)
    assert books("--from", "2026-03-01T12:00:31Z", "--label", "firmware=1") == (5, {}, 1, 0)
    wire.post(collector, measurements(2, NOON + 2 * 10**10))
    assert books() == (30, {}, 6, 0)
    assert collector.health(*box)["memory_peak_bytes"] is None


def test_a_box_that_thinks_it_is_1970_is_placed_at_the_right_time(collector):
    wire.post(collector, measurements(wall_ns=4 * 10**10), headers={"Perfmote-Clock": f"{'62' * 16} {10**11} {10**11}"})
    wire.post(collector, measurements(wall_ns=4 * 10**10, device=b"unplaced"))
    placed, unplaced = collector.rows("devices")
    assert abs(datetime.fromisoformat(placed["last_seen"]).timestamp() - (time.time() - 60)) < 10
    assert (placed["time_uncertain"], unplaced["time_uncertain"]) == (False, True)


def test_a_damaged_file_gives_every_batch_that_is_whole(lab):
    first, second, third = (bytes(measurements(i)) for i in range(3))
    path = lab.folder / "torn.pfm"
    path.write_bytes(first + second[:100] + third + first[:20])
    result = run(COLLECTOR, "import", "--data", lab.folder / "data", path, status=1)
    assert "2 batches stored" in result.stdout and f"at byte {len(first)}" in result.stderr
    assert Source("--file", path).health()["dropped"] == {"batch_missing": 5}
    path.write_bytes(os.urandom(1000))
    assert "not a perfmote batch" in run(COLLECTOR, "query", "profile", "--file", path, status=1).stderr


def test_a_store_from_a_later_version_is_refused_untouched(lab):
    collector = lab.collector()
    collector.stop()
    with sqlite3.connect(collector.data / "perfmote.db") as database:
        database.execute("PRAGMA user_version = 99")
    assert "version 99" in run(COLLECTOR, "query", "devices", "--data", collector.data, status=1).stderr


@pytest.mark.parametrize("method, path, status, text", [
    ("GET", "/healthz", 200, "ok"),
    ("GET", "/api/v1/profile?format=folded&idle&comm=app", 200, "app;app+0x20;app+0x20 5\n"),
    ("GET", "/api/v1/profil", 404, "did you mean profile"),
    ("GET", "/api/v1/profile?devcie=x", 400, "did you mean 'device'"),
    ("GET", "/api/v1/profile?from=soon", 400, "not a time"),
    ("GET", "/api/v1/health?format=pprof", 400, "profile only"),
    ("GET", "/v1/batches", 405, "POST /v1/batches"),
    ("GET", "/nothing", 404, "/api/v1/KIND"),
])
def test_routes(collector, method, path, status, text):
    wire.post(collector, measurements())
    answer = wire.request(collector, method, path)
    assert answer[0] == status and text in answer[1].decode()
