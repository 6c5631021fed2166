"""Writes perf.data, from the kernel's layout of records and perf's of the file, for what no machine here can record."""

import struct
from dataclasses import dataclass, field

from harness import run

(IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK, REGS_USER, STACK_USER, WEIGHT, DATA_SRC,
 IDENTIFIER, TRANSACTION, REGS_INTR, PHYS_ADDR, AUX, CGROUP, DATA_PAGE_SIZE, CODE_PAGE_SIZE, WEIGHT_STRUCT) = (1 << n for n in range(25))
USUAL = IDENTIFIER | IP | TID | TIME | CPU | PERIOD
ANY, ANY_CALL, CALL_STACK, HW_INDEX, COUNTERS = 1 << 3, 1 << 4, 1 << 11, 1 << 17, 1 << 19
TIME_ENABLED, TIME_RUNNING, READ_ID, GROUP, READ_LOST = 1, 2, 4, 8, 16
KERNEL, USER, GUEST_KERNEL = 1, 2, 4
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
MISPREDICTED, PREDICTED = 1, 2
SAMPLE_ID_ALL = 1 << 18
DEFERS = 3 << 38  # defer_callchain and defer_output


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text if isinstance(text, bytes) else text.encode()
    return data + bytes(8 - len(data) % 8)


def string(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


ROUND = record(68)


@dataclass
class Branch:
    source: int
    target: int
    flags: int = PREDICTED
    cycles: int = 0
    counters: int = 0


@dataclass
class Event:
    name: str = "cycles"
    id: int = 1
    sample_type: int = USUAL
    branch_type: int = 0
    read_format: int = 0
    registers: int = 0b1011
    size: int = 128
    flags: int = SAMPLE_ID_ALL
    config: int = 0

    def attr(self):
        whole = struct.pack("<IIQQQQQIIQQQQIiQ", 0, self.size, self.config, 1000, self.sample_type, self.read_format, self.flags,
                            0, 0, 0, 0, self.branch_type, self.registers, 64, 0, self.registers)
        return whole.ljust(self.size, b"\0")[: self.size]

    def fields(self, *pairs):
        return b"".join(data for flag, data in pairs if self.sample_type & flag)

    def sideband(self, kind, body, time, pid=0, misc=0):
        trailer = self.fields((TID, struct.pack("<II", pid, pid)), (TIME, words(time)), (ID, words(self.id)), (STREAM_ID, words(self.id)),
                              (CPU, words(0)), (IDENTIFIER, words(self.id)))
        return record(kind, body + (trailer if self.flags & SAMPLE_ID_ALL else b""), misc)

    def comm(self, pid, name, time=0, execs=False):
        return self.sideband(3, struct.pack("<II", pid, pid) + padded(name), time, pid, execs << 13)

    def fork(self, pid, parent, time):
        return self.sideband(7, struct.pack("<IIIIQ", pid, parent, pid, parent, time), time, pid)

    def exit(self, pid, time):
        return self.sideband(4, struct.pack("<IIIIQ", pid, 1, pid, 1, time), time, pid)

    def mmap(self, pid, start, size, path, offset=0, time=0):
        body = struct.pack("<IIQQQIIQQII", pid, pid, start, size, offset, 8, 1, 99, 0, 5, 2) + padded(str(path))
        return self.sideband(10, body, time, pid, USER)

    def kernel_mmap(self, start, size, path, offset=0):
        return self.sideband(1, struct.pack("<iIQQQ", -1, 0, start, size, offset) + padded(path), 0, misc=KERNEL)

    def cgroup(self, cgroup_id, path, time=0):
        return self.sideband(19, words(cgroup_id) + padded(path), time)

    def lost(self, count, time):
        return self.sideband(2, words(self.id, count), time)

    def lost_samples(self, count, time):
        return self.sideband(13, words(count), time)

    def deferred_chain(self, cookie, chain, pid=10, time=1):
        return self.sideband(22, words(cookie, len(chain), *chain), time, pid, USER)

    def branch_stack(self, branches, with_counters):
        """None is what the kernel writes where the PMU gave no stack at all."""
        if branches is None:
            return words(0)
        entries = b"".join(words(branch.source, branch.target, branch.flags | branch.cycles << 4) for branch in branches)
        counters = words(*(branch.counters for branch in branches)) if with_counters else b""
        return words(len(branches)) + (words(7) if self.branch_type & HW_INDEX else b"") + entries + counters

    def sample(self, ip, pid=10, time=1, period=1000, mode=USER, cpu=0, chain=(), branches=(), with_counters=False, reads=b"", cgroup=1,
               in_user=True):
        registers = words(2, *[0xBAD] * self.registers.bit_count()) if in_user else words(0)
        stack = words(64) + b"\xbb" * 64 + words(48) if in_user else words(0)
        return record(9, self.fields(
            (IDENTIFIER, words(self.id)), (IP, words(ip)), (TID, struct.pack("<II", pid, pid)), (TIME, words(time)), (ADDR, words(0xADD)),
            (ID, words(self.id)), (STREAM_ID, words(self.id)), (CPU, words(cpu)), (PERIOD, words(period)), (READ, reads),
            (CALLCHAIN, words(len(chain), *chain)), (RAW, struct.pack("<I", 12) + b"raw data 123"),
            (BRANCH_STACK, self.branch_stack(branches, with_counters)), (REGS_USER, registers), (STACK_USER, stack),
            (WEIGHT | WEIGHT_STRUCT, words(11)), (DATA_SRC, words(12)), (TRANSACTION, words(13)), (REGS_INTR, registers),
            (PHYS_ADDR, words(14)), (CGROUP, words(cgroup)), (DATA_PAGE_SIZE, words(4096)), (CODE_PAGE_SIZE, words(4096)),
            (AUX, words(8) + b"auxbytes")), mode)


def caps(**values):
    return struct.pack("<I", len(values)) + b"".join(string(name) + string(str(value)) for name, value in values.items())


def build_id(path, digits, mode=USER):
    identity = bytes.fromhex(digits)
    return record(67, struct.pack("<i20sB3x", -1, identity, len(identity)) + padded(str(path)), mode | 1 << 15)


def compressed(records, *flags, piece_bytes=1000):
    """One stream, cut with no regard for its records."""
    stream = run("zstd", "-qc", *flags, input=b"".join(records), text=False).stdout
    return [record(81, stream[at : at + piece_bytes]) for at in range(0, len(stream), piece_bytes)]


@dataclass
class Capture:
    events: list
    records: list
    groups: tuple = ()  # of a leader's position and its group's size
    build_ids: tuple = ()
    arch: str = "x86_64"
    release: str = "6.12.0"
    extra: dict = field(default_factory=dict)  # more features, by number

    def features(self):
        names = b"".join(event.attr() + struct.pack("<I", 1) + string(event.name) + words(event.id) for event in self.events)
        found = {3: string("made-by-hand"), 4: string(self.release), 6: string(self.arch), **self.extra,
                 12: struct.pack("<II", len(self.events), self.events[0].size) + names}
        if self.groups:
            found[17] = struct.pack("<I", len(self.groups)) + b"".join(string("{anon_group}") + struct.pack("<II", *g) for g in self.groups)
        return found

    def file_form(self):
        ids = words(*(event.id for event in self.events))
        attrs = b"".join(event.attr() + words(104 + 8 * n, 8) for n, event in enumerate(self.events))
        data = b"".join(self.records)
        features = dict(sorted({**self.features(), **({2: b"".join(self.build_ids)} if self.build_ids else {})}.items()))
        start = 104 + len(ids) + len(attrs)
        table, at = b"", start + len(data) + 16 * len(features)
        for section in features.values():
            table, at = table + words(at, len(section)), at + len(section)
        header = b"PERFILE2" + words(104, self.events[0].size + 16, 104 + len(ids), len(attrs), start, len(data), 0, 0,
                                     sum(1 << number for number in features), 0, 0, 0)
        return header + ids + attrs + data + table + b"".join(features.values())

    def pipe_form(self):
        attrs = [record(64, event.attr() + words(event.id)) for event in self.events]
        features = [record(80, words(number) + section) for number, section in sorted(self.features().items())]
        return b"PERFILE2" + words(16) + b"".join([*attrs, *features, *self.records, *self.build_ids])

    def write(self, path, piped=False):
        path.write_bytes(self.pipe_form() if piped else self.file_form())
        return path
