"""The way to the collector: proxies, name servers, interfaces and packet marks."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from certificates import Authority
from harness import AGENT, eventually, run
from outages import middlebox  # noqa: F401
from peers import ConfiguredAgent, Network, Nginx, Tinyproxy, delivers, has_ipv6, reload, trouble_of

# Answers every A or AAAA query with the addresses in a file, and says nothing while that is empty. A word there such
# as AAAA=refused is what it does to queries of that type instead.
NAME_SERVER = r"""
import socket, struct, sys, threading
server = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
server.bind((sys.argv[1], 53))
print("up")
while True:
    query, client = server.recvfrom(512)
    words = open(sys.argv[2]).read().split()
    addresses = [word for word in words if "=" not in word]
    print("asked")
    family = socket.AF_INET6 if query[-4:-2] == b"\0\x1c" else socket.AF_INET
    fault = dict(word.split("=") for word in words if "=" in word).get("AAAA" if family == socket.AF_INET6 else "A")
    found = [socket.inet_pton(family, text) for text in addresses if (":" in text) == (family == socket.AF_INET6) and fault in (None, "late")]
    records = b"".join(b"\xc0\x0c" + query[-4:] + struct.pack(">IH", 3600, len(data)) + data for data in found)
    if words and fault != "ignored":
        code = {"failed": 2, "denied": 3, "refused": 5}.get(fault, 0)
        answer = query[:2] + struct.pack(">5H", 0x8180 | code, 1, len(found), 0, 0) + query[12:] + records
        threading.Timer(0.5 * (fault == "late"), server.sendto, (answer, client)).start()
"""
# Once its input closes, prints the interface, the port and the DSCP of the packets that came in.
SNIFFER = r"""
import json, select, socket, sys
wire = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
print("up")
seen = set()
while wire in select.select([wire, sys.stdin], [], [])[0]:
    packet, (interface, kind, direction, *_) = wire.recvfrom(128)
    if direction == socket.PACKET_HOST and kind in (0x0800, 0x86DD):
        protocol, start, marks = (packet[9], 20, packet[1]) if kind == 0x0800 else (packet[6], 40, int.from_bytes(packet[:2]) >> 4 & 255)
        if protocol == 17 or (protocol == 6 and not packet[start + 13] & 4):  # a reset has no socket to mark it
            seen.add((interface, int.from_bytes(packet[start + 2 : start + 4]), marks >> 2))
