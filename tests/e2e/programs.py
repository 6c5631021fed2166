"""Drives bpf_lab, and reads what the collector says of BPF programs."""

import os

from harness import AGENT

BPF_LAB = AGENT.with_name("bpf_lab")
FILTER = "drop_unwanted_packets"


def unique(name):
    """A program's name that nothing else on this machine has."""
    return f"{name}{os.getpid()}"


class Loader:
    def __init__(self, lab, prefix=()):
        self.process = lab.start(*prefix, BPF_LAB, text=True)

    def __call__(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline().split()[1])


def veth_pair(lab):
    """What to put before a command, to run it in a namespace with a veth pair."""
    holder = lab.start("unshare", "--net", "sh", "-c",
                       "ip link add wan type veth peer name lan && ip link set wan up && ip link set lan up && echo && cat")
    assert holder.stdout.readline()
    return "nsenter", f"--net=/proc/{holder.pid}/ns/net"


def events(source, kind, *filters, **fields):
    rows = source.rows("events", *filters)
    return [row for row in rows if row["kind"] == f"bpf_{kind}" and all(row.get(key) == fields[key] for key in fields)]


def annotate(source, program, *filters):
    return source.rows("annotate", "--program", program, *filters)


def assert_split(lines, least=400):
    """The XDP program's time is 3:1 within 5 points, and its hot line comes first."""
    heavy, light = (sum(line["samples"] for line in lines if line["function"] == name) for name in ("heavy", "light"))
    assert heavy + light > least and abs(heavy / (heavy + light) - 0.75) < 0.05, (heavy, light)
    assert (lines[0]["program"], lines[0]["function"]) == (FILTER, "heavy")
    assert lines[0]["source"].endswith("/* the hot line */") and lines[0]["file"].endswith("filter.bpf.c")


def counts(source, program):
    """By event: its lines' sums, and the mean for a run."""
    sums = {}
    for row in source.rows("counters", "--program", program):
        assert (row["scope"], row["subject"]) == ("bpf", program)
        if "event" in row:
            total = sums.setdefault(row["event"], {"value": 0, "runs": 0, "net": 0, "overhead": 0})
            total["value"] += row["value"]
            total["runs"] += row["runs"]
            if row["event"] != "runs":
                total["net"] += row["per_run"] * row["runs"]
                total["overhead"] = row["overhead_per_run"]
    return {event: {**total, "per_run": total["net"] / total["runs"]} for event, total in sums.items()}
