"""What TLS costs the agent."""

import json

from certificates import Authority
from figures import MIB, show, spread
from harness import AGENT, WORKLOADS, Lab, eventually, run
from meter import cpu_ns, watch_memory
from peers import delivers, reload


def tls(lab: Lab) -> None:
    for scheme in "http", "https":
        plan = json.loads(run(AGENT, "plan", "--json", "--unwind", "fp", "--collector", f"{scheme}://collector").stdout)
        show(f"Least --memory over {scheme}", f"{plan['memory_least_bytes'] >> 10}K")
    for key in "p256", "rsa2048":
        root = Authority(lab.folder, key=key)
        collector = lab.collector(key, flags=(*root.issue("127.0.0.1", key=key).flags, "--client-ca", root.cert))
        budget = max(3 * MIB, plan["memory_least_bytes"])
        agent = lab.agent("--collector", collector.url, "--ca", root.cert, *root.issue("box", key=key).flags, "--device", "box",
                          "--memory", budget, "--unwind", "fp", "--interval", "200ms")
        load = lab.start(WORKLOADS / "split", 60)
        pids = agent.pids()
        (peak,) = watch_memory([pids], 5)
        eventually(lambda: not agent.status()["queued_bytes"])
        costs = []
        for _ in range(9):
            before = cpu_ns(pids[2:])
            reload(agent)
            delivers(agent)
            costs.append((cpu_ns(pids[2:]) - before) / 1e6)
        peak = max(peak, *watch_memory([pids], 1))
        load.kill()
        agent.stop()
        show(f"Handshake with client certificate, {key}", f"{spread(costs, 1)} ms")
        show(f"Peak memory over TLS, {key}", f"{peak >> 10}K", target=f"at most {budget >> 10}K", met=peak <= budget)
