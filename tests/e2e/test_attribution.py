"""Each sample has the name and the mappings of its own time."""

import os
import re
import shutil
import signal
import sys

import pytest
from harness import ROOT, WORKLOADS, cpu_seconds, eventually, least_memory, run, samples, through

TASKS = WORKLOADS / "tasks"


@pytest.fixture
def agent(lab):
    return lab.agent("--frequency", "997", "--memory", "3M")


def comms_in(agent, function):
    return {row["comm"] for row in agent.profile() if through(function)(row)}


def build_split(path, heavy="heavy", *flags):
    """Each build has an id of its own: the linker's usual one does not cover the names."""
    run("gcc", "-O0", f"-I{ROOT}", f"-DHEAVY={heavy}", "-Wl,--build-id=uuid", *flags, ROOT / "tests/workloads/split.c", "-o", path)
    return path


def run_until_seen(lab, agent, *command, **options):
    """Ends the command only when it has worked, and the agent has read its samples."""
    process = lab.start(*command, **options)
    eventually(lambda: cpu_seconds(process.pid) > 0.2)
    agent.await_reading()
    process.kill()
    process.wait()


def test_processes_that_live_20_ms_are_attributed(lab, agent):
    for i in range(20):
        run(shutil.copy(WORKLOADS / "split", lab.folder / f"brief-{i}"), 0.02)
    agent.stop()
    rows = agent.profile()
    counts = [samples(rows, lambda row: row["comm"] == f"brief-{i}" and through("main", "run_round")(row)) for i in range(20)]
    assert sorted(counts)[2] >= 10, "a virtual CPU may stand still for the whole life of one or two"
    assert all(comm.startswith("brief-") for comm in comms_in(agent, "run_round"))


def test_a_thread_that_renames_itself_keeps_both_names(agent):
    run(TASKS, "rename")
    agent.stop()
    assert comms_in(agent, "first_act") == {"old-name"}
    assert comms_in(agent, "second_act") == {"new-name"}


def test_a_process_from_before_the_agent_is_named_on_both_sides_of_its_exec(lab):
    if sum(os.path.exists(f"/proc/{name}/exe") for name in os.listdir("/proc")) > 240:
        pytest.skip("this machine has more processes than the agent reads at start")
    process = lab.start(TASKS, "exec", WORKLOADS / "split", 0.3)
    agent = lab.agent("--frequency", "997")
    process.communicate()
    agent.stop()
    assert comms_in(agent, "first_act") == {"tasks"}
    assert comms_in(agent, "heavy") == {"split"}


def test_a_thread_that_outlived_its_main_thread_before_the_agent_started(lab):
    process = lab.start(TASKS, "orphan")
    eventually(lambda: ") Z " in open(f"/proc/{process.pid}/stat").read())
    agent = lab.agent("--frequency", "997", "--interval", "100ms")
    process.communicate()
    agent.stop()
    assert comms_in(agent, "second_act") == {"survivor"}


def test_a_thread_that_has_ended_does_not_hide_a_process_that_was_not_read_at_start(lab):
    lab.start(TASKS, "crowd", 300).stdout.readline()
    process = lab.start(TASKS, "brief")
    agent = lab.agent("--frequency", "997")
    process.communicate()
    agent.stop()
    assert samples(agent.profile(), through("act_brief", "first_act")) > 600
    assert samples(agent.profile(), through("flash")) > 10


def test_a_process_id_that_is_reused(agent):
    run(TASKS, "reuse", WORKLOADS / "split", 0.15)
    agent.stop()
    assert comms_in(agent, "first_act") == {"first-owner"}
    assert comms_in(agent, "heavy") == {"split"}


def test_jit_code_is_kept_without_its_address(agent):
    run(TASKS, "jit")
    agent.stop()
    rows = agent.profile("--comm", "tasks")
    assert samples(rows, through("[jit]")) > 0.7 * samples(rows)
    assert not any(re.search(r"0x[0-9a-f]{9}", name) for row in agent.profile("--idle") for name in row["stack"])


