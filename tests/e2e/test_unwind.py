"""Whole stacks from programs that were built without frame pointers. The boards run the same on ARM64."""

import contextlib
import json
import os
import platform
import random
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from harness import AGENT, SANITIZED, eventually, memory_of, run, samples, through
from perf_reading import Replay
from table_walk import walk_capture
from unwinding import (BARE_BUILDS, BUILDS, LOADS, SCENES, TRUNCATED, assert_fiber_roots, assert_go, assert_opaque, assert_scene, assert_split,
                       go_program, is_whole, judge, program, record, scene_comm, user_stack, within)

# Roomy, so that a busy machine costs no samples.
FLAGS = "--unwind", "auto", "--frequency", "499", "--memory", "64M"
SPLITS = *BUILDS, "musl", "go", "rust", "gcc-frames"
SCENE_BUILDS = "gcc-pie", "gcc-static", "lld-pie", *BARE_BUILDS
CUT_SCENES = "linked", "deep", "wide", "altstack"


def plan(*flags):
    return json.loads(run(AGENT, "plan", "--json", *flags).stdout)


def named(lab, source, comm):
    """A copy under a name that no other process has."""
    return shutil.copy(source, lab.folder / comm)


@pytest.fixture(scope="module")
def tour(shared_lab):
    agent = shared_lab.agent(*FLAGS)
    for build in SPLITS:
        run(named(shared_lab, program(f"split-{build}"), f"s-{build}"), 0.3)
    for build in SCENE_BUILDS:
        for scene in *SCENES, "opaque", *(CUT_SCENES if build == "gcc-pie" else ()):
            run(program(f"scenes-{build}"), scene, 0.12, scene_comm(scene, build))
    run(program("scenes-gcc-debug"), "opaque", 0.1, scene_comm("opaque", "gcc-debug"))
    eventually(lambda: "no_table" in agent.status()["stacks_truncated"])
    agent.last_status = agent.status()
    agent.stop()
    agent.all_rows = agent.profile("--idle")
    agent.of = lambda comm: [row for row in agent.all_rows if row["comm"] == comm]
    return agent


@pytest.mark.parametrize("build", BUILDS)
def test_the_3_to_1_workload_has_its_whole_chain(tour, build):
    assert_split(tour.of(f"s-{build}"), "_start")


def test_the_static_build_has_no_index_of_its_tables():
    assert "GNU_EH_FRAME" not in run("readelf", "-l", program("split-gcc-static")).stdout


def test_musl_has_no_tables_and_a_stack_still_ends_at_its_start(tour):
    assert_split(tour.of("s-musl"), names=("libc_start_main_stage2", "main", "run_round", "heavy", "light"))


def test_code_without_tables_is_whole_where_it_keeps_frame_pointers(tour):
    assert_split(tour.of("s-gcc-frames"), "_start")


def test_go_leaves_without_a_frame_keep_their_caller(tour):
    assert_split(tour.of("s-go"), "runtime.goexit.abi0", "runtime.main", names=("main.main", "main.runRound", "main.heavy", "main.light"))


@pytest.mark.parametrize("build", ("old-exe", "old-pie", "new-exe", "new-pie"))
def test_go_is_whole_through_cgo_and_never_short_without_a_mark(lab, build):
    path = go_program(build)
    agent = lab.agent(*FLAGS)
    run(path, 0.25)
    agent.stop()
    under_its_cause = assert_go(agent.profile("--comm", path.name))
    assert "new" in build or platform.machine() != "x86_64" or under_its_cause > 0.7


def test_a_rust_thread_is_whole(tour):
    assert_split(tour.of("s-rust"), names=("run_round", "heavy", "light"))
    assert all(len(user_stack(row)) > 5 for row in within(tour.of("s-rust"), "heavy"))


@pytest.mark.parametrize("build", SCENE_BUILDS)
@pytest.mark.parametrize("scene", SCENES)
def test_a_hard_stack_is_whole(tour, scene, build):
    assert_scene(tour.of(scene_comm(scene, build)), scene)


@pytest.mark.parametrize("build", (*SCENE_BUILDS, "gcc-debug"))
def test_a_frame_that_its_instructions_do_not_explain_is_cut_unless_debug_frame_has_it(tour, build):
    assert_opaque(tour.of(scene_comm("opaque", build)), build)


@pytest.mark.parametrize("build", [build for build in SCENE_BUILDS if build != "musl"])  # which has no makecontext
def test_a_fiber_starts_at_its_own_first_function(tour, build):
    assert_fiber_roots(tour.of, build)


