"""Replays a capture of 200 MB that perf has just recorded, beside `perf report`, and then one ten times as long."""

import os
import statistics
import struct
import subprocess
import time
from pathlib import Path

from figures import MIB, show, spread
from harness import AGENT, Lab, Source, memory_of, run
from loads import QUICK_BUILD, compiling

ROUNDS = 3
CAPTURE_BYTES = 200 * 10**6
SAMPLE, FIRST_OF_PERFS_OWN = 9, 64


def record_builds(lab: Lab) -> Path:
    """The whole box with call chains, while each CPU compiles."""
    path = lab.folder / "perf.data"
    with compiling(lab, QUICK_BUILD):
        run("perf", "record", "-a", "-g", "-e", "cpu-clock", "-F", "max", "--no-buildid-cache", "--no-bpf-event",
            f"--max-size={CAPTURE_BYTES}B", "-o", path)
    return path


def lengthen(path: Path, times: int) -> Path:
    """The same records over and over, each time later. The sections after the data move with its end."""
    content = bytearray(path.read_bytes())
    attr_start, = struct.unpack_from("<Q", content, 24)
    start, size = struct.unpack_from("<QQ", content, 40)
    sample_type, = struct.unpack_from("<Q", content, attr_start + 24)
    before_time = 8 * (1 + (sample_type & 0x10003).bit_count())  # the header, identifier, ip and tid
    from_time = 8 * (sample_type & 0x102C4).bit_count()  # in another record: time, id, cpu, stream id and identifier
    stamps, at = [], start
    while at < start + size:
        kind, _, length = struct.unpack_from("<IHH", content, at)
        place = at + (before_time if kind == SAMPLE else length - from_time)
        if kind < FIRST_OF_PERFS_OWN and (stamp := struct.unpack_from("<Q", content, place)[0]):
            stamps.append((place, stamp))
        at += length
    span = max(stamp for _, stamp in stamps) - min(stamp for _, stamp in stamps) + 1
    struct.pack_into("<Q", content, 48, times * size)
    for entry in range(int.from_bytes(content[72:104], "little").bit_count()):
        place = start + size + 16 * entry
        struct.pack_into("<Q", content, place, struct.unpack_from("<Q", content, place)[0] + (times - 1) * size)
    longer = path.with_name("longer.data")
    with open(longer, "wb") as out:
        out.write(content[:start])
        for turn in range(times):
            for place, stamp in stamps:
                struct.pack_into("<Q", content, place, stamp + turn * span)
            out.write(memoryview(content)[start : start + size])
        out.write(content[start + size :])
    return longer


def timed(*command: object) -> tuple[float, float]:
    """Seconds on the clock and on CPUs."""
    began = time.monotonic()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime


def peak_memory(*command: object) -> int:
    """Pss, of the process and its children together."""
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        try:
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            peak = max(peak, memory_of([process.pid, *children]))
        except OSError:  # it has just ended
            pass
        time.sleep(0.02)
    assert process.returncode == 0, command
    return peak


def replay(lab: Lab) -> None:
    capture = record_builds(lab)

    def ours(path: Path, name: str) -> tuple:
        return AGENT, "replay", path, "--output", lab.folder / name

    theirs = "perf", "report", "--stdio", "-i", capture
    our_clock, our_cpu = map(list, zip(*(timed(*ours(capture, f"round{n}")) for n in range(ROUNDS))))
    their_clock, their_cpu = timed(*theirs)
    stored = Source("--file", lab.folder / "round0").health()["samples_stored"]
    speed = their_clock / statistics.median(our_clock)
    show(f"Replay of {capture.stat().st_size / 10**6:.0f} MB, {stored} samples, s", spread(our_clock, 2),
         f"perf report: {their_clock:.2f}", f"5 times as fast: {speed:.1f}", speed >= 5)
    show("  CPU time, s", spread(our_cpu, 2), f"perf report: {their_cpu:.2f}")
    our_peak, their_peak = peak_memory(*ours(capture, "watched")), peak_memory(*theirs)
    show("  Peak memory, default budget, MiB", f"{our_peak / MIB:.2f}", f"perf report: {their_peak / MIB:.0f}", "a tenth", 10 * our_peak <= their_peak)
    longer_peak = peak_memory(*ours(lengthen(capture, 10), "longer"))
    assert Source("--file", lab.folder / "longer").health()["samples_stored"] == 10 * stored
    # Pss moves by a few pages with what else maps the program.
    show("  The same, ten times the file, MiB", f"{longer_peak / MIB:.2f}", "", "no more", longer_peak <= our_peak + 64 * 1024)
