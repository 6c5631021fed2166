"""Flags, the config file, permissions, and the other commands."""

import json
import re
import shutil

import pytest
from harness import AGENT, COLLECTOR, ROOT, WORKLOADS, eventually, run, samples, through
from peers import as_nobody

CLEAN = "# A router\ncollector = http://127.0.0.1:1\ndevice = café\nlabel = firmware=4.2\nmemory = 64M\nstate-dir = /x\n"


def plan_with(lab, content, *flags, status=0):
    path = lab.folder / "agent.conf"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = run(AGENT, "plan", "--json", "--config", path, *flags, status=status)
    return result.stderr if status else json.loads(result.stdout)


@pytest.mark.parametrize("content", [
    CLEAN,
    CLEAN.replace("\n", "\r\n"),
    CLEAN.replace("\n", "\r"),
    CLEAN.rstrip(),
    CLEAN.encode("utf-8-sig"),
    "# Zürich\n".encode("cp1252") + CLEAN.encode(),
    CLEAN.replace(" = ", "\t=\u00a0").replace("\n", "  \n\n\t"),
    CLEAN.replace("memory = 64M", "MEMORY: 64 mb ; plenty").replace("state-dir", "--State_Dir"),
    CLEAN.replace("café", "“café”  # quoted").replace("firmware=4.2", "'firmware = 4.2'"),
    "[perfmote]\n" + CLEAN.replace("label = firmware=4.2\n", "") + "[Labels]\nfirmware = 4.2\n#" + "-" * 5000,
])
def test_a_config_file_reads_the_same_however_it_was_saved(lab, content):
    plan = plan_with(lab, content)
    assert [plan[key] for key in ("destination", "device", "labels", "memory_budget_bytes", "state_dir")] == [
        "http://127.0.0.1:1", "café", ["firmware=4.2"], 64 << 20, "/x"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_another_encoding_is_not_guessed(lab, encoding):
    assert "as UTF-8" in plan_with(lab, CLEAN.encode(encoding), status=2)


@pytest.mark.parametrize("line, remedy", [
    ("frequncy = 5", "did you mean 'frequency'"),
    ("metric = ipc, topdwon", "did you mean topdown"),
    ("Sample_Event = cylces", "did you mean cycles"),
    ("unwind = pf", "did you mean fp"),
    ("interval = 10 parsecs", "like 500ms, 10s"),
    ("interval = 1ms", "from 100ms"),
    ("frequency = 1,000", "whole number"),
    ("frequency 99", "KEY = VALUE"),
    ("frequency", "frequency = HZ"),
    ("memory = 3M", "already set on line 5"),
    ("cpus = 2000", "no CPU 2000"),
    ('output = "a', "quotes"),
    ("[section", "[section]"),
    ("label = a=1,b=2", "each on its own"),
    ("label = " + "x" * 2000, "longer"),
])
def test_a_mistake_names_the_file_the_line_and_the_remedy(lab, line, remedy):
    message = plan_with(lab, (CLEAN + line).replace("\n", "\r\n"), status=2)
    assert f"{lab.folder}/agent.conf:7: " in message and remedy in message


def test_a_setting_below_the_labels_is_not_taken_for_one(lab):
    assert re.search(r"agent.conf:9: 'CPUs' is a setting", plan_with(lab, CLEAN + "[labels]\nsite = a\nCPUs = 0", status=2))


def test_a_budget_that_is_too_small_names_its_line(lab):
    assert re.search(r"agent.conf:5: .*the least that works", plan_with(lab, CLEAN.replace("64M", "64K"), status=2))


def test_a_flag_outranks_the_file(lab):
    plan = plan_with(lab, CLEAN + "label = site=a", "--memory=32M", "--output", "out", "--label", "site=b")
    assert (plan["memory_budget_bytes"], plan["destination"], plan["device"]) == (32 << 20, "out", "café")
    assert sorted(plan["labels"]) == ["firmware=4.2", "site=b"]


def test_the_example_config_is_valid():
    assert json.loads(run(AGENT, "plan", "--json", "--config", ROOT / "board/perfmote.conf").stdout)["labels"]


@pytest.mark.parametrize("command, status, text", [
    ((AGENT,), 2, "Usage"),
    ((AGENT, "rnu"), 2, "did you mean 'run'"),
    ((AGENT, "run"), 2, "--collector URL or --output FILE"),
    ((AGENT, "run", "--colector", "x"), 2, "did you mean --collector"),
    ((AGENT, "run", "--output"), 2, "needs a value"),
    ((AGENT, "run", "--output", "a", "--collector", "http://127.0.0.1:1"), 2, "either"),
    ((AGENT, "run", "--config", "/dev/zero"), 2, "larger than the limit"),
    ((AGENT, "run", "--config", "missing.conf"), 2, "cannot read missing.conf"),
    ((AGENT, "run", "--output", "notes.txt"), 1, "does not hold batches"),
    ((AGENT, "run", "--output", "no/folder"), 1, "cannot open no/folder"),
    ((AGENT, "status", "--state-dir", "."), 1, "no agent is running"),
    ((COLLECTOR, "serve"), 2, "--data DIR"),
    ((COLLECTOR, "serve", "--data", "d", "--listen", "7650"), 2, "HOST:PORT"),
    ((COLLECTOR, "import", "--data", "d"), 2, "FILE..."),
    ((COLLECTOR, "import", "--data", "d", "missing"), 1, "cannot read missing"),
    ((COLLECTOR, "query", "profile"), 2, "--file FILE"),
    ((COLLECTOR, "query", "helth", "--data", "d"), 2, "did you mean health"),
    ((COLLECTOR, "query", "health", "--data", "d"), 1, "cannot read d/perfmote.db"),
    ((COLLECTOR, "query", "profile", "--data", "d", "--context", "sirq"), 2, "softirq"),
])
def test_a_wrong_call_says_what_to_do(lab, command, status, text):
    (lab.folder / "notes.txt").write_text("mine")
    result = run(*command, status=status, cwd=lab.folder)
    assert text in result.stderr and not result.stdout
    assert (lab.folder / "notes.txt").read_text() == "mine"


def test_every_command_has_help_and_both_programs_a_version():
    for program, commands in (AGENT, "run check plan status"), (COLLECTOR, "serve import query"):
        assert re.fullmatch(rf"{program.name} \d+\.\d+\.\d+\n", run(program, "--version").stdout)
        for command in commands.split():
            assert command in run(program, "--help").stdout
            assert run(program, command, "--help").stdout.startswith(f"Usage: {program.name} {command}")


def test_status_balances_and_a_second_agent_is_refused_the_folder(lab):
    agent = lab.agent("--interval", "100ms", "--device", 'a"b')
    eventually(lambda: agent.status()["samples_delivered"])
    status = agent.status()
    assert status["device"] == 'a"b' and status["pid"] == agent.process.pid
    assert status["samples_seen"] == status["samples_delivered"] + status["samples_pending"] + status["samples_dropped"]
    assert re.search(r"(?m)^samples_seen +\d+$", run(AGENT, "status", "--state-dir", agent.state).stdout)
    assert "another agent" in run(AGENT, "run", "--output", "/dev/null", "--state-dir", agent.state, status=1).stderr


def test_check_and_the_devices_record_name_the_same_limitations(recording):
    features = [json.loads(line) for line in run(AGENT, "check", "--json").stdout.splitlines()]
    missing = [feature for feature in features if not feature["supported"] and feature["feature"] != "pmu_nmi"]  # only check's
    assert [feature["feature"] for feature in missing] == recording.rows("devices")[0]["limitations"]
    assert all(recording.log.count(feature["remedy"]) == 1 for feature in missing)
    has_cycles = "not supported" not in run("perf", "stat", "-e", "cycles", "true").stderr
    assert {row["event"] for row in recording.profile()} == {"cycles" if has_cycles else "cpu-clock"}


def test_without_permission_the_error_names_the_capability_and_the_sysctl(lab):
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) <= 0:
        pytest.skip("this machine lets every user sample the whole box")
    program = shutil.copy(AGENT, lab.folder)
    lab.folder.chmod(0o777)
    for command in ("run", "--output", "/dev/null", "--state-dir", lab.folder), ("check",):
        result = run(*as_nobody(), program, *command, status=1)
        assert re.search(r"CAP_PERFMON.*kernel\.perf_event_paranoid", result.stdout + result.stderr)


