"""Replays of captures that are built by hand, for layouts, orders and damage that perf does not produce here."""

import gzip
import os
import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import perf_data as pd
import pytest
from harness import AGENT, SANITIZED, WORKLOADS, Source, memory_of, run, samples
from perf_data import ROUND, Capture, Event
from perf_reading import Replay, our_reading, perf_reading

CODE = 0x400000
TEXT = 0xFFFFFFFF81000000
EVERY_FIELD = (1 << 24) - 1


def start(event, pid=10):
    return [event.comm(pid, "app"), event.mmap(pid, CODE, 0x10000, "/opt/app")]


def replay(lab, capture, *flags, piped=False, **options):
    path = capture.write(lab.folder / "perf.data", piped)
    (lab.folder / "out").unlink(missing_ok=True)
    return Replay(path, lab.folder / "out", *flags, **{"program": SANITIZED / "perfmote", **options})


def tally(source, *keys):
    counts = Counter()
    for row in source.profile():
        counts[tuple(";".join(row[key]) if key == "stack" else row[key] for key in keys)] += row["samples"]
    return counts


@pytest.mark.parametrize("fields", [EVERY_FIELD, EVERY_FIELD & ~pd.WEIGHT | pd.WEIGHT_STRUCT], ids=["weight", "weight-struct"])
def test_a_sample_with_every_field_is_read_up_to_its_cgroup(lab, fields):
    read_format = pd.TIME_ENABLED | pd.TIME_RUNNING | pd.READ_ID | pd.READ_LOST
    event = Event(sample_type=fields, branch_type=pd.ANY | pd.HW_INDEX, read_format=read_format)
    chain = pd.CONTEXT_USER, CODE + 0x10, CODE + 0x200
    made = [event.sample(CODE + 0x10, time=n, cpu=3, chain=chain, reads=pd.words(70 * n, 5, 5, event.id, 0), cgroup=44,
                         branches=[pd.Branch(CODE, CODE + 8)], in_user=n % 2) for n in range(1, 5)]
    ours = replay(lab, Capture([event], [*start(event), event.cgroup(44, "/a/b"), *made]), program=AGENT)
    assert tally(ours, "comm", "cgroup", "cpu", "stack", "weight") == {("app", "/a/b", 3, "app+0x200;app+0x10", 280): 4}
    assert our_reading(ours) == perf_reading(lab.folder / "perf.data")


@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
@pytest.mark.parametrize("size", [64, 72, 96, 136, 200])
def test_attributes_of_older_and_newer_sizes_are_read(lab, size, piped):
    one, two = Event("one", 1, size=size), Event("two", 2, pd.IDENTIFIER | pd.IP | pd.TID | pd.TIME, size=size)
    ours = replay(lab, Capture([one, two], [*start(one), one.sample(CODE, period=5), two.sample(CODE + 1)]), piped=piped)
    assert tally(ours, "event", "stack", "weight", "cpu") == {("one", "app+0x0", 5, 0): 1, ("two", "app+0x1", 1000, None): 1}


def test_a_capture_without_times_is_taken_in_its_own_order(lab):
    event = Event(sample_type=pd.IP | pd.TID, flags=0)
    records = [*start(event), event.sample(CODE), event.comm(10, "later"), event.sample(CODE), event.sample(CODE, pid=77)]
    assert tally(replay(lab, Capture([event], records)), "comm", "stack") == {
        ("app", "app+0x0"): 1, ("later", "app+0x0"): 1, (":77", "[unknown]"): 1}


