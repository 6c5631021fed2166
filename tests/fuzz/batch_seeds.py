"""Writes seeds for batch.c: batches built by hand, and the small ones of a real run."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import wire
from harness import WORKLOADS, Lab, run
from made_batches import chunk, measurements


def plain(batch):
    return bytes(replace(batch, body=batch.inflate()))


def real_batches():
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(folder)
        try:
            (lab.folder / "metrics").write_text("[metrics]\nfaults = page-faults / cpu-clock * 1e6 in 0..1000\n")
            agent = lab.agent("--interval", "200ms", "--frequency", "49", "--metric-file", lab.folder / "metrics", "--metric", "faults",
                              "--sample-metric", "faults", "--cgroup-counters")
            run(WORKLOADS / "split", 0.3)
            agent.stop()
            return wire.split(agent.output.read_bytes())
        finally:
            lab.close()


seeds = [bytes(measurements()), plain(measurements()) + plain(chunk("callee", 32, index=1)) + plain(chunk("caller", 16, flags=0))]
batches = [batch for batch in real_batches() if batch.inflated_bytes < 4096]
for kind in {batch.kind for batch in batches}:
    seeds += [plain(batch) for batch in batches if batch.kind == kind][:6]
for number, seed in enumerate(seeds):
    Path(sys.argv[1], f"made{number}").write_bytes(seed)
