"""Loads, unloads and attachments of BPF programs, on this machine's kernel."""

import json
import os
import signal

import pytest
from harness import CPUS, eventually, memory_of, run
from programs import BPF_LAB, FILTER, Loader, events, unique, veth_pair


def shown(program):
    return json.loads(run("bpftool", "-j", "prog", "show", "id", program).stdout)


def await_event(agent, kind, **fields):
    """Stopping at once could leave it to the last sweep, or find it undone."""
    return eventually(lambda: agent.output.stat().st_size and events(agent, kind, **fields))


def test_a_load_and_an_unload_say_what_bpftool_says_and_who_did_it(lab, v2):
    agent = lab.agent("--interval", "100ms")
    cgroup = v2.make("loader")
    loader = Loader(lab, v2.entering(cgroup))
    program = loader("load", FILTER)
    truth = shown(program)
    (load,) = await_event(agent, "load", id=program)
    loader("close")
    (unload,) = await_event(agent, "unload", id=program)
    agent.stop()
    same = {"id": program, "tag": truth["tag"], "name": FILTER, "type": "xdp", "preexisting": False}
    assert load.items() >= {**same, "pid": loader.process.pid, "comm": "bpf_lab", "uid": 0, "cgroup": cgroup,
                            "translated_bytes": truth["bytes_xlated"], "jited_bytes": truth["bytes_jited"],
                            "functions": 3, "missing": []}.items()
    assert unload.items() >= same.items() and unload["time"] > load["time"]
    for filters, expected in (("--comm", "bpf_lab", "--cgroup", cgroup), [load]), (("--program", "another"), []):
        assert [(row["time"], row["id"]) for row in events(agent, "load", *filters, id=program)] == [(row["time"], row["id"]) for row in expected]
    assert f"pid={loader.process.pid},comm=bpf_lab" in agent.text("events", "--program", truth["tag"])


def test_a_program_from_before_the_agent_is_preexisting(lab):
    loader = Loader(lab)
    program = loader("load", FILTER)
    agent = lab.agent()
    agent.stop()
    (load,) = events(agent, "load", id=program)
    assert load.items() >= {"preexisting": True, "name": FILTER, "uid": 0, "pid": None, "comm": None}.items()
    assert load["loaded"] < load["time"] and load["missing"] == ["process", "cgroup"]


def test_a_program_and_a_process_that_have_gone_keep_their_names_and_say_what_is_missing(lab):
    agent = lab.agent()
    name = unique("a_name_far_past_fifteen_bytes_")
    sampler = agent.pids()[1]
    os.kill(sampler, signal.SIGSTOP)
    program = int(run(BPF_LAB, "make", name, 10, 1, "text", "close", input="").stdout.split()[1])
    os.kill(sampler, signal.SIGCONT)
    agent.stop()
    (load,) = events(agent, "load", id=program)
    assert load.items() >= {"name": name, "comm": "bpf_lab", "type": None, "jited_bytes": None, "uid": None}.items()
    assert len(load["tag"]) == 16 and load["missing"] == ["details", "user", "cgroup"]
    assert events(agent, "unload", id=program)[0]["name"] == name


def test_a_thousand_programs_that_are_closed_at_once(lab):
    agent = lab.agent()
    loader = Loader(lab)
    name = unique("brief")
    loader("storm", name, 1000, 0)
    agent.stop()
    loads = events(agent, "load", pid=loader.process.pid, comm="bpf_lab")
    loads = [load for load in loads if (load["name"] or "").startswith(name)]
    assert sorted(load["name"] for load in loads) == sorted(f"{name}_{i}" for i in range(1000))
    assert len({load["tag"] for load in loads}) == 1000
    unloads = {(unload["id"], unload["name"], unload["tag"]) for unload in events(agent, "unload")}
    assert unloads >= {(load["id"], load["name"], load["tag"]) for load in loads}


