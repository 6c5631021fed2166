"""Debug files, code and source come from a real debuginfod, and only if DEBUGINFOD_URLS names one."""

import socket
import subprocess
from types import SimpleNamespace

import pytest
from debug_files import build, build_id, line_with, split
from harness import COLLECTOR, Source, eventually, run, samples, through

INLINED = through("digest", "stir", "mix")
PORT = 8002


@pytest.fixture(scope="module")
def release(shared_lab):
    top = shared_lab.folder / "release"
    stripped = split(build(top / "built"), top / "served/app", top / "served/app.debug")
    agent = shared_lab.agent("--frequency", "997")
    run(stripped, 0.2)
    agent.stop()
    return SimpleNamespace(served=top / "served", file=agent.output)


class Inside(Source):
    """Queries from within a network namespace."""

    def __init__(self, prefix, *flags):
        super().__init__(*flags)
        self.prefix = prefix

    def text(self, kind, *filters):
        return run(*self.prefix, COLLECTOR, "query", kind, *self.flags, *filters).stdout


@pytest.fixture
def network(lab, release):
    """debuginfod listens on every address, so it gets a namespace that has only loopback."""
    log = lab.folder / "debuginfod.log"
    with open(log, "wb") as output:
        server = lab.start("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-", "debuginfod", "-v", "-F", "-c2", "-C2",
                           "-p", PORT, "-d", lab.folder / "index.sqlite", release.served, stdout=output, stderr=subprocess.STDOUT)
    eventually(lambda: "started http server" in log.read_text())
    enter = "nsenter", f"--net=/proc/{server.pid}/ns/net"
    metrics = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{PORT}/metrics').read().decode())"
    eventually(lambda: 'scanned_files_total{source="file"} 2' in run(*enter, "/usr/bin/python3", "-c", metrics).stdout)
    cache = f"DEBUGINFOD_CACHE_PATH={lab.folder}/cache"
    return SimpleNamespace(log=log, unset=(*enter, "env", cache), set=(*enter, "env", cache, f"DEBUGINFOD_URLS=http://127.0.0.1:{PORT}"))


def test_names_lines_code_and_source_come_from_debuginfod_only_when_it_is_named(lab, release, network):
    for prefix in network.unset, (*network.unset, "DEBUGINFOD_URLS= "):
        assert samples(Inside(prefix, "--file", release.file).profile(), through("digest")) == 0
    assert "/buildid/" not in network.log.read_text()
    assert not (lab.folder / "cache").exists()

    query = Inside(network.set, "--file", release.file, "--comm", "app")
    assert samples(query.profile(), INLINED) > 50
    assert {row["from"] for row in query.rows("modules", "--all") if row["module"] == "app"} == {"debuginfod"}
    (row,) = [row for row in query.rows("annotate", "--function", "digest") if row["line"] == line_with("the long call")]
    assert "the long call" in row["source"]
    assert all(span["code"] for span in row["spans"])


def test_a_server_fetches_in_the_background_and_again_after_its_cache_is_cleaned(lab, release, network):
    run(COLLECTOR, "import", "--data", lab.folder / "data", release.file)
    collector = lab.collector(prefix=network.set)
    query = Inside(network.unset, *collector.flags)
    eventually(lambda: samples(query.profile(), INLINED) > 50)
    cached = lab.folder / "cache" / build_id(release.served / "app") / "debuginfo"
    cached.unlink()
    eventually(lambda: samples(query.profile(), INLINED) > 50)
    assert cached.exists()
    collector.stop()


def environment(lab, listener):
    return "env", f"DEBUGINFOD_CACHE_PATH={lab.folder}/cache", f"DEBUGINFOD_URLS=http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_server_that_never_answers_holds_up_neither_queries_nor_the_end(lab, release):
    run(COLLECTOR, "import", "--data", lab.folder / "data", release.file)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        collector = lab.collector(prefix=(*environment(lab, silent), "DEBUGINFOD_TIMEOUT=3600"))
        assert samples(collector.profile("--comm", "app")) > 50
        collector.stop()


def test_a_server_that_is_down_is_reported_once(lab, release):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run(*environment(lab, closed), COLLECTOR, "query", "profile", "--file", release.file)
    assert "app+0x" in result.stdout
    assert result.stderr.count("DEBUGINFOD_URLS") == 1
