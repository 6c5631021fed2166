"""Writes seeds for dwarf_parts.c: objects with zstd's compression, both versions of a package's index, and a line table."""

import sys
import tempfile
from pathlib import Path

from debug_files import SOURCES
from harness import ROOT, run

seeds = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory() as folder:
    for version in 4, 5:
        run("clang", "-O2", f"-gdwarf-{version}", "-gsplit-dwarf", f"-I{ROOT}", "-c", SOURCES / "inlined.c", cwd=folder)
        run("llvm-dwp", "inlined.dwo", "-o", "package", cwd=folder)
        run("llvm-objcopy", f"--dump-section=.debug_cu_index={seeds}/index-{version}", "package", cwd=folder)
    run("llvm-objcopy", f"--dump-section=.debug_line={seeds}/lines", "inlined.o", cwd=folder)
    for target in "x86_64", "i386":
        run("clang", f"--target={target}-linux-gnu", "-g", "-c", "-xc", "-", "-o", "small.o", cwd=folder, input="int " + ",".join(f"v{n}" for n in range(40)) + ";")
        run("x86_64-linux-gnu-objcopy", "--compress-debug-sections=zstd", "small.o", seeds / target, cwd=folder)
