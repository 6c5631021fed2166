"""PMUs that are wired in unusual ways, staged by editing the board's device tree."""

import re

import pytest
from board import OLD_KERNEL
from harness import run, samples, through, totals

KERNELS = OLD_KERNEL, "aarch64-6.1"
PMU_INTERRUPT = 7
GIC_V3 = "-M", "gic-version=3"


def device_tree(folder, changes, partitioned=False):
    """QEMU's flags for its own tree with those changes. In a partitioned one, each interrupt has a fourth cell."""
    run("qemu-system-aarch64", "-M", f"virt,dumpdtb={folder}/own.dtb", *GIC_V3, "-cpu", "cortex-a53", "-smp", 2, "-m", 256, "-nodefaults", "-display", "none")
    source = run("dtc", "-q", "-I", "dtb", folder / "own.dtb").stdout
    if partitioned:
        source = re.sub(r"interrupts = <.*>", lambda found: re.sub(r"0x\w+ 0x\w+ 0x\w+", r"\g<0> 0", found[0]), source)
    run("dtc", "-q", "-O", "dtb", "-o", folder / "edited.dtb", input=source + changes)
    return *GIC_V3, "-dtb", str(folder / "edited.dtb")


@pytest.mark.parametrize("kernel", KERNELS)
def test_two_kinds_of_core_are_each_sampled_and_counted_on_their_own_pmu(rack, lab, kernel):
    """Both CPUs are still Cortex-A53s, but the kernel has a PMU for each, with a type of its own."""
    flags = device_tree(lab.folder, f"""/ {{
        /delete-node/ pmu;
        /delete-node/ pcie@10000000;
        intc@8000000 {{
            #interrupt-cells = <4>;
            ppi-partitions {{
                little: interrupt-partition-0 {{ affinity = <&{{/cpus/cpu@0}}>; }};
                big: interrupt-partition-1 {{ affinity = <&{{/cpus/cpu@1}}>; }};
            }};
        }};
        pmu-little {{ compatible = "arm,cortex-a53-pmu"; interrupts = <1 {PMU_INTERRUPT} 4 &little>; }};
        pmu-big {{ compatible = "arm,cortex-a72-pmu"; interrupts = <1 {PMU_INTERRUPT} 4 &big>; }};
    }};""", partitioned=True)
    boot = rack.boot("""
        cat /sys/bus/event_source/devices/armv8_cortex_a*/cpus
        start_agent --frequency 499 --event cycles,r11,armv8_cortex_a72/cpu_cycles/
        taskset -c 0 tasks name little 0.5
        taskset -c 1 tasks name big 0.5
        stop_agent
    """, kernel=kernel, qemu_flags=flags)
    assert boot.output == "0\n1\n"
    for cpu, comm in enumerate(["little", "big"]):
        rows = [row for row in boot.profile("--comm", comm) if through("first_act")(row)]
        assert {(row["cpu"], row["event"]) for row in rows} == {(cpu, "cycles")} and samples(rows) > 20
        counted = totals(boot.rows("counters", "--cpu", cpu))
        assert counted.keys() == {"cycles", "r11"} | ({"armv8_cortex_a72/cpu_cycles/"} if comm == "big" else set())
        assert min(counted.values()) > 0.5e9


@pytest.mark.parametrize("wiring", ["/delete-property/ interrupts", f"interrupts = <1 {PMU_INTERRUPT - 1} 4>"], ids=["none", "the wrong one"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_a_pmu_without_its_overflow_interrupt_falls_back_to_cpu_clock_and_says_so(rack, lab, kernel, wiring):
    flags = device_tree(lab.folder, f"/ {{ pmu {{ {wiring}; }}; }};")
    boot = rack.boot("start_agent --frequency 499; split 0.5; stop_agent", kernel=kernel, qemu_flags=flags)
    rows = [row for row in boot.profile() if through("run_round")(row)]
    assert {row["event"] for row in rows} == {"cpu-clock"} and samples(rows) > 20
    assert "pmu" in boot.limitations() and boot.log.count("doing without sampling on hardware cycles") == 1


def test_a_pmu_that_refuses_exclude_bits_is_sampled_without_them_and_the_agent_says_so(rack):
    """QEMU's PMU takes them, so a filter does the refusing."""
    boot = rack.boot("""
        AGENT_PREFIX="env REFUSE_EXCLUDE=1 old_kernel" start_agent --frequency 499 --sample-event cycles:u --event cycles:k,cpu_cycles
        split 0.5
        stop_agent
    """, cpus=1)
    rows = [row for row in boot.profile() if through("run_round")(row)]
    assert {row["event"] for row in rows} == {"cycles"} and samples(rows) > 20
    assert boot.log.count("cycles drives sampling in place of cycles:u") == 1
    assert totals(boot.rows("counters")).keys() == {"cpu_cycles"} and "cycles:k is left out" in boot.log
