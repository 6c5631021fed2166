"""Names at the collector: reading DWARF, repeating a query, and scanning a large build tree."""

import random
import shutil
import time

from debug_files import addr2line, build_id, code_segments, functions, offset_of, samples_at
from figures import show
from harness import COLLECTOR, Lab, eventually, run

PLACES = 20000
FILES = 50000


def seconds_of(action) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def symbols(lab: Lab) -> None:
    """The program is the collector itself, and the samples are made by hand."""
    folder = lab.folder / "symbols"
    folder.mkdir()
    program = shutil.copy(COLLECTOR, folder)
    addresses = sorted(random.Random(1).sample(sorted({address for span in functions(program).values() for address in span}), PLACES))
    segments = code_segments(program)
    made = samples_at(lab.folder / "made", build_id(program), [offset_of(segments, address) for address in addresses])
    cold = seconds_of(lambda: made.text("profile", "--lines", "--symbols", folder))
    show(f"Lines of {PLACES:,} addresses, first query (s)", f"{cold:.2f}", f"addr2line: {seconds_of(lambda: addr2line(program, addresses)):.2f}")

    run(COLLECTOR, "import", "--data", lab.folder / "data", lab.folder / "made")
    collector = lab.collector(flags=("--symbols", folder))
    eventually(lambda: not collector.rows("modules"))
    show("The same from a server, again (s)", f"{seconds_of(lambda: collector.text('profile', '--lines')):.2f}")

    for number in range(FILES):
        (folder / str(number // 100)).mkdir(exist_ok=True)
        (folder / str(number // 100) / f"{number}.c").write_text("int unused;\n" * 10)
    show(f"The first query, among {FILES:,} files (s)", f"{seconds_of(lambda: made.text('profile', '--lines', '--symbols', folder)):.2f}")
