"""HTTPS and credentials: the shipped agent against a real nginx, and against the collector's own TLS."""

import os
import re
import socket
import ssl
import time
from pathlib import Path

import pytest
from certificates import Authority, Identity, make
from harness import AGENT, SANITIZED, WORKLOADS, eventually, memory_of, run, samples
from peers import ConfiguredAgent, Nginx, delivers, has_ipv6, new_device, reload, trouble_of
from test_budget import plan

TOKEN = "s3cret-0123456789abcdefghij"
UNKNOWN_EXTENSION = "1.3.6.1.4.1.32473.1=critical,DER:0500"


@pytest.fixture(scope="module")
def collector(shared_lab):
    return shared_lab.collector("behind-tls")


@pytest.fixture
def root(lab):
    return Authority(lab.folder)


def start(lab, url, *flags, **options):
    device = new_device()
    agent = lab.agent("--collector", url, "--device", device, "--interval", "100ms", *flags, **options)
    agent.device = device
    return agent


def assert_nothing_lost(agent, collector):
    agent.stop()
    health = collector.health("--device", agent.device)
    assert health["samples_stored"] == health["samples_seen"] and not health["batches_missing"]


@pytest.mark.parametrize("protocol, key, cipher", [
    ("TLSv1.3", "p256", "TLS_CHACHA20_POLY1305_SHA256"),
    ("TLSv1.3", "rsa2048", "TLS_AES_256_GCM_SHA384"),
    ("TLSv1.2", "p384", "ECDHE-ECDSA-CHACHA20-POLY1305"),
    ("TLSv1.2", "rsa2048", "ECDHE-RSA-AES128-GCM-SHA256"),
])
def test_batches_pass_through_nginx_on_one_connection_with_a_client_certificate(lab, collector, root, protocol, key, cipher):
    middle = Authority(lab.folder, "Intermediate", root)
    choice = "ssl_conf_command Ciphersuites" if protocol == "TLSv1.3" else "ssl_ciphers"
    nginx = Nginx(lab, collector, middle.issue("localhost", key=key), protocol,
                  f"{choice} {cipher}; ssl_client_certificate {root.cert}; ssl_verify_client on; ssl_verify_depth 2;")
    agent = start(lab, f"{nginx.url}/fleet", "--ca", root.cert, *middle.issue("box", key=key).flags)
    eventually(lambda: len(nginx.requests()) > 3)
    assert_nothing_lost(agent, collector)
    (only,) = {tuple(request.values()) for request in nginx.requests()}
    assert only[1:6] == (200, protocol, cipher, "localhost", "CN=box") and only[7] == "/fleet/v1/batches"


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize("address", ["127.0.0.1", "[::1]"])
def test_an_address_is_verified_and_not_sent_as_a_name(lab, collector, root, address, protocol):
    if ":" in address and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    # The agent offers X25519 first, so with TLS 1.3 it has to send its hello twice.
    nginx = Nginx(lab, collector, root.issue("collector", address.strip("[]")), protocol, "ssl_ecdh_curve secp384r1:prime256v1;")
    start(lab, f"https://{address}:{nginx.port}", "--ca", root.cert)
    request = eventually(nginx.requests)[0]
    assert (request["status"], request["sni"], request["to"]) == (200, "", address.strip("[]"))


def signed_by_a_leaf(root):
    leaf = root.issue("other")
    made = make(root.folder, "localhost", leaf, "subjectAltName=DNS:localhost")
    made.cert.write_text(made.cert.read_text() + leaf.cert.read_text())
    return made


