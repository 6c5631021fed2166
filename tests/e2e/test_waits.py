"""Where threads wait, against the programs' own clocks."""

import os
import shutil
import socket
import tempfile
import time
from collections import Counter

import pytest
from clickhouse import free_ports
from harness import AGENT, CPUS, WORKLOADS, cpu_seconds, eventually, least_memory, memory_of, run
from peers import NGINX
from troubles import NAME, figures, start, weight


def waits(source, *filters):
    return source.profile("--event", "wait", *filters)


def test_a_lock_comes_first_with_its_true_time_in_a_process_that_starts_later(lab, store):
    agent = lab.agent("--waits", NAME, "--interval", "1s")
    locked, napped = figures(start(lab, "lock", 6))
    agent.stop()
    store.put(agent.output.read_bytes())
    rows = [row for row in waits(store) if "main" in row["stack"]]
    assert "take_lock" in max(rows, key=lambda row: row["weight"])["stack"]
    assert weight(rows, "take_lock") / 1e9 == pytest.approx(locked, rel=0.05)
    assert weight(rows, "nap_often") / 1e9 == pytest.approx(napped, rel=0.2)
    assert weight(waits(store, "--state", "sleeping"), "take_lock") > 0.9 * weight(rows, "take_lock")
    assert weight(waits(store, "--cgroup", "/"), "[truncated]") < 0.02 * weight(rows) and {row["process"] for row in rows} == {NAME}
    assert store.health()["streams"]["wait"]["samples_stored"] > 300


def test_a_wait_from_before_the_agent_counts_in_each_interval(lab):
    figures(start(lab, "spike", 0))
    agent = lab.agent("--waits", NAME, "--interval", "500ms")
    time.sleep(2.2)
    agent.stop()
    steps = agent.rows("timeline", "--event", "wait", "--step", "1s")
    assert len(steps) > 1 and {step["unit"] for step in steps} == {"threads"}
    assert [step["load"] for step in steps[:-1]] == pytest.approx([1] * (len(steps) - 1), abs=0.15)
    assert {row["state"] for row in waits(agent)} == {"sleeping"} and all("read" in row["stack"][-1] or "syscall" in row["stack"][-1] for row in waits(agent))


def test_a_thread_without_a_cpu_is_runnable(lab):
    agent = lab.agent("--waits", NAME)
    pinned = "taskset", "-c", CPUS[-1]
    lab.start(*pinned, WORKLOADS / "troubled", "spike", 5)
    (waited,) = figures(start(lab, "crowded", 5, pinned))
    agent.stop()
    assert weight(waits(agent, "--state", "runnable"), "compute") / 1e9 == pytest.approx(waited, rel=0.25)
    assert weight(waits(agent, "--state", "runnable"), "compute") > 0.95 * weight(waits(agent), "compute")


def test_a_sync_waits_for_the_disk(lab):
    """With its priority it never waits for a CPU, which on a busy machine would take far longer than the disk."""
    agent = lab.agent("--waits", NAME)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        figures(start(lab, "disk", 3, ("chrt", "--fifo", "1"), cwd=folder))
    agent.stop()
    if weight(waits(agent), "sync_file") < 0.5e9:
        pytest.skip("a sync in /var/tmp waits for nothing here")
    assert weight(waits(agent, "--state", "disk"), "sync_file") > 0.4 * weight(waits(agent), "sync_file")


def test_nginx_blocked_on_its_log(lab):
    (port,), log, name = free_ports(1), lab.folder / "access.log", f"nginx{os.getpid()}"
    os.mkfifo(log)
    (lab.folder / "nginx.conf").write_text(f"""daemon off; user root; pid {lab.folder}/pid; events {{}}
        http {{ access_log {log}; {"".join(f"{kind}_temp_path {lab.folder}/{kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))}
            server {{ listen 127.0.0.1:{port}; return 204; }} }}""")
    reader = os.open(log, os.O_RDONLY | os.O_NONBLOCK)
    agent = lab.agent("--waits", name)
    lab.start(shutil.copy(NGINX, lab.folder / name), "-e", "stderr", "-c", lab.folder / "nginx.conf")
    eventually((lab.folder / "pid").exists)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(f"GET /{'x' * 900} HTTP/1.1\r\nHost: box\r\n\r\n".encode() * 100)
        time.sleep(2)
    agent.stop()
    os.close(reader)
    master = int((lab.folder / "pid").read_text())
    leaves = Counter()
    for row in waits(agent):
        leaves[row["stack"][-1]] += row["weight"] * (row["pid"] != master and "epoll" not in row["stack"][-1])
    assert "write" in leaves.most_common(1)[0][0] and leaves.most_common(1)[0][1] > 1.7e9
    assert any("ngx_http_free_request" in row["stack"] and "main" in row["stack"] for row in waits(agent))


def test_a_flood_of_switches_costs_no_more_samples_or_memory(lab):
    """About 20 looks at each thread make up the total, whose standard error is then up to a sixth."""
    agent = lab.agent("--waits", NAME, "--memory", "4M")
    pids = agent.pids()
    began = time.monotonic()
    chatter = start(lab, "chatter", 60, ("taskset", "-c", CPUS[-1]))
    time.sleep(3)
    assert memory_of(pids) <= 4 << 20
    off_cpu = 2 * (time.monotonic() - began) - cpu_seconds(chatter.pid)
    chatter.kill()
    agent.stop()
    assert agent.health()["streams"]["wait"]["samples_seen"] < 350 and agent.health()["memory_peak_bytes"] <= 4 << 20
    assert weight(waits(agent)) / 1e9 == pytest.approx(off_cpu, rel=0.5)


def test_a_budget_without_room_leaves_it_out_and_says_so():
    plan = run(AGENT, "plan", "--waits", "x", "--unwind", "fp", "--memory", least_memory("--unwind", "fp")).stdout
    assert "no room for waits" in plan


def test_threads_past_the_rings_take_turns_and_their_time_stays_true(lab):
    agent = lab.agent("--waits", NAME, "--memory", "4M")
    (napped,) = figures(start(lab, "throng", 5))
    agent.stop()
    assert weight(waits(agent), "clock_nanosleep") / 1e9 == pytest.approx(napped, rel=0.1) and napped > 900
    assert weight(waits(agent), "nap_in_throng") / 1e9 > 0.8 * napped, "until its next switch, a thread that gets a ring has only its leaf"
    assert "threads" not in agent.rows("devices")[0]["limitations"] and agent.health()["memory_peak_bytes"] <= 4 << 20