@pytest.mark.parametrize("flags", ["-no-pie", "-static", "-Wl,--build-id=none", "-Wl,-z,noseparate-code,-Ttext=0x234560"])
def test_programs_are_named_however_they_were_linked(lab, agent, flags):
    run(build_split(lab.folder / "linked", "heavy", flags), 0.2)
    agent.stop()
    rows = agent.profile("--comm", "linked")
    assert samples(rows, through("main", "run_round", "heavy")) > 0.5 * samples(rows)


def test_a_deleted_program_is_named_from_the_mapped_file_and_not_from_its_successor(lab):
    successor = build_split(lab.folder / "successor", "successors_name")
    process = lab.start(build_split(lab.folder / "service", "own_name"), 600)
    os.replace(successor, lab.folder / "service")
    collector = lab.collector()
    agent = lab.agent("--frequency", "997", "--collector", collector.url)
    before = cpu_seconds(process.pid)
    eventually(lambda: cpu_seconds(process.pid) > before + 0.1)
    agent.await_reading()
    process.kill()
    process.wait()
    agent.stop()
    assert comms_in(collector, "own_name") == {"service"}
    assert comms_in(collector, "successors_name") == set()


def test_a_program_that_is_overwritten_in_place_never_lends_its_names(lab, agent):
    old, new = build_split(lab.folder / "old", "old_name"), build_split(lab.folder / "new", "new_name")
    for pause in 0, 1:  # without and with a reading of the rings in between
        path = lab.folder / f"program{pause}"
        for version in old, new:
            shutil.copy(version, path)
            os.link(path, lab.folder / f"{version.name}{pause}")
            run(lab.folder / f"{version.name}{pause}", 0.1)
            if pause:
                agent.await_reading()
    agent.stop()
    assert comms_in(agent, "new_name") == {"new0", "new1"}
    assert comms_in(agent, "old_name") <= {"old0", "old1"}
    assert samples(agent.profile("--comm", "old0")) > 50


def test_a_program_in_a_mount_namespace_of_its_own_is_read_through_its_view(lab, agent):
    inside = lab.folder / "inside"
    inside.mkdir()
    build_split(inside / "boxed", "hosts_name")
    program = build_split(lab.folder / "boxed", "own_name")
    run_until_seen(lab, agent, "unshare", "--mount", "sh", "-c", f"mount -t tmpfs none {inside} && cp {program} {inside} && exec {inside}/boxed 600")
    agent.stop()
    assert comms_in(agent, "own_name") == {"boxed"}
    assert comms_in(agent, "hosts_name") == set()


def test_a_brief_program_in_a_container_is_read_through_its_parents_view(lab, agent):
    inside = lab.folder / "inside"
    inside.mkdir()
    program = build_split(lab.folder / "boxed", "own_name")
    parent = lab.start("unshare", "--mount", "sh", "-c", f"mount -t tmpfs none {inside} && cp {program} {inside} && {inside}/boxed 0.05; echo; read line")
    parent.stdout.readline()
    agent.await_reading()
    agent.stop()
    assert comms_in(agent, "own_name") == {"boxed"}


def test_a_deleted_library_is_named_though_the_loader_trimmed_its_mapping(lab, agent):
    library = build_split(lab.folder / "gone.so", "own_name", "-shared", "-fPIC", "-Wl,-z,noseparate-code")
    run_until_seen(lab, agent, sys.executable, "-c", f"import ctypes, os\nlibrary = ctypes.CDLL('{library}')\nos.unlink('{library}')\n"
                                                     "library.main(2, (ctypes.c_char_p * 2)(b'', b'600'))")
    agent.stop()
    assert samples(agent.profile(), through("run_round", "own_name")) > 25


