"""Batches by the thousand, or with very many parts. protoc would take minutes, so their fields are encoded here."""

import struct
from functools import cache

import wire
from made_batches import NOON

SECOND = 10**9
SPAN_NS = 10 * SECOND
FUNCTION_BYTES = 16
CHUNK_SYMBOLS = 1000
USER, SYMTAB, CGROUP_CREATE = 1, 30, 1


def varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes(encoded) + bytes([number])


def field(number, value):
    """An int, bytes, or a list of ints to pack. The numbers are those of proto/perfmote.proto."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = b"".join(map(varint, value)) if isinstance(value, list) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def zigzag(numbers):
    return [2 * number if number >= 0 else -2 * number - 1 for number in numbers]


def deltas(numbers):
    return zigzag([number - before for before, number in zip([0, *numbers], numbers)])


def sealed(plain, **header):
    """A small body goes as one raw block, which takes no zstd process."""
    if len(plain) > 100000:
        return wire.Batch(wire.zstd(plain, "-1"), len(plain), **header)
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(plain)) + (len(plain) << 3 | 1).to_bytes(3, "little") + plain
    return wire.Batch(frame, len(plain), **header)


def clock(wall_ns):
    return field(1, field(1, b"b" * 16) + field(2, 4 * SPAN_NS) + field(3, wall_ns) + field(4, SPAN_NS))


def build_id(build):
    return b"build-%014d" % build


def module(build):
    return field(3, field(1, USER) + field(2, b"app") + field(3, build_id(build)))


def function_name(number, name_bytes=0):
    return (b"function_%d" % number).ljust(name_bytes, b"_")


@cache
def symbol_columns(first, count, name_bytes):
    numbers = range(first, first + count)
    names = b"".join(function_name(number, name_bytes) + b"\0" for number in numbers)
    return field(4, deltas([number * FUNCTION_BYTES for number in numbers])) + field(5, [FUNCTION_BYTES] * count) + field(6, names)


def table(build, functions, name_bytes=0):
    """The chunks of a build's table, in which function N starts at N * FUNCTION_BYTES."""
    chunks = []
    for index, first in enumerate(range(0, functions, CHUNK_SYMBOLS)):
        count = min(CHUNK_SYMBOLS, functions - first)
        chunk = field(1, build_id(build)) + field(2, SYMTAB) + field(3, index) + symbol_columns(first, count, name_bytes)
        chunks.append(sealed(clock(NOON) + field(6, chunk), kind=wire.SYMBOLS, flags=wire.TABLE_END * (first + count == functions),
                             run=b"t" + build.to_bytes(15, "little"), sequence=index, items=count, items_total=first + count))
    return chunks


PROFILE_HEAD = field(1, b"cpu-clock") + field(2, 10**4) + field(4, field(1, b"app") + field(2, b"/"))


def profile(modules, stacks, frame_modules=None):
    """One sample for each stack, which lists functions from the root. `modules` are encoded. Frames are in the first, unless given."""
    offsets = [number * FUNCTION_BYTES + 1 for stack in stacks for number in stack]
    frame_modules = frame_modules or [0] * len(offsets)
    steps, latest = [], {}
    for number, offset in zip(frame_modules, offsets):
        steps.append(offset - latest.get(number, 0))
        latest[number] = offset
    zeroes, ones = [0] * len(stacks), [1] * len(stacks)
    return field(4, PROFILE_HEAD + modules + field(5, zeroes) + field(6, [len(stack) for stack in stacks])
                 + field(7, frame_modules) + field(8, zigzag(steps))
                 + field(9, zigzag(ones)) + field(10, zeroes) + field(11, zeroes) + field(12, zeroes) + field(13, ones))


def one_function(build):
    """A table whose only function takes 1G."""
    chunk = field(1, build_id(build)) + field(2, SYMTAB) + field(4, [0]) + field(5, [1 << 30]) + field(6, b"all\0")
    return sealed(clock(NOON) + field(6, chunk), kind=wire.SYMBOLS, flags=wire.TABLE_END, run=b"t" * 16, items=1, items_total=1)


def deep_profile(build, part, count):
    """Stacks of 1,000 frames that differ in their leaves, and from those of other parts. They are cheap to send, and slow to name."""
    def column(number, first, rest):
        return field(number, b"".join(map(varint, first)) + varint(rest) * (count - 1))

    leaves = column(7, [0] * 1000, 0) + column(8, zigzag([1] * 999 + [part * count + 1]), *zigzag([1]))
    rows = column(9, zigzag([1]), *zigzag([1])) + b"".join(column(number, [0], 0) for number in (10, 11, 12)) + column(13, [1], 1)
    return field(4, PROFILE_HEAD + module(build) + column(5, [0], 999) + column(6, [1000], 1) + leaves + rows)


def branches(modules, count):
    """An edge from each of that many functions to the next."""
    zeroes, ones = [0] * count, [1] * count
    columns = {18: zeroes, 19: zeroes, 20: zeroes, 21: zeroes, 22: deltas([n * FUNCTION_BYTES + 4 for n in range(count)]), 23: zeroes,
               24: zigzag([FUNCTION_BYTES - 4] * count), 25: ones, 26: zeroes, 27: zeroes, 28: zeroes, 29: ones}
    return field(4, PROFILE_HEAD + modules + b"".join(field(number, column) for number, column in columns.items()))


COUNTERS = (field(7, field(1, b"cpu") + field(2, field(1, b"cycles")))
            + field(8, field(5, SPAN_NS) + field(6, SPAN_NS) + field(7, [10**9])))
EVENT = field(5, field(1, CGROUP_CREATE) + field(4, field(1, 7) + field(2, b"/service")))


@cache
def description(*labels):
    return field(2, b"".join(field(4, field(1, key.encode()) + field(2, value.encode())) for key, value in labels))


class Run:
    """Makes the batches of one run, which all end at one time."""

    def __init__(self, device, number=0, wall_ns=NOON, **labels):
        self.opening = clock(wall_ns) + description(*labels.items())
        self.header = {"device": device.encode(), "run": b"m" + number.to_bytes(15, "little")}
        self.sequence = self.samples = 0

    def measurements(self, content, samples=0):
        self.sequence += 1
        self.samples += samples
        return sealed(self.opening + field(3, field(1, self.samples)) + content, sequence=self.sequence - 1, items=samples,
                      items_total=self.samples, **self.header)

    def event(self):
        return sealed(self.opening + EVENT, kind=wire.EVENTS, items=1, items_total=1, **self.header)
