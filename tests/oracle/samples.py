"""The answers that come from samples, worked out from the batches one by one."""

from collections import Counter
from dataclasses import dataclass

import software
from archive import grouped
from history import SECOND
from matching import Near

LAYERS = "user", "kernel", "softirq", "irq"
AS_MAIN = "as the main event"


@dataclass
class Filters:
    comm: str = None
    cgroup: str = None
    cpu: int = None
    context: str = None
    function: str = None
    program: str = None
    event: str = None
    idle: bool = False

    def passes_task(self, activity, cpu):
        within = not self.cgroup or (activity.cgroup + "/").startswith(self.cgroup.rstrip("/") + "/")
        return within and self.comm in (None, activity.comm) and self.cpu in (None, cpu)

    def passes(self, row, names):
        activity = row.activity
        return (self.passes_task(activity, row.cpu) and self.context in (None, activity.context) and (self.idle or not activity.idle)
                and (not self.function or self.function in names) and (not self.program or software.PROGRAM_SYMBOL in names))


def name_of(archive, frame):
    return frame.function if frame.build in archive.tables else f"{frame.build.module}+{frame.offset:#x}"


def rows_of(archive, helds, filters, event=None):
    """Each with its batch and its stack."""
    for held in helds:
        for row in held.batch.rows if (event or filters.event) in (None, held.batch.event) else ():
            names = tuple(name_of(archive, frame) for frame in row.activity.frames)
            if filters.passes(row, names):
                yield held, row, names


def sampled_time(helds):
    """By event. Batches that do not tell their share of an interval have its time once among them."""
    times = {(held.run, held.batch.interval, held.batch.event, held.batch.sequence if held.batch.share < held.batch.span else None): held.batch.share
             for held in helds if held.batch.event and not held.batch.branches}
    sums = Counter()
    for (run, _, event, _), time in times.items():
        sums[event] += time
        sums[event, AS_MAIN] += time * (event not in run.streams[1:])
    return sums


def lost_time(helds, event):
    return sum(held.batch.lost_time for held in helds if held.batch.event == event)


def longest(times, among=None):
    """As a main event, and then at all. Of equally long ones, that which stands for time."""
    events = (key for key in (times if among is None else among) if isinstance(key, str))
    return min(events, key=lambda event: (-times[event, AS_MAIN], -times[event], event not in ("cpu-clock", "cycles"), event), default="")


def load(event, weight, time):
    return Near(weight / time * (1 if event == "cpu-clock" else SECOND) if time else 0)


def unit(event):
    return "cores" if event == "cpu-clock" else "per_second"


def profile(archive, helds, filters):
    sums = {}
    for held, row, names in rows_of(archive, helds, filters):
        activity = row.activity
        line = sums.setdefault((activity.comm, activity.cgroup, row.cpu, held.batch.event, names), {"context": activity.context, "samples": 0, "weight": 0})
        line["samples"] += row.samples
        line["weight"] += row.weight
    return sums


def folded(archive, helds, filters, by_samples):
    """Of one event, and by weight unless that gives the same shares."""
    event = filters.event or longest(sampled_time(helds), {held.batch.event for held, *_ in rows_of(archive, helds, filters)})
    lines = profile(archive, helds, Filters(**{**vars(filters), "event": event})) if event else {}
    total = Counter()
    for line in lines.values():
        total.update(samples=line["samples"], weight=line["weight"])
    one_period = all(line["weight"] * total["samples"] == line["samples"] * total["weight"] for line in lines.values())
    amounts = Counter()
    for (comm, *_, names), line in lines.items():
        amounts[";".join((comm, *names))] += line["samples" if by_samples or one_period else "weight"]
    return dict(amounts)


def side(archive, helds, filters, event):
    rows = [row for _, row, _ in rows_of(archive, helds, filters, event)] if event else []
    time, weight = sampled_time(helds)[event], sum(row.weight for row in rows)
    return {"devices": len({held.run.box for held in helds if sampled_time([held])[event]}), "device_ns": time, "lost_ns": lost_time(helds, event),
            "samples": sum(row.samples for row in rows), "weight": weight, "rate": load(event, weight, time)}


