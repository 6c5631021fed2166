"""Tokens that are bound to a label: what a reader sees of another customer, and where a box can place itself."""

import gzip
import re
import shutil
import time
from urllib.parse import urlencode

import pytest
import wire
from fleets import interval
from harness import COLLECTOR, WORKLOADS, Source, eventually, run
from peers import reload
from programs import Loader

TOKENS = {name: name.ljust(20, "0") for name in ("ours", "theirs", "our-box", "their-box", "operator")}
LIST = """{ours} reader Customer=acme
{theirs} reader customer="secret corp"
{our-box} box customer=acme
{their-box} box * customer='secret corp' secret-site=north
{operator} operator secret-operator
""".format_map(TOKENS)
USAGE = run(COLLECTOR, "query", "--help").stdout
KINDS = re.findall(r"(?m)^  ([a-z]+) +[A-Z]", USAGE)
FORMATS = "top", "json", "folded", "pprof", "flame", "html", "svg"
NEEDED = {"diff": {"base-label": "customer=secret corp"}, "verdict": {"base-device": "secret-box"}, "annotate": {"program": "secret_filter"}}
PROBES = [{}, {"device": "secret-box"}, {"device": "secret-bo"}, {"label": "customer=secret corp"}, {"label": "customer=secre"}, {"device": "[collector]"},
          {"process": "secret-ap"}, {"function": "nothing"}, {"cgroup": "/nothing"}, {"from": "2001-01-01", "to": "2001-01-02"}, {"by": "customer"},
          {"scope": "cgroup", "all": "yes"}, {"device": "ours", "base-rest": "yes"}]


def bearer(name):
    return {"Authorization": f"Bearer {TOKENS[name]}"}


def guarded(lab, *flags):
    (lab.folder / "tokens").write_text(LIST)
    for name, token in TOKENS.items():
        (lab.folder / name).write_text(token)
    return lab.collector(flags=("--token-file", lab.folder / "tokens", *flags))


def reader(lab, collector, name):
    return Source("--url", collector.url, "--token-file", lab.folder / name)


def secrets_in(collector, name, path, parameters):
    """Apart from what was asked for, which an answer may repeat."""
    status, body = wire.request(collector, "GET", f"{path}?{urlencode(parameters)}", headers=bearer(name))
    assert status in (200, 400, 422), body
    body = gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body
    for value in parameters.values():
        body = body.replace(f" {value}. The nearest".encode(), b"").replace(f"for {value}".encode(), b"")
    return set(re.findall(rb"secret[\w -]*", body))


def test_a_bound_reader_finds_nothing_of_another_customer_on_any_route_or_in_any_format(lab, store):
    collector = guarded(lab, *(store.flags if "--clickhouse" in store.flags else ()))
    flags = "--collector", collector.url, "--interval", "300ms", "--event", "cpu-clock"
    theirs = lab.agent(*flags, "--token-file", lab.folder / "their-box", "--device", "secret-box", "--label", "customer=acme")
    loader = Loader(lab)
    loader("make", "secret_filter", 100, 10, "secret_source")
    loader("burn", 0.2)
    run(shutil.copy(WORKLOADS / "split", lab.folder / "secret-app"), 0.4)
    eventually(lambda: reader(lab, collector, "theirs").rows("devices"))
    run(COLLECTOR, "order", *reader(lab, collector, "operator").flags, "--device", "secret-box", "--for", "1s", "--waits", "secret-app")
    loader("close")
    theirs.stop()
    ours = [interval("ours", n, {"parse": 10}, start_ns=time.time_ns() - 30 * 10**9) for n in range(2)]
    assert wire.post(collector, *ours, headers=bearer("our-box"))[0] == 200

    paths = {f"/api/v1/{kind}": NEEDED.get(kind, {}) for kind in KINDS} | {"/metrics": {}}
    revealing = set()
    for path, needed in paths.items():
        if secrets_in(collector, "operator", path, {**needed, "format": "json"}) or secrets_in(collector, "operator", path, needed):
            revealing.add(path.rsplit("/")[-1])
        for parameters in [{**needed, "format": form} for form in FORMATS] + [needed | probe for probe in PROBES]:
            assert not secrets_in(collector, "ours", path, parameters), (path, parameters)
    assert revealing >= {"devices", "labels", "fleet", "profile", "counters", "processes", "orders", "events", "annotate", "health", "vitals", "metrics"}
    assert [row["device"] for row in reader(lab, collector, "ours").rows("fleet")] == ["ours"]
    assert reader(lab, collector, "ours").rows("losses")[0]["samples_seen"] == 20
    assert b"perfmote_collector_" not in wire.request(collector, "GET", "/metrics", headers=bearer("ours"))[1]
    assert wire.request(collector, "POST", "/api/v1/delete?device=ours&yes", headers=bearer("ours"))[0] == 403


@pytest.mark.parametrize("claimed", [{}, {"customer": "secret corp"}, {"CUSTOMER": "secret corp", "customer": "acme"}])
def test_a_boxs_token_fixes_its_labels(lab, claimed):
    collector = guarded(lab)
    assert wire.post(collector, interval("edge", 0, {"parse": 1}, firmware="4.2", **claimed), headers=bearer("our-box"))[0] == 200
    assert [row["labels"] for row in reader(lab, collector, "ours").rows("devices")] == [{"firmware": "4.2", "customer": "acme"}]
    assert reader(lab, collector, "theirs").rows("devices") == []
    collector.stop()
    run(COLLECTOR, "salvage", "--data", collector.data, lab.folder / "salvaged")
    assert Source("--data", lab.folder / "salvaged").rows("devices")[0]["labels"]["customer"] == "acme"


def test_of_a_box_that_has_changed_hands_each_sees_its_own_time(lab):
    collector = guarded(lab)
    for n, (token, function) in enumerate([("their-box", "secret_work"), ("our-box", "parse")]):
        assert wire.post(collector, interval("edge", n, {function: 5}), headers=bearer(token))[0] == 200
    ours = reader(lab, collector, "ours")
    assert [row["stack"] for row in ours.profile()] == [["main", "parse"]] and [row["value"] for row in ours.rows("labels")] == ["acme"]
    assert (ours.health()["samples_seen"], ours.health()["batches_missing"]) == (5, 0)


def test_what_a_box_measured_under_its_old_token_goes_with_that(lab):
    collector = guarded(lab)
    token = lab.folder / "token"
    token.write_text(TOKENS["their-box"])
    agent = lab.agent("--collector", collector.url, "--token-file", token)
    run(WORKLOADS / "split", 0.5)
    token.write_text(TOKENS["our-box"])
    assert "still waiting" not in reload(agent)
    agent.stop()
    ours, theirs = (reader(lab, collector, name) for name in ("ours", "theirs"))
    assert theirs.profile("--comm", "split") and ours.rows("devices") and not ours.profile("--comm", "split")
