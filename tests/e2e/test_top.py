"""`perfmote top`, through a pipe and on a terminal."""

import os
import pty
import re
import shutil
import signal
import subprocess
import termios

import pytest
from harness import AGENT, SANITIZED, WORKLOADS, eventually, memory_of, run
from programs import FILTER, Loader

FAST = "--frequency", "997", "--cpu-limit", "off"


def lists(page):
    """By title: each row's first word, and its share."""
    found = {}
    for line in page.splitlines():
        if title := re.match(r"  SHARE  (BPF PROGRAM|\w+)", line):
            rows = found[title[1]] = {}
        elif row := re.match(r" *([\d.]+)%  (\S+)", line):
            rows[row[2]] = rows.get(row[2], 0) + float(row[1])
    return found


def page_of(lab, work, *flags, program=AGENT):
    """One page, of all that the work does."""
    top = lab.start(program, "top", "--interval", "1h", *FAST, *flags, stderr=subprocess.PIPE, text=True)
    while "ready" not in top.stderr.readline():
        assert top.poll() is None
    work()
    memory = memory_of([top.pid])
    top.send_signal(signal.SIGINT)
    page = top.stdout.read()
    assert top.wait() == 0 and "courier" not in top.stderr.read()
    return page, memory


@pytest.mark.parametrize("program, memory", [(AGENT, 3), (SANITIZED / "perfmote", 48)])
def test_a_pipe_gets_plain_text_with_functions_processes_cgroups_and_metrics(lab, v2, program, memory):
    cgroup = v2.make("hot")
    page, used = page_of(lab, lambda: run(*v2.entering(cgroup), WORKLOADS / "split", 1.2), "--memory", f"{memory}M",
                         "--event", "page-faults", "--metric", "ipc", program=program)
    shown = lists(page)
    heavy, light = shown["FUNCTION"]["heavy"], shown["FUNCTION"]["light"]
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.06)
    assert shown["PROCESS"]["split"] >= shown["CGROUP"][cgroup] - 1 >= heavy + light - 2
    assert re.search(r"page-faults [1-9]\d*  ipc (\d|\(not counted\))", page) and re.search(r"%  heavy +split\n", page)
    assert re.fullmatch(r"[ -~\n]*", page) and (program != AGENT or used < memory << 20)


def test_bpf_programs_kernel_functions_and_a_name_that_would_act_on_a_terminal(lab):
    def work():
        loader = Loader(lab)
        loader("load", FILTER)
        loader("burn", 0.5)
        run("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=3000")
        run(shutil.copy(WORKLOADS / "tasks", lab.folder / "\x1b[2J\n\u00e9"), "name", "odd", 0.5)

    page, _ = page_of(lab, work)
    shown = lists(page)
    assert FILTER in shown["BPF PROGRAM"] and "?[2J???" in shown["PROCESS"]
    assert re.search(r"%  bpf_prog_\w+_heavy +\[bpf\]\n", page) and re.search(r"%  \w*chacha\w* +\[kernel\]\n", page)
    assert not any("idle" in name or "halt" in name for name in shown["FUNCTION"] if shown["FUNCTION"][name] > 5)


def test_a_terminal_without_a_size_is_redrawn_in_place_and_q_puts_it_back(lab):
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    lab.start(WORKLOADS / "split", 60)
    top = lab.start("setsid", "--ctty", "--wait", "env", "TERM=vt100", AGENT, "top", "--interval", "200ms", *FAST,
                    stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL)
    output = bytearray()
    eventually(lambda: output.extend(os.read(ours, 65536)) or (output.count(b"\x1b[J") >= 3 and b"heavy" in output))
    os.write(ours, b"q")
    os.set_blocking(ours, False)
    eventually(lambda: drain(ours) or top.poll() is not None)
    assert top.returncode == 0 and termios.tcgetattr(theirs) == modes
    for page in re.findall(r"\x1b\[H(.*?)\x1b\[J", output.decode("ascii"), re.DOTALL):
        lines = page.split("\x1b[K\r\n")
        assert len(lines) <= 24 and all(len(line) < 80 and line.isprintable() for line in lines)
    os.close(ours)
    os.close(theirs)


def drain(terminal):
    try:
        os.read(terminal, 65536)
    except BlockingIOError:
        pass


def test_it_ends_with_its_duration_or_its_reader():
    assert run(AGENT, "top", "--interval", "100ms", "--duration", "250ms").stdout.count(" samples of ") in (1, 2, 3)
    assert " samples of " in run("bash", "-o", "pipefail", "-c", f"{AGENT} top --interval 100ms | head -n 1").stdout


def test_too_few_descriptors_are_named():
    assert "RLIMIT_NOFILE" in run("prlimit", "--nofile=60", AGENT, "top", "--duration", "100ms", status=None).stderr
