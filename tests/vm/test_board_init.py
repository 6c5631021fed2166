"""What board/ gives a firmware: the BusyBox script, the appliance's config and the kernel's options."""

import re

import pytest
from board import BOARDS, GUEST_COLLECTOR, X86_KERNEL
from harness import ROOT, samples
from packages import assert_the_split_is_named


def config(example):
    """For the rack's collector, which has no TLS. At the router's max-rate, the kernel's symbols would outlast a stop."""
    text = re.sub(r"(?m)^(collector|token-file|ca|max-rate) =.*\n", "", (ROOT / f"board/{example}.conf").read_text())
    return f"collector = http://{GUEST_COLLECTOR}\ncpu-limit = off\n{text}"


def firmware(example):
    return {
        "/etc/init.d/S90perfmote": ROOT / "board/busybox-init.sh",
        "/etc/default/perfmote": "PROGRAM=/bin/perfmote\n",
        "/etc/perfmote.conf": config(example),
        "/var/run/.keep": "",
    }


@pytest.fixture(scope="module")
def router(rack):
    return rack.boot("""
        step() { echo "@step $1"; /etc/init.d/S90perfmote "$2" 2>&1 && echo "exit 0" || echo "exit $?"; }
        logged() { until grep -qs "$1" /tmp/messages; do sleep 0.1; done; }
        hostname "$BOARD"
        syslogd -O /tmp/messages
        step absent status
        step too-early reload
        cp /etc/perfmote.conf /tmp/good
        echo 'frequncy = 9' >/etc/perfmote.conf
        step misspelt start
        : >/etc/perfmote.conf
        step unconfigured start
        cp /tmp/good /etc/perfmote.conf
        sleep 600 & echo $! >/var/run/perfmote.pid
        step stale stop
        kill $!
        step start start; logged ready
        step again start
        step running status
        echo 'site = north' >>/etc/perfmote.conf
        step reload reload; logged reloaded
        split 2
        step stop stop
        step stopped status
        echo "@step left"; pidof perfmote || find /var/run -name 'perfmote*'
    """, memory_mb=64, files=firmware("router"))


def test_the_busybox_script_starts_reports_reloads_and_stops_a_64_mb_router(router):
    said = router.steps()
    assert said["start"] == "perfmote started\nexit 0\n" and said["again"] == "perfmote is already running\nexit 0\n"
    assert "samples_seen" in said["running"] and said["running"].endswith("exit 0\n")
    assert said["reload"] == "exit 0\n" and router.rows("devices")[0]["labels"]["site"] == "north"
    assert said["stop"] == said["stale"] == "perfmote stopped\nexit 0\n" and said["left"] == ""
    assert said["absent"] == said["stopped"] == "perfmote is not running\nexit 3\n"
    health = router.health()
    assert (health["runs_unclean"], health["runs_live"], health["memory_budget_bytes"]) == (0, 0, 4 << 20)
    assert_the_split_is_named(router)


@pytest.mark.parametrize("step, cause", [
    ("misspelt", "did you mean 'frequency'"), ("unconfigured", "it exited at once"), ("too-early", "not running; start it")])
def test_the_busybox_script_says_why_it_fails(router, step, cause):
    assert cause in router.steps()[step] and router.steps()[step].endswith("exit 1\n")


def test_the_appliance_leaves_its_data_plane_alone(rack):
    boot = rack.boot("""
        ip link set eth0 down; ip link set eth0 name mgmt0; ip link set mgmt0 up
        start_agent --config /etc/perfmote.conf
        taskset -c 2 tasks name data-plane 0.3
        taskset -c 1 tasks name control-plane 0.5
        stop_agent
    """, cpus=3, cmdline="isolcpus=2 nohz_full=2 rcu_nocbs=2", files=firmware("appliance"))
    assert samples(boot.profile("--comm", "control-plane")) and not boot.profile("--idle", "--cpu", 2)


def test_the_boards_kernels_have_every_option_of_the_fragment():
    wanted = set(re.findall(r"(?m)^[^#\n].*", (ROOT / "board/kernel.config").read_text()))
    lacking = {kernel: wanted - set((BOARDS / kernel / "config").read_text().splitlines()) for kernel in ("aarch64-6.1", X86_KERNEL)}
    nmi = "CONFIG_ARM64_PSEUDO_NMI=y"  # Debian leaves it off
    assert lacking == {"aarch64-6.1": {"CONFIG_UNWINDER_ORC=y", nmi}, X86_KERNEL: {"CONFIG_ARM_PMU=y", "CONFIG_HW_PERF_EVENTS=y", nmi}}
