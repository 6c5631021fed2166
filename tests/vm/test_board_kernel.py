"""Kernel set-ups that only a guest may be given: modules, sysctls, other cgroup hierarchies, fewer features."""

from itertools import pairwise

import pytest
from board import ARM64_KERNELS, X86_KERNEL, add_module
from harness import Source, run, samples, through

# pktgen's thread sends from one end of a veth pair, and the other end receives in softirq. A stopping agent sends
# tables for only so long, which a busy host can outlast, so it runs until the collector has them.
PACKETS = """
start_agent --frequency 997 --interval 1s
ip link add type veth
ip link set veth0 up
ip link set veth1 up
echo add_device veth0 >/proc/net/pktgen/kpktgend_0
echo count 0 >/proc/net/pktgen/veth0
timeout 2 sh -c 'echo start >/proc/net/pktgen/pgctrl' || true
for name in net_rx_action pktgen_thread_worker veth_xmit; do
    until collector_has kpktgend_0 $name; do sleep 0.5; done
done
stop_agent
"""


@pytest.fixture(scope="module", params=[*ARM64_KERNELS, X86_KERNEL])
def packets(rack, request):
    return rack.boot(PACKETS, kernel=request.param, modules=("veth", "pktgen"))


def test_functions_in_kernel_modules_are_named(packets):
    rows = packets.profile("--comm", "kpktgend_0")
    assert samples(rows, through("pktgen_thread_worker")) > 0.8 * samples(rows) > 100
    assert samples(rows, through("veth_xmit")) > 0
    assert [name for row in rows for name in row["stack"] if "+0x" in name or name == "[kernel]"] == []


def test_a_modules_own_file_gives_the_names_that_kallsyms_does(packets, request, tmp_path):
    """The file's symbols get a prefix, to show where each name came from."""
    modules: dict[str, bytes] = {}
    for name in "pktgen", "veth":
        add_module(modules, request.node.callspec.params["packets"], name)
        (tmp_path / f"{name}.ko").write_bytes(modules[name])
        run("llvm-objcopy", "--prefix-symbols=file:", tmp_path / f"{name}.ko")

    def names(*flags):
        rows = Source("--data", packets.collector.data, "--device", packets.name).profile("--lines", *flags)
        return {(frame["module"], frame["offset"]): frame["function"] for row in rows for frame in row["frames"]
                if frame["module"] in ("pktgen", "veth")}

    on_box = names()
    assert len(on_box) > 10
    assert names("--symbols", tmp_path) == {place: name if name == "[plt]" else f"file:{name}" for place, name in on_box.items()}


@pytest.mark.parametrize("kernel, stub", [(ARM64_KERNELS[0], "el1_sync"), (ARM64_KERNELS[-1], "el1h_64_sync")])
def test_an_interrupted_instruction_is_not_taken_for_a_return_address(rack, kernel, stub):
    """Reading into fresh pages faults in the kernel. A return address is placed at the byte before it, so on ARM64 the
    offset shows which of the two a frame was taken for."""
    boot = rack.boot(f"""
        start_agent --frequency 997 --interval 1s
        until collector_has dd ';{stub}_handler'; do
            dd if=/dev/zero of=/dev/null bs=16M count=1
        done
        stop_agent
    """, kernel=kernel)
    calls = [pair for row in boot.profile("--lines", "--comm", "dd") for pair in pairwise(row["frames"])]
    assert {caller["offset"] % 4 for caller, callee in calls if callee["function"] == stub} == {0}
    assert {caller["offset"] % 4 for caller, callee in calls if callee["function"] == f"{stub}_handler"} == {3}


def test_received_packets_are_in_softirq_context(packets):
    receiving = through("net_rx_action")
    assert samples(packets.profile("--context", "softirq"), receiving) > 20
    assert samples(packets.profile("--context", "task"), receiving) == 0


@pytest.fixture(scope="module")
def set_ups(rack):
    return rack.boot("""
        mkdir /mnt/perf_event /mnt/cpu
        mount -t cgroup -o perf_event none /mnt/perf_event
        mount -t cgroup -o cpu none /mnt/cpu

        serve_in() {
            mkdir "$1/first"
            start_agent --frequency 499 --interval 1s
            mkdir "$1/service"
            in_cgroup "$1/service" sh -c 'split 0.6 && sleep 1.2'
            rmdir "$1/service"
            stop_agent
            rmdir "$1/first"
        }
        name_run unpopulated
        serve_in /mnt/cpu
        name_run populated
        serve_in /mnt/perf_event

        name_run hidden
        echo 2 >/proc/sys/kernel/kptr_restrict
        start_agent --frequency 499 --interval 200ms
        timeout 1 cat /dev/urandom >/dev/null || true
        split 0.2
        stop_agent
    """)


@pytest.mark.parametrize("hierarchy", ["populated", "unpopulated"])
def test_cgroups_beside_a_v1_perf_event_hierarchy(set_ups, hierarchy):
    device = set_ups[hierarchy]
    assert {row["cgroup"] for row in device.profile() if through("run_round")(row)} == {"/service"}
    created, removed = device.rows("events", "--cgroup", "/service")
    assert (created["kind"], removed["kind"]) == ("cgroup_create", "cgroup_remove")
    assert (created["window_ns"] == 0) == (hierarchy == "populated"), "only perf_event's hierarchy has records"
    assert device.health()["events_dropped"] == 0


def test_cgroups_on_v2_with_no_controller_enabled(rack):
    """The kernel then stamps every sample with the root."""
    boot = rack.boot("""
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/service
        start_agent --frequency 499 --interval 1s
        in_cgroup /sys/fs/cgroup/service sh -c 'split 0.6 && sleep 1.2'
        rmdir /sys/fs/cgroup/service
        stop_agent
    """)
    assert {row["cgroup"] for row in boot.profile() if through("run_round")(row)} == {"/service"}
    assert [(event["kind"], event["path"]) for event in boot.rows("events") if "path" in event] == [("cgroup_remove", "/service")]


def test_kptr_restrict_gives_one_kernel_frame_and_one_warning(set_ups):
    device = set_ups["hidden"]
    in_kernel = [row for row in device.profile() if row["kernel_frames"]]
    assert samples(in_kernel) > 50
    assert {(row["kernel_frames"], row["stack"][-1]) for row in in_kernel} == {(1, "[kernel]")}
    assert samples(device.profile(), through("main", "run_round", "heavy")) > 10
    assert device.log.count("kptr_restrict") == 1
    assert "kernel_addresses" in device.limitations()


def test_a_kernel_that_refuses_what_came_after_4_14_is_sampled_on_cycles(rack):
    boot = rack.boot("""
        mount_cgroup2
        mkdir /sys/fs/cgroup/service
        AGENT_PREFIX=old_kernel start_agent --frequency 499
        in_cgroup /sys/fs/cgroup/service sh -c 'split 1 && sleep 1.2'
        stop_agent
    """, kernel="aarch64-5.10")
    rows = [row for row in boot.profile() if through("main", "run_round", "heavy")(row)]
    assert samples(rows) > 100
    assert {(row["event"], row["cgroup"]) for row in rows} == {("cycles", "/service")}
    assert boot.limitations() == {"cgroup_samples", "ksymbol_records"}
    assert boot.health()["samples_dropped"] == 0