def shuffled_rings(event, cpus, rounds):
    """One task that moves between CPUs, and renames itself after every tenth sample. Each ring is copied at its own moment."""
    chance = random.Random(cpus)
    rings = [[] for _ in range(cpus)]
    records = start(event)
    for time in range(1, 20001):
        made = event.comm(10, f"name{time // 11 % 7}", time) if time % 11 == 0 else event.sample(CODE, time=time)
        rings[chance.randrange(cpus)].append(made)
        turn, due = divmod(time, 5000 // cpus)
        if not due:
            records += rings[turn % cpus] + ([ROUND] if rounds and turn % cpus == 0 else [])
            rings[turn % cpus] = []
    return records + sum(rings, [])


@pytest.mark.parametrize("cpus, rounds, packed", [(4, True, False), (200, True, False), (200, False, False), (50, True, True)])
def test_records_are_put_in_the_order_of_their_times(lab, cpus, rounds, packed):
    event = Event()
    records = shuffled_rings(event, cpus, rounds)
    ours = replay(lab, Capture([event], pd.compressed(records, "-1") if packed else records))
    assert tally(ours, "comm") == Counter((f"name{time // 11 % 7}" if time > 11 else "app",) for time in range(1, 20001) if time % 11)
    assert "warning" not in ours.log


def test_batches_follow_the_captures_own_clock(lab):
    event = Event()
    start_ns, day_ns = 500 * 10**9, 1_700_000_000 * 10**9
    rings = [event.sample(CODE + second, time=start_ns + second * 10**9 + cpu, cpu=cpu) for cpu in (0, 1) for second in (0, 4, 25, 26)]
    clock = struct.pack("<IIQQ", 1, 1, day_ns, start_ns)
    ours = replay(lab, Capture([event], [*start(event), *rings], extra={29: clock}))
    early = ours.profile("--from", "2023-11-14T22:13:19Z", "--to", "2023-11-14T22:13:30Z")
    assert sorted(row["stack"][0] for row in early) == ["app+0x0", "app+0x0", "app+0x4", "app+0x4"]
    (device,) = ours.rows("devices")
    assert device["last_seen"].startswith("2023-11-14T22:13:46") and not device["time_uncertain"]


def test_records_in_no_order_at_all_are_all_kept_with_a_warning(lab):
    event = Event()
    ours = replay(lab, Capture([event], [*start(event), *(event.sample(CODE, time=10**9 * n) for n in range(6000, 0, -1))]), "--interval", "1h")
    assert samples(ours.profile()) == 6000 and "out of order" in ours.log


def test_the_largest_records_are_read_among_many_small_stretches(lab):
    event = Event(sample_type=pd.USUAL | pd.CALLCHAIN)
    deep = [pd.CONTEXT_USER, *[CODE] * 8000]
    records = [*start(event), *(event.sample(CODE, time=100 - n, chain=deep) for n in range(20))]
    for made in records, pd.compressed(records, "-1"):
        assert tally(replay(lab, Capture([event], made)), "stack") == {(";".join(["app+0x0"] * 127),): 20}


def test_kernel_code_is_placed_by_the_captures_own_mappings(lab):
    event = Event(sample_type=pd.USUAL | pd.CALLCHAIN)
    module = 0xFFFFFFFFC0000000
    chain = pd.CONTEXT_KERNEL, module + 9, TEXT + 0x50, pd.CONTEXT_USER, CODE
    records = [event.kernel_mmap(TEXT, 1 << 24, "[kernel.kallsyms]_text", TEXT), event.kernel_mmap(module, 4096, "/lib/modules/x/fast-path.ko.xz"),
               *start(event), event.sample(module + 5, mode=pd.KERNEL, chain=chain), event.sample(TEXT, mode=pd.GUEST_KERNEL)]
    assert tally(replay(lab, Capture([event], records)), "stack") == {("app+0x0;[kernel]+0x50;fast_path+0x5",): 1, ("[unknown]",): 1}
    hidden = [event.kernel_mmap(0, 2**64 - 1, "[kernel.kallsyms]_text"), *start(event), event.sample(TEXT, mode=pd.KERNEL)]
    assert tally(replay(lab, Capture([event], hidden)), "stack") == {("[kernel]",): 1}


def test_a_branch_stack_in_call_stack_mode_is_a_call_chain(lab):
    event = Event(sample_type=pd.USUAL | pd.BRANCH_STACK, branch_type=pd.CALL_STACK)
    calls = [pd.Branch(CODE + 0x20, CODE + 0x100), pd.Branch(CODE + 0x40, CODE + 0x10)]
    ours = replay(lab, Capture([event], [*start(event), event.sample(CODE + 0x104, branches=calls)]))
    assert tally(ours, "stack") == {("app+0x41;app+0x21;app+0x104",): 1}
    assert ours.rows("branches") == []


DEFERRING = Event(sample_type=pd.USUAL | pd.CALLCHAIN, flags=pd.SAMPLE_ID_ALL | pd.DEFERS)
KERNEL_TEXT = DEFERRING.kernel_mmap(TEXT, 1 << 24, "[kernel.kallsyms]_text", TEXT)


def in_kernel(cookie, time, pid=10, event=DEFERRING, **options):
    return event.sample(TEXT + 1, pid, time, mode=pd.KERNEL, chain=(pd.CONTEXT_KERNEL, TEXT + 1, TEXT + 2, pd.CONTEXT_DEFERRED, cookie), **options)


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "compressed"])
def test_deferred_user_chains_join_the_samples_of_their_own_stay_in_the_kernel(lab, packed):
    event = DEFERRING
    minute = 60 * 10**9
    one_cpu = [event.deferred_chain(7, (CODE + 1, CODE + 0x10), time=5), in_kernel(7, 6),
               event.sample(CODE + 3, time=7, chain=(pd.CONTEXT_DEFERRED, 9)), event.deferred_chain(9, (CODE + 4, CODE + 0x30), time=8)]
    another = [in_kernel(7, 1), in_kernel(8, 2, pid=26), in_kernel(7, 3), *[event.deferred_chain(8, (CODE + 2, CODE + 0x20), 26, minute)] * 2]
    records = [KERNEL_TEXT, *start(event), *start(event, 26), *one_cpu, *another]
    ours = replay(lab, Capture([event], pd.compressed(records, "-1") if packed else records))
    assert tally(ours, "stack") == {("app+0x10;app+0x1;[kernel]+0x2;[kernel]+0x1",): 3, ("app+0x20;app+0x2;[kernel]+0x2;[kernel]+0x1",): 1,
                                    ("app+0x30;app+0x3",): 1}
    assert "skipped" not in ours.log and "never got" not in ours.log