def difference(archive, sides, filters, event):
    """By function."""
    sums = {}
    for prefix, helds in zip(("", "base_"), sides):
        for _, row, names in rows_of(archive, helds, filters, event):
            for name in set(names):
                sums.setdefault(name, Counter())[prefix + "total"] += row.weight
            sums[names[-1]].update({prefix + "self": row.weight, prefix + "samples": row.samples})
    times = {prefix: sampled_time(helds)[event] for prefix, helds in zip(("", "base_"), sides)}
    return {name: {"event": event, **{prefix + "samples": counts[prefix + "samples"] for prefix in times},
                   **{prefix + part: load(event, counts[prefix + part], time) for prefix, time in times.items() for part in ("self", "total")}}
            for name, counts in sums.items()}


def layer_of(activity):
    if activity.frames[-1].build.kind == "user":
        return "user"
    return "kernel" if activity.context == "task" else activity.context


def timeline(archive, helds, filters, step):
    steps = [members for _, members in sorted(grouped(helds, lambda held: held.end // step).items())]
    event = filters.event or longest(sum(map(sampled_time, steps), Counter()))
    lines = []
    for members in steps:
        if not (time := sampled_time(members)[event]):
            continue
        rows = [row for _, row, _ in rows_of(archive, members, filters, event)]
        runs = {held.run for held in members if sampled_time([held])[event]}
        lines.append({"device_ns": time, "event": event, "unit": unit(event), "samples": sum(row.samples for row in rows),
                      "lost_ns": lost_time(members, event), "load": load(event, sum(row.weight for row in rows), time),
                      "time_uncertain": any(held.uncertain for held in members if held.run in runs),
                      **{layer: load(event, sum(row.weight for row in rows if layer_of(row.activity) == layer), time) for layer in LAYERS}})
    return dict(enumerate(lines))


def fleet_loads(archive, helds, filters):
    loads, names = {}, archive.names()
    for box, members in grouped(helds, lambda held: held.run.box).items():
        times = sampled_time(members)
        event = filters.event or longest(times)
        if times[event]:
            weight = sum(row.weight for _, row, _ in rows_of(archive, members, filters, event) if not row.activity.idle)
            loads[names[box]] = {"load": load(event, weight, times[event]), "event": event, "device_ns": times[event], "lost_ns": lost_time(members, event)}
    return loads


def modules(archive, helds, filters):
    sums = {}
    for _, row, _ in rows_of(archive, helds, filters):
        frames = row.activity.frames
        for build in {frame.build for frame in frames if frame.build.kind != "bpf"}:
            line = sums.setdefault(build.build_id.hex(), {"samples": 0, "self_samples": 0, "unnamed_samples": 0})
            line["samples"] += row.samples
            line["self_samples"] += row.samples * (frames[-1].build == build)
            line["unnamed_samples"] += row.samples * (build not in archive.tables)
    return sums


def program_lines(archive, helds, filters):
    """Only those that have samples."""
    rows = list(rows_of(archive, helds, filters))
    event = filters.event or longest(sampled_time(helds), {held.batch.event for held, *_ in rows})
    rows = [row for held, row, _ in rows if held.batch.event == event]

    def line_of(row):
        (frame,) = (frame for frame in row.activity.frames if frame.build.kind == "bpf")
        return list(software.PROGRAM_LINES)[frame.offset // software.LINE_BYTES]

    return {line: {"samples": sum(row.samples for row in members), "share": Near(sum(row.weight for row in members) / sum(row.weight for row in rows))}
            for line, members in grouped(rows, line_of).items()}


def branch_totals(helds, filters):
    edges = [branch for held in helds if filters.event in (None, held.batch.event) for branch in held.batch.branches
             if not branch.site[0] and filters.passes_task(branch.activity, branch.cpu)]
    return {"count": sum(edge.count for edge in edges), "mispredicted": sum(edge.mispredicted for edge in edges)}
