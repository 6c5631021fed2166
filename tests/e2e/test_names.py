"""What a file still says of its functions once it has been stripped, read by a box and from --symbols.

To reach every byte, and ARM64's files, the samples are made by hand and replayed: the agent then sends the file's table
as it does on a box."""

import lzma
import os
import re
import shutil
import struct

import perf_data
import pytest
import wire
from debug_files import (SOURCES, address_of, build, build_id, chains, code_segments, functions, offset_of, samples_at, split,
                         sstrip, with_packed_symbols)
from harness import AGENT, CACHE, COLLECTOR, ROOT, Source, run, samples, through

ARM = "aarch64-linux-gnu-"
MAPPED_AT = 0x7F0000000000
GO = {"debian": "go", "current": CACHE / "go-1.26/bin/go"}


def replayed(lab, path, offsets):
    event = perf_data.Event()
    records = [event.comm(10, "app"), event.mmap(10, MAPPED_AT, 1 << 32, path)]
    records += [event.sample(MAPPED_AT + offset, time=1 + number) for number, offset in enumerate(offsets)]
    capture = perf_data.Capture([event], records).write(lab.folder / "perf.data")
    (lab.folder / "replayed").unlink(missing_ok=True)
    run(AGENT, "replay", capture, "--output", lab.folder / "replayed", "--symfs", "/", env={})
    return Source("--file", lab.folder / "replayed")


def names_in(rows, path, module):
    segments = code_segments(path)
    found = {address_of(segments, offset): chain[0][0] for offset, chain in chains(rows, module).items()}
    return {address: None if name.startswith(f"{module}+0x") else name for address, name in found.items()}


def from_box(lab, path, addresses):
    """The name at each address, or None."""
    segments = code_segments(path)
    return names_in(replayed(lab, path, [offset_of(segments, address) for address in addresses]).profile("--lines"), path, path.name)


def from_folder(lab, path, addresses, *others):
    folder = lab.folder / "symbols"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for file in path, *others:
        shutil.copy(file, folder)
    segments = code_segments(path)
    made = samples_at(lab.folder / "made", build_id(path), [offset_of(segments, address) for address in addresses])
    return names_in(made.profile("--lines", "--symbols", folder), path, "made")


def by_address(spans):
    return {address: name for name, span in spans.items() for address in span}


def stubs_of(path, tools=""):
    """The name of each instruction of each stub, but for padding, as objdump has them."""
    listing = run(f"{tools}objdump", "-d", "--no-show-raw-insn", *(f"-j.{name}" for name in ("plt", "plt.sec", "plt.got", "iplt")), path).stdout
    stubs = re.findall(r"(?m)^\w+ <([^>\n]+@plt)>:\n((?:.+\n)+)", listing)
    return {int(address, 16): name for name, code in stubs for address in re.findall(r"(?m)^ *(\w+):\t(?!nop|xchg)", code)}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-Wl,--hash-style=gnu"), ("gcc", "-no-pie -Wl,--hash-style=sysv,-z,now,-z,noseparate-code"),
    ("gcc", "-fcf-protection -Wl,-z,ibtplt"), ("gcc", "-fuse-ld=gold"), ("clang", "-fuse-ld=lld"),
    (f"{ARM}gcc", ""), (f"{ARM}gcc", "-no-pie -Wl,-z,force-bti,-z,pac-plt"), ("clang", "--target=aarch64-linux-gnu -fuse-ld=lld"),
])
def test_exported_functions_and_stubs_are_named_with_section_headers_and_without(lab, compiler, flags):
    program = build(lab.folder / "program", "-rdynamic", "-fno-builtin", "-fno-inline", *flags.split(), compiler=compiler, source="caller.c")
    stubs = stubs_of(program, ARM * ("aarch64" in compiler + flags))
    assert {"labs@plt", "strlen@plt", "atol@plt"} <= set(stubs.values())
    expected = stubs | by_address({name: span for name, span in functions(program).items() if name in ("main", "exported")})
    for path in program, sstrip(program, lab.folder / "shipped"):
        assert from_box(lab, path, expected) == expected
        assert from_folder(lab, path, expected) == expected


def test_every_stub_of_a_large_library_is_named_and_cpp_names_keep_their_suffix(lab):
    library = shutil.copy(run("g++", "-print-file-name=libstdc++.so.6").stdout.strip(), lab.folder / "library")
    stubs = stubs_of(library)
    plain = run("c++filt", "--no-verbose", input="\n".join(name.removesuffix("@plt") for name in stubs.values())).stdout.splitlines()
    expected = {address: f"{name}@plt" for address, name in zip(stubs, plain, strict=True)}
    assert len(set(expected.values())) > 500
    assert from_box(lab, sstrip(library, lab.folder / "shipped"), expected) == expected


