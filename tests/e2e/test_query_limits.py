"""What a query may cost: its memory, its answer while that waits, and its time once nobody waits for it."""

import contextlib
import http.client
import re
import shutil
import socket
from pathlib import Path

import large_batches as made
import pytest
import wire
from harness import COLLECTOR, WORKLOADS, eventually, run, samples

MIB = 1 << 20
QUERY_BYTES_MAX = 512 * MIB
LONG_NAME_BYTES = 4000


def memory(collector, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{collector.process.pid}/status").read_text())[1]) << 10


def ask(collector, path):
    """Patiently, as a busy machine may take long over hundreds of megabytes."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", collector.port, timeout=300)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        return answer.status, answer.read()


def metric(collector, name):
    status, text = wire.request(collector, "GET", "/metrics")
    assert status == 200
    return float(re.search(rf"^perfmote_collector_{name} (\S+)", text.decode(), re.MULTILINE)[1])


def serve(lab, batches, *flags):
    """They are imported, so that the server's peak of memory is that of its queries."""
    (lab.folder / "batches").write_bytes(b"".join(map(bytes, batches)))
    run(COLLECTOR, "import", "--data", lab.folder / "data", lab.folder / "batches")
    return lab.collector(flags=flags)


def wordy(device, stacks):
    """Each stack takes 4 MB to write out."""
    paths = [[0] * 999 + [n] for n in range(stacks)]
    return made.Run(device).measurements(made.profile(made.module(0), paths), stacks)


def ask_without_reading(collector, path):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(120)
    connection.connect(("127.0.0.1", collector.port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return connection


def status_of(connection):
    return int(connection.recv(12, socket.MSG_WAITALL).split()[1])


def test_tables_that_do_not_fit_together_take_turns_and_all_give_their_names(lab):
    """70 builds with 8 MB of names each. The stacks go round them ten times, so most names come from the shelf."""
    builds, rounds = 70, 10
    modules = b"".join(map(made.module, range(builds)))
    places = [(build, turn * builds + build) for turn in range(rounds) for build in range(builds)]
    profile = made.profile(modules, [[function] for _, function in places], [build for build, _ in places])
    tables = [chunk for build in range(builds) for chunk in made.table(build, 2000, LONG_NAME_BYTES)]
    collector = serve(lab, [*tables, made.Run("box").measurements(profile, len(places))])
    names = {row["stack"][0] for row in collector.profile()}
    assert names == {made.function_name(function, LONG_NAME_BYTES).decode() for _, function in places}
    assert memory(collector, "VmHWM") < QUERY_BYTES_MAX


def test_a_tiny_batch_that_lists_a_great_many_modules_is_answered_within_the_limit(lab):
    """They all have a debug file, and keeping what is known of one takes 13 kB."""
    folder = lab.folder / "symbols"
    folder.mkdir()
    shutil.copy(WORKLOADS / "split", folder)
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", folder / "split").stdout)[1])
    modules = b"".join(made.field(3, made.field(1, made.USER) + made.field(2, b"%d" % n) + made.field(3, build_id)) for n in range(60000))
    collector = serve(lab, [made.Run("box").measurements(made.branches(modules, 1))], "--symbols", folder)
    assert len(collector.rows("branches")) == 1
    assert memory(collector, "VmHWM") < 128 * MIB


def test_an_answer_past_the_limit_is_refused_and_its_memory_given_back(lab):
    collector = serve(lab, [*made.table(0, 200, LONG_NAME_BYTES), wordy("large", 200), wordy("small", 1)])
    for _ in range(3):  # more often than there are workers
        status, answer = ask(collector, "/api/v1/profile?format=folded")
        assert status == 422 and b"more than 512M" in answer
    assert memory(collector, "VmHWM") < QUERY_BYTES_MAX
    assert memory(collector, "VmRSS") < 64 * MIB
    assert samples(collector.profile("--device", "small")) == 1


def test_rows_for_each_device_count_too(lab):
    """A label takes little to store, and much more in a row."""
    labels = {f"k{n}": "" for n in range(64)}
    collector = serve(lab, [made.Run(f"box-{n}", **labels).measurements(b"") for n in range(50000)])
    status, answer = ask(collector, "/api/v1/devices?format=json")
    assert status == 422 and b"more than 512M" in answer
    assert memory(collector, "VmHWM") < QUERY_BYTES_MAX
    assert len(collector.rows("devices", "--device", "box-1")) == 1


def test_answers_that_wait_for_slow_readers_are_bounded_and_small_ones_still_pass(lab):
    collector = serve(lab, [*made.table(0, 10, LONG_NAME_BYTES), wordy("box", 10)], "--request-timeout", "1h")
    path = "/api/v1/profile?format=folded"
    with contextlib.ExitStack() as readers:
        statuses = [status_of(readers.enter_context(ask_without_reading(collector, path))) for _ in range(8)]
        assert statuses == [200] * 5 + [429] * 3  # 192M has room for five of 40 MB
        assert 5 * 40e6 < metric(collector, "waiting_answer_bytes") <= 192 * MIB
        assert len(collector.rows("devices")) == 1
    eventually(lambda: metric(collector, "waiting_answer_bytes") == 0)
    assert ask(collector, path)[0] == 200


def test_a_reader_that_stalls_does_not_get_the_time_that_its_answer_would_allow(lab):
    """That would be ten minutes."""
    collector = serve(lab, [*made.table(0, 10, LONG_NAME_BYTES), wordy("box", 10)], "--request-timeout", "2s")
    with ask_without_reading(collector, "/api/v1/profile?format=folded") as reader:
        assert status_of(reader) == 200
        eventually(lambda: metric(collector, "waiting_answer_bytes") == 0)


def test_long_queries_do_not_hold_up_metrics_and_stop_once_their_clients_have_gone(lab):
    box = made.Run("box")
    collector = serve(lab, [made.one_function(0), *(box.measurements(made.deep_profile(0, part, 4000), 4000) for part in range(250))])
    with contextlib.ExitStack() as clients:
        for _ in range(3):
            clients.enter_context(ask_without_reading(collector, "/api/v1/profile"))
        eventually(lambda: (metric(collector, "running_queries"), metric(collector, "waiting_queries")) == (2, 1))
    eventually(lambda: metric(collector, "abandoned_queries_total") == 3)
    assert metric(collector, "running_queries") == 0
    assert len(collector.rows("devices")) == 1


def test_a_client_that_closes_only_its_sending_side_gets_an_answer_or_is_told_why_not(lab):
    """On a busy machine even this query may outlast its second of grace."""
    with ask_without_reading(lab.collector(), "/api/v1/devices") as client:
        client.shutdown(socket.SHUT_WR)
        answer = client.makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 200") or b"keep both of its sides open" in answer


@pytest.mark.parametrize("path", ["/", "/api/v1/devices", "/metrics"])
def test_an_open_collector_on_loopback_is_read_only_under_its_own_names(lab, path):
    collector = lab.collector(flags=("--allow-host", "Perf.example"))
    for host in "localhost", "LOCALHOST.:80", f"127.0.0.1:{collector.port}", "[::1]:7650", "10.0.2.2", "perf.example:443":
        assert wire.request(collector, "GET", path, headers={"Host": host})[0] == 200, host
    for host in "rebound.example", "localhost.example", "127.0.0.1.example", "a.perf.example", "localhost@a", "[::1", "a" * 300:
        assert wire.request(collector, "GET", path, headers={"Host": host})[0] == 403, host


def test_a_strange_name_is_told_the_remedy_and_does_not_stop_boxes_or_health_checks(lab):
    collector = lab.collector()
    proxied = {"Host": "proxy.example:8443"}
    status, answer = wire.request(collector, "GET", "/api/v1/devices", headers=proxied)
    assert status == 403 and b"--allow-host proxy.example" in answer
    assert wire.post(collector, made.Run("box").measurements(b""), headers=proxied)[0] == 200
    assert wire.request(collector, "GET", "/healthz", headers=proxied)[0] == 200
    said = run(COLLECTOR, "serve", "--data", lab.folder / "other", "--allow-host", "https://perf.example/", status=2).stderr
    assert "is not a host name" in said


def test_a_collector_with_credentials_answers_under_any_name(lab):
    (lab.folder / "tokens").write_text(f"{'r' * 24} reader\n")
    collector = lab.collector(flags=("--token-file", lab.folder / "tokens"))
    headers = {"Host": "any.example", "Authorization": f"Bearer {'r' * 24}"}
    assert wire.request(collector, "GET", "/api/v1/devices", headers=headers)[0] == 200
