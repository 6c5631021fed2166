"""What appliances' kernels do differently: BPF programs without addresses, and one account for all locked memory."""

import re

import pytest
from board import OLD_KERNEL
from harness import samples
from programs import annotate, events

SETUID = 7
ALL_BUT_SETUID = ",".join(str(number) for number in range(38) if number != SETUID)

# With kptr_restrict at 1, this kernel shows addresses only to a process whose real and effective ids are the same.
PROGRAMS = """
echo 1 >/proc/sys/net/core/bpf_jit_enable
echo 1 >/proc/sys/kernel/kptr_restrict
as() { ln -sf bare_xdp "/bin/$1"; "$@"; }

name_run hidden; start_agent --frequency 499
as unlisted 2000 0 0.5 >/dev/null
stop_agent

echo 1 >/proc/sys/net/core/bpf_jit_kallsyms
echo @step older; as older 1000 1.5 0.6 & older=$!
until grep -q 'bpf_prog_[0-9a-f]\\{16\\}' /proc/kallsyms; do sleep 0.1; done
name_run older; start_agent --frequency 499
wait $older
stop_agent

name_run later; start_agent --frequency 499 --interval 200ms
echo @step first; as first 3000 0 0.8
echo @step second; as second 3001 0 0.8
echo @step twin; as twin 2500 0 0.3 & as twin 2500 0 1; wait $!
echo @step end
stop_agent
"""


@pytest.fixture(scope="module")
def programs(rack):
    """Its time follows its instructions, so the load on this machine changes nothing."""
    return rack.boot(PROGRAMS, kernel=OLD_KERNEL, cpus=1, pmu=False, icount=True)


@pytest.mark.parametrize("run, comm, least", [("older", "older", 0.95), ("later", "first", 0.6), ("later", "second", 0.6), ("later", "twin", 0.6)])
def test_bpf_time_has_the_name_that_kallsyms_gives_and_never_a_predecessors(programs, run, comm, least):
    """Each takes the addresses of the one before. Until the agent has seen that, a sample could be of either."""
    (tag,) = set(programs.steps()[comm].split())
    rows = programs[run].profile("--comm", comm)
    assert {name for row in rows for name in row["stack"] if re.match(r"bpf_prog_[0-9a-f]{16}", name)} == {f"bpf_prog_{tag}"}
    in_program = samples(programs[run].profile("--comm", comm, "--program", tag))
    assert in_program > least * samples(rows) > 200


def test_a_program_without_a_name_is_known_by_its_tag(programs):
    tag = programs.steps()["older"].strip()
    (line,) = annotate(programs["older"], tag)
    assert (line["tag"], line["lacks"]) == (tag, "lines") and line["samples"] > 200
    assert re.search(rf"bpf_load +\d+ +{tag} ", programs["older"].text("events"))


def test_what_the_kernel_does_not_keep_of_a_load_is_absent(programs):
    loads = events(programs["older"], "load") + events(programs["later"], "load")
    assert [load["preexisting"] for load in loads] == [True, False, False, False, False]
    for load in loads:
        assert "loaded" not in load and (load["uid"], load["functions"]) == (None, None)
        assert {"user", "load_time"} <= set(load["missing"]) and load["type"] == "xdp" and load["jited_bytes"] >= 4000
    assert "uid" not in programs["later"].text("events")
    assert len(events(programs["older"], "unload") + events(programs["later"], "unload")) == len(loads)


def test_where_kallsyms_hides_programs_the_agent_names_the_sysctl(programs):
    rows = programs["hidden"].profile("--comm", "unlisted")
    assert samples(rows, lambda row: row["stack"][-1] == "[kernel]") > 0.8 * samples(rows) > 100
    assert "bpf_jit_kallsyms" in programs["hidden"].log and "bpf_kallsyms" in programs["hidden"].limitations()


# 4096 instructions take 36K of the 64K, so there is no room for a second copy either.
LOCKED = f"""
echo 1 >/proc/sys/net/core/bpf_jit_enable
load() {{ (ulimit -l 64; bare_xdp 4096 "${{1:-0}}" 0 >/dev/null 2>&1 && echo loaded || echo refused); sleep 0.3; }}
echo @step alone; load

echo @step default; start_agent --interval 200ms; load
if [ -e /sys/devices/system/cpu/cpu1/online ]; then set_online 1 0; sleep 0.5; set_online 1 1; sleep 0.5; fi
load
stop_agent

echo @step features; mount -t cgroup2 cgroup2 /sys/fs/cgroup
name_run features; start_agent --cgroup-counters --bpf-counters all --bpf-code --event cpu-clock
load 0.3; load 0.3; load 0.3
stop_agent

echo @step top; perfmote top --interval 200ms >/dev/null 2>/tmp/top.log &
until grep -qs ready /tmp/top.log; do sleep 0.1; done
load; kill $!; wait $!

echo @step without_setuid; name_run without_setuid
AGENT_PREFIX="run_as 0 {ALL_BUT_SETUID}" start_agent; load
stop_agent
"""


@pytest.fixture(scope="module", params=[OLD_KERNEL, "aarch64-5.10"])
def locked(rack, request):
    """The kernel frees a program a moment after it is closed. Counting instructions keeps that within the pauses."""
    return rack.boot(LOCKED, kernel=request.param, pmu=False, icount=True)


def test_roots_loads_under_the_default_limit_work_beside_the_agent(locked):
    outcomes = {step: output.split() for step, output in locked.steps().items() if step != "without_setuid"}
    assert outcomes == {"alone": ["loaded"], "default": ["loaded"] * 2, "features": ["loaded"] * 3, "top": ["loaded"]}
    assert "own_account" not in locked.limitations()


def test_the_bpf_features_were_on_or_said_why_not(locked, request):
    lacking = locked["features"].limitations() & {"cgroup_counters", "bpf_counters", "bpf_hold"}
    is_old = request.node.callspec.params["locked"] == OLD_KERNEL
    assert lacking == ({"cgroup_counters", "bpf_counters"} if is_old else {"bpf_hold"})
    assert locked["features"].rows("counters", "--scope", "system" if is_old else "cgroup")


def test_root_without_cap_setuid_is_told_what_its_rings_do(locked):
    assert locked.steps()["without_setuid"] == "refused\n"
    assert "own_account" in locked["without_setuid"].limitations() and "Grant CAP_SETUID" in locked["without_setuid"].log
