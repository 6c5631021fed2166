"""Packets, drops and the OOM killer on each kind of kernel, in a box that really runs out of memory."""

import re

import pytest
from board import ARMV7_KERNEL, OLD_KERNEL

# The datagrams come from a namespace, and find no socket.
SCRIPT = """
mount -t tracefs none /sys/kernel/tracing || true
ip link add lan type veth peer name veth1 2>/dev/null || ip link add lan type veth
peer=$(ip -o link | sed -n 's/.*: \\(veth[0-9]\\)@.*/\\1/p')
ip address add 10.77.1.1/24 dev lan; ip link set lan up
echo 1 >/proc/sys/net/ipv4/ip_forward
mkfifo /tmp/go
unshare -n sh -c "read go </tmp/go; ip address add 10.77.1.2/24 dev $peer; ip link set $peer up; ip route add default via 10.77.1.1
    datagrams 10.77.1.1 10 100; read go </tmp/go; datagrams 10.77.1.1 2000 2000; sleep 1000" &
sleep 0.5; ip link set "$peer" netns $!; echo >/tmp/go; sleep 1
start_agent --interval 1s --memory 4M
before=$(cat /sys/class/net/lan/statistics/rx_packets)
echo >/tmp/go; sleep 4
echo "@step received"; echo $(($(cat /sys/class/net/lan/statistics/rx_packets) - before))
echo "@step kill"
echo 1 >/proc/sys/vm/overcommit_memory
swell 400000 6000 </dev/null || true
for try in $(seq 60); do [ "$(grep -cw ready /tmp/agent.log)" -ge 2 ] || sleep 0.5; done
sleep 1.5
stop_agent
"""


@pytest.fixture(scope="module", params=[OLD_KERNEL, "aarch64-5.10", "aarch64-6.12", ARMV7_KERNEL])
def box(request, rack):
    boot = rack.boot(SCRIPT, kernel=request.param, modules=("veth",), cpus=1, memory_mb=192, cmdline="cma=0 ipv6.disable=1", timeout_s=90)
    boot.kernel = request.param
    return boot


def test_drops_have_what_the_kernel_can_say_of_them(box):
    expected = {OLD_KERNEL: {"reason": "udp_noports"},
                "aarch64-5.10": {"reason": "NOT_SPECIFIED", "interface": "lan", "function": "__udp4_lib_rcv"},
                "aarch64-6.12": {"reason": "NO_SOCKET", "interface": "lan", "function": "__udp4_lib_rcv"},
                ARMV7_KERNEL: {"reason": "NO_SOCKET", "function": "__udp4_lib_rcv"}}[box.kernel]
    assert [row["count"] for row in box.rows("drops") if expected.items() <= row.items()] == [2000], box.text("drops")
    (packets,) = box.rows("packets")
    assert packets["interfaces"]["lan"]["rx_packets"] == pytest.approx(int(box.steps()["received"]), abs=3) and packets["packets"] >= 2000


def test_the_agent_gives_way_comes_back_and_names_the_kills_that_it_missed(box):
    assert re.search("gave way. It starts again in 5s", box.log)
    kills = [row for row in box.rows("events") if row["kind"] == "oom_kill"]
    assert "perfmote" in {kill["comm"] for kill in kills[:-1]} and (kills[-1]["comm"], kills[-1]["missed"]) == ("event-loop", True)
    assert kills[0]["largest"][0]["process"] == "event-loop" and kills[-1]["rss_bytes"] > 60 << 20
    assert box.rows("processes")[0]["process"] == "swell"
    memory = [row["memory_available_bytes"] for row in box.rows("vitals")]
    assert min(memory) < max(memory) / 2
