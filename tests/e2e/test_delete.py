"""`delete`, in both stores."""

import hashlib
import time
from dataclasses import replace

import pytest
import wire
from fleets import header
from harness import COLLECTOR, WORKLOADS, Source, eventually, run
from stored import NOW, Store, answers, load_event, rich, table

GONE = "retired-box-7"


def of(device, batches):
    return [replace(batch, **header(device, batch.sequence)) for batch in batches]


def delete(store, *flags, status=0):
    return run(COLLECTOR, "delete", *store.flags, *flags, status=status)


def traces(request, store, text):
    """Where the text still is: in a folder's files, or in any row or record of ClickHouse's."""
    if "--data" in store.flags:
        return [path.name for path in store.flags[1].iterdir() if text.encode() in path.read_bytes()]
    cluster, database = request.getfixturevalue("cluster"), store.flags[1].rsplit("/", 1)[1]
    places = {"batches_local": "concat(device, description, body)", "spells_local": "device", "chunks_local": "concat(device, body)"}
    queries = [f"{database}.{name} WHERE position({columns}, '{text}') > 0" for name, columns in places.items()]
    queries.append(f"system.mutations WHERE position(command, '{text}') > 0")
    return [query for query in queries for number in range(len(cluster.ports)) if cluster.sql(f"SELECT count() FROM {query}", number) != "0"]


@pytest.mark.parametrize("choice", [("--device", GONE), ("--label", "site=shut-down")])
def test_its_name_is_nowhere_and_the_others_answers_are_unchanged(request, store, choice):
    store.put(*of(GONE, [table("id", NOW), *(rich(n, span=10, label="shut-down") for n in range(40))]), *of("stays", [*(rich(n) for n in range(40)), load_event(0, NOW)]))
    if "--device" in choice:
        store.put(*of(GONE, [load_event(0, NOW)]))
    store.compact("--keep-detail", "0")
    before = answers(store, "--device", "stays")
    assert "named" in before["profile"][0]["stack"] and traces(request, store, GONE)
    said = delete(store, *choice).stdout
    assert GONE in said and " 200 " in said and "Nothing has been deleted" in said and len(store.rows("devices")) == 2
    delete(store, *choice, "--yes")
    assert traces(request, store, GONE) == traces(request, store, "shut-down") == []
    assert answers(store, "--device", "stays") == before and [row["device"] for row in store.rows("devices")] == ["stays"]
    (record,) = [event for event in store.rows("events") if event["kind"] == "deletion"]
    assert (record["devices"], record["digest"]) == (1, hashlib.sha256(choice[1].encode()).hexdigest()) and "uid 0" in record["operator"]
    assert "no box has" in delete(store, *choice, "--yes", status=1).stderr


def test_of_a_box_that_changed_its_label_only_that_time_goes(store):
    store.put(*(rich(n, NOW - 600 + 10 * n, label="old" if n in (0, 1, 4) else "new") for n in range(7)))
    before = answers(store, "--label", "site=new")
    delete(store, "--label", "site=old", "--yes")
    assert answers(store, "--label", "site=new") == before and [row["value"] for row in store.rows("labels")] == ["new"]
    assert (store.health()["samples_stored"], store.health()["batches_missing"]) == (20, 0)


def test_of_boxes_with_one_name_only_the_customers_goes(store):
    store.put(rich(0, label="shut-down", run=b"1" * 16), rich(0, run=b"2" * 16))
    delete(store, "--label", "site=shut-down", "--yes")
    assert store.health()["samples_stored"] == 5


def test_its_tables_can_be_dropped_and_are_asked_for_again(lab, store):
    store.put(*of(GONE, [table("id", NOW), rich(0)]), *of("stays", [rich(0)]))
    delete(store, "--device", GONE, "--drop-tables", "--yes")
    assert "named" not in store.profile()[0]["stack"]
    collector = lab.collector(flags=store.flags if "--clickhouse" in store.flags else ())
    assert b'wanted: "id"' in wire.protoc("decode", "Acknowledgement", wire.post(collector, *of("stays", [rich(1)]))[1])


def test_an_operator_deletes_a_real_box_and_its_orders_while_another_reports(request, lab):
    (lab.folder / "tokens").write_text(f"{'b' * 20} box\n{'o' * 20} operator ada\n")
    for name in "bo":
        (lab.folder / name).write_text(name * 20)
    collector = lab.collector(flags=("--token-file", lab.folder / "tokens"), query_flags=("--token-file", lab.folder / "o"))
    flags = "--collector", collector.url, "--token-file", lab.folder / "b", "--interval", "200ms"
    retired = lab.agent(*flags, "--device", GONE)
    run(WORKLOADS / "split", 0.5)
    eventually(lambda: collector.profile("--function", "heavy"))
    run(COLLECTOR, "order", *collector.flags, "--device", GONE, "--for", "1s", "--frequency", "199")
    assert "stored anew" in delete(collector, "--device", GONE).stdout
    retired.stop()
    staying = lab.agent(*flags, "--device", "stays")
    time.sleep(0.3)
    assert "403" in delete(Source("--url", collector.url, "--token-file", lab.folder / "b"), "--device", GONE, "--yes", status=1).stderr
    delete(collector, "--device", GONE, "--yes")
    assert traces(request, Store("--data", collector.data), GONE) == []
    run(WORKLOADS / "split", 0.3)
    staying.stop()
    assert collector.profile("--function", "heavy") and (collector.health()["device"], collector.health()["batches_missing"]) == ("stays", 0)
    assert [event["operator"] for event in collector.rows("events") if "operator" in event] == ["ada at 127.0.0.1"]


@pytest.mark.parametrize("flags, cause", [(("--yes",), "whose data"), (("--device", "[collector]", "--yes"), "audit trail"), (("--device", "", "--yes"), "empty")])
def test_a_wrong_call_deletes_nothing(lab, flags, cause):
    assert cause in delete(Store("--data", lab.folder), *flags, status=2).stderr
