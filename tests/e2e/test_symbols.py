"""Stripped programs get their functions, lines and inlined frames from debug files at the collector."""

import os
import random
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import made_batches
import pytest
import wire
from debug_files import (SOURCES, addr2line, address_of, build, build_id, chains, code_segments, functions, line_with, offset_of,
                         samples_at, split)
from harness import COLLECTOR, ROOT, SANITIZED, WORKLOADS, Source, eventually, run, samples, through

# The compiler, its flags, and what takes the debug file out.
BUILDS = {
    "pie": ("gcc", "", "objcopy"),
    "fixed": ("gcc", "-no-pie -gdwarf-4", "eu-strip"),
    "static": ("gcc", "-static", "objcopy"),
    "lto": ("gcc", "-flto -gdwarf-4", "objcopy"),
    "moved": ("gcc", "-no-pie -Wl,-Ttext=0x834560", "objcopy"),
    "no-id": ("gcc", "-Wl,--build-id=none", "cp"),
    "lld": ("clang", "-fuse-ld=lld", "objcopy"),
    "lld-fixed": ("clang", "-fuse-ld=lld -no-pie", "llvm-objcopy"),
    "lld-static": ("clang", "-fuse-ld=lld -static", "llvm-objcopy"),
}
INLINED = through("digest", "stir", "mix")
# In one, each template argument is the one before it, twice. The other binds 62 to the 9th lifetimes, and prints none.
DOUBLING = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
ENDLESS = "_RNvMINvC1a1bFGzzzzzzzzz_EuEh1f"


@pytest.fixture(scope="module")
def firmware(shared_lab):
    """Each build, stripped and run beside the real agent. Only `symbols` has its names."""
    top = shared_lab.folder / "firmware"
    made = SimpleNamespace(built=top / "built", box=top / "box", symbols=top / "symbols")
    for name, (compiler, flags, tool) in BUILDS.items():
        program = build(made.built / name, *flags.split(), compiler=compiler)
        split(program, made.box / name, made.symbols / f"deep/in/a tree/{name}.debug", tool)
    agent = shared_lab.agent("--frequency", "1999")
    for name in BUILDS:
        run(made.box / name, 0.4 if name == "pie" else 0.1)
    agent.stop()
    made.file = agent.output
    run(COLLECTOR, "import", "--data", top / "data", agent.output)
    made.bare = Source("--data", top / "data")
    made.named = Source("--data", top / "data", "--symbols", made.symbols)
    made.debug = made.symbols / "deep/in/a tree/pie.debug"
    return made


@pytest.fixture
def symbols(lab):
    (lab.folder / "symbols").mkdir()
    return lab.folder / "symbols"


def serving(lab, firmware, *flags, **options):
    run(COLLECTOR, "import", "--data", lab.folder / "data", firmware.file)
    return lab.collector(flags=flags, **options)


def named_share(source, *flags):
    rows = source.profile("--comm", "pie", *flags)
    return samples(rows, through("digest")) / samples(rows)


def own_addresses(program):
    return [address for name, span in functions(program).items() if re.match("main$|digest", name) for address in span]


@pytest.mark.parametrize("name", BUILDS)
def test_functions_lines_and_inlined_frames_equal_those_of_addr2line(firmware, name):
    assert samples(firmware.bare.profile("--comm", name), through("digest")) == 0
    rows = firmware.named.profile("--comm", name, "--lines")
    assert samples(rows, INLINED) > 0.3 * samples(rows) > 20
    segments = code_segments(firmware.box / name)
    own = set(own_addresses(firmware.built / name))
    found = {address_of(segments, offset): chain for offset, chain in chains(rows, name).items()}
    found = {address: chain for address, chain in found.items() if address in own}
    assert len(found) > 2
    assert found == addr2line(firmware.built / name, list(found))


