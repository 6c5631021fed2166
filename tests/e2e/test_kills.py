"""Real agents and collectors in two network namespaces, killed and cut off from each other at random.

KILLS sets how many kills there are, and SEED their order. The moment of each is up to the machine.
"""

import os
import random
import signal
import time

import pytest
from harness import WORKLOADS, Source, end_group, eventually, run, samples
from outages import agent_on, spool_files

KILLS = int(os.environ.get("KILLS", 8))
SEED = int(os.environ.get("SEED", 1))
BOX, FLEET = "10.77.0.1", "10.77.0.2"


class Network:
    """Two namespaces and a cable, which end with the lab."""

    CUTS = {
        "unplugged": ("link set fleet0 down", "link set fleet0 up"),
        "answers lost": (f"route add blackhole {BOX}/32", f"route del blackhole {BOX}/32"),
    }

    def __init__(self, lab):
        holders = [lab.start("unshare", "--net", "sh", "-c", "echo && exec cat") for _ in range(2)]
        assert all(holder.stdout.readline() for holder in holders)
        self.box, self.fleet = (("nsenter", f"--net=/proc/{holder.pid}/ns/net") for holder in holders)
        if run(*self.box, *f"ip link add box0 type veth peer name fleet0 netns {holders[1].pid}".split(), status=None).returncode:
            pytest.skip("this kernel has no veth devices")
        for side, name, address in (self.box, "box0", BOX), (self.fleet, "fleet0", FLEET):
            run(*side, "ip", "address", "add", f"{address}/24", "dev", name)
            run(*side, "ip", "link", "set", name, "up")
        self.cut = None

    def change(self, cut):
        if self.cut:
            run(*self.fleet, "ip", *self.CUTS[self.cut][1].split())
        if cut:
            run(*self.fleet, "ip", *self.CUTS[cut][0].split())
        self.cut = cut


def test_no_kill_or_partition_loses_what_was_acknowledged_or_spooled_or_stores_it_twice(lab):
    chance = random.Random(SEED)
    network = Network(lab)
    state = lab.folder / "state"
    lab.start(WORKLOADS / "split", 3600)
    safe = []  # for each run, the samples that its agent has called delivered or spooled
    most_spooled = 0

    def start_collector():
        return lab.collector(port=7650, host=FLEET, prefix=network.fleet, flags=("--no-auth",))

    def start_agent():
        safe.append(0)
        return agent_on(lab, state, "--collector", f"http://{FLEET}:7650", "--interval", "100ms", "--frequency", "499",
                        "--spool-size", "64M", "--label", f"run={len(safe) - 1}", prefix=network.box)

    def note(agent):
        nonlocal most_spooled
        status = agent.status()
        safe[-1] = max(safe[-1], status["samples_delivered"] + status["samples_spooled"])
        most_spooled = max(most_spooled, status["samples_spooled"])
        return status

    collector, agent = start_collector(), start_agent()
    victims = ["collector", "agent", "collector", "courier", "agent", "collector", "sampler", "agent"]
    for kill in range(KILLS):
        victim = victims[kill % len(victims)]
        network.change(chance.choice([None, None, None, *Network.CUTS]) if kill else None)
        if victim == "collector":
            delivered = note(agent)["delivered_bytes"]
            if not network.cut:  # best in the middle of a delivery, which a back-off may put off
                deadline = time.monotonic() + 2
                eventually(lambda: note(agent)["delivered_bytes"] > delivered or time.monotonic() > deadline)
            time.sleep(chance.uniform(0, 0.1))
            end_group(collector.process)
            if kill % len(victims) == 0:
                eventually(lambda: note(agent)["samples_spooled"], 60)
            collector = start_collector()
            continue
        time.sleep(chance.uniform(0, 1.5 if KILLS > 8 else 0.5))
        pids = dict(zip(("agent", "sampler", "courier"), agent.pids()))
        note(agent)
        os.kill(pids[victim], signal.SIGKILL)
        if victim == "courier":
            eventually(lambda: agent.pids()[2] != pids[victim])
        else:
            agent.process.wait(30)
            agent = start_agent()

    network.change(None)
    note(agent)
    end_group(agent.process)
    agent = start_agent()
    eventually(lambda: note(agent)["samples_delivered"] and not spool_files(state), 120)
    agent.stop()
    collector.stop()

    store = Source("--data", collector.data)
    for number, least in enumerate(safe):
        stored = samples(store.profile("--label", f"run={number}", "--idle"))
        assert stored >= least, f"run {number} has lost samples that were safe"
        if stored:
            health = store.health("--label", f"run={number}")
            assert health["samples_stored"] == stored <= health["samples_seen"]
            assert health["runs_unclean"] == (number < len(safe) - 1)
    health = store.health()
    assert most_spooled and health["spool_evicted"] == 0
    print(f"\n{KILLS} kills, {len(safe)} runs: {sum(safe)} samples called safe, {health['samples_stored']} stored, dropped {health['dropped']}")
