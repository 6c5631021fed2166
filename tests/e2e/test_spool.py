"""What the uplink cannot take waits on disk, within a cap, and reaches the collector once or is counted."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import threading
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest
import wire
from harness import AGENT, COLLECTOR, WORKLOADS, Source, end_group, eventually, run, samples, through
from outages import agent_on, closed_port, middlebox, spool_files, spooled, verdict  # noqa: F401

QUICK = "--interval", "100ms"
DOWN = 503, b"down"


@pytest.fixture(scope="module", autouse=True)
def stalled(shared_lab):
    """An agent whose peer accepts and then says nothing. Its deadline runs out while the other tests work."""
    with socket.create_server(("127.0.0.1", 0)) as peer:
        agent = shared_lab.agent("--collector", f"http://127.0.0.1:{peer.getsockname()[1]}", "--interval", "2s",
                                 "--frequency", "9", "--spool-size", "256K")
        yield agent
        end_group(agent.process)


@pytest.fixture(scope="module")
def offline(shared_lab):
    """A finished run that never reached a collector, of a program that has since been deleted."""
    program = shutil.copy(WORKLOADS / "split", shared_lab.folder / "fleeting")
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        agent = shared_lab.agent("--collector", f"http://127.0.0.1:{holder.getsockname()[1]}", *QUICK, "--device", "box",
                                 "--label", "run=offline", "--frequency", "499", "--spool-size", "64M")
        run(program, 0.8)
        eventually(lambda: sum(path.read_bytes().count(b"PFMT") for path in spool_files(agent.state, "samples")) > 6)
        agent.stop()
    os.unlink(program)
    agent.others = sum(batch.kind != wire.MEASUREMENTS for batch in spooled(agent.state))
    agent.seen = int(re.search(r"(\d+) samples seen, 0 delivered, 0 dropped, and \1 spooled", agent.log)[1])
    return agent


@pytest.fixture
def whole_state(lab, offline):
    """A copy of that run's state folder."""
    return Path(shutil.copytree(offline.state, lab.folder / "state"))


@pytest.fixture
def state(whole_state):
    """The same with only its measurements, which do not depend on what else the machine does."""
    for path in spool_files(whole_state):
        if not path.match("*-samples.*") and not path.match("*-run.*"):
            path.unlink()
    return whole_state


def drain(lab, state, url, *flags, **options):
    agent = agent_on(lab, state, "--collector", url, "--device", "box", "--frequency", "1", *flags, **options)
    eventually(lambda: agent.status()["courier_pid"] and not agent.status()["spool"]["waiting_bytes"] and agent.status()["delivered_bytes"], 120)
    agent.stop()
    return agent


def mounted(lab, command):
    """A folder with something mounted on it, in a namespace that ends with the test. None if that fails."""
    folder = lab.folder / f"mount{len(lab.processes)}"
    folder.mkdir()
    holder = lab.start("unshare", "--mount", "sh", "-c", f'{command} "$0" && echo && exec cat', folder)
    return Path(f"/proc/{holder.pid}/root{folder}") if holder.stdout.readline() else None


def disk_bytes(folder):
    """As `du` counts. Between two equal listings, so that it is the size of one moment or less."""
    while True:
        with contextlib.suppress(FileNotFoundError):
            names = sorted(folder.iterdir())
            total = sum(512 * path.stat().st_blocks for path in [folder, *names])
            if names == sorted(folder.iterdir()):
                return total


def posted(middlebox):
    return [wire.split(body)[0] for _, body in middlebox.requests]


def test_the_next_run_sends_the_spool_in_order_with_its_names_and_its_ending(lab, middlebox, offline, whole_state):
    state = whole_state
    waiting = spooled(state)
    drain(lab, state, middlebox.url, *QUICK)
    assert [batch for batch in posted(middlebox) if batch.run == waiting[0].run] == waiting
    measurements = [batch for batch in waiting if batch.kind == wire.MEASUREMENTS]
    assert [batch.sequence for batch in measurements] == list(range(len(measurements)))
    health = middlebox.collector.health("--label", "run=offline")
    assert (health["samples_stored"], health["batches_missing"], health["runs_unclean"]) == (offline.seen, 0, 0)
    assert samples(middlebox.collector.profile("--comm", "fleeting"), through("run_round", "heavy")) > 10
    assert not spool_files(state)


