"""Batches reach the collector or the file once, or are counted."""

import os
import re
import signal
import time
from collections import Counter
from datetime import datetime

import pytest
import wire
from harness import AGENT, WORKLOADS, Source, eventually, run, samples, through
from outages import closed_port, middlebox, verdict  # noqa: F401


def test_an_outage_that_fits_the_queue_loses_nothing(lab, closed_port):
    agent = lab.agent("--collector", f"http://localhost:{closed_port}", "--interval", "200ms", "--spool-size", "0")
    run(WORKLOADS / "split", 1)
    eventually(lambda: not agent.status()["delivering"])
    status = agent.status()
    assert (status["delivering"], status["samples_delivered"]) == (False, 0)
    assert status["samples_pending"] == status["samples_seen"] > 0 and "refused" in status["trouble"]
    collector = lab.collector(port=closed_port)
    agent.stop()
    health = collector.health()
    assert (health["samples_dropped"], health["batches_missing"]) == (0, 0)
    assert samples(collector.profile(), through("run_round", "heavy")) > 40
    assert agent.log.count("cannot deliver") == 1


def test_what_overflows_the_queue_is_counted_and_the_newest_is_kept(lab, closed_port):
    agent = lab.agent("--collector", f"http://127.0.0.1:{closed_port}", "--interval", "200ms", "--frequency", "5000", "--memory", "3M",
                      "--spool-size", "0")
    maze = lab.start(WORKLOADS / "tasks", "maze", 100)
    eventually(lambda: agent.status()["dropped"].get("queue_full"), 90)
    maze.kill()
    run(WORKLOADS / "split", 0.2)
    collector = lab.collector(port=closed_port)
    agent.stop()
    health = collector.health()
    assert health["dropped"]["queue_full"] > 0 and "batch_missing" not in health["dropped"]
    assert health["batches_missing"] > 0
    assert f"{health['samples_seen']} samples seen, {health['samples_stored']} delivered" in agent.log
    assert samples(collector.profile(), through("run_round")) > 500


def test_stopping_with_neither_a_collector_nor_a_spool_says_what_is_lost(lab, closed_port):
    result = run(AGENT, "run", "--collector", f"http://127.0.0.1:{closed_port}", "--duration", "300ms", "--state-dir", lab.folder,
                 "--spool-size", "0")
    seen, lost = re.search(r"(\d+) samples seen, 0 delivered, 0 dropped, and (\d+) lost now", result.stderr).groups()
    assert seen == lost


def test_a_collector_that_hangs_stalls_neither_sampling_nor_the_exit(lab):
    collector = lab.collector()
    collector.process.send_signal(signal.SIGSTOP)
    agent = lab.agent("--collector", collector.url, "--interval", "100ms", "--frequency", "1999", "--spool-size", "2M")
    run(WORKLOADS / "split", 1.5)
    status = agent.status()
    assert status["samples_seen"] > 2000 and status["samples_dropped"] == 0
    agent.stop()
    seen, spooled = re.search(r"(\d+) samples seen, 0 delivered, 0 dropped, and (\d+) spooled", agent.log).groups()
    assert seen == spooled


def test_only_an_acknowledgement_counts_and_a_lost_one_stores_nothing_twice(lab, middlebox):
    middlebox.script += [(200, b"<html>Welcome to the hotel</html>"), "lose the answer", (429, b"later"), None, "lose the answer"]
    agent = lab.agent("--collector", middlebox.url, "--interval", "500ms", "--spool-size", "2M")
    run(WORKLOADS / "split", 0.5)
    eventually(lambda: not middlebox.script)
    agent.stop()
    times, bodies = zip(*middlebox.requests)
    assert len(set(bodies[:4])) == 1 and times[3] - times[2] >= 2
    health = middlebox.collector.health()
    assert (health["samples_dropped"], health["batches"]) == (0, len(set(bodies)))
    assert "without an acknowledgement" in agent.log
    assert samples(middlebox.collector.profile(), through("heavy")) > 10


