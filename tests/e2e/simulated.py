"""Fleets with known true loads, whose samples are drawn by a seeded model."""

import json
import math
import random
from urllib.parse import urlencode

import wire
from made_batches import NOON

PERIOD = 10**9 // 99
MIX = {f"work_{n}": 0.3 / (n + 2) for n in range(30)}  # cores; 0.91 in all


def box(dice, host, loads, seconds=300, **labels):
    """One batch of a box of its own, however many share the host name."""
    counts = [max(round(dice.gauss(mean := load * seconds * 99, math.sqrt(mean))), 1) for load in loads.values()]
    ones, zeros = [1] * len(loads), [0] * len(loads)
    message = wire.batch_class()(
        clock={"boot_id": b"b" * 16, "uptime_ns": seconds * 10**9, "wall_ns": NOON, "span_ns": seconds * 10**9},
        device={"serial_id": dice.getrandbits(63) + 1, "labels": [{"key": key.encode(), "value": value.encode()} for key, value in labels.items()]},
        health={"samples_seen": sum(counts)},
        profile={"event": b"cpu-clock", "period": PERIOD, "modules": [{"name": name.encode()} for name in loads], "tasks": [{"comm": b"app"}],
                 "stack_shared": zeros, "stack_fresh": ones, "frame_module": range(len(loads)), "frame_offset_delta": zeros,
                 "row_user_stack_delta": ones, "row_kernel_stack": zeros, "row_task": zeros, "row_cpu": zeros, "row_samples": counts})
    return wire.Batch(*wire.packed(message), items=sum(counts), items_total=sum(counts), run=dice.randbytes(16), device=host.encode())


def varied(dice, spread, mix=MIX):
    """The loads of a box that is busier or calmer by a factor whose mean is 1."""
    factor = dice.lognormvariate(-spread**2 / 2, spread)
    return {name: load * factor for name, load in mix.items()}


def seeded(seeds):
    return ((seed, random.Random(seed)) for seed in seeds)


def ask(collector, kind, **parameters):
    status, text = wire.request(collector, "GET", f"/api/v1/{kind}?format=json&{urlencode(parameters).replace('_', '-')}")
    assert status == 200, text
    return [json.loads(line) for line in text.splitlines()]
