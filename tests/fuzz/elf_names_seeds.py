"""Writes seeds for elf_names.c: small libraries for both machines with stubs, symbols without sizes and Go's table; whole,
without section headers, and with .gnu_debugdata."""

import platform
import shutil
import sys
import tempfile
from pathlib import Path

from debug_files import SOURCES, build, sstrip, with_packed_symbols

# One function, its table, and the runtime's record of the module.
GO = """
.text; 9: .fill 16,1,0
.section .rodata; .balign 8
0: .long 0xfffffff1; .byte 0,0,1,8; .quad 1,0,0,1f-0b,0,0,0,2f-0b
1: .asciz "main.main"; .balign 4
2: .long 0,3f-2b,16
3: .long 0,0
.section .noptrdata,"aw"; .balign 8
.quad 0b, 0,10,10, 0,1,1, 0,1,1, 0,1,1, 0,20,20, 0,2,2, 0,0,0, 9b
"""
SMALL = "-shared", "-nostdlib", "-fpic", "-fno-builtin", "-g0", "-Wl,-z,max-page-size=16,-z,common-page-size=16,-z,noseparate-code,-z,norelro"
seeds = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as scratch:
    Path(scratch, "go.s").write_text(GO)
    for arch, linking in ("x86_64", "--hash-style=gnu,--build-id=none"), ("aarch64", "--hash-style=sysv,--no-apply-dynamic-relocs"):
        tools = "" if arch == platform.machine() else f"{arch}-linux-gnu-"
        library = build(Path(scratch, arch), *SMALL, f"-Wl,{linking}", f"{scratch}/go.s", SOURCES / "sizeless.S", compiler=f"{tools}gcc",
                        source="caller.c")
        shutil.copy(library, seeds)
        sstrip(library, seeds / f"{arch}-bare")
        shutil.copy(with_packed_symbols(library, Path(scratch, f"{arch}-packed"), tools), seeds)
