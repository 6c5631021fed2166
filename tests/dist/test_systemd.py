"""The packages on a board that boots a minimal Debian 12, with systemd and their Depends and nothing more."""

import hashlib
import platform
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from board import BOARDS
from harness import ROOT, run, totals
from packages import DEBS, assert_the_split_is_named
from programs import counts

HERE = Path(__file__).resolve().parent
UNIT = """
[Service]
ExecStart=/bin/sh -c 'echo @begin; sh -ec ". /helpers.sh; . /script"; echo "@end $$?"; stty -F /dev/console onlcr; systemctl reboot -ff'
StandardOutput=tty
"""


def debian_disk():
    """Made once for each set of dependencies."""
    depends = ",".join(run("dpkg-deb", "--field", deb, "Depends").stdout for deb in DEBS)
    packages = ",".join(sorted({"systemd", *(entry.split()[0] for entry in depends.split(","))}))
    disk = BOARDS / f"debian-{hashlib.sha256(packages.encode()).hexdigest()[:12]}.ext4"
    if not disk.exists():
        mirror = run(ROOT / "scripts/debian-mirror.sh").stdout.strip()
        with tempfile.TemporaryDirectory(dir=BOARDS) as folder:
            subprocess.run(["mmdebstrap", "--variant=essential", f"--include={packages}", "bookworm", f"{folder}/root", mirror], check=True)
            run("mkfs.ext4", "-d", f"{folder}/root", f"{folder}/disk", "512M")
            Path(folder, "disk").rename(disk)
    return disk


@pytest.fixture(scope="module")
def boot(rack):
    drive = "-drive", f"if=none,id=disk,format=raw,snapshot=on,file={debian_disk()}", "-device", "virtio-blk-pci,drive=disk"
    files = {"/init": HERE / "debian-init.sh", "/added/etc/systemd/system/steps.service": UNIT,
             **{f"/added/debs/{deb.name}": deb for deb in DEBS}}
    return rack.boot((HERE / "systemd-steps.sh").read_text(), timeout_s=900, kernel=f"{platform.machine()}-6.1", memory_mb=768,
                     modules=("virtio_pci", "virtio_blk"), qemu_flags=drive, files=files,
                     cmdline="systemd.unit=steps.service systemd.show_status=no")


@pytest.fixture(scope="module")
def said(boot):
    return boot.steps()


def test_installing_starts_nothing_and_an_unconfigured_agent_is_not_restarted(said):
    assert said["installed"].split() == ["disabled", "disabled", "inactive", "inactive"]
    assert {"ExecMainStatus=2", "NRestarts=0", "SubState=failed"} <= set(said["unconfigured"].split())


def test_the_hardening_costs_the_agent_no_feature(boot, said):
    confined = boot["confined"]
    assert confined.limitations() == boot["unconfined"].limitations() <= {"pmu"}
    assert_the_split_is_named(confined)
    assert {row["cgroup"] for row in confined.profile("--function", "heavy")} == {"/system.slice/work.service"}
    assert any("do_syscall_64" in row["stack"] or "el0_svc" in row["stack"] for row in confined.profile())
    assert totals(confined.rows("counters", "--cgroup", "/system.slice/work.service"))["context-switches"]
    assert counts(confined, "known")["runs"]["value"] == 500
    assert said["confined"] == "courier perfmote\n"
    assert not re.search(r"cannot (ask|give|write)|has died|killed|SIGSYS", said["log"]), said["log"]


def test_a_reload_is_applied_and_a_stop_is_clean(boot):
    assert boot["confined"].rows("devices")[0]["labels"] == {"site": "north"}
    health = boot["confined"].health()
    assert (health["runs_live"], health["runs_unclean"]) == (0, 0)


def test_the_spool_outlasts_a_restart_and_the_collectors_unit_serves_it_with_lines(said):
    assert said["spooled"] == "perfmote\n"
    assert re.search(r";run_round \(split.c:\d+\);heavy \(split.c:\d+\) \d+", said["served"])
    assert said["log"].split()[:4].count("Result=success") == said["log"].split()[:4].count("NRestarts=0") == 2


def test_an_upgrade_restarts_the_agent_and_a_purge_keeps_only_the_store(said):
    before, after = map(int, said["upgraded"].split())
    assert 0 < before < after
    assert said["purged"].split() == ["inactive", "/var/lib/perfmote-collector"]
