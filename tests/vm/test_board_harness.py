"""A board that goes wrong fails its test, and shows why."""

import pytest


def test_a_board_returns_its_scripts_output_and_status(rack):
    boot = rack.boot("cat /etc/greeting; nproc; grep -o probe=1 /proc/cmdline; (exit 3); echo unreached",
                     status=None, cpus=3, cmdline="probe=1", files={"/etc/greeting": "hello\n"})
    assert (boot.output, boot.status) == ("hello\n3\nprobe=1\n", 3)
