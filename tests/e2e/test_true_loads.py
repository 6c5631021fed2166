"""Loads of real agents, against the CPU time that the kernel has charged."""

import os
import re
import signal
import time

import pytest
import wire
from harness import WORKLOADS, Source, eventually, run

SECOND = 10**9
CPUS = os.cpu_count()


def busy_seconds(source, comm, *filters):
    return sum(row["load"] * row["device_ns"] for row in source.rows("timeline", "--comm", comm, *filters)) / SECOND


def spinner(lab, name, seconds, *prefix):
    program = lab.folder / name
    program.write_bytes((WORKLOADS / "split").read_bytes())
    program.chmod(0o755)
    return lab.start(*prefix, program, seconds)


def cpu_time_of(process):
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return usage.ru_utime + usage.ru_stime


def test_runs_that_stop_cleanly_keep_all_their_time(lab):
    collector = lab.collector()
    for number in range(8):
        agent = lab.agent("--collector", collector.url, "--device", f"box-{number}", "--interval", "1h", "--sample-event", "cpu-clock")
        began = time.monotonic()
        run(WORKLOADS / "split", 0.15)
        lived = time.monotonic() - began
        agent.stop()
        (step,) = collector.rows("timeline", "--device", f"box-{number}", "--step", "3650d")
        assert step["device_ns"] >= lived * SECOND and 0 < step["load"] <= CPUS


def test_equal_work_at_different_rates_has_equal_shares(lab):
    spent, files = {}, []
    for frequency in 99, 999:
        agent = lab.agent("--frequency", frequency, "--sample-event", "cpu-clock", "--device", f"at-{frequency}")
        spent[f"work{frequency}"] = cpu_time_of(spinner(lab, f"work{frequency}", 1.5))
        agent.stop()
        files += "--file", agent.output

    def share(*flags):
        lines = [line.rsplit(" ", 1) for line in Source(*files).text("profile", "--format", "folded", *flags).splitlines()]
        slow, fast = (sum(int(amount) for stack, amount in lines if stack.startswith(comm + ";")) for comm in spent)
        return slow / (slow + fast)

    assert share() == pytest.approx(spent["work99"] / sum(spent.values()), abs=0.07)
    assert share("--samples") < 0.15


def test_time_in_which_the_ring_was_full_is_not_idle_time(lab):
    """A stopped agent is starved as by a real-time task, and nothing else on the machine is."""
    agent = lab.agent("--frequency", 1999, "--memory", "3M", "--sample-event", "cpu-clock", "--interval", "1s")
    worker = spinner(lab, "hog", 4, "taskset", "-c", "0")
    time.sleep(0.3)
    os.killpg(agent.process.pid, signal.SIGSTOP)
    time.sleep(3)
    os.killpg(agent.process.pid, signal.SIGCONT)
    spent = cpu_time_of(worker)
    agent.stop()
    kept = sum(row["samples"] for row in agent.profile("--comm", "hog")) / 1999
    assert agent.health()["dropped"]["kernel_ring_full"] and kept < 0.75 * spent
    assert busy_seconds(agent, "hog") == pytest.approx(spent, rel=0.25)
    assert sum(row["lost_ns"] for row in agent.rows("timeline")) > SECOND
    assert all(row["load"] <= CPUS * 1.02 for row in agent.rows("timeline"))
    assert "Samples were lost for" in agent.text("profile")


def test_each_batch_keeps_the_labels_that_it_was_sent_with(lab):
    config = lab.folder / "perfmote.conf"
    config.write_text("label = firmware=4.1\n")
    agent = lab.agent("--config", config, "--interval", "1h")
    cpu_time_of(spinner(lab, "before", 0.3))
    config.write_text("label = firmware=4.2\n")
    agent.process.send_signal(signal.SIGHUP)
    eventually(lambda: agent.output.stat().st_size and agent.profile("--comm", "before"))
    cpu_time_of(spinner(lab, "after", 0.3))
    agent.stop()
    comms = [{row["comm"] for row in agent.profile("--label", f"firmware={value}")} & {"before", "after"} for value in ("4.1", "4.2")]
    assert comms == [{"before"}, {"after"}]
    assert [row["value"] for row in agent.rows("labels")] == ["4.1", "4.2"]


def from_one_image(address):
    """A box called OpenWrt, with no serial numbers and one network interface."""
    hide = "for folder in /sys/class/dmi /sys/firmware /sys/block; do [ ! -d $folder ] || mount -t tmpfs none $folder; done"
    link = f"ip link add lan address {address} type veth peer name other" if address else "true"
    script = f'hostname OpenWrt && {link} && mount -t sysfs none /sys && {hide} && exec "$@"'
    return "unshare", "--uts", "--net", "--mount", "sh", "-c", script, "-"


def test_boxes_with_one_host_name_are_apart_under_names_that_last(lab):
    def boot(address, *flags):
        agent = lab.agent(*flags, prefix=from_one_image(address))
        agent.stop()
        return "--file", agent.output

    def names(*files, flags=()):
        return [row["device"] for row in Source(*sum(files, ())).rows("devices", *flags)]

    first, second, first_again = (boot(f"00:16:3e:00:00:0{number}") for number in (1, 2, 1))
    assert names(first, first_again) == ["OpenWrt"]
    both = names(first, second)
    assert len(both) == 2 and all(re.fullmatch("OpenWrt~[0-9a-f]{12}", name) for name in both)
    assert names(second, first_again) == names(first, second, first_again) == names(first, second, flags=("--device", "OpenWrt")) == both
    assert sorted(Source(*first, *second, *first_again).health("--device", name)["runs"] for name in both) == [1, 2]
    assert names(first, boot("00:16:3e:00:00:03", "--device", "OpenWrt"))[0] == "OpenWrt"
    sent = b"".join(batch.inflate() for batch in wire.split(first[1].read_bytes()))
    assert b"16:3e" not in sent and bytes.fromhex("00163e000001") not in sent
    (nameless,) = Source(*boot(None)).rows("devices")
    assert "identity" in nameless["limitations"]
