"""The answers that do not come from samples: devices, labels, counters, series and events."""

from archive import grouped
from history import EVENTS, MEASUREMENTS, MINUTE, SECOND
from matching import ANYTHING, Near, Unclear, stamp

FIGURES = "packets", "memory_available", "dropped", "process_rss", "process_growth"


def preferring_certain(helds):
    return [held for held in helds if not held.uncertain] or helds


def latest(archive, helds):
    """Of one box's batches. An uncertain time decides nothing, so the order of arrival does in its place."""
    runs = grouped(helds, lambda held: held.run)
    everything = grouped(archive.described(), lambda held: held.run)

    def order(run):
        whole = preferring_certain(everything[run])
        return not whole[0].uncertain, archive.heard.get(run, 0) * whole[0].uncertain, max(held.end for held in whole)

    members = preferring_certain(runs[max(runs, key=order)])
    if not members[0].uncertain:
        return max(members, key=lambda held: held.end)
    if not any(held.batch.kind == MEASUREMENTS for held in members):
        raise Unclear
    return max(members, key=lambda held: (held.batch.kind == MEASUREMENTS, held.batch.sequence))


def described(archive, selection):
    return archive.select(selection) + archive.select(selection, EVENTS)


def devices(archive, selection):
    names, lines = archive.names(), {}
    for box, helds in grouped(described(archive, selection), lambda held: held.run.box).items():
        last = latest(archive, helds)
        lines[names[box]] = {**last.run.description, "labels": last.batch.labels, "limitations": last.batch.limitations,
                             "time_uncertain": last.uncertain, "last_seen": ANYTHING if last.uncertain else stamp(last.end)}
    return lines


def labels(archive, selection):
    uses = grouped(((label, held) for held in described(archive, selection) for label in held.batch.labels.items()), lambda use: use[0])
    lines = {}
    for label, pairs in uses.items():
        helds = preferring_certain([held for _, held in pairs])
        lines[label] = {"devices": len({held.run.box for _, held in pairs}), "last_seen": stamp(max(held.end for held in helds)),
                        "first_seen": ANYTHING if helds[0].uncertain else stamp(min(held.start for held in helds))}
    return lines


def counter_line(members, event, counting, step):
    """`members` are batches and their readings. A roll-up scales its sum, and not each reading."""
    ran = [read for _, read in members if read.running]
    enabled, runs = sum(read.enabled for _, read in members), {held.run for held, _ in members}
    scaled = sum(read.values[event] * read.enabled / read.running for read in ran) * enabled / sum(read.enabled for read in ran)
    return {"value": sum(read.values[event] for read in ran), "enabled_ns": enabled, "running_ns": sum(read.running for read in ran),
            "span_ns": sum(held.batch.span for held in counting if held.run in runs),
            "scaled": Near(scaled, slack=1) if step < 5 * MINUTE or not any(run.uneven_counters for run in runs) else ANYTHING}


def counters(archive, selection, step):
    names, lines = archive.names(), {}
    counted = [held for held in archive.select(selection) if held.batch.readings]
    for (box, number), counting in grouped(counted, lambda held: (held.run.box, held.end // step)).items():
        readings = [(held, read) for held in counting for read in held.batch.readings]
        for (scope, subject, events), members in grouped(readings, lambda pair: (*pair[1][:2], tuple(pair[1].values))).items():
            for event in events if any(read.running for _, read in members) else ():
                lines[names[box], number, scope, subject, event] = counter_line(members, event, counting, step)
    return lines


def events(archive, selection):
    names, lines = archive.names(), {}
    for held in archive.select(selection, EVENTS):
        for happening in held.batch.happenings:
            time = held.start + happening.time - held.batch.happenings[0].time
            if selection.since <= time < selection.until and time >= 0:
                lines[names[held.run.box], stamp(time), happening.kind] = {"window_ns": happening.window, "time_uncertain": held.uncertain}
    return lines


def series(archive, selection, step):
    names, lines = archive.names(), {}
    points = ((held, point) for held in archive.select(selection) for point in held.batch.points if point.series not in FIGURES)
    for key, pairs in grouped(points, lambda pair: (names[pair[0].run.box], pair[0].end // step, pair[1].series, pair[1].subject)).items():
        values, times = [point.value for _, point in pairs], [point.covered for _, point in pairs]
        if pairs[0][1].rule == "add":
            figures = {"value": sum(values), "per_second": Near(sum(values) * SECOND / sum(times)), "least": None, "most": None}
        else:
            mean = sum(value * time for value, time in zip(values, times)) / sum(times)
            figures = {"value": Near(mean, slack=1e-6), "per_second": None, "least": min(values), "most": max(values)}
        lines[key] = {**figures, "covered_ns": sum(times), "rule": pairs[0][1].rule}
    return lines


def figure_points(archive, selection, figure, place=lambda held, point: ()):
    """By device, and then by what `place` gives."""
    names = archive.names()
    pairs = ((held, point) for held in archive.select(selection) for point in held.batch.points if point.series == figure)
    return {key: [point for _, point in members] for key, members in grouped(pairs, lambda pair: (names[pair[0].run.box], *place(*pair))).items()}


def total(points):
    return sum(point.value for point in points)


def mean(points):
    return sum(point.value * point.covered for point in points) / sum(point.covered for point in points)