def test_with_cap_perfmon_alone_kernel_time_is_kept_under_one_frame(lab):
    if int(open("/proc/sys/kernel/perf_event_paranoid").read()) != 2:
        pytest.skip("only at kernel.perf_event_paranoid=2 does CAP_PERFMON sample without seeing addresses")
    agent = lab.agent("--frequency", "997", program=shutil.copy(AGENT, lab.folder), prefix=as_nobody("perfmon"))
    run(shutil.copy(WORKLOADS / "split", lab.folder), 0.1)
    run("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=500")
    agent.stop()
    assert samples(agent.profile(), through("run_round", "heavy"))
    rows = [row for row in agent.profile("--comm", "dd") if row["kernel_frames"]]
    assert {(row["kernel_frames"], row["stack"][-1], row["context"]) for row in rows} == {(1, "[kernel]", "unknown")}
    assert agent.log.count("doing without kernel addresses") == 1


def test_in_a_pid_namespace_it_says_what_it_cannot_see(lab):
    lab.start(WORKLOADS / "split", 30)
    agent = lab.agent("--duration", "500ms", prefix=("unshare", "--pid", "--fork", "--mount-proc"))
    assert agent.process.wait(60) == 0
    assert "host's PID namespace" in agent.log
    assert samples(agent.profile("--comm", "[outside]")) > 20