print(json.dumps(sorted(seen)))
"""


@pytest.fixture(scope="module")
def collector(shared_lab):
    return shared_lab.collector("behind-proxy")


@pytest.fixture
def front(lab, collector):
    root = Authority(lab.folder)
    nginx = Nginx(lab, collector, root.issue("localhost"))
    nginx.flags = "--collector", nginx.url, "--ca", root.cert, "--interval", "100ms"
    return nginx


def test_a_proxy_carries_tls_and_plain_http_in_one_tunnel_each(lab, collector, front):
    proxy = Tinyproxy(lab)
    for flags in front.flags, ("--collector", collector.url, "--interval", "100ms"):
        agent = lab.agent(*flags, "--proxy", f"http://{proxy.address}")
        delivers(agent)
        delivers(agent)
    assert proxy.tunnels() == [f"localhost:{front.port}", f"127.0.0.1:{collector.port}"]


@pytest.mark.parametrize("variables, flags, tunnelled", [
    ("https_proxy=http://{}/", (), True),
    ("HTTPS_PROXY={} no_proxy=host,.example.org", (), True),
    ("https_proxy={} NO_PROXY=example.org,localhost", (), False),
    ("https_proxy={}", ("--proxy", "none"), False),
])
def test_the_environment_chooses_the_proxy(lab, front, variables, flags, tunnelled):
    proxy = Tinyproxy(lab)
    delivers(lab.agent(*front.flags, *flags, prefix=("env", "-i", *variables.format(proxy.address).split())))
    assert bool(proxy.tunnels()) == tunnelled


def test_a_proxys_password_comes_from_the_config_and_never_shows(lab, front):
    proxy = Tinyproxy(lab, "BasicAuth box s3cret.word")
    config = f"collector = {front.url}\nca = {front.flags[3]}\ninterval = 100ms\nproxy = http://{{}}{proxy.address}\n"
    agent = ConfiguredAgent(lab, config.format(""))
    assert f"through the proxy {proxy.address}: the proxy answered 407" in trouble_of(agent)
    agent.config.write_text(config.format("box:s3cret%2Eword@"))
    reload(agent)
    delivers(agent)
    shown = agent.log + str(agent.status()) + run(AGENT, "plan", "--config", agent.config).stdout
    agent.config.write_text(config.format("box:s3cret.word@no proxy"))
    assert "not an HTTP proxy's URL" in (refusal := reload(agent))
    assert "s3cret" not in shown + refusal


def test_a_proxy_that_forbids_the_port_is_named(lab, front):
    proxy = Tinyproxy(lab, "ConnectPort 443")
    trouble = trouble_of(lab.agent(*front.flags, "--proxy", proxy.address))
    assert "the proxy answered 403" in trouble and f"allow CONNECT to port {front.port}" in trouble


def test_requests_say_who_sends_them_and_what_they_carry(lab, middlebox):
    user_agent = "perfmote/" + run(AGENT, "--version").stdout.split()[1]
    delivers(lab.agent("--collector", middlebox.url, "--interval", "100ms"))
    assert (middlebox.last_headers["User-Agent"], middlebox.last_headers["Content-Type"]) == (user_agent, "application/octet-stream")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(30)
        lab.agent("--collector", middlebox.url, "--interval", "100ms", "--proxy", f"127.0.0.1:{proxy.getsockname()[1]}")
        with proxy.accept()[0] as client:
            assert f"\r\nUser-Agent: {user_agent}\r\n".encode() in client.recv(4096)


@pytest.mark.parametrize("years", [-20, 20])
def test_a_dated_retry_after_is_measured_on_the_servers_clock(lab, middlebox, years):
    now = time.time() + years * 365 * 86400
    middlebox.script.append((503, b"later", ("Retry-After", formatdate(now + 2, usegmt=True)), ("Date", formatdate(now, usegmt=True))))
    delivers(lab.agent("--collector", middlebox.url, "--interval", "100ms"))
    assert middlebox.requests[1][0] - middlebox.requests[0][0] >= 2


def with_name_server(lab, network, answers, address="127.0.0.1", server=None):
    (lab.folder / "answers").write_text(answers)
    network.resolv_conf.write_text(f"nameserver {address}\noptions timeout:60 attempts:1\n")
    return (server or network).python(NAME_SERVER, address, lab.folder / "answers")


def test_a_name_is_resolved_again_on_reconnect_and_each_address_is_tried(lab):
    box = Network(lab)
    with_name_server(lab, box, "127.0.0.2")
    first = lab.collector("first", prefix=box.prefix, host="127.0.0.2", port=7650)
    agent = lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix)
    delivers(agent)
    host = "[::1]" if has_ipv6() else "127.0.0.3"
    lab.collector("second", prefix=box.prefix, host=host, port=7650)
    (lab.folder / "answers").write_text(f"127.0.0.4 {host.strip('[]')} 127.0.0.5")
    first.stop()
    delivers(agent)
    delivers(agent)


@pytest.mark.parametrize("fault", ["refused", "ignored", "failed", "denied"])
@pytest.mark.parametrize("faulty, host", [("AAAA", "127.0.0.2"), ("A", "[::1]")])
def test_a_name_server_that_answers_only_one_of_a_and_aaaa_is_enough(lab, faulty, host, fault):
    if faulty == "A" and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    box = Network(lab)
    with_name_server(lab, box, f"{host.strip('[]')} {faulty}={fault}")
    lab.collector(prefix=box.prefix, host=host, port=7650)
    agent = lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix)
    delivers(agent)
    assert "cannot deliver" not in agent.log


@pytest.mark.parametrize("routed", [False, True], ids=["unreachable", "silent"])
def test_a_late_answer_is_used_if_the_first_leads_nowhere(lab, routed):
    if not has_ipv6():
        pytest.skip("this machine has no IPv6")
    box = Network(lab)
    if routed:
        box.ip("route add 192.0.2.1 dev lo")
    with_name_server(lab, box, "192.0.2.1 ::1 AAAA=late")
    lab.collector(prefix=box.prefix, host="[::1]", port=7650)
    agent = lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix)
    delivers(agent)
    assert "cannot deliver" not in agent.log


def test_a_collector_that_moves_is_found_while_aaaa_is_still_unanswered(lab):
    box = Network(lab)
    with_name_server(lab, box, "127.0.0.2 AAAA=ignored")
    first = lab.collector("first", prefix=box.prefix, host="127.0.0.2", port=7650)
    lab.collector("second", prefix=box.prefix, host="127.0.0.3", port=7650)
    agent = lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix)
    delivers(agent)
    (lab.folder / "answers").write_text("127.0.0.3 AAAA=ignored")
    first.stop()
    delivers(agent)
    delivers(agent)


@pytest.mark.parametrize("answers, trouble", [
    ("127.0.0.2 2001:db8::1", "Connection refused"),
    ("192.0.2.1 AAAA=denied", "Network unreachable"),
    ("A=denied AAAA=denied", "cannot resolve collector.test: Name does not resolve"),
])
def test_the_most_telling_failure_of_a_names_addresses_is_reported(lab, answers, trouble):
    box = Network(lab)
    with_name_server(lab, box, answers)
    assert trouble in trouble_of(lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix))


def test_a_name_server_that_never_answers_costs_no_batch_and_has_a_deadline(lab):
    box = Network(lab)
    name_server = with_name_server(lab, box, "")
    agent = lab.agent("--collector", "http://collector.test:7650", "--interval", "100ms", prefix=box.prefix)
    assert name_server.stdout.readline() == "asked\n"
    eventually(lambda: "cannot resolve collector.test: no answer in time" in agent.log, 50)
    status = eventually(lambda: (status := agent.status())["samples_spooled"] and status)
    assert not status["samples_dropped"] and not status["events_dropped"]


@pytest.mark.parametrize("address", ["10.9.9.9", "fd09::9"])
def test_bind_device_and_dscp_keep_the_uplink_and_its_lookups_on_the_management_network(lab, address):
    if ":" in address and not has_ipv6():
        pytest.skip("this machine has no IPv6")
    box, far = Network(lab), Network(lab)
    if run(*box.prefix, "ip", "link", "add", "name", "trial", "type", "veth", status=None).returncode:
        pytest.skip("this kernel has no veth")
    if "1" in run(*box.prefix, "cat", *(f"/proc/sys/net/ipv4/conf/{name}/rp_filter" for name in ("all", "default"))).stdout:
        pytest.skip("this machine's strict rp_filter would drop answers that come in off the default route")
    far.ip("address add 10.9.9.9/32 dev lo", *["address add fd09::9/128 dev lo"] * has_ipv6())
    for number, name in (1, "data"), (2, "mgmt"):  # left alone, the box would take the first
        box.ip(f"link add name {name} type veth peer name {name} netns {far.pid}")
        for side, end in (far, 1), (box, 2):
            side.ip(f"address add 10.0.{number}.{end}/24 dev {name}", f"link set dev {name} up",
                    *[f"address add fd0{number}::{end}/64 dev {name} nodad"] * has_ipv6())
        box.ip(f"route add default via 10.0.{number}.1 metric {number}",
               *[f"route add ::/0 via fd0{number}::1 metric {number}"] * has_ipv6())
    with_name_server(lab, box, address, "10.9.9.9", far)
    lab.collector(prefix=far.prefix, host=f"[{address}]" if ":" in address else address, port=7650, flags=("--no-auth",))
    sniffer = far.python(SNIFFER)
    flags = "--collector", "http://collector.test:7650", "--interval", "100ms"
    delivers(lab.agent(*flags, "--bind-device", "mgmt", "--dscp", "AF21", prefix=box.prefix))
    assert json.loads(sniffer.communicate()[0]) == [["mgmt", 53, 18], ["mgmt", 7650, 18]]
    astray = lab.agent(*flags, "--bind-device", "mgmt7", prefix=box.prefix)
    assert "cannot bind to the device mgmt7" in trouble_of(astray)