def test_a_stub_that_leads_to_a_function_chosen_for_the_cpu_has_that_functions_name(lab):
    program = build(lab.folder / "program", "-static", "-fno-builtin", source="caller.c")
    listing = run("objdump", "-d", "--disassemble=exported", program).stdout
    (stub,) = (int(address, 16) for address in re.findall(r"(?:call|bl)\s+(\w+) <(?!\w+>)", listing))
    assert from_box(lab, program, [stub]) == {stub: "strlen@plt"}


def test_a_stripped_program_gives_the_stubs_that_its_debug_file_lacks(lab):
    program = build(lab.folder / "program", "-fno-builtin", source="caller.c")
    split(program, lab.folder / "stripped", lab.folder / "debug")
    expected = stubs_of(program) | by_address({"exported": functions(program)["exported"]})
    assert from_folder(lab, lab.folder / "stripped", expected, lab.folder / "debug") == expected


def sizeless(lab, tools):
    """A library, and each instruction of it that is no padding, with its function."""
    library = build(lab.folder / "library", "-shared", "-nostdlib", "-g0", compiler=f"{tools}gcc", source="sizeless.S")
    listing = run(f"{tools}objdump", "-d", "--no-show-raw-insn", library).stdout
    pieces = re.findall(r"(?m)^\w+ <(\w+)>:\n((?:.+\n)+)", listing)
    return library, {int(address, 16): name.replace("label", "sized") for name, code in pieces
                     for address in re.findall(r"(?m)^ *(\w+):\t(?!.*nop|xchg)", code)}


@pytest.mark.parametrize("tools", ["", ARM])
def test_a_symbol_without_a_size_names_its_own_code_and_no_other(lab, tools):
    library, expected = sizeless(lab, tools)
    assert set(expected.values()) == {"copy", "move", "give_up", "sized", *(f"private_{number}" for number in range(1, 5))}
    assert from_box(lab, library, expected) == expected
    assert from_folder(lab, library, expected) == expected
    public = {address: None if name.startswith("private") else name for address, name in expected.items()}
    run(f"{tools}objcopy", "--discard-all", library, lab.folder / "globals")
    for path in lab.folder / "globals", sstrip(library, lab.folder / "shipped"):
        assert from_box(lab, path, expected) == public
        assert set(from_folder(lab, path, expected).values()) == {"sized", None}, "these are left to the box"


def test_musls_assembly_is_named_from_its_exports_alone(lab):
    """The rest of the library has no name that its unstripped copy does not give it too."""
    folder = ROOT / "build/firmware/x86_64/bare"
    listed = re.findall(r"(?m)^(\w+) (\w+) [tTW] (\S+)$", run("llvm-nm", "-S", folder / "symbols/libc.so").stdout)
    assert {name for _, size, name in listed if not int(size, 16)} >= {"memcpy", "memset", "memmove"}
    listing = run("x86_64-linux-gnu-objdump", "-d", "--no-show-raw-insn", "-j.text", folder / "symbols/libc.so").stdout
    starts = {name: int(start, 16) for start, _, name in listed}
    owners = {int(address, 16): int(start, 16) for start, code in re.findall(r"(?m)^(\w+) <.+>:\n((?:.+\n)+)", listing)
              for address in re.findall(r"(?m)^ *(\w+):\t(?!.*nop|xchg)", code)}
    shipped = folder / "root/lib/libc.so"
    found = from_box(lab, shipped, owners)
    for name in "memcpy", "memset", "memmove":
        assert {found[address] for address, owner in owners.items() if owner == starts[name]} == {name}
    assert {address: name for address, name in found.items() if name and starts[name] != owners[address]} == {}


@pytest.mark.parametrize("compiler, flags", [("gcc", ""), ("gcc", "-static"), ("clang", "-fuse-ld=lld"), (f"{ARM}gcc", "-no-pie")])
def test_the_names_in_gnu_debugdata_are_read(lab, compiler, flags):
    program = build(lab.folder / "program", *flags.split(), compiler=compiler)
    shipped = with_packed_symbols(program, lab.folder / "shipped", ARM * ("aarch64" in compiler))
    expected = by_address({name: span for name, span in functions(program).items() if re.match("main$|digest", name)})
    assert from_box(lab, shipped, expected) == expected
    assert from_folder(lab, shipped, expected) == expected


