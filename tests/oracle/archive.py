"""What a collector should hold, by the manual: which batches, under which dates, and which of them a range selects."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from history import HOUR, MEASUREMENTS, MINUTE, SECOND, Batch
from matching import Unclear

YEAR_2024 = 1704067200 * SECOND
FUTURE = 5 * MINUTE


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(eq=False)
class Held:
    batch: Batch
    start: int
    end: int
    uncertain: bool
    arrival: int
    size: int
    expired: bool = False

    @property
    def run(self):
        return self.batch.run

    @property
    def age_from(self):
        """The time that retention goes by."""
        return self.arrival if self.uncertain else self.end


@dataclass
class Selection:
    device: str = None
    labels: dict = field(default_factory=dict)
    since: float = -math.inf
    until: float = math.inf

    @property
    def is_bounded(self):
        return self.since > -math.inf or self.until < math.inf

    @property
    def narrowness(self):
        length = min(self.until, 2**63 - 1) - max(self.since, -(2**63))
        return len(self.device or ""), len(self.labels), -length


def date_of(batch, post):
    """Returns when the batch is taken to have ended, and whether that is uncertain."""
    if post.boot is batch.run.boot:
        return batch.end + (post.delay if post.boot.error(post.sent) else 0), False
    if batch.knew_time:
        return batch.end, False
    return batch.wall, post.boot is not None or not YEAR_2024 <= batch.wall <= post.arrival + FUTURE


class Archive:
    def __init__(self, boxes):
        self.boxes = boxes
        self.now = 0
        self.arrived = {}  # by batch, expired ones too
        self.heard = {}  # by run: when its agent last sent something new
        self.tables = set()
        self.hours = []  # whose detail may be gone: the first start and the last end of each
        self.forgotten = set()  # runs that the cap has left nothing of

    def take(self, post, sizes):
        for batch in post.batches:
            if batch in self.arrived:
                continue
            end, uncertain = date_of(batch, post)
            self.arrived[batch] = Held(batch, end - batch.span, end, uncertain, post.arrival, sizes[batch])
            if post.boot:
                self.heard[batch.run] = post.arrival
            if batch.table:
                self.tables.add(batch.table)

    def described(self):
        return [held for held in self.arrived.values() if not held.batch.table and held.run not in self.forgotten]

    def names(self):
        """By box."""
        ids = {box: max(held.run.ids for held in helds) for box, helds in grouped(self.described(), lambda held: held.run.box).items()}
        hosts = [box.host for box in ids]
        return {box: f"{box.host}~{(serial ^ network) >> 16:012x}" if hosts.count(box.host) > 1 else box.host for box, (serial, network) in ids.items()}

    @property
    def has_expired(self):
        return any(held.expired for held in self.arrived.values())

    def boxes_of(self, selection):
        return {box for box, name in self.names().items() if selection.device in (None, name, box.host)}

    def touches(self, selection, start, end, uncertain):
        """A range that runs from the past up to now ends there for a time that is uncertain."""
        up_to_now = uncertain and selection.until == math.inf and 0 < selection.since < self.now + FUTURE
        return end >= selection.since and start < (self.now + FUTURE if up_to_now else selection.until)

    def select(self, selection, kind=MEASUREMENTS):
        """By run, and then in the order of the sequence."""
        if any(start <= edge <= end for start, end in self.hours for edge in (selection.since, selection.until)):
            raise Unclear
        boxes = self.boxes_of(selection)
        chosen = [held for held in self.arrived.values()
                  if held.batch.kind == kind and not held.expired and held.run.box in boxes
                  and selection.labels.items() <= held.batch.labels.items() and self.touches(selection, held.start, held.end, held.uncertain)]
        return sorted(chosen, key=lambda held: (held.run.number, held.batch.sequence))

    def select_rivals(self, first, second):
        """A batch that both hold goes to the one that holds more of it, or else to the narrower."""
        sides = self.select(first), self.select(second)

        def claim(held, selection):
            return min(held.end, selection.until) - max(held.start, selection.since), selection.narrowness

        both = set(sides[0]) & set(sides[1])
        lost = {held for held in both if claim(held, second) > claim(held, first)}
        return [held for held in sides[0] if held not in lost], [held for held in sides[1] if held not in both - lost]

    def thin(self):
        hours = grouped(self.select(Selection()), lambda held: (held.run, held.end // HOUR)).values()
        self.hours = [(min(held.start for held in hour), max(held.end for held in hour)) for hour in hours]