def test_a_sample_whose_deferred_chain_never_comes_is_kept_and_marked(lab):
    event = DEFERRING
    lost = [in_kernel(1, 1), in_kernel(2, 2), event.deferred_chain(3, (CODE,), time=3)]
    execs = [in_kernel(4, 4), event.comm(10, "next", 5, execs=True), event.mmap(10, CODE, 4096, "/next", time=6), event.deferred_chain(4, (CODE,), time=7)]
    exits = [event.sample(CODE + 3, time=8, chain=(pd.CONTEXT_DEFERRED, 5)), event.exit(10, 9), event.fork(10, 11, 10)]
    ours = replay(lab, Capture([event], [KERNEL_TEXT, *start(event), *start(event, 11), *lost, *execs, *exits, in_kernel(6, 11, pid=11)]))
    assert tally(ours, "comm", "stack") == {("app", "[truncated];[kernel]+0x2;[kernel]+0x1"): 4, ("next", "[truncated];next+0x3"): 1}
    assert "5 samples never got their deferred user call chains" in ours.log


def test_samples_that_wait_for_their_chains_keep_their_counts_and_their_branches(lab):
    event = replace(DEFERRING, sample_type=DEFERRING.sample_type | pd.READ | pd.BRANCH_STACK, branch_type=pd.ANY, read_format=pd.READ_ID)
    made = [in_kernel(pid, time, pid, event, reads=pd.words(count, event.id), branches=[pd.Branch(CODE + pid, CODE)])
            for time, pid, count in [(1, 10, 100), (2, 11, 130)]]
    chains = [event.deferred_chain(pid, (CODE + pid,), pid, time) for time, pid in [(3, 11), (4, 10)]]
    ours = replay(lab, Capture([event], [*start(event), *start(event, 11), *made, *chains]))
    assert {row["stack"][0]: row["weight"] for row in ours.profile()} == {"app+0xa": 100, "app+0xb": 30}
    assert {(row["from"], row["count"]) for row in ours.rows("branches")} == {("app+0xa", 1), ("app+0xb", 1)}


def test_too_many_samples_that_wait_cost_only_their_user_frames_and_more_memory_mends_that(lab):
    event = DEFERRING
    capture = Capture([event], [*start(event), *(in_kernel(1, n) for n in range(1, 4001)), event.deferred_chain(1, (CODE,), time=5000)])
    tight = replay(lab, capture, "--memory", "3M", program=AGENT)
    assert samples(tight.profile()) == 4000 and {row["stack"][0] for row in tight.profile()} == {"[truncated]", "app+0x0"}
    assert "give more --memory" in tight.log and "table_room" in tight.rows("devices")[0]["limitations"]
    assert {(row["stack"][0], row["samples"]) for row in replay(lab, capture, program=AGENT).profile()} == {("app+0x0", 4000)}


