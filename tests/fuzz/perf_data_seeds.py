"""Usage: perf_data_seeds.py FOLDER"""

import struct
import sys
from dataclasses import replace
from pathlib import Path

import perf_data as pd

CODE = 0x400000
TEXT = 0xFFFFFFFF81000000
JITED = 0xFFFFFFFFC0001000


def bpf_features():
    """Program 7, with one function and one line, and its BTF."""
    texts = b"\0filter\0a.c\0return 0;\0"
    types = struct.pack("<III", 1, 12 << 24, 0)
    btf = struct.pack("<HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), len(texts)) + types + texts
    data = pd.words(JITED, 64) + struct.pack("<II", 0, 1) + struct.pack("<IIII", 0, 8, 12, 3 << 10) + pd.words(JITED) + b"tagtagta"
    info = struct.pack("<II8s", 1, 7, b"tagtagta") + bytes(48) + struct.pack(
        "<16s24xIIQQIIQIIQQIIIIQ", b"filter", 1, 1, 0, 8, 9, 8, 16, 1, 1, 24, 40, 1, 16, 8, 1, 48)
    return {25: struct.pack("<IIIQ", 1, len(info), len(data), 0x1F8) + info + data, 26: struct.pack("<III", 1, 9, len(btf)) + btf}


def captures():
    plain = pd.Event(sample_type=pd.USUAL | pd.CALLCHAIN | pd.CGROUP)
    start = [plain.kernel_mmap(TEXT, 1 << 24, "[kernel.kallsyms]_text", TEXT), plain.kernel_mmap(JITED - 4096, 4096, "/a/b-c.ko"),
             plain.comm(10, "app"), plain.mmap(10, CODE, 8192, "/opt/app"), plain.sideband(18, struct.pack("<HHI8x", 1, 0, 7), 0)]
    chain = pd.CONTEXT_KERNEL, JITED, TEXT, pd.CONTEXT_USER, CODE
    records = [*start, plain.fork(11, 10, 5), plain.cgroup(4, "/a", 6), plain.sample(JITED, 11, 9, mode=pd.KERNEL, chain=chain, cgroup=4),
               pd.ROUND, plain.comm(11, "new", 7, execs=True), plain.lost(3, 8), pd.ROUND, plain.sample(CODE, time=3 * 10**9), plain.exit(11, 10)]
    clocks = {21: pd.words(5, 10), 29: struct.pack("<IIQQ", 1, 1, 1 << 60, 5)}
    yield pd.Capture([plain], records, build_ids=[pd.build_id("/opt/app", "ab" * 20)], extra={**bpf_features(), **clocks})
    yield pd.Capture([plain], pd.compressed(records, "--zstd=wlog=10", piece_bytes=100), arch="aarch64")

    leader = pd.Event("a", 1, (1 << 24) - 1, pd.ANY | pd.HW_INDEX | pd.COUNTERS, pd.GROUP | pd.READ_ID)
    stack = [pd.Branch(CODE + 16, TEXT, cycles=3, counters=7), pd.Branch(CODE + 32, CODE)]
    made = [leader.sample(CODE, time=n, reads=pd.words(2, n, 1, n, 2), branches=stack, with_counters=True) for n in (1, 2)]
    yield pd.Capture([leader, replace(leader, name="b", id=2)], [leader.mmap(10, CODE, 8192, "/opt/app"), *made], [(0, 2)],
                     extra={28: pd.caps(branch_counter_width=2)})

    late = replace(leader, flags=pd.SAMPLE_ID_ALL | pd.DEFERS, sample_type=pd.USUAL | pd.CALLCHAIN | pd.BRANCH_STACK)
    made = [late.sample(TEXT, 10 + n % 2, n, mode=pd.KERNEL, chain=(pd.CONTEXT_KERNEL, TEXT, pd.CONTEXT_DEFERRED, 7), branches=stack,
                        with_counters=True) for n in (1, 2, 4)]
    yield pd.Capture([late], [late.mmap(10, CODE, 8192, "/opt/app"), pd.record(66, struct.pack("<I", 5) + bytes(64)), *made,
                              late.deferred_chain(7, (CODE, CODE + 8), time=3), late.exit(11, 5)])


for number, capture in enumerate(captures()):
    capture.write(Path(sys.argv[1]) / f"file-{number}")
    capture.write(Path(sys.argv[1]) / f"pipe-{number}", piped=True)
