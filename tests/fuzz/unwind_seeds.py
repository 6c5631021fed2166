"""Writes seeds for unwind.c: small files for both machines, with an index of .eh_frame and without, and with Go's table."""

import platform
import sys
import tempfile
from pathlib import Path

from harness import ROOT, run

# One function of 64 bytes with a frame of 24 in its middle, and enough empty ones to make the search take pivots.
GO = """
.text; .fill 400,1,0
.section .gopclntab,"a"
0: .long 0xfffffff0; .byte 0,0,1,8; .quad 140,0,0,0,0,0,1f-0b,2f-0b
1: .byte 0, 2,8, 48,48, 47,8, 0
2: .set n,0; .rept 140; .long n*64, 3f-2b; .set n,n+1; .endr
3: .long 0,0,0,0,1,0,0,0,0,0,0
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
        run(gcc, *small, f"{folder}/go.s", "-o", f"{sys.argv[1]}/{arch}-go")
