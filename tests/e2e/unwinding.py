"""What the tests of unwinding share, on this machine and on the boards, and the comparison with perf."""

import os
import platform
import re
import socket
import struct
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import wire
from harness import ROOT, Source, eventually, run, samples, through
from peers import NGINX
from perf_reading import module_name, perf

TRUNCATED = "[truncated]"
BUILDS = "gcc-pie", "gcc-static", "lld-pie", "lld-static"
# For each scene of tests/unwind/scenes.c: frames that its samples have. Between two
# lists lie frames of the C library or the kernel.
SCENES = {
    "edges": [["main", "scene_edges"]],
    "plt": [["main", "scene_plt"]],
    "vdso": [["main", "scene_vdso"]],
    "realigned": [["main", "scene_realigned", "work"]],
    "signal": [["main", "scene_signal", "await_signal"], ["handler", "work"]],
    "thread": [["in_thread", "work"]],
    "decoy": [["main", "scene_decoy", "bare", "work"]],
    "endless": [["main", "scene_endless"]],
    "jumps": [["main", "scene_jumps"]],
    "cold": [["main"], ["seldom", "work"]],
    "fiber": [["in_context", "work"]],
    "launched": [["in_fiber", "work"]],
}
# The builds of the scenes that have no tables: musl has none either, and glibc keeps its own.
BARE_BUILDS = "musl", "gcc-bare", "lld-bare-small"


def scene_comm(scene, build):
    """Short enough for a thread's name."""
    return f"{scene[:4]}-{build}"[:15]


def program(name, arch=platform.machine()):
    return ROOT / "build" / arch / "unwind" / name


def user_stack(row):
    return row["stack"][: len(row["stack"]) - row["kernel_frames"]]


def is_whole(row):
    return TRUNCATED not in row["stack"]


def within(rows, *names):
    """The rows that have any of those frames. This leaves out the start and the end of a process."""
    return [row for row in rows if set(names) & set(row["stack"])]


def assert_split(rows, *root, names=("main", "run_round", "heavy", "light")):
    """Every sample in either leaf has its whole chain, and that is nearly every sample."""
    *chain, heavy, light = names
    leaves = [row for row in rows if user_stack(row)[-1:] in ([heavy], [light])]
    assert samples(leaves) > 20, rows
    assert samples(within(leaves, heavy)) > samples(within(leaves, light))
    for row in leaves:
        assert user_stack(row)[-len(chain) - 1 : -1] == chain and is_whole(row), row
        assert row["stack"][: len(root)] == list(root), row
    running = within(rows, *chain, heavy, light)
    assert samples(running, through(chain[0])) >= 0.99 * samples(running) - 2


def assert_opaque(rows, build):
    """Only a table can say how large that frame is, and the frame pointer leads to a decoy."""
    stacks = {tuple(user_stack(row)) for row in rows if user_stack(row)[-1:] == ["leaf"]}
    if build == "gcc-debug":
        assert {(stack[0], *stack[-5:]) for stack in stacks} == {("_start", "main", "scene_opaque", "opaque", "work", "leaf")}
    else:
        assert stacks == {(TRUNCATED, "opaque", "work", "leaf")}


def assert_fiber_roots(rows_of, build):
    """A fiber's stack has nothing below its first function, but for glibc's trampoline."""
    launched = within(rows_of(scene_comm("launched", build)), "leaf")
    assert {tuple(user_stack(row)[:2]) for row in launched} == {("in_fiber", "work")}
    made = within(rows_of(scene_comm("fiber", build)), "leaf")
    assert {tuple(user_stack(row)[1:3]) for row in made} == {("in_context", "work")} and all(map(is_whole, made))


def assert_scene(rows, scene):
    def is_right(row):
        return is_whole(row) and all(through(*part)(row) for part in SCENES[scene])

    played = within(rows, "work", "leaf") if SCENES[scene][-1][-1] == "work" else rows
    wrong = [row for row in played if not is_right(row) and not any("prctl" in name for name in row["stack"])]
    assert samples(played) > 20
    assert samples(wrong) <= 2 + 0.01 * samples(played), wrong


# Debian's own programs, each busy for about so many seconds.


def load_gcc(lab, seconds):
    script = 'while :; do for file in collector/query/*.c; do gcc -O2 -D_GNU_SOURCE -I. -Ibuild/generated -c $file -o "$0"; done; done'
    return "timeout", "--foreground", seconds, "sh", "-c", script, lab.folder / "load.o"


def load_python3(lab, seconds):
    script = "import ast, json, re, time\n" \
             f"while time.process_time() < {seconds}:\n" \
             "    text = ast.unparse(ast.parse(open(json.decoder.__file__).read()))\n" \
             "    json.loads(json.dumps(sorted(re.findall(r'\\w+', text) * 20)))"
    return "/usr/bin/python3", "-B", "-c", script


