"""Where today's kernels mislead: the sizes of modules, a level of paranoia that mainline lacks, and a PMU without NMIs."""

import json

import pytest
from board import add_module
from harness import samples

KERNEL = "aarch64-6.12"
SYS_ADMIN, PERFMON = 21, 38

# nls_cp936 is a page of code and 130K of tables. Its code takes the gap that crc7 leaves, just below pktgen's place. The
# pauses let the kernel free what a module needs only while it loads.
# Only pktgen's thread runs on the sampled CPU, since any address that is in no module has the list of them read again.
MODULES = """
taskset -p 2 $$ >/dev/null
echo 1 >/proc/sys/kernel/kptr_restrict
for step in "insmod /crc7.ko" "insmod /pktgen.ko" "rmmod crc7" "insmod /nls_cp936.ko" "rmmod pktgen"; do $step; sleep 0.2; done
send() {
    echo add_device lo >/proc/net/pktgen/kpktgend_0
    echo count 0 >/proc/net/pktgen/lo
    timeout 0.7 sh -c 'echo start >/proc/net/pktgen/pgctrl' || true
}
name_run neighbour; start_agent --frequency 499 --cpus 0
insmod /pktgen.ko
echo @step modules; cat /proc/modules; echo @step sending
send
stop_agent

echo rem_device_all >/proc/net/pktgen/kpktgend_0
mount --bind /mnt /sys/module/pktgen/sections
name_run sectionless; start_agent --frequency 499 --cpus 0
send
stop_agent
"""

RIGHTS = f"""
try() {{
    echo "@step $1"
    run_as 1000 "$2" perfmote run --output /dev/null --state-dir /var/lib/plain --duration 100ms --unwind fp 2>&1 | tail -n 1
    run_as 1000 "$2" perfmote check --json | head -n 1
}}
mkdir /var/lib/plain; chown 1000 /var/lib/plain
echo @step default; cat /proc/sys/kernel/perf_event_paranoid
try perfmon {PERFMON}
try admin {SYS_ADMIN}
echo 2 >/proc/sys/kernel/perf_event_paranoid
try perfmon_at_2 {PERFMON}
try nothing_at_2 ""
"""

# Debian builds no kernel with pseudo-NMIs, so the log of one that has them is made by hand.
NMIS = """
nmi() { echo "@step $1"; perfmote check --json | grep pmu_nmi; }
nmi ignored
echo '6,1,1,-;hw perfevents: enabled with armv8_pmuv3 PMU driver, 7 counters available, using NMIs' >/tmp/log
mount --bind /tmp/log /dev/kmsg
nmi granted
echo quiet >/tmp/cmdline
mount --bind /tmp/cmdline /proc/cmdline
: >/tmp/log
nmi unasked
"""


@pytest.fixture(scope="module")
def boot(rack):
    modules = {}
    for name in "crc7", "pktgen", "nls_cp936":
        add_module(modules, KERNEL, name)
    return rack.boot(MODULES + RIGHTS + NMIS, kernel=KERNEL, cmdline="irqchip.gicv3_pseudo_nmi=1",
                     files={f"/{name}.ko": image for name, image in modules.items()})


@pytest.mark.parametrize("run", ["neighbour", "sectionless"])
def test_a_module_within_the_listed_range_of_another_keeps_its_frames(boot, run):
    listed = {words[0]: (int(words[5], 16), int(words[1])) for words in map(str.split, boot.steps()["modules"].splitlines())}
    assert 0 < listed["pktgen"][0] - listed["nls_cp936"][0] < listed["nls_cp936"][1], "the overlap was not staged"
    rows = boot[run].profile("--lines")

    def in_module(name):
        return samples(rows, lambda row: name in {frame["module"] for frame in row["frames"]})

    assert in_module("nls_cp936") == 0 and in_module("pktgen") > 10
    assert samples(rows, lambda row: "[kernel]" in row["stack"]) < 0.1 * in_module("pktgen")


def test_a_kernel_thread_that_starts_after_the_agent_has_its_own_name(boot):
    assert samples(boot["neighbour"].profile("--comm", "kpktgend_0")) > 10


def outcome(boot, step):
    """The last line of a run's log, and what `check` says of sampling."""
    log, check = boot.steps()[step].splitlines()
    return log, json.loads(check)


def test_at_debians_default_paranoia_cap_perfmon_is_refused_and_told_what_would_do(boot):
    assert boot.steps()["default"] == "3\n"
    log, check = outcome(boot, "perfmon")
    assert not check["supported"] and check["remedy"] in log
    assert "CAP_PERFMON is not enough" in log and "grant CAP_SYS_ADMIN" in log and "set that to 2" in log


@pytest.mark.parametrize("step", ["admin", "perfmon_at_2"])
def test_each_remedy_for_that_works(boot, step):
    log, check = outcome(boot, step)
    assert "stopped" in log and check["supported"]


def test_at_mainlines_default_paranoia_the_lesser_capability_is_asked_for(boot):
    log, check = outcome(boot, "nothing_at_2")
    assert "grant CAP_PERFMON" in log and "CAP_SYS_ADMIN" not in log and not check["supported"]


def test_check_says_whether_cycles_sees_code_with_interrupts_off(boot):
    found = {step: json.loads(boot.steps()[step]) for step in ("ignored", "granted", "unasked")}
    assert {step: feature["supported"] for step, feature in found.items()} == {"ignored": False, "granted": True, "unasked": False}
    assert "CONFIG_ARM64_PSEUDO_NMI" in found["unasked"]["remedy"]