def test_a_batch_that_is_refused_for_good_is_counted_and_the_rest_go_on(lab, middlebox):
    refused = []

    def refuse_the_first_samples(body):
        (batch,) = wire.split(body)
        if batch.kind == wire.MEASUREMENTS and batch.items and not refused:
            refused.append(batch)
            return verdict(400, b"no \x1b[2J")(body)

    middlebox.habit = refuse_the_first_samples
    agent = lab.agent("--collector", middlebox.url, "--interval", "200ms")
    run(WORKLOADS / "split", 0.5)
    agent.stop()
    health = middlebox.collector.health()
    assert health["dropped"] == {"collector_refused": refused[0].items}
    assert health["batches_missing"] == 1 and "400 no \\x1b[2J" in agent.log


def test_a_courier_that_dies_is_replaced_and_its_queue_counted(lab, closed_port):
    agent = lab.agent("--collector", f"http://127.0.0.1:{closed_port}", "--interval", "100ms", "--spool-size", "0")
    run(WORKLOADS / "split", 0.4)
    courier = agent.pids()[2]
    os.kill(courier, signal.SIGKILL)
    collector = lab.collector(port=closed_port)
    eventually(lambda: agent.pids()[2] != courier)
    agent.stop()
    assert collector.health()["dropped"].keys() == {"courier_restart"}


@pytest.mark.parametrize("victim", [0, 1], ids=["parent", "sampler"])
def test_a_killed_agent_leaves_no_process_and_shows_as_ended_uncleanly(lab, victim):
    agent = lab.agent("--interval", "100ms")
    pids = agent.pids()
    eventually(lambda: agent.status()["samples_delivered"])
    os.kill(pids[victim], signal.SIGKILL)
    assert agent.process.wait(10) != 0
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in pids))
    assert agent.health()["runs_unclean"] == 1


def test_a_table_is_sent_once_for_the_whole_fleet(lab, middlebox):
    lab.start(WORKLOADS / "split", 30)
    lab.start("dd", "if=/dev/urandom", "of=/dev/null")
    for device in "first", "second":
        run(AGENT, "run", "--collector", middlebox.url, "--device", device, "--duration", "1s", "--state-dir", lab.folder / "state")
    batches = (wire.split(body)[0] for body in {body for _, body in middlebox.requests})
    tables = Counter(batch.table_key for batch in batches if batch.kind == wire.SYMBOLS and batch.flags & wire.TABLE_END)
    assert set(tables.values()) == {1}
    rows = middlebox.collector.profile("--device", "second")
    assert samples(rows, through("heavy")) and samples(rows, through("vfs_read"))


def test_a_file_gets_each_table_once_even_across_runs(lab):
    path = lab.folder / "both.pfm"
    lab.start(WORKLOADS / "split", 30)
    run("strip", WORKLOADS / "split", "-o", lab.folder / "stripped")
    lab.start(lab.folder / "stripped", 30)
    for _ in range(2):
        run(AGENT, "run", "--output", path, "--duration", "600ms", "--interval", "100ms", "--state-dir", lab.folder / "state")
    tables = Counter(batch.table_key for batch in wire.split(path.read_bytes()) if batch.kind == wire.SYMBOLS and batch.flags & wire.TABLE_END)
    assert tables and set(tables.values()) == {1}
    assert Source("--file", path).health()["runs"] == 2


def test_a_full_disk_leaves_whole_batches_and_fails_the_run(lab):
    path = lab.folder / "small.pfm"
    result = run("prlimit", "--fsize=20000", AGENT, "run", "--output", path, "--duration", "500ms", "--interval", "100ms",
                 "--state-dir", lab.folder / "state", status=1)
    assert "File too large" in result.stderr
    assert wire.split(path.read_bytes())


def test_batches_can_go_through_a_pipe(lab):
    batches = run(AGENT, "run", "--output", "-", "--duration", "200ms", "--device", "piped", "--state-dir", lab.folder, text=False).stdout
    assert b'"device":"piped"' in Source("--file", "-").text("devices", "--json", input=batches, text=False)


def test_a_running_agent_is_live_and_its_time_is_the_collectors(lab):
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--interval", "100ms")
    eventually(lambda: collector.rows("devices"))
    assert (collector.health()["runs_live"], collector.health()["runs_unclean"]) == (1, 0)
    assert abs(datetime.fromisoformat(collector.rows("devices")[0]["last_seen"]).timestamp() - time.time()) < 10
    agent.stop(number=signal.SIGINT)
    assert collector.health()["runs_live"] == 0
