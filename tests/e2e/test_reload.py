"""SIGHUP, and logging to syslog."""

import os
import re
import signal
import socket

import pytest
from harness import AGENT, Daemon, eventually
from peers import ConfiguredAgent, delivers, reload


def test_a_reload_changes_the_collector_the_labels_and_the_interval_and_names_what_it_cannot(lab):
    first, second = lab.collector("first"), lab.collector("second")
    agent = ConfiguredAgent(lab, f"collector = {first.url}\ninterval = 1h\nlabel = site=a\nmemory = 64M\n")
    pids = agent.pids()
    agent.config.write_text(f"collector = {second.url}\ninterval = 100ms\nlabel = site=b\nmemory = 32M\nfrequency = 5\n")
    assert "a restart is needed to change frequency, memory\n" in reload(agent)
    eventually(lambda: [row["labels"] for row in second.rows("devices")] == [{"site": "b"}])
    eventually(lambda: agent.status()["samples_delivered"] or second.health()["batches"] > 5)
    status = agent.status()
    assert (status["destination"], status["frequency"], status["memory_budget_bytes"]) == (second.url, 99, 64 << 20)
    assert agent.pids() == pids


@pytest.mark.parametrize("line, message", [
    ("frequncy = 5", "agent.conf:4: unknown key 'frequncy'"),
    ("token-file = /no/such/file", "cannot read /no/such/file"),
    ("dscp = 64", "agent.conf:4: dscp: '64' is not a code point"),
])
def test_a_bad_config_leaves_the_old_one_running_even_in_the_next_courier(lab, line, message):
    collector = lab.collector()
    agent = ConfiguredAgent(lab, f"collector = {collector.url}\ninterval = 100ms\nlabel = site=a\n")
    agent.config.write_text(f"collector = http://127.0.0.1:1\ninterval = 1h\nlabel = site=b\n{line}\n")
    outcome = reload(agent)
    assert message in outcome and "not reloaded" in outcome
    if "token" in line:
        os.kill(courier := agent.pids()[2], signal.SIGKILL)
        eventually(lambda: agent.pids()[2] != courier)
    delivers(agent)
    delivers(agent)
    assert collector.rows("devices")[0]["labels"] == {"site": "a"} and "cannot deliver" not in agent.log


def test_a_reload_cannot_outgrow_the_budget(lab):
    agent = ConfiguredAgent(lab, "collector = http://127.0.0.1:1\n")
    for text in "collector = https://127.0.0.1:1\n", f"output = {lab.folder}/out\n":
        agent.config.write_text(text)
        assert re.search(r"(?s)takes a restart.*not reloaded", reload(agent))


def test_a_run_into_a_file_reloads_its_labels(lab):
    config = lab.folder / "agent.conf"
    config.write_text("label = site=a\n")
    agent = lab.agent("--config", config, "--interval", "100ms")
    config.write_text("label = site=b\n")
    assert "reloaded the config" in reload(agent)
    agent.status()  # the sampler has been round its loop
    agent.stop()
    assert agent.rows("devices")[0]["labels"] == {"site": "b"} and not agent.health()["batches_missing"]


def test_syslog_gets_each_line_with_its_level_and_may_restart(lab):
    def listen():
        daemon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        daemon.bind(str(dev / "log"))
        daemon.settimeout(30)
        (dev / "log").chmod(0o666)
        return daemon

    def await_lines(daemon, *patterns):
        while patterns:
            line = daemon.recv(2048).decode()
            patterns = [pattern for pattern in patterns if not re.fullmatch(pattern, line)]

    dev = lab.folder / "dev"
    dev.mkdir()
    (lab.folder / "conf").write_text("syslog\n")
    with listen() as daemon:
        agent = Daemon(["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /dev && exec "$@"', dev, AGENT, "run", "--config",
                        lab.folder / "conf", "--state-dir", lab.folder / "state", "--collector", "http://127.0.0.1:1",
                        "--interval", "100ms"], lab.folder / "stderr")
        lab.processes.append(agent.process)
        await_lines(daemon, r"<30>perfmote\[\d+\]: ready: .*", r"<28>perfmote\[\d+\]: warning: cannot deliver .*")
        assert "ready" not in agent.log
    (dev / "log").unlink()
    assert "reloaded the config" in reload(agent)  # what syslog cannot take goes to standard error
    with listen() as daemon:
        agent.process.send_signal(signal.SIGHUP)
        await_lines(daemon, rf"<30>perfmote\[{agent.process.pid}\]: reloaded the config.*")