def test_the_three_to_one_workload_has_its_whole_chain_and_its_lines_from_the_collector_alone(lab, symbols):
    built = build(lab.folder / "built", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-ipa-icf", source="../workloads/split.c")
    agent = lab.agent("--frequency", "299", "--unwind", "auto", "--memory", "32M")
    run(split(built, lab.folder / "firmware", symbols / "debug"), 1)
    agent.stop()
    rows = agent.profile("--comm", "firmware", "--lines", "--symbols", symbols)
    heavy, light = (samples(rows, through("main", "run_round", leaf)) for leaf in ("heavy", "light"))
    assert heavy > 1.5 * light > 0
    segments = code_segments(built)
    found = {address_of(segments, offset): chain for offset, chain in chains(rows, "firmware").items() if chain[0][2]}
    assert {chain[0][0] for chain in found.values()} == {"main", "run_round", "heavy", "light"}
    assert found == addr2line(built, list(found))


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", "-Wl,-z,noseparate-code"), ("gcc", "-static"), ("clang", "-fuse-ld=lld"), ("clang", "-fuse-ld=lld -no-pie -gdwarf-4"),
    ("aarch64-linux-gnu-gcc", ""), ("clang", "--target=aarch64-linux-gnu -fuse-ld=lld"),
])
def test_every_byte_agrees_with_addr2line_though_the_box_did_not_say_where_the_code_starts(lab, symbols, compiler, flags):
    """As in a replay. The samples are made by hand."""
    program = build(lab.folder / "program", *flags.split(), compiler=compiler)
    arm = "aarch64-linux-gnu-" * ("aarch64" in compiler + flags)
    split(program, lab.folder / "stripped", symbols / "debug", f"{arm}objcopy")
    segments, addresses = code_segments(program), own_addresses(program)
    made = samples_at(lab.folder / "made", build_id(program), [offset_of(segments, address) for address in addresses])
    found = chains(made.profile("--lines", "--symbols", symbols), "made")
    # binutils 2.40 loses inlined functions whose ranges clang gives by index, as it does for ARM64 here.
    expected = addr2line(program, addresses, tool="llvm-addr2line" if arm and compiler == "clang" else f"{arm}addr2line")
    assert {address_of(segments, offset): chain for offset, chain in found.items()} == expected


def test_the_box_says_where_its_code_starts_and_is_believed(lab, firmware):
    sent = "".join(batch.decode() for batch in wire.split(firmware.file.read_bytes()) if batch.kind == wire.MEASUREMENTS)
    segments = code_segments(firmware.box / "lld")
    assert re.search(rf'name: "lld"\n.*\n(.*offer.*\n)? *code_offsets: {segments[0][0]}\n', sent)
    offset = offset_of(segments, functions(firmware.built / "lld")["main"].start)
    made = samples_at(lab.folder / "made", build_id(firmware.box / "lld"), [offset + 0x5000], fields=f"code_offsets: {segments[0][0] + 0x5000}")
    assert made.profile("--symbols", firmware.symbols)[0]["stack"] == ["main"]


def test_a_gap_between_functions_has_no_name(lab, symbols):
    program = build(symbols / "program", "-falign-functions=512", "-fno-reorder-functions")
    segments = code_segments(program)
    last = offset_of(segments, next(span for name, span in functions(program).items() if re.fullmatch(r"digest(\.constprop.*)?", name))[-1])
    rows = samples_at(lab.folder / "made", build_id(program), [last, last + 1]).profile("--symbols", symbols)
    assert {row["stack"][0] for row in rows} == {"digest", f"made+{last + 1:#x}"}


def test_a_debug_file_outranks_the_table_from_a_box(lab, symbols):
    program = build(symbols / "program")
    run("objcopy", "--strip-debug", "--redefine-sym=digest.constprop.0=as_on_the_box", program, lab.folder / "renamed")
    agent = lab.agent("--frequency", "997")
    run(lab.folder / "renamed", 0.1)
    agent.stop()
    on_box = samples(agent.profile(), through("as_on_the_box"))
    assert on_box > 20
    assert samples(agent.profile("--symbols", symbols, "--comm", "renamed"), through("digest")) == on_box


def test_lines_show_in_the_table_and_in_folded_stacks_and_a_function_selects_stacks(firmware):
    call = f"digest (inlined.c:{line_with('the long call')})"
    assert call in firmware.named.text("profile", "--comm", "pie", "--lines")
    assert f"{call};stir (inlined.c:{line_with('the call of mix')});mix (mix.h:" in firmware.named.text("profile", "--lines", "--format", "folded")
    assert samples(firmware.named.profile("--function", "mix")) == samples(firmware.named.profile(), through("mix")) > 0


def test_dwarf_that_dwz_has_shared_is_found_by_its_id(lab, symbols):
    program, other = build(lab.folder / "program"), build(lab.folder / "other", "-DDIGEST=other")
    segments, addresses = code_segments(program), own_addresses(program)
    expected = addr2line(program, addresses)
    run("dwz", "-m", symbols / "shared", "-M", lab.folder / "shared", shutil.copy(program, symbols), other)
    made = samples_at(lab.folder / "made", build_id(program), [offset_of(segments, address) for address in addresses])
    found = chains(made.profile("--lines", "--symbols", symbols), "made")
    assert {address_of(segments, offset): chain for offset, chain in found.items()} == expected

    (symbols / "shared").unlink()
    run("dwz", "-m", lab.folder / "shared", *(build(lab.folder / name, "-Dstir=of_another_build", "-Dmix=m") for name in "ab"))
    assert {(*row["stack"],) for row in made.profile("--symbols", symbols)} == {(name,) for name in functions(program) if re.match("main$|digest", name)}