def test_ten_thousand_loads_lose_no_event_within_the_budget(lab):
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url)
    loader = Loader(lab)
    name = unique("storm")
    loader("storm", name, 10000, 200)
    assert memory_of(agent.pids()) < 8 << 20
    agent.stop()
    rows = [row for row in collector.rows("events") if (row.get("name") or "").startswith(name)]
    assert [sum(row["kind"] == kind for row in rows) for kind in ("bpf_load", "bpf_unload")] == [10000, 10000]
    health = collector.health()
    assert (health["events_dropped"], health["batches_missing"]) == (0, 0)


def test_after_lost_records_the_gap_is_marked_and_the_list_reconciled(lab):
    leaver = Loader(lab, ("taskset", "-c", CPUS[0]))
    left = leaver("make", unique("leaver"), 10, 0, "none")
    agent = lab.agent("--memory", "3M")
    sampler = agent.pids()[1]
    os.kill(sampler, signal.SIGSTOP)
    for cpu in CPUS:  # an unload's record may be written on any
        run("taskset", "-c", cpu, BPF_LAB, "storm", "filler", 200, 0, input="")
    leaver("close")
    eventually(lambda: not leaver("exists", left))
    came = leaver("make", unique("comer"), 10, 1, "text")
    os.kill(sampler, signal.SIGCONT)
    agent.stop()
    assert events(agent, "gap", "--program", "any")[0]["window_ns"] > 0
    (load,) = events(agent, "load", id=came)
    assert load.items() >= {"name": unique("comer"), "reconciled": True, "preexisting": False, "pid": None}.items()
    assert [unload["name"] for unload in events(agent, "unload", id=left)] == [unique("leaver")]


def test_without_cap_sys_admin_the_trail_has_names_and_the_agent_says_what_it_lacks(lab):
    agent = lab.agent("--bpf-counters", "all", prefix=("setpriv", "--bounding-set", "-sys_admin"))
    loader = Loader(lab)
    program = loader("load", FILTER)
    loader("burn", 0.3)
    agent.stop()
    (load,) = events(agent, "load", id=program)
    assert load.items() >= {"name": FILTER, "pid": loader.process.pid, "uid": 0, "missing": ["details"]}.items()
    assert {"bpf_listing", "bpf_counters"} <= set(agent.rows("devices")[0]["limitations"]) and "CAP_SYS_ADMIN" in agent.log
    lines = agent.rows("annotate", "--program", FILTER, "--comm", "bpf_lab")
    assert lines[0].items() >= {"function": "heavy", "line": None, "lacks": "lines"}.items()


@pytest.mark.parametrize("how, name, hook, undo", [
    ("xdp", FILTER, "xdp", ("ip", "link", "set", "wan", "xdp", "off")),
    ("generic", FILTER, "xdp_generic", ("ip", "link", "delete", "wan")),
    ("xdp_link", FILTER, "xdp", None),
    ("tc", "classify", "tc_egress", ("tc", "qdisc", "delete", "dev", "wan", "clsact")),
    ("tc", "classify", "tc_egress", ("tc", "filter", "delete", "dev", "wan", "egress")),
])
def test_attachments_come_with_the_name_of_the_interface(lab, how, name, hook, undo):
    network = veth_pair(lab)
    agent = lab.agent("--interval", "100ms", prefix=network)
    loader = Loader(lab, network)
    program = loader("load", name)
    loader("attach", how, "wan")
    await_event(agent, "attach", id=program)
    later = lab.agent(prefix=network)
    later.stop()
    run(*network, *undo) if undo else loader("unlink")
    await_event(agent, "detach", id=program)
    agent.stop()
    expected = {"name": name, "interface": "wan", "hook": hook}
    for source, kind, preexisting in (agent, "attach", False), (agent, "detach", False), (later, "attach", True):
        (event,) = events(source, kind)
        assert event.items() >= {**expected, "id": program, "preexisting": preexisting}.items()


def test_an_attachment_that_lasts_a_moment_is_not_missed(lab):
    network = veth_pair(lab)
    agent = lab.agent(prefix=network)
    run(*network, BPF_LAB, "load", FILTER, "attach", "xdp", "wan", "attach", "none", "wan", input="")
    agent.stop()
    assert [(row["kind"], row["name"]) for row in agent.rows("events") if "hook" in row] == [("bpf_attach", FILTER), ("bpf_detach", FILTER)]
