"""Usage: unwind.py [PART...]

How whole and how right the stacks are. Without a PART, all run. What unwinding costs is in the parts `compile` and
`router` of bench.py.
"""

import platform
import shlex
import sys
from pathlib import Path
from typing import Sequence

from parts import by_name, run_parts  # isort: skip (it finds the tests' modules)
from board import BOARDS, Files, Link, Rack
from figures import say, show
from harness import ROOT, Lab, run, samples, through
from peers import NGINX
from table_walk import Walked, walk_capture
from unwinding import LOADS, c_library, compare_rows, judge, load_python3, load_sqlite3, nginx_config, program, record, recording

COMPILED = ROOT / "build/compiled"
BUILDS = "gcc-O2", "gcc-Os", "clang-O2", "clang-Os"
SERVERS = BOARDS / "servers-aarch64"
CAPTURE_MIB = 256  # the room for each, on the board's disk
JUDGED_MIN = 500

Command = Sequence[object]


def chain(lab: Lab) -> None:
    agent = lab.agent()
    run(program("split-gcc-pie"), 5)
    agent.stop()
    rows = agent.profile("--comm", "split-gcc-pie")
    share = 100 * samples(rows, through("main")) / samples(rows)
    show("3:1 workload without frame pointers", f"{share:.1f}% from main", "", "99%", share >= 99)


def explain() -> None:
    say("The reference walks each sample of a capture by readelf's rows. A row judges the samples that it leads to a root, "
        "and gives the share of the agent's stacks that equal it frame for frame.")


def report(lab: Lab, title: str, walked: Walked, root: str = "") -> None:
    with_tables, without = (judge(walked, lab.folder / f"{title} {hidden}", hidden, root) for hidden in (False, True))
    judged = max(without.judged, 1)
    equal, wrong = 100 * without.equal / judged, 100 * without.wrong.total() / judged
    show(f"{title}, tables hidden", f"{equal:.2f}% equal, {wrong:.2f}% wrong with no mark",
         f"with tables {100 * with_tables.equal / judged:.2f}%; {without.judged:,} of {walked.samples:,} judged", "98%, and 0.2%",
         judged >= JUDGED_MIN and equal >= 98 and wrong <= 0.2)


def compiled_loads(lab: Lab, folder: Path, seconds: float) -> dict[str, Command]:
    """By title. Each is judged by its program's name."""
    query = load_sqlite3(lab, seconds)[1:]
    return {**{f"musl and SQLite, {build}": (folder / build / "sqlite3", *query) for build in BUILDS},
            **{f"musl and the forwarder, {build}": (folder / build / "forwarder", seconds, "forwarder") for build in BUILDS}}


def tables_hidden(lab: Lab) -> None:
    explain()
    arch = platform.machine()
    for name, load in LOADS.items():
        report(lab, f"Debian's {name}", walk_capture(record(load(lab, 3), 999), arch, name))
    for title, command in compiled_loads(lab, COMPILED / arch, 3).items():
        report(lab, title, walk_capture(record(command, 999), arch, Path(command[0]).name))


def tree(root: Path, place: str = "") -> Files:
    paths = [path for path in root.rglob("*") if path.is_symlink() or path.is_file()]
    return {f"{place}/{path.relative_to(root)}": Link(str(path.readlink())) if path.is_symlink() else path for path in paths}


def tables_hidden_arm64(lab: Lab) -> None:
    """perf records on the board, onto a disk. Time there follows instructions, so a sample can land on any of them."""
    loads = {"Debian's python3.11": ("/usr/bin/python3.11", *load_python3(lab, 1)[1:]),
             "Debian's sqlite3": ("/usr/bin/sqlite3", *load_sqlite3(lab, 0.1)[1:]),
             "Debian's nginx": ("/usr/sbin/nginx", "-e", "stderr", "-c", "/nginx.conf"),
             **{title: command if "SQLite" in title else (command[0], 0.8, command[2])
                for title, command in compiled_loads(lab, Path("/compiled"), 0.1).items()}}
    ask_nginx = "(sleep 2; for i in $(seq 1200); do wget -qO /dev/null --header 'Accept-Encoding: gzip' http://127.0.0.1/nginx.conf; done; killall nginx) &"
    script = "\n".join(f"{ask_nginx if 'nginx' in title else ''} {shlex.join(map(str, recording(1999)))} sh -c 'exec \"$@\" >/dev/null' sh "
                       f"{shlex.join(map(str, command))} >/tmp/capture || true; dd if=/tmp/capture of=/dev/vda bs=1M seek={number * CAPTURE_MIB} conv=fsync"
                       for number, (title, command) in enumerate(loads.items()))
    perf = BOARDS / "perf-aarch64"
    files = {**tree(perf / "lib", "/lib"), "/bin/perf": perf / "perf", **tree(SERVERS), **tree(COMPILED / "aarch64", "/compiled"),
             "/nginx.conf": nginx_config("/tmp", "127.0.0.1:80", "/"), "/etc/passwd": "root:x:0:0::/:/bin/sh\n", "/etc/group": "root:x:0:\n"}
    disk = lab.folder / "disk"
    with open(disk, "wb") as file:
        file.truncate(len(loads) * CAPTURE_MIB << 20)
    Rack(lab.collector()).boot(script, timeout_s=3000, cpus=1, memory_mb=1024, icount=True, files=files, modules=("virtio_blk",),
                               qemu_flags=("-drive", f"id=disk,if=none,format=raw,file={disk}", "-device", "virtio-blk-device,drive=disk"))
    root = lab.folder / "root"
    root.mkdir()
    for name, target in ("lib", SERVERS / "lib"), ("usr", SERVERS / "usr"), ("compiled", COMPILED / "aarch64"):
        (root / name).symlink_to(target)
    explain()
    with open(disk, "rb") as file:
        for title, command in loads.items():
            walked = walk_capture(file.read(CAPTURE_MIB << 20), "aarch64", Path(command[0]).name, str(root))
            report(lab, f"ARM64: {title}", walked, str(root))


def every_instruction(lab: Lab) -> None:
    say("Each row that the agent works out with the tables hidden, at every instruction and after every call, beside libdw's. Rows "
        "that find the frame from different registers cannot be compared, and are left out. A guess counts as none.")
    files = {"x86_64 libc": c_library("x86_64"), "aarch64 libc": c_library("aarch64"),
             f"{platform.machine()} nginx": NGINX, f"{platform.machine()} python3": Path("/usr/bin/python3.11"),
             "aarch64 nginx": SERVERS / "usr/sbin/nginx", "aarch64 python3": SERVERS / "usr/bin/python3.11",
             **{f"{arch} musl and SQLite, {build}": COMPILED / arch / build / "sqlite3" for arch in ("x86_64", "aarch64") for build in BUILDS}}
    for title, path in files.items():
        counts = compare_rows(path)
        rows = {verdict: counts["instructions"][verdict] + counts["calls"][verdict] for verdict in counts["calls"]}
        compared = sum(rows.values()) - rows["other_base"]
        show(title, f"{100 * rows['equal'] / compared:.2f}% equal, {100 * rows['wrong'] / compared:.3f}% wrong",
             f"{compared:,} rows; {counts['wrong_lengths']} lengths differ from capstone's")


PARTS = by_name(chain, tables_hidden, tables_hidden_arm64, every_instruction)

if __name__ == "__main__":
    run_parts(PARTS, {}, sys.argv[1:])
