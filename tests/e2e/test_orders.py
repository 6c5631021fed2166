"""Orders, from the command through a collector to a real agent and back."""

import time
import urllib.error
import urllib.request

import pytest
from harness import COLLECTOR, CPUS, Source, eventually, run
from troubles import NAME, figures, seconds_of, start, weight

TOKENS = {"box": "b" * 20, "reader": "r" * 20, "operator": "o" * 20}


def order(collector, *flags, status=0):
    return run(COLLECTOR, "order", *collector.flags, *flags, status=status)


def await_state(collector, state, device="edge"):
    return eventually(lambda: (rows := collector.rows("orders", "--device", device)) and rows[-1]["state"] == state and rows[-1])


def box(lab, collector, *flags, name="edge"):
    agent = lab.agent("--collector", collector.url, "--device", name, "--interval", "500ms", *flags)
    eventually(lambda: collector.rows("devices", "--device", name))
    return agent


def test_a_higher_rate_is_obeyed_through_another_collector_ends_by_itself_and_keeps_loads_true(lab, store):
    shared = ("--clickhouse", store.flags[1]) if "--clickhouse" in store.flags else ()
    theirs = lab.collector(flags=shared)
    ours = lab.collector("other", flags=shared) if shared else theirs
    agent = box(lab, theirs, "--allow-orders", "--cpus", CPUS[-1])
    worker = start(lab, "spike", 6, ("taskset", "-c", CPUS[-1]))
    time.sleep(0.5)
    order(ours, "--device", "edge", "--for", "3s", "--frequency", "499")
    await_state(ours, "running")
    (used,) = figures(worker)
    done = await_state(ours, "done")
    agent.stop()
    assert seconds_of(done["started"]) - seconds_of(done["time"]) < 2 and seconds_of(done["ended"]) - seconds_of(done["started"]) == pytest.approx(3, abs=0.3)
    assert weight(ours.profile("--process", NAME)) / 1e9 == pytest.approx(used, rel=0.05)
    during = ours.profile("--process", NAME, "--from", seconds_of(done["started"]) + 0.3, "--to", seconds_of(done["ended"]) - 0.3)
    assert weight(during) / sum(row["samples"] for row in during) == pytest.approx(1e9 / 499, rel=0.1)
    assert [event["state"] for event in ours.rows("events", "--device", "edge") if event["kind"] == "order"] == ["given", "running", "done"]
    assert [row["device"] for row in ours.rows("devices")] == ["edge"] and ours.health()["batches_missing"] == 0


def test_a_label_gets_waits_growth_and_an_event_and_a_box_without_the_flag_refuses(lab):
    collector = lab.collector()
    willing = box(lab, collector, "--allow-orders", "--label", "site=north")
    box(lab, collector, "--label", "site=north", "--unwind", "fp", "--memory", "2M", name="shy")
    box(lab, collector, "--allow-orders", "--label", "site=south", name="far")
    start(lab, "brk", 20)
    assert "2 boxes" in order(collector, "--label", "site=north", "--for", "2s", "--waits", NAME, "--growth", NAME, "--also-sample", "page-faults").stdout
    await_state(collector, "done")
    assert "--allow-orders" in await_state(collector, "refused", "shy")["reason"] and collector.rows("orders", "--device", "far") == []
    for event, function in ("wait", "main"), ("retained", "keep_session"), ("page-faults", "use_scratch"):
        rows = collector.profile("--event", event, "--process", NAME)
        assert weight(rows, function) > 0.7 * weight(rows) > 0, event
    seen = [stream["samples_seen"] for stream in willing.status()["streams"][1:]]
    time.sleep(0.7)
    assert [stream["samples_seen"] for stream in willing.status()["streams"][1:]] == seen
    assert willing.status()["memory_peak_bytes"] <= 8 << 20


def test_it_ends_while_the_link_is_down_and_waits_for_a_box_that_is_away(lab):
    collector = lab.collector()
    agent = box(lab, collector, "--allow-orders")
    order(collector, "--device", "edge", "--for", "2s", "--frequency", "499")
    await_state(collector, "running")
    collector.stop()
    eventually(lambda: "order has ended" in agent.log)
    agent.stop()
    collector = lab.collector()
    order(collector, "--device", "edge", "--for", "2s", "--frequency", "199")
    await_state(collector, "waiting")


def test_only_an_operator_may_and_the_trail_says_who(lab):
    (lab.folder / "tokens").write_text("".join(f"{token} {role}{' ada' * (role == 'operator')}\n" for role, token in TOKENS.items()))
    for role, token in TOKENS.items():
        (lab.folder / role).write_text(token)
    collector = lab.collector(flags=("--token-file", lab.folder / "tokens"), query_flags=("--token-file", lab.folder / "operator"))
    box(lab, collector, "--token-file", lab.folder / "box")
    wish = "--device", "edge", "--for", "1s", "--frequency", "499"
    for role in "box", "reader":
        assert "operator's token" in order(Source("--url", collector.url, "--token-file", lab.folder / role), *wish, status=1).stderr
    request = urllib.request.Request(f"{collector.url}/api/v1/order?device=edge&for=1s&frequency=499", b"",
                                     {"Authorization": f"Bearer {TOKENS['operator']}", "Origin": "http://elsewhere.test"})
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(request)
    assert collector.rows("orders") == []
    order(collector, *wish)
    assert [event["operator"] for event in collector.rows("events") if event.get("state") == "given"] == ["ada at 127.0.0.1"]


@pytest.mark.parametrize("flags, status, words", [
    (("--for", "1m", "--frequency", "499"), 2, "which boxes"),
    (("--device", "edge", "--frequency", "499"), 2, "how long"),
    (("--device", "edge", "--for", "1m"), 2, "what for"),
    (("--device", "edge", "--for", "2d", "--waits", "x"), 2, "24h"),
    (("--device", "edge", "--for", "1m", "--also-sample", "page-fault"), 2, "page-faults"),
    (("--device", "edge", "--for", "1m", "--waits", "x"), 1, "no box has that name"),
])
def test_a_wrong_order_says_why(lab, flags, status, words):
    assert words in order(lab.collector(), *flags, status=status).stderr
