"""BPF programs on the boards: lines, fentry counters, and kernels that hide or interpret them."""

import re

import pytest
from board import ARM64_KERNELS, X86_KERNEL
from programs import FILTER, annotate, assert_split, counts, events

# Each kernel boots once for these. Its time follows its instructions, so the load on this machine changes nothing.
SCRIPT = f"""
ip link add type veth; ip link set veth0 up; ip link set veth1 up
name_run runs; start_agent --frequency 1999 --bpf-code
bpf_lab load {FILTER} sleep 0.3 burn 1.3 close
stop_agent

name_run packets; start_agent --frequency 1999
bpf_lab load {FILTER} sleep 0.3 attach generic veth0 send veth1 2.2 attach none veth1 storm brief 1000 0
stop_agent
"""


@pytest.fixture(scope="module", params=ARM64_KERNELS)
def boot(rack, request):
    return rack.boot(SCRIPT, kernel=request.param, cpus=1, pmu=False, icount=True, modules=("veth",))


def test_test_runs_and_packets_split_three_to_one(boot):
    assert_split(annotate(boot["runs"], FILTER))
    assert_split(annotate(boot["packets"], FILTER))
    assert events(boot["packets"], "attach", name=FILTER, interface="veth0", hook="xdp_generic")


def test_arm64_code_is_disassembled_on_this_machine(boot):
    code = [item for span in annotate(boot["runs"], FILTER)[0]["spans"] for item in span["jited"]]
    assert sum(item["text"].startswith("mul x") for item in code) in (899, 900)
    assert sum(item["samples"] for item in code) > 300


def test_a_thousand_brief_programs(boot):
    names = {f"brief_{i}" for i in range(1000)}
    assert {load["name"] for load in events(boot["packets"], "load", comm="bpf_lab") if load["tag"]} >= names
    assert {unload["name"] for unload in events(boot["packets"], "unload") if unload["id"] and unload["tag"]} >= names


COUNTING = """
start_agent --bpf-counters all --event {events} --interval 2s
bpf_lab make known 4000 100 text sleep 0.5 run 1500 sleep 0.1 run 500 outlive 30 make bare 10 0 none sleep 0.3 run 5
stop_agent
"""


@pytest.mark.parametrize("kernel", ARM64_KERNELS)
def test_runs_and_instructions_of_a_known_program(rack, kernel):
    boot = rack.boot(COUNTING.format(events="instructions,cycles"), kernel=kernel, cpus=1, icount=True)
    known = counts(boot, "known")
    assert known["runs"]["value"] == 2000 and set(counts(boot, "bare")) == {"runs", "run-time"}
    assert int(re.search(r"outlive (\d+)", boot.output)[1]) <= 4000 and events(boot, "unload", name="known")
    if kernel == "aarch64-5.10":
        assert set(known) == {"runs", "run-time"} and "refuses fentry" in boot.log
        return
    assert known["instructions"]["runs"] == 2000 and known["instructions"]["overhead"] > 0
    assert known["instructions"]["per_run"] == pytest.approx(4000, rel=0.05)
    assert known["cycles"]["per_run"] == pytest.approx(8000, rel=0.05)


@pytest.fixture(scope="module")
def x86(rack):
    return rack.boot(f"""
        mkfifo /tmp/in; bpf_lab make known 10 1 text </tmp/in >/tmp/out & exec 3>/tmp/in
        until [ -s /tmp/out ]; do sleep 0.1; done
        perfmote run --output /dev/null --state-dir /tmp/other --bpf-counters known --interval 1h 2>/tmp/other.log &
        other=$!
        until grep -q ready /tmp/other.log; do sleep 0.1; done
        name_run trampoline; start_agent --frequency 997 --bpf-counters known
        echo burn 1.5 >&3; until grep -q burn /tmp/out; do sleep 0.1; done
        stop_agent; kill $other; wait $other
        """, kernel=X86_KERNEL, cpus=1)


def test_a_trampoline_has_its_name_and_cpu_clock_is_counted_on_x86(x86):
    assert any(re.fullmatch(r"bpf_trampoline_\d+(_\d+)?", name) for row in x86["trampoline"].profile() for name in row["stack"])
    known = counts(x86["trampoline"], "known")
    assert known["cpu-clock"]["runs"] == known["runs"]["value"] and known["cpu-clock"]["overhead"] > 0


@pytest.fixture(scope="module")
def hardened(rack):
    return rack.boot(f"""
        mount_cgroup2
        try() {{
            name_run "$1"; was=$(cat "/proc/sys/$2"); echo "$3" >"/proc/sys/$2"
            start_agent --frequency 499 --bpf-code
            bpf_lab load {FILTER} sleep 0.3 burn 0.2 close sleep 0.2
            stop_agent; echo "$was" >"/proc/sys/$2"
        }}
        try hidden kernel/kptr_restrict 2
        try blinded net/core/bpf_jit_harden 2
        try interpreted net/core/bpf_jit_enable 0

        name_run tcx; start_agent --interval 200ms
        bpf_lab load classify attach tcx lo sleep 3 unlink close sleep 0.2
        stop_agent
        """, kernel="aarch64-6.12", cpus=1, pmu=False, icount=True)


@pytest.mark.parametrize("run, limitation, missing", [
    ("hidden", "kernel_addresses", ["lines"]), ("blinded", "bpf_kallsyms", ["lines"]), ("interpreted", "bpf_jit", ["lines"])])
def test_a_hardened_kernel_keeps_the_trail_and_the_agent_says_what_is_missing(hardened, run, limitation, missing):
    device = hardened[run]
    (load,) = events(device, "load", name=FILTER)
    assert (load["type"], load["comm"], load["missing"]) == ("xdp", "bpf_lab", missing)
    assert events(device, "unload", name=FILTER, id=load["id"]) and limitation in device.limitations()
    assert [line["function"] for line in annotate(device, FILTER)[:1]] == (["heavy"] if run == "blinded" else [])


def test_a_tcx_link_is_found(hardened):
    for kind in "attach", "detach":
        assert events(hardened["tcx"], kind, name="classify", interface="lo", hook="tcx_ingress")