@pytest.mark.parametrize("host, issue, reason", [
    ("localhost", lambda root: Authority(root.folder, "Another root").issue("localhost"), "not signed by an authority"),
    ("localhost", lambda root: Authority(root.folder, "Test root").issue("localhost"), "not signed by an authority"),
    ("localhost", lambda root: make(root.folder, "localhost", None, "subjectAltName=DNS:localhost"), "not signed by an"),
    ("localhost", signed_by_a_leaf, "not signed by an authority"),
    ("localhost", lambda root: root.issue("elsewhere", "127.0.0.1"), "not for localhost"),
    ("127.0.0.1", lambda root: root.issue("localhost", "127.0.0.2"), "not for 127.0.0.1"),
    ("localhost", lambda root: root.issue("localhost", days=(-9, -2)), "expired on 20"),
    ("localhost", lambda root: Authority(root.folder, "Old", root, days=(-9, -2)).issue("localhost"), "expired on 20"),
    ("localhost", lambda root: Authority(root.folder, "Odd", root, UNKNOWN_EXTENSION).issue("localhost"), "a critical extension"),
    ("localhost", lambda root: make(root.folder, "localhost", root.own, "extendedKeyUsage=clientAuth"), "not meant for a server"),
], ids="other-root same-name self-signed leaf-as-issuer name address expired expired-issuer extension client-only".split())
def test_a_certificate_that_fails_gets_nothing_and_the_agent_says_why(lab, collector, root, host, issue, reason):
    nginx = Nginx(lab, collector, issue(root))
    agent = start(lab, f"https://{host}:{nginx.port}", "--ca", root.cert)
    assert reason in trouble_of(agent)
    status = eventually(lambda: (status := agent.status()).get("trouble") and status)
    assert reason in status["trouble"] and not status["samples_dropped"] and not nginx.requests()


def test_a_chain_too_large_for_the_budget_is_refused_and_does_no_lasting_harm(lab, collector, root):
    identity = root.issue("localhost")
    good = Nginx(lab, collector, identity)
    padded = Identity(lab.folder / "padded.pem", identity.key)
    padded.cert.write_text(identity.cert.read_text() + root.cert.read_text() * 42)
    bloated = Nginx(lab, collector, padded)
    agent = ConfiguredAgent(lab, f"collector = {bloated.url}\nca = {root.cert}\ninterval = 100ms\n")
    assert "shorter chain" in trouble_of(agent)
    agent.config.write_text(agent.config.read_text().replace(bloated.url, good.url))
    reload(agent)
    delivers(agent)


def test_a_certificate_that_signed_itself_can_be_the_authority(lab, collector):
    own = make(lab.folder, "localhost", None, "subjectAltName=DNS:localhost")
    nginx = Nginx(lab, collector, own)
    delivers(start(lab, nginx.url, "--ca", own.cert))
    assert "not for 127.0.0.1" in trouble_of(start(lab, f"https://127.0.0.1:{nginx.port}", "--ca", own.cert))


def test_a_clock_behind_the_files_dates_waives_only_not_before(lab, collector):
    root = Authority(lab.folder, days=(-1, 900))
    os.utime(root.cert, (time.time() + 400 * 86400,) * 2)
    delivers(start(lab, Nginx(lab, collector, root.issue("localhost", days=(450, 500))).url, "--ca", root.cert))
    trouble = trouble_of(start(lab, Nginx(lab, collector, root.issue("localhost", days=(-1, 300))).url, "--ca", root.cert))
    assert "expired on" in trouble and f"the date of {root.cert}" in trouble


def test_nginxs_400_for_a_missing_certificate_costs_no_batch(lab, collector, root):
    nginx = Nginx(lab, collector, root.issue("localhost"), settings=f"ssl_client_certificate {root.cert}; ssl_verify_client on;")
    config = lab.folder / "agent.conf"
    config.touch()
    agent = start(lab, nginx.url, "--ca", root.cert, "--config", config)
    assert re.search(r"No required SSL certificate.*--cert", trouble_of(agent))
    own = root.issue("box")
    config.write_text(f"cert = {own.cert}\nkey = {own.key}\n")
    reload(agent)
    delivers(agent)
    assert_nothing_lost(agent, collector)


def test_the_wrong_scheme_is_named(lab, collector, root):
    nginx = Nginx(lab, collector, root.issue("localhost"))
    assert "start with https://" in trouble_of(start(lab, f"http://127.0.0.1:{nginx.port}"))
    with socket.create_server(("127.0.0.1", 0)) as plain:
        plain.settimeout(30)
        agent = start(lab, f"https://127.0.0.1:{plain.getsockname()[1]}", "--ca", root.cert)
        with plain.accept()[0] as client:
            client.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            assert "start with http://" in trouble_of(agent)


