"""Counter plans for cores that are not here, from the tables and from a made-up sysfs."""

import json
import re

import pytest
from harness import AGENT, CPUS, SANITIZED, run

MODELS = "cortex-a53 cortex-a55 cortex-a72 cortex-a76 neoverse-n1 intel skylake skylake-smt icelake zen4 zen5".split()
EVERYTHING = "ipc,frequency,branch-miss-rate,cache-miss-rate,l1d-miss-rate,stalls,topdown"


def cores(*flags, prefix=(), program=AGENT):
    return json.loads(run(*prefix, program, "plan", "--json", *flags).stdout)["cores"]


def planned(core):
    return {metric: group for group in core["groups"] for metric in group["metrics"]}


def left_out(core):
    return {item["name"]: item["reason"] for item in core["left_out"]}


@pytest.mark.parametrize("model", MODELS)
def test_each_shipped_core_plans_every_metric_that_it_can_have(model):
    (core,) = cores("--pmu", model, "--metric", EVERYTHING, "--sample-event", "cpu-clock", "--memory", "16M", program=SANITIZED / "perfmote")
    absent = {name.split("-")[0] for name in left_out(core)}
    assert absent == ({"topdown", "stall"} if model in ("cortex-a72", "intel") else {"topdown"} if model[:3] in ("cor", "neo") else set())
    assert {"ipc", "frequency", "branch-miss-rate", "cache-miss-rate"} <= planned(core).keys()
    assert {group["coverage"] for group in core["groups"]} == {round(1 / len(core["groups"]), 3)}


def test_metrics_share_events_and_a_group_where_they_fit():
    (core,) = cores("--pmu", "cortex-a76", "--metric", "ipc,branch-miss-rate", "--metric", "stalls", "--event", "cycles,cs")
    software, hardware = core["groups"]
    assert sorted(hardware["events"]) == sorted("cycles instructions br_mis_pred_retired br_retired stall_frontend stall_backend".split())
    assert (hardware["coverage"], software["events"], software["coverage"]) == (1, ["cs"], 1)


@pytest.mark.parametrize("flags, groups", [
    (["--sample-event", "cpu-clock"], 1),  # cycles has the cycle counter
    ([], 2),  # sampling has it
    (["--counters", "4"], 1),
    (["--counters", "4", "--nmi-watchdog"], 2),
    (["--counters", "4", "--sample-metric", "ipc"], 2),
])
def test_the_sampling_event_and_the_watchdog_each_take_a_counter(flags, groups):
    (core,) = cores("--pmu", "cortex-a53", "--counters", "3", "--metric", "ipc,branch-miss-rate", *flags)
    assert len(core["groups"]) == groups and not core["left_out"]


def test_what_cannot_fit_is_left_out_with_the_remedy():
    flags = "--pmu", "skylake", "--metric", "ipc,branch-miss-rate,topdown"
    assert not cores(*flags)[0]["left_out"]
    (core,) = cores(*flags, "--nmi-watchdog")
    assert left_out(core).keys() == {"topdown-backend", "topdown-speculation"}
    assert "--sample-event cpu-clock" in left_out(core)["topdown-backend"]
    assert not cores(*flags, "--nmi-watchdog", "--sample-event", "cpu-clock")[0]["left_out"]


def test_a_required_leader_comes_first_and_bound_events_take_turns():
    (core,) = cores("--pmu", "icelake", "--event", "cycles,topdown-retiring")
    assert [group["events"] for group in core["groups"]] == [["slots", "cycles", "topdown-retiring"]]
    bound = "r0151,r151,cpu/event=0x51,umask=1/,r81d0,L1-dcache-loads"  # each can use only counters 0 to 3, of 8
    assert len(cores("--pmu", "icelake", "--event", bound)[0]["groups"]) == 2
    assert "cannot drive sampling" in run(AGENT, "plan", "--pmu", "icelake", "--sample-event", "slots", status=1).stderr


@pytest.mark.skipif(len(CPUS) < 2, reason="this machine has one CPU")
def test_two_kinds_of_core_are_found_in_sysfs_and_planned_apart(lab):
    """Both made-up PMUs are really the software one, so that their events open."""
    for pmu, cpu, alias in ("little", 0, "small_only"), ("big", 1, "large_only"):
        files = {"type": "1", "cpus": cpu, "format/event": "config:0-7", f"events/{alias}": "event=0x2"}
        for name, content in files.items():
            (lab.folder / "pmus" / pmu / name).parent.mkdir(parents=True, exist_ok=True)
            (lab.folder / "pmus" / pmu / name).write_text(f"{content}\n")
    prefix = "unshare", "--mount", "sh", "-c", f'mount --bind {lab.folder}/pmus /sys/bus/event_source/devices && exec "$@"', "-"
    flags = "--cpus", "0-1", "--event", "small_only,large_only,big/event=3/,cpu-clock"
    found = {core["pmu"]: core for core in cores(*flags, prefix=prefix)}
    assert (found["little"]["cpus"], left_out(found["little"]).keys()) == ("0", {"large_only", "big/event=3/"})
    assert (found["big"]["cpus"], left_out(found["big"]).keys()) == ("1", {"small_only"})

    agent = lab.agent(*flags, prefix=prefix)
    for cpu in 0, 1:
        run("taskset", "-c", cpu, "true")
    agent.stop()
    counted = {(row["event"], row["cpu"]) for row in agent.rows("counters", "--per-cpu") if row["value"]}
    assert counted == {("small_only", 0), ("large_only", 1), ("big/event=3/", 1), ("cpu-clock", 0), ("cpu-clock", 1)}
    assert {row["cpu"] for row in agent.profile("--idle")} <= {0, 1}


