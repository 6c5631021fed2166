"""Which function can be called from where, by the disassembly of unstripped ARM64 or 32-bit Arm files. A stack can reach main and
still lack a frame or have a false one, and this shows it."""

import re
from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from debug_files import address_of, code_segments
from harness import run

ANYWHERE = "*"
CONDITIONS = "eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
NEVER_FALLS_THROUGH = "b", "bl", "br", "ret", "brk", "nop", "udf"
# gcc keeps these registers for a tail call through a pointer, and uses others for a jump table.
TAIL_CALL_REGISTERS = "x16", "x17"


class Code:
    """Of one file. A function goes by the name that objdump gives it."""

    objdump = "aarch64-linux-gnu-objdump"

    def __init__(self, path: Path):
        self.segments = code_segments(path)
        self.starts: list[int] = []
        self.names: list[str] = []
        self.calls: dict[int, str] = {}  # by the last byte
        self.jumps: dict[str, set[str]] = defaultdict(set)
        listing = run(self.objdump, "--disassemble", "--no-show-raw-insn", path).stdout
        falls_through = False
        for start, name, body in re.findall(r"(?m)^(\w+) <(.*)>:\n((?:.+\n)*)", listing):
            if falls_through:
                self.jumps[self.names[-1]].add(name)
            self.starts.append(int(start, 16))
            self.names.append(name)
            falls_through = self.read_function(name, body)
        exported = re.findall(r"(?m)^(\w+) [TW] (\S+)$", run("llvm-nm", "--dynamic", path, status=None).stdout)
        self.exports = {name: self.function_at(int(address, 16)) for address, name in exported}

    def read_function(self, name: str, body: str) -> bool:
        """Returns whether it runs on into the next."""
        mnemonic = ""
        for address, mnemonic, operands in re.findall(r"(?m)^ *(\w+):\t(\S+)\t?(.*)", body):
            target = re.search(r"<([^+>]*)", operands)
            if mnemonic in ("bl", "blr"):
                self.calls[int(address, 16) + 3] = target[1] if target else ANYWHERE
            elif target and re.fullmatch(r"b|b\..*|[ct]bn?z", mnemonic):
                self.jumps[name].add(target[1])
            elif mnemonic == "br" and operands in TAIL_CALL_REGISTERS and not name.endswith("@plt"):
                self.jumps[name].add(ANYWHERE)
        return mnemonic not in NEVER_FALLS_THROUGH

    def function_at(self, address: int) -> str:
        return self.names[bisect_right(self.starts, address) - 1]


class NarrowCode(Code):
    objdump = "arm-linux-gnueabi-objdump"

    def read_function(self, name: str, body: str) -> bool:
        runs_on = False
        for address, mnemonic, operands in re.findall(r"(?m)^ *(\w+):\t(\w\S*)\t?(.*)", body):
            target = re.search(r"^(?:\w+, )?\w+ <([^+>]*)", operands)
            if re.fullmatch(rf"blx?({CONDITIONS})?", mnemonic):
                for size in (4,) if target else (2, 4):
                    self.calls.setdefault(int(address, 16) + size - 1, target[1] if target else ANYWHERE)
            elif target and re.fullmatch(rf"b({CONDITIONS})?(\.[nw])?|cbn?z", mnemonic):
                self.jumps[name].add(target[1])
            elif mnemonic.startswith("bx") and operands not in ("lr", "pc"):
                self.jumps[name].add(ANYWHERE)
            runs_on = not re.fullmatch(r"(b|blx?|bx|nop|udf)(\.[nw])?", mnemonic) and "pc" not in operands
        return runs_on


class CallGraph:
    """Of the files in some folders, each of which is named as its module is."""

    def __init__(self, *folders: Path, is_narrow: bool = False):
        self.kind = NarrowCode if is_narrow else Code
        self.paths = {path.name: path for folder in folders for path in folder.iterdir()}
        self.read: dict[str, Code] = {}

    def code(self, module: str) -> Code:
        if module not in self.read:
            self.read[module] = self.kind(self.paths[module])
        return self.read[module]

    def reached_from(self, module: str, function: str) -> set[tuple[str, str]]:
        """By jumps alone, which leave no frame."""
        reached = set()
        waiting = [(module, function)]
        while waiting:
            module, function = place = waiting.pop()
            if place in reached:
                continue
            reached.add(place)
            waiting += [(module, target) for target in self.code(module).jumps[function]]
            if function.endswith("@plt"):
                waiting.append(("libc.so", self.code("libc.so").exports.get(function.removesuffix("@plt"), ANYWHERE)))
        return reached

    def can_call(self, caller: dict, callee: dict) -> bool:
        """A caller is placed at the last byte of its call. One at an instruction's start was interrupted by a signal."""
        if caller["module"] not in self.paths or callee["module"] not in self.paths or caller["offset"] % 2 == 0:
            return True
        calling, called = self.code(caller["module"]), self.code(callee["module"])
        target = calling.calls.get(address_of(calling.segments, caller["offset"]))
        if not target:
            return calling.function_at(address_of(calling.segments, caller["offset"] + 1)) in ("__restore", "__restore_rt")
        reached = self.reached_from(caller["module"], target)
        if any(function == ANYWHERE for _, function in reached):
            return True
        return (callee["module"], called.function_at(address_of(called.segments, callee["offset"]))) in reached

    def impossible_calls(self, row: dict) -> list[str]:
        """In a row of a profile with --lines."""
        frames = [frame for frame in row["frames"] if not frame["inlined"]]
        return [" calls ".join(f"{frame['function']} ({frame['module']}+{frame['offset']:#x})" for frame in pair)
                for pair in pairwise(frames) if not self.can_call(*pair)]
