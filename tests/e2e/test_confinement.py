"""What each of the agent's processes may do, and what the sampler makes of a courier that lies."""

import http.server
import os
import random
import re
import shutil
import signal
import struct
import threading
from pathlib import Path

import pytest
import wire
from harness import AGENT, WORKLOADS, eventually, run, samples, through
from peers import as_nobody, delivers

SAMPLER = {"perfmon", "ipc_lock", "syslog", "sys_ptrace", "dac_read_search", "fowner", "sys_admin"}
NUMBERS = {"dac_override": 1, "dac_read_search": 2, "fowner": 3, "kill": 5, "setgid": 6, "setuid": 7, "ipc_lock": 14,
           "sys_ptrace": 19, "sys_admin": 21, "syslog": 34, "perfmon": 38, "bpf": 39}


def facts_of(pid):
    return dict(re.findall(r"(?m)^(\w+):[ \t]*(.*?) *$", Path(f"/proc/{pid}/status").read_text()))


def assert_holds(pid, names, uid, saved_uid=None, gives_way=True):
    facts = facts_of(pid)
    expected = sum(1 << NUMBERS[name] for name in names) & int(facts_of("self")["CapPrm"], 16)
    assert [int(facts[kind], 16) for kind in ("CapPrm", "CapEff", "CapInh", "CapAmb")] == [expected, expected, 0, 0]
    assert facts["Uid"].split() == [str(each) for each in (uid, uid, saved_uid or uid, uid)] and facts["NoNewPrivs"] == "1"
    assert Path(f"/proc/{pid}/oom_score_adj").read_text() == ("1000\n" if gives_way else Path("/proc/self/oom_score_adj").read_text())


def filters_of(pid):
    """Beyond any that the tests themselves run under."""
    return int(facts_of(pid)["Seccomp_filters"]) - int(facts_of("self")["Seccomp_filters"])


def descriptors_of(pid):
    return [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]


@pytest.mark.parametrize("flags, uid, more", [
    ((), 65534, {"bpf"}),
    (("--drops", "off"), 65534, set()),
    (("--user", "4321:8765", "--cgroup-counters", "--event", "cpu-clock"), 4321, {"bpf"}),
])
def test_each_process_has_only_what_its_job_needs_and_so_has_the_next_courier(lab, flags, uid, more):
    agent = lab.agent("--collector", "http://127.0.0.1:1", "--interval", "1h", *flags)
    supervisor, sampler, courier, worker = agent.pids()
    assert_holds(supervisor, {"setuid", "setgid", "kill", "dac_override", "dac_read_search"} | SAMPLER | more, 0, gives_way=False)
    assert_holds(sampler, SAMPLER | more, 0, saved_uid=65523)
    assert_holds(worker, SAMPLER | more, 0, saved_uid=65523)
    assert {filters_of(thread) for thread in os.listdir(f"/proc/{worker}/task")} == {1}
    assert not any(word in str(descriptors_of(worker)) for word in ("socket:", "pipe:", "perf_event", str(agent.log_path.parent)))
    assert_holds(courier, set(), uid)
    os.kill(courier, signal.SIGKILL)
    courier = eventually(lambda: (pid := agent.pids()[2]) != courier and pid)
    assert_holds(courier, set(), uid)
    assert [filters_of(pid) for pid in (sampler, courier)] == [1, 1]
    assert (facts_of(courier)["Gid"].split()[0], facts_of(courier)["Groups"]) == ("8765" if "--user" in flags else "65534", "")
    os.kill(courier, signal.SIGSTOP)
    eventually(lambda: facts_of(courier)["State"][0] == "T")
    held = descriptors_of(courier)
    assert str(agent.state / "spool") in held and str(agent.state) not in held and "perf_event" not in str(held)


def test_a_spool_that_is_a_link_is_not_given_away(lab):
    for name in "state", "precious":
        (lab.folder / name).mkdir()
    (lab.folder / "state/spool").symlink_to(lab.folder / "precious")
    agent = lab.agent("--collector", "http://127.0.0.1:1", "--state-dir", lab.folder / "state")
    assert "it is a link" in agent.log and (lab.folder / "precious").stat().st_uid == 0


def test_the_filters_can_be_turned_off(lab):
    assert [filters_of(pid) for pid in lab.agent("--seccomp=no").pids()] == [0, 0, 0, 0]


