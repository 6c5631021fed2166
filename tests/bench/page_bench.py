"""What the web page and Prometheus wait for, with 10,000 devices that have each sent three real batches."""

import time
from dataclasses import replace
from statistics import median

import wire
from figures import show, spread
from fleets import header, send
from harness import ROOT, Lab, run

DEVICES = 10000


def page(lab: Lab) -> None:
    agent = lab.agent("--event", "context-switches,page-faults", "--label", "firmware=4.2", "--duration", "30s")
    while agent.process.poll() is None:
        run("gcc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}", "-c", ROOT / "common/flags.c", "-o", lab.folder / "flags.o")
    batches = wire.split(agent.output.read_bytes())
    collector = lab.collector("page", flags=("--device-rate", "off"))
    for batch in batches:
        if batch.kind == wire.MEASUREMENTS:
            send(collector, [replace(batch, **header(f"edge-{n}", batch.sequence)) for n in range(DEVICES)])
        else:
            send(collector, [batch])
    for what, path in [("The list", "/api/v1/devices?format=json"), ("Loads and losses", "/api/v1/fleet?format=json"),
                       ("The notice of losses", "/api/v1/losses?format=json"), ("/metrics", "/metrics")]:
        seconds = []
        while len(seconds) < 3 and sum(seconds) < 10:
            began = time.monotonic()
            status, answer = wire.request(collector, "GET", path)
            seconds.append(time.monotonic() - began)
            assert status == 200, answer
        show(f"{DEVICES:,} devices: {what}", f"{spread(seconds, 2)} s", f"{len(answer) >> 10} KiB", "1 s" if "fleet" in path else "", median(seconds) <= 1)
