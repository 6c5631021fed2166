"""Code in anonymous memory: a file's that was moved there has the file's names, and a JIT's those of its perf-PID.map."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import AGENT, ROOT, WORKLOADS, Source, run, samples, through
from test_attribution import build_split

MOVING = WORKLOADS / "moving"
NOBODY = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
FAST = "--frequency", "499", "--unwind", "fp"


class Actor:
    """A run of the workload under a name of its own, which waits before each step."""

    def __init__(self, lab, name, *arguments, program=MOVING, prefix=()):
        self.name = name
        self.process = lab.start(*prefix, shutil.copy(program, lab.folder / name), *arguments)
        self.pid, self.address = self.process.stdout.readline().decode().split()
        self.map = Path(f"/tmp/perf-{self.pid}.map")

    def step(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        self.process.stdout.readline()

    def share(self, source, *names):
        rows = source.profile("--comm", self.name)
        assert samples(rows) > 10
        return samples(rows, through(*names)) / samples(rows)


@pytest.fixture
def litter():
    """The files in /tmp that are to be removed."""
    paths = []
    yield paths
    for path in paths:
        path.unlink(missing_ok=True)


def test_moved_code_is_named_and_unwound_from_its_file_before_and_after_the_agent_starts(lab):
    def build(name, *flags):
        run("gcc", "-O1", "-fomit-frame-pointer", "-D_GNU_SOURCE", f"-I{ROOT}", *flags, ROOT / "tests/workloads/moving.c", "-o", lab.folder / name)
        return lab.folder / name

    programs = {"pie": build("pie"), "flat": build("flat", "-no-pie", "-Wl,-z,noseparate-code")}
    library = build_split(lab.folder / "moved.so", "own_name", "-shared", "-fPIC")

    def cast(when):
        return [Actor(lab, f"{when}-{name}-{act}", act, 0.25, program=programs[name])
                for name, act in [("pie", "remap"), ("pie", "copy"), ("flat", "remap")]], Actor(lab, f"{when}-library", "library", 0.25, library)

    old_programs, old_library = cast("old")
    agent = lab.agent()
    new_programs, new_library = cast("new")
    for actor in *old_programs, *new_programs, old_library, new_library:
        actor.step()
    agent.stop()
    for actor in old_programs + new_programs:
        assert actor.share(agent, "main", "middle", "hot") > 0.8, actor.name
    for actor in old_library, new_library:
        assert actor.share(agent, "act_with_library", "main", "run_round") > 0.8, actor.name


def test_a_program_that_moved_its_code_and_has_ended_is_named_and_a_jit_in_a_librarys_place_never_is(lab):
    library = build_split(lab.folder / "gone.so", "own_name", "-shared", "-fPIC")
    old = Actor(lab, "old", "successor", 0.15, library)
    agent = lab.agent(*FAST)
    new, ended = (Actor(lab, name, "successor", 0.15, library) for name in ("new", "ended"))
    moved = Actor(lab, "moved", "remap", 0.15)
    for actor in old, new, ended, ended, moved, moved:
        actor.step()
    agent.stop()
    assert moved.share(agent, "main", "middle", "hot") > 0.8
    for actor in old, new, ended:
        assert actor.share(agent, "run_loop", "[jit]") > 0.8, actor.name


@pytest.mark.parametrize("live", [True, False], ids=["collector", "output"])
def test_each_function_at_a_reused_address_has_its_own_samples(lab, litter, live):
    collector = lab.collector() if live else None
    agent = lab.agent(*FAST, *(("--collector", collector.url) if live else ("--memory", "2M")))
    actor = Actor(lab, "runtime", "jit", 0.2, "first", "JS:*second /a b.js:1", "Lambda$7/0x00007f0012345678.run")
    litter.append(actor.map)
    # The workload writes the next line before it waits, so the agent meets each change among the old name's samples.
    for _ in range(3):
        actor.step()
        agent.await_reading()
    agent.stop()
    rows = (collector or agent).profile("--comm", "runtime")
    counts = [samples(rows, through("run_loop", name)) for name in ("first", "JS:*second /a b.js:1", "Lambda$7/0x.run", "[jit]")]
    assert sum(counts) > 0.8 * samples(rows)
    assert max(counts[:3]) < 0.45 * samples(rows) and counts[2] > 0.2 * samples(rows)


def test_a_map_is_read_as_it_grows_and_after_it_is_written_anew(lab, litter):
    agent = lab.agent(*FAST)
    actor = Actor(lab, "runtime", "jit", 0.15, *["loop"] * 4)
    litter.append(actor.map)
    others = "".join(f"{0x10000000 + 200 * i:x} c8 other_{i}\n" for i in range(100_000))
    rewritten = [f"0x{actor.address} 0x20 {name}\n{others}nonsense\n\n{actor.address} 20 unfinished" for name in ("a;b \x1b[2J", "anew")]
    os.rename(actor.map, lab.folder / "its-own")
    for text in "", others + f"{actor.address} 20 grown\n", *rewritten:
        actor.map.write_text(text)
        agent.await_reading()
        actor.step()
        agent.await_reading()
    agent.stop()
    for name in "[jit]", "grown", "a;b \x1b[2J", "anew":
        assert 0.1 < actor.share(agent, "run_loop", name) < 0.4, name
    assert "\x1b" not in agent.text("profile", "--format", "folded")


def test_maps_are_found_in_a_container_of_another_user_and_after_the_process_has_ended(lab, litter):
    lab.folder.chmod(0o777)
    agent = lab.agent(*FAST)
    enter = 'exec 3<"$0" && mount -t tmpfs none /tmp && cat <&3 >/tmp/boxed && chmod 755 /tmp/boxed && exec '
    boxed = Actor(lab, "boxed", "jit", 0.15, "inside",
                  prefix=("unshare", "--mount", "--pid", "--fork", "sh", "-c", f'{enter}{" ".join(NOBODY)} /tmp/boxed "$@"'))
    assert boxed.pid == "1"
    boxed.step()
    agent.await_reading()
    ended = Actor(lab, "ended", "jit", 0.15, "brief")
    litter.append(ended.map)
    ended.step()
    ended.step()
    ended.process.wait()
    agent.stop()
    assert boxed.share(agent, "run_loop", "inside") > 0.8
    assert ended.share(agent, "run_loop", "brief") > 0.8


def test_only_a_plain_and_recent_file_of_the_process_own_user_is_read(lab, litter):
    def spoil(kind, path, text):
        if kind == "fifo":
            return os.mkfifo(path)
        if kind == "symlink":
            (lab.folder / "target").write_text(text)
            return path.symlink_to(lab.folder / "target")
        path.write_text(text)
        if kind == "hardlink":
            litter.append(path.with_suffix(".link"))
            os.link(path, litter[-1])
        if kind == "stranger":
            os.chown(path, 65534, 65534)
        if kind == "stale":
            os.utime(path, (0, path.stat().st_mtime - 3600))
        if kind == "huge":
            os.truncate(path, 1 << 40)

    agent = lab.agent(*FAST)
    actors = [Actor(lab, kind, "jit", 0.1) for kind in ("plain", "fifo", "symlink", "hardlink", "stranger", "stale", "huge")]
    for actor in actors:
        litter.append(actor.map)
        actor.map.unlink(missing_ok=True)
        spoil(actor.name, actor.map, f"{actor.address} 20 secret\n")
        actor.step()
    agent.stop()
    for actor in actors:
        assert actor.share(agent, "run_loop", "secret" if actor.name == "plain" else "[jit]") > 0.8, actor.name


def test_nodes_functions_are_named_as_perf_names_them_live_and_in_a_replay(lab, litter):
    script = lab.folder / "work.js"
    script.write_text("function inner(n) { let sum = 0; for (let i = 0; i < n; i++) sum = (sum * 31 + i) | 0; return sum }\n"
                      "while (process.cpuUsage().user < 8e5) inner(1e6)\nconsole.log(process.pid)\n")
    capture = lab.folder / "perf.data"
    agent = lab.agent(*FAST)
    node = shutil.copy(shutil.which("node"), lab.folder / "script")
    pid = run("perf", "record", "-q", "-g", "-e", "cpu-clock", "-F", "499", "--no-buildid-cache", "-o", capture,
              node, "--perf-basic-prof", "--no-turbo-inlining", script, cwd=lab.folder).stdout.strip()
    litter.append(Path(f"/tmp/perf-{pid}.map"))
    agent.stop()
    leaves = run("perf", "script", "-i", capture, "-G", "-F", "ip,sym,dso").stdout
    by_perf = re.findall(r"^ *[0-9a-f]+ (.*) \(/tmp/perf-\d+\.map\)$", leaves, re.MULTILINE)
    hottest = max(set(by_perf), key=by_perf.count)
    assert f"inner {script}:1" in hottest
    run(AGENT, "replay", capture, "--output", lab.folder / "replayed")
    replayed = Source("--file", lab.folder / "replayed").profile("--comm", "script")
    assert samples(replayed, lambda row: row["stack"][-1] == hottest) == by_perf.count(hottest)
    rows = agent.profile("--comm", "script")
    assert samples(rows, lambda row: row["stack"][-1] == hottest) > 0.6 * by_perf.count(hottest)
    assert samples(rows, lambda row: row["stack"][-1] == "[jit]") < 0.05 * samples(rows)
