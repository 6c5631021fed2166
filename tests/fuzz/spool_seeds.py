"""Writes segments to start from, with batches on both sides of the reader's 2K chunks."""

import sys
from pathlib import Path

import wire

for number, sizes in enumerate([(0,), (10, 0, 300), (1700, 20), (1960, 5, 2500), (5000, 40)]):
    batches = (wire.Batch(bytes(size), size, kind=i % 4, flags=number % 3, items=1, items_total=i + 1, sequence=i) for i, size in enumerate(sizes))
    Path(sys.argv[1], str(number)).write_bytes(b"".join(map(bytes, batches)))
