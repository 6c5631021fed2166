"""A reference for whole stacks that shares nothing with the agent: it reads a capture of `perf record --call-graph dwarf -o -`,
and walks each sample by the rows that binutils' readelf gives. It leaves out a sample that tables alone do not lead to a root."""

import re
import shutil
import struct
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from harness import run

SAMPLE, MMAP2, HEADER_ATTR = 9, 10, 64
REGS_USER, STACK_USER, CALLCHAIN = 1 << 12, 1 << 13, 1 << 5
WORDS_BEFORE_CHAIN = 0x103CF  # the bits of the fields that take one word each
IS_DATA = 0x20  # in the upper byte of a mapping's misc
FRAMES_MAX = 126
ENTRY_BYTES = 80
PT_LOAD, PT_GNU_EH_FRAME, PT_ARM_EXIDX = 1, 0x6474E550, 0x70000001
# perf's position for each register, by the name that readelf gives it.
REGISTERS = {
    "x86_64": {"rax": 0, "rbx": 1, "rcx": 2, "rdx": 3, "rsi": 4, "rdi": 5, "rbp": 6, "sp": 7, "pc": 8, **{f"r{n}": 8 + n for n in range(8, 16)}},
    "aarch64": {**{f"x{n}": n for n in range(30)}, "ra": 30, "sp": 31, "pc": 32},
    # The tasks of those two kernels that have 32 bits.
    "i686": {"eax": 0, "ebx": 1, "ecx": 2, "edx": 3, "esi": 4, "edi": 5, "ebp": 6, "sp": 7, "pc": 8},
    "arm": {**{f"r{n}": n for n in range(13)}, "sp": 13, "ra": 14, "pc": 32},
}


def is_narrow(image):
    return image[4] == 1


def program_headers(image):
    if is_narrow(image):
        (table,), (count,) = struct.unpack_from("<I", image, 28), struct.unpack_from("<H", image, 44)
        headers = [(table + 32 * i, *struct.unpack_from("<8I", image, table + 32 * i)) for i in range(count)]
        return [(at, kind, flags, *middle, align) for at, kind, *middle, flags, align in headers]
    (table,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    return [(table + 56 * i, *struct.unpack_from("<IIQQQQQQ", image, table + 56 * i)) for i in range(count)]


def hide_tables(source, target):
    """Copies a file with nothing left that leads to its unwind tables, and with zeros in their place."""
    image = bytearray(Path(source).read_bytes())
    for offset, size in re.findall(r" \.(?:eh_frame(?:_hdr)?|debug_frame) +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", source).stdout):
        image[int(offset, 16) : int(offset, 16) + int(size, 16)] = bytes(int(size, 16))
    for at, kind, *_ in program_headers(image):
        if kind in (PT_GNU_EH_FRAME, PT_ARM_EXIDX):
            struct.pack_into("<I", image, at, 0)
    struct.pack_into(*(("<I", image, 32) if is_narrow(image) else ("<Q", image, 40)), 0)
    struct.pack_into("<HH", image, 48 if is_narrow(image) else 60, 0, 0)
    Path(target).write_bytes(image)


class Tables:
    def __init__(self, path):
        with open(path, "rb") as file:
            head = file.read(4096)
        (self.entry,) = struct.unpack_from("<I" if is_narrow(head) else "<Q", head, 24)
        self.segments = [(offset, address, size) for _, kind, _, offset, address, _, size, _, _ in program_headers(head) if kind == PT_LOAD]
        text = run("readelf", "--debug-dump=frames-interp,no-follow-links", path).stdout
        text = re.sub(r"\b(rsp|esp|r13(?=\+))" if is_narrow(head) else "rsp", "sp", text)
        self.commons = dict(re.findall(r"(?m)^(\w{8}) \w+ (?:0+|f+) CIE.*\n((?:.+\n)*)", text))
        entries = re.findall(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)\n((?:.+\n)*)", text)
        self.functions = sorted((int(start, 16), int(end, 16), rows or self.commons[common]) for common, start, end, rows in entries)
        self.starts = [function[0] for function in self.functions]

    def address_of(self, offset):
        return next(address + offset - start for start, address, size in self.segments if start <= offset < start + size)

    @cache
    def row(self, address):
        """Rules by register, or None."""
        start, end, rows = self.functions[bisect_right(self.starts, address) - 1]
        if not start <= address < end or not rows:
            return None
        names, *lines = [re.sub(r"r\d+ \((\w+)\)", r"=\1", line).split() for line in rows.splitlines()]
        return dict(zip(names, [line for line in lines if int(line[0], 16) <= address][-1]))


@dataclass
class Walked:
    """The capture with only the samples that have a whole stack, and those stacks: root first, as (file, offset)."""

    capture: bytearray
    stacks: Counter = field(default_factory=Counter)
    paths: set = field(default_factory=set)
    samples: int = 0

    def copy_files(self, root, target, hidden):
        for path in self.paths:
            copy = Path(f"{target}{path}")
            copy.parent.mkdir(parents=True, exist_ok=True)
            (hide_tables if hidden else shutil.copyfile)(f"{root}{path}", copy)
        return target


