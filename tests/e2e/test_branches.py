"""Branch stacks and counters, from a capture to `query branches` and to the tools that tune a build.

No machine here logs branches. The stacks are built by hand, or from a trace of a real program under QEMU.
"""

import platform
import re
from dataclasses import replace

import perf_data as pd
import pytest
from harness import AGENT, COLLECTOR, ROOT, SANITIZED, WORKLOADS, run
from perf_data import Branch, Capture, Event
from perf_reading import Replay, our_edges, perf_edges

CODE = 0x400000
LIBRARY = 0x500000
BRANCHES = pd.USUAL | pd.BRANCH_STACK
TWO_BITS = pd.caps(branches=32, branch_counter_nr=4, branch_counter_width=2)


def start(event, pid=10, name="app"):
    return [event.comm(pid, name), event.mmap(pid, CODE, 0x100000, "/opt/app"), event.mmap(pid, LIBRARY, 0x1000, "/opt/lib.so")]


def replay(lab, capture, piped=False):
    return Replay(capture.write(lab.folder / "perf.data", piped), lab.folder / "out", program=SANITIZED / "perfmote")


def by_ends(source, *fields, flags=()):
    return {(row["from_offset"], row["to_offset"]): tuple(row[name] for name in fields) for row in source.rows("branches", *flags)}


def slots(*values, width=2):
    return sum(value << width * slot for slot, value in enumerate(values))


def loop(*counters):
    """Newest first: a jump from 0x10 to 0x40, straight on to 0x48, back to 0x8, and straight on to 0x10 again."""
    ends = [(0x10, 0x40, pd.PREDICTED, 2), (0x48, 0x8, pd.MISPREDICTED, 30), (0x10, 0x40, pd.PREDICTED, 4)]
    return [Branch(CODE + a, CODE + b, flags, cycles, word) for (a, b, flags, cycles), word in zip(ends, counters or (0, 0, 0))]


def test_edges_and_the_runs_between_them_have_their_counts_mispredictions_and_cycles(lab):
    event = Event(sample_type=BRANCHES, branch_type=pd.ANY)
    ours = replay(lab, Capture([event], [*start(event), *[event.sample(CODE, branches=loop())] * 5]))
    assert by_ends(ours, "count", "mispredicted", "cycles") == {(0x10, 0x40): (10, 0, 30), (0x48, 0x8): (5, 5, 150)}
    assert our_edges(ours) == perf_edges(lab.folder / "perf.data")
    assert by_ends(ours, "count", "cycles", flags=["--runs"]) == {(0x40, 0x48): (5, 150), (0x8, 0x10): (5, 10)}
    assert [row["from_offset"] for row in ours.rows("branches")] == [0x10, 0x48]
    assert [row["from_offset"] for row in ours.rows("branches", "--sort", "mispredicted")] == [0x48, 0x10]
    (line,) = ours.text("branches", "--sort", "cycles", "--limit", 1).splitlines()[1:]
    assert line.split()[:5] == ["5", "5", "100.00%", "30", "app+0x48"]
    assert ours.health()["samples_stored"] == 5


def test_what_the_pmu_did_not_measure_is_not_shown_as_zero(lab):
    event = Event(sample_type=BRANCHES, branch_type=pd.ANY)
    ours = replay(lab, Capture([event], [*start(event), event.sample(CODE, branches=[Branch(CODE, CODE + 8, flags=0)])]))
    assert by_ends(ours, "count", "judged", "timed") == {(0, 8): (1, 0, 0)}
    assert ours.text("branches").splitlines()[1].split()[:4] == ["1", "-", "-", "-"]


def test_no_run_is_made_up_across_a_filter_a_gap_or_two_modules(lab):
    calls, every = Event("calls", 1, BRANCHES, pd.ANY_CALL), Event("every", 2, BRANCHES, pd.ANY)
    backwards = [Branch(CODE + 0x10, CODE), Branch(CODE, CODE + 0x20)]
    far = [Branch(CODE + 0x80000, CODE), Branch(CODE, CODE + 0x20)]
    across = [Branch(LIBRARY + 4, CODE), Branch(CODE, LIBRARY - 4)]
    nowhere = [Branch(0x9000, CODE), Branch(CODE, 0x9000)]
    made = [calls.sample(CODE, branches=loop()), *(every.sample(CODE, branches=stack) for stack in (backwards, far, across, nowhere))]
    ours = replay(lab, Capture([calls, every], [*start(calls), *made]))
    assert sum(row["count"] for row in ours.rows("branches")) == 11
    assert ours.rows("branches", "--runs") == []


