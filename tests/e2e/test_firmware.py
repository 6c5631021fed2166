"""A daemon that is built as firmware is, on musl without unwind tables, on this machine. The router has it on ARM64."""

import platform

import pytest
from forwarders import FORWARDERS, assert_each_handler_is_seen, assert_whole_and_named, forwarder_folder
from harness import ROOT, Source, run, samples, through

FOLDER = forwarder_folder("x86_64")
pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="these builds are for x86-64")


@pytest.fixture(scope="module")
def served(shared_lab):
    agent = shared_lab.agent("--frequency", "499", "--unwind", "auto", "--memory", "64M")
    for build in FORWARDERS:
        run(FOLDER / "root" / build, 0.6, f"+{build}")
    agent.stop()
    return Source(*agent.flags, "--symbols", FOLDER / "symbols", "--symbols", ROOT / "build/firmware/x86_64/bare/symbols")


@pytest.mark.parametrize("build", FORWARDERS)
def test_each_build_of_a_daemon_is_whole_and_named(served, build):
    assert_whole_and_named(served.profile("--comm", f"+{build}"), 100)


def test_those_stacks_pass_through_callbacks_assembly_and_system_calls(served):
    assert_each_handler_is_seen([row for row in served.profile() if row["comm"].startswith("+")])


def test_the_return_from_a_signal_and_the_first_function_of_a_section_are_whole(lab):
    (lab.folder / "symbols").mkdir()
    run(ROOT / "build/firmware/x86_64/bare/cc", "-static", ROOT / "tests/firmware/edges.c", "-o", lab.folder / "symbols/edges")
    run("llvm-objcopy", "--strip-sections", lab.folder / "symbols/edges", lab.folder / "edges")
    agent = lab.agent("--frequency", "499", "--unwind", "auto", "--memory", "64M")
    run(lab.folder / "edges")
    agent.stop()
    rows = agent.profile("--comm", "edges", "--symbols", lab.folder / "symbols")
    assert samples(rows, through("main", "raise", "__restore_sigs", "__restore_rt")) and samples(rows, through("libc_start_main_stage2", "exit", "__funcs_on_exit", "at_exit"))
    assert samples(rows, through("[truncated]")) <= 0.02 * samples(rows)
