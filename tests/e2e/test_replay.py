"""Replays of real captures, compared with what perf reads in them."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time
from datetime import datetime

import pytest
import wire
from harness import AGENT, COLLECTOR, ROOT, SANITIZED, WORKLOADS, Source, eventually, run, samples, through
from perf_reading import CAPTURES, Replay, our_edges, our_reading, perf, perf_edges, perf_reading

SHARED = {
    "armv7.perf_3.14-3.8": 700, "branch-4.14": 13, "branch_stack_hw_index": 5, "callgraph-3.8": 1768, "ctx_switch_namespaces-4.14": 2,
    "group_desc-4.14": 13, "hw_and_sw-3.4": 4941, "hybrid_topology": 7, "lost_samples-4.4": 191, "piped.lost_samples-4.4": 191,
    "raw_callgraph_branch-3.4": 513,
}
SPLIT = WORKLOADS / "split"
JOB = "sh", "-c", f"{SPLIT} 0.1 & {WORKLOADS}/tasks rename; dd if=/dev/urandom of=/dev/null bs=64k count=100; wait"
WAYS = {
    "call-graph": ("-g",),
    "compressed": ("-g", "-z", "-m", "8"),
    "piped": ("-g", "-o", "-"),
    "piped-compressed": ("-z", "-o", "-"),
    "events": ("-e", "task-clock", "-e", "page-faults/period=3/", "-e", "context-switches/period=1/"),
    "group": ("-e", "{cpu-clock,task-clock}"),
    "group-read": ("-e", "{cpu-clock,page-faults}:S", "--no-inherit"),
    "registers-and-stacks": ("--call-graph", "dwarf,512", "-I", "-d", "--phys-data", "-W", "--data-page-size", "--code-page-size", "-R",
                             "--all-cgroups", "--switch-events", "--namespaces"),
}


def shared(name):
    if not CAPTURES.is_dir():
        pytest.skip(f"the captures from real hardware are not in {CAPTURES}; PERFMOTE_CAPTURES names another folder")
    return CAPTURES / f"{name}.data"


def record(path, *flags, command=(SPLIT, 0.3), bpf=False):
    """Following BPF programs makes perf take a second to stop."""
    flags += () if bpf else ("--no-bpf-event",)
    flags = ("-e", "cpu-clock", *flags) if "-e" not in flags else flags
    result = run("perf", "record", "-F", 1999, "--no-buildid-cache", "-o", path, *flags, "--", *command, text=False)
    if "-o" in flags:
        path.write_bytes(result.stdout)
    return path


def test_shares_go_by_weight_as_perfs_do(lab):
    path = shared("armv7.perf_3.14-3.8")
    replay = Replay(path, lab.folder / "out")
    report = run("perf", "report", "-i", path, "--stdio", "--sort", "comm", "-f").stdout

    def share(*flags):
        lines = [line.rsplit(" ", 1) for line in replay.text("profile", "--format", "folded", "--idle", *flags).splitlines()]
        return 100 * sum(int(amount) for stack, amount in lines if stack.startswith("watch;")) / sum(int(amount) for _, amount in lines)

    assert f"{share():.2f}" == re.search(r"([\d.]+)% +watch", report)[1] == "60.45"
    assert round(share("--samples")) == 20


@pytest.fixture(scope="module")
def capture(shared_lab):
    return record(shared_lab.folder / "split.data", "-g")


@pytest.mark.parametrize("name", SHARED)
def test_a_capture_from_real_hardware_reads_as_perf_reads_it(lab, name):
    replay = Replay(shared(name), lab.folder / "out")
    expected = perf_reading(shared(name))
    assert our_reading(replay) == expected
    assert expected.samples.total() == SHARED[name]
    assert expected.lost == (2 if "lost" in name else 0)
    assert "warning" not in replay.log


@pytest.mark.parametrize("name", [name for name in SHARED if "branch" in name])
def test_the_edges_of_real_branch_stacks_are_those_that_perf_reads(lab, name):
    expected = perf_edges(shared(name))
    assert len(expected) > 50
    assert our_edges(Replay(shared(name), lab.folder / "out")) == expected


def test_a_capture_keeps_its_own_machine_its_throttles_and_a_count_of_what_was_skipped(lab):
    (device,) = Replay(shared("armv7.perf_3.14-3.8"), lab.folder / "arm").rows("devices")
    assert (device["device"], device["arch"], device["kernel"]) == ("localhost", "armv7l", "3.8.11")
    assert Replay(shared("hw_and_sw-3.4"), lab.folder / "throttled").health()["throttles"] == 27
    assert "2 SWITCH, 1 NAMESPACES" in Replay(shared("ctx_switch_namespaces-4.14"), lab.folder / "switches").log


@pytest.mark.parametrize("way", WAYS)
def test_what_perf_records_here_reads_as_perf_reads_it(lab, way):
    data = record(lab.folder / "perf.data", *WAYS[way], command=(SPLIT, 0.3) if way == "group-read" else JOB)
    expected = perf_reading(data)
    assert expected.samples.total() > 100
    assert our_reading(Replay(data, lab.folder / "out")) == expected


def test_whole_stacks_have_the_names_that_perf_gives_them(lab, capture):
    rows = Replay(capture, lab.folder / "out").profile()
    stacks = [stack.split() for stack in perf("script", "-i", capture, "-F", "ip,sym", "--no-inline").split("\n\n")]
    for leaf in "heavy", "light":
        expected = sum(f" {leaf} run_round main " in f" {' '.join(stack[1::2])} " for stack in stacks)
        assert samples(rows, through("main", "run_round", leaf)) == expected > 10
    assert {row["cpu"] for row in rows} == {None}


def test_a_capture_of_the_whole_box_has_its_cgroups(lab, v2):
    old = v2.make("old")
    program = shutil.copy(SPLIT, lab.folder / "in-cgroups")
    new = f"{v2.top}/new"
    enter = f'echo $$ >"$0/cgroup.procs" && exec {program} 0.2'
    script = f"mkdir {v2.folder(new)} && sh -c '{enter}' {v2.folder(new)} && sh -c '{enter}' {v2.folder(old)}"
    data = record(lab.folder / "perf.data", "-a", "--all-cgroups", "-e", "cpu-clock:u", command=("sh", "-c", script))
    replay = Replay(data, lab.folder / "out")
    assert our_reading(replay, "--comm", "in-cgroups") == perf_reading(data, "--comms", "in-cgroups")
    report = perf("report", "-i", data, "--stdio", "--comms", "in-cgroups", "--sort", "cgroup,comm", "-n")
    expected = {path: int(count) for count, path in re.findall(r"% +(\d+) +(/\S*)", report)}
    if expected.keys() == {"/"}:
        pytest.skip("on this machine the kernel stamps samples with their cgroup in another hierarchy; the board covers this")
    rows = replay.profile("--comm", "in-cgroups")
    assert expected.keys() == {old, new}
    assert {path: samples(rows, lambda row: row["cgroup"] == path) for path in expected} == expected
    assert [event["path"] for event in replay.rows("events", "--cgroup", v2.top)] == [new]


def test_samples_that_the_ring_lost_are_counted_once(lab):
    stall = f"kill -STOP $PPID; {SPLIT} 0.3; kill -CONT $PPID; {SPLIT} 0.1"
    data = record(lab.folder / "perf.data", "-g", "-m", "1", command=("sh", "-c", stall))
    expected = perf_reading(data)
    assert expected.lost > 100
    assert our_reading(Replay(data, lab.folder / "out")) == expected


def test_a_bpf_program_has_its_name_and_its_lines_from_the_header(lab):
    program = lab.start(AGENT.with_name("bpf_lab"), "load", "drop_unwanted_packets", text=True)
    program.stdout.readline()
    talk = f"echo burn 0.4 >/proc/{program.pid}/fd/0; read -r answer </proc/{os.getpid()}/fd/{program.stdout.fileno()}"
    data = record(lab.folder / "perf.data", "-g", "-p", program.pid, command=("sh", "-c", talk), bpf=True)
    program.stdin.close()
    program.wait()
    replay = Replay(data, lab.folder / "out")
    assert our_reading(replay) == perf_reading(data)
    lines = replay.rows("annotate", "--program", "drop_unwanted_packets")
    in_program = perf("script", "-i", data, "-F", "ip,dso", "--hide-call-graph").count("(bpf_prog_")  # not in XDP's dispatcher
    assert sum(line["self_samples"] for line in lines) == in_program > 50
    source = (ROOT / "tests/bpf/filter.bpf.c").read_text().splitlines()
    hottest = max(lines, key=lambda line: line["samples"])
    assert hottest["source"].strip() == source[hottest["line"] - 1].strip()


def test_names_come_from_a_local_file_only_if_its_build_id_matches(lab):
    program = shutil.copy(SPLIT, lab.folder / "moving")
    data = record(lab.folder / "perf.data", "-z", "--buildid-mmap", command=(program, 0.2))

    def leaves(name, *flags):
        rows = Replay(data, lab.folder / name, *flags, env={"HOME": str(lab.folder)}).profile()
        return {row["stack"][-1] for row in rows if row["module"] == "moving"}

    assert "heavy" in leaves("same")
    elsewhere = lab.folder / "root" / str(lab.folder).lstrip("/")
    elsewhere.mkdir(parents=True)
    shutil.move(program, elsewhere)
    shutil.copy(WORKLOADS / "tasks", program)
    assert {leaf.split("+")[0] for leaf in leaves("replaced")} == {"moving"}
    assert "heavy" in leaves("below-root", "--symfs", lab.folder / "root")
    run("perf", "--buildid-dir", lab.folder / ".debug", "buildid-cache", "--add", elsewhere / "moving")
    assert "heavy" in leaves("cached")


@pytest.mark.parametrize("call_graph, build_id", [("fp", True), ("dwarf", True), ("dwarf", False)])
def test_without_build_ids_the_files_below_symfs_are_taken_on_trust_as_perf_takes_them(lab, call_graph, build_id):
    program = lab.folder / "unverified"
    run("objcopy", *["--remove-section=.note.gnu.build-id"] * (not build_id), SPLIT, program)
    data = record(lab.folder / "perf.data", "-z", "-F", 499, "--call-graph", call_graph, command=(program, 0.3))
    root = lab.folder / "root"
    (root / lab.folder.relative_to("/")).mkdir(parents=True)
    shutil.move(program, root / lab.folder.relative_to("/"))

    unnamed = Replay(data, lab.folder / "unnamed")
    assert not samples(unnamed.profile(), through("heavy")) and "--symfs" in unnamed.log and "could not verify" not in unnamed.log
    named = Replay(data, lab.folder / "named", "--symfs", root)
    assert re.search(f"warning: could not verify 1 of \\d+ sampled files, such as {program},", named.log)
    leaves = perf("script", "-i", data, "--symfs", root, "-F", "ip,sym", "--hide-call-graph").split()
    rows = named.profile()
    for leaf in "heavy", "light":
        assert samples(rows, lambda row: row["stack"][-1] == leaf) == leaves.count(leaf) > 5
        assert samples(rows, through("main", "run_round", leaf)) >= 0.9 * leaves.count(leaf)


def test_nothing_of_this_machine_explains_a_capture(lab, capture):
    trace = lab.folder / "trace"
    run("strace", "-f", "-o", trace, "-e", "trace=%file,bpf", AGENT, "replay", capture, "--output", lab.folder / "out")
    assert str(SPLIT) in trace.read_text()
    assert not re.findall(r'.*(?:"/proc|"/sys|bpf\().*', trace.read_text())


def test_the_kernels_frames_gain_their_names_from_the_fleet(lab):
    load = "dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=600"
    data = record(lab.folder / "perf.data", "-g", command=load)
    collector = lab.collector()
    run(AGENT, "replay", data, "--collector", collector.url, "--device", "old")
    assert not samples(collector.profile(), through("vfs_read"))
    agent = lab.agent("--collector", collector.url)
    run(*load)
    agent.stop()
    expected = sum("vfs_read" in stack.split() for stack in perf("script", "-i", data, "-F", "ip,sym").split("\n\n"))
    assert samples(collector.profile("--device", "old"), through("vfs_read")) == expected > 10


def test_batches_depend_on_nothing_but_the_file(lab, capture):
    first = Replay(capture, lab.folder / "first").output.read_bytes()
    copy = shutil.copy(capture, lab.folder / "copy.data")
    assert Replay(copy, lab.folder / "small", "--memory", "3M").output.read_bytes() == first
    with subprocess.Popen(["cat", capture], stdout=subprocess.PIPE) as pipe:
        assert Replay("-", lab.folder / "piped", stdin=pipe.stdout).output.read_bytes() == first
    other = "aarch64" if AGENT.parent.name == "x86_64" else "x86_64"
    run(f"qemu-{other}", ROOT / "build" / other / "perfmote", "replay", capture, "--output", lab.folder / "other")
    theirs = wire.split((lab.folder / "other").read_bytes())
    left_out = [batch for batch in wire.split(first) if batch not in theirs]
    assert theirs == [batch for batch in wire.split(first) if batch not in left_out]
    assert [batch.kind for batch in left_out] in ([], [wire.SYMBOLS]), "an emulated agent cannot read this machine's vDSO"


def test_a_capture_that_is_replayed_again_is_stored_once(lab, capture):
    collector = lab.collector()
    command = AGENT, "replay", capture, "--collector", collector.url
    (lab.folder / "empty").mkdir()
    run(*command, "--symfs", lab.folder / "empty", env={})
    assert not samples(collector.profile(), through("heavy"))
    health = collector.health()
    assert health["samples_stored"] == perf_reading(capture).samples.total()
    assert (health["runs"], health["runs_unclean"], health["batches_missing"]) == (1, 0, 0)

    run(*command)
    run(*command, "--memory", "20M")
    run(COLLECTOR, "import", "--data", collector.data, Replay(capture, lab.folder / "out").output)
    assert "give another --device" in run(*command, "--interval", "100ms", status=1).stderr
    assert collector.health() == health
    assert samples(collector.profile(), through("heavy"))


def test_a_capture_with_a_clock_keeps_its_time_and_one_without_is_flagged(lab, capture):
    began = time.time()
    data = record(lab.folder / "perf.data", "-k", "CLOCK_MONOTONIC", command=(SPLIT, 0.05))
    ended = time.time()
    collector = lab.collector()
    for name, path in ("dated", data), ("undated", capture):
        run(AGENT, "replay", path, "--collector", collector.url, "--device", name)
    dated, undated = collector.rows("devices")
    assert not dated["time_uncertain"] and began - 1 <= datetime.fromisoformat(dated["last_seen"]).timestamp() <= ended
    assert undated["time_uncertain"] and datetime.fromisoformat(undated["last_seen"]).timestamp() >= ended - 1


def test_a_replay_waits_for_a_collector_that_is_away_and_gives_up_in_the_end(lab, capture):
    collector = lab.collector()
    collector.stop()
    command = AGENT, "replay", capture, "--collector", collector.url, "--interval", "100ms"
    assert "Replay the capture again" in run(*command, "--timeout", "300ms", status=1).stderr
    replay = lab.start(*command, stderr=subprocess.PIPE, text=True)
    assert "cannot deliver" in replay.stderr.readline()
    collector = lab.collector(port=collector.port)
    assert replay.wait(60) == 0
    assert our_reading(collector) == perf_reading(capture)


def test_ctrl_c_on_a_pipe_from_perf_keeps_what_perf_recorded(lab):
    started = lab.folder / "started"
    job = f"{SPLIT} 0.2; touch {started}; exec sleep 60"
    recorder = lab.start("perf", "record", "--no-bpf-event", "-e", "cpu-clock", "-o", "-", "--", "sh", "-c", job)
    replay = lab.start(AGENT, "replay", "-", "--output", lab.folder / "out", stdin=recorder.stdout)
    eventually(started.exists)
    for process in replay, recorder:
        process.send_signal(signal.SIGINT)
    assert replay.wait(60) == 0
    assert samples(Source("--file", lab.folder / "out").profile("--comm", "split")) > 100


def test_progress_is_shown_only_on_a_terminal(lab, capture):
    assert "%" not in Replay(capture, lab.folder / "quiet").log
    ours, theirs = pty.openpty()
    replay = lab.start(AGENT, "replay", capture, "--output", lab.folder / "out", stderr=theirs)
    assert replay.wait(60) == 0
    shown = ""
    while "replayed" not in shown:
        shown += os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"replaying: \d+% of 1M\x1b\[K\r", shown)


def test_a_window_that_does_not_fit_is_refused_with_the_memory_that_it_needs(lab):
    data = record(lab.folder / "perf.data", "--compression-level=19")
    refusal = Replay(data, lab.folder / "out", status=2)
    assert "window of 8M" in refusal.log and not refusal.output.exists()
    needed = int(re.search(r"needs --memory (\d+)K", refusal.log)[1])
    Replay(data, lab.folder / "out", "--memory", f"{needed - 8}K", status=2)
    assert our_reading(Replay(data, lab.folder / "out", "--memory", f"{needed}K")) == perf_reading(data)


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_a_truncated_capture_gives_its_whole_records(lab, piped):
    data = record(lab.folder / "perf.data", *(("-o", "-") if piped else ()))
    content = data.read_bytes()
    at = 16 if piped else int.from_bytes(content[40:48], "little")
    whole = 0
    while whole < 100 or content[at] != 9:
        whole += content[at] == 9
        at += int.from_bytes(content[at + 6 : at + 8], "little")
    for extra in 3, 20:
        data.write_bytes(content[: at + extra])
        replay = Replay(data, lab.folder / f"out{extra}", program=SANITIZED / "perfmote")
        assert re.search("warning: .* is truncated", replay.log)
        assert {row["event"].split(":")[0] for row in replay.profile()} == {"cpu-clock"}
        assert replay.health()["samples_seen"] == whole


def test_forms_of_perfs_that_are_not_supported_are_named(lab):
    record(lab.folder / "threads", "--threads", command=("true",))
    run("perf", "stat", "record", "-e", "task-clock", "-o", lab.folder / "stat", "true")
    for name, words in ("threads", "--threads"), ("threads/data", "--threads"), ("stat", "perf stat record"):
        log = Replay(lab.folder / name, lab.folder / "out", status=1).log
        assert words in log and "not supported" in log