def test_401_and_403_keep_the_batches_until_the_token_is_right_and_no_secret_shows(lab, root):
    (lab.folder / "tokens").write_text(f"{TOKEN}-other box other\n{TOKEN}-good box mine\n{TOKEN}-reader reader\n")
    (lab.folder / "reader").write_text(f"{TOKEN}-reader")
    collector = lab.collector(flags=(*root.issue("127.0.0.1").flags, "--token-file", lab.folder / "tokens"),
                              query_flags=("--ca", root.cert, "--token-file", lab.folder / "reader"))
    token = lab.folder / "token"
    token.write_text(f"{TOKEN}-unknown\n")
    token.chmod(0o600)
    agent = start(lab, collector.url, "--ca", root.cert, "--token-file", token, "--device", "mine")
    agent.device = "mine"
    assert re.search(r"answered 401.*--token-file", trouble_of(agent))
    token.write_text(f"{TOKEN}-other\n")
    reload(agent)
    eventually(lambda: re.search(r"answered 403.*--device", agent.log))
    shown = [str(agent.status()), run(AGENT, "plan", "--collector", collector.url, "--token-file", token).stdout]
    shown += [Path(f"/proc/{pid}/{part}").read_text() for pid in agent.pids() for part in ("cmdline", "environ")]
    token.write_text(f"{TOKEN}-good\n")
    reload(agent)
    delivers(agent)
    assert_nothing_lost(agent, collector)
    assert TOKEN[:8] not in "".join([*shown, agent.log, collector.log])


def test_a_token_that_the_server_quotes_is_masked(lab, collector, root):
    (lab.folder / "token").write_text(TOKEN)
    nginx = Nginx(lab, collector, root.issue("localhost"))
    agent = start(lab, f"{nginx.url}/echo", "--ca", root.cert, "--token-file", lab.folder / "token")
    assert f"unknown: Bearer {'*' * len(TOKEN)}." in trouble_of(agent)


def test_the_collector_takes_a_client_certificate_for_its_own_device(lab, root):
    collector = lab.collector(flags=(*root.issue("127.0.0.1").flags, "--client-ca", root.cert))
    delivers(start(lab, collector.url, "--ca", root.cert, *root.issue("mine").flags, "--device", "mine"))
    assert "--cert" in trouble_of(start(lab, collector.url, "--ca", root.cert))


@pytest.mark.parametrize("program", [AGENT, SANITIZED / "perfmote"], ids=["shipped", "sanitized"])
def test_handshake_after_handshake_leaves_nothing_behind(lab, collector, root, program):
    nginx = Nginx(lab, collector, root.issue("localhost"),
                  settings=f"keepalive_timeout 0; ssl_client_certificate {root.cert}; ssl_verify_client on;")
    agent = start(lab, nginx.url, "--ca", root.cert, *root.issue("box").flags, program=program)
    eventually(lambda: len(nginx.requests()) > 15)  # more than the library has slots for keys
    reload(agent)
    delivers(agent)
    assert "cannot deliver" not in agent.log and "Sanitizer" not in agent.log and "died" not in agent.log


def test_credentials_are_read_in_the_forms_that_they_come_in(lab, collector, root):
    nginx = Nginx(lab, collector, root.issue("localhost"), settings=f"ssl_client_certificate {root.cert}; ssl_verify_client on;")
    own = root.issue("box")
    ca, cert, key = (path.read_text() for path in (root.cert, own.cert, own.key))
    traditional = run("openssl", "ec", "-in", own.key).stdout
    described = run("openssl", "x509", "-text", "-in", root.cert).stdout
    der_key = run("openssl", "pkey", "-in", own.key, "-outform", "DER", text=False).stdout
    forms = [
        [text.replace("\n", "\r\n").encode("utf-8-sig") for text in (ca, cert, key)],
        [text.encode("utf-16") for text in (ca, cert, key)],
        [text.replace("\n", " ").encode() for text in (ca, cert, key)],
        [f"# A well-known root\n{described}".encode(), (traditional + cert).encode(), None],
        [ssl.PEM_cert_to_DER_cert(ca), ssl.PEM_cert_to_DER_cert(cert), der_key],
    ]
    for number, form in enumerate(forms):
        flags = []
        for name, content in zip(("ca", "cert", "key"), form):
            if content:
                (lab.folder / f"{name}{number}").write_bytes(content)
                flags += [f"--{name}", lab.folder / f"{name}{number}"]
        delivers(start(lab, nginx.url, *flags))


