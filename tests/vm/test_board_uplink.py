"""TLS and confinement on ARM64, from a box that has just booted with no entropy and a clock at 1970, or at its newest file's date."""

import time
from types import SimpleNamespace

import pytest
from board import GUEST_COLLECTOR, Rack
from certificates import Authority
from harness import ROOT
from peers import Nginx

SCRIPT = f"""
date -s @100 >/dev/null
echo 10.0.2.100 collector >/etc/hosts
COLLECTOR=https://collector:{GUEST_COLLECTOR.split(":")[1]}

# Files that were copied while the clock was wrong have no date to go by.
touch /etc/* /bin/perfmote
start_agent --memory 2M --ca /etc/ca --cert /etc/cert --key /etc/key --interval 300ms --bind-device eth0 --dscp cs2
until perfmote status | grep -q '^samples_delivered *[1-9]'; do sleep 0.1; done
for pid in $(perfmote status | sed -n 's/^\\(sampler\\|courier\\)_pid *//p'); do
    echo $(grep -E '^(Uid|CapEff|Seccomp):' /proc/$pid/status | cut -f 2)
done
kill -HUP $agent_pid
until grep -q reloaded /tmp/agent.log; do sleep 0.1; done

# The newest file is from before the collector's certificate was renewed, and the clock is set by it.
reconnect() {{
    kill -HUP $agent_pid
    until [ $(grep -c reloaded /tmp/agent.log) = $1 ]; do sleep 0.1; done
}}
delivered() {{ perfmote status | grep ^samples_delivered; }}
touch -d @$(cat /etc/earlier) /etc/ca
date -s @$(cat /etc/earlier) >/dev/null
reconnect 2
for batch in 1 2; do
    before=$(delivered)
    while [ "$(delivered)" = "$before" ] && ! grep -q 'not valid before' /tmp/agent.log; do sleep 0.1; done
done
echo refused early: $(grep -c 'not valid before' /tmp/agent.log)

clock_in_step
reconnect 3
until grep -q 'not valid before' /tmp/agent.log; do sleep 0.1; done

touch -d @$(cat /etc/later) /etc/ca
kill -HUP $agent_pid
until grep -q 'expired on' /tmp/agent.log; do sleep 0.1; done
kill -KILL $agent_pid
test_filters >/tmp/filters 2>&1
grep -c ' OK ' /tmp/filters
"""


@pytest.fixture(scope="module")
def boot(rack, shared_lab):
    root = Authority(shared_lab.folder, days=(-1, 900))
    own = root.issue("board", days=(-1, 30))
    nginx = Nginx(shared_lab, rack.collector, root.issue("collector", days=(2, 30)),
                  settings=f"ssl_client_certificate {root.cert}; ssl_verify_client on;")
    files = {"/etc/ca": root.cert, "/etc/cert": own.cert, "/etc/key": own.key, "/etc/later": str(int(time.time()) + 60 * 86400),
             "/etc/earlier": str(int(time.time()) - 90 * 86400), "/bin/test_filters": ROOT / "build/aarch64/unit/test_filters"}
    behind_nginx = Rack(SimpleNamespace(port=nginx.port, flags=rack.collector.flags))
    behind_nginx.boots = 1000  # a device name that no other board has
    return behind_nginx.boot(SCRIPT, kernel="aarch64-5.10", files=files)


def test_a_clock_that_was_never_set_connects_and_still_notices_expiry(boot):
    assert boot.health()["samples_stored"] > 0
    assert "going by the date of /etc/ca" in boot.log


def test_a_renewed_certificate_is_too_early_only_once_a_time_daemon_vouches_for_the_clock(boot):
    assert "refused early: 0" in boot.output
    assert "is not valid before 20" in boot.log


def test_it_keeps_within_2m(boot):
    assert 0 < boot.health()["memory_peak_bytes"] <= 2 << 20


def test_both_children_are_confined_and_the_filters_refuse(boot):
    sampler, courier, _, filter_tests = boot.output.splitlines()
    assert sampler.split()[::2] == ["0", "2"] and courier.split() == ["65534", "0" * 16, "2"]
    assert filter_tests == "2"
