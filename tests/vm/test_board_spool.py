"""The spool on an arm64 board, under seccomp, with a clock that was never set."""

import time
from datetime import datetime

import pytest
from board import OLD_KERNEL


@pytest.mark.parametrize("kernel", [OLD_KERNEL, "aarch64-6.1"])
def test_a_box_in_1970_spools_to_its_cap_and_is_dated_right_when_the_uplink_returns(rack, kernel):
    began = time.time()
    boot = rack.boot("""
        date -s @100 >/dev/null
        ip link set lo up
        reachable=$COLLECTOR
        COLLECTOR=http://127.0.0.1:1
        start_agent --interval 100ms --spool-size 32K
        until perfmote status | grep -q 'batches_evicted *[1-9]'; do split 0.3; done
        stop_agent
        COLLECTOR=$reachable
        start_agent --frequency 1
        stop_agent
    """, kernel=kernel)
    health = boot.health()
    assert "the spool is RAM" in boot.log and "cannot write" not in boot.log
    assert (health["runs"], health["runs_unclean"]) == (2, 0)
    assert health["samples_stored"] and health["dropped"]["spool_full"]
    (device,) = boot.rows("devices")
    assert not device["time_uncertain"] and datetime.fromisoformat(device["last_seen"]).timestamp() > began - 60
    assert boot.health("--from", "1h")["samples_stored"] == health["samples_stored"]