def every_chain(lab, program, *flags):
    """What the collector makes of each byte of the program's own functions, and what it logs."""
    segments = code_segments(program)
    made = samples_at(lab.folder / "made", build_id(program), [offset_of(segments, address) for address in own_addresses(program)])
    found = chains(made.profile("--lines", *flags), "made")
    log = run(COLLECTOR, "query", "profile", *made.flags, *flags).stderr
    return {address_of(segments, offset): chain for offset, chain in found.items()}, log


@pytest.mark.parametrize("shared", [False, True], ids=["alone", "dwz"])
def test_dwarf_that_is_compressed_with_zstd_is_read(lab, symbols, shared):
    program = build(lab.folder / "program")
    expected = addr2line(program, own_addresses(program))
    if shared:
        run("dwz", "-m", lab.folder / "shared", program, build(lab.folder / "other", "-DDIGEST=other"))
        run("objcopy", "--compress-debug-sections=zstd", lab.folder / "shared", symbols / "shared")
        (lab.folder / "shared").unlink()
    run("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", program, symbols / "debug")
    assert "ZSTD" in run("readelf", "-tW", symbols / "debug").stdout
    assert every_chain(lab, program, "--symbols", symbols) == (expected, "")


@pytest.mark.parametrize("compiler, version, packer, compression", [
    ("gcc", 4, "dwp", "none"), ("clang", 4, "llvm-dwp", "zlib"), ("clang", 5, "llvm-dwp", "zstd"),
])
def test_inlined_functions_come_from_a_dwp_wherever_it_lies(lab, symbols, compiler, version, packer, compression):
    """The unit is the second of its package, and another release's package is there too. Neither packer can take gcc's DWARF 5."""
    def release(name, *flags):
        folder = lab.folder / name
        folder.mkdir()
        for source in "driver.c", "inlined.c":
            run(compiler, "-O2", "-g", f"-gdwarf-{version}", f"-I{ROOT}", *flags, "-c", SOURCES / source, cwd=folder)
        run(compiler, "-Wl,--build-id=uuid", "driver.o", "inlined.o", "-o", "program", cwd=folder)
        if "-gsplit-dwarf" in flags:
            run(packer, "driver.dwo", "inlined.dwo", "-o", "program.dwp", cwd=folder)
            for unit in folder.glob("*.dwo"):
                unit.unlink()
        return folder / "program"

    whole = release("whole")
    expected = addr2line(whole, own_addresses(whole), tool="addr2line" if compiler == "gcc" else "llvm-addr2line")
    program = shutil.copy(release("split", "-gsplit-dwarf"), symbols / "program")
    shutil.copy(release("other", "-gsplit-dwarf", "-Dstir=of_another_build").with_suffix(".dwp"), symbols)
    found, log = every_chain(lab, program, "--symbols", symbols)
    assert {len(chain) for chain in found.values()} == {1}
    assert log.count("put its .dwp in a --symbols folder") == 1
    run("objcopy", f"--compress-debug-sections={compression}", lab.folder / "split/program.dwp", symbols / "any name")
    (symbols / "link").symlink_to("any name")
    assert every_chain(lab, program, "--symbols", symbols) == (expected, "")

    whole, chance = (symbols / "any name").read_bytes(), random.Random(1)
    for _ in range(4):
        (symbols / "any name").write_bytes(bytes(chance.randrange(256) if chance.random() < 0.003 else byte for byte in whole))
        result = run(SANITIZED / "perfmote-collector", "query", "profile", "--file", lab.folder / "made", "--symbols", symbols, "--format", "folded")
        assert result.stdout and "made+" not in result.stdout, "a damaged package, which has no checksum, leaves every frame a name"
        assert "AddressSanitizer" not in result.stderr and "runtime error" not in result.stderr


