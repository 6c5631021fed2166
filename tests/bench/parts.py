"""Runs the parts that were asked for, each in a lab of its own. Importing it makes the tests' modules importable."""

import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Callable, Sequence

sys.path[1:1] = [str(Path(__file__).resolve().parents[1] / folder) for folder in ("e2e", "vm")]

from figures import SHEET, say  # noqa: E402
from harness import CPUS, Lab, run  # noqa: E402
from timing import SCALE  # noqa: E402

Part = Callable[[Lab], None]


def by_name(*parts: Part) -> dict[str, Part]:
    return {part.__name__.removesuffix("_"): part for part in parts}


def completes(part: Part) -> bool:
    """A part that fails does not take the rest of a long run with it. /tmp may be in RAM, where no write would count."""
    with tempfile.TemporaryDirectory(prefix="perfmote-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        lab = Lab(folder)
        try:
            try:
                part(lab)
            finally:
                lab.close()
        except Exception:
            traceback.print_exc()
            return False
    return True


def run_parts(parts: dict[str, Part], groups: dict[str, Sequence[str]], words: Sequence[str]) -> None:
    """Each word is a part or a group of parts. Without any, all of them run. It exits with 1 if a part fails or a
    target is missed."""
    chosen = [name for word in words or parts for name in groups.get(word, [word])]
    if unknown := [name for name in chosen if name not in parts]:
        sys.exit(f"There is no part '{unknown[0]}'. There are: {', '.join([*groups, *parts])}")
    print(f"{len(CPUS)} CPUs, Linux {os.uname().release}, {run('perf', '--version').stdout.strip()}. "
          "At 99 Hz unless stated; medians, with their range.")
    if SCALE != 1:
        say(f"BENCH_SCALE is {SCALE:g}, so these numbers are not figures, and no target is judged.")
        SHEET.unjudged = f"BENCH_SCALE is {SCALE:g}"
    failed = []
    for name in chosen:
        say(f"## {name}")
        began = time.monotonic()
        if not completes(parts[name]):
            failed.append(name)
        say(f"({name} took {time.monotonic() - began:.0f} s)")
    if len(chosen) > 1:
        SHEET.summarise()
    if SHEET.open_targets:
        say(f"Targets that this run did not judge: {SHEET.open_targets}")
    faults = [f"This part failed: {name}" for name in failed] + [f"This target was missed: {what}" for what in SHEET.misses]
    if faults:
        sys.exit("\n".join(faults))
