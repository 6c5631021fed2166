"""Processes by their names, their memory, OOM kills and the box's vitals, against /proc."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest
import wire
from harness import CPUS, WORKLOADS, Cgroups, eventually, run, samples

DAEMON = "a-daemon-with-a-long-name"
MIB = 1 << 20


def rss_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def line_of(rows, pid):
    (row,) = [row for row in rows if row["pid"] == pid and row["process"] not in ("sh", "python3")]
    return row


@pytest.fixture
def memory_cgroups(lab):
    cgroups = Cgroups.find("cgroup", "memory") or Cgroups.find("cgroup2", "rw")
    path = cgroups and cgroups.make("leaker")
    try:
        limits = [file for name in ("memory.limit_in_bytes", "memory.max") if cgroups and (file := cgroups.folder(path) / name).exists()]
        if not limits:
            pytest.skip("this machine gives a new cgroup no memory controller")
        limits[0].write_text("50M")
        yield cgroups, path
    finally:
        lab.close()
        if cgroups:
            cgroups.close()


def test_a_process_is_found_by_its_full_name_whatever_its_threads_are_called(lab):
    program = shutil.copy(WORKLOADS / "swell", lab.folder / DAEMON)
    script = lab.folder / "a-script-with-a-long-name.sh"
    script.write_text("#!/bin/sh\nwhile :; do :; done\n")
    script.chmod(0o755)
    before = lab.start(program, 200000, 2000), lab.start(script)
    time.sleep(0.1)
    agent = lab.agent("--frequency", "999", "--interval", "500ms")
    after = lab.start(program, 100000, 100), lab.start(script)
    after[0].stdout.readline()
    time.sleep(0.5)
    agent.stop()
    rows = agent.profile("--process", DAEMON)
    assert {row["pid"] for row in rows} == {before[0].pid, after[0].pid} and "event-loop" in {row["comm"] for row in rows}
    assert samples(agent.profile("--pid", after[0].pid), lambda row: row["process"] == DAEMON) == samples(rows, lambda row: row["pid"] == after[0].pid)
    assert {row["pid"] for row in agent.profile("--process", script.name)} == {before[1].pid, after[1].pid}


def test_short_lived_processes_keep_their_names_and_do_not_fill_the_tables(lab):
    agent = lab.agent("--frequency", "1999")
    run("sh", "-c", "for i in $(seq 600); do /bin/true; done")
    agent.stop()
    pids = {row["pid"] for row in agent.profile("--process", "true")}
    assert None in pids and 8 <= len(pids) <= 24
    assert "--process finds them" in agent.text("profile", "--pid", max(pids - {None}))


def test_the_fastest_growing_comes_first_in_either_store_and_after_a_roll_up(lab, store, v2):
    large = lab.start(WORKLOADS / "swell", 300000, 0)
    large.stdout.readline()
    path = v2.make("growing")
    agent = lab.agent("--interval", "500ms", "--frequency", "499")
    leaker = lab.start(*v2.entering(path), shutil.copy(WORKLOADS / "swell", lab.folder / DAEMON), 200000, 1500)
    run(WORKLOADS / "split", 1)
    leaker.stdout.readline()
    agent.stop()
    store.put(agent.output.read_bytes())
    for _ in range(2):
        rows = store.rows("processes")
        own = line_of(rows, leaker.pid)
        assert own["process"] == DAEMON and own["rss_bytes"] == pytest.approx(rss_bytes(leaker.pid), abs=MIB)
        assert own["rss_growth_bytes"] == pytest.approx(own["rss_bytes"], abs=2 * MIB) and rows.index(own) < rows.index(line_of(rows, large.pid))
        assert line_of(rows, large.pid)["rss_bytes"] > 290 * MIB and abs(line_of(rows, large.pid)["rss_growth_bytes"]) < MIB
        (busy,) = [row for row in rows if row["process"] == "split"]
        assert busy["load"] * store.rows("fleet")[0]["device_ns"] == pytest.approx(1e9, rel=0.1)
        assert rows[-1]["process"] == "[other]" and len(rows) < 80 and sum(row["load"] for row in rows) == pytest.approx(store.rows("fleet")[0]["load"])
        (cgroup,) = store.rows("processes", "--scope", "cgroup", "--cgroup", path)
        assert cgroup["rss_bytes"] == cgroup["rss_growth_bytes"] == own["rss_bytes"]
        if "--data" in store.flags:
            store.compact("--keep-detail", "0")


def test_an_oom_kill_names_its_victim_and_is_told_once(lab, memory_cgroups):
    cgroups, path = memory_cgroups
    flags = "--output", lab.folder / "out", "--state-dir", lab.folder / "state", "--interval", "1s"
    program = shutil.copy(WORKLOADS / "swell", lab.folder / DAEMON)
    agent = lab.agent(*flags)
    agent.flags = "--file", lab.folder / "out"
    first = lab.start(*cgroups.entering(path), program, 100000, 5000)
    assert first.wait(60) == -signal.SIGKILL
    (kill,) = eventually(lambda: agent.rows("events", "--pid", first.pid))
    assert (kill["kind"], kill["process"], kill["comm"], kill["missed"]) == ("oom_kill", DAEMON, "event-loop", False)
    assert kill["cgroup"] in (path, None) and len(kill["largest"]) == 5  # the kernel limits the rate of its reports
    assert eventually(lambda: line_of(agent.rows("processes"), first.pid)["rss_growth_bytes"] > 45 * MIB)
    assert line_of(agent.rows("processes"), first.pid)["rss_growth_bytes"] == pytest.approx(50 * MIB, rel=0.1)

    os.killpg(agent.process.pid, signal.SIGKILL)
    second = lab.start(*cgroups.entering(path), program, 100000, 0)
    second.wait(60)
    lab.agent(*flags).stop()
    kills = [row for row in agent.rows("events") if row["kind"] == "oom_kill" and row["pid"] in (first.pid, second.pid)]
    assert [(row["pid"], row["missed"]) for row in kills] == [(first.pid, False), (second.pid, True)] and kills[1]["killed"] < kills[1]["time"]


def test_vitals_are_the_kernels_and_what_it_lacks_is_absent(lab):
    def busy_seconds():
        lines = [line.split() for line in Path("/proc/stat").read_text().splitlines() if line.startswith(f"cpu{CPUS[0]} ")]
        return time.monotonic() - sum(int(lines[0][column]) for column in (4, 5, 8)) / 100

    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--interval", "500ms", "--cpus", CPUS[0], "--device", "box")
    before = busy_seconds()
    run("taskset", "-c", CPUS[0], WORKLOADS / "split", 1)
    time.sleep(1)
    busy = busy_seconds() - before
    agent.stop()
    rows = collector.rows("vitals")
    assert sum(row["cpu_load"] * row["span_ns"] for row in rows) / 1e9 == pytest.approx(busy, abs=0.15)
    memory = dict(re.findall(r"(\w+): +(\d+) kB", Path("/proc/meminfo").read_text()))
    assert rows[-1]["memory_total_bytes"] == int(memory["MemTotal"]) << 10
    assert rows[-1]["memory_available_bytes"] == pytest.approx(int(memory["MemAvailable"]) << 10, rel=0.1)
    has_sensor = any(Path("/sys/class").glob("thermal/thermal_zone*/temp")) or any(Path("/sys/class").glob("hwmon/*/temp1_input"))
    assert has_sensor or "temperature_celsius" not in rows[0]
    assert ("cpu_frequency_hz" in rows[0]) == Path(f"/sys/devices/system/cpu/cpu{CPUS[0]}/cpufreq/scaling_cur_freq").exists()
    text = wire.request(collector, "GET", "/metrics")[1].decode()
    for family in "cpu_load", "memory_available_bytes", "packet_rate", "drop_rate", "process_resident_bytes":
        assert f'\nperfmote_device_{family}{{device="box"' in text


def test_sensors_and_clocks_are_read_from_sysfs(lab):
    """This machine has neither, so they are files in a mount namespace."""
    made = """mount -t tmpfs none /sys/class; mount -t tmpfs none /sys/devices/system/cpu/cpu0; cd /sys/class
        mkdir -p thermal/thermal_zone0 thermal/thermal_zone1 thermal/thermal_zone2 /sys/devices/system/cpu/cpu0/cpufreq
        echo 48250 >thermal/thermal_zone0/temp; echo 61500 >thermal/thermal_zone1/temp; echo 2147483 >thermal/thermal_zone2/temp
        echo 1200000 >/sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq; exec "$@" """
    agent = lab.agent("--cpus", "0", prefix=("unshare", "--mount", "sh", "-ec", made, "sh"))
    agent.stop()
    (row,) = agent.rows("vitals")
    assert (row["temperature_celsius"], row["cpu_frequency_hz"]) == (61.5, 1.2e9)
