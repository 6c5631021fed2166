"""Usage: record_seeds.py FOLDER"""

import struct
import sys
from pathlib import Path

import perf_data as pd

EVERY_FIELD = (1 << 24) - 1
for sample_type in pd.USUAL, EVERY_FIELD:
    event = pd.Event(sample_type=sample_type, branch_type=pd.HW_INDEX | pd.COUNTERS, read_format=pd.GROUP | pd.READ_ID)
    layout = struct.pack("<IIBBBB6x", sample_type, event.branch_type, event.read_format, 0x25, 3, 1)
    chain = pd.CONTEXT_KERNEL, 1, pd.CONTEXT_USER, 2
    records = [event.sample(1, chain=chain, reads=pd.words(1, 5, 1), branches=stack, with_counters=True) for stack in (None, [], [pd.Branch(1, 2)])]
    records += [event.comm(1, "a"), event.fork(2, 1, 5), event.mmap(1, 4096, 4096, "/a"), event.kernel_mmap(1, 1, "[k]"), event.cgroup(2, "/a"),
                event.lost(1, 1), event.sideband(17, bytes(16) + pd.padded("bpf"), 1), event.sideband(18, bytes(16), 1)]
    records += [event.sample(1, chain=(pd.CONTEXT_DEFERRED, 5), reads=pd.words(1, 5, 1)), event.deferred_chain(5, (1, 2))]
    for number, record in enumerate(records):
        (Path(sys.argv[1]) / f"{sample_type}-{number}").write_bytes(layout + record)