def test_a_table_that_is_in_the_spool_is_not_spooled_again(lab, closed_port, whole_state):
    agent = agent_on(lab, whole_state, "--collector", f"http://127.0.0.1:{closed_port}", "--frequency", "499", "--spool-size", "64M")
    run(WORKLOADS / "split", 0.2)
    agent.stop()
    assert set(Counter(batch.table_key for batch in spooled(whole_state, "symbols") if batch.flags & wire.TABLE_END).values()) == {1}


def test_fresh_batches_overtake_a_backlog_that_is_held_to_the_rate(lab, middlebox, state):
    waiting, files, opened = spooled(state), spool_files(state), threading.Event()
    rate = 2 * sum(len(bytes(batch)) for batch in waiting)

    def acknowledge(body):
        opened.wait(60)
        return 200, b"\x0a\x04" + body[4:8]

    middlebox.habit = acknowledge
    agent = agent_on(lab, state, "--collector", middlebox.url, *QUICK, "--frequency", "1", "--max-rate", str(rate))
    eventually(lambda: middlebox.requests and agent.status()["queued_bytes"])
    began = time.monotonic()
    opened.set()
    eventually(lambda: not any(path.exists() for path in files), 120)
    end_group(agent.process)
    sent = 0
    for moment, body in middlebox.requests[1:]:
        assert sent <= rate * (moment - began)
        sent += len(body)
    old = [batch.run == waiting[0].run for batch in posted(middlebox)]
    assert sum(old) == len(waiting) and not all(old[:2])


def test_a_killed_agent_keeps_what_it_spooled_and_a_long_outage_keeps_names(lab, closed_port):
    program = shutil.copy(WORKLOADS / "split", lab.folder / "fleeting")
    agent = lab.agent("--collector", f"http://127.0.0.1:{closed_port}", *QUICK, "--label", "run=killed", "--spool-size", "64M")
    worker = lab.start(program, 100)

    def has_names():
        return "heavy" in Source("--file", agent.state).text("profile", "--comm", "fleeting", "--format", "folded", status=None)

    eventually(has_names, 60)
    safe = agent.status()["samples_spooled"]
    agent.stop(-signal.SIGKILL, signal.SIGKILL)
    end_group(worker)
    os.unlink(program)
    collector = lab.collector()
    drain(lab, agent.state, collector.url, *QUICK)
    health = collector.health("--label", "run=killed")
    assert health["samples_stored"] >= safe > 0 and health["samples_dropped"] == 0
    assert health["runs_unclean"] + health["runs_live"] == 1
    assert samples(collector.profile("--comm", "fleeting"), through("heavy"))


def test_a_sampler_that_crashes_leaves_the_queue_in_the_spool(lab):
    with socket.create_server(("127.0.0.1", 0)) as peer:
        agent = lab.agent("--collector", f"http://127.0.0.1:{peer.getsockname()[1]}", *QUICK)
        eventually(lambda: agent.status()["queued_bytes"])
        os.kill(agent.pids()[1], signal.SIGKILL)
        assert agent.process.wait(30) != 0
    assert spool_files(agent.state)


def test_what_was_spooled_outlives_a_power_cut(lab, closed_port):
    """A copy of a mounted file system's image has only what had reached the disk."""
    image = lab.folder / "flash"
    run("mkfs.ext4", "-q", image, "8M")
    flash = mounted(lab, f"mount -o loop,commit=600 {image}")
    if not flash:
        pytest.skip("this machine cannot mount an ext4 image on a loop device")
    agent = agent_on(lab, flash / "state", "--collector", f"http://127.0.0.1:{closed_port}", *QUICK, "--spool-size", "1M")
    lab.start(WORKLOADS / "split", 100)
    eventually(lambda: len(spool_files(flash / "state")) > 1)
    safe = eventually(lambda: agent.status()["samples_spooled"])
    end_group(agent.process)
    after = mounted(lab, f"mount -o loop {shutil.copy(image, lab.folder / 'after')}")
    assert Source("--file", after / "state").health()["samples_stored"] >= safe


def test_nothing_is_written_while_the_uplink_works(lab):
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, *QUICK)

    def stamps():
        return {path: path.stat().st_ctime_ns for path in [agent.state, *agent.state.rglob("*")]}

    before = stamps()
    run(WORKLOADS / "split", 0.5)
    eventually(lambda: collector.rows("health") and collector.health()["symbol_bytes"] and collector.health()["batches"] > 10)
    assert stamps() == before and {path.name for path in before} == {"state", "spool", "status.sock"}


