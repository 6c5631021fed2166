"""The units, the procd script and the example configs, as far as they can be checked without booting."""

import json
import platform
import re
import shlex

import pytest
from harness import AGENT, CACHE, ROOT, run
from packages import DEBS, PROGRAMS

BUSYBOX = CACHE / f"boards/busybox-{platform.machine()}/busybox"
PROCD_CALLS = "procd_open_instance", "procd_set_param", "procd_close_instance", "procd_send_signal"


@pytest.mark.parametrize("name, deb, exposure", zip(PROGRAMS, DEBS, (45, 20)), ids=PROGRAMS)
def test_systemd_takes_the_unit_and_finds_it_hardened(tmp_path, name, deb, exposure):
    run("dpkg-deb", "--extract", deb, tmp_path)
    unit = tmp_path / f"usr/lib/systemd/system/{name}.service"
    unit.write_text(unit.read_text().replace("=/usr/bin/", f"={tmp_path}/usr/bin/"))
    verdict = run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    assert name not in verdict.stdout + verdict.stderr
    run("systemd-analyze", "security", "--offline=yes", f"--threshold={exposure}", unit)


def test_the_unit_grants_every_capability_that_the_agent_keeps():
    kept = set(re.findall(r"CAPABILITY\((\w+)\)", (ROOT / "agent/confine/policy.c").read_text()))
    granted = re.findall(r"(?m)^CapabilityBoundingSet=(.*)", (ROOT / "board/perfmote.service").read_text())
    assert set(" ".join(granted).split()) == {f"CAP_{name}" for name in kept | {"CHOWN"}}


@pytest.mark.parametrize("example, budget_mb", [("router", 4), ("appliance", 8)])
def test_an_example_config_fits_its_budget_on_two_cpus(example, budget_mb):
    plan = json.loads(run(AGENT, "plan", "--json", "--config", ROOT / f"board/{example}.conf", "--cpus", "0-1").stdout)
    assert plan["memory_least_bytes"] <= plan["memory_budget_bytes"] == budget_mb << 20
    assert f"model={example}" in plan["labels"]


def procd_calls(action, config, status=0):
    """There is no procd here: its functions are stand-ins that print their arguments."""
    stand_ins = "".join(f'{name}() {{ echo {name} "$@"; }}\n' for name in PROCD_CALLS)
    script = f'{stand_ins}. "$1"; PROGRAM=$2 CONFIG=$3; {action}'
    result = run(BUSYBOX, "sh", "-c", script, "sh", ROOT / "board/openwrt-init.sh", AGENT, config, status=status)
    return [shlex.split(line) for line in result.stdout.splitlines()]


def test_the_procd_script_gives_a_command_that_runs_and_none_for_a_bad_config(lab):
    config = lab.folder / "perfmote.conf"
    config.write_text(f"output = {lab.folder}/box.pfm\nstate-dir = {lab.folder}/state\nduration = 200ms\n")
    first, *settings, last = procd_calls("start_service", config)
    assert (first, last) == (["procd_open_instance"], ["procd_close_instance"])
    parameters = {name: values for _, name, *values in settings}
    assert int(parameters["term_timeout"][0]) >= 45 and parameters["respawn"][2] == "0", "0 is for ever"
    run(*parameters["command"])
    assert (lab.folder / "box.pfm").stat().st_size
    assert procd_calls("reload_service", config) == [["procd_send_signal", "perfmote", "*", "HUP"]]
    config.write_text("frequncy = 9\n")
    assert procd_calls("start_service", config, status=2) == []
