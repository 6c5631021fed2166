"""A fleet's true history: its boxes, their boots and runs, and every batch that an agent sealed. Times are true ones."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import software

MICROSECOND, SECOND = 10**3, 10**9
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
FIRST_DAY = 1772323200 * SECOND  # 2026-03-01
TEN_YEARS = 3652 * DAY
MEASUREMENTS, EVENTS, SYMBOLS, PROGRAMS = CLASSES = range(4)


def record(cls):
    """Two boxes, runs or batches are never the same one, however alike."""
    return dataclass(eq=False, repr=False)(cls)


@record
class Box:
    number: int
    host: str
    cpus: int
    arch: str
    ids: tuple  # of its serial number and its network address; zeros if it has neither
    runs: list = field(default_factory=list)


@record
class Boot:
    id: bytes
    start: int
    errors: list  # of its clock: from when, and by how much it is ahead

    def error(self, time):
        return [error for since, error in self.errors if since <= time][-1]


@record
class Run:
    number: int
    box: Box
    boot: Boot
    id: bytes
    route: str  # uplink, offline (it only spools), file or replay
    old_agent: bool  # of the first release, which knows neither hardware ids nor lost time
    interval: int
    start: int
    ids: tuple  # those of its box that it found
    end: int = 0
    uneven_counters: bool = False
    streams: list = ()  # its events, the main one first, if it samples several
    batches: list = field(default_factory=list)  # of every class, as they were sealed
    loss_reason: str = ""  # that the agent gives for the batches that it loses, if it knows of them
    report_lag: int = 0  # in batches, until it does

    def sequence(self, kind):
        return [batch for batch in self.batches if batch.kind == kind]

    @property
    def description(self):
        return {"arch": self.box.arch, "kernel": f"4.14.{self.number}", "agent_version": "0.1.0" if self.old_agent else "0.2.0"}


class Row(NamedTuple):
    activity: software.Activity
    cpu: int
    samples: int
    weight: int


class Branch(NamedTuple):
    site: tuple
    activity: software.Activity
    cpu: int
    count: int
    unjudged: int
    mispredicted: int
    untimed: int
    cycles: int


class Reading(NamedTuple):
    scope: str
    subject: str
    cpu: int
    enabled: int
    running: int
    values: dict  # by event


class Point(NamedTuple):
    series: str
    rule: str
    subject: str
    value: int
    covered: int


class Happening(NamedTuple):
    time: int
    kind: str
    id: int
    window: int
    comm: str
    cgroup: str


@record
class Batch:
    run: Run
    kind: int
    sequence: int
    span: int
    end: int  # as the box read its clocks, which is up to some hundred ns early
    interval: int  # counts the run's; batches of one interval share their time
    labels: dict
    limitations: list
    closing: bool = False
    event: str = ""
    period: int = 0  # if all its samples have the same
    rows: list = ()
    share: int = 0  # of its span, the time that its rows stand for
    lost_time: int = 0
    branches: list = ()
    readings: list = ()
    happenings: list = ()
    points: list = ()
    ring_lost: int = 0  # samples of its event, which are part of its gains
    table: software.Build = None
    ballast: int = 0  # bytes of names that nothing uses
    gains: Counter = field(default_factory=Counter)  # what it adds to the run's totals; a reason's key is (list, reason)
    gauges: dict = field(default_factory=dict)
    lost: bool = False
    knew_time: bool = False  # its run had had an acknowledgement

    @property
    def items(self):
        if self.table:
            return len(self.table.functions) + bool(self.ballast) * BALLAST_SYMBOLS if self.kind == SYMBOLS else 0
        return sum(row.samples for row in self.rows) + len(self.happenings)

    @property
    def wall(self):
        return self.end + self.run.boot.error(self.end)


BALLAST_SYMBOLS = 40


class Agent:
    """Lives through one run, and seals what an agent would."""

    def __init__(self, dice, run, ballast):
        self.dice, self.run, self.ballast = dice, run, ballast
        self.app = software.router(run.number)
        self.idle, *self.work = software.activities(self.app)
        self.labels = {"run": str(run.number), "firmware": dice.choice(("4.1", "4.2")), "site": dice.choice(("north", "south"))}
        self.limitations = dice.choice(([], ["pmu"]))
        live = run.route != "replay"
        self.events = [dice.choice(("cpu-clock", "cpu-clock", "cpu-clock", "cycles", "page-faults"))] if live else ["cycles", "cache-misses"]
        if live and not run.old_agent and dice.random() < 0.4:
            self.events += dice.sample([event for event in ("cpu-clock", "page-faults", "cache-misses") if event not in self.events], dice.randint(1, 2))
            run.streams = self.events
        self.tick = SECOND // dice.choice((19, 99, 99, 999))
        self.divisor = 1
        self.saturated = dice.random() < 0.3
        self.scopes = dice.choice(((), (), ("system",), ("system", "cgroup", "bpf"))) if live else ()
        run.uneven_counters = dice.random() < 0.5
        self.has_branches = dice.random() < 0.25
        self.audit_rate = dice.choice((0, 0.2, 0.7)) if live else 0
        self.jitter = dice.choice((0, 300, 300)) if live else 0
        self.gains = Counter()
        self.peak = 0
        self.sealed = Counter()
        self.interval, self.start, self.end = 0, run.start, run.start

    def seal(self, kind, span=None, **content):
        span = self.end - self.start if span is None else span
        end = self.end - self.dice.randint(0, self.jitter)
        batch = Batch(self.run, kind, self.sealed[kind], span, end, self.interval, self.labels, self.limitations, **content)
        self.sealed[kind] += 1
        if kind == MEASUREMENTS:
            batch.gains, self.gains = self.gains, Counter()
            if self.run.route != "replay":
                batch.gauges = {"memory_budget_bytes": 8 << 20, "memory_peak_bytes": self.peak, "rate_divisor": self.divisor,
                                "spool_bytes": self.dice.randrange(3) << 12}
        self.run.batches.append(batch)

    def sample_cpu(self, event, cpu):
        """Returns its rows, and the time for which its ring was full."""
        dice, step = self.dice, self.tick * self.divisor
        ticks = (self.end - self.start) // step
        period = step if event == "cpu-clock" else dice.randrange(1000, 3 * step)
        busy = ticks if self.saturated else dice.randint(0, ticks)
        first = dice.randint(0, busy)
        counts = [*zip(dice.sample(self.work, 2), (first, busy - first)), (self.idle, ticks - busy if event == "cpu-clock" else 0)]
        rows = [Row(activity, cpu, samples, samples * period) for activity, samples in counts if samples]
        if not rows or rows[0].samples < 2 or self.run.route == "replay" or dice.random() > 0.05:
            return rows, 0
        lost = dice.randrange(1, rows[0].samples)
        self.gains["samples_dropped", "kernel_ring_full"] += lost
        rows[0] = rows[0]._replace(samples=rows[0].samples - lost)
        if self.run.old_agent:
            rows[0] = rows[0]._replace(weight=rows[0].samples * period)
            return rows, 0
        return rows, lost * step

    def measure_points(self):
        span, dice = self.end - self.start, self.dice
        levels = [Point("signal", "gauge", zone, dice.randint(-20, 90), span // dice.randint(1, 3)) for zone in ("cpu", "radio") if dice.random() < 0.8]
        figures = [Point("packets", "add", "", dice.randrange(10**6), span), Point("memory_available", "gauge", "", dice.randrange(2**28), span),
                   Point("dropped", "add", dice.choice(("NO_SOCKET wan", "qdisc lan")), dice.randint(1, 999), span),
                   Point("process_rss", "latest", "7 routed", 4096, span), Point("process_growth", "add", "7 routed", dice.randint(-999, 9999), span)]
        return levels + figures + [Point(event, "add", "", dice.randrange(10**6), span) for event in self.events[1:]]

    def seal_profile(self, event):
        lost_before = self.gains["samples_dropped", "kernel_ring_full"]
        sampled = [self.sample_cpu(event, cpu) for cpu in range(self.run.box.cpus)]
        rows = [row for cpu_rows, _ in sampled for row in cpu_rows]
        lost_time = sum(time for _, time in sampled)
        if not rows and self.run.route == "replay":
            rows = [Row(self.work[0], 0, 1, 1000)]
        cut = self.dice.randrange(1, len(rows)) if len(rows) > 1 and self.dice.random() < 0.1 else 0
        span = self.end - self.start
        first_share = span * sum(row.weight for row in rows[:cut]) // sum(row.weight for row in rows) if cut else 0
        parts = [(rows[:cut], first_share), (rows[cut:], span - first_share)] if cut else [(rows, span)]
        ring_lost = self.gains["samples_dropped", "kernel_ring_full"] - lost_before
        points = self.measure_points() if self.run.streams and event == self.events[0] else ()
        for part, share in parts:
            periods = {row.weight / row.samples for row in part}
            period = int(min(periods)) if len(periods) == 1 and min(periods).is_integer() else 0
            tells_share = not self.run.old_agent and self.run.route != "replay"
            self.seal(MEASUREMENTS, event=event, period=period, rows=part, share=share if tells_share else span, lost_time=lost_time,
                      ring_lost=ring_lost, points=points)
            lost_time, ring_lost, points = 0, 0, ()

    def seal_branches(self):
        dice, branches = self.dice, []
        for site in dice.sample(software.branch_sites(self.app), 2):
            count = dice.randint(4, 500)
            branches.append(Branch(site, dice.choice(self.work[:7]), dice.randrange(self.run.box.cpus), count, dice.randint(0, count // 2),
                                   dice.randint(0, count // 2), dice.randint(0, count // 2), dice.randint(count, 40 * count)))
        self.seal(MEASUREMENTS, event=self.events[0], branches=branches)

    def read_pmu(self, scope, subject, cpu, enabled):
        """Cycles and instructions take turns on the PMU with something else."""
        turns = self.dice.choice((1, 2, 4, 0)) if self.run.uneven_counters else 1 + cpu % 2
        running = enabled // turns if turns else 0
        cycles = self.dice.randint(running // 10, running)
        return Reading(scope, subject, cpu, enabled, running, {"cycles": cycles, "instructions": self.dice.randint(cycles // 2, 2 * cycles)})

    def seal_counters(self):
        dice, span, readings = self.dice, self.end - self.start, []
        for cpu in range(self.run.box.cpus):
            readings.append(self.read_pmu("system", "", cpu, span))
            readings.append(Reading("system", "", cpu, span, span, {"context-switches": dice.randrange(10000)}))
        if "cgroup" in self.scopes:
            readings += [self.read_pmu("cgroup", cgroup, 0, span // 4) for cgroup in dice.sample(software.CGROUPS, 2)]
        if "bpf" in self.scopes and dice.random() < 0.7:
            runs = dice.randint(1, 10000)
            readings.append(Reading("bpf", software.PROGRAM, 0, span, span, {"runs": runs, "run-time": runs * dice.randint(20, 90)}))
        self.seal(MEASUREMENTS, readings=readings)

    def seal_happenings(self):
        dice, happenings = self.dice, []
        for time in sorted(dice.randrange(self.start, self.end) for _ in range(dice.randint(1, 3))):
            kind = dice.choice(("cgroup_create", "cgroup_remove", "bpf_load", "bpf_load", "bpf_unload", "bpf_gap"))
            window = dice.randrange(SECOND) if kind in ("cgroup_remove", "bpf_gap") else 0
            happenings.append(Happening(time, kind, dice.randrange(1, 1 << 30), window, dice.choice(software.COMMS), dice.choice(software.CGROUPS)))
        if dice.random() < 0.1:
            self.gains["events_dropped", "cgroup_table_full"] += dice.randint(1, 5)
        self.seal(EVENTS, span=self.end - happenings[0].time, happenings=happenings)

    def seal_tables(self):
        for build in self.app, software.KERNEL, software.LIBRARY, software.FILTER:
            if self.dice.random() < (0.9 if build is self.app else 0.6):
                self.seal(PROGRAMS if build.kind == "bpf" else SYMBOLS, span=0, table=build, ballast=self.ballast * (build is self.app))

    def keep_books(self):
        dice, span = self.dice, self.end - self.start
        if dice.random() < 0.06:
            self.divisor = dice.choice((1, 2, 4))
        self.peak += dice.randrange(1, 1 << 16)
        self.gains["cpu_ns"] += dice.randrange(1, 10**7)
        self.gains["rate_lowered_ns"] += span * (self.divisor > 1)
        for total in "sideband_lost", "throttles", "samples_unattributed", "sideband_rationed_ns", "spool_damaged", ("stacks_truncated", "depth"):
            if dice.random() < 0.05:
                self.gains[total] += dice.randint(1, 9)

    def reload(self):
        """SIGHUP. A label may well be changed back."""
        if self.dice.random() < 0.7:
            self.labels = {**self.labels, "firmware": "4.1" if self.labels["firmware"] == "4.2" else "4.2"}
        else:
            self.limitations = ["pmu"] if not self.limitations else []

    def live(self, intervals, stops_cleanly):
        dice, live = self.dice, self.run.route != "replay"
        reload_rate = dice.choice((0, 0, 0.15)) if live else 0
        tables_at = dice.randrange(min(intervals, 3))
        for self.interval in range(intervals):
            cut_short = stops_cleanly and self.interval == intervals - 1
            self.start = self.end
            self.end += dice.randrange(self.run.interval // 4, self.run.interval) if cut_short else self.run.interval
            if dice.random() < reload_rate:
                self.reload()
            if live:
                self.keep_books()
            if self.scopes:
                self.seal_counters()
            if dice.random() < self.audit_rate:
                self.seal_happenings()
            for event in self.events:
                self.seal_profile(event)
            if self.has_branches:
                self.seal_branches()
            if self.interval == tables_at:
                self.seal_tables()
        if stops_cleanly:
            self.seal(MEASUREMENTS, span=0, closing=True)
        self.run.end = self.end


def wrong_clock(dice, boot_start):
    """By how much a clock is ahead. Boxes without a battery start in 1970."""
    return dice.choice((-boot_start, -boot_start, -60 * DAY, -3 * HOUR - 7, -40 * SECOND, TEN_YEARS))


def new_boot(dice, start):
    return Boot(dice.randbytes(16), start, [(start, 0 if dice.random() < 0.5 else wrong_clock(dice, start))])


def step_clock(dice, run):
    """The clock is set right, or goes wrong: for good, or for one interval."""
    boot = run.boot
    time = dice.randrange(run.start, run.end)
    before = boot.error(time)
    boot.errors.append((time, 0 if before else wrong_clock(dice, boot.start)))
    if dice.random() < 0.5 and time + run.interval < run.end:
        boot.errors.append((time + run.interval, before))


def add_run(dice, box, number, earliest, moment, ballast):
    """One that is under way at about that moment, if the box is free by then."""
    interval = dice.choice((SECOND, 10 * SECOND, 10 * SECOND, MINUTE, 7 * MINUTE, 40 * MINUTE))
    intervals = dice.choice((1, 2, dice.randint(3, 12), dice.randint(3, 12), dice.randint(12, 36)))
    start = max(earliest + SECOND, moment - dice.randrange(interval * intervals))
    if dice.random() < 0.2:  # so that batches end on the very edges of steps and hours
        start += -start % interval
    route = dice.choice(("uplink",) * 6 + ("offline", "file", "file", "replay"))
    if route == "replay":
        boot = Boot(dice.randbytes(16), start, [(start - SECOND, 0)])
    elif box.runs and box.runs[-1].route != "replay" and dice.random() < 0.4:
        boot = box.runs[-1].boot
    else:
        boot = new_boot(dice, dice.randrange(max(earliest, start - HOUR), start - SECOND // 2))
    old_agent = not any(box.ids) and dice.random() < 0.4
    run = Run(number, box, boot, dice.randbytes(16), route, old_agent, interval, start, box.ids if dice.random() < 0.8 else (box.ids[0], 0))
    Agent(dice, run, ballast).live(intervals, stops_cleanly=route == "replay" or dice.random() < 0.6)
    if route != "replay" and dice.random() < 0.35:
        step_clock(dice, run)
    box.runs.append(run)
    return run


def make_fleet(dice, ballast):
    """The boxes' runs gather about a few moments, most of them at the edge of a roll-up, on several days."""
    days = sorted(dice.choices(range(9), k=dice.randint(2, 4)))
    moments = sorted(FIRST_DAY + day * DAY + dice.choice((0, 6 * HOUR, 13 * HOUR, dice.randrange(DAY))) for day in days)
    boxes, runs = [], 0
    for number in range(dice.randint(1, 4)):
        from_image = dice.random() < 0.5
        ids = (dice.getrandbits(64), dice.getrandbits(64)) if from_image or dice.random() < 0.3 else (0, 0)
        box = Box(number, "OpenWrt" if from_image else f"edge-{number}", dice.choice((1, 2, 2, 4)), dice.choice(("aarch64", "x86_64")), ids)
        free = FIRST_DAY - 2 * DAY
        for moment in sorted(dice.choices(moments, k=dice.randint(1, 4))):
            free = add_run(dice, box, runs, free, moment, ballast).end + 2 * SECOND
            runs += 1
        boxes.append(box)
    return boxes
