"""What becomes of each batch on its way: when it is posted, with which others and how often, or that it is lost."""

from dataclasses import dataclass
from itertools import groupby

from history import DAY, EVENTS, HOUR, MEASUREMENTS, SECOND, Boot


@dataclass
class Post:
    sent: int
    delay: int  # until it arrives
    boot: Boot  # that sent it; None for a file that was carried over
    batches: list

    @property
    def arrival(self):
        return self.sent + self.delay


def lose_batches(dice, run):
    """Outages cost stretches of a run. The agent may say why, at once or some batches later."""
    run.loss_reason = dice.choice(("", "queue_full", "spool_full"))
    run.report_lag = dice.choice((0, 0, 3))
    for _ in range(dice.choice((0, 0, 1, 1, 2, 3))):
        first = dice.randrange(len(run.batches))
        kinds = dice.choice(((MEASUREMENTS,), (EVENTS,), (MEASUREMENTS, EVENTS), (MEASUREMENTS, EVENTS)))
        for batch in run.batches[first : first + dice.choice((1, 2, 5, 14))]:
            batch.lost |= batch.kind in kinds
    for position, batch in enumerate(run.batches):
        if batch.lost and run.loss_reason and batch.items:
            reporters = [later for later in run.batches[position + 1 :] if later.kind == MEASUREMENTS][run.report_lag :]
            if reporters:
                reporters[0].gains["events_dropped" if batch.kind == EVENTS else "samples_dropped", run.loss_reason] += batch.items


def by_interval(batches):
    return [list(group) for _, group in groupby(batches, lambda batch: (batch.run, batch.interval))]


class Courier:
    """That of one box."""

    def __init__(self, dice):
        self.dice = dice
        self.posts = []
        self.spool = []  # of intervals, whose batches travel together
        self.delivered = []

    def post(self, run, time, holds_back):
        """Sends what has been sealed by then. Requests overtake one another, and one whose answer was lost comes again."""
        dice = self.dice
        due = [group for group in self.spool if group[0].end + SECOND // 1000 < time and not (holds_back and dice.random() < 0.15)]
        self.spool = [group for group in self.spool if group not in due]
        repeats = dice.sample(self.delivered, min(len(self.delivered), dice.choice((0, 0, 1, 3))))
        self.delivered += due
        batches = [batch for group in due + repeats for batch in group]
        if dice.random() < 0.3:
            dice.shuffle(batches)
        # A box that knows the time is believed, so the delay shows only in the dates of one that does not.
        delay = dice.randrange(SECOND // 10) if run.boot.error(time) else 0
        if batches:
            self.posts.append(Post(time, delay, run.boot, batches))
        return bool(batches)

    def serve(self, run):
        dice = self.dice
        self.spool += by_interval(batch for batch in run.batches if not batch.lost)
        if run.route == "offline":
            return
        ends = sorted({run.start + (batch.interval + 1) * run.interval for batch in run.batches})[:-1]
        times = [end + SECOND // 4 for end in sorted(dice.sample(ends, min(len(ends), dice.randint(0, 3))))]
        answered = [time for time in times if self.post(run, time, holds_back=True)]
        for batch in run.batches:
            batch.knew_time = bool(answered) and batch.end > answered[0]
        if dice.random() < 0.75:
            self.post(run, run.end + SECOND // 4, holds_back=False)

    def carry(self, run):
        """Someone brings its file, soon or days later, and perhaps twice."""
        batches = [batch for batch in run.batches if not batch.lost]
        time = run.end + self.dice.choice((SECOND, HOUR, 3 * DAY))
        for _ in range(self.dice.choice((1, 1, 2)) if batches else 0):
            self.posts.append(Post(time, 0, None, batches))
            time += self.dice.randrange(DAY)


def plan_posts(dice, boxes):
    """In the order of their arrival. What is still in a spool at the end never comes."""
    posts = []
    for box in boxes:
        courier = Courier(dice)
        for run in box.runs:
            if run.route != "replay":
                lose_batches(dice, run)
            if run.route in ("file", "replay"):
                courier.carry(run)
            else:
                courier.serve(run)
        posts += courier.posts
    posts.sort(key=lambda post: post.arrival)
    for earlier, post in zip(posts, posts[1:]):  # no two arrive in the same instant
        post.sent += max(earlier.arrival + 1000 - post.arrival, 0)
    return posts
