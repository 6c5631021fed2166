"""Draws a query of each kind, and sets the collector's answer beside the oracle's."""

import json
import math
import re
from collections import Counter
from dataclasses import replace

import books
import records
import samples
import software
from archive import Selection
from history import DAY, HOUR, MEASUREMENTS, MINUTE, SECOND
from matching import Near, Unclear, keyed, require, require_equal, seconds_of, stamp

LOSSES = "samples_seen", "samples_dropped", "batches_missing", "events_dropped"


def picked(got, expected):
    """Only the fields that the oracle has an answer for."""
    fields = {field for line in expected.values() for field in line}
    return {key: {field: row.get(field) for field in fields} if key in expected else row for key, row in got.items()}


def by(rows, *fields):
    return {key if len(key) > 1 else key[0]: row for key, row in keyed(rows, *fields).items()}


def compare(expected, got):
    require_equal(expected, picked(got, expected))


class Questions:
    """`fetch` takes a path and its parameters, and returns the status and the text."""

    def __init__(self, dice, archive, fetch):
        self.dice, self.archive, self.fetch = dice, archive, fetch

    def moment(self):
        dice = self.dice
        held = dice.choice(list(self.archive.arrived.values()))
        time = dice.choice((held.start, held.end, held.end + 1, dice.randint(held.start, held.end), held.end + dice.randrange(-20, 20) * held.run.interval))
        if dice.random() < (0.7 if self.archive.hours else 0.2):
            time += dice.choice((0, HOUR, -DAY)) - time % HOUR
        return max(time, SECOND)

    def selection(self):
        dice, names = self.dice, self.archive.names()
        since, until = sorted((self.moment(), self.moment()))
        if dice.random() < 0.4:
            until = since + dice.choice((1, 10 * SECOND, 5 * MINUTE, HOUR))
        labels = dice.choice(({}, {}, {}, {"firmware": "4.1"}, {"firmware": "4.2", "site": "north"}, {"run": str(dice.randrange(6))}))
        device = dice.choice([None] * len(names) * 3 + [None, *names.values(), *(box.host for box in names)])
        return Selection(device, labels, *dice.choice(((since, until),) * 4 + ((-math.inf, math.inf),) * 2 + ((since, math.inf), (-math.inf, until))))

    def filters(self):
        dice = self.dice
        choices = {"comm": software.COMMS, "cgroup": [*software.CGROUPS, "/system.slice/"], "cpu": (0, 1), "context": ("task", "softirq", "irq"),
                   "function": ("route", "parse", "memcpy"), "program": (software.PROGRAM,), "event": ("cpu-clock", "cycles", "cache-misses"), "idle": (True,)}
        return samples.Filters(**{name: dice.choice(values) for name, values in choices.items() if dice.random() < 0.12})

    def step(self):
        return self.dice.choice((HOUR, 6 * HOUR, DAY) if self.archive.hours else (SECOND, 10 * SECOND, MINUTE, 5 * MINUTE, 7 * MINUTE, HOUR, DAY))

    @staticmethod
    def parameters(selection, prefix=""):
        edges = [(prefix + name, stamp(time, 9)) for name, time in (("from", selection.since), ("to", selection.until)) if math.isfinite(time)]
        device = [(prefix + "device", selection.device)] if selection.device else []
        return edges + device + [(prefix + "label", f"{key}={value}") for key, value in selection.labels.items()]

    def text(self, kind, selection, filters=None, *more, status=200):
        chosen = [(name, "yes" if value is True else value) for name, value in vars(filters or samples.Filters()).items() if value not in (None, "") and value is not False]
        got, text = self.fetch(f"/api/v1/{kind}", [*self.parameters(selection), *chosen, *more])
        require(got == status, f"the status is {got}: {text}")
        return text

    def rows(self, kind, selection, filters=None, *more):
        return [json.loads(line) for line in self.text(kind, selection, filters, *more, ("format", "json")).splitlines()]

    def require_possible(self, load, unit):
        require(unit != "cores" or load <= max(box.cpus for box in self.archive.boxes) * (1 + 1e-6), f"a load of {load} cores")

    def ask_profile(self):
        selection, filters, by_samples = self.selection(), self.filters(), self.dice.random() < 0.3
        helds = self.archive.select(selection)
        compare(samples.profile(self.archive, helds, filters), by(self.rows("profile", selection, filters), "comm", "cgroup", "cpu", "event", "stack"))
        lines = self.text("profile", selection, filters, ("format", "folded"), *[("samples", "yes")] * by_samples).replace("_[k]", "").splitlines()
        require_equal(samples.folded(self.archive, helds, filters, by_samples), {stack: int(amount) for stack, amount in map(str.split, lines)})
        flame = json.loads(self.text("profile", selection, filters, ("format", "flame")))
        expected = samples.side(self.archive, helds, filters, filters.event or samples.longest(samples.sampled_time(helds)))
        certain = records.preferring_certain(helds)
        if certain:
            start, end = min(held.start for held in certain), max(held.end for held in certain)
            if start < 0:
                raise Unclear
            if start < selection.since or end > selection.until:
                expected.update(covers_from=stamp(start), covers_to=stamp(end))
        require_equal(expected, flame["sides"][0])
        self.require_possible(flame["sides"][0]["rate"], flame["unit"])

    def rivals(self):
        selection, other, filters = self.selection(), self.selection(), self.filters()
        if not (told := self.parameters(other, "base-")):
            raise Unclear
        ranged = other if other.is_bounded else selection
        sides = self.archive.select_rivals(selection, Selection(other.device or selection.device, {**selection.labels, **other.labels}, ranged.since, ranged.until))
        own, base = map(samples.sampled_time, sides)
        event = filters.event or samples.longest(own, set(own) & set(base))
        return selection, filters, told, sides, event, own[event] and base[event]

    def ask_diff(self):
        selection, filters, told, sides, event, has_both = self.rivals()
        if has_both:
            compare(samples.difference(self.archive, sides, filters, event), by(self.rows("diff", selection, filters, *told), "function"))
        else:
            self.text("diff", selection, filters, *told, status=422)

    def ask_verdict(self):
        """Its estimates are exact. test_verdict.py has the intervals."""
        selection, filters, told, sides, event, has_both = self.rivals()
        cost, base = (samples.side(self.archive, helds, filters, event)["rate"] if has_both else None for helds in sides)
        if not has_both or not all(samples.side(self.archive, helds, filters, event)["samples"] for helds in sides):
            self.text("verdict", selection, filters, *told, status=422)
            return
        verdict = self.rows("verdict", selection, filters, *told)[0]
        compare({0: {"cost": cost, "base_cost": base, "change": Near(cost.value / base.value - 1, slack=1e-6)}}, {0: verdict})
        require(verdict["low"] <= verdict["change"] <= verdict["high"], "the interval lacks its estimate")

    def ask_outliers(self):
        """Whether any is odd is for test_outliers.py. One that is listed has its true load."""
        selection = self.selection()
        for row in self.rows("outliers", selection):
            loads = samples.fleet_loads(self.archive, self.archive.select(selection), samples.Filters(event=row["event"]))
            require_equal({"load": loads[row["device"]]["load"]}, {"load": row["device_load"]})

    def ask_timeline(self):
        selection, filters, step = self.selection(), self.filters(), self.step()
        expected = samples.timeline(self.archive, self.archive.select(selection), filters, step)
        rows = self.rows("timeline", selection, filters, ("step", f"{step // SECOND}s"))
        compare(expected, dict(enumerate(rows)))
        for row in rows + self.rows("timeline", selection, filters):
            self.require_possible(row["load"], row["unit"])

    def ask_fleet(self):
        """Loads are of the last 80,000 seconds of device time, which for seven boxes is over three hours."""
        since, filters = self.moment(), self.filters()
        selection = replace(self.selection(), since=since, until=since + self.dice.choice((SECOND, 5 * MINUTE, 3 * HOUR)))
        health = books.health(self.archive, selection)
        loads = samples.fleet_loads(self.archive, self.archive.select(selection), filters)
        rows = by(self.rows("fleet", selection, filters), "device")
        compare(loads, {device: row for device, row in rows.items() if "load" in row})
        compare({device: {field: line[field] for field in LOSSES} for device, line in health.items()},
                {device: row for device, row in rows.items() if not books.is_blank({**row, "events_seen": device in health or row["events_dropped"]})})

    def ask_health(self):
        selection = self.selection()
        expected = books.health(self.archive, selection)
        compare(expected, by((books.as_expected(row) for row in self.rows("health", selection) if not books.is_blank(row)), "device"))

    def ask_losses(self):
        selection = self.selection()
        lines = books.health(self.archive, selection).values()
        compare({0: {field: sum(line[field] for line in lines) for field in LOSSES}}, dict(enumerate(self.rows("losses", selection))))

    def compare_listing(self, selection, expected, got):
        """A range that holds a hole of a run lists it too, and so does one whose batches have expired."""
        if selection.is_bounded or self.archive.has_expired or self.archive.hours:
            require(expected.keys() <= got.keys(), f"{expected.keys() - got.keys()} are not listed")
        else:
            compare(expected, got)

    def ask_devices(self):
        selection = self.selection()
        self.compare_listing(selection, records.devices(self.archive, selection), by(self.rows("devices", selection), "device"))

    def ask_labels(self):
        selection = self.selection()
        self.compare_listing(selection, records.labels(self.archive, selection), by(self.rows("labels", selection), "key", "value"))

    def ask_counters(self):
        selection, step = self.selection(), self.step()
        expected = records.counters(self.archive, selection, step)
        rows = [{**row, "time": seconds_of(row["time"]) * SECOND // step} for row in self.rows("counters", selection, None, ("step", f"{step // SECOND}s")) if "event" in row]
        compare(expected, by(rows, "device", "time", "scope", "subject", "event"))

    def ask_series(self):
        selection, step = self.selection(), self.step()
        rows = [{**row, "time": seconds_of(row["time"]) * SECOND // step} for row in self.rows("series", selection, None, ("step", f"{step // SECOND}s"))]
        compare(records.series(self.archive, selection, step), by(rows, "device", "time", "series", "subject"))

    def ask_packets(self):
        selection = self.selection()
        counted = records.figure_points(self.archive, selection, "packets")
        compare({device: {"packets": records.total(points)} for (device,), points in counted.items()}, by(self.rows("packets", selection), "device"))

    def ask_drops(self):
        selection = self.selection()
        counted = records.figure_points(self.archive, selection, "dropped", lambda _, point: point.subject.split())
        compare({key: {"count": records.total(points)} for key, points in counted.items()}, by(self.rows("drops", selection), "device", "reason", "interface"))

    def ask_processes(self):
        selection = self.selection()
        counted = records.figure_points(self.archive, selection, "process_growth")
        compare({device: {"rss_growth_bytes": records.total(points), "rss_bytes": 4096} for (device,), points in counted.items()},
                by((row for row in self.rows("processes", selection) if row["rss_bytes"]), "device"))

    def ask_vitals(self):
        selection, step = self.selection(), self.step()
        levels = records.figure_points(self.archive, selection, "memory_available", lambda held, _: [held.end // step])
        rows = [{**row, "time": seconds_of(row["time"]) * SECOND // step} for row in self.rows("vitals", selection, None, ("step", f"{step // SECOND}s"))]
        compare({key: {"memory_available_bytes": Near(records.mean(points), slack=1)} for key, points in levels.items()}, by(rows, "device", "time"))

    def ask_events(self):
        selection = self.selection()
        expected = records.events(self.archive, selection)
        rows = self.rows("events", selection)
        require(rows == sorted(rows, key=lambda row: row["time"]), "they are not in the order of time")
        compare(expected, by(rows, "device", "time", "kind"))

    def ask_orders(self):
        """Nobody gives any here."""
        require(self.rows("orders", self.selection()) == [], "there is an order")

    def ask_annotate(self):
        selection, filters = self.selection(), replace(self.filters(), program=software.PROGRAM, function=None)
        expected = samples.program_lines(self.archive, self.archive.select(selection), filters)
        compare(expected, by((row for row in self.rows("annotate", selection, filters) if row["samples"]), "line"))

    def ask_modules(self):
        selection, filters = self.selection(), self.filters()
        expected = samples.modules(self.archive, self.archive.select(selection), filters)
        compare(expected, by((row for row in self.rows("modules", selection, filters, ("all", "yes")) if row["kind"] != "bpf"), "build_id"))

    def ask_branches(self):
        selection, filters = self.selection(), replace(self.filters(), context=None, program=None)
        expected = samples.branch_totals(self.archive.select(selection), filters)
        rows = self.rows("branches", selection, filters)
        require_equal(expected, {field: sum(row[field] for row in rows) for field in expected})

    def ask_metrics(self):
        """When each box was last seen, and the totals of one that has just reported."""
        archive, names = self.archive, self.archive.names()
        status, text = self.fetch("/metrics", [])
        require(status == 200, text)
        got = {(name, device): float(value) for name, device, value in re.findall(r'^perfmote_device_(\w+)\{device="([^"]*)"\} (\S+)$', text, re.M)}
        recent = records.described(archive, Selection(since=archive.now - 5 * MINUTE))
        for box in {held.run.box for held in recent if not held.uncertain}:
            last = records.latest(archive, [held for held in recent if held.run.box is box and not held.uncertain])
            seen = got["last_seen_timestamp_seconds", names[box]]
            require(abs(seen - last.end / SECOND) < 0.01, f"{names[box]} was last seen at {last.end / SECOND}, and not {seen}")
            measured = [held.batch for held in recent if held.run is last.run and not held.uncertain and held.batch.kind == MEASUREMENTS and held.end >= last.end - 1000]
            if measured:
                newest = max(measured, key=lambda batch: batch.sequence)
                totals = sum((batch.gains for batch in last.run.batches[: last.run.batches.index(newest) + 1]), Counter())
                require_equal({"cpu": Near(totals["cpu_ns"] / SECOND)}, {"cpu": got.get(("agent_cpu_seconds_total", names[box]), 0)})


KINDS = [name.removeprefix("ask_") for name in vars(Questions) if name.startswith("ask_") and name != "ask_metrics"]
