"""What the tests of unwinding share, on this machine and on the boards, and the comparison with table_walk.py."""

import json
import platform
import socket
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

import wire
from harness import ROOT, Source, eventually, run, samples, through
from peers import NGINX
from perf_reading import Replay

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
    "script": [["main", "scene_script", "enter", "script", "stub", "work"]],
    "launched": [["in_fiber", "work"]],
}
# The builds of the scenes that have no tables: musl has none either, and glibc keeps its own.
BARE_BUILDS = "musl", "gcc-bare", "lld-bare-small"


def scene_comm(scene, build):
    """Short enough for a thread's name."""
    return f"{scene[:4]}-{build}"[:15]


def program(name, arch=platform.machine()):
    return ROOT / "build" / arch / "unwind" / name


def go_program(build, arch=platform.machine()):
    if not (path := program(f"go-{build}", arch)).exists() and "new" in build:
        raise SkipTest("a current Go comes from conda-forge, and this machine has no micromamba")
    return path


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


def assert_go(rows, arch=platform.machine()):
    """Of tests/unwind/runtime.go. Where the runtime moves to the thread's stack, it leaves a way back only on x86-64,
    and for the growing of stacks only in old versions.
    Returns the share of the growing of stacks that is shown under the function that needed it."""
    def stacks(name):
        return [user_stack(row) for row in within(rows, name) for _ in range(row["samples"])]

    in_go = [stack for stack in stacks("main.leaf") if stack[-1] == "main.leaf"]
    assert len(in_go) > 20 and all(stack[0].startswith("runtime.goexit") and stack[-3:-1] == ["main.main", "main.inGo"] for stack in in_go), in_go
    in_c = [stack for stack in stacks("c_leaf") if stack[-1] == "c_leaf"]
    assert len(in_c) > 20 and all("asmcgocall" in stack[-3] and stack[-2] == "c_work" for stack in in_c), in_c
    assert all(stack[0].startswith("runtime.goexit") and "main.inC" in stack if arch == "x86_64" else stack[0] == TRUNCATED for stack in in_c), in_c
    growing = stacks("runtime.newstack")
    rooted = [stack for stack in growing if stack[0] != TRUNCATED]
    assert len(growing) > 3 and all(stack[0].startswith("runtime.goexit") and "[skipped]" in stack for stack in rooted), rooted
    return sum("main.recurse" in stack for stack in growing) / len(growing)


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


def nginx_config(folder, listen, root):
    folders = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    return (f"daemon off; master_process off; user root; pid {folder}/nginx.pid; events {{}} http {{ {folders} access_log off;"
            f"gzip on; gzip_types *; keepalive_requests 1000000; server {{ listen {listen}; root {root}; }} }}")


def load_nginx(lab, seconds):
    """A thread asks it for a page, compressed, for as long as it is there. Another takes the answers, or both ends
    would block once the socket is full."""
    path = lab.folder / "nginx.socket"
    path.unlink(missing_ok=True)
    config = lab.folder / "nginx.conf"
    config.write_text(nginx_config(lab.folder, f"unix:{path}", ROOT))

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


# By the name of the file whose processes are judged.
LOADS = {"cc1": load_gcc, "python3.11": load_python3, "sqlite3": load_sqlite3, "nginx": load_nginx}


def recording(frequency):
    """What to put before a command, for a capture on standard output that table_walk.py can read."""
    return "perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", frequency, "--call-graph", "dwarf,32768", "-m", "1024", "-o", "-", "--"


def record(command, frequency):
    return run(*recording(frequency), "sh", "-c", 'exec "$@" >/dev/null', "sh", *command, text=False, status=None, cwd=ROOT).stdout


def our_stacks(output):
    """From a file of batches, as table_walk.py gives them. Without its symbol tables, every frame shows as file+offset."""
    bare = Path(f"{output}.bare")
    bare.write_bytes(b"".join(bytes(batch) for batch in wire.split(Path(output).read_bytes()) if batch.kind != wire.SYMBOLS))
    stacks = Counter()
    for row in Source("--file", bare).profile():
        frames = [name.rsplit("+0x", 1) for name in user_stack(row)]
        stacks[tuple((frame[0], int(frame[1], 16)) if len(frame) == 2 else frame[0] for frame in frames)] += row["samples"]
    return stacks


@dataclass
class Verdict:
    """Each is a count of the samples for which the reference has a whole stack."""

    judged: int
    equal: int
    marked: Counter
    wrong: Counter  # it differs, and has no mark


def judge(walked, folder, hidden, root=""):
    """Replays those samples, with the files' tables or without."""
    folder.mkdir()
    (folder / "capture").write_bytes(walked.capture)
    files = walked.copy_files(root, folder / "root", hidden)
    ours = our_stacks(Replay(folder / "capture", folder / "out", "--symfs", files).output)
    assert ours.total() == walked.stacks.total()
    others = ours - walked.stacks
    marked = Counter({stack: count for stack, count in others.items() if TRUNCATED in stack})
    return Verdict(ours.total(), (ours & walked.stacks).total(), marked, others - marked)


def compare_rows(path, with_exidx=False):
    """What tests/unwind/oracle.c counts in a file."""
    return json.loads(run("env", *["WITH_EXIDX=1"] * with_exidx, ROOT / "build/unwind-oracle", path).stdout)


def c_library(arch):
    return Path(run("gcc" if arch == platform.machine() else f"{arch}-linux-gnu-gcc", "-print-file-name=libc.so.6").stdout.strip())