def test_packed_symbols_that_fill_many_chunks_reach_a_collector_from_a_running_program(lab):
    names = [f"function_{os.urandom(24).hex()}" for _ in range(3000)]
    (lab.folder / "many.s").write_text("".join(f".type {name}, %function; {name}: ret; .size {name}, .-{name}\n" for name in names))
    shipped = with_packed_symbols(build(lab.folder / "program", lab.folder / "many.s"), lab.folder / "shipped")
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--frequency", "997")
    run(shipped, 0.1)
    agent.stop()
    assert samples(collector.profile("--comm", "shipped"), through("digest.constprop.0")) > 20
    (row,) = (row for row in collector.rows("modules", "--all") if row["module"] == "shipped")
    assert (row["names"], row["from"]) == ("embedded", "box")


@pytest.mark.parametrize("damage", ["cut", "bomb", "not-xz"])
def test_damaged_packed_symbols_cost_only_their_own_names(lab, damage):
    program = build(lab.folder / "program", "-rdynamic")
    whole = lzma.compress(program.read_bytes(), preset=0)
    packed = {"cut": whole[:-40], "bomb": lzma.compress(program.read_bytes() + bytes(8 << 20), preset=0), "not-xz": b"secret" * 9}[damage]
    (lab.folder / "packed").write_bytes(packed)
    run("objcopy", "--strip-all", f"--add-section=.gnu_debugdata={lab.folder / 'packed'}", program, lab.folder / "shipped")
    spans = functions(program)
    expected = {spans["main"].start: "main", spans["digest.constprop.0"].start: None}
    assert from_box(lab, lab.folder / "shipped", expected) == expected
    warned = "its .gnu_debugdata is damaged" in run(COLLECTOR, "query", "profile", "--file", lab.folder / "replayed").stderr
    sent = "".join(batch.decode() for batch in wire.split((lab.folder / "replayed").read_bytes()))
    assert warned == ("packed_symbols" in sent) == (damage != "not-xz")
    assert from_folder(lab, lab.folder / "shipped", expected) == expected


def go_build(path, version, *flags, linking="", with_c=False, **variables):
    if not shutil.which(GO[version]):
        pytest.skip("a current Go is fetched only where micromamba is installed")
    variables = {**os.environ, "GOCACHE": str(CACHE / "go"), "CGO_ENABLED": str(int(with_c)), "CC": "gcc", **variables}
    sources = [SOURCES / "counter.go", *[SOURCES / "with_c.go"] * with_c]
    run(GO[version], "build", *flags, f"-ldflags={linking}", "-o", path, *sources, env=variables)
    return path


@pytest.mark.parametrize("version, arch, flags, linker", [
    ("debian", "arm64", "", ""), ("debian", "", "", "bfd"), ("debian", "", "-buildmode=pie", "lld"),
    ("current", "", "", ""), ("current", "", "-buildmode=pie", "bfd"),
])
def test_go_functions_are_named_from_gos_own_table(lab, version, arch, flags, linker):
    linking = f"-w -B 0x{os.urandom(20).hex()}" + f" -extldflags=-fuse-ld={linker}" * bool(linker)
    program = go_build(lab.folder / "program", version, *flags.split(), linking=linking, with_c=bool(linker), GOARCH=arch)
    spans = {name: span for name, span in functions(program).items() if span and re.fullmatch(r"(main|runtime)\.[\w(*).]+(?<!\.abi0)", name)}
    expected = {address: name for name, span in spans.items() for address in (span[0], span[-1])}
    assert len(spans) > 500 and "main.(*tally).add" in spans
    run("llvm-strip", program, "-o", lab.folder / "stripped")
    assert from_box(lab, lab.folder / "stripped", expected) == expected
    assert from_folder(lab, lab.folder / "stripped", expected) == expected
    assert from_box(lab, sstrip(program, lab.folder / "shipped"), expected) == expected


@pytest.mark.parametrize("version", GO)
def test_a_running_go_program_without_section_headers_is_named_and_matches_its_debug_build(lab, version):
    (lab.folder / "symbols").mkdir()
    program = go_build(lab.folder / "symbols/program", version)
    agent = lab.agent("--frequency", "997")
    run(sstrip(program, lab.folder / "shipped"))
    run(go_build(lab.folder / "small", version, linking="-s -w"))
    agent.stop()
    for name in "shipped", "small":
        assert samples(agent.profile("--comm", name), through("main.(*tally).add")) > 20
    assert "main.(*tally).add (counter.go:" in agent.text("profile", "--comm", "shipped", "--lines", "--symbols", lab.folder / "symbols")


