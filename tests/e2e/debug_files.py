"""Builds programs and their debug files, and asks binutils what the right names are."""

import itertools
import re
import shutil
import struct

import wire
from harness import ROOT, Source, run
from made_batches import CLOCK, NOON

SOURCES = ROOT / "tests/symbols"


def build(path, *flags, compiler="gcc", source="inlined.c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    run(compiler, "-O2", "-g", "-fno-omit-frame-pointer", f"-I{ROOT}", "-Wl,--build-id=uuid", *flags, SOURCES / source, "-o", path)
    return path


def split(program, stripped, debug, tool="objcopy"):
    for path in stripped, debug:
        path.parent.mkdir(parents=True, exist_ok=True)
    if tool == "eu-strip":
        run(tool, "-f", debug, "-o", stripped, program)
    elif tool == "cp":
        shutil.copy(program, debug)
        run("strip", "-o", stripped, program)
    else:
        run(tool, "--only-keep-debug", "--compress-debug-sections=zlib", program, debug)
        run(tool, "--strip-all", program, stripped)
    return stripped


def sstrip(program, shipped):
    """Keeps only what the program headers describe, less the zeros at its end, as OpenWrt does."""
    image = bytearray(program.read_bytes())
    (start,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    extents = {header: struct.unpack_from("<Q16xQ", image, header + 8) for header in range(start, start + 56 * count, 56)}
    image = image[: max(offset + size for offset, size in extents.values() if size)].rstrip(b"\0")
    for header, (offset, size) in extents.items():
        struct.pack_into("<Q", image, header + 32, max(0, min(size, len(image) - offset)))
    image[40:48], image[58:64] = bytes(8), bytes(6)
    shipped.write_bytes(image)
    shipped.chmod(0o755)
    return shipped


def with_packed_symbols(program, shipped, tools=""):
    """A stripped copy that has its functions' symbols in .gnu_debugdata, as Fedora's and Android's files do."""
    small, listed = shipped.with_suffix(".small"), shipped.with_suffix(".list")
    listed.write_text("".join(f"{name}\n" for name in functions(program)))
    run(f"{tools}objcopy", "--only-keep-debug", program, small)
    run(f"{tools}objcopy", "--strip-all", f"--keep-symbols={listed}", small)
    run("xz", "-1", small)
    run(f"{tools}objcopy", "--strip-all", f"--add-section=.gnu_debugdata={small}.xz", program, shipped)
    return shipped


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path, status=None).stdout)[1]


def code_segments(path):
    """(offset, address, size) of each."""
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ ..E", run("readelf", "-lW", path).stdout)
    return [tuple(int(number, 16) for number in load) for load in loads]


def address_of(segments, offset):
    return next(address + offset - start for start, address, size in segments if start <= offset < start + size)


def offset_of(segments, address):
    return next(offset + address - start for offset, start, size in segments if start <= address < start + size)


def functions(path):
    """The range of addresses of each, by name."""
    listed = re.findall(r"(?m)^(\w+) (\w+) [tTW] (\S+)$", run("llvm-nm", "-S", path).stdout)
    return {name: range(int(start, 16), int(start, 16) + int(size, 16)) for start, size, name in listed}


def addr2line(path, addresses, *flags, tool="addr2line"):
    """For each address, (function, file, line) from the outermost frame in."""
    text = run(tool, "-a", "-f", "-i", "-C", *flags, "-e", path, input="".join(f"{address:#x}\n" for address in addresses)).stdout
    chains = []
    for answer in re.split(r"(?m)^0x\w+\n", text)[1:]:
        frames = re.findall(r"(.*)\n(.*):(\d+|\?).*\n", answer)
        chains.append([(name, file, int(line)) if line not in "0?" else (name, None, None) for name, file, line in reversed(frames)])
    return dict(zip(addresses, chains, strict=True))


def chains(rows, module):
    """The same for each offset of a module, from a profile with --lines."""
    found = {}
    for row in rows:
        numbers = itertools.accumulate(not frame["inlined"] for frame in row["frames"])
        for _, group in itertools.groupby(zip(numbers, row["frames"]), lambda pair: pair[0]):
            frames = [frame for _, frame in group]
            if frames[0]["module"] == module:
                found[frames[0]["offset"]] = [(frame["function"], frame["line"] and frame["file"], frame["line"]) for frame in frames]
    return found


def samples_at(path, identity, offsets, kind="USER", fields="", tables=()):
    """A file of one batch, built by hand, with a sample at each offset of the module `made`."""
    count = len(offsets)
    deltas = [after - before for before, after in zip([0, *offsets], offsets)]
    escaped = "".join(f"\\x{byte:02x}" for byte in bytes.fromhex(identity))
    stacks = (f"row_user_stack_delta: {[1] * count} row_kernel_stack: {[0] * count}" if kind == "USER" else
              f"row_user_stack_delta: {[0] * count} row_kernel_stack: {list(range(1, count + 1))}")
    batch = wire.compose(
        CLOCK.format(NOON) + f"""device {{}} health {{ samples_seen: {count} }}
        profile {{ event: "cycles" period: 7 modules {{ kind: {kind} name: "made" build_id: "{escaped}" {fields} }}
        tasks {{ comm: "app" cgroup: "/" }} stack_shared: {[0] * count} stack_fresh: {[1] * count} frame_module: {[0] * count}
        frame_offset_delta: {deltas} {stacks} row_task: {[0] * count} row_cpu: {[0] * count} row_samples: {[1] * count} }}""",
        items=count, items_total=count)
    path.write_bytes(b"".join(map(bytes, [batch, *tables])))
    return Source("--file", path)


def line_with(text, source="inlined.c"):
    lines = (SOURCES / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)