def test_vmlinux_is_read_from_stext(lab, symbols):
    script = lab.folder / "vmlinux.lds"
    script.write_text("SECTIONS { . = 0xffffffff81000000; .head.text : { *(.head.text) } .text : { _stext = .; *(.text*) } }")
    kernel = build(symbols / "vmlinux", "-nostdlib", "-static", f"-Wl,-T,{script}", source="driver.c")
    start = int(re.search(r"(\w+) . _stext", run("nm", kernel).stdout)[1], 16)
    addresses = [*functions(kernel)["transmit"], *functions(kernel)["reset"]]
    made = samples_at(lab.folder / "made", build_id(kernel), [address - start for address in addresses], "KERNEL")
    found = chains(made.profile("--lines", "--symbols", symbols), "made")
    assert {start + offset: chain for offset, chain in found.items()} == addr2line(kernel, addresses)


@pytest.mark.parametrize("form", ["whole", "debug", "xz", "zstd"])
def test_a_kernel_modules_dwarf_is_relocated(lab, symbols, form):
    module = build(lab.folder / "driver.ko", "-r", "-nostdlib", "-fno-toplevel-reorder", source="driver.c")
    run("objcopy", *["--only-keep-debug"] * (form == "debug"), *["--compress-debug-sections=zstd"] * (form == "zstd"), module, symbols / "driver.ko")
    if form == "xz":
        run("xz", symbols / "driver.ko")
    expected = {}
    for function, section, start in ("head", ".head.text", 0), ("transmit", ".text.hot", 256), ("reset", ".text.unlikely", 320):
        for address, chain in addr2line(module, list(functions(module)[function]), "-j", section).items():
            expected[start + address] = chain
    made = samples_at(lab.folder / "made", build_id(module), list(expected), "KERNEL_MODULE")
    assert chains(made.profile("--lines", "--symbols", symbols), "made") == expected


def test_cpp_and_rust_names_are_demangled_from_a_box_and_from_a_debug_file(lab, symbols):
    program = build(symbols / "mangled", compiler="g++", source="mangled.cpp")
    agent = lab.agent("--frequency", "499")
    run(program)
    agent.stop()
    names = {"net::Queue<long>::push(long const&)", "int net::checksum<char>(char*)", "mycrate::router::forward",
             "core::ptr::drop_in_place<alloc::string::String>", "_ZN3net999"}
    for flags in (), ("--symbols", symbols):
        assert names <= {name for row in agent.profile(*flags) for name in row["stack"]}
    inlined = through("net::Queue<long>::push(long const&)", "net::Queue<long>::wait(long) const")
    assert samples(agent.profile("--symbols", symbols), inlined) > 10
    for short in "net::Queue<long>::push", "net::checksum<char>":
        assert samples(agent.rows("annotate", "--function", short, "--symbols", symbols)) > 10


@pytest.mark.parametrize("name", [DOUBLING, ENDLESS], ids=["doubling", "endless"])
def test_a_name_that_the_demangler_cannot_finish_is_shown_as_it_is(lab, name):
    (lab.folder / "made").write_bytes(bytes(made_batches.measurements()) + bytes(made_batches.chunk(name, 24)))
    assert Source("--file", lab.folder / "made").profile()[0]["stack"] == [name, name]


def test_a_file_that_ends_its_reader_loses_its_lines_and_keeps_its_names(lab, symbols):
    program = build(lab.folder / "program", f"-Dstir={ENDLESS}")
    split(program, lab.folder / "stripped", symbols / "debug")
    offsets = [offset_of(code_segments(program), address) for address in functions(program)["digest.constprop.0"]]
    made = samples_at(lab.folder / "made", build_id(program), offsets)
    result = run(COLLECTOR, "query", "profile", *made.flags, "--symbols", symbols, "--format", "folded")
    assert result.stderr.count("debug gives no lines") == 1
    assert "app;digest.constprop.0 " in result.stdout and "made+" not in result.stdout
    assert samples(made.profile("--symbols", symbols, "--function", "digest")) == len(offsets)