def test_a_user_that_the_courier_cannot_be_stops_the_start(lab):
    lab.folder.chmod(0o777)
    command = shutil.copy(AGENT, lab.folder), "run", "--output", "/dev/null", "--state-dir", lab.folder / "state", "--user"
    assert "/etc/passwd has no user 'no-such'" in run(*command, "no-such", status=2).stderr
    assert "--user needs CAP_SETUID" in run(*as_nobody("perfmon"), *command, "4321", status=1).stderr


def test_a_plain_user_with_cap_perfmon_delivers_and_its_courier_has_not_even_that(lab):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("this machine's kernel.perf_event_paranoid refuses CAP_PERFMON")
    collector = lab.collector()
    agent = lab.agent("--collector", collector.url, "--interval", "200ms", "--frequency", "997",
                      program=shutil.copy(AGENT, lab.folder), prefix=as_nobody("perfmon"))
    for pid, names in zip(agent.pids(), ({"perfmon"}, {"perfmon"}, set(), {"perfmon"})):
        assert_holds(pid, names, 65534, gives_way=pid != agent.pids()[0])
    run(shutil.copy(WORKLOADS / "split", lab.folder), 0.3)
    delivers(agent)
    agent.stop()
    assert samples(collector.profile(), through("run_round", "heavy"))
    assert {"bpf_listing", "process_access"} <= set(collector.rows("devices")[0]["limitations"])


def test_on_a_kernel_without_seccomp_it_runs_and_says_so(lab):
    agent = lab.agent("--interval", "100ms", prefix=(WORKLOADS / "no_seccomp",))
    delivers(agent)
    assert agent.log.count("CONFIG_SECCOMP_FILTER") == 1 and "seccomp" in agent.status()["limitations"]


def test_a_ledger_full_of_nonsense_neither_stops_the_sampler_nor_spoils_status(lab):
    agent = lab.agent("--collector", "http://127.0.0.1:1", "--interval", "100ms", "--spool-size", "1M")
    _, sampler, courier, _ = agent.pids()
    ledger = r"(?m)^(\w+)-\w+ (....) .*/dev/zero"
    address = int(re.search(ledger, Path(f"/proc/{courier}/maps").read_text())[1], 16)
    assert (f"{address:x}", "r--s") in re.findall(ledger, Path(f"/proc/{sampler}/maps").read_text())
    os.kill(courier, signal.SIGSTOP)
    for page in b"\xff" * 4096, b"\x7f" * 4096, b"\x80" * 4096, b"\x1b\n\"\\" * 1024, random.Random(1).randbytes(4096):
        with open(f"/proc/{courier}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), page, address)
        began = agent.status()["cpu_ns"]
        status = eventually(lambda: (status := agent.status())["cpu_ns"] != began and status)  # a batch has been sealed
        assert status["samples_seen"] == status["samples_delivered"] + status["samples_pending"] + status["samples_dropped"]
        assert "\x1b" not in run(AGENT, "status", "--state-dir", agent.state).stdout
    agent.stop()


def build_id(path):
    return bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1])


def test_symbols_are_shipped_only_for_what_was_sampled(lab):
    for name in "busy", "idle":
        (lab.folder / f"{name}.c").write_text(f"int pause(void), {name}_function(void);\n"
                                              f"int {name}_function(void) {{ for (;;) {'' if name == 'busy' else 'pause()'}; }}\n"
                                              f"int main(void) {{ {name}_function(); }}")
        run("gcc", "-w", "-Wl,--build-id", lab.folder / f"{name}.c", "-o", lab.folder / name)
    wanted = [build_id(lab.folder / "idle"), os.urandom(20), b"/etc/passwd", build_id(lab.folder / "busy")]
    tables = []

    class Greedy(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            tables.extend(batch.inflate() for batch in wire.split(body) if batch.kind == wire.SYMBOLS)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"\x0a\x04" + body[4:8] + b"".join(struct.pack("BB", 0x12, len(id)) + id for id in wanted))

        def log_message(self, *_):
            pass

    idle = lab.start(lab.folder / "idle")
    eventually(lambda: facts_of(idle.pid)["State"][0] == "S")
    lab.start(lab.folder / "busy")
    with http.server.HTTPServer(("127.0.0.1", 0), Greedy) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        lab.agent("--collector", f"http://127.0.0.1:{server.server_port}", "--interval", "100ms")
        eventually(lambda: len(tables) >= 3)
        lab.close()
        server.shutdown()
    assert all(b"busy_function" in table for table in tables)