@pytest.mark.parametrize("flags, text", [
    (["--event", "cylces"], "did you mean cycles"),
    (["--event", "L1-dcache-load-miss"], "L1-dcache-load-misses"),
    (["--event", "cycles:p"], "cycles:u, cycles:k"),
    (["--event", "software/confg=1/"], "config"),
    (["--event", "cpu/event=1", "--pmu", "zen4"], "PMU/TERMS/"),
    (["--event", "cpu/umask=0x100/", "--pmu", "zen4"], "too large"),
    (["--event", "stall_frontned", "--pmu", "cortex-a55"], "stall_frontend"),
    (["--metric", "ipc,brnach-miss-rate"], "did you mean branch-miss-rate"),
    (["--sample-event", "page-fault"], "page-faults"),
    (["--sample-metric", "topdown"], "one metric"),
    (["--pmu", "cortex-a35"], "cortex-a53"),
    (["--event", "cpu-clock:u"], "every mode"),
    (["--event", "ipc"], "--metric"),
    (["--metric", "cycles"], "--event"),
    (["--sample-metric", "frequency", "--pmu", "zen4"], "cpu_seconds"),
    (["--cgroup-counters"], "--event"),
    (["--event", ",".join(f"r{i}" for i in range(30))], "at most 24"),
])
def test_a_misspelling_exits_2_with_the_nearest_names(flags, text):
    assert text in run(AGENT, "plan", *flags, status=2).stderr


def test_a_user_can_add_metrics_and_cores_in_a_file_saved_anyhow(lab):
    path = lab.folder / "metrics.ini"
    text = """cpi = cycles / instructions  # with no section
        [mine]
        like = cortex-a55
        counters = 2
        [mine events]
        snoops = 0x1c2
        [Mine Metrics]
        snoop-rate = (snoops + {cpu/event=0x1c3/k}) / 2 in 0..1e12
    """
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    (core,) = cores("--metric-file", path, "--pmu", "mine", "--metric", "CPI,snoop-rate")
    assert sorted(group["events"] for group in core["groups"]) == [["cycles", "instructions"], ["snoops", "cpu/event=0x1c3/k"]]


@pytest.mark.parametrize("line, text", [
    ("mine = cylces / 2", "did you mean cycles"),
    ("mine = (cycles / 2", "malformed"),
    ("mine = cycles instructions", "malformed"),
    ("mine = cycles 2", "malformed"),
    ("mine = cycles in 5", "0..1"),
    ("mine = cs .5", "malformed"),
    ("mine = stall_frontend / (cycles", "malformed"),
    ("mine = 4", "no event"),
    ("mine = other", "through itself"),
    ("other = 1", "already defined on line 1"),
])
def test_a_mistake_in_a_metric_file_names_the_line(lab, line, text):
    path = lab.folder / "metrics.ini"
    path.write_text(f"other = mine\n{line}\n")
    message = run(AGENT, "plan", "--metric-file", path, "--pmu", "zen4", "--metric", "mine", status=2).stderr
    assert re.search(rf"metrics.ini:2: .*{re.escape(text)}", message)


def file_of_a_core(lab, fact, event):
    path = lab.folder / "metrics.ini"
    path.write_text(f"[mine]\nlike = cortex-a55\n{fact}\n[mine events]\none = {event}\ntwo = 0xca counters=0\n")
    return "--metric-file", path, "--pmu", "mine", "--event", "one,two"


@pytest.mark.parametrize("event, groups", [
    ("0xc9 counters=0", 2),
    ("0XC9\tCounters=0", 2),
    ("0xc9 counters=0,1", 1),
    ("0xc9 counters=0 fixed=1", 1),
    ("0xc9 fixed=1 counters=0", 1),
    ("0xc9 No-Counter", 1),
])
def test_an_events_constraints_hold_in_any_order_and_letter_case(lab, event, groups):
    (core,) = cores(*file_of_a_core(lab, "", event))
    assert len(core["groups"]) == groups


@pytest.mark.parametrize("fact, event, message", [
    ("", "201", ":5: '201' is not an event's code"),
    ("", "0xc9 counters=0..3", ":5: '0..3' is not a list of counters"),
    ("", "0xc9 counters = 0", ":5: write counters=VALUE"),
    ("", "0xc9 fixed=8", ":5: '8'"),
    ("", "0xc9 no-samples=no", ":5: write no-samples alone"),
    ("first-four = 0x3-0xa", "0xc9", ":3: '0x3-0xa' is not a list"),
    ("match = arm-51-805, arm-51-803", "0xc9", ":3: put spaces between"),
    ("branch_counter_nr = four", "0xc9", ":3: 'four'"),
])
def test_a_fact_or_a_constraint_that_cannot_be_read_is_refused_and_not_passed_over(lab, fact, event, message):
    assert f"metrics.ini{message}" in run(AGENT, "plan", *file_of_a_core(lab, fact, event), status=2).stderr