def test_damage_costs_only_the_batches_that_it_touches_and_is_counted(lab, offline, state):
    batches = spooled(state, "samples")
    flipped, headless, torn = lost = batches[1], batches[3], batches[-1]
    for path in spool_files(state, "samples"):
        data = bytearray(path.read_bytes())
        for batch, at in (flipped, -1), (headless, 13):
            if (start := data.find(bytes(batch))) >= 0:
                data[start + at % len(bytes(batch))] ^= 0x10
        path.write_bytes(data[:-5] if data.endswith(bytes(torn)) else data)
    (state / "spool/0000009999-00000000-samples.pfm1").touch()
    strangers = [state / "spool/notes.txt", state / "spool/0000010000-00000000-samples.pfm2"]
    for path in strangers:
        path.write_text("not the agent's to remove")

    result = run(COLLECTOR, "import", "--data", lab.folder / "imported", state, status=1)
    assert "it is empty" in result.stderr and "checksum does not match" in result.stderr
    collector = lab.collector()
    drain(lab, state, collector.url, *QUICK)
    missing = sum(batch.items for batch in lost)
    for source in collector, Source("--data", lab.folder / "imported"):
        health = source.health("--label", "run=offline")
        assert (health["samples_stored"], health["batches_missing"]) == (offline.seen - missing, offline.others + 3)
    health = collector.health()
    assert health["spool_damaged"] == 4 and health["dropped"] == ({"spool_damaged": missing} if missing else {})
    assert sorted((state / "spool").iterdir()) == sorted(strangers)


def test_the_cap_holds_in_blocks_and_takes_the_oldest_samples_and_no_events(lab, closed_port, v2):
    agent = lab.agent("--collector", f"http://127.0.0.1:{closed_port}", *QUICK, "--spool-size", "256K", "--frequency", "2999")
    path = v2.make("early")
    maze = lab.start(WORKLOADS / "tasks", "maze", 100)
    sizes = []

    def overflowed():
        sizes.append(disk_bytes(agent.state / "spool"))
        return agent.status()["dropped"].get("spool_full")

    eventually(overflowed, 120)
    end_group(maze)
    agent.stop()
    assert 128 << 10 < max(sizes + [disk_bytes(agent.state / "spool")]) <= 256 << 10 and "at its cap of 256K" in agent.log
    kept = [batch.sequence for batch in spooled(agent.state, "samples")]
    assert 0 not in kept and kept == sorted(kept)
    source = Source("--file", agent.state)
    assert source.health()["dropped"]["spool_full"] > 0
    assert path in [event.get("path") for event in source.rows("events")]


def test_a_run_that_a_later_one_pushes_out_of_the_spool_shows_in_health(lab, middlebox, offline, state):
    middlebox.habit = DOWN
    agent = agent_on(lab, state, "--collector", middlebox.url, *QUICK, "--device", "box", "--spool-size", "128K", "--frequency", "2999")
    maze = lab.start(WORKLOADS / "tasks", "maze", 100)
    eventually(lambda: agent.status()["dropped"].get("spool_full"), 120)
    end_group(maze)
    middlebox.habit = None
    agent.stop()
    drain(lab, state, middlebox.url, *QUICK)
    earlier = middlebox.collector.health("--label", "run=offline")
    assert (earlier["samples_seen"], earlier["samples_stored"], earlier["runs_unclean"]) == (offline.seen, 0, 0)
    health = middlebox.collector.health()
    assert health["earlier_samples_dropped"] == {"spool_full": offline.seen}
    assert health["dropped"]["spool_full"] > offline.seen and health["spool_evicted"] > 0


def test_on_a_full_disk_batches_wait_in_memory_and_what_overflows_is_counted(lab, closed_port):
    disk = mounted(lab, "mount -t tmpfs -o size=64K none")
    (disk / "ballast").write_bytes(bytes(64 << 10))
    agent = agent_on(lab, disk / "state", "--collector", f"http://127.0.0.1:{closed_port}", *QUICK, "--frequency", "5000", "--memory", "3M")
    maze = lab.start(WORKLOADS / "tasks", "maze", 100)
    eventually(lambda: agent.status()["dropped"].get("queue_full"), 120)
    end_group(maze)
    assert "No space left" in agent.status()["spool"]["trouble"] and not spool_files(disk / "state")
    collector = lab.collector(port=closed_port)
    agent.stop()
    health = collector.health()
    assert health["samples_stored"] and health["dropped"]["queue_full"] and "batch_missing" not in health["dropped"]
    assert agent.log.count("cannot write to the spool") == 1


