"""Each second's load, and incidents. Other tests keep this machine's CPUs busy, so spikes of those are on the boards."""

import time

import pytest
import wire
from harness import CPUS, WORKLOADS, box_stolen_ns, eventually
from made_batches import NOON
from namespaces import Router
from stored import SECOND, Store, clock
from troubles import seconds_of


def incidents(source, cause):
    return [event for event in source.rows("events") if event["kind"] == "incident" and event["cause"] == cause]


def test_a_box_that_is_always_busy_has_its_seconds_and_raises_none(lab, store):
    lab.start("taskset", "-c", CPUS[-1], WORKLOADS / "troubled", "spike", 9)
    stolen_ns = -box_stolen_ns()
    agent = lab.agent("--cpus", CPUS[-1], "--interval", "3s")
    time.sleep(7)
    agent.stop()
    stolen_ns += box_stolen_ns()
    store.put(agent.output.read_bytes())
    steps = store.rows("timeline", "--step", "1s")
    times = [seconds_of(step["time"]) for step in steps]
    assert len(steps) >= 6 and times == [times[0] + number for number in range(len(steps))]
    assert all(step["load"] == step["busiest"] == step["cpus"][CPUS[-1]] and step["user"] is None for step in steps)
    assert sum(max(0.95 - step["load"], 0) for step in steps) <= stolen_ns / 1e9, "only what a hypervisor withholds is not load"
    assert incidents(store, "cpu") == []
    assert all(step["user"] > 0 for step in store.rows("timeline", "--step", "1s", "--process", "troubled")[:-1])


def test_a_jump_in_drops_is_an_incident_whose_samples_are_sealed_apart_and_lose_none(lab):
    router = Router(lab)
    router("nft 'add chain ip box early { type filter hook prerouting priority -300; policy drop; }'")
    lab.start("taskset", "-c", CPUS[-1], WORKLOADS / "troubled", "spike", 12)
    agent = lab.agent("--interval", "60s", "--cpus", CPUS[-1], prefix=router.prefix)
    time.sleep(4.2)
    began = time.time()
    router.send(4000, 2000)
    (incident,) = eventually(lambda: incidents(agent, "drops"))
    agent.stop()
    assert incident["level"] > 200 and began - 1 < seconds_of(incident["from"]) < began + 1 and 2e9 <= incident["span_ns"] * 1.01 <= 4.1e9
    (batch,) = [batch for batch in wire.split(agent.output.read_bytes()) if batch.flags & wire.INCIDENT]
    inside = agent.profile("--idle", "--from", incident["from"], "--to", incident["to"])
    assert sum(row["samples"] for row in inside) == batch.items == pytest.approx(99 * incident["span_ns"] / 1e9, rel=0.1)
    assert agent.health()["samples_dropped"] == 0 and "in_incident" not in agent.rows("devices")[0]


def test_a_roll_up_keeps_an_incident_apart_and_does_not_add_up_what_is_retained(lab):
    """From hand-built batches."""
    def batch(sequence, tenth, event, name, weight, device=""):
        return wire.compose(clock(NOON // SECOND + 10 * tenth) + f"""device {{ {device} }} health {{ samples_seen: {sequence + 1} }}
            profile {{ event: "{event}" tasks {{ comm: "{name}" }} row_user_stack_delta: 0 row_kernel_stack: 0 row_task: 0 row_cpu: 0
                row_samples: 1 row_weight: {weight} }}""", sequence=sequence, items=1, items_total=sequence + 1)

    store = Store("--data", lab.folder / "data")
    store.put(*(batch(n, n + 1, "cpu-clock", "spike" if n == 3 else "calm", 1000, "in_incident: true" * (n == 3)) for n in range(7)),
              *(batch(n, n + 1, "retained", "leaker", 4096 * n) for n in range(7, 12)))
    store.compact("--keep-detail", "0")
    assert [row["comm"] for row in store.profile("--from", NOON // SECOND + 32, "--to", NOON // SECOND + 38)] == ["spike"]
    assert sum(row["samples"] for row in store.profile("--from", NOON // SECOND + 12, "--to", NOON // SECOND + 13)) == 3, "the others are rolled up"
    assert [row["weight"] for row in store.profile("--event", "retained")] == [4096 * 11]