def test_a_program_on_overlayfs_is_named(lab, agent):
    for name in "lower", "upper", "work", "merged":
        (lab.folder / name).mkdir()
    build_split(lab.folder / "lower/layered", "own_name")
    mount = "mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work merged"
    if run("unshare", "--mount", "sh", "-c", mount, cwd=lab.folder, status=None).returncode:
        pytest.skip("overlayfs cannot be mounted here")
    run_until_seen(lab, agent, "unshare", "--mount", "sh", "-c", f"{mount} && chmod 700 merged/layered && exec merged/layered 600", cwd=lab.folder)
    agent.stop()
    assert comms_in(agent, "own_name") == {"layered"}


def test_after_lost_sideband_no_sample_goes_to_a_stale_name(lab):
    process = lab.start(TASKS, "exec", WORKLOADS / "split", 600)
    agent = lab.agent("--frequency", "199", "--memory", least_memory("--output", "file"))
    sampler = agent.pids()[1]
    os.kill(sampler, signal.SIGSTOP)
    storms = [lab.start("taskset", "-c", cpu, TASKS, "storm", 2) for cpu in os.sched_getaffinity(0)]
    for storm in storms:
        storm.communicate()
    process.stdin.close()
    eventually(lambda: open(f"/proc/{process.pid}/comm").read() == "split\n")
    before = cpu_seconds(process.pid)
    eventually(lambda: cpu_seconds(process.pid) > before + 0.2)
    os.kill(sampler, signal.SIGCONT)
    run(TASKS, "storm", 1)
    agent.await_reading()
    agent.stop()
    assert agent.health()["sideband_lost"] > 0
    assert "sideband records" in agent.log
    assert comms_in(agent, "heavy") == {"split"}


@pytest.mark.parametrize("name, shown", [
    (b'a;b "c"\n\x1b[2J\x7f', 'a;b "c"\n\x1b[2J\x7f'),
    ("ééééééééé".encode(), "ééééééé\\xc3"),
    (b"'; DROP TABLE--", "'; DROP TABLE--"),
])
def test_an_awkward_name_stays_text_in_every_output(lab, name, shown):
    collector = lab.collector()
    text = os.fsdecode(name)
    agent = lab.agent("--frequency", "997", "--collector", collector.url, "--device", text, "--label", f"note={text}")
    run(shutil.copy(TASKS, lab.folder / text), "name", text, 0.1)
    agent.stop()
    assert comms_in(collector, "first_act") == {shown}
    assert samples(collector.profile("--comm", shown, "--label", f"note={text}")) > 50
    outputs = [collector.text("profile", "--format", form, "--limit", "0") for form in ("top", "json", "folded")]
    outputs += [collector.text(kind) for kind in ("devices", "health")] + [agent.log]
    assert not any(re.search(r"[\x00-\x09\x0b-\x1f\x7f]", output) for output in outputs)
    lines = collector.text("profile", "--comm", shown, "--format", "folded").splitlines()
    assert len({line.split(";")[0] for line in lines}) == 1
    assert any(re.search(r";main;act_name;first_act \d+$", line) for line in lines)


def test_programs_that_come_and_go_do_not_make_the_agent_read_kallsyms_again(lab, v2):
    collector = lab.collector()
    lab.agent("--collector", collector.url, "--duration", "100ms").process.wait(120)  # it sends the kernel's table
    agent = lab.agent("--collector", collector.url, "--frequency", "997", "--interval", "200ms")
    tracer = lab.start("strace", "-e", "trace=open,openat", "-o", lab.folder / "trace", "-p", agent.pids()[1], stderr=-1)
    assert b"attached" in tracer.stderr.readline()
    churn = lab.start(WORKLOADS / "churn", 0, v2.folder(v2.make("churn")))
    eventually(lambda: len(collector.rows("events", "--program", f"churn_{churn.pid}")) > 200, 120)
    churn.terminate()
    churn.wait()
    agent.stop()
    tracer.wait()
    trace = (lab.folder / "trace").read_text()
    assert "/proc/" in trace or "/sys/" in trace
    assert trace.count("/proc/kallsyms") < 10, "once for each kernel module that is sampled for the first time"