def test_credentials_that_cannot_work_stop_the_start_and_are_not_quoted(lab, root):
    own, other = root.issue("box"), root.issue("other")
    run("openssl", "pkey", "-in", own.key, "-aes128", "-passout", "pass:word", "-out", lab.folder / "locked")
    (lab.folder / "cut").write_text(own.cert.read_text()[:300])
    (lab.folder / "two").write_text(f"{TOKEN}\n{TOKEN}\n")
    (lab.folder / "words").write_text(f"token = {TOKEN}\n")
    (lab.folder / "empty").write_text("# to do\n")
    for flags, message in [
        (Identity(own.cert, other.key).flags, "is not the key of the first certificate"),
        (Identity(own.cert, "locked").flags, "without a passphrase"),
        (Identity("cut", own.key).flags, "a certificate that cannot be read"),
        (("--cert", own.cert), "holds no private key"),
        (("--key", own.key), "--key needs --cert"),
        (("--ca", own.key), "holds no certificate"),
        (("--ca", Authority(lab.folder, "Odd", None, UNKNOWN_EXTENSION).cert), "a critical extension that the agent does not know"),
        (("--ca", "."), "it is not a file"),
        (("--token-file", "missing"), "cannot read missing"),
        (("--token-file", "two"), "two:2: this line holds a second token"),
        (("--token-file", "words"), "words:1: this line has more than one word"),
        (("--token-file", "empty"), "holds no token"),
        (("--collector", "http://127.0.0.1:1"), "--ca has no effect"),
        (("--collector", f"https://me:{TOKEN}@127.0.0.1:1"), "give --token-file"),
        (("--proxy", f"http://me:{TOKEN}@127.0.0.1:1"), "every user can read a command line"),
        ((f"--token={TOKEN}",), "unknown flag '--token'"),
    ]:
        log = run(AGENT, "run", "--collector", "https://127.0.0.1:1", "--ca", root.cert, "--state-dir", "state", *flags,
                  cwd=lab.folder, status=2).stderr
        assert message in log and TOKEN not in log


@pytest.mark.parametrize("budget", ["least", "2M"])
def test_the_budget_holds_over_tls_with_a_large_bundle_while_a_backlog_drains(lab, shared_lab, collector, budget):
    if not hasattr(shared_lab, "heavy"):  # such a key takes seconds to make
        root = Authority(shared_lab.folder, key="rsa2048")
        middle = Authority(shared_lab.folder, "Intermediate", root, key="p384")
        shared_lab.heavy = root, middle.issue("localhost", key="rsa4096")
    root, identity = shared_lab.heavy
    system = Path(ssl.get_default_verify_paths().cafile or os.devnull).read_text()
    bundle = lab.folder / "bundle.pem"
    bundle.write_text(Authority(lab.folder, "Filler").cert.read_text() * 100 + system + root.cert.read_text())
    (lab.folder / "token").write_text(f"{TOKEN}-not-yet")
    nginx = Nginx(lab, collector, identity, settings=f"""
        ssl_client_certificate {root.cert}; ssl_verify_client optional_no_ca; keepalive_requests 20;
        if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}""")
    least = plan("--collector", nginx.url, "--unwind", "fp")["memory_least_bytes"]
    size = least if budget == "least" else max(2 << 20, least if os.cpu_count() > 2 else 0)
    agent = start(lab, nginx.url, "--memory", size, "--unwind", "fp", "--frequency", "5000", "--interval", "1s", "--ca", bundle,
                  *identity.flags, "--token-file", lab.folder / "token")
    maze = lab.start(WORKLOADS / "tasks", "maze", 120)
    pids = agent.pids()
    peaks = []

    def backlog():
        peaks.append(memory_of(pids))
        return agent.status()["samples_spooled"]

    spooled = eventually(lambda: (count := backlog()) > 5000 and count, 90)
    maze.kill()
    (lab.folder / "token").write_text(TOKEN)
    reload(agent)
    eventually(lambda: not backlog(), 90)
    assert max(*peaks, agent.status()["memory_peak_bytes"]) <= size
    assert samples(collector.profile("--device", agent.device, "--idle")) >= spooled
