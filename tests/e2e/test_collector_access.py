"""Who may send to the collector and who may read from it: TLS, tokens and client certificates."""

import signal
import ssl
from types import SimpleNamespace

import pytest
import wire
from certificates import Authority, make
from harness import COLLECTOR, SANITIZED, Source, eventually, run, samples
from made_batches import measurements

FLEET, EDGE, READER = (f"{word}-0123456789abcdef" for word in ("fleet", "edge", "reader"))
TOKENS = f"# Who may come in\n{FLEET}\n{EDGE} box edge-17  # the café\n{READER} reader\n"


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    root = Authority(folder)
    boxes = Authority(folder, "Boxes", parent=root)
    return SimpleNamespace(folder=folder, root=root, boxes=boxes, server=Authority(folder, "Servers", parent=root).issue("127.0.0.1"),
                           edge=boxes.issue("edge-17"), reader=root.issue("alice"))


@pytest.fixture
def serve(lab):
    """Starts the collector under the sanitizers, which have their say when it is stopped."""
    started = []

    def start(*flags, **options):
        started.append(lab.collector(f"data{len(started)}", program=SANITIZED / "perfmote-collector", flags=flags, **options))
        return started[-1]

    yield start
    for collector in started:
        collector.stop()


def saved(lab, content, name="tokens"):
    (lab.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return lab.folder / name


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def client(pki, identity=None):
    context = ssl.create_default_context(cafile=pki.root.cert)
    if identity:
        context.load_cert_chain(identity.cert, identity.key)
    return context


def rights(collector, **options):
    """The statuses for sending as edge-17, for sending as another, and for reading."""
    return (*(wire.post(collector, measurements(device=device), **options)[0] for device in (b"edge-17", b"edge-170")),
            wire.request(collector, "GET", "/api/v1/devices", **options)[0])


def reload(collector, word="reloaded"):
    before = collector.log.count(word)
    collector.process.send_signal(signal.SIGHUP)
    eventually(lambda: collector.log.count(word) > before)


def refusal(lab, *flags):
    return run(COLLECTOR, "serve", "--data", lab.folder / "refused", "--listen", "127.0.0.1:0", *flags, status=2).stderr


def test_a_token_gives_only_its_own_rights(lab, serve):
    collector = serve("--token-file", saved(lab, TOKENS))
    for headers in {}, bearer(FLEET[:-1]), bearer(FLEET + "0"), bearer(FLEET.upper()), bearer(""), {"Authorization": f"Basic {FLEET}"}:
        assert rights(collector, headers=headers) == (401, 401, 401)
    assert rights(collector, headers=bearer(READER)) == (403, 403, 200)
    status, text = wire.post(collector, measurements(device=b"edge-17"), measurements(device=b"other"), headers=bearer(EDGE))
    assert status == 403 and b"for the device 'edge-17', and the batch is from 'other'" in text
    assert Source("--data", collector.data).rows("devices") == []

    assert rights(collector, headers=bearer(EDGE)) == (200, 403, 403)
    assert rights(collector, headers={"authorization": f"bearer  {FLEET}"}) == (200, 200, 403)
    assert wire.request(collector, "GET", "/healthz")[0] == 200
    assert "refused a request from 127.0.0.1" in collector.log and "0123456789" not in collector.log


def test_a_client_that_is_refused_in_the_middle_of_a_large_batch_learns_why(lab, serve):
    connection = wire.connect(serve("--token-file", saved(lab, TOKENS)))
    connection.request("POST", "/v1/batches", bytes(1 << 20))
    answer = connection.getresponse()
    assert (answer.status, answer.headers["Connection"], answer.headers["WWW-Authenticate"][:6]) == (401, "close", "Bearer")
    assert b"--token-file" in answer.read()


@pytest.mark.parametrize("content", [
    b"\xef\xbb\xbf" + TOKENS.replace("\n", "\r\n").encode(),
    TOKENS.replace("\n", "\r").encode("cp1252"),
    f"\n  Bearer {FLEET}\t\n\n'{EDGE}'\u00a0Box\t\u201cedge-17\u201d ; note\n{FLEET} box *\n{READER}   READER".encode(),
], ids=["windows", "old-mac", "typed"])
def test_a_token_file_reads_the_same_however_it_was_saved(lab, serve, content):
    collector = serve("--token-file", saved(lab, content))
    assert [rights(collector, headers=bearer(token)) for token in (FLEET, EDGE, READER)] == [(200, 200, 403), (200, 403, 403), (403, 403, 200)]


@pytest.mark.parametrize("content, cause", [
    ("# none yet\n", "has no token"),
    ("secret\n", "tokens:1: the line must start with a token of 16"),
    (f"\nreader {READER}\n", "tokens:2: the line must start with a token"),
    (f"{EDGE} edge-17\n", "not box, reader or operator"),
    (f"{READER},reader\n", "character 24 of the token"),
    (f"TOKEN={READER}\n", "of the token is not allowed"),
    (f"{READER} reader edge-17\n", "cannot be bound"),
    (f"{EDGE} box edge 17\n", "with spaces in quotes"),
    (f"{READER} reader customer = acme\n", "none around ="),
    (f"{READER} reader customer=acme,site=north\n", "spaces between labels"),
    (f"{READER} reader customer=acme Customer=zeta\n", "given twice"),
    (f"{READER} operator customer=acme\n", "cannot be bound to a label"),
    (f'{EDGE} box ""\n', "quotes must enclose"),
    (f"{EDGE} box {'x' * 129}\n", "at most 128 bytes"),
    (f"{EDGE} box edge-17\n{EDGE}\n", "tokens:2: line 1 gives the same token another meaning"),
])
def test_a_token_file_that_could_be_misread_is_refused_without_quoting_it(lab, content, cause):
    text = refusal(lab, "--token-file", saved(lab, content))
    assert cause in text and "0123456789" not in text and "secret" not in text


def test_a_token_file_may_list_a_whole_fleet(lab):
    lines = "".join(f"{i:032x} box edge-{i}\n" for i in range(100_000))
    assert rights(lab.collector(flags=("--token-file", saved(lab, lines))), headers=bearer(f"{17:032x}")) == (200, 403, 403)


def test_a_reload_revokes_a_token_on_an_open_connection_and_a_bad_file_changes_nothing(lab, serve):
    collector = serve("--token-file", saved(lab, TOKENS))
    connection = wire.connect(collector)

    def status():
        connection.request("POST", "/v1/batches", bytes(measurements()), bearer(FLEET))
        answer = connection.getresponse()
        answer.read()
        return answer.status

    assert status() == 200
    saved(lab, "half a line")
    reload(collector, "stay in use")
    assert status() == 200
    saved(lab, READER)
    reload(collector)
    assert status() == 401
    assert rights(collector, headers=bearer(READER)) == (200, 200, 403)


def test_a_certificate_gives_only_its_own_rights(pki, serve):
    """The readers' authority is the root above the boxes' one, and still no box can read."""
    collector = serve(*pki.server.flags, "--client-ca", pki.boxes.cert, "--reader-ca", pki.root.cert)
    assert collector.url.startswith("https://")
    for identity, cause in [
        (None, "wants a client certificate"),
        (Authority(pki.folder, "Boxes").issue("edge-17"), "certificate"),
        (Authority(pki.folder, "Strangers").issue("edge-17"), "not from an authority"),
        (pki.boxes.issue("edge-17", days=(-9, -2)), "expired"),
        (make(pki.folder, "edge-17", pki.boxes.own, "extendedKeyUsage=serverAuth"), "clientAuth"),
    ]:
        assert rights(collector, tls=client(pki, identity)) == (401, 401, 401)
        assert cause in wire.post(collector, measurements(), tls=client(pki, identity))[1].decode()
    assert Source("--data", collector.data).rows("devices") == []
    assert rights(collector, tls=client(pki, pki.edge)) == (200, 403, 403)
    assert rights(collector, tls=client(pki, pki.boxes.issue("*"))) == (200, 200, 403)
    assert rights(collector, tls=client(pki, pki.reader)) == (403, 403, 200)


def test_a_reload_takes_a_revocation_list_and_a_renewed_certificate(lab, pki, serve):
    authority = saved(lab, pki.boxes.cert.read_text(), "boxes.pem")
    both = saved(lab, pki.server.cert.read_text() + pki.server.key.read_text(), "server.pem")
    collector = serve("--cert", both, "--key", both, "--client-ca", authority, "--reader-ca", pki.root.cert)
    stolen = pki.boxes.issue("made-by-hand")
    connection = wire.connect(collector, client(pki, stolen))
    connection.request("POST", "/v1/batches", bytes(measurements()))
    assert connection.getresponse().read() and connection.sock.getpeercert()["issuer"][0][0][1] == "Servers"

    signer = "openssl", "ca", "-config", stolen.cert.with_suffix(".conf"), "-cert", pki.boxes.cert, "-keyfile", pki.boxes.own.key
    run(*signer, "-revoke", stolen.cert)
    authority.write_text(pki.boxes.cert.read_text() + run(*signer, "-gencrl", "-crldays", 1).stdout)
    renewed = pki.root.issue("127.0.0.1", key="rsa2048")
    both.write_bytes((renewed.key.read_text() + renewed.cert.read_text()).replace("\n", "\r\n").encode("utf-8-sig"))
    reload(collector)
    connection.request("POST", "/v1/batches", bytes(measurements()))
    answer = connection.getresponse()
    assert (answer.status, b"revoked" in answer.read()) == (401, True)
    assert rights(collector, tls=client(pki, stolen)) == (401, 401, 401)
    assert rights(collector, tls=client(pki, pki.edge)) == (200, 403, 403)
    connection.connect()
    assert connection.sock.getpeercert()["issuer"][0][0][1] == "Test root"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tls_is_1_2_or_1_3(pki, serve):
    collector = serve(*pki.server.flags)

    def healthz(version):
        context = client(pki)
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
        return wire.request(collector, "GET", "/healthz", tls=context)[0]

    assert healthz(ssl.TLSVersion.TLSv1_2) == healthz(ssl.TLSVersion.TLSv1_3) == 200
    with pytest.raises(OSError):
        healthz(ssl.TLSVersion.TLSv1_1)


def test_query_shows_a_token_or_a_certificate_and_checks_the_collectors(lab, pki, serve):
    collector = serve(*pki.server.flags, "--token-file", saved(lab, TOKENS), "--reader-ca", pki.root.cert, "--client-ca", pki.boxes.cert)
    assert wire.post(collector, measurements(), headers=bearer(FLEET), tls=client(pki))[0] == 200
    trusting = "--url", collector.url, "--ca", pki.root.cert
    token = "--token-file", saved(lab, f"\ufeff{READER}\r\n", "mine")
    assert samples(Source(*trusting, *token).profile()) == samples(Source(*trusting, *pki.reader.flags).profile()) == 5
    for flags, status, cause in [
        (trusting, 1, "401: the collector wants a token (--token-file) or a client certificate"),
        ((*trusting, *pki.edge.flags), 1, "403: a box's credential cannot read"),
        (("--url", collector.url, *token), 1, "Give --ca"),
        (("--url", collector.url, "--ca", Authority(pki.folder).cert, *token), 1, "Give --ca"),
        (("--url", f"https://localhost:{collector.port}", "--ca", pki.root.cert, *token), 1, "use a host name that it lists"),
        (("--url", f"http://127.0.0.1:{collector.port}"), 1, "https:// or http://"),
        ((*trusting, "--cert", pki.reader.cert, "--key", pki.edge.key), 1, "certificate and its key"),
        ((*trusting, "--cert", pki.reader.cert), 2, "both --cert FILE and --key FILE"),
        (("--url", collector.url, "--ca", token[1]), 2, "not a PEM file"),
        ((*trusting, "--token-file", lab.folder / "absent"), 2, "cannot read"),
        (("--data", collector.data, *token), 2, "are for --url"),
    ]:
        assert cause in run(COLLECTOR, "query", "devices", *flags, status=status).stderr


def test_flags_and_files_that_cannot_work_are_refused_at_start(lab, pki):
    for flags, cause in [
        (("--cert", pki.server.cert), "both --cert FILE and --key FILE"),
        (("--cert", pki.server.cert, "--key", pki.edge.key), "do not match"),
        (("--cert", pki.server.key, "--key", pki.server.cert), "--cert takes a PEM chain"),
        (("--client-ca", pki.boxes.cert), "need TLS"),
        ((*pki.server.flags, "--client-ca", pki.edge.key), "authority's PEM certificate"),
        (("--token-file", lab.folder), "Is a directory"),
        (("--token-file", saved(lab, TOKENS), "--no-auth"), "contradicts"),
        (("--device-rate", "0"), "or off"),
        (("--request-timeout", "0"), "out of range"),
    ]:
        assert cause in refusal(lab, *flags)
    assert not (lab.folder / "refused").exists()


def test_listening_beyond_loopback_needs_credentials_or_a_flag(lab, pki, serve):
    alone = "unshare", "--net"
    for host in "0.0.0.0", "", "[::]":
        assert "--no-auth" in run(*alone, COLLECTOR, "serve", "--data", lab.folder / "a", "--listen", f"{host}:0", status=2).stderr
    everywhere = {"host": "0.0.0.0", "prefix": alone}
    assert "--no-auth" in run(*alone, COLLECTOR, "serve", "--data", lab.folder / "a", "--listen", "0.0.0.0:0", *pki.server.flags, status=2).stderr
    assert "there is no authentication" in serve("--no-auth", **everywhere).log
    assert "in the clear" in serve("--token-file", saved(lab, TOKENS), **everywhere).log
    assert "warning" not in serve("--token-file", saved(lab, TOKENS), *pki.server.flags, **everywhere).log.replace("warning: there are descriptors", "")