@pytest.mark.parametrize("tracing_data", [
    pd.record(66, struct.pack("<I", 104)) + b"\xff" * 104,
    pd.record(66, struct.pack("<II", 8, 0)) + b"\xff" * 8,
    pd.record(66, struct.pack("<I", 100) + b"\xff" * 128),
], ids=["perf", "perf-padded", "simpleperf"])
@pytest.mark.parametrize("piped", [False, True], ids=["file", "pipe"])
def test_tracing_data_is_stepped_over_whether_its_record_counts_it_or_not(lab, tracing_data, piped):
    event = Event()
    ours = replay(lab, Capture([event], [tracing_data, *start(event), *[event.sample(CODE)] * 5]), piped=piped)
    assert tally(ours, "comm", "stack") == {("app", "app+0x0"): 5} and "warning" not in ours.log


def test_a_captures_paths_cannot_lead_out_of_symfs(lab):
    event = Event()
    (lab.folder / "root").mkdir()
    for place in "root/inside", "outside":
        shutil.copy(WORKLOADS / "split", lab.folder / place)
    records = [made for pid, path in enumerate(["/inside", "/../outside"], 10) for made in (event.mmap(pid, CODE, 4096, path), event.sample(CODE, pid))]
    assert "could not verify 1 of 2 sampled files, such as /inside" in replay(lab, Capture([event], records), "--symfs", lab.folder / "root").log


def test_records_that_cannot_be_used_are_counted(lab):
    one, two = Event("one", 1), Event("two", 2)
    trace = pd.record(71, pd.words(16, 0, 0, 0, 0)) + b"\xff" * 16
    cut = pd.record(9, one.sample(CODE)[8:-8], pd.USER)
    records = [*start(one), pd.record(55), pd.record(200), trace, cut, replace(one, id=9).sample(CODE), one.lost(5, 1), one.lost_samples(2, 1),
               two.sample(CODE)]
    ours = replay(lab, Capture([one, two], records))
    assert "skipped 3 records that perfmote does not use: 1 of type 55, 1 AUXTRACE, 1 of type 95 or higher" in ours.log
    assert "perf inject --itrace" in ours.log
    assert ours.health()["dropped"] == {"malformed_record": 2, "kernel_ring_full": 7}
    assert tally(ours, "event", "comm") == {("two", "app"): 1}


def test_processes_that_have_ended_make_room_and_too_many_live_ones_are_reported(lab):
    event = Event()
    records = start(event)
    for pid in range(100, 5100):
        records += [event.fork(pid, 1, pid), event.comm(pid, "brief", pid, execs=True), event.mmap(pid, CODE, 4096, f"/bin/{pid}", time=pid),
                    event.exit(pid, pid)]
    ours = replay(lab, Capture([event], [*records, event.sample(CODE, time=9000)]), "--memory", "3M", program=AGENT)
    assert tally(ours, "comm", "stack") == {("app", "app+0x0"): 1} and "warning" not in ours.log
    alive = Capture([event], [made for made in records if made[0] != 4] + [event.sample(CODE, time=9000)])
    assert "give more --memory" in replay(lab, alive, "--memory", "3M", program=AGENT).log
    assert tally(replay(lab, alive, "--memory", "16M", program=AGENT), "comm", "stack") == {("app", "app+0x0"): 1}


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "compressed"])
def test_a_large_capture_stays_inside_the_budget_and_loses_nothing_to_a_slow_reader(lab, packed):
    event = Event()
    chance = random.Random(1)
    records = [event.comm(10, "app"), event.mmap(10, CODE, 1 << 30, "/opt/app")]
    records += [event.sample(CODE + chance.getrandbits(30), time=n) + (ROUND if n % 5000 == 0 else b"") for n in range(1, 100001)]
    path = Capture([event], pd.compressed(records, "-1", piece_bytes=60000) if packed else records).write(lab.folder / "perf.data")
    budget = (4 if packed else 3) << 20
    process = lab.start(AGENT, "replay", path, "--output", "-", "--memory", budget)
    batches = b""
    while len(batches) < 100000:
        batches += process.stdout.read(20000)
        pids = [process.pid, *Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()]
        assert len(pids) == 3 and memory_of(pids) <= budget
    (lab.folder / "out").write_bytes(batches + process.stdout.read())
    assert process.wait() == 0
    health = Source("--file", lab.folder / "out").health()
    assert (health["samples_stored"], health["samples_dropped"], health["runs_unclean"]) == (100000, 0, 0)

    stopped = lab.start(AGENT, "replay", path, "--output", "-", stderr=subprocess.PIPE)
    first = stopped.stdout.read(1000)
    stopped.terminate()
    assert stopped.wait(60) == 1 and b"stopped by a signal" in stopped.stderr.read()
    assert first == batches[:1000]