def test_on_a_read_only_disk_the_agent_runs_and_sends_the_spool_once(lab, middlebox, offline, state):
    (state / "spool").chmod(0o755)
    frozen = mounted(lab, f"mount --bind -o ro {state}")
    waiting = spooled(state)
    agent = agent_on(lab, frozen, "--collector", middlebox.url, *QUICK, "--device", "box")
    eventually(lambda: any(waiting[-1] == wire.split(body)[0] for _, body in middlebox.requests), 120)
    agent.stop()
    assert "Read-only file system" in agent.log
    assert [batch for batch in posted(middlebox) if batch.run == waiting[0].run] == waiting
    assert (middlebox.collector.health()["runs"], middlebox.collector.health()["samples_dropped"]) == (2, 0)


def test_a_spool_on_tmpfs_is_called_ram_and_has_a_small_cap(lab, closed_port):
    ram = mounted(lab, "mount -t tmpfs none")
    flags = "--collector", f"http://127.0.0.1:{closed_port}"

    def plan(*more):
        answer = json.loads(run(AGENT, "plan", "--json", *flags, "--state-dir", ram / "not/made/yet", *more).stdout)
        return answer["spool_in_ram"], answer["spool_bytes"]

    assert plan() == (True, 1 << 20) and plan("--spool-size", "4M") == (True, 4 << 20)
    assert re.search(r"missing +durable_spool.*\n.*the spool is RAM.*1M", run(AGENT, "check", "--state-dir", ram / "state").stdout)
    assert not list(ram.iterdir())
    agent = agent_on(lab, ram / "state", *flags)
    assert "the spool is RAM" in agent.log
    assert (agent.status()["spool"]["in_ram"], agent.status()["spool"]["cap_bytes"]) == (True, 1 << 20)


def test_a_second_agent_on_the_folder_is_refused(lab, closed_port):
    flags = "--collector", f"http://127.0.0.1:{closed_port}"
    agent = lab.agent(*flags)
    assert "another agent" in run(AGENT, "run", *flags, "--state-dir", agent.state, status=1).stderr
    assert agent.status()["pid"] == agent.process.pid


def test_the_default_folder_refuses_a_second_spool_but_not_a_recording(lab, closed_port):
    flags = "--collector", f"http://127.0.0.1:{closed_port}"
    agent_on(lab, lab.folder / "perfmote", *flags)
    beside = "unshare", "--mount", "sh", "-c", f'mount --bind {lab.folder} /var/lib && exec "$@"', "-", AGENT, "run", "--duration", "100ms"
    assert "another agent" in run(*beside, *flags, status=1).stderr
    assert "will not find this agent" in run(*beside, "--output", "/dev/null").stderr


def test_a_spool_that_is_carried_off_the_box_is_imported_and_later_not_stored_again(lab, offline, state):
    count = len(spooled(state))
    assert f"{count} batches stored, 0 already there, 0 damaged" in run(COLLECTOR, "import", "--data", lab.folder / "data", state).stdout
    assert f"0 batches stored, {count} already" in run(COLLECTOR, "import", "--data", lab.folder / "data", state / "spool").stdout
    collector = lab.collector()
    assert collector.rows("devices")[0]["time_uncertain"]
    drain(lab, state, collector.url, *QUICK)
    assert samples(collector.profile("--label", "run=offline", "--idle")) == offline.seen