def needed_build(lab, path, offset):
    """The build that `query modules` asks for."""
    (row,) = replayed(lab, path, [offset]).rows("modules")
    return row["build_id"]


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", ""), ("gcc", "-no-pie -Wl,-z,noseparate-code"), ("clang", "-fuse-ld=lld"), ("clang", "-fuse-ld=lld -Wl,-z,separate-code"),
    (f"{ARM}gcc", ""), (f"{ARM}gcc", "-no-pie -Wl,-Ttext=0x834560"), ("clang", "--target=aarch64-linux-gnu -fuse-ld=lld -Wl,--no-rosegment"),
])
def test_a_program_without_a_build_id_has_one_id_however_it_is_stripped(lab, compiler, flags):
    program = build(lab.folder / "symbols/program", "-Wl,--build-id=none", *flags.split(), compiler=compiler)
    run(f"{ARM * ('aarch64' in compiler + flags)}strip", "-R.comment", program, "-o", lab.folder / "gnu")
    run("llvm-strip", program, "-o", lab.folder / "llvm")
    ids = set()
    for path in lab.folder / "gnu", lab.folder / "llvm", sstrip(lab.folder / "gnu", lab.folder / "bare"):
        ids.add(needed_build(lab, path, offset_of(code_segments(path), functions(program)["main"].start)))
        (row,) = Source("--file", lab.folder / "replayed").profile("--symbols", program.parent)
        assert row["stack"] == ["main"]
    assert len(ids) == 1


def test_large_programs_that_differ_in_one_byte_have_different_ids(lab):
    (lab.folder / "bulk.s").write_text('.fill 1234567, 1, 1; .ascii "the one byte: 0"; .fill 3000000, 1, 1')
    first, second = build(lab.folder / "first", "-Wl,--build-id=none", "-s", lab.folder / "bulk.s"), lab.folder / "second"
    second.write_bytes(first.read_bytes().replace(b"the one byte: 0", b"the one byte: 1"))
    assert needed_build(lab, first, 1 << 20) != needed_build(lab, second, 1 << 20)


def test_a_build_is_listed_while_many_of_its_samples_lack_names_whatever_file_it_has(lab):
    program = build(lab.folder / "symbols/program")
    named = offset_of(code_segments(program), functions(program)["main"].start)
    assert not samples_at(lab.folder / "made", build_id(program), [named]).rows("modules", "--symbols", program.parent)
    (row,) = samples_at(lab.folder / "made", build_id(program), [named, 1 << 20]).rows("modules", "--symbols", program.parent)
    assert (row["names"], row["unnamed_samples"]) == ("dwarf", 1)


def test_the_id_that_version_0_1_0_derived_still_finds_its_file(lab):
    """The id is what that version's reader makes of this file."""
    (lab.folder / "symbols").mkdir()
    strings = b"\0spin\0"
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    segments = struct.pack("<IIQQQQQQ", 1, 5, 0, 0, 0, 1024, 1024, 4096) + struct.pack("<IIQQQQQQ", 2, 4, 256, 256, 256, 80, 80, 8)
    tags = struct.pack("<10Q", 4, 384, 5, 448, 6, 512, 10, len(strings), 0, 0)
    symbols = bytes(24) + struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 768, 2)
    image = bytearray(1024)
    for offset, part in (0, header + segments), (256, tags), (384, struct.pack("<II", 1, 2)), (448, strings), (512, symbols), (768, b"\xeb\xfe"):
        image[offset : offset + len(part)] = part
    (lab.folder / "symbols/file").write_bytes(image)
    made = samples_at(lab.folder / "made", "1468297c245cabf876def5fa3946ad38", [768])
    assert made.profile("--symbols", lab.folder / "symbols")[0]["stack"] == ["spin"]


def test_a_file_that_claims_endless_tables_costs_only_its_own_names(lab):
    """Its symbol table is a terabyte of holes, and its stubs' relocations are too."""
    sound, hostile = build(lab.folder / "sound"), build(lab.folder / "hostile")
    image = bytearray(hostile.read_bytes())
    (start,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    for header in range(start, start + 64 * count, 64):
        if struct.unpack_from("<I", image, header + 4)[0] in (2, 4):
            struct.pack_into("<QQ", image, header + 24, len(image), 1 << 40)
    hostile.write_bytes(image)
    os.truncate(hostile, 1 << 40)
    agent = lab.agent("--frequency", "997")
    for program in hostile, sound:
        run(program, 0.1)
    agent.stop()
    assert samples(agent.profile("--comm", "sound"), through("digest.constprop.0")) > 20
    (row,) = (row for row in agent.rows("modules") if row["module"] == "hostile")
    assert row["names"] == "symtab", "its table has ended, and is not asked for again"
    assert samples(agent.profile("--comm", "hostile", "--symbols", lab.folder)) > 20