@pytest.mark.parametrize("build", BARE_BUILDS)
def test_the_bare_builds_have_no_table_for_their_own_functions(build):
    path = program(f"scenes-{build}")
    main = re.search(r"(\w+) T main\n", run("nm", path).stdout)[1]
    assert f"pc={main}" not in run("readelf", "--debug-dump=frames", path).stdout


def test_frame_pointers_carry_a_stack_past_the_end_of_the_copy(tour):
    rows = within(tour.of("link-gcc-pie"), "leaf")
    assert rows and all(through(TRUNCATED, "scene_linked", *["descend"] * 40, "work", "leaf")(row) for row in rows)


@pytest.mark.parametrize("scene, stack", [
    ("wide", ["scene_wide"]),
    ("deep", ["descend"] * 124),
])
def test_a_stack_that_is_cut_short_says_so_and_has_no_false_frame(tour, scene, stack):
    rows = [row for row in tour.of(f"{scene[:4]}-gcc-pie") if user_stack(row)[-1] == "leaf"]
    assert {tuple(user_stack(row)) for row in rows} == {(TRUNCATED, *stack, "work", "leaf")}


def test_a_handler_on_a_stack_of_its_own_still_shows_what_it_interrupted(tour):
    rows = within(tour.of("alts-gcc-pie"), "leaf")
    assert rows and all(through(TRUNCATED, "await_signal")(row) and through("handler", "work", "leaf")(row) for row in rows)


def test_cut_stacks_are_counted_by_reason(tour):
    reasons = tour.health()["stacks_truncated"]
    assert sum(reasons.values()) == samples(tour.all_rows, lambda row: not is_whole(row))
    assert all(row["stack"].index(TRUNCATED) == 0 for row in tour.all_rows if not is_whole(row))
    for reason, comm in ("stack_copy", "wide"), ("depth", "deep"), ("no_table", "opaq"):
        assert reasons[reason] >= samples(within(tour.of(f"{comm}-gcc-pie"), "leaf")) > 0
    assert all(0 < count <= reasons[reason] for reason, count in tour.last_status["stacks_truncated"].items())
    assert "stack_copy" in tour.text("health")


def test_the_defaults_unwind_within_8_mib(lab):
    agent = lab.agent()
    run(named(lab, program("split-gcc-pie"), "by-default"), 0.6)
    memory = memory_of(agent.pids())
    agent.stop()
    health = agent.health()
    assert "by unwind tables" in agent.log and plan()["unwind"] == "tables"
    assert max(memory, health["memory_peak_bytes"]) <= health["memory_budget_bytes"] == (8 << 20) + max(os.cpu_count() - 8, 0) * (256 << 10)
    assert_split(agent.profile("--comm", "by-default"), "_start")


def test_a_budget_too_small_for_copies_uses_frame_pointers_and_says_so(lab):
    least = plan("--unwind", "fp", "--output", "file")["memory_least_bytes"]
    small = plan("--memory", least, "--output", "file")
    assert (small["memory_least_bytes"], small["unwind"], small["memory_split"]["unwinding"]) == (least, "fp", 0)
    assert "Raise --memory" in small["unwind_note"] and "unwind_note" not in plan("--unwind", "fp")
    for flags, says in (("--memory", least), True), (("--unwind", "fp"), False):
        agent = lab.agent(*flags)
        assert ("stack_copies" in agent.status()["limitations"]) == says
        agent.stop()
        assert "by frame pointers" in agent.log and ("doing without copies of the stack" in agent.log) == says
        assert ("stack_copies" in agent.rows("devices")[0]["limitations"]) == says
        assert agent.health()["stacks_truncated"] == {}


def section(path, name):
    offset, size = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout).groups()
    return int(offset, 16), int(size, 16)


def test_damaged_tables_and_a_file_that_shrinks_cost_only_their_own_stacks(lab):
    agent = lab.agent(*FLAGS, program=SANITIZED / "perfmote")
    whole = program("split-gcc-pie")
    draw = random.Random(1)
    for number in range(6):
        image = bytearray(whole.read_bytes())
        offset, size = section(whole, ".eh_frame_hdr" if number % 2 else ".eh_frame")
        for at in range(size) if number == 0 else draw.sample(range(size), 12):
            image[offset + at] = draw.randrange(256) if number else 0x7F
        Path(named(lab, whole, f"damaged-{number}")).write_bytes(image)
        run(lab.folder / f"damaged-{number}", 0.1)

    # A library can be cut while it is in use, unlike a program. The agent has it open by then.
    (lab.folder / "lib").mkdir()
    library = shutil.copy(re.search(r"libsqlite3\S* => (\S+)", run("ldd", shutil.which("sqlite3")).stdout)[1], lab.folder / "lib")
    user = lab.start("sqlite3", ":memory:", "with recursive n(i) as (select 1 union all select i + 1 from n) select max(hex(i)) from n",
                     env={**os.environ, "LD_LIBRARY_PATH": str(lab.folder / "lib")}, cwd=lab.folder)
    eventually(lambda: library in Path(f"/proc/{user.pid}/maps").read_text())
    sampler = agent.pids()[1]
    seen = agent.status()["samples_seen"]
    eventually(lambda: agent.status()["samples_seen"] > seen + 200)
    os.kill(sampler, signal.SIGSTOP)
    run(named(lab, whole, "after"), 0.1)
    os.truncate(library, 5000)
    os.kill(sampler, signal.SIGCONT)
    user.wait(30)
    run(lab.folder / "after", 0.3)
    agent.stop()
    assert_split(agent.profile("--comm", "damaged-0"), "_start")  # its instructions stand in for the table
    assert_split(agent.profile("--comm", "after"), "_start")


