"""A file system that stops answering, staged with a real FUSE server."""

import os
import shutil
import signal
import subprocess
import time

import pytest
from harness import AGENT, WORKLOADS, eventually, memory_of, samples, through

MARK = "[file not answering]"


class StuckDisk:
    """In a mount namespace of its own, which `prefix` enters."""

    def __init__(self, lab, name, prefix=("unshare", "--mount")):
        self.folder = lab.folder / name
        self.folder.mkdir()
        self.server = lab.start(*prefix, WORKLOADS / "stuck_fs", self.folder, WORKLOADS / "split")
        if not self.server.stdout.readline():
            pytest.skip("this machine cannot mount a FUSE file system")
        self.prefix = ("nsenter", "--mount", "--target", self.server.pid)
        self.lab = lab

    def run_program(self):
        program = self.lab.start(*self.prefix, self.folder / "stuck", 600)
        eventually(lambda: int(open(f"/proc/{program.pid}/stat").read().split()[13]) > 10)
        return program

    def hang(self):
        self.server.send_signal(signal.SIGUSR1)

    def recover(self):
        self.server.send_signal(signal.SIGUSR2)


def run_newcomer(lab, name):
    """A file that the agent has yet to open."""
    return lab.start(shutil.copy(WORKLOADS / "split", lab.folder / name), 600)


def stops_in_time(agent):
    began = time.monotonic()
    agent.stop()
    assert time.monotonic() - began < 3


def is_named(row):
    return "main" in row["stack"]


@pytest.mark.parametrize("flags", [(), ("--memory", "2M", "--unwind", "fp")], ids=["default", "least"])
def test_only_the_programs_on_it_suffer(lab, flags):
    if flags and os.cpu_count() > 2:
        pytest.skip("the budget is for 2 CPUs")
    disk, collector = StuckDisk(lab, "disk"), lab.collector()
    disk.run_program()
    disk.hang()
    agent = lab.agent("--collector", collector.url, "--interval", "1s", *flags, prefix=disk.prefix)
    eventually(lambda: "file_answers" in agent.status()["limitations"])
    run_newcomer(lab, "newcomer")
    eventually(lambda: samples(collector.profile("--comm", "newcomer"), is_named) > 100)
    assert memory_of(agent.pids()) <= agent.status()["memory_budget_bytes"]
    stops_in_time(agent)

    stuck = collector.profile("--comm", "stuck")
    assert samples(stuck) > 200 and samples(stuck, lambda row: MARK in row["stack"][:2]) >= 0.98 * samples(stuck)
    assert not samples(collector.profile("--comm", "newcomer"), through(MARK))
    health = collector.health()
    assert health["runs_unclean"] == 0 and health["batches"] >= 5 and health["samples_dropped"] < 50
    assert "doing without a file system that answers" in agent.log


def test_its_programs_get_their_names_once_it_answers_again(lab):
    disk, collector = StuckDisk(lab, "disk"), lab.collector()
    disk.run_program()
    disk.hang()
    agent = lab.agent("--collector", collector.url, "--interval", "500ms", prefix=disk.prefix)
    eventually(lambda: "file_answers" in agent.status()["limitations"])
    disk.recover()
    eventually(lambda: samples(collector.profile("--comm", "stuck"), lambda row: is_named(row) and MARK not in row["stack"]) > 50)
    assert "file_answers" not in agent.status()["limitations"]


def test_three_that_hang_leave_the_other_files_readable(lab):
    disks = [StuckDisk(lab, "disk0")]
    disks += [StuckDisk(lab, f"disk{number}", disks[0].prefix) for number in (1, 2)]
    for disk in disks:
        disk.run_program()
        disk.hang()
    agent = lab.agent("--interval", "1s", prefix=disks[0].prefix)
    eventually(lambda: "file_answers" in agent.status()["limitations"])
    run_newcomer(lab, "newcomer")
    eventually(lambda: samples(agent.profile("--comm", "newcomer"), is_named) > 20)
    stops_in_time(agent)


def test_one_that_hangs_in_the_middle_of_a_run_holds_neither_the_log_nor_the_state_folder(lab):
    disk = StuckDisk(lab, "disk")
    disk.run_program()
    flags = "--output", lab.folder / "out", "--state-dir", lab.folder / "state", "--interval", "1h"
    agent = lab.start(*disk.prefix, AGENT, "run", *flags, stderr=subprocess.PIPE)
    assert b"ready" in next(line for line in agent.stderr if b"warning" not in line)
    time.sleep(2)
    disk.hang()
    began = time.monotonic()
    agent.terminate()
    assert b"stopped:" in agent.communicate(timeout=30)[1]
    assert agent.returncode == 0 and time.monotonic() - began < 3
    lab.agent("--state-dir", lab.folder / "state").stop()


def test_the_agent_ends_with_an_error_if_its_file_worker_dies(lab):
    agent = lab.agent("--interval", "300ms")
    os.kill(agent.pids()[3], signal.SIGKILL)
    assert agent.process.wait(30) == 1
    assert "the file worker has died" in agent.log
    assert agent.health()["runs_unclean"] == 0
