"""A process with thousands of mappings, or one that floods the sideband, costs no other process its samples or frames."""

import platform

import pytest
from harness import WORKLOADS, cpu_seconds, eventually, run, samples, through
from test_attribution import build_split

STORMS = WORKLOADS / "storms"
SMALL = "--memory", "2M", "--unwind", "fp"
USUAL = "--memory", "8M", "--unwind", "auto"


def begun(lab, *act):
    process = lab.start(STORMS, *act)
    assert process.stdout.readline() == b"begun\n"
    return process


def let_work(process, seconds):
    before = cpu_seconds(process.pid)
    eventually(lambda: cpu_seconds(process.pid) > before + seconds, 120)


def share(rows, *names):
    assert samples(rows) > 10
    return samples(rows, through(*names)) / samples(rows)


@pytest.mark.parametrize("budget, files", [(SMALL, True), (USUAL, False)], ids=["2M-files", "8M-anonymous"])
def test_thousands_of_mappings_are_not_read_over_and_over_and_every_program_keeps_its_names(lab, budget, files):
    bystander = build_split(lab.folder / "bystander")
    hoard = begun(lab, "hoard", 5000, lab.folder if files else "-")
    agent = lab.agent(*budget)
    tracer = lab.start("strace", "-f", "-e", "trace=open,openat", "-o", lab.folder / "trace", "-p", agent.pids()[3], stderr=-1)
    assert b"attached" in tracer.stderr.readline()
    run(bystander, 0.4)
    let_work(hoard, 0.6)
    agent.await_reading()
    tracer.terminate()
    tracer.wait()
    agent.stop()
    opened = (lab.folder / "trace").read_text()
    assert str(bystander) in opened and opened.count(f"/task/{hoard.pid}/maps") < 25, "it has made 30 mappings or more"
    assert share(agent.profile("--comm", "storms"), "main", "hoard", "hoarding") > 0.8
    assert share(agent.profile("--comm", "bystander"), "main", "run_round") > 0.8


@pytest.mark.parametrize("budget", [SMALL, USUAL], ids=["2M", "8M"])
def test_a_library_among_thousands_of_mappings_is_found_when_a_sample_lands_in_it(lab, budget):
    process = begun(lab, "among", 5000, build_split(lab.folder / "middle.so", "own_name", "-shared", "-fPIC"))
    agent = lab.agent(*budget)
    let_work(process, 0.4)
    agent.stop()
    assert share(agent.profile("--comm", "storms"), "main", "among", "main", "run_round") > 0.8


def test_in_a_storm_of_mappings_no_sample_is_lost_and_no_frame_is_wrong(lab):
    """The storm runs code only from one of two files, and mostly has the other one mapped."""
    loop = {"x86_64": "b900200000 ffc9 75fc c3", "aarch64": "00008452 00040071 e1ffff54 c0035fd6"}[platform.machine()]
    for name in "real", "decoy":
        (lab.folder / name).write_bytes(bytes.fromhex(loop))
    agent = lab.agent("--cpu-limit", "1%", "--unwind", "fp")
    storm = begun(lab, "swap", lab.folder / "real", lab.folder / "decoy")
    eventually(lambda: "now follows only some" in agent.log, 60)
    bystander = lab.start(build_split(lab.folder / "bystander"), 600)
    for _ in range(3):
        let_work(bystander, 0.5)
        agent.await_reading()
    let_work(storm, 0.5)
    agent.stop()
    health, rows = agent.health(), agent.profile()
    assert health["sideband_lost"] > 0 and health["sideband_rationed_ns"] > 0
    assert health["samples_dropped"] == 0
    assert share(agent.profile("--comm", "bystander"), "main", "run_round") > 0.5
    assert samples(rows, lambda row: row["comm"] == "storms" and any(name.startswith("real+") for name in row["stack"])) > 0
    assert not [row for row in rows if any(name.startswith("decoy") for name in row["stack"])]
