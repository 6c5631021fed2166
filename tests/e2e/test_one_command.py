"""`perfmote run -- COMMAND`, against the kernel's own account of the command."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest
from harness import AGENT, COLLECTOR, WORKLOADS, Source, box_stolen_ns, run, samples, through, totals
from troubles import weight

SPLIT = WORKLOADS / "split"


def profile(lab, *words, **options):
    return run(AGENT, "run", *words, cwd=lab.folder, **options)


def recorded(lab, name):
    return Source("--file", lab.folder / name)


def test_it_samples_the_command_and_its_descendants_alone_and_says_how_to_draw_them(lab):
    lab.start(WORKLOADS / "count_loop", 10**12)
    said = profile(lab, "--", "sh", "-c", f"{SPLIT} 0.5 & {SPLIT} 0.5; wait").stderr
    rows = recorded(lab, "sh.pfm").profile()
    assert {row["comm"] for row in rows} <= {"sh", "split", "perfmote", "[not sampled]"} and weight(rows, "run_round") / 1e9 == pytest.approx(1, rel=0.1)
    assert samples(rows, through("main", "run_round", "heavy")) / samples(rows) == pytest.approx(0.75, abs=0.08)
    assert re.search(r"FUNCTION.*\n +[67]\d\.\d%  heavy +split\n", said) and recorded(lab, "sh.pfm").health()["samples_dropped"] == 0
    run("sh", "-c", said.splitlines()[-1], cwd=lab.folder, env={"PATH": f"{COLLECTOR.parent}:{os.defpath}"})
    assert '"heavy"' in (lab.folder / "sh.html").read_text()
    profile(lab, "--", "sh", "-c", ":")
    assert sorted(path.name for path in lab.folder.glob("*.pfm")) == ["sh-2.pfm", "sh.pfm"]


def test_counters_count_from_its_first_instruction(lab):
    profile(lab, "--event", "page-faults", "-o", "out.pfm", "--", WORKLOADS / "kernel_faults", 20000)
    usage = os.wait4(subprocess.Popen([WORKLOADS / "kernel_faults", "20000"]).pid, 0)[2]
    assert totals(recorded(lab, "out.pfm").rows("counters"))["page-faults"] == pytest.approx(usage.ru_minflt, abs=100)


def test_waits_and_growth_follow_it(lab):
    locked, _ = map(float, profile(lab, "--waits", "troubled", "-o", "lock.pfm", "--", WORKLOADS / "troubled", "lock", 3).stdout.split())
    assert weight(recorded(lab, "lock.pfm").profile("--event", "wait"), "take_lock") / 1e9 == pytest.approx(locked, rel=0.1)
    profile(lab, "--growth", "troubled", "-o", "leak.pfm", "--", WORKLOADS / "troubled", "brk", 2, stdin=subprocess.DEVNULL)
    held = recorded(lab, "leak.pfm").profile("--event", "retained")
    assert weight(held, "keep_session") > 0.7 * weight(held) > 0


def test_it_has_the_input_the_output_and_the_status_and_inherits_nothing_of_the_agents(lab):
    facts = "cat; cat /proc/self/oom_score_adj; grep -E 'Seccomp:|NoNewPrivs|SigBlk|SigIgn|CapEff' /proc/self/status; ulimit -n; ulimit -l; ls /proc/self/fd; exit 7"
    assert profile(lab, "--", "sh", "-c", facts, input="in\n", status=7).stdout == run("sh", "-c", facts, input="in\n", status=7).stdout


def test_a_signal_goes_to_the_command(lab):
    process = lab.start(AGENT, "run", "--", "sh", "-c", "trap 'exit 9' TERM; echo; while :; do sleep 0.05; done", cwd=lab.folder)
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 9 and recorded(lab, "sh.pfm").health()["runs_unclean"] == 0
    profile(lab, "--", "sh", "-c", "kill -KILL $$", status=137)


def test_the_terminal_is_the_commands_and_ctrl_c_keeps_the_profile(lab):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(["setsid", "--ctty", AGENT, "run", "--", "sh", "-c", f"read word; {SPLIT} 0.2; echo got $word; exec {SPLIT} 60"],
                               stdin=theirs, stdout=theirs, stderr=theirs, cwd=lab.folder,
                               preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    lab.processes.append(process)
    os.write(ours, b"it\n")
    shown = b""
    while b"got it" not in shown:
        shown += os.read(ours, 4096)
    os.write(ours, b"\x03")
    assert process.wait(30) == -signal.SIGINT and samples(recorded(lab, "sh.pfm").profile(), through("heavy")) > 30
    os.close(ours)
    os.close(theirs)


def test_a_plain_user_gets_all_but_the_kernels_frames(lab):
    with open("/proc/sys/kernel/perf_event_paranoid") as sysctl:
        if int(sysctl.read()) != 2:
            pytest.skip("kernel.perf_event_paranoid is not 2 here")
    lab.folder.chmod(0o777)
    programs = [shutil.copy(program, lab.folder) for program in (AGENT, SPLIT)]
    run("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups", programs[0], "run", "--", programs[1], 1.5, cwd=lab.folder)
    source = recorded(lab, "split.pfm")
    assert weight(source.profile(), "main") / 1e9 == pytest.approx(1.5, rel=0.1) and not any(row["kernel_frames"] for row in source.profile())
    assert "kernel_frames" in source.rows("devices")[0]["limitations"]


@pytest.mark.parametrize("words, status, cause", [
    (("--", "no-such-program"), 127, "cannot run no-such-program"),
    (("--", "/etc/passwd"), 126, "Permission denied"),
    (("--",), 2, "name a command"),
    (("--memory", "100K", "--", "touch", "ran"), 2, "--memory"),
    (("--allow-orders", "--", "touch", "ran"), 2, "for a whole box"),
])
def test_a_run_that_cannot_begin_says_why_and_leaves_nothing(lab, words, status, cause):
    assert cause in profile(lab, *words, status=status).stderr and list(lab.folder.iterdir()) == []


@pytest.mark.parametrize("work, least_unsampled", [("for i in $(seq 600); do /bin/true; done", 0.2),
                                                   ("for i in 1 2 3 4; do dd if=/dev/zero of=/dev/null bs=200M count=1; done", 0)])
def test_processes_that_are_too_short_for_a_sample_or_slow_to_exit_still_cost_their_time(lab, work, least_unsampled):
    """The kernel charges some of the time that a hypervisor withholds to whoever was running."""
    stolen_ns = -box_stolen_ns()
    said = profile(lab, "--", "bash", "-c", f"{work}; times").stdout
    stolen_ns += box_stolen_ns()
    charged_ns = sum(float(seconds) for seconds in re.findall(r"0m([\d.]+)s", said)) * 1e9
    rows = recorded(lab, "bash.pfm").profile()
    assert weight(rows) == pytest.approx(charged_ns, abs=0.06 * charged_ns + stolen_ns)
    assert weight(rows, "[not sampled]") >= least_unsampled * charged_ns - stolen_ns


def test_time_that_was_counted_and_not_sampled_leaves_a_verdict_sure(lab):
    for _ in range(6):
        for side, count in ("old", 200), ("new", 600):
            profile(lab, "-o", f"{side}.pfm", "--frequency", "49", "--", "sh", "-c", f"for i in $(seq {count}); do /bin/true; done")
    said = run(COLLECTOR, "query", "verdict", "--file", "new.pfm", "--base-file", "old.pfm", "--per", "run", "--json", cwd=lab.folder, status=3).stdout
    assert json.loads(said.split("\n")[0])["low"] > 0.5


def test_an_answer_does_not_replace_a_recording(lab):
    profile(lab, "--", SPLIT, 0.05)
    path = lab.folder / "split.pfm"
    before = path.read_bytes()
    assert "holds batches" in run(COLLECTOR, "query", "profile", "--file", path, "-o", path, status=2).stderr and path.read_bytes() == before
    assert ".html or .svg" in run(COLLECTOR, "query", "profile", "--file", path, "-o", lab.folder / "a.png", status=2).stderr
