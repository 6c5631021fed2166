"""The builds of tests/firmware/forwarder.c, and how the stacks of firmware are judged."""

import re
from collections import Counter
from pathlib import Path

from harness import ROOT, samples, through
from unwinding import user_stack

FORWARDERS = *(f"{unwinding}-{linking}" for unwinding in ("bare", "tables", "frames") for linking in ("dynamic", "static")), "tables-sstrip", "bare-fast"
# What each handler is for: frames that some of its samples must have. Between two lists lie frames of the C library.
HANDLERS = [
    [["main", "serve", "age_neighbours"], ["compare_ages"]],
    [["main", "serve", "flood_frame", "memcpy"]],
    [["main", "serve", "list_neighbours", "snprintf", "vsnprintf"]],
    [["main", "serve", "relay_frames", "write"]],
    [["main", "serve", "sum_frames"]],
]
TARGET_SHARE = 0.98


def forwarder_folder(arch: str) -> Path:
    """It has root/ and symbols/."""
    return ROOT / "build" / arch / "forwarder"


def is_whole_and_named(row: dict) -> bool:
    user = user_stack(row)
    return "main" in user[1:] and not any(re.search(r"^\[|\+0x", name) for name in user)


def assert_whole_and_named(rows: list[dict], least_samples: int) -> None:
    others: Counter[str] = Counter()
    for row in rows:
        if not is_whole_and_named(row):
            others[";".join(user_stack(row))] += row["samples"]
    share = 1 - others.total() / max(samples(rows), 1)
    print(f"{share:.2%} of {samples(rows)} samples")
    assert samples(rows) >= least_samples
    assert share >= TARGET_SHARE, "\n".join(f"{stack} {count}" for stack, count in others.most_common(10))


def assert_each_handler_is_seen(rows: list[dict]) -> None:
    for parts in HANDLERS:
        assert any(all(through(*part)(row) for part in parts) for row in rows), parts