def test_after_a_reboot_a_batch_is_dated_by_what_its_run_learnt_or_is_flagged(lab, middlebox, state):
    agent = agent_on(lab, state.with_name("learnt"), "--collector", middlebox.url, *QUICK, "--device", "learnt", "--spool-size", "256K")
    eventually(lambda: any("boot_epoch_ns" in batch.decode() for batch in posted(middlebox)[-3:]))
    middlebox.habit = DOWN
    agent.stop()
    stopped = time.time()
    middlebox.habit = None
    # The wall clock is shared with the machine, so it is set back to 1970 in the batches instead.
    for path in spool_files(agent.state):
        texts = [(batch, re.sub(r"wall_ns: \d+", "wall_ns: 40000000000", batch.decode())) for batch in wire.split(path.read_bytes())
                 if batch.flags & wire.CLOSING]
        if texts:
            path.write_bytes(b"".join(bytes(batch.holding(wire.protoc("encode", "Batch", text.encode()))) for batch, text in texts))
    (lab.folder / "boot_id").write_text("11111111-2222-3333-4444-555555555555\n")
    rebooted = "unshare", "--mount", "sh", "-c", f'mount --bind {lab.folder}/boot_id /proc/sys/kernel/random/boot_id && exec "$@"', "-"
    for folder in agent.state, state:
        drain(lab, folder, middlebox.url, *QUICK, prefix=rebooted)
    (learnt,) = middlebox.collector.rows("devices", "--device", "learnt")
    assert not learnt["time_uncertain"] and abs(datetime.fromisoformat(learnt["last_seen"]).timestamp() - stopped) < 30
    assert middlebox.collector.health("--device", "learnt", "--from", "1h")["runs_unclean"] == 0
    assert middlebox.collector.rows("devices", "--label", "run=offline")[0]["time_uncertain"]


@pytest.mark.parametrize("act, reason", [((401, b"who?"), "401 who?. Give --token-file"), ((403, b"no"), "403 no. Check"),
                                         ((502, b"<html>"), "502"), ((504, b"<html>"), "504"), ("reset", "reset")])
def test_a_failure_that_may_pass_keeps_its_batches_and_says_why(lab, middlebox, act, reason):
    middlebox.habit = act
    agent = lab.agent("--collector", middlebox.url, *QUICK, "--spool-size", "2M", "--frequency", "9")
    eventually(lambda: reason in agent.status().get("trouble", ""))
    agent.stop()
    health = Source("--file", agent.state).health()
    assert reason in agent.log and posted(middlebox)[0] in spooled(agent.state)
    assert (health["samples_dropped"], health["runs_unclean"]) == (0, 0)


def damaged_on_the_way(collector):
    def act(body):
        connection = wire.connect(collector)
        connection.request("POST", "/v1/batches", body[:-1] + bytes([body[-1] ^ 1]))
        answer = connection.getresponse()
        return answer.status, answer.read(), ("Perfmote-Refused", answer.headers["Perfmote-Refused"])

    return act


def test_only_the_collectors_verdict_on_that_very_batch_sets_it_aside(lab, middlebox, offline, state):
    middlebox.script += [(400, b"Bad Request"), (413, b"too large"), damaged_on_the_way(middlebox.collector)]
    agent = drain(lab, state, middlebox.url, *QUICK)
    health = middlebox.collector.health()
    assert (health["samples_dropped"], health["batches_missing"]) == (0, offline.others) and "so it is kept" in agent.log


def test_a_batch_that_is_refused_for_good_is_set_aside_and_not_sent_again(lab, middlebox, offline, state):
    first = spooled(state)[0]
    middlebox.script.append(verdict(413, b"too large"))
    drain(lab, state, middlebox.url, "--interval", "1h")
    assert spooled(state) == spooled(state, "refused") == [first]
    drain(lab, state, middlebox.url, *QUICK)
    assert posted(middlebox).count(first) == 1 and middlebox.collector.health()["batches_missing"] == offline.others + 1


def test_batches_under_a_name_that_the_credential_forbids_do_not_block_the_rest(lab, state):
    (lab.folder / "tokens").write_text("0123456789abcdef box renamed\nfedcba9876543210 reader\n")
    (lab.folder / "token").write_text("0123456789abcdef\n")
    collector = lab.collector(flags=("--token-file", lab.folder / "tokens"))
    waiting = spooled(state)
    agent = agent_on(lab, state, "--collector", collector.url, "--device", "renamed", "--token-file", lab.folder / "token", "--frequency", "1")
    eventually(lambda: "spooled under the name box" in agent.log)
    agent.stop()
    assert Source("--data", collector.data).health()["device"] == "renamed" and spooled(state) == waiting


def test_a_peer_that_stalls_is_given_up_on_and_batches_go_to_the_spool(stalled):
    eventually(lambda: spool_files(stalled.state), 60)
    assert re.search(r"timed out|no progress|no answer", stalled.status()["trouble"], re.I)
