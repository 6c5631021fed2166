"""One seed: a fleet's history goes to a real collector, which is questioned at each stage of its data's life."""

import contextlib
import mmap
import random
import shutil
import sqlite3
import struct
import urllib.parse
from collections import Counter

import software
import wire
from archive import Archive, Selection
from delivery import Post, plan_posts
from encoding import encode_run
from harness import COLLECTOR, ROOT, run
from history import DAY, FIRST_DAY, PROGRAMS, SECOND, SYMBOLS, Agent, Boot, Box, Run, make_fleet
from matching import Mismatch, Unclear, require
from questions import KINDS, Questions

CLOCK = ROOT / "build/oracle/clock.so"
FOR_EVER = "3650d"
DRAWS_MAX = 300


def shared_tables(dice):
    """Contexts and idleness are told from the kernel's names, so some box has sent those before anything else."""
    start = FIRST_DAY - 3 * DAY
    sender = Run(0, Box(0, "first-box", 1, "x86_64", (0, 0)), Boot(bytes(16), start, [(start, 0)]), bytes(16), "file", False, SECOND, start, (0, 0))
    agent = Agent(dice, sender, 0)
    agent.jitter = 0
    for build in software.KERNEL, software.LIBRARY, software.FILTER:
        agent.seal(PROGRAMS if build.kind == "bpf" else SYMBOLS, span=0, table=build)
    return Post(start, 0, None, sender.batches)