tables_of = cache(Tables)


def step(row, values, word_at):
    if row["CFA"] == "exp" and "ebp" in values:  # main realigns its stack, and keeps a copy of its return address and its CFA
        frame = values["ebp"]
        cfa = next(word for word in map(word_at, range(frame - 16, frame, 4)) if 0 < word - frame < 64 and word_at(word - 4) == word_at(frame + 4))
        return {**values, "sp": cfa, "ebp": word_at(frame), "pc": word_at(frame + 4)}
    base, offset = re.fullmatch(r"(\w+)([-+]\d+)", row["CFA"]).groups()
    cfa = values[base] + int(offset)
    caller = {**values, "sp": cfa}
    for name, rule in row.items():
        if rule.startswith("=") and name != "CFA":
            caller[name] = values[rule[1:]]
        elif re.fullmatch(r"c[-+]\d+", rule) and cfa + int(rule[1:]) >= values["sp"]:  # below it, it has been popped
            caller[name] = word_at(cfa + int(rule[1:]))
    caller["pc"] = caller.pop("ra")
    return caller


def walk(values, stack, mappings, root, arch):
    def word_at(address):
        return struct.unpack_from("<I" if arch in ("i686", "arm") else "<Q", stack, address - bottom)[0]

    bottom, frames = values["sp"], []
    while len(frames) < FRAMES_MAX:
        values["pc"] &= ~(arch == "arm")
        start, _, offset, path = next(mapping for mapping in reversed(mappings) if mapping[0] <= values["pc"] < mapping[1])
        tables = tables_of(f"{root}{path}")
        offset += values["pc"] - start
        address = tables.address_of(offset) - bool(frames)
        frames.append((Path(path).name, offset))
        row = tables.row(address)
        if arch == "arm" and row and row.get("ra") == "u":  # which readelf also shows for a register that is not saved yet
            row = {name: rule for name, rule in row.items() if name != "ra"}
        if len(frames) > 1 and (0 <= address - tables.entry < ENTRY_BYTES // (3 if arch == "arm" else 1) or (row and row.get("ra") == "u")):
            return tuple(reversed(frames))
        values = step(row, values, word_at)
        if not values["pc"]:
            return tuple(reversed(frames))
    return None


def read_sample(record, sample_type, mask, arch):
    at = 8 + 8 * (sample_type & WORDS_BEFORE_CHAIN).bit_count()
    if sample_type & CALLCHAIN:
        at += 8 + 8 * struct.unpack_from("<Q", record, at)[0]
    abi, *words = struct.unpack_from(f"<{1 + mask.bit_count()}Q", record, at)
    sampled = dict(zip((bit for bit in range(64) if mask >> bit & 1), words))
    at += 8 + 8 * len(words)
    (room,) = struct.unpack_from("<Q", record, at)
    (used,) = struct.unpack_from("<Q", record, at + 8 + room)
    return {name: sampled[position] for name, position in REGISTERS[arch].items()}, record[at + 8 : at + 8 + used]


def records(capture):
    at = 16
    while at < len(capture) and (size := struct.unpack_from("<H", capture, at + 6)[0]):
        yield struct.unpack_from("<I", capture, at)[0], capture[at : at + size]
        at += size


def walk_capture(capture, arch, program, root=""):
    """Of the processes that ran the file named `program`. Their files are below `root`."""
    walked, mappings = Walked(bytearray(capture[:16])), {}
    attr = next(record for kind, record in records(capture) if kind == HEADER_ATTR)
    (sample_type,), (mask,) = struct.unpack_from("<Q", attr, 8 + 24), struct.unpack_from("<Q", attr, 8 + 80)
    for record in (record for kind, record in records(capture) if kind == MMAP2 and not record[5] & IS_DATA):
        pid, _, start, size, offset = struct.unpack_from("<IIQQQ", record, 8)
        mappings.setdefault(pid, []).append((start, start + size, offset, bytes(record[72:]).split(b"\0")[0].decode()))
    mappings = {pid: own for pid, own in mappings.items() if any(Path(mapping[3]).name == program for mapping in own)}
    walked.paths = {mapping[3] for own in mappings.values() for mapping in own if Path(f"{root}{mapping[3]}").is_file()}
    for kind, record in records(capture):
        if kind == SAMPLE:
            (pid,) = struct.unpack_from("<I", record, 16 + 8 * (sample_type >> 16 & 1))
            if pid not in mappings:
                continue
            walked.samples += 1
            try:
                stack = walk(*read_sample(record, sample_type, mask, arch), mappings[pid], root, arch)
            except (AttributeError, KeyError, OSError, StopIteration, TypeError, struct.error):  # no row, or none that step() knows
                stack = None
            if not stack:
                continue
            walked.stacks[stack] += 1
        walked.capture += record
    return walked