def test_annotate_lays_a_functions_samples_over_its_lines_and_its_code(lab, firmware, symbols):
    shutil.copytree(SOURCES, symbols / "checkout/tests/symbols")
    source = symbols / "checkout/tests/symbols/inlined.c"
    source.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    shutil.copy(firmware.debug, symbols / "checkout")
    query = Source(*firmware.bare.flags, "--symbols", symbols, "--comm", "pie")
    rows = query.rows("annotate", "--function", "digest")
    long, short = rows[:2]
    assert (long["line"], short["line"]) == (line_with("the long call"), line_with("the short call"))
    assert (long["program"], long["function"], long["file"]) == ("pie", "digest", str(SOURCES / "inlined.c"))
    assert long["source"] == (SOURCES / "inlined.c").read_text().splitlines()[long["line"] - 1]
    assert long["samples"] > 1.5 * short["samples"] > 0
    assert samples(rows) == samples(query.profile("--context", "task"), through("digest"))
    assert line_with("sink = state") in {row["line"] for row in rows}, "lines without samples are listed too"
    assert not any("code" in span for row in rows for span in row["spans"])
    assert query.rows("annotate", "--program", "digest") == rows
    assert "the long call" in query.text("annotate", "--function", "digest")

    shutil.copy(firmware.box / "pie", symbols)  # the stripped program has the code
    rows = query.rows("annotate", "--function", "mix")
    assert {Path(row["file"]).name for row in rows} == {"mix.h"}
    code = [instruction for row in rows for span in row["spans"] for instruction in span["code"]]
    assert samples(code) == samples(rows) > 50
    segments = code_segments(firmware.box / "pie")
    listing = dict(re.findall(r"(?m)^ *(\w+):\t(\w+)", run("objdump", "-dMintel", "--no-show-raw-insn", firmware.box / "pie").stdout))
    assert all(listing[f"{address_of(segments, item['offset']):x}"] == item["text"].split()[0] for item in code if "nop" not in item["text"])


@pytest.mark.parametrize("compiler, same, changed", [("clang", False, True), ("gcc", None, None)])
def test_annotate_says_when_a_source_is_not_the_one_that_was_compiled(lab, symbols, compiler, same, changed):
    """gcc records no checksums."""
    program = build(symbols / "program", "-gdwarf-5", compiler=compiler)
    segments = code_segments(program)
    made = samples_at(lab.folder / "made", build_id(program), [offset_of(segments, address) for address in own_addresses(program)])
    query = Source(*made.flags, "--symbols", symbols)

    def verdicts():
        return [{row["source_differs"] for row in query.rows("annotate", "--function", name) if row["line"] and row["file"].endswith(file)}
                for name, file in (("digest", "inlined.c"), ("mix", "mix.h"))]

    assert verdicts() == [{None}, {None}]
    for name in "inlined.c", "mix.h":
        shutil.copy(SOURCES / name, symbols)
    assert verdicts() == [{same}, {same}]
    (symbols / "mix.h").write_text("/* a new first line */\n" + (SOURCES / "mix.h").read_text())
    assert verdicts() == [{same}, {changed}]
    assert "[source differs]" not in query.text("annotate", "--function", "digest")
    assert ("[source differs]" in query.text("annotate", "--function", "mix")) == bool(changed)


def test_annotate_opens_no_source_outside_the_folders(firmware, symbols):
    shutil.copy(firmware.debug, symbols)
    (symbols / "inlined.c").symlink_to(SOURCES / "inlined.c")
    rows = firmware.bare.rows("annotate", "--function", "digest", "--symbols", symbols)
    assert Path(rows[0]["file"]).exists()
    assert {row["source"] for row in rows} == {None}


def test_annotate_without_a_debug_file_says_so(recording):
    (row,) = recording.rows("annotate", "--function", "heavy", "--comm", "split")
    assert (row["lacks"], row["line"], row["build_id"]) == ("debug_file", None, build_id(WORKLOADS / "split"))
    assert row["samples"] == samples(recording.profile("--comm", "split", "--context", "task"), through("heavy"))
    assert "--symbols" in recording.text("annotate", "--function", "heavy")
    assert "No BPF program or function" in recording.text("annotate", "--function", "absent")


def test_modules_lists_the_builds_that_need_a_file_most_samples_first(firmware):
    rows = firmware.bare.rows("modules")
    assert [row["unnamed_samples"] for row in rows] == sorted((row["unnamed_samples"] for row in rows), reverse=True)
    ours = [row for row in rows if row["module"] in BUILDS]
    assert {row["module"] for row in ours} == set(BUILDS)
    assert (ours[0]["module"], ours[0]["build_id"]) == ("pie", build_id(firmware.box / "pie"))
    assert ours[0]["unnamed_samples"] == samples(firmware.bare.profile(), lambda row: any(name.startswith("pie+") for name in row["stack"]))
    assert ours[0]["build_id"] in firmware.bare.text("modules")
    assert not any(row["module"] in BUILDS for row in firmware.named.rows("modules"))
    supplied = {row["module"]: (row["names"], row["from"]) for row in firmware.named.rows("modules", "--all")}
    assert {supplied[name] for name in BUILDS} == {("dwarf", "symbols")}


