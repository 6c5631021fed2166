"""Samples in BPF programs, down to their lines and instructions, and what is counted for them."""

import json
import platform
import re

import pytest
from harness import COLLECTOR, SANITIZED, eventually, memory_of, run, samples
from programs import BPF_LAB, FILTER, Loader, annotate, assert_split, counts, events, unique, veth_pair

FAST = ("--frequency", "2999")


def dump(program, *options):
    return json.loads(run("bpftool", "-j", "prog", "dump", "xlated", "id", program, *options).stdout)


def spans(lines):
    return sorted(((span, line) for line in lines for span in line["spans"]), key=lambda pair: pair[0]["instruction"])


def settle(agent, program):
    """The agent has read the program's details once it has reported them."""
    eventually(lambda: agent.output.stat().st_size and events(agent, "load", id=program))


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_test_runs_split_three_to_one_and_outlive_the_program_and_the_agent(lab, loaded):
    collector = lab.collector()
    loader = Loader(lab)
    if loaded == "before":
        loader("load", FILTER)
    agent = lab.agent("--collector", collector.url, *FAST)
    if loaded == "after":
        loader("load", FILTER)
    loader("burn", 0.8)
    loader("close")
    agent.stop()
    assert_split(annotate(collector, FILTER, "--comm", "bpf_lab"))
    assert re.search(r"\n +\d+\.\d+% +\d+  heavy  filter.bpf.c:\d+  hash = MIX\(hash\); /\* the hot line \*/\n",
                     collector.text("annotate", "--program", FILTER[:15], "--limit", "1"))
    assert re.search(r";bpf_prog_[0-9a-f]{16}_heavy_\[k\] \d+", collector.text("profile", "--program", FILTER, "--format", "folded"))


def test_packets_on_a_veth_pair_split_three_to_one(lab):
    network = veth_pair(lab)
    agent = lab.agent(*FAST, prefix=network)
    run(*network, BPF_LAB, "load", FILTER, "attach", "generic", "wan", "send", "lan", 1.2, "attach", "none", "lan", input="")
    agent.stop()
    assert_split(annotate(agent, FILTER, "--context", "softirq"))


def test_lines_and_instructions_equal_bpftools(lab):
    loader = Loader(lab)
    program = loader("load", FILTER)
    agent = lab.agent("--bpf-code", *FAST, program=SANITIZED / "perfmote")
    loader("burn", 0.2)
    agent.stop()
    truth = dump(program, "linum")
    lines = annotate(agent, FILTER)
    ours = [(span["instruction"], line["file"], line["line"], span["column"], line["source"].strip()) for span, line in spans(lines)]
    assert len(ours) > 3
    assert ours == [(index, item["file"], item["line_num"], item.get("line_col", 0), item["src"])
                    for index, item in enumerate(truth) if "src" in item]
    # bpftool names a call's target from this machine's kallsyms.
    assert [re.sub(r"#.*", "", item["text"]) for span, _ in spans(lines) for item in span["translated"]] == [
        re.sub(r"^\(\w\w\) |(?<=call )\w+#.*|#.*", "", item["disasm"]) for item in truth]
    for line in lines:
        assert line["samples"] == sum(item["samples"] for span in line["spans"] for item in span["jited"])
    hottest = [item["text"].split()[0] for span in lines[0]["spans"] for item in span["jited"]]
    assert hottest.count("imul" if platform.machine() == "x86_64" else "mul") in (899, 900)
    assert re.search(r"the hot line \*/\n( +\d+: [rw]\d .*\n)+ +\d* +[0-9a-f]+: \w+ ", agent.text("annotate", "--program", FILTER))


def test_code_leaves_the_box_only_on_request(lab):
    Loader(lab)("load", FILTER)
    agent = lab.agent()
    agent.stop()
    lines = annotate(agent, FILTER)
    assert lines and not any("jited" in span or "translated" in span for span, _ in spans(lines))


def test_a_helpers_time_is_that_of_the_line_that_called_it(lab):
    loader = Loader(lab)
    loader("load", "call_helper")
    agent = lab.agent(*FAST)
    loader("burn", 0.3)
    agent.stop()
    line = annotate(agent, "call_helper")[0]
    assert "the helper's line" in line["source"] and line["samples"] > 2 * line["self_samples"]


def test_one_tag_with_two_sources_and_one_table_for_the_same_program_twice(lab):
    agent = lab.agent("--interval", "100ms", *FAST)
    name = unique("twin")
    loader = Loader(lab)
    for source, seconds in ("first", 0.1), ("second\x1b[2J", 0.5), ("first", 0.1):
        settle(agent, loader("make", name, 2000, 2000, source))
        loader("burn", seconds)
        loader("close")
    agent.stop()
    loads = events(agent, "load", name=name)
    assert len({load["tag"] for load in loads}) == 1 and loads[0]["table"] == loads[2]["table"] != loads[1]["table"]
    lines = annotate(agent, name)
    assert [line["source"] for line in lines] == ["second\x1b[2J", "first"] and 0.55 < lines[0]["share"] < 0.85
    assert "\x1b" not in agent.text("annotate", "--program", name)


