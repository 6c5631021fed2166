"""Writes seeds for unwind.c: small files for both machines, with an index of .eh_frame and without, with .debug_frame,
with no table, and with Go's."""

import platform
import sys
import tempfile
from pathlib import Path

from harness import ROOT, run

# One function of 64 bytes with a frame of 24 in its middle, and enough empty ones to make the search take pivots. The runtime's
# record of the module leads to the table.
GO = """
.text; 4: .fill 400,1,0
.section .gopclntab,"a"
0: .long 0xfffffff0; .byte 0,0,1,8; .quad 140,0,0,0,0,0,1f-0b,2f-0b
1: .byte 0, 2,8, 48,48, 47,8, 0
2: .set n,0; .rept 140; .long n*64, 3f-2b; .set n,n+1; .endr
3: .long 0,0,0,0,1,0,0,0,0,0,0
.section .noptrdata,"aw"; .balign 8
.quad 0b, 0,200,200, 0,1,1, 0,1,1, 0,1,1, 0,1,1, 0,141,141, 0,0,0, 4b
"""
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "go.s").write_text(GO)
    for arch in "x86_64", "aarch64":
        gcc = "gcc" if arch == platform.machine() else f"{arch}-linux-gnu-gcc"
        small = "-shared", "-nostdlib", "-s", "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro,--build-id"
        signing = ("-mbranch-protection=pac-ret",) if arch == "aarch64" else ()
        run(gcc, "-O2", "-fpic", *signing, f"-I{ROOT}", "-c", ROOT / "tests/unwind/scenes.c", "-o", f"{folder}/scenes.o")
        run(gcc, *small, f"{folder}/scenes.o", "-o", f"{sys.argv[1]}/{arch}-indexed")
        run(gcc, *small, "-Wl,--no-eh-frame-hdr", f"{folder}/scenes.o", "-o", f"{sys.argv[1]}/{arch}-plain")
        for kind, flags in ("bare", ("-Os",)), ("debug", ("-O2", "-g1")):
            run(gcc, *[flag for flag in small if flag != "-s"], *flags, "-fpic", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", f"-I{ROOT}",
                ROOT / "tests/unwind/scenes.c", "-o", f"{sys.argv[1]}/{arch}-{kind}")
            run("llvm-objcopy", "--strip-all", "--keep-section=.debug_frame", f"{sys.argv[1]}/{arch}-{kind}")
        run(gcc, *small, f"{folder}/go.s", "-o", f"{sys.argv[1]}/{arch}-go")
