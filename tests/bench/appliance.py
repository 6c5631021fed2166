"""What counting drops costs a flood, and what packets, drops, processes and vitals cost a box."""

import re
import statistics
import time
from pathlib import Path

import wire
from figures import show, spread
from harness import WORKLOADS, Lab, end_group, memory_of, run
from meter import cpu_ns, map_bytes
from namespaces import SINK, Router
from timing import SCALE

FLOOD = 600000
PERIOD_NS = 100003
SPAN_S = max(120 * SCALE, 10)


def traced_ns(lab: Lab, router: Router) -> float:
    """The time under the tracepoint, for each drop, by perf's samples. The sender's own times vary by more than that."""
    data = lab.folder / "perf.data"
    run("perf", "record", "-g", "-e", "cpu-clock", "-c", PERIOD_NS, "-o", data, *router.sender.prefix, WORKLOADS / "datagrams", SINK, FLOOD, 0)
    stacks = run("perf", "script", "-i", data, "-F", "ip,sym").stdout.split("\n\n")
    return sum(bool(re.search("trace(iter)?_kfree_skb|bpf_trace_run|perfmote_drops", stack)) for stack in stacks) * PERIOD_NS / FLOOD


def flood(lab: Lab) -> None:
    """Every packet is dropped once, in the agent's own namespace, which is the dearer case."""
    router = Router(lab)
    router("nft 'add chain ip box early { type filter hook prerouting priority -300; policy drop; }'")
    agent = lab.agent(prefix=router.prefix)
    ours = [traced_ns(lab, router) for _ in range(3)]
    size = memory_of(agent.pids()) + map_bytes(agent.pids())
    agent.stop()
    assert sum(row["count"] for row in agent.rows("drops") if row["reason"] == "NETFILTER_DROP") == 3 * FLOOD
    trace = "bpftrace", "-e", 'tracepoint:skb:kfree_skb { @[args->reason, args->location] = count(); } i:s:1 { printf("on\\n"); }'
    tracer = lab.start("unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@" 2>&1', "sh", *trace)
    theirs = [traced_ns(lab, router) for _ in range(3)] if b"on\n" in tracer.stdout else []
    end_group(tracer)
    show("Added to each drop (ns)", spread(ours, 0), f"bpftrace, without the interface: {spread(theirs, 0) or 'did not start'}",
         "at most 100", 0 < statistics.median(ours) <= 100)
    show("Memory in a flood", f"{size >> 10:,}K", "", "within 8M", size <= 8 << 20)


def figure_bytes(output: Path) -> float:
    """What the batches would lose without their figures, compressed alike."""
    batches = [batch for batch in wire.split(output.read_bytes()) if batch.kind == wire.MEASUREMENTS][1:-2]
    whole, bare = ([len(run("zstd", "-1", "--no-check", input=body, text=False).stdout) for body in bodies] for bodies in
                   ([batch.inflate() for batch in batches], [wire.without_field(batch.inflate(), 12) for batch in batches]))
    return statistics.mean(whole) - statistics.mean(bare)


def upkeep(lab: Lab, factor: int) -> tuple[float, float]:
    """Beside an agent whose budget leaves them out. The PID namespace has only these processes, and every interface has traffic."""
    router = Router(lab)
    pairs = range(6 * factor + 2 * (factor - 1))
    router("".join(f"ip link add a{n} type veth peer name b{n}; ip link set a{n} up; ip link set b{n} up; ip address add 10.78.{n}.1/24 dev a{n}\n" for n in pairs))
    holder = lab.start(*router.prefix, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c",
                       f"for n in $(seq {100 * factor}); do sleep 9999 & done; echo; exec sleep 9999")
    holder.stdout.readline()
    (init,) = Path(f"/proc/{holder.pid}/task/{holder.pid}/children").read_text().split()
    prefix = "nsenter", "--all", "--target", init
    lab.start(*router.prefix, "sh", "-c", f"while :; do for n in $(seq 0 {len(pairs) - 1}); do {WORKLOADS}/datagrams 10.78.$n.2 1 0; done >/dev/null; sleep 20; done")
    agents = [lab.agent("--unwind", "fp", "--memory", memory, prefix=prefix) for memory in ("8M", "1830K")]
    groups = [[int(path.name) for path in Path("/proc").glob("[0-9]*") if process_group(path) == agent.process.pid] for agent in agents]
    time.sleep(15)
    before = [cpu_ns(group) for group in groups]
    router.send(int(100 * SPAN_S), 100)
    ours, bare = ((cpu_ns(group) - ns) / 1e6 / SPAN_S for group, ns in zip(groups, before))
    assert agents[0].rows("packets") and not agents[1].rows("packets")
    size = figure_bytes(agents[0].output)
    lab.close()
    return ours - bare, size


def process_group(path: Path) -> int:
    try:
        return int((path / "stat").read_bytes().rsplit(b")", 1)[1].split()[2])
    except OSError:
        return 0


def appliance(lab: Lab) -> None:
    flood(lab)
    for factor in 1, 10:
        cost_ms, size = upkeep(lab, factor)
        title = f"{100 * factor:,} processes, {16 * factor} interfaces"
        show(f"{title}: CPU", f"{cost_ms:.2f} ms/s", "", f"at most {0.3 * factor:.1f}", cost_ms <= 0.3 * factor)
        show(f"{title}: bytes a batch", f"{size:.0f}", "", f"at most {250 * factor:,}", size <= 250 * factor)