class Trial:
    def __init__(self, lab, seed, store):
        """`store` is the flags of a ClickHouse store, or empty for SQLite."""
        self.lab, self.seed, self.dice = lab, seed, random.Random(seed)
        self.boxes = make_fleet(self.dice, ballast=0 if store else 60000)
        self.posts = [shared_tables(self.dice), *plan_posts(self.dice, self.boxes)]
        self.archive = Archive(self.boxes)
        self.asked = Counter()
        self.folder = lab.folder / f"seed{seed}"
        self.folder.mkdir()
        (self.folder / "clock").write_bytes(bytes(8))
        with open(self.folder / "clock", "r+b") as file:
            self.clock = mmap.mmap(file.fileno(), 8)
        self.prefix = "env", f"LD_PRELOAD={CLOCK}", f"ORACLE_CLOCK={self.folder / 'clock'}"
        self.set_time(self.posts[0].sent)
        self.serve(store)

    def serve(self, store):
        self.store = store or ("--data", self.folder / "data")
        flags = (*store, "--device-rate", "off", "--keep-detail", FOR_EVER)
        self.collector = self.lab.collector(self.folder / "data", prefix=self.prefix, flags=flags)

    def close(self):
        self.collector.stop()
        self.clock.close()
        shutil.rmtree(self.folder)

    def set_time(self, time):
        self.archive.now = time
        self.clock[:] = struct.pack("<q", time)

    def command(self, name, *flags):
        run(*self.prefix, COLLECTOR, name, *self.store, *flags)

    def fetch(self, path, parameters):
        self.last_asked = f"{path}?{urllib.parse.urlencode(parameters, safe=':=/')}"
        status, body = wire.request(self.collector, "GET", self.last_asked)
        return status, body.decode()

    def question(self, stage, kinds=KINDS, times=2):
        questions = Questions(self.dice, self.archive, self.fetch)
        for kind in kinds * times:
            for _ in range(DRAWS_MAX):
                try:
                    getattr(questions, "ask_" + kind)()
                except Unclear:
                    continue
                except Mismatch as mismatch:
                    raise Mismatch(f"Seed {self.seed}, {stage}: {self.last_asked}\n{mismatch}") from None
                self.asked[kind] += 1
                break

    def send(self, post):
        self.set_time(post.arrival)
        boot = post.boot
        clock = {"Perfmote-Clock": f"{boot.id.hex()} {post.sent - boot.start} {post.sent + boot.error(post.sent)}"} if boot else {}
        status, body = wire.post(self.collector, *(self.encoded[batch] for batch in post.batches), headers=clock)
        require(status == 200, f"seed {self.seed}: a post got {status} {body}")
        self.archive.take(post, {batch: len(self.encoded[batch]) for batch in post.batches})

    def deliver(self):
        """Roll-ups are made now and then, so that late batches find some."""
        self.encoded = {batch: data for run in {batch.run for post in self.posts for batch in post.batches} for batch, data in encode_run(run).items()}
        for post in self.posts:
            self.send(post)
            if self.dice.random() < 0.15:
                self.command("compact", "--keep-detail", FOR_EVER)
            if self.dice.random() < 0.3:
                self.question("during delivery", ["metrics"], 1)
        self.set_time((self.archive.now // DAY + 2) * DAY)
        self.question("as delivered")

    def roll_up(self):
        self.command("compact", "--keep-detail", FOR_EVER)
        self.question("rolled up")

    def thin(self):
        self.command("compact", "--keep-detail", "0")
        self.archive.thin()
        self.question("without detail")

    def expire(self):
        """At midnight, both stores delete exactly what is old. Boxes then send some of it again."""
        measured = self.archive.select(Selection())
        before = self.dice.choice([held.age_from // DAY * DAY for held in measured if held.age_from < self.archive.now] + [self.archive.now - DAY])
        self.command("compact", "--retention", f"{(self.archive.now - before) // DAY}d", "--audit-retention", FOR_EVER, "--keep-detail", FOR_EVER)
        for held in measured:
            held.expired = held.age_from < before
        self.send(Post(self.archive.now, 0, None, self.dice.choice(self.posts).batches))
        self.question("after retention")

    def cap(self):
        """How much goes depends on sizes, so the store is asked; the order in which it goes does not."""
        path = self.folder / "data/perfmote.db"
        with contextlib.closing(sqlite3.connect(path)) as database:
            (size,) = database.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
        self.command("compact", "--max-size", f"{max(int(size * self.dice.uniform(0.4, 0.9)) >> 10, 256)}K")
        with contextlib.closing(sqlite3.connect(path)) as database:
            runs = {uid for (uid,) in database.execute("SELECT uid FROM runs")}
            roots = database.execute("SELECT uid, class, first, sequence FROM nodes JOIN runs ON id = run WHERE parent = 0 AND first >= 0").fetchall()
        kept = {(uid, kind, sequence) for uid, kind, first, last in roots for sequence in range(first, last + 1)}
        measured = self.archive.select(Selection())
        for held in self.archive.arrived.values():
            held.expired = (held.run.id, held.batch.kind, held.batch.sequence) not in kept
        self.archive.forgotten = {held.run for held in self.archive.arrived.values() if held.run.id not in runs}
        days = {gone: [held.age_from // DAY for held in measured if held.expired == gone] for gone in (True, False)}
        require(max(days[True], default=0) <= min(days[False], default=1e9), f"seed {self.seed}: the cap has not taken the oldest first")
        self.question("under the cap")

    def move_to(self, store):
        self.command("copy", *store)
        self.collector.stop()
        self.serve(store)
        self.question("copied to ClickHouse", times=1)

    def restore_to(self, store):
        self.command("backup", self.folder / "backup")
        self.collector.stop()
        self.serve(("--data", self.folder / "backup"))
        self.question("backed up from ClickHouse", times=1)
        self.move_to(store)


def try_seed(lab, seed, cluster=None):
    """Returns how many questions of each kind were answered. With a cluster, one seed in two starts in SQLite."""
    starts_in_sqlite = not cluster or seed % 2
    trial = Trial(lab, seed, () if starts_in_sqlite else cluster.new_store())
    trial.deliver()
    trial.roll_up()
    if trial.dice.random() < 0.6:
        trial.thin()
    if starts_in_sqlite and cluster:
        trial.move_to(cluster.new_store())
    if cluster and seed % 4 < 2:
        trial.restore_to(cluster.new_store())
    trial.expire()
    if not cluster:
        if not trial.archive.hours:
            trial.thin()
        trial.cap()
    trial.close()
    return trial.asked
