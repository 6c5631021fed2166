"""What the last release stored, with its own programs, opens whole."""

import time

import pytest
from fleets import SECOND, interval
from harness import CACHE, COLLECTOR, WORKLOADS, eventually, run
from outages import agent_on, closed_port, spooled  # noqa: F401
from stored import DAY, NOON, Store, answers, load_event, rich, table

RELEASE = CACHE / "release-a376283"
START = NOON // SECOND
pytestmark = pytest.mark.skipif(not (RELEASE / "perfmote").exists(), reason="this checkout does not have the commit a376283 to build")


class Released(Store):
    def command(self, name, *flags, **options):
        return run(RELEASE / "perfmote-collector", name, *self.flags, *flags, **options)

    def put(self, *batches):
        self.command("import", "-", input=b"".join(map(bytes, batches)), text=False)

    def text(self, kind, *filters):
        return self.command("query", kind, *filters).stdout


def as_released(now, then):
    """Without the fields that have been added since. What a box did not give was 0 then, and is null now."""
    return {kind: [{key: old[key] if row[key] is None and not old[key] else row[key] for key in old} for row, old in zip(now[kind], rows, strict=True)]
            for kind, rows in then.items()}


def released_collector(lab, store):
    return lab.collector(program=RELEASE / "perfmote-collector", flags=store.flags if "--clickhouse" in store.flags else ())


def test_every_answer_is_as_it_was(store):
    old = Released(*store.flags)
    old.put(table("id", START), load_event(0, START), *(rich(n, START - 40 * DAY + 10 * n) for n in range(5)))
    old.put(*(rich(n) for n in range(5, 400) if n != 77))
    old.command("compact", "--retention", f"{(int(time.time()) - START) // DAY + 20}d", *("--keep-detail", "0") * ("--data" in store.flags))
    old.put(*(rich(n) for n in range(400, 440)))
    old.command("compact", *["--retention", "3650d", "--audit-retention", "3650d"])
    before = answers(old), old.rows("counters", "--step", "1d")
    assert before[0]["health"][0]["samples_stored"] == 5 * 434
    before[0]["health"][0].update(events_seen=1, events_stored=1)  # it left out events that no totals had counted yet
    assert as_released(answers(store), before[0]) == before[0]
    assert [row["value"] for row in store.rows("counters", "--step", "1d")] == [row["value"] for row in before[1]]
    assert sum(row["device_ns"] for row in store.rows("timeline")) == 4340 * SECOND
    assert store.put(rich(3, START - 40 * DAY + 30), rich(100), rich(440)).startswith("-: 1 batch")
    assert "format version 2" in old.command("query", "devices", status=1).stderr


def test_stored_runs_get_their_true_loads_and_labels(lab, store):
    collector = released_collector(lab, store)
    for number in range(3):
        agent = lab.agent("--collector", collector.url, "--device", f"box-{number}", "--interval", "1h", program=RELEASE / "perfmote")
        run(WORKLOADS / "split", 0.15)
        agent.stop()
    collector.stop()
    old = Released(*store.flags)
    old.put(*(interval("a", n, {"spin": 10 + n // 20}, firmware=n // 20) for n in range(21)))
    old.command("compact", "--retention", "3650d", "--audit-retention", "3650d")
    for number in range(3):
        (step,) = store.rows("timeline", "--device", f"box-{number}", "--step", "3650d")
        assert step["device_ns"] > 0.15 * SECOND
    assert [sum(row["samples"] for row in store.profile("--label", f"firmware={value}")) for value in (0, 1)] == [200, 11]


def test_its_spool_is_sent_by_the_new_agent_and_its_agent_is_heard(lab, closed_port):  # noqa: F811
    state = lab.folder / "state"
    url = f"http://127.0.0.1:{closed_port}"
    offline = agent_on(lab, state, "--collector", url, "--interval", "200ms", program=RELEASE / "perfmote")
    run(WORKLOADS / "split", 0.4)
    offline.stop()
    waiting = sum(batch.items for batch in spooled(state) if batch.kind == 0)
    collector = lab.collector()
    for program in {}, {"program": RELEASE / "perfmote"}:
        agent = agent_on(lab, state, "--collector", collector.url, "--interval", "200ms", **program)
        eventually(lambda: not spooled(state))
        agent.stop()
    health = collector.health()
    assert (health["runs"], health["batches_missing"]) == (3, 0) and health["samples_stored"] >= waiting > 0


def test_a_damaged_store_of_its_format_is_salvaged(lab):
    old = Released("--data", lab.folder / "data")
    old.put(table("id", START), *map(rich, range(60)))
    old.command("compact")
    before = answers(old)
    with open(lab.folder / "data/perfmote.db", "r+b") as file:
        file.write(bytes(8192))
    run(COLLECTOR, "salvage", *old.flags, lab.folder / "kept")
    assert as_released(answers(Store("--data", lab.folder / "kept")), before) == before