def test_old_profiles_gain_names_when_a_file_is_added_and_lose_them_when_it_goes(lab, firmware, symbols):
    collector = serving(lab, firmware, "--symbols", symbols)
    assert named_share(collector) == 0
    identity = build_id(firmware.box / "pie")
    link = symbols / f".build-id/{identity[:2]}/{identity[2:]}.debug"
    link.parent.mkdir(parents=True)
    link.symlink_to(shutil.copy(firmware.debug, lab.folder))
    eventually(lambda: named_share(collector) > 0.5)
    assert collector.text("profile", "--comm", "pie", "--lines") == firmware.named.text("profile", "--comm", "pie", "--lines")
    shutil.rmtree(symbols)
    eventually(lambda: named_share(collector) == 0)
    symbols.mkdir()
    (symbols / "release").symlink_to(firmware.symbols)
    eventually(lambda: named_share(collector) > 0.5)
    collector.stop()


def test_what_else_is_in_a_build_tree_does_no_harm(lab, firmware, symbols):
    whole = firmware.debug.read_bytes()
    (symbols / "rootfs").mkdir()
    (symbols / "a-cut-short.debug").write_bytes(whole[: len(whole) // 2])
    (symbols / "empty").touch()
    (symbols / "noise.ko.xz").write_bytes(bytes(range(256)))
    os.mkfifo(symbols / "pipe")
    for name, target in ("loop", "."), ("dangling", "nowhere"), ("rootfs/outside", firmware.symbols):
        (symbols / name).symlink_to(target)
    result = run(COLLECTOR, "query", "profile", *firmware.bare.flags, "--symbols", symbols)
    assert "digest" not in result.stdout
    assert result.stderr.count("a-cut-short.debug gives no names: it is damaged") == 1
    (symbols / "whole").write_bytes(whole)
    assert named_share(firmware.bare, "--symbols", symbols) > 0.5


def readers_of(collector):
    tasks = Path(f"/proc/{collector.process.pid}/task")
    return [int(pid) for children in tasks.glob("*/children") for pid in children.read_text().split()]


def test_a_file_that_is_damaged_while_in_use_never_ends_the_collector(lab, firmware, symbols):
    whole = (firmware.built / "pie").read_bytes()
    target = symbols / "pie"
    target.write_bytes(whole)
    collector = serving(lab, firmware, "--symbols", symbols, program=SANITIZED / "perfmote-collector")
    eventually(lambda: named_share(collector) > 0.5)
    total = samples(collector.profile("--comm", "pie"))
    chance = random.Random(1)
    for attempt in range(12):
        damaged = bytearray(whole[: chance.randrange(len(whole))] if attempt % 6 == 0 else whole)
        for _ in range(40 * (attempt % 6 != 0)):
            damaged[chance.randrange(whole.index(b"GCC: "), len(whole))] = chance.randrange(256)
        target.write_bytes(damaged)
        assert samples(collector.profile("--comm", "pie", "--lines")) == total
        collector.text("annotate", "--function", "digest", "--comm", "pie")
    target.write_bytes(whole)
    eventually(lambda: named_share(collector) > 0.5)
    collector.stop()
    assert "Sanitizer" not in collector.log and "runtime error" not in collector.log


def test_answers_outlive_the_reader_and_a_dead_reader_is_replaced(lab, firmware):
    collector = serving(lab, firmware, "--symbols", firmware.symbols)
    eventually(lambda: named_share(collector) > 0.5)
    named_share(collector)
    for reader in readers_of(collector):
        os.kill(reader, signal.SIGKILL)
    dead = readers_of(collector)
    assert len(dead) == 1
    assert named_share(collector) > 0.5
    assert readers_of(collector) == dead, "a repeated query reads no file"
    assert collector.rows("annotate", "--function", "digest") == firmware.named.rows("annotate", "--function", "digest")
    assert "gives no" not in collector.log
    (reader,) = readers_of(collector)
    collector.stop()
    assert not Path(f"/proc/{reader}").exists()


def test_a_wrong_folder_is_refused(lab, firmware):
    for command in ("serve", "--data", lab.folder / "data"), ("query", "profile", *firmware.bare.flags):
        assert "No such file" in run(COLLECTOR, *command, "--symbols", lab.folder / "absent", status=2).stderr
        assert "give a folder" in run(COLLECTOR, *command, "--symbols", firmware.debug, status=2).stderr
    assert "serve" in run(COLLECTOR, "query", "profile", "--url", lab.collector().url, "--symbols", lab.folder, status=2).stderr
