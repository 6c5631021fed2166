"""Small batches that are built by hand."""

import os

import wire

NOON = 1772366400 * 10**9  # 2026-03-01T12:00:00Z
CLOCK = 'clock {{ boot_id: "bbbbbbbbbbbbbbbb" uptime_ns: 40000000000 wall_ns: {} span_ns: 10000000000 }}'


def measurements(sequence=0, wall_ns=NOON, offer="DYNSYM", firmware="1", task=0, **header):
    """Five samples, of two frames in one module."""
    total = 5 * (sequence + 1)
    return wire.compose(
        CLOCK.format(wall_ns)
        + f"""device {{ labels {{ key: "firmware" value: "{firmware}" }} }} health {{ samples_seen: {total} }}
        profile {{ event: "cycles" period: 7 modules {{ kind: USER name: "app" build_id: "id" offer: {offer} }}
        tasks {{ comm: "app" cgroup: "/" }} stack_shared: 0 stack_fresh: 2 frame_module: [0, 0] frame_offset_delta: [32, 0]
        row_user_stack_delta: 1 row_kernel_stack: 0 row_task: {task} row_cpu: 0 row_samples: 5 }}""",
        sequence=sequence, items=5, items_total=total, **header)


def chunk(name, offset, source="DYNSYM", index=0, flags=wire.TABLE_END, **header):
    text = f'symbols {{ build_id: "id" source: {source} index: {index} offset_delta: {offset} size: 16 names: "{name}\\0" }}'
    return wire.compose(CLOCK.format(NOON) + text, kind=wire.SYMBOLS, flags=flags, sequence=index, items=1, items_total=index + 1, **header)


def padded(batch, kibibytes):
    """With an unknown field that does not compress. The size is a multiple of 16K, below 2M."""
    return batch.holding(batch.inflate() + b"\xfa\x7f\x80\x80" + bytes([kibibytes // 16]) + os.urandom(kibibytes << 10))
