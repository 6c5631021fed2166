"""Fixtures that come between an agent and its collector, and helpers for agents that share a state folder."""

import contextlib
import http.server
import socket
import struct
import threading
import time
import zlib

import pytest
import wire


@pytest.fixture
def closed_port():
    """A port of the test's own that refuses connections, until a collector takes it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def middlebox(lab):
    """Stands before a real collector, and does to each request what is next in its script, or else its habit."""
    collector = lab.collector()

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if len(body) < int(self.headers["Content-Length"]):  # the agent has given up on it
                return
            act = server.script.pop(0) if server.script else server.habit
            server.requests.append((time.monotonic(), body))
            server.last_headers = self.headers
            act = act(body) if callable(act) else act
            if act in (None, "lose the answer"):
                answer = wire.post(collector, body, headers={"Perfmote-Clock": self.headers["Perfmote-Clock"]})
            if act == "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.rfile.close()
                self.connection.close()
            if act in ("lose the answer", "reset"):
                self.close_connection = True
                return
            status, content, *fields = act or answer
            self.send_response_only(status)
            for field in fields:
                self.send_header(*field)
            self.send_header("Transfer-Encoding", "chunked")
            if status == 429 and not fields:
                self.send_header("Retry-After", "2")
            self.end_headers()
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content))

        def handle(self):
            with contextlib.suppress(ConnectionError):  # an agent may be killed, or give up on a request
                super().handle()

        def setup(self):
            super().setup()
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.habit, server.requests, server.collector = [], None, [], collector
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        lab.close()
        server.shutdown()


def verdict(status, text):
    """An act of the middlebox: what a collector answers to a batch that it will never take."""
    return lambda body: (status, text, ("Perfmote-Refused", f"{zlib.crc32(body[8:]):08x}"))


def agent_on(lab, state, *flags, **options):
    """An agent with that state folder, and a log of its own."""
    folder = lab.folder / f"agent{len(lab.processes)}"
    folder.mkdir()
    state.mkdir(exist_ok=True)
    (folder / "state").symlink_to(state)
    return lab.agent(*flags, **options)


def spool_files(state, kind=""):
    return sorted((state / "spool").glob(f"*{kind}.pfm1"))


def spooled(state, kind=""):
    return [batch for path in spool_files(state, kind) for batch in wire.split(path.read_bytes())]
