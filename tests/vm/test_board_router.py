"""The router, whose programs have no unwind tables, frame pointers, build ids or section headers. It boots once on each
kernel. Its time follows its instructions, so the load on this machine costs it no samples."""

import re

import pytest
from board import ARMV7_KERNEL, OLD_KERNEL
from call_graph import CallGraph
from debug_files import functions
from forwarders import FORWARDERS, assert_each_handler_is_seen, assert_whole_and_named, forwarder_folder
from harness import run, samples, through
from router import APPLETS, BUDGET_BYTES, FIRMWARE, FIRMWARES, KINDS, ROUTER_KERNELS, SLOW_ARMV7_CPU, SLOW_CPU

SHIPPED = "lib/libc.so", "bin/busybox", "usr/sbin/dnsmasq"
# A subshell spins, a few pages of stack below main.
FORKING = """
spin() { printf forked >/proc/self/comm; while :; do :; done; }
descend() { if [ $1 = 0 ]; then spin & sleep 1.5; kill -STOP $!; else descend $(($1 - 1)); fi; }
descend 4
"""
SCRIPT = f"""
echo @step root; grep -e ' / ' -e ' /rom ' /proc/mounts
start_services
prepare_scripts
start_agent
echo @step queries; dns_load 7
run_scripts 1.5
ash /etc/forking
for build in {" ".join(FORWARDERS)}; do $build 1.5 +$build; done
echo @step memory; agent_memory
stop_agent
echo @step kills; dmesg | grep -ci 'out of memory' || true
"""


@pytest.fixture(scope="module", params=ROUTER_KERNELS)
def router(routers, request):
    cpu = SLOW_ARMV7_CPU if request.param == ARMV7_KERNEL else SLOW_CPU
    boot = routers.boot(SCRIPT, kernel=request.param, files={"/etc/forking": FORKING}, timeout_s=600, **cpu)
    boot.kernel = request.param
    boot.stacks = boot.profile("--lines")
    boot.of = lambda *comms: [row for row in boot.stacks if row["comm"] in comms]
    return boot


@pytest.mark.parametrize("path", SHIPPED)
def test_what_is_shipped_has_nothing_but_code_and_data_and_its_twin_has_tables(path):
    shipped, twin = (run("readelf", "--wide", "--headers", FIRMWARE / kind / "root" / path).stdout for kind in KINDS)
    assert "There are no sections" in shipped and not re.search("GNU_EH_FRAME|NOTE", shipped) and "GNU_EH_FRAME" in twin
    unstripped, unstripped_twin = (FIRMWARE / kind / "symbols" / path.split("/")[-1] for kind in KINDS)
    assert ".eh_frame" not in run("readelf", "--sections", unstripped).stdout
    sizes, twin_sizes = ({name: len(code) for name, code in functions(file).items()} for file in (unstripped, unstripped_twin))
    assert sizes == twin_sizes


def test_the_root_is_squashfs_under_overlayfs(router):
    if router.kernel == OLD_KERNEL:
        pytest.skip("this kernel has neither")
    assert re.findall(r"(?m)^\S+ (\S+) (\S+)", router.steps()["root"]) == [("/rom", "squashfs"), ("/", "overlay")]


def test_dnsmasq_is_whole_and_named_while_it_answers_queries(router):
    answered, denied = map(int, re.findall(r"\d+", router.steps()["queries"]))
    assert answered > denied > 100
    rows = router.of("dnsmasq")
    assert_whole_and_named(rows, 120)
    for call in ("receive_query", "answer_request"), ("receive_query", "forward_query"), ("check_dns_listeners", "reply_query"):
        assert samples(rows, through(*call)), call


def test_busybox_is_whole_and_named(router):
    assert_whole_and_named(router.of(*APPLETS), 200)
    for applet, work in zip(APPLETS, ("do_syslogd", "evaltree", "evaluate", "process_files", "deflate"), strict=True):
        assert samples(router.of(applet), through(work)), applet


def test_a_forked_process_is_whole_though_the_kernel_copies_only_the_pages_that_it_has_touched(router):
    assert_whole_and_named(router.of("forked"), 50)


@pytest.mark.parametrize("build", FORWARDERS)
def test_each_build_of_a_daemon_is_whole_and_named(router, build):
    assert_whole_and_named(router.of(f"+{build}"), 60)


def test_those_stacks_pass_through_callbacks_assembly_and_system_calls(router):
    assert_each_handler_is_seen(router.of(*(f"+{build}" for build in FORWARDERS)))


def test_each_caller_has_a_call_that_leads_to_its_callee(router):
    arch = router.kernel.split("-")[0]
    graph = CallGraph(FIRMWARES / arch / "bare/symbols", forwarder_folder(arch) / "symbols", is_narrow=router.kernel == ARMV7_KERNEL)
    assert {call for row in router.stacks for call in graph.impossible_calls(row)} == set()

    deep = next(row for row in router.of("dnsmasq") if through("receive_query", "answer_request")(row))
    gapped = {"frames": [frame for frame in deep["frames"] if frame["function"] != "receive_query"]}
    assert graph.impossible_calls(gapped), "the judge must notice a missing frame"


def test_system_calls_have_their_names_below_the_programs_frames(router):
    assert samples(router.of("dnsmasq"), lambda row: "main" in row["stack"] and "udp_sendmsg" in row["stack"])


def test_the_agent_unwinds_over_tls_within_4m(router):
    health = router.health()
    metered = int(router.steps()["memory"])
    print(f"{metered >> 10}K by the kernel, {health['memory_peak_bytes'] >> 10}K by itself")
    assert "stack_copies" not in router.limitations()
    assert BUDGET_BYTES / 2 < metered <= BUDGET_BYTES
    assert health["memory_peak_bytes"] <= health["memory_budget_bytes"] == BUDGET_BYTES


def test_nothing_is_lost(router):
    health = router.health()
    assert f"stopped: {health['samples_stored']} samples seen, {health['samples_stored']} delivered" in router.log, router.console[-6000:]
    assert (health["samples_dropped"], health["sideband_lost"], health["batches_missing"], health["runs_unclean"]) == (0, 0, 0, 0)
    assert router.steps()["kills"] == "0\n"


def test_in_3m_the_stacks_are_still_whole_and_nothing_is_lost(routers):
    boot = routers.boot("""
        start_services
        prepare_scripts
        start_agent --memory 3M
        dns_load 7
        run_scripts 1.5
        echo @step memory; agent_memory
        stop_agent""", timeout_s=600, **SLOW_CPU)
    health = boot.health()
    print(boot.steps()["memory"], health)
    assert_whole_and_named([row for row in boot.profile("--lines") if row["comm"] in ("dnsmasq", *APPLETS)], 300)
    assert max(int(boot.steps()["memory"]), health["memory_peak_bytes"]) <= 3 << 20
    assert (health["samples_dropped"], health["sideband_lost"], health["batches_missing"]) == (0, 0, 0)