def load_sqlite3(lab, seconds):
    return "sqlite3", ":memory:", f"""
        create table t(k primary key, v);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < {int(seconds * 250000)})
        insert into t select hex(randomblob(8)), i from n;
        select count(distinct substr(k, 1, 5)), sum(v) from t group by v % 3;"""


def load_nginx(lab, seconds):
    """A thread asks it for a page, compressed, for as long as it is there. Another takes the answers, or both ends
    would block once the socket is full."""
    path = lab.folder / "nginx.socket"
    path.unlink(missing_ok=True)
    config = lab.folder / "nginx.conf"
    folders = "".join(f"{kind}_temp_path {lab.folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    config.write_text(f"daemon off; master_process off; pid {lab.folder}/nginx.pid; events {{}} http {{ {folders} access_log off;"
                      f"gzip on; gzip_types *; keepalive_requests 1000000; server {{ listen unix:{path}; root {ROOT}; }} }}")

    def drain(client):
        with suppress(OSError):
            while client.recv(1 << 20):
                pass

    def ask():
        with socket.socket(socket.AF_UNIX) as client, suppress(OSError):
            eventually(lambda: client.connect_ex(str(path)) == 0)
            threading.Thread(target=drain, args=(client,), daemon=True).start()
            while True:
                client.sendall(b"GET /Makefile HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\n\r\n" * 4)

    threading.Thread(target=ask, daemon=True).start()
    return "timeout", "--foreground", seconds, NGINX, "-e", "stderr", "-c", config


LOADS = {"cc1": load_gcc, "python3": load_python3, "sqlite3": load_sqlite3, "nginx": load_nginx}


def record(lab, comm, seconds, frequency):
    """Runs that load under perf's DWARF mode. perf's cache, which it needs for the vDSO, goes in the lab."""
    data = lab.folder / f"{comm}.data"
    process = lab.start("perf", "--buildid-dir", lab.folder / "ids", "record", "-q", "--no-bpf-event", "-e", "cpu-clock", "-F", frequency,
                        "--call-graph", "dwarf", "-o", data, "--", *LOADS[comm](lab, seconds), cwd=ROOT)
    process.wait(120)
    return data


def perf_stacks(data, comm):
    """User stacks, root first, as (file, offset). perf gives the byte before a return address."""
    text = perf("--buildid-dir", Path(data).parent / "ids", "script", "-i", data, "--comm", comm, "-F", "ip,dso", "--no-inline")
    stacks = Counter()
    paths = {}
    for sample in text.strip().split("\n\n"):
        frames = [(path, int(address, 16)) for address, path in re.findall(r"([0-9a-f]+) \((.*)\)", sample)]
        frames = [(path, address) for path, address in frames if address < 1 << 63 and path != "[unknown]" and "kernel" not in path]
        paths.update((module_name(path), path) for path, _ in frames)
        stacks[tuple((module_name(path), address + (depth > 0)) for depth, (path, address) in enumerate(frames))[::-1]] += 1
    return stacks, paths


def our_stacks(output, comm):
    """The same from a file of batches. Without its symbol tables, every frame shows as file+offset."""
    bare = Path(f"{output}.bare")
    bare.write_bytes(b"".join(bytes(batch) for batch in wire.split(Path(output).read_bytes()) if batch.kind != wire.SYMBOLS))
    stacks = Counter()
    for row in Source("--file", bare).profile("--comm", comm):
        frames = [name.rsplit("+0x", 1) for name in user_stack(row)]
        stacks[tuple((frame[0], int(frame[1], 16)) for frame in frames if len(frame) == 2)] += row["samples"]
    return stacks


def entry_offset(path):
    with open(path, "rb") as file:
        head = file.read(4096)
    entry, table = struct.unpack_from("<QQ", head, 24)
    for kind, _, offset, address, _, size, _, _ in struct.iter_unpack("<IIQQQQQQ", head[table : table + 56 * head[56]]):
        if kind == 1 and address <= entry < address + size:
            return entry - address + offset
    return None


def reaching_entry(stacks, paths):
    """How many stacks start in the first instructions of a program or of the dynamic linker."""
    entries = {name: entry_offset(path) for name, path in paths.items() if os.path.isfile(path)}
    return sum(count for stack, count in stacks.items() if stack and entries.get(stack[0][0]) and 0 <= stack[0][1] - entries[stack[0][0]] < 80)


def equal_stacks(ours, theirs):
    return (ours & theirs).total()


def extends(own, stack):
    frames = iter(own)
    return (not stack or own[-1:] == stack[-1:]) and all(frame in frames for frame in stack)


def longer_stacks(ours, theirs):
    """Of the others, how many perf has left frames out of: ours has its leaf, all its frames in order, and more."""
    left, count = ours - theirs, 0
    for stack in sorted((theirs - ours).elements(), key=len, reverse=True):
        if match := next((own for own in +left if extends(own, stack)), None):
            left[match] -= 1
            count += 1
    return count