def test_a_capture_that_perf_did_not_finish_is_read_to_its_end(lab):
    event = Event(name="lost with the header", config=1, flags=pd.SAMPLE_ID_ALL | 1 << 20)
    records = [*start(event), event.sample(CODE), event.sample(CODE)]
    content = bytearray(Capture([event], records).file_form())
    data_start, data_size = struct.unpack_from("<QQ", content, 40)
    content[48:56] = bytes(8)
    (lab.folder / "perf.data").write_bytes(content[: data_start + data_size])
    ours = Replay(lab.folder / "perf.data", lab.folder / "out")
    assert "is truncated" in ours.log
    assert tally(ours, "event", "stack") == {("instructions", "app+0x0"): 2}


def test_damage_ends_the_replay_with_what_came_before_it(lab):
    event = Event()
    good = [*start(event), event.sample(CODE)]
    for records in [*good, bytes(64), event.sample(CODE)], [*pd.compressed(good, "-1"), pd.record(81, b"no frame at all!")]:
        ours = replay(lab, Capture([event], records), status=1)
        assert re.search(r"is damaged near byte \d+", ours.log)
        assert samples(ours.profile()) == 1


WHOLE = Capture([Event()], [Event().sample(CODE)]).file_form()
NOT_CAPTURES = {
    "empty": (b"", "is empty"),
    "text": (b"swapper 0 [000] 1.0: cycles\n", "is not perf.data"),
    "gzip": (gzip.compress(WHOLE), "gzip -dc"),
    "batches": (b"PFMT" + bytes(100), "perfmote-collector import"),
    "big-endian": (b"2ELIFREP" + WHOLE[8:], "big-endian"),
    "first-version": (b"PERFFILE" + WHOLE[8:], "first version"),
    "header-cut": (WHOLE[:50], "truncated inside its header"),
    "attributes-cut": (WHOLE[:150], "truncated inside its header"),
    "no-events": (b"PERFILE2" + pd.words(16), "describes no event"),
    "no-ids": (Capture([Event(id=n, sample_type=pd.IP) for n in (1, 2)], [ROUND]).file_form(), "--sample-identifier"),
    "other-compression": (Capture([Event()], [pd.record(81, b"x" * 32)]).file_form(), "other than zstd"),
}


@pytest.mark.parametrize("name", NOT_CAPTURES)
def test_what_cannot_be_replayed_is_refused_for_its_own_reason(lab, name):
    content, words = NOT_CAPTURES[name]
    (lab.folder / name).write_bytes(content)
    refusal = Replay(lab.folder / name, lab.folder / "out", status=1)
    assert words in refusal.log and str(lab.folder / name) in refusal.log and not refusal.output.exists()
    assert words.encode() in run(AGENT, "replay", "-", "--output", lab.folder / "out", input=content, text=False, status=1).stderr


def test_wrong_calls_name_their_remedy(lab):
    path = lab.folder / "perf.data"
    path.write_bytes(WHOLE)
    output = "--output", lab.folder / "out"
    assert "--collector URL or --output FILE" in run(AGENT, "replay", path, status=2).stderr
    assert "No such file" in run(AGENT, "replay", lab.folder / "absent", *output, status=1).stderr
    assert "is not a folder" in run(AGENT, "replay", path, *output, "--symfs", path, status=2).stderr
    least = re.search(r"least that works is --memory (\S+)", run(AGENT, "replay", path, *output, "--memory", "1M", status=2).stderr)[1]
    run(AGENT, "replay", path, *output, "--memory", least)
    assert "does not hold batches" in run(AGENT, "replay", path, "--output", path, status=1).stderr
    nowhere = {**os.environ, "TMPDIR": str(lab.folder / "absent")}
    assert b"Set TMPDIR" in run(AGENT, "replay", "-", *output, input=WHOLE, text=False, env=nowhere, status=1).stderr
