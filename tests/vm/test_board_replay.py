"""Captures that Debian's perf records on the ARM64 board, on its PMU. The board's agent replays them, and so does the host's."""

import base64
import gzip
import re
from collections import Counter

import pytest
from board import BOARDS
from harness import samples, through
from perf_reading import Replay, our_reading, perf, perf_reading

PERF = BOARDS / "perf-aarch64"
WAYS = {
    "stacks": "-g -e cycles -o perf.data -- split 0.1",
    "packed": "-g -z --buildid-mmap -e '{cycles,cpu-clock}' -o perf.data -- split 0.1",
    "piped": "-e cycles -o - -- split 0.1 >perf.data",
    "cgroups": "-a -g --all-cgroups -e cycles -o perf.data -- sh -c '. /helpers.sh; mkdir $0; in_cgroup $0 split 0.1; busy_kernel' /sys/fs/cgroup/job",
}
SCRIPT = """
echo 'busy_kernel() { dd if=/dev/urandom of=/dev/null bs=64k count=60 2>/dev/null; }' >>/helpers.sh
. /helpers.sh
mount_cgroup2
cd /tmp
try() {
    perfmote replay perf.data --collector "$COLLECTOR" --device "$BOARD-$1"
    echo "@capture $1 $(gzip <perf.data | base64 -w 0)"
    rm perf.data
}
""" + "".join(f"perf record -q -c 1000000 --no-bpf-event --no-buildid-cache {flags}\ntry {way}\n" for way, flags in WAYS.items()) + """
start_agent
busy_kernel
stop_agent
"""


@pytest.fixture(scope="module")
def recorded(rack, shared_lab):
    files = {"/bin/perf": PERF / "perf", **{f"/lib/{library.name}": library for library in (PERF / "lib").iterdir()}}
    boot = rack.boot(SCRIPT, timeout_s=400, kernel="aarch64-6.12", memory_mb=512, icount=True, files=files)
    boot.captures = {way: shared_lab.folder / f"board-{way}.data" for way in WAYS}
    for way, capture in re.findall(r"@capture (\w+) (\S+)", boot.output):
        boot.captures[way].write_bytes(gzip.decompress(base64.b64decode(capture)))
    return boot


@pytest.mark.parametrize("way", WAYS)
def test_a_capture_from_the_board_reads_as_perf_reads_it(recorded, way, lab):
    expected = perf_reading(recorded.captures[way])
    assert sum(count for (event, *_), count in expected.samples.items() if event.startswith("cycles")) > 20
    assert our_reading(recorded[way]) == expected
    on_host = Replay(recorded.captures[way], lab.folder / "out")
    assert our_reading(on_host) == expected
    assert on_host.rows("devices")[0]["arch"] == "aarch64"


@pytest.mark.parametrize("way", ["stacks", "packed"])
def test_the_board_names_a_capture_from_its_own_files(recorded, way):
    assert samples(recorded[way].profile(), through("main", "run_round", "heavy")) > 10


def test_cgroups_are_those_that_perf_reads(recorded):
    report = perf("report", "-i", recorded.captures["cgroups"], "--stdio", "--sort", "cgroup", "-n", "-g", "none", "--no-children")
    expected = {path: int(count) for count, path in re.findall(r"% +(\d+) +(/\S*)", report)}
    ours = Counter()
    for row in recorded["cgroups"].profile("--idle"):
        ours[row["cgroup"]] += row["samples"]
    assert ours == expected and expected["/job"] > 20
    assert [(event["kind"], event["path"]) for event in recorded["cgroups"].rows("events")] == [("cgroup_create", "/job")]


def test_the_kernels_frames_line_up_with_the_table_that_the_running_agent_sent(recorded):
    assert samples(recorded["cgroups"].profile("--comm", "dd"), through("ksys_read", "vfs_read"))