def test_branches_are_filtered_as_samples_are(lab):
    one, two = Event("one", 1, BRANCHES, pd.ANY), Event("two", 2, BRANCHES, pd.ANY)
    made = [one.sample(CODE, branches=[Branch(CODE + 1, CODE)]), two.sample(CODE, branches=[Branch(CODE + 2, CODE)]),
            one.sample(CODE, cpu=1, branches=[Branch(CODE + 3, CODE)]), one.sample(CODE, pid=11, branches=[Branch(CODE + 4, LIBRARY)])]
    ours = replay(lab, Capture([one, two], [*start(one), *start(one, 11, "other"), *made]))
    for flags, offsets in {(): {1, 2, 3, 4}, ("--event", "two"): {2}, ("--cpu", 1): {3}, ("--comm", "other"): {4}, ("--module", "lib.so"): {4},
                           ("--device", "absent"): set(), ("--program", "absent"): set()}.items():
        assert {row["from_offset"] for row in ours.rows("branches", *flags)} == offsets
    assert "--context" in run(COLLECTOR, "query", "branches", *ours.flags, "--context", "irq", status=2).stderr
    assert "branches only" in run(COLLECTOR, "query", "profile", *ours.flags, "--runs", status=2).stderr


def test_full_tables_are_sealed_early_and_lose_no_branch(lab):
    event = Event(sample_type=BRANCHES, branch_type=pd.ANY)
    files = [event.mmap(10, n << 32, 1 << 20, f"/opt/lib{n}.so") for n in range(1, 701)]
    trace = [Branch((n // 15 + 1 << 32) + 16 * n + 8, ((n + 1) // 15 + 1 << 32) + 16 * n + 16) for n in range(10000)]
    made = [event.sample(CODE, branches=trace[at : at + 1000][::-1]) for at in range(0, len(trace), 1000)]
    many = [event.sample(CODE, branches=[Branch(CODE + 8 * n + 4, CODE + 8 * n + 8) for n in range(at, at + 30)][::-1]) for at in range(0, 9000, 30)]
    ours = replay(lab, Capture([event], [*start(event), *files, *made, *many]))
    assert [row["count"] for row in ours.rows("branches")] == [1] * (10000 + 9000)
    assert [row["count"] for row in ours.rows("branches", "--runs")] == [1] * (10 * 999 + 300 * 29)
    assert ours.health()["samples_stored"] == 310


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("hw_index", [0, pd.HW_INDEX], ids=["plain", "hw_idx"])
def test_counters_are_unpacked_in_slot_order_and_saturated_ones_are_kept_apart(lab, hw_index, piped):
    leader = Event("instructions", 1, BRANCHES | pd.CGROUP, pd.ANY | pd.COUNTERS | hw_index)
    member = replace(leader, name="branch-misses", id=2)
    stacks = [loop(slots(1, 0), slots(3, 2), slots(2, 3)), None, [], loop(slots(0, 1), slots(3, 1), slots(1, 1))]
    made = [leader.sample(CODE, branches=stack, with_counters=True, cgroup=5) for stack in stacks]
    ours = replay(lab, Capture([leader, member], [*start(leader), leader.cgroup(5, "/after"), *made], [(0, 2)], extra={28: TWO_BITS}), piped)

    def named(*pairs):
        return tuple({"instructions": first, "branch-misses": second} for first, second in pairs)

    assert by_ends(ours, "counters", "saturated") == {(0x10, 0x40): named((4, 2), (0, 1)), (0x48, 0x8): named((0, 3), (2, 0))}
    assert by_ends(ours, "counters", "saturated", flags=["--runs"]) == {(0x8, 0x10): named((1, 1), (0, 0)), (0x40, 0x48): named((0, 3), (2, 0))}
    assert [(row["cgroup"], row["samples"]) for row in ours.profile()] == [("/after", 4)]
    assert "instructions=4,branch-misses=2" in ours.text("branches")


def test_only_the_members_that_log_have_slots_and_all_members_have_the_words(lab):
    alone = Event("alone", 1, BRANCHES | pd.CGROUP, pd.ANY)
    leader, quiet = replace(alone, name="cycles", id=2), replace(alone, name="quiet", id=4)
    first, second = (replace(alone, name=name, id=n, branch_type=pd.ANY | pd.COUNTERS) for name, n in (("first", 3), ("second", 5)))
    edge = Branch(CODE, CODE + 8, counters=slots(6, 7, 5, width=3))
    made = [alone.sample(CODE, branches=[replace(edge, source=CODE + 1)], cgroup=5),
            *(event.sample(CODE, branches=[edge], with_counters=True, cgroup=5) for event in (leader, quiet))]
    hybrid = (2).to_bytes(4, "little") + pd.caps(branches=32) + pd.string("cpu_core") + pd.caps(branch_counter_width=3) + pd.string("cpu_atom")
    capture = Capture([alone, leader, first, quiet, second], [*start(alone), alone.cgroup(5, "/after"), *made], [(1, 4)], extra={31: hybrid})
    ours = replay(lab, capture)
    assert by_ends(ours, "counters", "saturated") == {(0, 8): ({"first": 12, "second": 0}, {"first": 0, "second": 2}), (1, 8): ({}, {})}
    assert {row["cgroup"] for row in ours.profile()} == {"/after"}

    (lab.folder / "out").unlink()
    ours = replay(lab, replace(capture, extra={}))
    assert "branch_counter_width" in ours.log
    assert by_ends(ours, "count", "counters") == {(0, 8): (2, {}), (1, 8): (1, {})}
    assert {row["cgroup"] for row in ours.profile()} == {"/after"}


LINKINGS = {"fixed": ("-static",), "pie": ("-static-pie",), "lld": ("-static", "-fuse-ld=lld")}


def traced_capture(program, log):
    """Every branch that the program really takes, in stacks of 32."""
    run(f"qemu-{platform.machine()}", "-singlestep", "-d", "exec,nochain", "-D", log, program)
    steps = [int(address, 16) for address in re.findall(r"^Trace .*?\[\w+/(\w+)/", log.read_text(), re.M)]
    headers = run("readelf", "-lnW", program).stdout
    bias = steps[0] - int(re.search(r"Entry point (\w+)", headers)[1], 16)
    listed = [bias + int(address, 16) for address in re.findall(r"^ +(\w+):", run("objdump", "-d", "--no-show-raw-insn", program).stdout, re.M)]
    following = dict(zip(listed, listed[1:]))
    taken = [Branch(a, b) for a, b in zip(steps, steps[1:]) if following.get(a) != b]
    offset, address, size = (int(word, 16) for word in re.search(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers).groups())
    event = Event(sample_type=BRANCHES, branch_type=pd.ANY)
    mapping = event.mmap(10, bias + address & ~4095, size + 4096, program, offset & ~4095)
    stacks = [taken[at : at + 32][::-1] for at in range(0, len(taken), 32)]
    made = [event.sample(stack[0].target, branches=stack) for stack in stacks]
    return Capture([event], [event.comm(10, "branchy"), mapping, *made], build_ids=[pd.build_id(program, re.search(r"Build ID: (\w+)", headers)[1])])


@pytest.fixture(scope="module", params=LINKINGS)
def traced(shared_lab, request):
    folder = shared_lab.folder / f"traced-{request.param}"
    folder.mkdir()
    program = folder / "branchy"
    run("gcc", "-O1", "-gdwarf-4", "-D_GNU_SOURCE", f"-I{ROOT}", "-nostartfiles", "-Wl,-e,main,--build-id", *LINKINGS[request.param],
        ROOT / "tests/workloads/branchy.c", "-o", program)
    source = Replay(traced_capture(program, folder / "trace").write(folder / "perf.data"), folder / "out")
    source.program = program
    return source


def export(source, form, program, *flags):
    path = program.with_suffix(f".{form}")
    path.write_text(source.text("branches", "--format", form, "--binary", program, *flags))
    return path


def test_edges_are_listed_by_name(traced):
    calls = {row["to"]: row["count"] for row in traced.rows("branches") if row["from"] == "main" != row["to"] and row["count"] > 1}
    assert calls == {"often": 300, "seldom": 100}


def test_autofdo_makes_a_compilers_profile_of_the_export(traced):
    text = export(traced, "autofdo", traced.program)
    common = f"--binary={traced.program}", "--profiler=text", f"--profile={text}"
    profile = text.with_suffix(".prof")
    run("create_llvm_prof", *common, "--format=text", f"--out={profile}")
    entries = dict(re.findall(r"^(\w+):\d+:(\d+)$", profile.read_text(), re.M))
    assert (entries["often"], entries["seldom"]) == ("300", "100")
    run("clang", "-O2", "-g", "-Werror", f"-fprofile-sample-use={profile}", f"-I{ROOT}", "-S", "-emit-llvm", ROOT / "tests/workloads/branchy.c",
        "-o", text.with_suffix(".ll"))
    assert '"function_entry_count", i64 301' in text.with_suffix(".ll").read_text()
    run("create_gcov", *common, f"--gcov={profile}")
    assert re.search(r"^often total:\d+ head:300", run("dump_gcov", profile).stdout, re.M)
    run("create_llvm_prof", *common, "--use_lbr=false", "--format=text", f"--out={profile}")
    assert re.search(r"^main:[1-9]", profile.read_text(), re.M)


def test_bolt_optimises_the_program_with_the_export(traced):
    aggregated = export(traced, "bolt", traced.program)
    profile, optimised = aggregated.with_suffix(".fdata"), aggregated.with_suffix(".fast")
    report = run("llvm-bolt-19", traced.program, "--aggregate-only", "--pa", "-p", aggregated, "-o", profile).stdout
    assert "traces mismatching disassembled function contents: 0" in report
    calls = dict(re.findall(r"^1 main \w+ 1 (often|seldom)/1 0 0 (\d+)$", profile.read_text(), re.M))
    assert calls == {"often": "300", "seldom": "100"}
    report = run("llvm-bolt-19", traced.program, "-o", optimised, f"-data={profile}", "-reorder-blocks=ext-tsp").stdout
    assert re.search(r"[34] out of \d+ functions in the binary .* have non-empty execution profile", report) and "invalid" not in report
    run(optimised)


def test_a_collector_exports_the_sum_of_a_fleet_and_only_of_one_build(lab, traced):
    collector = lab.collector()
    capture = traced.program.with_name("perf.data")
    for device in "one", "two":
        run(AGENT, "replay", capture, "--collector", collector.url, "--device", device)
    alone = export(traced, "bolt", traced.program).read_text()
    assert export(collector, "bolt", traced.program, "--device", "two").read_text() == alone
    assert re.search(r" 600 0$", export(collector, "bolt", traced.program).read_text(), re.M)

    def refusal(*flags, status=1):
        return run(COLLECTOR, "query", "branches", *collector.flags, "--format", "bolt", *flags, status=status).stderr

    assert "--binary FILE" in refusal(status=2)
    assert "not an ELF file" in refusal("--binary", capture, status=2)
    assert "no branch of the module" in refusal("--binary", WORKLOADS / "branchy")
    event = Event(sample_type=BRANCHES, branch_type=pd.ANY)
    other = Capture([event], [event.mmap(10, CODE, 4096, "/old/branchy"), event.sample(CODE, branches=loop())],
                    build_ids=[pd.build_id("/old/branchy", "ab" * 20)])
    run(AGENT, "replay", other.write(lab.folder / "other.data"), "--collector", collector.url)
    assert "several builds" in refusal("--binary", traced.program, "--module", "branchy")
    assert export(collector, "bolt", traced.program, "--device", "two").read_text() == alone