def test_no_sample_goes_to_the_program_that_had_the_address_before(lab):
    """Each runs in a process of its own name."""
    agent = lab.agent(*FAST)
    addresses = {}
    for name in [unique(letter) for letter in "abcdef"]:
        link = lab.folder / name
        link.symlink_to(BPF_LAB)
        output = run(link, "make", name, 2000, 100, name, "address", "burn", 0.06, "close", "sleep", 0.1, input="").stdout
        addresses[name] = output.split()[3]
    agent.stop()
    if len(set(addresses.values())) == len(addresses):
        pytest.skip("this kernel gave no two programs one address")
    for name in addresses:
        rows = agent.profile("--program", name)
        assert samples(rows) > 20 and {row["comm"] for row in rows} == {name}


def test_a_program_without_btf_keeps_its_name(lab):
    loader = Loader(lab)
    loader("make", unique("bare"), 2000, 0, "none")
    agent = lab.agent(*FAST)
    loader("burn", 0.1)
    agent.stop()
    (line,) = annotate(agent, unique("bare"))
    assert line.items() >= {"function": unique("bare"), "line": None, "source": None, "lacks": "lines"}.items() and line["samples"]
    assert "lines_missing" not in line


@pytest.mark.parametrize("memory, fits", [("8M", True), ("3M", False)])
def test_a_hundred_thousand_instructions_with_a_line_each(lab, memory, fits):
    agent = lab.agent("--memory", memory, "--interval", "100ms", "--bpf-code", *FAST)
    name = unique("a_very_large_program")
    loader = Loader(lab)
    program = loader("make", name, 100000, 1, "text")
    settle(agent, program)
    loader("burn", 0.1)
    assert memory_of(agent.pids()) < int(memory[0]) << 20
    agent.stop()
    (load,) = events(agent, "load", id=program)
    assert (load["lines"], load["missing"]) == (100000, [] if fits else ["lines"])
    text = agent.text("annotate", "--program", name, "--limit", "0")
    assert len(re.findall(rf"%.* {name}  made.c:\d+  text\n", text)) == (100000 if fits else 0)
    assert fits or f"{name}  (its lines were left out: " in text


def test_a_program_whose_lines_do_not_fit_is_told_from_one_that_has_none(lab):
    agent = lab.agent("--memory", "3M", "--interval", "100ms", *FAST)
    name = unique("too_many_lines")
    loader = Loader(lab)
    settle(agent, loader("make", name, 40000, 1, "text"))
    loader("burn", 0.1)
    agent.stop()
    (line,) = annotate(agent, name)
    assert line.items() >= {"function": name, "line": None, "lacks": "lines", "lines_missing": True}.items()
    assert line["samples"] == samples(agent.profile("--program", name)) > 0


def test_annotate_needs_a_program_and_says_when_it_has_none(recording):
    assert "--program NAME" in run(COLLECTOR, "query", "annotate", *recording.flags, status=2).stderr
    assert "No BPF program" in recording.text("annotate", "--program", "nothing")


def test_runs_are_exact_and_the_program_is_let_go(lab):
    early, late = unique("early"), unique("late")
    before = Loader(lab)
    before("make", early, 500, 100, "text")
    before("run", 50)
    agent = lab.agent("--bpf-counters", f"{early},{late}", "--event", "runs,cpu-clock", "--interval", "400ms")
    before("run", 1234)
    loader = Loader(lab)
    settle(agent, loader("make", late, 5000, 0, "none"))
    loader("run", 7)
    loader("sleep", 0.6)
    loader("run", 4000)
    assert loader("outlive", 20) < 20000
    agent.stop()
    assert [counts(agent, name)["runs"]["value"] for name in (early, late)] == [1234, 4007]
    assert counts(agent, late)["run-time"]["per_run"] > 3 * counts(agent, early)["run-time"]["per_run"] > 0
    assert set(counts(agent, late)) == {"runs", "run-time"}  # it has no BTF, whatever the kernel allows
    assert "bpf_fentry" in agent.rows("devices")[0]["limitations"] and "runs and run time" in agent.log
    assert events(agent, "unload", name=late)


def test_a_program_that_is_only_jumped_to_is_absent_as_are_the_agents_own(lab):
    loader = Loader(lab)
    loader("load", "jump_away")
    agent = lab.agent("--bpf-counters", "all", "--cgroup-counters", "--event", "cpu-clock")
    loader("run", 100)
    agent.stop()
    subjects = {row["subject"] for row in agent.rows("counters", "--scope", "bpf")}
    assert "jump_away" in subjects and not any(name == "jumped_to" or name.startswith("perfmote") for name in subjects)
