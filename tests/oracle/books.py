"""What each device has seen, stored and lost in a range, by docs/operation.md."""

from collections import Counter
from itertools import pairwise

from archive import grouped
from encoding import SEALED_REASONS
from history import EVENTS, MEASUREMENTS, SECOND
from matching import Between, Unclear

TALLIES = "sideband_lost", "throttles", "samples_unattributed", "sideband_rationed_ns", "spool_damaged", "rate_lowered_ns", "cpu_ns"
FLOWS = {MEASUREMENTS: "samples", EVENTS: "events"}
MISSING = "missing"  # stands for every reason for which a sealed batch may not have come


def hole_is_selected(archive, selection, before, after, selected):
    """It lasts from the batch before it to the one after. Where their dates do not tell, it goes with the one after."""
    helds = [archive.arrived[batch] for batch in after.run.sequence(MEASUREMENTS) if batch in archive.arrived]
    if after.expired:
        return False
    if selection.is_bounded and any(b.end < a.start - 1000 for a, b in pairwise(held for held in helds if not held.uncertain)):
        raise Unclear
    if before and before.expired and any(held.uncertain for held in helds):
        raise Unclear
    longest = max(held.batch.span for held in archive.arrived.values() if held.run is after.run)
    start = before.end if before else after.start - after.batch.sequence * longest
    if not before and start <= selection.until <= after.start:
        raise Unclear
    if after.uncertain or (before and before.uncertain) or after.start - start <= min(longest // 2, 2 * SECOND):
        return after in selected
    labels = (before if before and not before.expired else after).batch.labels
    return selection.labels.items() <= labels.items() and archive.touches(selection, start, after.start - 1, False)


def count_missing(sums, batch):
    sums["batches_missing"] += 1
    if batch.kind in FLOWS:
        sums[FLOWS[batch.kind] + "_dropped", MISSING] += batch.items


def enter_run(archive, selection, run, selected, sums):
    """All that was sealed since the last measurement that came counts with the next that does, or with the hole before it."""
    before, since = None, []

    def enter_unvouched():
        for batch in since:
            later = [archive.arrived[other] for other in run.sequence(batch.kind)[batch.sequence :] if other in archive.arrived]
            if batch.kind != MEASUREMENTS and batch not in archive.arrived and later and not later[0].expired:
                if selection.is_bounded or selection.labels:
                    raise Unclear
                count_missing(sums, batch)

    for batch in run.batches:
        since.append(batch)
        held = archive.arrived.get(batch)
        if batch.kind != MEASUREMENTS or not held:
            continue
        follows_hole = batch.sequence != (before.batch.sequence + 1 if before else 0)
        if held.expired:
            enter_unvouched()
        elif hole_is_selected(archive, selection, before, held, selected) if follows_hole else held in selected:
            for sealed in since:
                sums.update({key: count for key, count in sealed.gains.items() if key[1] not in SEALED_REASONS})
                if run.streams and sealed.event:
                    sums["dropped of " + sealed.event, "kernel_ring_full"] += sealed.ring_lost
                    sums["dropped of " + sealed.event, "batch_missing"] += sealed.items * (sealed not in archive.arrived)
                if sealed not in archive.arrived:
                    count_missing(sums, sealed)
        before, since = held, []
    enter_unvouched()


def reasons(sums, listing):
    return {key[1]: count for key, count in sums.items() if key[0] == listing and count}


def device_books(archive, selection, box, selected):
    sums = Counter()
    runs = {held.run for held in archive.described() if held.run.box is box}
    for run in runs:
        enter_run(archive, selection, run, selected, sums)
    stored = [held for held in selected if held.run.box is box]
    tables = [held for held in archive.arrived.values() if held.batch.table and held.run in runs and not held.expired]
    sure_tables = [] if selection.is_bounded or selection.labels else tables
    line = {name: sums[name] for name in (*TALLIES, "batches_missing")}
    for kind, flow in FLOWS.items():
        dropped, kept = reasons(sums, flow + "_dropped"), sum(held.batch.items for held in stored if held.batch.kind == kind)
        line.update({flow + "_stored": kept, flow + "_dropped": sum(dropped.values()), flow + "_seen": kept + sum(dropped.values()), flow + "_why": dropped})
    line["streams"] = {}
    for event in {event for run in runs for event in run.streams}:
        dropped = reasons(sums, "dropped of " + event)
        kept = sum(held.batch.items for held in stored if held.run.streams and held.batch.event == event)
        if kept or dropped:
            line["streams"][event] = {"samples_seen": kept + sum(dropped.values()), "samples_stored": kept, "samples_dropped": sum(dropped.values()), "dropped": dropped}
    heard = {held.run for held in stored}
    unclosed = {run for run in runs if not any(batch.closing and batch in archive.arrived for batch in run.batches)}
    return {**line, "stacks_truncated": reasons(sums, "stacks_truncated"),
            "memory_peak_bytes": max((held.batch.gauges.get("memory_peak_bytes", 0) for held in stored), default=0),
            "batches": Between(len(stored + sure_tables), len(stored + tables)),
            "bytes": Between(sum(held.size for held in stored + sure_tables), sum(held.size for held in stored + tables)),
            "runs": Between(len(heard), len(runs)), "runs_unclean": Between(len(heard & unclosed), len(unclosed))}


def is_blank(line):
    """The range may only touch a device's run, and it then has a line of zeros or none."""
    return not (line["samples_seen"] or line["events_seen"] or line["batches_missing"])


def health(archive, selection):
    selected = set(archive.select(selection) + archive.select(selection, EVENTS))
    names = archive.names()
    lines = {names[box]: device_books(archive, selection, box, selected) for box in archive.boxes_of(selection)}
    return {device: line for device, line in lines.items() if not is_blank(line)}


def as_expected(row):
    """A line of `query health`, in the form that `health` gives."""
    line = {**row, "cpu_ns": row["cpu_ns"] or 0, "memory_peak_bytes": row["memory_peak_bytes"] or 0}
    line["streams"] = {event: stream for event, stream in row["streams"].items() if stream["samples_seen"]}
    for flow, listing in ("samples", "dropped"), ("events", "events_dropped_by"):
        parts = grouped(row[listing].items(), lambda item: MISSING if item[0] in (*SEALED_REASONS, "batch_missing") else item[0])
        line[flow + "_why"] = {reason: sum(count for _, count in items) for reason, items in parts.items()}
    return line
