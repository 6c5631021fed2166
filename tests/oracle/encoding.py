"""Batches of the history as bytes, from proto/perfmote.proto and docs/wire-format.md."""

import base64
import random
from collections import Counter
from itertools import pairwise

import software
import wire
from history import BALLAST_SYMBOLS, CLASSES, EVENTS, MEASUREMENTS, PROGRAMS

SEALED_REASONS = "queue_full", "spool_full"
GROUPS = (
    {"pmu": b"cpu", "events": [{"name": b"cycles"}, {"name": b"instructions"}],
     "metrics": [{"name": b"ipc", "formula": b"$0/$1", "operands": [1, 0]}]},
    {"pmu": b"software", "events": [{"name": b"context-switches"}]},
    {"events": [{"name": b"runs"}, {"name": b"run-time"}]},
)
GROUP_OF = {group["events"][0]["name"].decode(): number for number, group in enumerate(GROUPS)}
XDP = 6


def deltas(numbers):
    return [number - before for before, number in pairwise([0, *numbers])]


class Numbering(dict):
    def __missing__(self, key):
        self[key] = len(self)
        return self[key]


def module(build):
    if build.kind == "bpf":
        return {"kind": "KERNEL_FUNCTION", "name": software.PROGRAM_SYMBOL.encode(), "build_id": build.build_id}
    return {"kind": build.kind.upper(), "name": build.module.encode(), "build_id": build.build_id}


def stack_columns(stacks, modules):
    columns = {"stack_shared": [], "stack_fresh": [], "frame_module": [], "frame_offset_delta": []}
    offsets = Counter()
    for before, stack in pairwise(stacks):
        shared = next((depth for depth, pair in enumerate(zip(before, stack)) if pair[0] != pair[1]), min(len(before), len(stack)))
        columns["stack_shared"].append(shared)
        columns["stack_fresh"].append(len(stack) - shared)
        for frame in stack[shared:]:
            number = modules[frame.build]
            columns["frame_module"].append(number)
            columns["frame_offset_delta"].append(frame.offset - offsets[number])
            offsets[number] = frame.offset
    return columns


def row_columns(batch, modules, tasks):
    rows, stacks = batch.rows, Numbering({(): 0})
    user = [stacks[tuple(frame for frame in row.activity.frames if frame.build.kind == "user")] for row in rows]
    kernel = [stacks[tuple(frame for frame in row.activity.frames if frame.build.kind != "user")] for row in rows]
    return {**stack_columns(list(stacks), modules), "row_user_stack_delta": deltas(user), "row_kernel_stack": kernel,
            "row_task": [tasks[row.activity[:2]] for row in rows], "row_cpu": [row.cpu for row in rows],
            "row_samples": [row.samples for row in rows], "period": batch.period,
            "row_weight": [] if batch.period else [row.weight for row in rows],
            "uncovered_ns": batch.span - batch.share, "lost_ns": batch.lost_time}


def branch_columns(branches, modules, tasks):
    is_run, starts, ends = zip(*(branch.site for branch in branches))
    counts = {f"branch_{name}": [getattr(branch, name) for branch in branches]
              for name in ("cpu", "count", "unjudged", "mispredicted", "untimed", "cycles")}
    return {**counts, "branch_is_run": [int(flag) for flag in is_run], "branch_task": [tasks[branch.activity[:2]] for branch in branches],
            "branch_from_module": [modules[start.build] for start in starts], "branch_from_delta": deltas(start.offset for start in starts),
            "branch_to_module": [modules[end.build] for end in ends], "branch_to_delta": [end.offset - start.offset for start, end in zip(starts, ends)]}


def profile(batch):
    modules, tasks = Numbering(), Numbering()
    columns = branch_columns(batch.branches, modules, tasks) if batch.branches else row_columns(batch, modules, tasks)
    return {"event": batch.event.encode(), **columns, "modules": [module(build) for build in modules],
            "tasks": [{"comm": comm.encode(), "cgroup": cgroup.encode()} for comm, cgroup in tasks]}


def reading(read):
    return {"group": GROUP_OF[next(iter(read.values))], "scope": read.scope.upper(), "cpu": read.cpu, "subject": read.subject.encode(),
            "enabled_ns": read.enabled, "running_ns": read.running, "values": list(read.values.values()), "runs": read.values.get("runs", 0)}


def event(batch, happening):
    fields = {"kind": happening.kind.upper(), "age_ns": batch.span - (happening.time - batch.happenings[0].time), "window_ns": happening.window}
    if happening.kind.startswith("cgroup"):
        fields["cgroup"] = {"id": happening.id, "path": happening.cgroup.encode()}
    elif happening.kind != "bpf_gap":
        fields["bpf"] = {"id": happening.id, "tag": bytes.fromhex(software.PROGRAM_TAG), "name": software.PROGRAM.encode(), "type": XDP,
                         "pid": 77, "comm": happening.comm.encode()}
    if happening.kind == "bpf_load":
        fields["bpf"].update(uid=5, cgroup=happening.cgroup.encode(), translated_bytes=24, jited_bytes=96, functions=1, lines=3,
                             table=software.FILTER.build_id)
    return fields


