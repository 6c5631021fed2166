"""The collector under too much: fast devices, many connections, slow clients and a full disk."""

import contextlib
import os
import select
import signal
import socket
import sqlite3
import ssl
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

import pytest
import wire
from certificates import Authority
from harness import SANITIZED, cpu_seconds, eventually, run, samples
from made_batches import measurements, padded

HEAD = b"POST /v1/batches HTTP/1.1\r\nHost: collector\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture(scope="module")
def small():
    return measurements()


def another(batch, number, **header):
    return replace(batch, run=number.to_bytes(16, "little"), **header)


def send(connection, batch):
    connection.request("POST", "/v1/batches", bytes(batch))
    answer = connection.getresponse()
    answer.text = answer.read()
    return answer


def dial(collector):
    return socket.create_connection(("127.0.0.1", collector.port), timeout=30)


def is_cut_while_sending(connection, pieces, pause=0.05):
    """Whether the collector ends the connection, without an answer, before the pieces run out."""
    with connection:
        try:
            for piece in pieces:
                connection.sendall(piece)
                if select.select([connection], [], [], pause)[0]:
                    return connection.recv(100) == b""
        except ConnectionError:
            return True
    return False


def sockets_of(collector):
    count = 0
    for path in Path(f"/proc/{collector.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(path).startswith("socket:")
    return count


def test_a_device_past_its_rate_is_told_how_long_to_wait_and_holds_up_no_other(lab, small):
    connection = wire.connect(lab.collector(flags=("--device-rate", "1K")))
    began = time.monotonic()
    assert send(connection, padded(small, 640)).status == 200, "one batch may be larger than the whole burst"
    answer = send(connection, another(small, 1))
    assert answer.status == 429 and b"--device-rate of 1K" in answer.text
    assert 640 - 30 - (time.monotonic() - began) <= int(answer.headers["Retry-After"]) <= 641 - 30
    assert send(connection, another(small, 1, device=b"other")).status == 200

    for first in range(0, 9000, 3000):
        crowd = b"".join(bytes(replace(small, device=b"box-%d" % i)) for i in range(first, first + 3000))
        assert send(connection, crowd).status == 200
    assert send(connection, another(small, 1)).status == 429, "a debt outlasts the pruning of the table"


def test_a_backlog_drains_at_the_rate(lab, small):
    collector = lab.collector(flags=("--device-rate", "64K"))
    connection = wire.connect(collector)
    batch, count = padded(small, 16), 4 * 32
    began = time.monotonic()
    for number in range(count):
        if (answer := send(connection, another(batch, number))).status == 429:
            time.sleep(int(answer.headers["Retry-After"]))
            answer = send(connection, another(batch, number))
        assert answer.status == 200
    assert (count - 1) * len(bytes(batch)) <= (30 + time.monotonic() - began) * (64 << 10)
    assert collector.health()["batches"] == count


def test_the_default_rate_lets_a_full_spool_through_at_once(lab, small):
    connection = wire.connect(lab.collector())
    batch = padded(small, 256)
    assert {send(connection, another(batch, number)).status for number in range(64)} == {200}


def test_a_fleet_that_comes_back_at_once_is_shed_with_429_and_all_is_stored_in_the_end(lab, small):
    collector = lab.collector(program=SANITIZED / "perfmote-collector", flags=("--max-waiting", "4"))
    fleet = [replace(small, device=b"box-%d" % i) for i in range(32)]
    with contextlib.closing(sqlite3.connect(collector.data / "perfmote.db")) as stall, ThreadPoolExecutor(len(fleet)) as pool:
        stall.execute("BEGIN IMMEDIATE")
        attempts = [pool.submit(send, wire.connect(collector), batch) for batch in fleet]
        shed = [attempt.result() for _, attempt in zip(range(len(fleet) - 2 * 4), as_completed(attempts))]
        stall.rollback()
    assert {(answer.status, answer.headers["Retry-After"]) for answer in shed} == {(429, "2")}
    stored = {f"box-{i}" for i, attempt in enumerate(attempts) if attempt.result().status == 200}
    assert {row["device"] for row in collector.rows("devices")} == stored
    assert {wire.post(collector, batch)[0] for batch in fleet} == {200}
    assert samples(collector.profile()) == 5 * len(fleet)
    collector.stop()


def test_more_boxes_than_connections_take_turns(lab, small):
    collector = lab.collector(flags=("--max-connections", "8"))
    kept_open = [wire.connect(collector) for _ in range(40)]
    answers = [send(connection, another(small, i)) for i, connection in enumerate(kept_open)]
    assert {answer.status for answer in answers} == {200}
    assert 1 <= sum(answer.headers["Connection"] != "close" for answer in answers) <= 6


def test_connections_past_the_limit_wait_until_there_is_room(lab):
    collector = lab.collector(flags=("--max-connections", "8", "--request-timeout", "10m"))
    own = sockets_of(collector)
    silent = [dial(collector) for _ in range(20)]
    last = dial(collector)
    last.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    eventually(lambda: sockets_of(collector) == own + 8)
    assert not select.select([last], [], [], 0.3)[0] and sockets_of(collector) == own + 8
    for connection in silent:
        connection.close()
    assert b" 200 " in last.recv(100)


def test_one_address_cannot_take_every_connection(lab, small):
    collector = lab.collector(flags=("--max-per-address", "4"))
    held = [wire.connect(collector) for _ in range(4)]
    assert {send(connection, small).status for connection in held} == {200}
    with pytest.raises(ConnectionError):
        wire.post(collector, small)
    assert send(wire.connect(collector, source_address=("127.0.0.2", 0)), small).status == 200


def test_a_client_that_trickles_is_cut_off_at_every_step(lab, small):
    """None is ever silent for as long as a timeout, and each could go on for a minute."""
    timeouts = "--request-timeout", "2s", "--idle-timeout", "2s"
    plain = lab.collector("plain", program=SANITIZED / "perfmote-collector", flags=timeouts)
    secure = lab.collector("secure", flags=(*timeouts, *Authority(lab.folder).issue("127.0.0.1").flags))
    drops = [b"x"] * 1200

    def second_head():
        connection = wire.connect(plain)
        assert send(connection, small).status == 200
        return is_cut_while_sending(connection.sock, [b"GET /", *drops])

    with ThreadPoolExecutor(5) as pool:
        cuts = {
            "silence": pool.submit(is_cut_while_sending, dial(plain), [b""], 60),
            "handshake": pool.submit(is_cut_while_sending, dial(secure), [b"\x16\x03\x01\x30\x00", *drops]),
            "head": pool.submit(is_cut_while_sending, dial(plain), [b"GET /", *drops]),
            "body": pool.submit(is_cut_while_sending, dial(plain), [HEAD % 5000, *drops]),
            "second head": pool.submit(second_head),
        }
    assert [step for step, cut in cuts.items() if not cut.result()] == []
    plain.stop()


def test_a_body_that_keeps_coming_still_has_a_last_deadline(lab):
    collector = lab.collector(flags=("--request-timeout", "100ms"))
    assert is_cut_while_sending(dial(collector), [HEAD % (1 << 20), *[bytes(100)] * 3000], 0.02)


def test_a_box_on_a_slow_link_may_take_longer_than_the_timeout_over_one_tls_record(lab, small):
    authority = Authority(lab.folder)
    collector = lab.collector(flags=("--request-timeout", "2s", *authority.issue("127.0.0.1").flags))
    body = bytes(small) * 40
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = ssl.create_default_context(cafile=authority.cert).wrap_bio(incoming, outgoing, server_hostname="127.0.0.1")
    link = dial(collector)

    def complete(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            link.sendall(outgoing.read())
            incoming.write(received := link.recv(65536))
            assert received, "the collector hung up"

    complete(tls.do_handshake)
    tls.write(HEAD % len(body))
    link.sendall(outgoing.read())
    tls.write(body)
    piece = outgoing.pending // 30 + 1
    while outgoing.pending:
        link.sendall(outgoing.read(piece))
        time.sleep(0.1)
    assert complete(tls.read).startswith(b"HTTP/1.1 200")


def test_a_handshake_that_waits_for_its_client_costs_no_cpu(lab):
    collector = lab.collector(flags=Authority(lab.folder).issue("127.0.0.1").flags)
    with dial(collector) as connection:
        before = cpu_seconds(collector.process.pid)
        connection.sendall(b"\x16\x03\x01\x30\x00")
        time.sleep(0.5)
        assert cpu_seconds(collector.process.pid) - before < 0.15


def test_boxes_get_through_a_crowd_of_handshakes_that_never_end_and_the_collector_still_stops(lab, small):
    authority = Authority(lab.folder)
    collector = lab.collector(program=SANITIZED / "perfmote-collector", flags=authority.issue("127.0.0.1").flags)
    crowd = [dial(collector) for _ in range(600)]
    for connection in crowd:
        connection.sendall(b"\x16\x03\x01\x30\x00")
    for connection in crowd[::2]:
        connection.close()
    contexts = [ssl.create_default_context(cafile=authority.cert) for _ in range(2)]
    contexts[0].maximum_version = ssl.TLSVersion.TLSv1_2
    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(lambda i: wire.post(collector, another(small, i), tls=contexts[i % 2])[0], range(100))) == {200}
    collector.stop()


def test_a_reader_that_does_not_read_is_cut_off(lab):
    """Small buffers and many requests at once make the collector wait for room to answer."""
    collector = lab.collector(flags=("--request-timeout", "500ms", "--idle-timeout", "1h"))
    own = sockets_of(collector)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", collector.port))
        with pytest.raises(ConnectionError):
            while True:
                connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: collector\r\n\r\n" * 1000)
        eventually(lambda: sockets_of(collector) == own)


def test_a_full_disk_gets_503_and_nothing_acknowledged_is_lost(lab, small):
    disk, inside = lab.small_disk("2M")
    batch = padded(small, 16)
    backlog = [another(batch, number) for number in range(150)]

    def fill():
        run(*inside, "sh", "-c", 'cat /dev/zero >>"$0/filler"', disk, status=1)

    lab.collector("disk", prefix=inside).stop()
    fill()
    collector = lab.collector("disk", prefix=inside)
    assert wire.post(collector, small)[0] == 503
    run(*inside, "rm", disk / "filler")
    connection = wire.connect(collector)
    answers = [send(connection, batch) for batch in backlog]
    acknowledged = sum(answer.status == 200 for answer in answers)
    assert {answer.status for answer in answers} == {200, 503}
    assert answers[-1].headers["Retry-After"] and b"disk is full" in answers[-1].text
    assert collector.log.count("cannot store") < 5
    assert collector.health()["batches"] == acknowledged

    for status, number in (-signal.SIGKILL, signal.SIGKILL), (0, signal.SIGTERM):
        collector.stop(status, number)
        fill()
        collector = lab.collector("disk", prefix=inside)
        assert wire.post(collector, *backlog)[0] == 503
        assert collector.health()["batches"] == acknowledged

    run(*inside, "mount", "-o", "remount,size=32M", disk)
    assert wire.post(collector, *backlog)[0] == 200
    assert samples(collector.profile()) == 5 * len(backlog)