def test_a_program_that_is_made_hard_to_follow_costs_only_its_own_stacks(lab):
    """Every instruction of its loop has a row of its own, and each leads the search through all the others."""
    step = "push %rax; pop %rax; test %rax,%rax; jz 1b" if platform.machine() == "x86_64" else "sub sp,sp,16; add sp,sp,16; cbz x0,1b"
    start, again = ("mov $1,%eax", "jmp") if platform.machine() == "x86_64" else ("mov x0,1", "b")
    (lab.folder / "maze.s").write_text(f".globl main; main: {start}; 1: .rept 60000; {step}; .endr; {again} 1b\n")
    run("gcc", "-Wa,--noexecstack", lab.folder / "maze.s", "-o", lab.folder / "hard")
    agent = lab.agent(*FLAGS)
    hard = lab.start(lab.folder / "hard")
    eventually(lambda: agent.status()["stacks_truncated"].get("effort", 0) > 100)
    run(named(lab, program("scenes-musl"), "beside"), "jumps", 0.3, "beside")
    hard.kill()
    agent.stop()
    assert_scene(agent.profile("--comm", "beside"), "jumps")
    assert all(user_stack(row)[0] in (TRUNCATED, "_start") for row in within(agent.profile("--comm", "hard"), "main"))


def open_files(pid):
    files = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            files.add(os.readlink(link))
    return files


def test_a_file_outside_the_root_file_system_is_not_held_between_rounds(lab):
    if os.stat("/dev/shm").st_dev == os.stat("/").st_dev or os.statvfs("/dev/shm").f_flag & os.ST_NOEXEC:
        pytest.skip("/dev/shm is not a file system of its own that programs can run from")
    agent = lab.agent(*FLAGS, "--interval", "1h")
    worker = agent.pids()[3]
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = shutil.copy(program("split-gcc-pie"), f"{folder}/mounted")
        run(path, 0.5)
        for _ in range(2):  # the second round has started since the program ended
            seen = agent.status()["samples_seen"]
            eventually(lambda: agent.status()["samples_seen"] > seen)
        assert path not in open_files(worker)
        agent.stop()
    assert_split(agent.profile("--comm", "mounted"), "_start")


@pytest.mark.parametrize("name", [name for name in LOADS if name != "cc1"])  # whose tables take readelf long
def test_debians_programs_have_the_stacks_that_their_tables_give_even_with_those_hidden(lab, name):
    walked = walk_capture(record(LOADS[name](lab, 1), 999), platform.machine(), name)
    assert walked.stacks.total() > max(100, 0.8 * walked.samples)
    with_tables = judge(walked, lab.folder / "tables", hidden=False)
    assert with_tables.equal >= 0.998 * with_tables.judged - 1, with_tables
    without = judge(walked, lab.folder / "hidden", hidden=True)
    assert without.equal >= 0.98 * without.judged - 1 and without.wrong.total() <= 0.002 * without.judged + 1, without


def test_a_replay_unwinds_only_with_the_file_that_was_sampled(lab):
    path = named(lab, program("split-gcc-pie"), "replaced")
    data = lab.folder / "perf.data"
    run("perf", "record", "-N", "--no-bpf-event", "-z", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf", "-o", data, "--", path, 0.3)
    assert_split(Replay(data, lab.folder / "before").profile(), "_start")
    shutil.copyfile(program("split-lld-pie"), path)
    after = Replay(data, lab.folder / "after")
    rows = [row for row in after.profile() if row["module"] == "replaced"]
    assert rows and all(len(row["stack"]) == 2 and not is_whole(row) for row in rows)
    assert after.health()["stacks_truncated"]["no_file"] >= samples(rows)