def symbols(batch):
    build = batch.table
    names = [function.encode() for function in build.functions]
    if batch.ballast:
        noise = random.Random(build.build_id)
        names += [base64.b64encode(noise.randbytes(batch.ballast // BALLAST_SYMBOLS)) for _ in range(BALLAST_SYMBOLS)]
    return {"build_id": build.build_id, "source": "KALLSYMS" if build.kind == "kernel" else "SYMTAB", "names": b"\0".join(names) + b"\0",
            "offset_delta": [software.FUNCTION_BYTES] * len(names), "size": [software.FUNCTION_BYTES] * len(names)}


def program_parts():
    name = software.PROGRAM.encode()
    parts = [{"identity": {"name": name, "tag": bytes.fromhex(software.PROGRAM_TAG), "arch": b"x86_64"}},
             {"function": {"name": name, "jited_bytes": software.LINE_BYTES * len(software.PROGRAM_LINES)}},
             {"text": {"key": 1, "text": software.PROGRAM_FILE.encode()}}]
    for position, (line, source) in enumerate(software.PROGRAM_LINES.items()):
        step = min(position, 1)
        parts += [{"text": {"key": line, "text": source.encode()}},
                  {"line": {"offset_delta": step * software.LINE_BYTES, "instruction_delta": step, "file": 1, "source": line, "line": line}}]
    return parts


def health(batch, totals, items, sealed):
    fields = {"samples_seen": items[MEASUREMENTS], "events_seen": items[EVENTS], "batches_sealed": [sealed[kind] for kind in CLASSES], **batch.gauges}
    for key, count in totals.items():
        if isinstance(key, str):
            fields[key] = count
            continue
        listing, reason = key
        fields.setdefault(listing, []).append({"reason": reason.encode(), "count": count, "sealed": reason in SEALED_REASONS})
        if listing.endswith("_dropped") and reason not in SEALED_REASONS:
            fields[listing.replace("dropped", "seen")] += count
    return fields


def streams(batch, sealed, lost):
    return [{"event": event.encode(), "sealed": sealed[event], "here": batch.items * (event == batch.event),
             "dropped": [{"reason": b"kernel_ring_full", "count": lost[event]}] * bool(lost[event])} for event in batch.run.streams]


def series(point):
    return {"name": point.series.encode(), "unit": b"units", "rule": point.rule.upper(),
            "points": [{"subject": point.subject.encode(), "value": point.value, "covered_ns": point.covered}]}


def content(batch):
    run = batch.run
    body = {"clock": {"boot_id": run.boot.id, "uptime_ns": batch.end - run.boot.start, "wall_ns": batch.wall, "span_ns": batch.span,
                      "boot_epoch_ns": run.boot.start * batch.knew_time, "replayed": run.route == "replay"}}
    if batch.kind == PROGRAMS:
        return {**body, "symbols": {"build_id": batch.table.build_id, "source": "BPF_LINES"}, "program": program_parts()}
    if batch.table:
        return {**body, "symbols": symbols(batch)}
    body["device"] = {**{key: value.encode() for key, value in run.description.items()}, "serial_id": run.ids[0], "network_id": run.ids[1],
                      "labels": [{"key": key.encode(), "value": value.encode()} for key, value in batch.labels.items()],
                      "limitations": [code.encode() for code in batch.limitations]}
    if batch.event:
        body["profile"] = profile(batch)
    if batch.readings:
        body.update(counter_groups=GROUPS, readings=[reading(read) for read in batch.readings], counter_interval=batch.interval)
    return {**body, "series": [series(point) for point in batch.points], "events": [event(batch, happening) for happening in batch.happenings]}


def encode_run(run):
    """Returns the bytes of each batch that is not lost."""
    encoded, totals, items, sealed = {}, Counter(), Counter(), Counter()
    stream_items, stream_lost = Counter(), Counter()
    for batch in run.batches:
        stream_items[batch.event] += batch.items
        stream_lost[batch.event] += batch.ring_lost
        totals += batch.gains
        items[batch.kind] += batch.items
        if not batch.lost:
            body = content(batch)
            if batch.kind == MEASUREMENTS:
                body["health"] = {**health(batch, totals, items, sealed), "streams": streams(batch, stream_items, stream_lost)}
            flags = wire.TABLE_END if batch.table else wire.CLOSING * batch.closing
            table_key = int.from_bytes(batch.table.build_id[-8:], "little") if batch.table else 0
            version = 2 if run.streams and batch.kind == MEASUREMENTS else 1
            encoded[batch] = bytes(wire.Batch(*wire.packed(wire.batch_class()(**body)), version, batch.kind, flags, batch.items, run.id, batch.sequence,
                                              items[batch.kind], table_key, run.box.host.encode()))
        sealed[batch.kind] += 1
    return encoded
